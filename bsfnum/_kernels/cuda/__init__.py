"""CUDA twins of the kernels, under the same error bounds. Imported only for CUDA inputs.

They compute in float64 whatever the input's type. Indices are cast to unsigned in hot loops, which
removes Numba's test for negative ones.
"""
