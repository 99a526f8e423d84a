"""A twin takes a recorder and then its kernel's arguments, by the same names.

It is passed over if the names differ. The call then goes the way of any kernel that has no twin.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from paddlish.jit.abi import takes_part
from paddlish.jit.language import Kernel
from paddlish.runtime.buffers import View
from paddlish.runtime.cuda.recorder import Recorder, Walk
from paddlish.runtime.tape import Call

_F = TypeVar("_F", bound=Callable[..., None])

TWINS: dict[Kernel, Callable[..., None]] = {}
OUTDATED: list[Kernel] = []
"""The kernels whose twins were passed over."""


def _names(function: Callable[..., Any], skipped: int) -> list[str]:
    return list(inspect.signature(function).parameters)[skipped:]


def twin(kernel: Kernel) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        if _names(function, 1) == _names(kernel, takes_part(kernel)):
            TWINS[kernel] = function
        else:
            OUTDATED.append(kernel)
        return function

    return register


def keep(kernel: Kernel, name: str, choose: Callable[[View], Walk] = Walk.by_columns) -> None:
    """Launch a kernel as it is, and cut its work by the shape of one argument."""
    if name in (names := _names(kernel, 1)):
        TWINS[kernel] = lambda r, *given: r.launch_original(choose(given[names.index(name)]))
    else:
        OUTDATED.append(kernel)


def record_twin(r: Recorder, call: Call) -> None:
    r.owner, r.original = call.owner, call
    if call.kernel in TWINS:
        TWINS[call.kernel](r, *call.arguments)
    else:
        r.launch_original(Walk.of(call))
