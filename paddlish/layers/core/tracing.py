"""Traces the calls that a config makes, so that its model can be serialized as YAML.

Only the config's own calls are traced: those at its top level, and those in the step functions that
it gives to recurrent groups. What a layer function calls in turn follows from its arguments.
A user's function is traced through, since a saved model should not need it.
"""

import inspect
from collections.abc import Callable, Iterator, KeysView, ValuesView
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass
from functools import cache, wraps
from types import FunctionType
from typing import Any, TypeVar, cast

from paddlish import user_code
from paddlish.errors import ConfigError
from paddlish.graph.model import Call, Layer
from paddlish.kernels.formulas import ElementwiseFormula
from paddlish.layers.core.arguments import as_list
from paddlish.layers.core.model_builder import (
    LayerOutput,
    ModelBuilder,
    current_builder,
    tracing_builder,
)
from paddlish.layers.core.type_checks import checking_types
from paddlish.layers.settings.optimizers import BaseSGDOptimizer
from paddlish.user_code import is_user_defined

_F = TypeVar("_F", bound=Callable[..., Any])

signature = cache(user_code.signature)
_LAYERS = "paddlish.layers."
GENERATED_STEPS = ("before_real_step", "after_real_step")
EXTENSIBLE = (ElementwiseFormula, BaseSGDOptimizer)
"""The classes that users may derive from."""


@dataclass(eq=False)
class TracedStep:
    """Wraps a config's step function, and keeps its arguments, calls and result."""

    function: Callable[..., Any]
    takes: tuple[Layer, ...] = ()
    calls: list[Call] = field(default_factory=list)
    returns: Any = None

    def __call__(self, *layers: Layer) -> Any:
        is_first = self.returns is None  # An ensemble calls it for each member.
        with _tracing_into(current_builder(), self.calls if is_first else []):
            result = self.function(*layers)
        if is_first:
            self.takes, self.returns = layers, snapshot(result)
        return result


def trace_calls(namespace: dict[str, Any]) -> None:
    """Trace the vocabulary's functions in `namespace`, and type-check its classes' arguments."""
    for name, value in namespace.items():
        if name.startswith("_") or not is_vocabulary(value):
            continue
        if inspect.isfunction(value):
            namespace[name] = traced(value)
        elif "__init__" in vars(value) and not issubclass(value, Layer):
            _check_init_arguments(value)
            if not is_dataclass(value):
                _save_init_arguments(value)


def is_vocabulary(value: object) -> bool:
    return callable(value) and str(getattr(value, "__module__", "")).startswith(_LAYERS)


def is_extension(value: Any) -> bool:
    """Whether it is a user's `@layer` function, activation, formula or optimizer."""
    if type(value) is FunctionType:
        return "is_layer" in vars(value)
    is_subclass = issubclass(type(value), type) and issubclass(value, EXTENSIBLE)
    return is_subclass and is_user_defined(value)


def layer(function: _F) -> _F:
    """Make a function that returns a layer or a cost callable from YAML, and from saved models.

    Its errors then name the config's line. A saved model calls it only if the public functions
    cannot say what it computes.
    """
    if not inspect.isfunction(function):
        raise ConfigError(f"@layer goes directly above a function, but got {function!r}")

    @wraps(function)
    def trace(*args: Any, **kwargs: Any) -> Any:
        builder = tracing_builder()
        if builder is None or (bound := _bind(function, args, kwargs)) is None:
            return function(*args, **kwargs)
        with builder.on_call(trace, bound):
            call = _new_call(builder, trace, bound)
            outer = builder.callers, builder.line
            builder.callers, builder.line = (*call.callers, call), call.place
            try:
                result = function(*bound.args, **bound.kwargs)
            except ConfigError as error:
                error.place = error.place or call.place
                raise
            finally:
                builder.callers, builder.line = outer
        if builder.calls is not None and all(isinstance(x, Layer) for x in as_list(result)):
            call.result = snapshot(result)
            builder.calls.append(call)
        return result

    vars(trace)["is_layer"] = True
    return cast(_F, trace)


def _listed(value: Any) -> Any:
    """`map` and `dict.values` gave lists in Python 2."""
    return list(value) if isinstance(value, Iterator | KeysView | ValuesView) else value


@cache
def traced(function: _F) -> _F:
    @wraps(function)
    def trace(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tuple(map(_listed, args)), {x: _listed(y) for x, y in kwargs.items()}
        builder = tracing_builder()
        if builder is None or (bound := _bind(function, args, kwargs)) is None:
            return function(*args, **kwargs)
        with builder.on_call(function, bound):
            if callable(step := bound.arguments.get("step")):
                bound.arguments["step"] = TracedStep(step)
            call = _new_call(builder, function, bound)
            with _tracing_into(builder, None) as calls, checking_types(function.__name__, bound):
                result = function(*bound.args, **bound.kwargs)
        if isinstance(result, LayerOutput):
            call.arguments |= result.learnt_arguments
        if result is None or isinstance(result, Layer | list | tuple):
            call.result = snapshot(result)
            calls.append(call)
        elif is_vocabulary(type(result)):
            result.source_call = call  # A projection does nothing until a layer takes it.
        return result

    return cast(_F, trace)


def _bind(function: Any, args: Any, kwargs: Any) -> inspect.BoundArguments | None:
    """None if they do not fit, for which the call itself has the better message."""
    try:
        return signature(function).bind(*args, **kwargs)
    except TypeError:
        return None


def _new_call(builder: ModelBuilder, function: Any, bound: inspect.BoundArguments) -> Call:
    return Call(function, _named_arguments(bound), builder.place(), callers=builder.callers)


@contextmanager
def _tracing_into(builder: ModelBuilder, calls: list[Call] | None) -> Iterator[Any]:
    outer, builder.calls = builder.calls, calls
    try:
        yield outer
    finally:
        builder.calls = outer


@cache
def _check_init_arguments(cls: Any) -> None:
    initialise = cls.__init__

    @wraps(initialise)
    def check(*args: Any, **kwargs: Any) -> None:
        try:
            bound = signature(initialise).bind(*args, **kwargs)
        except TypeError as error:
            raise ConfigError(f"{cls.__name__}() {error}") from None
        with checking_types(cls.__name__, bound):
            initialise(*args, **kwargs)

    cls.__init__ = check


@cache
def _save_init_arguments(cls: Any) -> None:
    initialise = cls.__init__

    @wraps(initialise)
    def save(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        self._init_arguments = args, kwargs  # A subclass's come last, and win.

    cls.__init__ = save


def _named_arguments(bound: inspect.BoundArguments) -> dict[str, Any]:
    """Any `*more` lengthens the first argument, as in `outputs(a, b)`."""
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        kind = bound.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            named |= value
        elif kind is inspect.Parameter.VAR_POSITIONAL and named:
            first = next(iter(named))
            named[first] = [*as_list(named[first]), *value]
        else:
            named[name] = value
    return {name: snapshot(value) for name, value in named.items()}


def snapshot(value: Any) -> Any:
    """A copy of an argument, with each vocabulary object as the call that would construct it."""
    if isinstance(value, str | int | float | Layer | None):
        return value
    if type(value) in (list, tuple):
        return list(map(snapshot, value))
    if type(value) is dict:
        return dict(value)
    cls: Any = type(value)
    if (cls is not TracedStep and is_vocabulary(cls)) or is_extension(cls):
        if hasattr(value, "source_call"):
            return value.source_call
        args, kwargs = getattr(value, "_init_arguments", ((), {}))
        given = signature(cls).bind_partial(*args, **kwargs).arguments
        given |= {key: x for key, x in vars(value).items() if key in signature(cls).parameters}
        return Call(cls, {key: snapshot(x) for key, x in given.items()})
    if all(hasattr(cls, name) for name in GENERATED_STEPS):
        steps = {name: TracedStep(getattr(cls, name).__get__(value)) for name in GENERATED_STEPS}
        vars(value).update(steps)
        return Call(cls, steps)
    return value
