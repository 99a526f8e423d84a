"""LLVM code for the system intrinsics that `jit/intrinsics.py` declares."""

import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paddlish.jit import intrinsics
from paddlish.jit.cpu.lowering import INT, WORD, IRValue, Lowering, Type, call_named, lowers
from paddlish.jit.cpu.views import ViewFields, ViewType
from paddlish.jit.target import IS_X86

ENTRY = ir.FunctionType(WORD, [WORD] * 3)
VOID = ir.VoidType()
FLUSH_TO_ZERO = 0x8040  # The bits of x86's MXCSR register for denormal results and inputs.


@lowers(intrinsics.words_at)
def lower_words_at(address: Type, count: Type) -> Lowering:
    return ViewType(types.int64, 1), lambda _, builder, at, size: ViewFields(
        builder.inttoptr(at, WORD.as_pointer()), [size], WORD(1)
    ).view(builder)


@lowers(intrinsics.call_kernel)
def lower_call_kernel(function: Type, arguments: Type, part: Type, parts: Type) -> Lowering:
    return types.int64, lambda _, builder, address, *words: builder.call(
        builder.inttoptr(address, ENTRY.as_pointer()), words
    )


@lowers(intrinsics.call_c)
def lower_call_c(function: Type, arguments: Type) -> Lowering:
    def emit(context: Any, builder: Any, address: IRValue, packed: IRValue) -> IRValue:
        values = zip(cgutils.unpack_tuple(builder, packed), arguments, strict=True)
        words = [context.cast(builder, value, ty, types.int64) for value, ty in values]
        prototype = ir.FunctionType(INT, [WORD] * len(words))
        return builder.sext(
            builder.call(builder.inttoptr(address, prototype.as_pointer()), words), WORD
        )

    return types.int64, emit


@lowers(intrinsics.load_acquire)
def lower_load_acquire(words: Type, index: Type) -> Lowering:
    return types.int64, lambda _, builder, array, at: builder.load_atomic(
        ViewFields.of(builder, array).row(builder, at), "acquire", 8
    )


@lowers(intrinsics.store_release)
def lower_store_release(words: Type, index: Type, value: Type) -> Lowering:
    def emit(_: Any, builder: Any, array: IRValue, at: IRValue, new: IRValue) -> None:
        builder.store_atomic(new, ViewFields.of(builder, array).row(builder, at), "release", 8)

    return types.none, emit


@lowers(intrinsics.compare_and_swap)
def lower_compare_and_swap(words: Type, index: Type, expected: Type, value: Type) -> Lowering:
    def emit(
        _: Any, builder: Any, array: IRValue, at: IRValue, old: IRValue, new: IRValue
    ) -> IRValue:
        pointer = ViewFields.of(builder, array).row(builder, at)
        return builder.extract_value(builder.cmpxchg(pointer, old, new, "acq_rel", "acquire"), 1)

    return types.boolean, emit


@lowers(intrinsics.fetch_add)
def lower_fetch_add(words: Type, index: Type, amount: Type) -> Lowering:
    return types.int64, lambda _, builder, array, at, step: builder.atomic_rmw(
        "add", ViewFields.of(builder, array).row(builder, at), step, "acq_rel"
    )


@lowers(intrinsics.pause)
def lower_pause() -> Lowering:
    def emit(_: Any, builder: Any) -> None:
        if IS_X86:
            call_named(builder, "llvm.x86.sse2.pause", VOID)

    return types.none, emit


@lowers(intrinsics.yield_core)
def lower_yield_core() -> Lowering:
    return types.int32, lambda _, builder: call_named(builder, "sched_yield", INT)


@lowers(intrinsics.sleep_microseconds)
def lower_sleep_microseconds(count: Type) -> Lowering:
    return types.int32, lambda _, builder, n: call_named(
        builder, "usleep", INT, builder.trunc(n, INT)
    )


@lowers(intrinsics.nanoseconds)
def lower_nanoseconds() -> Lowering:
    def emit(_: Any, builder: Any) -> IRValue:
        now = cgutils.alloca_once(builder, ir.ArrayType(WORD, 2))
        call_named(builder, "clock_gettime", INT, INT(time.CLOCK_MONOTONIC), now)
        seconds, fraction = cgutils.unpack_tuple(builder, builder.load(now))
        return builder.add(builder.mul(seconds, WORD(10**9)), fraction)

    return types.int64, emit


def _set_float_mode(_: Any, builder: Any, mode: IRValue) -> None:
    if IS_X86:
        call_named(builder, "llvm.x86.sse.ldmxcsr", VOID, cgutils.alloca_once_value(builder, mode))


@lowers(intrinsics.flush_denormals)
def lower_flush_denormals() -> Lowering:
    def emit(context: Any, builder: Any) -> IRValue:
        saved = cgutils.alloca_once_value(builder, INT(0))
        if IS_X86:
            call_named(builder, "llvm.x86.sse.stmxcsr", VOID, saved)
        mode = builder.load(saved)
        _set_float_mode(context, builder, builder.or_(mode, INT(FLUSH_TO_ZERO)))
        return mode

    return types.int32, emit


@lowers(intrinsics.restore_float_mode)
def lower_restore_float_mode(mode: Type) -> Lowering:
    return types.none, _set_float_mode
