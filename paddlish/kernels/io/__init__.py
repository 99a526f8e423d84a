"""Kernels that move data and do no arithmetic: scanning text, collation and batching."""
