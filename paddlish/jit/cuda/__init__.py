"""Compiles kernels for NVIDIA GPUs, or runs them on Numba's simulator."""
