"""Run-time assertions on the data. A batch that fails one stops the run."""

import math
import sys

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import Kind, Rows, Value, apply
from paddlish.kernels.cpu import ragged as kernels

ABOVE_ZERO = sys.float_info.min
"""The smallest normal float: kernels flush anything smaller to 0."""


def assert_in_range(x: Value, error_message: str, low: float, high: float = math.inf) -> Value:
    """A check for `with_dependency`. The message follows the sample's location and layer's name."""
    op = ops.AssertInRange(float(low), float(high), error_message)
    return apply(op, [fn.detach(x), sample_ids(x.rows)], x.rows, 0, Kind.IDS)


def with_dependency(check: Value, x: Value) -> Value:
    """`x`, with a control dependency: nothing reads it until the batch has passed `check`."""
    y = apply(ops.Reshape(), [x, check], x.rows, x.width, x.kind)
    y.id_range = x.id_range
    return y


def sample_ids(rows: Rows) -> Value | None:
    """For each of `rows`, its sample of the batch, if they can be traced to one."""
    if rows.parent:
        outer_rows, index = rows.root, ragged.segment_ids(rows, ragged.sample_spans(rows))
    elif steps := rows.loop or rows.search:
        outer_rows, index = steps.samples, steps.sample_ids
    elif rows.height_source and isinstance(rows.height_source.op, ops.Batch):
        return ragged.index_op(kernels.row_numbers, [], rows, 1)
    else:
        return None
    outer_ids = sample_ids(outer_rows)
    return outer_ids and ragged.gather(outer_ids, index)
