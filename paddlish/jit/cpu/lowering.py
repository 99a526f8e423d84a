"""Lowering rules: the decorator that gives a primitive its Numba typing and its LLVM code."""

import functools
from collections.abc import Callable
from inspect import isfunction
from typing import Any, TypeAlias, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from paddlish.jit.declarations import parameter_accesses
from paddlish.jit.language import Access

Type: TypeAlias = Any
"""A Numba type."""
IRValue: TypeAlias = Any
"""An LLVM value."""
Lowering: TypeAlias = tuple[Type, Callable[..., IRValue]] | None
"""A result type and `emit(context, builder, *values)`, or None if the types do not fit."""

_R = TypeVar("_R", bound=Callable[..., Lowering])

WORD = ir.IntType(64)
INT = ir.IntType(32)


class UndeclaredAccessError(Exception):
    """Code uses an array beyond its declaration. Numba would try to recover from its own errors."""

    location: Any = None


def check_access(ty: Type, needed: Access | None) -> None:
    if needed and getattr(ty, "access", needed) < needed:
        raise UndeclaredAccessError(
            "writes an array that is not declared `Out`"
            if needed is Access.WRITE
            else "reads an array that is declared `Shape`"
        )


def lowers(function: Any, *patterns: tuple[Any, ...]) -> Callable[[_R], _R]:
    """Register the rule for calls of `function`, which maps argument types to a `Lowering`.

    An operator needs `patterns`, the argument classes for which it overrides Numba's own.
    Rules are cheaper than `overload`, which runs the whole compiler for each set of types.
    """

    def register(rule: _R) -> _R:
        @functools.wraps(rule)
        def result_type(*arg_types: Type) -> Type:
            lowering = rule(*map(types.unliteral, arg_types))
            return lowering[0] if lowering else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> IRValue:
            if isfunction(function):
                for ty, needed in zip(signature.args, parameter_accesses(function), strict=False):
                    check_access(ty, needed)
            _, emit = rule(*map(types.unliteral, signature.args))  # type: ignore[misc]
            result = emit(context, builder, *values)
            return context.get_dummy_value() if result is None else result

        type_callable(function)(lambda _: result_type)
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lower)
        return rule

    return register


def call_named(builder: Any, name: str, result: ir.Type, *arguments: IRValue) -> IRValue:
    """Call an LLVM intrinsic or a function of the C library."""
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


def as_word(context: Any, builder: Any, value: IRValue, ty: Type) -> IRValue:
    return context.cast(builder, value, ty, types.int64)
