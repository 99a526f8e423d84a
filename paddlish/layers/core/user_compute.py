"""What a user's `compute` needs and a built-in one does not, as it is added to a graph."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.ir import Kind, Value, topological_sort
from paddlish.messages import show
from paddlish.user_code import describe_exception

_HINT = (
    "\nValues have no operators, and the functions of fn take only values: write fn.mul(a, b), "
    "fn.constant(number), fn.weight(parameter) and act.apply(x)."
)


def checked(compute: Callable[..., Value], size: int | None) -> Callable[..., Value]:
    """`compute`, with its mistakes as errors that name the layer. A cost has no `size`."""

    def run(*values: Value) -> Value:
        try:
            y = compute(*values)
        except (ConfigError, MemoryError):
            raise
        except Exception as error:
            hint = _HINT if isinstance(error, TypeError | AttributeError) else ""
            raise ConfigError(
                f"failed in its compute:\n{describe_exception(error)}{hint}"
            ) from error
        if not isinstance(y, Value):
            raise ConfigError(f"needs its compute to return a value from fn, got {show(y)}")
        if size is None:
            return fn.row_sum(y)
        if y.kind is not Kind.IDS and y.width != size:
            raise ConfigError(f"has size {size}, but its compute gives rows of {y.width}")
        return y

    return run


def separate_dropout_masks(y: Value) -> None:
    """Number the dropouts of the layer that gives `y`. They would all draw from its one seed."""
    own = topological_sort([y.node], known=lambda node: node.owner is not None)
    streams = count()
    for node in own:
        if isinstance(node.op, ops.Dropout):
            node.op = replace(node.op, stream=next(streams))
