"""Numba kernels over plain arrays. Nothing here imports torch."""
