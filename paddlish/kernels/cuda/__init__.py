"""Kernels whose parallel decomposition or memory access pattern is written for the GPU."""
