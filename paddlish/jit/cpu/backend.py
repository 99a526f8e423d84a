"""The compiler's back end: LLVM links and optimises IR modules, and emits object code."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import llvmlite.binding as llvm

from paddlish.jit import target
from paddlish.jit.cpu.fma import contract_fma
from paddlish.jit.cpu.lanes import TAIL_STORE

_UNSWITCH_THRESHOLD, _LLVM_UNSWITCH_THRESHOLD = 80, 50
"""Masked moves make a short loop look too large to unswitch on a flag such as `add`."""


class CompilationUnit(NamedTuple):
    """What becomes one object file: a function, and those that are inlined into it."""

    symbol: str
    ir_modules: tuple[str, ...]


@functools.cache  # Several kernels may call one subroutine.
def object_code(unit: CompilationUnit) -> bytes:
    return bytes(_target_machine().emit_object(optimised(unit)))


def optimised(unit: CompilationUnit) -> llvm.ModuleRef:
    module, *others = map(_parse, unit.ir_modules)
    for other in others:
        module.link_in(other)
    for defined in (*module.functions, *module.global_variables):
        name = defined.name
        if name != unit.symbol and not (name.startswith(TAIL_STORE) or defined.is_declaration):
            # The linker would confuse an internal copy of a kernel with the one that others call.
            defined.linkage = llvm.Linkage.private
    if any(" fmul " in text for text in unit.ir_modules):
        module = _parse(contract_fma(str(_inlined(module))))
    _optimise(module, level=3)
    # Inlined any earlier, their branches would be hoisted and unrolled, at the loop's expense.
    tail_stores = [x for x in module.functions if x.name.startswith(TAIL_STORE)]
    for function in tail_stores:
        function.linkage = llvm.Linkage.private
        function.add_function_attribute("alwaysinline")
    if tail_stores:
        _optimise(module, level=0)
    return module


def _parse(text: str) -> llvm.ModuleRef:
    return llvm.parse_assembly(text, _context())


def _inlined(module: llvm.ModuleRef) -> llvm.ModuleRef:
    """The module after inlining and SROA, with no arithmetic moved."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.run(
        module, llvm.create_pass_builder(_target_machine(), llvm.create_pipeline_tuning_options())
    )
    return module


def _optimise(module: llvm.ModuleRef, level: int) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    builder = llvm.create_pass_builder(_target_machine(), tuning)
    with _eager_unswitching():
        builder.getModulePassManager().run(module, builder)


@contextmanager
def _eager_unswitching() -> Iterator[None]:
    """LLVM has this option only for the whole process, and no loop metadata for it.

    So it is set only while we hold the lock that every call into LLVM takes.
    """
    with llvm.ffi.lib._lock:
        llvm.set_option("paddlish", f"-unswitch-threshold={_UNSWITCH_THRESHOLD}")
        try:
            yield
        finally:
            llvm.set_option("paddlish", f"-unswitch-threshold={_LLVM_UNSWITCH_THRESHOLD}")


_context = functools.cache(llvm.create_context)
"""Our own, as the global one holds the types and constants of the host program's modules."""
_target_machine = functools.cache(target.target_machine)
