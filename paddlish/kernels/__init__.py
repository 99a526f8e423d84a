"""The arithmetic: element-wise formulas, and the CPU, CUDA, optimizer and I/O kernels."""
