"""LLVM's share of the work: from the texts of modules to optimised object code."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm

from paddlish.jit import target
from paddlish.jit.cpu.fma import fused
from paddlish.jit.cpu.lanes import TAIL_STORE


class Unit(NamedTuple):
    """What becomes one object: a function, and those that are copied into it."""

    symbol: str
    texts: tuple[str, ...]


@functools.cache  # Kernels share subroutines.
def object_code(unit: Unit) -> bytes:
    return bytes(_machine().emit_object(optimised(unit)))


def optimised(unit: Unit) -> llvm.ModuleRef:
    module, *others = map(llvm.parse_assembly, unit.texts)
    for other in others:
        module.link_in(other)
    for defined in (*module.functions, *module.global_variables):
        name = defined.name
        if name != unit.symbol and not (name.startswith(TAIL_STORE) or defined.is_declaration):
            # The linker would confuse an internal copy of a kernel with the one that others call.
            defined.linkage = llvm.Linkage.private
    if any(" fmul " in text for text in unit.texts):
        module = llvm.parse_assembly(fused(str(_flattened(module))))
    _optimise(module, level=3)
    # Inlined any earlier, their branches would be hoisted and unrolled, at the loop's expense.
    tail_stores = [x for x in module.functions if x.name.startswith(TAIL_STORE)]
    for function in tail_stores:
        function.linkage = llvm.Linkage.private
        function.add_function_attribute("alwaysinline")
    if tail_stores:
        _optimise(module, level=0)
    return module


def _flattened(module: llvm.ModuleRef) -> llvm.ModuleRef:
    """With its functions inlined and its variables in registers, but no arithmetic moved."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(_machine(), llvm.create_pipeline_tuning_options()))
    return module


def _optimise(module: llvm.ModuleRef, level: int) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    builder = llvm.create_pass_builder(_machine(), tuning)
    builder.getModulePassManager().run(module, builder)


@functools.cache
def _machine() -> llvm.TargetMachine:
    # Masked moves make a short loop look too long to copy for each value of a flag such as `add`.
    llvm.set_option("paddlish", "-unswitch-threshold=80")
    return target.target_machine()
