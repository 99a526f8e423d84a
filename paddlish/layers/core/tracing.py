"""Keeps the calls that a config makes, so that its model can be written out again.

Only the config's own calls are kept: those at its top level, and those in the steps that it gives
to groups. What a function calls in turn follows from its arguments.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass
from functools import cache, wraps
from typing import Any, TypeVar, cast

from paddlish.errors import ConfigError
from paddlish.graph.model import Call, Layer
from paddlish.layers.core.arguments import listed
from paddlish.layers.core.model_builder import Builder, current, recording
from paddlish.layers.core.type_checks import checking_types

_F = TypeVar("_F", bound=Callable[..., Any])

signature = cache(inspect.signature)
_LAYERS = "paddlish.layers."
GENERATED_STEPS = ("before_real_step", "after_real_step")


@dataclass(eq=False)
class Block:
    """Stands in for a function of the config's that a group calls, and keeps what it did."""

    function: Callable[..., Any]
    takes: tuple[Layer, ...] = ()
    calls: list[Call] = field(default_factory=list)
    returns: Any = None

    def __call__(self, *layers: Layer) -> Any:
        with _recording_into(current(), self.calls):
            result = self.function(*layers)
        self.takes, self.returns = layers, _snapshot(result)
        return result


def record_calls(namespace: dict[str, Any]) -> None:
    """Make every function of the vocabulary in `namespace` record its calls."""
    for name, value in namespace.items():
        if name.startswith("_") or not is_vocabulary(value):
            continue
        if inspect.isfunction(value):
            namespace[name] = recorded(value)
        elif "__init__" in vars(value) and not issubclass(value, Layer):
            _check_arguments(value)
            if not is_dataclass(value):
                _remember_arguments(value)


def is_vocabulary(value: object) -> bool:
    return callable(value) and str(getattr(value, "__module__", "")).startswith(_LAYERS)


@cache
def recorded(function: _F) -> _F:
    @wraps(function)
    def record(*args: Any, **kwargs: Any) -> Any:
        builder = recording()
        if builder is None:
            return function(*args, **kwargs)
        try:
            bound = signature(function).bind(*args, **kwargs)
        except TypeError:
            return function(*args, **kwargs)  # Python's own message is the better one.
        if callable(step := bound.arguments.get("step")):
            bound.arguments["step"] = Block(step)
        call = Call(function, _by_name(bound), builder.place())
        with _recording_into(builder, None) as calls, checking_types(function.__name__, bound):
            result = function(*bound.args, **bound.kwargs)
        if function.__name__ == "data_layer":  # Its size may have come from the data.
            call.arguments["size"] = result.size
        if result is None or isinstance(result, Layer | list | tuple):
            call.result = _snapshot(result)
            calls.append(call)
        elif is_vocabulary(type(result)):
            result.made_by = call  # A projection does nothing until a layer takes it.
        return result

    return cast(_F, record)


@contextmanager
def _recording_into(builder: Builder, calls: list[Call] | None) -> Iterator[Any]:
    outer, builder.calls = builder.calls, calls
    try:
        yield outer
    finally:
        builder.calls = outer


@cache
def _check_arguments(kind: Any) -> None:
    initialise = kind.__init__

    @wraps(initialise)
    def check(*args: Any, **kwargs: Any) -> None:
        try:
            bound = signature(initialise).bind(*args, **kwargs)
        except TypeError as error:
            raise ConfigError(f"{kind.__name__}() {error}") from None
        with checking_types(kind.__name__, bound):
            initialise(*args, **kwargs)

    kind.__init__ = check


@cache
def _remember_arguments(kind: Any) -> None:
    initialise = kind.__init__

    @wraps(initialise)
    def remember(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        self._given = args, kwargs  # A subclass's come last, and win.

    kind.__init__ = remember


def _by_name(bound: inspect.BoundArguments) -> dict[str, Any]:
    """Any `*more` lengthens the first argument, as in `outputs(a, b)`."""
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        kind = bound.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            named |= value
        elif kind is inspect.Parameter.VAR_POSITIONAL and named:
            first = next(iter(named))
            named[first] = [*listed(named[first]), *value]
        else:
            named[name] = value
    return {name: _snapshot(value) for name, value in named.items()}


def _snapshot(value: Any) -> Any:
    """An argument as it is now, with each object as the call that would make it."""
    if isinstance(value, str | int | float | Layer | None):
        return value
    if type(value) in (list, tuple):
        return list(map(_snapshot, value))
    if type(value) is dict:
        return dict(value)
    kind: Any = type(value)
    if kind is not Block and is_vocabulary(kind):
        if hasattr(value, "made_by"):
            return value.made_by
        args, kwargs = getattr(value, "_given", ((), {}))
        given = signature(kind).bind_partial(*args, **kwargs).arguments
        given |= {key: x for key, x in vars(value).items() if key in signature(kind).parameters}
        return Call(kind, {key: _snapshot(x) for key, x in given.items()})
    if all(hasattr(kind, name) for name in GENERATED_STEPS):
        steps = {name: Block(getattr(kind, name).__get__(value)) for name in GENERATED_STEPS}
        vars(value).update(steps)
        return Call(kind, steps)
    return value
