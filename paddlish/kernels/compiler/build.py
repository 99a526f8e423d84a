"""Compile a kernel to self-contained object code, which runs with no part of Numba loaded."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from paddlish.kernels import host
from paddlish.kernels.compiler import foreign, indirect, system, tiles  # noqa: F401  (registers them)
from paddlish.kernels.compiler.native import WORD, Code, Type
from paddlish.kernels.compiler.views import Fields, ViewType, read_argument
from paddlish.kernels.cpu.foreign import FOREIGN
from paddlish.kernels.cpu.system import FAULT
from paddlish.kernels.language import SUBROUTINES, Part
from paddlish.kernels.signature import (
    ARRAY_WORDS,
    ArrayKind,
    Kind,
    Signature,
    TupleKind,
    takes_part,
)

_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}
_PART = types.NamedUniTuple(types.int64, 2, Part)
_registered: set[Callable[..., Any]] = set()


def build(signature: Signature, symbol: str) -> bytes:
    """Object code that defines `symbol` as an entry point of the form `cpu.system.ENTRY`."""
    return bytes(host.target_machine().emit_object(translate(signature, symbol)))


def translate(signature: Signature, symbol: str) -> llvm.ModuleRef:
    for function in SUBROUTINES.keys() - _registered:
        register_jitable(forceinline=SUBROUTINES[function], **_OPTIONS)(function)
        _registered.add(function)
    for function in FOREIGN - _registered:
        foreign.register(function)
        _registered.add(function)
    cpu_target.target_context.refresh()

    leading = [_PART] if takes_part(signature.kernel) else []
    arguments = (*leading, *map(_numba_type, signature.kinds))
    dispatcher = numba.njit(arguments, no_cpython_wrapper=True, **_OPTIONS)(signature.kernel)
    module = llvm.parse_assembly(dispatcher.inspect_llvm(arguments))
    module.link_in(llvm.parse_assembly(str(_entry(dispatcher.overloads[arguments], symbol))))

    for defined in (*module.functions, *module.global_variables):
        if not defined.is_declaration and defined.name != symbol:
            defined.linkage = llvm.Linkage.internal
    machine = host.target_machine()
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _numba_type(kind: Kind) -> Type:
    if isinstance(kind, ArrayKind):
        return ViewType(getattr(types, kind.dtype), kind.ndim, kind.stride)
    if isinstance(kind, TupleKind):
        return types.BaseTuple.from_types(
            [_numba_type(member) for member in kind.members], kind.cls
        )
    return _NUMBERS.get(kind) or cpu_target.typing_context.resolve_value_type(kind)


def _entry(compiled: Any, symbol: str) -> ir.Module:
    """A function that unpacks the argument words and calls the kernel as Numba would."""
    context, description = compiled.target_context, compiled.fndesc
    module = context.create_module(symbol)
    entry = ir.Function(module, system.ENTRY, symbol)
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
    status, result = context.call_conv.call_function(
        builder, function, description.restype, description.argtypes, values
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
