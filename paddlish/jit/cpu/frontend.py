"""The compiler's front end: a minimal Numba pipeline from a Python function to LLVM IR text.

`numba.njit` would go on to optimise each function and make machine code of it, and then do both
again inside every caller. Nothing here calls LLVM, which leaves it free for another thread.
"""

import functools
import secrets
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from itertools import chain, repeat
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler, errors, fastmathpass, typed_passes, typing, untyped_passes
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass
from numba.core.funcdesc import PythonFunctionDescriptor
from numba.core.lowering import Lower
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import models, register_model

from paddlish.jit.cpu import ffi_lowering, indirect_microkernel, intrinsics_lowering, microkernel  # noqa: F401
from paddlish.jit.cpu.lowering import IRValue, Lowering, Type, UndeclaredAccessError
from paddlish.jit.cpu.scalars import BUILTINS
from paddlish.jit.cpu.scratch import ScratchLayout
from paddlish.jit.cpu.user_errors import noting_failure, reporting_user_errors
from paddlish.jit.cpu.views import restricted
from paddlish.jit.declarations import parameter_accesses
from paddlish.jit.ffi import EXTERN_FUNCTIONS
from paddlish.jit.fingerprint import fingerprint
from paddlish.jit.language import SUBROUTINES, Access
from paddlish.jit.target import TRIPLE
from paddlish.user_code import get_annotations


class CompiledFunction:
    """A function's LLVM IR for one set of argument types. It acts as Numba's code library."""

    def __init__(self, function: Callable[..., Any], arg_types: tuple[Type, ...]) -> None:
        self.is_inlined = SUBROUTINES[function]
        self.callees: list[CompiledFunction] = []
        self.numba_modules: list[str] = []
        """The IR of any functions that Numba compiled on its own."""
        self.scratch = ScratchLayout()
        flags = compiler.Flags()
        flags.error_model, flags.fastmath = "numpy", {"contract"}
        flags.forceinline = self.is_inlined
        pipeline = _Pipeline(target().typing_context, target(), self, arg_types, None, flags, {})
        function.__annotations__ = get_annotations(function)  # Numba needs every name defined.
        with noting_failure(function):
            self.descriptor, self.ir_module = pipeline.compile_extra(function)

    def create_ir_module(self, name: str) -> ir.Module:
        return empty_module(name)

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, CompiledFunction):
            self.callees.append(library)
        else:
            self.numba_modules.append(str(library._get_module_for_linking()))


def _compiled_function(
    function: Callable[..., Any], arg_types: tuple[Type, ...]
) -> CompiledFunction:
    """It is translated again only if something that it reaches has been redefined."""
    if not SUBROUTINES[function]:
        declared = chain(parameter_accesses(function), repeat(None))
        arg_types = tuple(map(restricted, arg_types, (x or Access.WRITE for x in declared)))
    key = function, arg_types, fingerprint(function, *_definitions_in(arg_types))
    if key not in _compiled_functions:
        _compiled_functions[key] = CompiledFunction(function, arg_types)
    return _compiled_functions[key]


def _definitions_in(arg_types: Iterable[Type]) -> Iterator[Hashable]:
    """The functions and modules that are passed as arguments."""
    for ty in arg_types:
        if isinstance(ty, types.BaseTuple):
            yield from _definitions_in(ty)
        elif isinstance(ty, _CalleeType):
            yield ty.function
        elif isinstance(ty, types.Module):
            yield ty.pymod


_compiled_functions: dict[Hashable, CompiledFunction] = {}
_on_subroutine: ContextVar[Callable[[CompiledFunction], object]] = ContextVar("on_subroutine")
"""A context variable, as Numba's type inference lies between a caller and its callees."""


def translated(
    function: Callable[..., Any],
    arg_types: tuple[Type, ...],
    on_subroutine: Callable[[CompiledFunction], object],
) -> CompiledFunction:
    """`on_subroutine` gets each new subroutine once it is translated, perhaps more than once."""
    token = _on_subroutine.set(on_subroutine)
    try:
        with reporting_user_errors(function):
            return _compiled_function(function, arg_types)
    finally:
        _on_subroutine.reset(token)


@functools.cache
def target() -> Any:
    """Numba's context for the CPU. The changes are to a copy, as users' code may need it too."""
    original = cpu_target.target_context
    original.refresh()
    return original.subtarget(
        typing_context=_TypingContext(),
        cached_internal_func={},  # These are compiled with the flags of their first caller.
        allow_dynamic_globals=False,  # So a large constant array is copied into the code.
        add_dynamic_addr=_no_address,
        refresh=lambda: None,  # Each lookup that misses would search for new extensions.
        get_abi_sizeof=lambda _: 0,  # It calls LLVM, for debugging information that is not kept.
    )


def _no_address(builder: Any, address: int, info: str) -> IRValue:
    """Cached code outlives this process. A call to a `numba.njit` function ignores the address."""
    if info != CPUDispatcher.__name__:
        raise errors.UnsupportedError(f"a kernel cannot hold the address of an object: {info}")
    return cgutils.voidptr_t(None)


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
        descriptor = PythonFunctionDescriptor.from_specialized_function(
            *typed, mangler=_unique_name, inline=state.flags.forceinline, noalias=False, abi_tags=()
        )
        with state.targetctx.push_code_library(state.library):
            lower = Lower(state.targetctx, state.library, descriptor, state.func_ir)
            try:
                lower.lower_normal_function(descriptor)
            except UndeclaredAccessError as error:
                error.location = error.location or lower.loc
                raise
        used = max((callee.scratch.end for callee in state.library.callees), default=0)
        state.library.scratch.place(used, descriptor.qualname)
        fastmathpass.rewrite_module(lower.module, state.flags.fastmath)
        state.cr = descriptor, str(lower.module)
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


class _TypingContext(typing.Context):  # type: ignore[misc]
    def resolve_value_type(self, value: Any) -> Type:
        if callable(value) and (callee := _callee_type(value)):
            return callee
        ty = super().resolve_value_type(value)
        return _memoized_function_type(ty) if type(ty) is types.Function else ty


class _MemoizedFunctionType(types.Function):  # type: ignore[misc]
    """Memoizes overload resolution. Numba repeats a few queries thousands of times."""

    def __init__(self, original: Type) -> None:
        super().__init__(original.templates)
        self._call_types: dict[Hashable, Any] = {}

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        query = *args, *dict(kws).items()
        if query not in self._call_types:
            self._call_types[query] = super().get_call_type(context, args, kws)
        return self._call_types[query]


register_model(_MemoizedFunctionType)(models.OpaqueModel)
_memoized_function_type = functools.cache(_MemoizedFunctionType)


class _CalleeType(types.Callable, types.Dummy):  # type: ignore[misc]
    """The type of a function whose rule, unlike one of `lowers`, applies only in kernels."""

    def __init__(self, function: Callable[..., Any], rule: Callable[..., Lowering]) -> None:
        self.function, self.rule = function, rule
        super().__init__(function.__name__)

    @property
    def key(self) -> Hashable:
        return self.function

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        arg_types = [types.unliteral(ty) for ty in args]
        lowering = None if kws else self.rule(*arg_types)
        return lowering and typing.signature(lowering[0], *arg_types)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Hashable:
        return self

    def lower(self, context: Any, builder: Any, signature: Any, values: Any) -> IRValue:
        _, emit = self.rule(*signature.args)  # type: ignore[misc]
        return emit(context, builder, *values)


register_model(_CalleeType)(models.OpaqueModel)


@functools.cache
def _callee_type(function: Callable[..., Any]) -> _CalleeType | None:
    if function in SUBROUTINES:
        callee = _CalleeType(function, functools.partial(_lower_call, function))
    elif function in EXTERN_FUNCTIONS:
        callee = _CalleeType(function, functools.partial(ffi_lowering.lower_extern_call, function))
    elif function in BUILTINS:
        callee = _CalleeType(function, BUILTINS[function])
    else:
        return None
    target().insert_func_defn([(callee.lower, callee, (types.VarArg(types.Any),))])
    return callee


def _lower_call(function: Callable[..., Any], *arg_types: Type) -> Lowering:
    called = _compiled_function(function, arg_types)
    if not called.is_inlined:
        _on_subroutine.get()(called)
    signature = typing.signature(called.descriptor.restype, *arg_types)

    def emit(context: Any, builder: Any, *values: IRValue) -> IRValue:
        context.add_linking_libs([called])
        return context.call_internal(builder, called.descriptor, signature, values)

    return signature.return_type, emit
