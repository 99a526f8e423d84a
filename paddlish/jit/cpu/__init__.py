"""The CPU compiler, from a kernel to object code by Numba and LLVM. Imported on a cache miss."""
