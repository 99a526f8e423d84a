"""Translates a kernel and its entry point to LLVM IR that runs without Numba loaded."""

from collections.abc import Callable, Iterator
from itertools import count
from traceback import FrameSummary
from typing import Any

from llvmlite import ir
from numba import types

from paddlish.errors import ConfigError
from paddlish.jit.abi import ARRAY_WORDS, ArgType, ArrayType, Signature, TupleType, takes_part
from paddlish.jit.cpu.backend import CompilationUnit
from paddlish.jit.cpu.frontend import CompiledFunction, empty_module, target, translated
from paddlish.jit.cpu.intrinsics_lowering import ENTRY
from paddlish.jit.cpu.lowering import WORD, IRValue, Type
from paddlish.jit.cpu.views import ViewFields, ViewType, read_argument
from paddlish.jit.declarations import returns_status
from paddlish.jit.intrinsics import FAULT
from paddlish.jit.language import Kernel, Part
from paddlish.user_code import format_location

_SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.boolean}
_PART = types.NamedUniTuple(types.int64, 2, Part)


def translate(
    signature: Signature,
    symbol: str,
    on_subroutine: Callable[[CompilationUnit], object] = lambda _: None,
) -> list[CompilationUnit]:
    """The first unit defines `symbol`, with the type `ENTRY`. The others are subroutines.

    Each of those is also passed to `on_subroutine` as soon as it is ready, to be compiled early.
    """
    leading = [_PART] if takes_part(signature.kernel) else []
    numba_types = (*leading, *map(_numba_type, signature.arg_types))
    _check_argument_count(signature.kernel, len(numba_types))
    kernel = translated(signature.kernel, numba_types, lambda callee: on_subroutine(_unit(callee)))
    if kernel.descriptor.restype != types.none and not returns_status(signature.kernel):
        raise ConfigError(f"kernel {signature.kernel.__name__} returns a status, but declares None")
    _, *callees = _reachable(kernel, only_inlined=False)
    entry = CompilationUnit(
        symbol, (str(_entry(kernel.descriptor, symbol)), *_unit(kernel).ir_modules)
    )
    return [entry, *(_unit(callee) for callee in callees if not callee.is_inlined)]


def _unit(outer: CompiledFunction) -> CompilationUnit:
    functions = _reachable(outer, only_inlined=True)
    modules = dict.fromkeys(text for x in functions for text in (x.ir_module, *x.numba_modules))
    return CompilationUnit(outer.descriptor.llvm_func_name, tuple(modules))


def _reachable(first: CompiledFunction, *, only_inlined: bool) -> list[CompiledFunction]:
    found = [first]
    for caller in found:
        for callee in caller.callees:
            if callee not in found and (callee.is_inlined or not only_inlined):
                found.append(callee)
    return found


def _numba_type(arg_type: ArgType) -> Type:
    if isinstance(arg_type, ArrayType):
        return ViewType(getattr(types, arg_type.dtype), arg_type.ndim, arg_type.stride)
    if isinstance(arg_type, TupleType):
        return types.BaseTuple.from_types(
            [_numba_type(member) for member in arg_type.members], arg_type.cls
        )
    return _SCALAR_TYPES.get(arg_type) or target().typing_context.resolve_value_type(arg_type)


def _entry(descriptor: Any, symbol: str) -> ir.Module:
    """A function that unpacks the argument words and calls the kernel as Numba would."""
    context = target()
    module = empty_module(symbol)
    entry = ir.Function(module, ENTRY, symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    address, part, parts = entry.args
    words = (_load_word(builder, address, index) for index in count())
    values = [
        context.make_tuple(builder, ty, [part, parts])
        if ty == _PART
        else read_argument(context, builder, ty, words, _read_array)
        for ty in descriptor.argtypes
    ]
    prototype = context.call_conv.get_function_type(descriptor.restype, descriptor.argtypes)
    function = ir.Function(module, prototype, descriptor.llvm_func_name)
    # Inlined, the loops would see how their pointers are computed, and use more registers.
    status, result = context.call_conv.call_function(
        builder, function, descriptor.restype, descriptor.argtypes, values, attrs=("noinline",)
    )
    if descriptor.restype == types.none:
        result = WORD(0)
    else:
        result = context.cast(builder, result, descriptor.restype, types.int64)
    builder.ret(builder.select(status.is_error, WORD(FAULT), result))
    return module


def _load_word(builder: Any, address: IRValue, index: int) -> IRValue:
    return builder.load(builder.gep(builder.inttoptr(address, WORD.as_pointer()), [WORD(index)]))


def _read_array(context: Any, builder: Any, ty: Type, words: Iterator[IRValue]) -> ViewFields:
    pointer, window, offset, columns, stride = (next(words) for _ in range(ARRAY_WORDS))
    element = context.get_value_type(ty.dtype)
    base = builder.inttoptr(_load_word(builder, pointer, 0), element.as_pointer())
    first, rows = _load_word(builder, window, 0), _load_word(builder, window, 1)
    data = builder.gep(base, [builder.add(offset, builder.mul(first, stride))])
    return ViewFields(data, [rows, columns], stride)


def _check_argument_count(kernel: Kernel, given: int) -> None:
    code, skipped = kernel.__code__, takes_part(kernel)
    if given != code.co_argcount:
        names = ", ".join(code.co_varnames[skipped : code.co_argcount])
        raise ConfigError(
            f"kernel {kernel.__name__} takes ({names}), but is given {given - skipped} arguments",
            format_location(FrameSummary(code.co_filename, code.co_firstlineno, "")),
        )
