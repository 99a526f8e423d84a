"""The registry of overrides. Each takes a recorder and then its kernel's arguments, by name.

A kernel with no override is launched with the default configuration.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from paddlish.jit.abi import takes_part
from paddlish.jit.language import Kernel
from paddlish.runtime.buffers import View
from paddlish.runtime.cuda.recorder import LaunchConfig, Recorder
from paddlish.runtime.tape import Call

_F = TypeVar("_F", bound=Callable[..., None])

OVERRIDES: dict[Kernel, Callable[..., None]] = {}


def _parameter_names(function: Callable[..., Any], skipped: int) -> list[str]:
    return list(inspect.signature(function).parameters)[skipped:]


def override(kernel: Kernel) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        found, names = _parameter_names(function, 1), _parameter_names(kernel, takes_part(kernel))
        if found != names:
            raise TypeError(
                f"{function.__name__} takes {found}, but {kernel.__name__} takes {names}"
            )
        OVERRIDES[kernel] = function
        return function

    return register


def launch_as_is(
    kernel: Kernel, name: str, choose: Callable[[View], LaunchConfig] = LaunchConfig.by_columns
) -> None:
    """Launch a kernel unchanged, with a configuration chosen from the argument called `name`."""
    if name not in (names := _parameter_names(kernel, takes_part(kernel))):
        raise TypeError(f"{kernel.__name__} takes {names}, and so no '{name}'")
    at = names.index(name)
    OVERRIDES[kernel] = lambda recorder, *arguments: recorder.launch_original(choose(arguments[at]))


def record_override(recorder: Recorder, call: Call) -> None:
    recorder.owner, recorder.original = call.owner, call
    if call.kernel in OVERRIDES:
        OVERRIDES[call.kernel](recorder, *call.arguments)
    else:
        recorder.launch_original(LaunchConfig.of(call))
