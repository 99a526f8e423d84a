"""The registry of each op's forward and backward rules, which record its kernel calls."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from paddlish.engine.autodiff import Gradients
from paddlish.engine.emitter import Emitter
from paddlish.errors import ConfigError
from paddlish.graph.ir import Kind, Node, Op
from paddlish.jit.abi import takes_part
from paddlish.jit.declarations import parameter_accesses
from paddlish.jit.language import Access
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import Call, Item

_O = TypeVar("_O", bound=Op)
_R = TypeVar("_R")

ForwardRule = Callable[[Emitter, Node, _O], None]
BackwardRule = Callable[[Emitter, Gradients, Node, _O], None]


class _Rules(dict[type[Op], _R]):
    def __init__(self, decorator: str) -> None:
        self._decorator = decorator
        self.cuda: dict[type[Op], _R] = {}
        """Those that take the place of an op's usual rule on a GPU."""

    def rule_for(self, op: Op, emit: Emitter) -> _R:
        is_replaced = emit.options.gpu and type(op) in self.cuda
        return (self.cuda if is_replaced else self)[type(op)]

    def __missing__(self, op: type[Op]) -> _R:
        name = op.__name__
        raise ConfigError(f"the op {name} needs a function marked @{self._decorator}({name})")


FORWARD: _Rules[ForwardRule[Any]] = _Rules("forward")
BACKWARD: _Rules[BackwardRule[Any]] = _Rules("backward")


def forward(*ops: type[_O], cuda: bool = False) -> Callable[[ForwardRule[_O]], ForwardRule[_O]]:
    """Register the decorated function as the forward rule of `ops`: with `cuda`, on a GPU."""
    for op in ops:  # A resumed run compares only fields, so it would miss any other argument.
        if "__init__" in vars(op) and "__dataclass_fields__" not in vars(op):
            raise ConfigError(
                f"{op.__name__} must declare its arguments as the fields of a "
                "@dataclass(frozen=True), and not in __init__"
            )

    def register(rule: ForwardRule[_O]) -> ForwardRule[_O]:
        (FORWARD.cuda if cuda else FORWARD).update(dict.fromkeys(ops, rule))
        return rule

    return register


def backward(*ops: type[_O], cuda: bool = False) -> Callable[[BackwardRule[_O]], BackwardRule[_O]]:
    """Register a backward rule. It runs only if an output has a gradient and an input needs one."""

    def register(rule: BackwardRule[_O]) -> BackwardRule[_O]:
        (BACKWARD.cuda if cuda else BACKWARD).update(dict.fromkeys(ops, rule))
        return rule

    return register


def check_outputs_are_written(emit: Emitter, node: Node, code: list[Item]) -> None:
    """Refuse a rule that gives an output only to parameters declared `Array`, as by a swap."""
    accesses = defaultdict(list)
    for call in (item for item in code if isinstance(item, Call)):
        declared = parameter_accesses(call.kernel)[takes_part(call.kernel) :]
        for argument, access in zip(call.arguments, declared, strict=False):
            if isinstance(argument, View):
                accesses[argument.buffer].append(access or Access.WRITE)
    inputs = {emit.declare(x).buffer for x in node.inputs if x and x.kind is not Kind.SPARSE}
    for buffer in {emit.all_rows(y).buffer for y in node.outputs} - inputs:
        if max(accesses[buffer], default=Access.WRITE) < Access.WRITE:
            raise ConfigError(
                f"{node} never writes its output: its kernel gets that in the place of an `Array`"
            )
