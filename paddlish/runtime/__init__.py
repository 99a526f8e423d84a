"""Runs tapes of kernel calls: the memory planner, the interpreter and the thread pool."""
