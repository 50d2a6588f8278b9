"""Atomic writes, checkpoints, and the journal of events."""
