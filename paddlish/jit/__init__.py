"""The kernel language, its cache, and its CPU and CUDA compilers."""
