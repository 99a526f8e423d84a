"""LLVM's share of the work: from the texts of modules to optimised object code."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm

from paddlish.kernels import host
from paddlish.kernels.compiler.lanes import TAIL_STORE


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
    tail_stores = []
    for defined in (*module.functions, *module.global_variables):
        if (name := defined.name).startswith(TAIL_STORE):
            tail_stores.append(defined)
        elif name != unit.symbol and not defined.is_declaration:
            # The linker would confuse an internal copy of a kernel with the one that others call.
            defined.linkage = llvm.Linkage.private
    _optimise(module, level=3)
    # Inlined any earlier, their branches would be hoisted and unrolled, at the loop's expense.
    for function in tail_stores:
        function.linkage = llvm.Linkage.private
        function.add_function_attribute("alwaysinline")
    if tail_stores:
        _optimise(module, level=0)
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
    return host.target_machine()
