"""Translate a kernel to units of code that run with no part of Numba loaded."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from llvmlite import ir
from numba import types

from paddlish.jit.abi import ARRAY_WORDS, ArrayKind, Kind, Signature, TupleKind, takes_part
from paddlish.jit.cpu.backend import Unit
from paddlish.jit.cpu.frontend import Routine, empty_module, target, translated
from paddlish.jit.cpu.intrinsic import WORD, Code, Type
from paddlish.jit.cpu.system import ENTRY
from paddlish.jit.cpu.views import Fields, ViewType, read_argument
from paddlish.jit.intrinsics import FAULT
from paddlish.jit.language import Part

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}
_PART = types.NamedUniTuple(types.int64, 2, Part)


def translate(
    signature: Signature, symbol: str, start_early: Callable[[Unit], object] = lambda _: None
) -> list[Unit]:
    """The first unit defines `symbol`, of the form `cpu.system.ENTRY`. Others are subroutines.

    Those go to `start_early` too, while the rest is still being translated.
    """
    leading = [_PART] if takes_part(signature.kernel) else []
    kinds = (*leading, *map(_numba_type, signature.kinds))
    kernel = translated(signature.kernel, kinds, lambda callee: start_early(_unit(callee)))
    _, *callees = _reached(kernel, only_inlined=False)
    entry = Unit(symbol, (str(_entry(kernel.description, symbol)), *_unit(kernel).texts))
    return [entry, *(_unit(callee) for callee in callees if not callee.is_inlined)]


def _unit(outer: Routine) -> Unit:
    parts = _reached(outer, only_inlined=True)
    texts = dict.fromkeys(text for part in parts for text in (part.text, *part.borrowed))
    return Unit(outer.description.llvm_func_name, tuple(texts))


def _reached(first: Routine, *, only_inlined: bool) -> list[Routine]:
    found = [first]
    for caller in found:
        for callee in caller.callees:
            if callee not in found and (callee.is_inlined or not only_inlined):
                found.append(callee)
    return found


def _numba_type(kind: Kind) -> Type:
    if isinstance(kind, ArrayKind):
        return ViewType(getattr(types, kind.dtype), kind.ndim, kind.stride)
    if isinstance(kind, TupleKind):
        return types.BaseTuple.from_types(
            [_numba_type(member) for member in kind.members], kind.cls
        )
    return _NUMBERS.get(kind) or target().typing_context.resolve_value_type(kind)


def _entry(description: Any, symbol: str) -> ir.Module:
    """A function that unpacks the argument words and calls the kernel as Numba would."""
    context = target()
    module = empty_module(symbol)
    entry = ir.Function(module, ENTRY, symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    address, part, parts = entry.args
    words = (_word(builder, address, index) for index in count())
    values = [
        context.make_tuple(builder, kind, [part, parts])
        if kind == _PART
        else read_argument(context, builder, kind, words, _locate)
        for kind in description.argtypes
    ]
    prototype = context.call_conv.get_function_type(description.restype, description.argtypes)
    function = ir.Function(module, prototype, description.llvm_func_name)
    # Loops that can see how their pointers were worked out come to use more registers.
    status, result = context.call_conv.call_function(
        builder, function, description.restype, description.argtypes, values, attrs=("noinline",)
    )
    if description.restype == types.none:
        result = WORD(0)
    else:
        result = context.cast(builder, result, description.restype, types.int64)
    builder.ret(builder.select(status.is_error, WORD(FAULT), result))
    return module


def _word(builder: Any, address: Code, index: int) -> Code:
    return builder.load(builder.gep(builder.inttoptr(address, WORD.as_pointer()), [WORD(index)]))


def _locate(context: Any, builder: Any, kind: Type, words: Iterator[Code]) -> Fields:
    pointer, window, offset, columns, stride = (next(words) for _ in range(ARRAY_WORDS))
    element = context.get_value_type(kind.dtype)
    base = builder.inttoptr(_word(builder, pointer, 0), element.as_pointer())
    first, rows = _word(builder, window, 0), _word(builder, window, 1)
    data = builder.gep(base, [builder.add(offset, builder.mul(first, stride))])
    return Fields(data, [rows, columns], stride)
