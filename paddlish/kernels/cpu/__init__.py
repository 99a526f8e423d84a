"""CPU kernels: loops over rows and SIMD lanes, each split into parts for threads."""
