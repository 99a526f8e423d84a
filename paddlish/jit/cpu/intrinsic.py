"""One decorator that gives a plain function a typing rule and LLVM code."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

Type: TypeAlias = Any
Code: TypeAlias = Any
"""An LLVM value."""
Rule: TypeAlias = tuple[Type, Callable[..., Code]] | None
"""A result type and `emit(context, builder, *values)`, or None if the types do not fit."""

WORD = ir.IntType(64)
INT = ir.IntType(32)


def native(function: Any, *patterns: tuple[Any, ...]) -> Callable[[Callable[..., Rule]], None]:
    """Compile calls of `function` by a rule that maps argument types to a `Rule`.

    An operator needs `patterns`, the argument classes that the rule claims from Numba's own.
    Rules are cheaper than `overload`, which runs the whole compiler for each set of types.
    """

    def register(rule: Callable[..., Rule]) -> None:
        @functools.wraps(rule)
        def result_type(*kinds: Type) -> Type:
            found = rule(*map(types.unliteral, kinds))
            return found[0] if found else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Code:
            _, emit = rule(*map(types.unliteral, signature.args))  # type: ignore[misc]
            result = emit(context, builder, *values)
            return context.get_dummy_value() if result is None else result

        type_callable(function)(lambda _: result_type)
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lower)

    return register


def call_named(builder: Any, name: str, result: ir.Type, *arguments: Code) -> Code:
    """Call an LLVM intrinsic or a function of the C library."""
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


def as_word(context: Any, builder: Any, value: Code, kind: Type) -> Code:
    return context.cast(builder, value, kind, types.int64)
