"""Compiles a graph to a tape: rewrites, autodiff, and lowering of ops to kernel calls."""
