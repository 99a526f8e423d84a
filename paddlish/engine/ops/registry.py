"""The table from each op to the functions that record its forward and backward calls."""

from collections.abc import Callable
from typing import Any, TypeVar

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.graph.ir import Node, Op

_O = TypeVar("_O", bound=Op)

FORWARD: dict[type[Op], Callable[[Emitter, Node, Any], None]] = {}
BACKWARD: dict[type[Op], Callable[[Emitter, Gradients, Node, Any], None]] = {}


def forward(*ops: type[_O]) -> Callable[[Callable[[Emitter, Node, _O], None]], None]:
    return lambda emit: FORWARD.update(dict.fromkeys(ops, emit))


def backward(*ops: type[_O]) -> Callable[[Callable[[Emitter, Gradients, Node, _O], None]], None]:
    """The function runs only if some output has a gradient and some input may want one."""
    return lambda emit: BACKWARD.update(dict.fromkeys(ops, emit))
