"""Records calls of the public graph functions, so that a user's layer can be saved as data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeAlias, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])

Recorder: TypeAlias = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any], Any], None]
"""Takes the function, its positional and keyword arguments, and its result."""

_recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


def traceable(function: _F) -> _F:
    """Report each call to the current recorder, but not the calls that it makes in turn.

    Saved models hold the function's name and the names of its parameters, so those must stay.
    """

    @wraps(function)
    def trace(*args: Any, **kwargs: Any) -> Any:
        if (record := _recorder.get()) is None:
            return function(*args, **kwargs)
        with recording(None):
            result = function(*args, **kwargs)
        record(trace, args, kwargs, result)
        return result

    return cast(_F, trace)


@contextmanager
def recording(recorder: Recorder | None) -> Iterator[None]:
    token = _recorder.set(recorder)
    try:
        yield
    finally:
        _recorder.reset(token)
