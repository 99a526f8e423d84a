"""Conditions that only the data can meet. A batch that fails one stops the run."""

import math
import sys
from dataclasses import dataclass

from paddlish.graph import functional as fn
from paddlish.graph.ir import Kind, Op, Rows, Value, apply
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import ragged

ABOVE_ZERO = sys.float_info.min
"""Kernels take anything smaller for 0."""


@dataclass(frozen=True)
class Within(Op):
    """x, [the sample of each row] -> no columns. Refuses a number outside [low, high].

    A NaN passes, so that a run that has diverged is reported as such.
    """

    low: float
    high: float
    complaint: str
    passes_gradient = False


def within(x: Value, complaint: str, low: float, high: float = math.inf) -> Value:
    """A check for `after`. The complaint continues the sample's place and the layer's name."""
    op = Within(float(low), float(high), complaint)
    return apply(op, [fn.detach(x), _sample_numbers(x.rows)], x.rows, 0, Kind.IDS)


def after(check: Value, x: Value) -> Value:
    """`x`, which nothing reads until the batch has passed `check`."""
    y = apply(ops.Reshape(), [x, check], x.rows, x.width, x.kind)
    y.id_range = x.id_range
    return y


def _sample_numbers(rows: Rows) -> Value | None:
    """For each of `rows`, its sample of the batch, if they can be traced to one."""
    if rows.parent:
        above, index = rows.root, ragged.owners(rows, ragged.sample_spans(rows))
    elif steps := rows.loop or rows.search:
        above, index = steps.samples, steps.owner
    elif rows.origin and isinstance(rows.origin.op, ops.Batch):
        return ragged.arrange("row_numbers", [], rows, 1)
    else:
        return None
    numbers = _sample_numbers(above)
    return numbers and ragged.gather(numbers, index)
