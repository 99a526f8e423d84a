"""LLVM code for the C calls and raw memory views that `jit/ffi.py` declares."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from paddlish.jit import ffi
from paddlish.jit.cpu.lowering import WORD, IRValue, Lowering, Type, as_word, call_named, lowers
from paddlish.jit.cpu.views import ViewFields, ViewType

_TYPES = {int: types.int64, ffi.CInt: types.int32, float: types.float64, None: types.none}


def lower_extern_call(declaration: Callable[..., Any], *arg_types: Type) -> Lowering:
    *parameters, result = (
        _TYPES[annotation] for annotation in declaration.__annotations__.values()
    )

    def emit(context: Any, builder: Any, *values: IRValue) -> IRValue:
        casts = zip(values, arg_types, parameters, strict=True)
        arguments = [context.cast(builder, *cast) for cast in casts]
        returned = ir.VoidType() if result == types.none else context.get_value_type(result)
        value = call_named(builder, declaration.__name__, returned, *arguments)
        return None if result == types.none else value

    return result, emit


@lowers(ffi.array_at)
def lower_array_at(address: Type, count: Type, dtype: Type) -> Lowering:
    def emit(context: Any, builder: Any, at: IRValue, size: IRValue, _: IRValue) -> IRValue:
        pointer = builder.inttoptr(at, context.get_value_type(dtype.instance_type).as_pointer())
        return ViewFields(pointer, [as_word(context, builder, size, count)], WORD(1)).view(builder)

    return ViewType(dtype.instance_type, 1), emit
