"""Lowering of batch normalisation. In a recurrence, the batch is the rows of one step."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.autodiff import Gradients
from paddlish.engine.collectives import Collectives
from paddlish.engine.emitter import Emitter, SavedKey
from paddlish.engine.ops.conv.conv2d import flat
from paddlish.engine.ops.conv.pool2d import row_or_zeros
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows
from paddlish.kernels.cpu import batch_norm
from paddlish.kernels.cpu.batch_norm import (
    CHANNEL_BLOCK,
    FACTORS,
    MEAN,
    SPLITS,
    STATISTICS,
    VARIANCE,
)
from paddlish.runtime.buffers import View

_STATISTICS = SavedKey[View]()


def _uses_batch_stats(emit: Emitter, op: ops.BatchNorm) -> bool:
    return emit.training if op.use_global_stats is None else not op.use_global_stats


def _block_width(node: Node, op: ops.BatchNorm) -> int:
    """The elements in as many pixels as fill entire vectors, if an image divides that way."""
    return math.gcd(math.lcm(node[op.scale].width, CHANNEL_BLOCK.size), node[op.x].width)


def _is_synchronized(emit: Emitter, op: ops.BatchNorm) -> bool:
    """Whether statistics are all-reduced. A loop can have no collective, so it runs on one rank."""
    return bool(emit.gradient_sync) and _uses_batch_stats(emit, op) and not emit.in_loop


def _all_reduce_sums(collectives: Collectives, sums: NDArray[np.float64]) -> None:
    totals = np.append(sums[:-1].sum(0), sums[-1, 0])
    collectives.all_reduce(totals)
    sums[0], sums[1:], sums[-1, 0] = totals[:-1], 0, totals[-1]


def _sums(emit: Emitter, node: Node, op: ops.BatchNorm, a: View, b: View) -> View:
    sums = emit.scratch(Rows(count=SPLITS + 1), 2 * _block_width(node, op), np.float64)
    emit.call(batch_norm.partial_sums, sums, a, b, rows=a)
    if _is_synchronized(emit, op):
        emit.tape.call_host(partial(_all_reduce_sums, emit.collectives), sums)
    return sums


def _statistics(emit: Emitter, node: Node, op: ops.BatchNorm, x: View) -> View:
    channels = node[op.scale].width
    statistics = emit.scratch(Rows(count=STATISTICS), channels, np.float64)
    if _uses_batch_stats(emit, op):
        emit.call(batch_norm.moments, statistics, _sums(emit, node, op, x, x))
    else:
        moving = emit.all_rows(node[op.moving_mean]), emit.all_rows(node[op.moving_variance])
        emit.call(batch_norm.load_running_moments, statistics, *moving)
    return statistics


@forward(ops.BatchNorm)
def batch_norm_forward(emit: Emitter, node: Node, op: ops.BatchNorm) -> None:
    scale, y = node[op.scale], node.outputs[0]
    x = flat(emit, emit.all_rows(node[op.x]), y.rows)
    statistics = emit.save_for_backward(node, _STATISTICS, _statistics(emit, node, op, x))
    if emit.training and _uses_batch_stats(emit, op):
        for row, moving in ((MEAN, node[op.moving_mean]), (VARIANCE, node[op.moving_variance])):
            emit.call(
                batch_norm.update_running_average,
                emit.all_rows(moving),
                statistics,
                row,
                op.momentum,
            )
    factors = emit.scratch(Rows(count=FACTORS), _block_width(node, op))
    bias = row_or_zeros(emit, node[op.bias], scale.width)
    emit.call(
        batch_norm.forward_factors, factors, statistics, emit.all_rows(scale), bias, op.epsilon
    )
    out = emit.write(y).flat()
    emit.call(batch_norm.apply_factors, out, False, x, None, factors, overwrite=(x, out))


@backward(ops.BatchNorm)
def batch_norm_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.BatchNorm) -> None:
    scale, y = node[op.scale], node.outputs[0]
    x, dy = flat(emit, emit.all_rows(node[op.x]), y.rows), flat(emit, grads.all_rows(y), y.rows)
    # Later steps of a loop have overwritten this one's statistics.
    statistics = _statistics(emit, node, op, x) if emit.in_loop else emit.saved(node, _STATISTICS)
    dscale, dbias = (
        grads.scatter_buffer(row) if row and grads.requires_grad(row) else emit.empty_like(scale)
        for row in (scale, node[op.bias])
    )
    if _is_synchronized(emit, op) and emit.collectives.rank > 0:  # Rank 0 adds the sums of all.
        dscale, dbias = emit.empty_like(scale), emit.empty_like(scale)
    factors = emit.scratch(Rows(count=FACTORS), _block_width(node, op))
    operands = (
        statistics,
        _uses_batch_stats(emit, op),
        emit.all_rows(scale),
        _sums(emit, node, op, dy, x),
    )
    emit.call(batch_norm.backward_factors, factors, dscale, dbias, *operands, op.epsilon)
    if grads.requires_grad(node[op.x]):
        dx, add = grads.output_buffer(node[op.x])
        emit.call(batch_norm.apply_factors, dx.flat(), add, x, dy, factors, overwrite=(dy, dx))
