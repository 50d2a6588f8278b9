"""Bézier spaces, models and least-squares fitting."""
