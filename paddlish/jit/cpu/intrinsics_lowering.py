"""LLVM code for the system intrinsics that `jit/intrinsics.py` declares."""

import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paddlish.jit import intrinsics
from paddlish.jit.cpu.lowering import INT, WORD, Code, Rule, Type, call_named, native
from paddlish.jit.cpu.views import Fields, ViewType
from paddlish.jit.target import IS_X86

ENTRY = ir.FunctionType(WORD, [WORD] * 3)
VOID = ir.VoidType()
FLUSH_TO_ZERO = 0x8040  # The bits of x86's MXCSR register for denormal results and inputs.


@native(intrinsics.words_at)
def lower_words_at(address: Type, count: Type) -> Rule:
    return ViewType(types.int64, 1), lambda _, builder, at, size: Fields(
        builder.inttoptr(at, WORD.as_pointer()), [size], WORD(1)
    ).view(builder)


@native(intrinsics.call_kernel)
def lower_call_kernel(function: Type, arguments: Type, part: Type, parts: Type) -> Rule:
    return types.int64, lambda _, builder, address, *words: builder.call(
        builder.inttoptr(address, ENTRY.as_pointer()), words
    )


@native(intrinsics.call_c)
def lower_call_c(function: Type, arguments: Type) -> Rule:
    def emit(context: Any, builder: Any, address: Code, packed: Code) -> Code:
        values = zip(cgutils.unpack_tuple(builder, packed), arguments, strict=True)
        words = [context.cast(builder, value, ty, types.int64) for value, ty in values]
        prototype = ir.FunctionType(INT, [WORD] * len(words))
        return builder.sext(
            builder.call(builder.inttoptr(address, prototype.as_pointer()), words), WORD
        )

    return types.int64, emit


@native(intrinsics.load_acquire)
def lower_load_acquire(words: Type, index: Type) -> Rule:
    return types.int64, lambda _, builder, array, at: builder.load_atomic(
        Fields.of(builder, array).row(builder, at), "acquire", 8
    )


@native(intrinsics.store_release)
def lower_store_release(words: Type, index: Type, value: Type) -> Rule:
    def emit(_: Any, builder: Any, array: Code, at: Code, new: Code) -> None:
        builder.store_atomic(new, Fields.of(builder, array).row(builder, at), "release", 8)

    return types.none, emit


@native(intrinsics.compare_and_swap)
def lower_compare_and_swap(words: Type, index: Type, expected: Type, value: Type) -> Rule:
    def emit(_: Any, builder: Any, array: Code, at: Code, old: Code, new: Code) -> Code:
        pointer = Fields.of(builder, array).row(builder, at)
        return builder.extract_value(builder.cmpxchg(pointer, old, new, "acq_rel", "acquire"), 1)

    return types.boolean, emit


@native(intrinsics.fetch_add)
def lower_fetch_add(words: Type, index: Type, amount: Type) -> Rule:
    return types.int64, lambda _, builder, array, at, step: builder.atomic_rmw(
        "add", Fields.of(builder, array).row(builder, at), step, "acq_rel"
    )


@native(intrinsics.pause)
def lower_pause() -> Rule:
    def emit(_: Any, builder: Any) -> None:
        if IS_X86:
            call_named(builder, "llvm.x86.sse2.pause", VOID)

    return types.none, emit


@native(intrinsics.yield_core)
def lower_yield_core() -> Rule:
    return types.int32, lambda _, builder: call_named(builder, "sched_yield", INT)


@native(intrinsics.sleep_microseconds)
def lower_sleep_microseconds(count: Type) -> Rule:
    return types.int32, lambda _, builder, n: call_named(
        builder, "usleep", INT, builder.trunc(n, INT)
    )


@native(intrinsics.nanoseconds)
def lower_nanoseconds() -> Rule:
    def emit(_: Any, builder: Any) -> Code:
        now = cgutils.alloca_once(builder, ir.ArrayType(WORD, 2))
        call_named(builder, "clock_gettime", INT, INT(time.CLOCK_MONOTONIC), now)
        seconds, fraction = cgutils.unpack_tuple(builder, builder.load(now))
        return builder.add(builder.mul(seconds, WORD(10**9)), fraction)

    return types.int64, emit


def _set_float_mode(_: Any, builder: Any, mode: Code) -> None:
    if IS_X86:
        call_named(builder, "llvm.x86.sse.ldmxcsr", VOID, cgutils.alloca_once_value(builder, mode))


@native(intrinsics.flush_denormals)
def lower_flush_denormals() -> Rule:
    def emit(context: Any, builder: Any) -> Code:
        saved = cgutils.alloca_once_value(builder, INT(0))
        if IS_X86:
            call_named(builder, "llvm.x86.sse.stmxcsr", VOID, saved)
        mode = builder.load(saved)
        _set_float_mode(context, builder, builder.or_(mode, INT(FLUSH_TO_ZERO)))
        return mode

    return types.int32, emit


@native(intrinsics.restore_float_mode)
def lower_restore_float_mode(mode: Type) -> Rule:
    return types.none, _set_float_mode
