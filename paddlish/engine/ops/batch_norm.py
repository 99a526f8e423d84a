"""Lowering of batch normalisation. In a recurrence, the batch is the rows of one step."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.autodiff import Gradients
from paddlish.engine.collectives import Collectives
from paddlish.engine.emitter import Emitter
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


def _uses_batch_stats(emit: Emitter, op: ops.BatchNorm) -> bool:
    return emit.training if op.use_global_stats is None else not op.use_global_stats


def _block_width(node: Node) -> int:
    """The elements in as many pixels as fill entire vectors, if an image divides that way."""
    return math.gcd(math.lcm(node.input(1).width, CHANNEL_BLOCK.size), node.input(0).width)


def _is_synchronized(emit: Emitter, op: ops.BatchNorm) -> bool:
    """Whether statistics are all-reduced. A loop can have no collective, so it runs on one rank."""
    return bool(emit.gradient_sync) and _uses_batch_stats(emit, op) and not emit.in_loop


def _all_reduce_sums(collectives: Collectives, sums: NDArray[np.float64]) -> None:
    totals = np.append(sums[:-1].sum(0), sums[-1, 0])
    collectives.all_reduce(totals)
    sums[0], sums[1:], sums[-1, 0] = totals[:-1], 0, totals[-1]


def _sums(emit: Emitter, node: Node, op: ops.BatchNorm, a: View, b: View) -> View:
    sums = emit.scratch(Rows(count=SPLITS + 1), 2 * _block_width(node), np.float64)
    emit.call(batch_norm.partial_sums, sums, a, b, rows=a)
    if _is_synchronized(emit, op):
        emit.tape.call_host(partial(_all_reduce_sums, emit.collectives), sums)
    return sums


def _statistics(emit: Emitter, node: Node, op: ops.BatchNorm, x: View) -> View:
    channels = node.input(1).width
    statistics = emit.scratch(Rows(count=STATISTICS), channels, np.float64)
    if _uses_batch_stats(emit, op):
        emit.call(batch_norm.moments, statistics, _sums(emit, node, op, x, x))
    else:
        moving = emit.all_rows(node.input(3)), emit.all_rows(node.input(4))
        emit.call(batch_norm.load_running_moments, statistics, *moving)
    return statistics


@forward(ops.BatchNorm)
def batch_norm_forward(emit: Emitter, node: Node, op: ops.BatchNorm) -> None:
    scale, y = node.input(1), node.outputs[0]
    x = flat(emit, emit.all_rows(node.input(0)), y.rows)
    statistics = emit.save_for_backward(
        ("statistics", node), lambda: _statistics(emit, node, op, x)
    )
    if emit.training and _uses_batch_stats(emit, op):
        for row, moving in ((MEAN, node.input(3)), (VARIANCE, node.input(4))):
            emit.call(
                batch_norm.update_running_average,
                emit.all_rows(moving),
                statistics,
                row,
                op.momentum,
            )
    factors = emit.scratch(Rows(count=FACTORS), _block_width(node))
    bias = row_or_zeros(emit, node.inputs[2], scale.width)
    emit.call(batch_norm.forward_factors, factors, statistics, emit.all_rows(scale), bias)
    out = emit.write(y).flat()
    emit.call(batch_norm.apply_factors, out, False, x, None, factors, overwrite=(x, out))


@backward(ops.BatchNorm)
def batch_norm_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.BatchNorm) -> None:
    scale, y = node.input(1), node.outputs[0]
    x, dy = flat(emit, emit.all_rows(node.input(0)), y.rows), flat(emit, grads.all_rows(y), y.rows)
    # Later steps of a loop have overwritten this one's statistics.
    statistics = (
        _statistics(emit, node, op, x) if emit.in_loop else emit.saved(("statistics", node))
    )
    dscale, dbias = (
        grads.scatter_buffer(row) if row and grads.requires_grad(row) else emit.empty_like(scale)
        for row in node.inputs[1:3]
    )
    if _is_synchronized(emit, op) and emit.collectives.rank > 0:  # Rank 0 adds the sums of all.
        dscale, dbias = emit.empty_like(scale), emit.empty_like(scale)
    factors = emit.scratch(Rows(count=FACTORS), _block_width(node))
    operands = (
        statistics,
        _uses_batch_stats(emit, op),
        emit.all_rows(scale),
        _sums(emit, node, op, dy, x),
    )
    emit.call(batch_norm.backward_factors, factors, dscale, dbias, *operands)
    if grads.requires_grad(node.input(0)):
        dx, add = grads.output_buffer(node.input(0))
        emit.call(batch_norm.apply_factors, dx.flat(), add, x, dy, factors, overwrite=(dy, dx))
