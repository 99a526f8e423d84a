"""Numba, cut down to what kernels need: from a Python function to the text of an LLVM module.

`numba.njit` would go on to optimise each function and make machine code of it, and then do both
again inside every caller. Nothing here calls LLVM, which leaves it free for another thread.
"""

import functools
import secrets
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import compiler, fastmathpass, typed_passes, typing, untyped_passes
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass
from numba.core.funcdesc import PythonFunctionDescriptor
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from paddlish.jit.cpu import ffi, indirect_microkernel, microkernel, system  # noqa: F401
from paddlish.jit.cpu.intrinsic import Code, Rule, Type
from paddlish.jit.cpu.scalars import BUILTINS
from paddlish.jit.ffi import FOREIGN
from paddlish.jit.language import SUBROUTINES
from paddlish.jit.target import TRIPLE


class Routine:
    """A function, translated for one set of argument types. Numba takes it for a code library."""

    def __init__(self, function: Callable[..., Any], kinds: tuple[Type, ...]) -> None:
        self.is_inlined = SUBROUTINES[function]
        self.callees: list[Routine] = []
        self.borrowed: list[str] = []
        """The texts of any functions that Numba compiled on its own."""
        flags = compiler.Flags()
        flags.error_model, flags.fastmath = "numpy", {"contract"}
        flags.forceinline = self.is_inlined
        pipeline = _Pipeline(target().typing_context, target(), self, kinds, None, flags, {})
        self.description, self.text = pipeline.compile_extra(function)

    def create_ir_module(self, name: str) -> ir.Module:
        return empty_module(name)

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, Routine):
            self.callees.append(library)
        else:
            self.borrowed.append(str(library._get_module_for_linking()))


_routine = functools.cache(Routine)
_watcher: ContextVar[Callable[[Routine], object]] = ContextVar("watcher")
"""Numba's type inference lies between a caller and its callees, and passes nothing along."""


def translated(
    function: Callable[..., Any], kinds: tuple[Type, ...], watcher: Callable[[Routine], object]
) -> Routine:
    """`watcher` sees each new subroutine as soon as that is done, perhaps more than once."""
    token = _watcher.set(watcher)
    try:
        return _routine(function, kinds)
    finally:
        _watcher.reset(token)


@functools.cache
def target() -> Any:
    """Numba's context for the CPU. The changes are to a copy, as users' code may need it too."""
    stock = cpu_target.target_context
    stock.refresh()
    return stock.subtarget(
        typing_context=_Typing(),
        refresh=lambda: None,  # Each lookup that misses would search for new extensions.
        get_abi_sizeof=lambda _: 0,  # It calls LLVM, for debugging information that is not kept.
    )


def empty_module(name: str) -> ir.Module:
    module = ir.Module(name)
    module.triple, module.data_layout = TRIPLE, _data_layout()
    return module


@functools.cache
def _data_layout() -> str:
    return str(target().target_data)


@register_pass(mutates_CFG=False, analysis_only=False)
class _LowerToText(LoweringPass):  # type: ignore[misc]
    _name = "paddlish_lower_to_text"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        typed = state.func_ir, state.typemap, state.return_type, state.calltypes
        description = PythonFunctionDescriptor.from_specialized_function(
            *typed, mangler=_unique_name, inline=state.flags.forceinline, noalias=False, abi_tags=()
        )
        with state.targetctx.push_code_library(state.library):
            lower = Lower(state.targetctx, state.library, description, state.func_ir)
            lower.lower_normal_function(description)
        fastmathpass.rewrite_module(lower.module, state.flags.fastmath)
        state.cr = description, str(lower.module)
        return True


def _unique_name(name: str, *_: object, **__: object) -> str:
    """Code that different processes put in the cache may be loaded side by side."""
    return f"{name}.{secrets.token_hex(8)}"


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("paddlish")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.DeadBranchPrune,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            _LowerToText,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _Typing(typing.Context):  # type: ignore[misc]
    def resolve_value_type(self, value: Any) -> Type:
        if callable(value) and (callee := _callee(value)):
            return callee
        kind = super().resolve_value_type(value)
        return _remembering(kind) if type(kind) is types.Function else kind


class _Remembering(types.Function):  # type: ignore[misc]
    """Numba asks the same few questions thousands of times, and tries every rule for each."""

    def __init__(self, original: Type) -> None:
        super().__init__(original.templates)
        self._answers: dict[Hashable, Any] = {}

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        question = *args, *dict(kws).items()
        if question not in self._answers:
            self._answers[question] = super().get_call_type(context, args, kws)
        return self._answers[question]


register_model(_Remembering)(models.OpaqueModel)
_remembering = functools.cache(_Remembering)


class _Callee(types.Callable, types.Dummy):  # type: ignore[misc]
    """The type of a function whose rule, unlike one of `native`, holds in kernels alone."""

    def __init__(self, function: Callable[..., Any], rule: Callable[..., Rule]) -> None:
        self.function, self.rule = function, rule
        super().__init__(function.__name__)

    @property
    def key(self) -> Hashable:
        return self.function

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        kinds = [types.unliteral(kind) for kind in args]
        found = None if kws else self.rule(*kinds)
        return found and typing.signature(found[0], *kinds)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Hashable:
        return self

    def lower(self, context: Any, builder: Any, signature: Any, values: Any) -> Code:
        _, emit = self.rule(*signature.args)  # type: ignore[misc]
        return emit(context, builder, *values)


register_model(_Callee)(models.OpaqueModel)


@functools.cache
def _callee(function: Callable[..., Any]) -> _Callee | None:
    if function in SUBROUTINES:
        callee = _Callee(function, functools.partial(_call, function))
    elif function in FOREIGN:
        callee = _Callee(function, functools.partial(ffi.call, function))
    elif function in BUILTINS:
        callee = _Callee(function, BUILTINS[function])
    else:
        return None
    target().insert_func_defn([(callee.lower, callee, (types.VarArg(types.Any),))])
    return callee


def _call(function: Callable[..., Any], *kinds: Type) -> Rule:
    called = _routine(function, kinds)
    if not called.is_inlined:
        _watcher.get()(called)
    signature = typing.signature(called.description.restype, *kinds)

    def emit(context: Any, builder: Any, *values: Code) -> Code:
        context.add_linking_libs([called])
        return context.call_internal(builder, called.description, signature, values)

    return signature.return_type, emit
