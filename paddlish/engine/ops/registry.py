"""The registry of each op's forward and backward rules, which record its kernel calls."""

from collections.abc import Callable
from typing import Any, TypeVar

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.graph.ir import Node, Op

_O = TypeVar("_O", bound=Op)

ForwardRule = Callable[[Emitter, Node, _O], None]
BackwardRule = Callable[[Emitter, Gradients, Node, _O], None]

FORWARD: dict[type[Op], ForwardRule[Any]] = {}
BACKWARD: dict[type[Op], BackwardRule[Any]] = {}


def forward(*ops: type[_O]) -> Callable[[ForwardRule[_O]], ForwardRule[_O]]:
    """Register the decorated function as the forward rule of `ops`."""

    def register(rule: ForwardRule[_O]) -> ForwardRule[_O]:
        FORWARD.update(dict.fromkeys(ops, rule))
        return rule

    return register


def backward(*ops: type[_O]) -> Callable[[BackwardRule[_O]], BackwardRule[_O]]:
    """Register a backward rule. It runs only if an output has a gradient and an input needs one."""

    def register(rule: BackwardRule[_O]) -> BackwardRule[_O]:
        BACKWARD.update(dict.fromkeys(ops, rule))
        return rule

    return register
