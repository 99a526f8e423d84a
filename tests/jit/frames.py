"""Reads from a kernel's machine code how much stack it needs."""

import marshal
import re

from paddlish.jit import cache, target

MAX_BYTES = 32 << 10
"""A quarter of a thread's stack under musl."""
_SUBTRACT_FROM_RSP = re.compile(rb"\x48\x81\xec(...\x00)", re.DOTALL)


def large_frames():
    """The kernels of this process whose frames, with all their subroutines', exceed the bound."""
    codes = {symbol: cache.read_cached(symbol) for symbol in cache._addresses}
    sizes = {symbol: _frame_bytes(code) for symbol, code in codes.items() if code and target.IS_X86}
    return {symbol: size for symbol, size in sizes.items() if size > MAX_BYTES}


def _frame_bytes(code):
    operands = _SUBTRACT_FROM_RSP.findall(b"".join(marshal.loads(code).values()))
    return sum(int.from_bytes(operand, "little") for operand in operands)
