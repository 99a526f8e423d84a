"""System intrinsics for the runtime's kernels: raw memory, calls, atomics, waits and FPU mode.

As in `language`, the Python bodies are the reference. `cpu/intrinsics_lowering.py` generates the
code that runs.
"""

import ctypes
import os
import time

import numpy as np

from paddlish.jit.language import Array, Out

ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
"""A compiled kernel: (address of its arguments, part, parts) -> status."""

FAULT = -1
"""The status of a kernel that raised, which only a failed bounds check can make it do."""


def words_at(address: int, count: int) -> Array:
    return np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(address))


def call_kernel(function: int, arguments: int, part: int, parts: int) -> int:
    return int(ENTRY(function)(arguments, part, parts))


def call_c(function: int, arguments: tuple[int, ...]) -> int:
    """Call a C function that takes integers and pointers, and returns an int."""
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * len(arguments))
    return int(prototype(function)(*arguments))


def load_acquire(words: Array, index: int) -> int:
    return int(words[index])


def store_release(words: Out, index: int, value: int) -> None:
    words[index] = value


def compare_and_swap(words: Out, index: int, expected: int, value: int) -> bool:
    found = bool(words[index] == expected)
    if found:
        words[index] = value
    return found


def fetch_add(words: Out, index: int, amount: int) -> int:
    words[index] += amount
    return int(words[index]) - amount


def pause() -> None:
    """Tell the processor that this is a spin loop."""


def yield_core() -> None:
    os.sched_yield()


def sleep_microseconds(count: int) -> None:
    time.sleep(count / 1e6)


def nanoseconds() -> int:
    return time.monotonic_ns()


def flush_denormals() -> int:
    """Treat denormal numbers, which are slow on x86, as zero. Returns the mode to restore."""
    return 0


def restore_float_mode(mode: int) -> None:
    """Undo `flush_denormals`, which would otherwise change NumPy's results on this thread."""
