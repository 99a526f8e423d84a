"""Lowering of batch normalisation. In a recurrence, the batch is the rows of one step."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.autodiff import Gradients
from paddlish.engine.collectives import Ranks
from paddlish.engine.emitter import Emitter
from paddlish.engine.ops.conv.conv2d import flat
from paddlish.engine.ops.conv.pool2d import row_or_zeros
from paddlish.engine.ops.registry import backward, forward
from paddlish.graph import ops
from paddlish.graph.ir import Node, Rows
from paddlish.kernels.cpu import batch_norm
from paddlish.kernels.cpu.batch_norm import FACTORS, LINE, MEAN, PIECES, STATISTICS, VARIANCE
from paddlish.runtime.buffers import View


def _uses_batch_stats(emit: Emitter, op: ops.BatchNorm) -> bool:
    return emit.training if op.uses_moving is None else not op.uses_moving


def _block_width(node: Node) -> int:
    """The elements in as many pixels as fill entire vectors, if an image divides that way."""
    return math.gcd(math.lcm(node.input(1).width, LINE.size), node.input(0).width)


def _is_synchronized(emit: Emitter, op: ops.BatchNorm) -> bool:
    """Whether statistics are all-reduced. A loop can have no collective, so it runs on one rank."""
    return bool(emit.peers) and _uses_batch_stats(emit, op) and not emit.in_loop


def _all_reduce_sums(collectives: Ranks, sums: NDArray[np.float64]) -> None:
    totals = np.append(sums[:-1].sum(0), sums[-1, 0])
    collectives.sum(totals)
    sums[0], sums[1:], sums[-1, 0] = totals[:-1], 0, totals[-1]


def _sums(emit: Emitter, node: Node, op: ops.BatchNorm, a: View, b: View) -> View:
    sums = emit.scratch(Rows(count=PIECES + 1), 2 * _block_width(node), np.float64)
    emit.call(batch_norm.sum_pieces, sums, a, b, rows=a)
    if _is_synchronized(emit, op):
        emit.tape.host(partial(_all_reduce_sums, emit.ranks), sums)
    return sums


def _statistics(emit: Emitter, node: Node, op: ops.BatchNorm, x: View) -> View:
    channels = node.input(1).width
    statistics = emit.scratch(Rows(count=STATISTICS), channels, np.float64)
    if _uses_batch_stats(emit, op):
        emit.call(batch_norm.moments, statistics, _sums(emit, node, op, x, x))
    else:
        moving = emit.whole(node.input(3)), emit.whole(node.input(4))
        emit.call(batch_norm.recall_moments, statistics, *moving)
    return statistics


@forward(ops.BatchNorm)
def batch_norm_forward(emit: Emitter, node: Node, op: ops.BatchNorm) -> None:
    scale, y = node.input(1), node.outputs[0]
    x = flat(emit, emit.whole(node.input(0)), y.rows)
    statistics = emit.once(("statistics", node), lambda: _statistics(emit, node, op, x))
    if emit.training and _uses_batch_stats(emit, op):
        for row, moving in ((MEAN, node.input(3)), (VARIANCE, node.input(4))):
            emit.call(batch_norm.blend, emit.whole(moving), statistics, row, op.fraction)
    factors = emit.scratch(Rows(count=FACTORS), _block_width(node))
    bias = row_or_zeros(emit, node.inputs[2], scale.width)
    emit.call(batch_norm.forward_factors, factors, statistics, emit.whole(scale), bias)
    out = emit.write(y).flat()
    emit.call(batch_norm.rescale, out, False, x, None, factors, overwrite=(x, out))


@backward(ops.BatchNorm)
def batch_norm_backward(emit: Emitter, grads: Gradients, node: Node, op: ops.BatchNorm) -> None:
    scale, y = node.input(1), node.outputs[0]
    x, dy = flat(emit, emit.whole(node.input(0)), y.rows), flat(emit, grads.whole(y), y.rows)
    # Later steps of a loop have overwritten this one's statistics.
    statistics = _statistics(emit, node, op, x) if emit.in_loop else emit.made(("statistics", node))
    dscale, dbias = (
        grads.accumulator(row) if row and grads.wanted(row) else emit.like(scale)
        for row in node.inputs[1:3]
    )
    if _is_synchronized(emit, op) and emit.ranks.rank > 0:  # Rank 0 adds the sums of all.
        dscale, dbias = emit.like(scale), emit.like(scale)
    factors = emit.scratch(Rows(count=FACTORS), _block_width(node))
    operands = (
        statistics,
        _uses_batch_stats(emit, op),
        emit.whole(scale),
        _sums(emit, node, op, dy, x),
    )
    emit.call(batch_norm.backward_factors, factors, dscale, dbias, *operands)
    if grads.wanted(node.input(0)):
        dx, add = grads.sink(node.input(0))
        emit.call(batch_norm.rescale, dx.flat(), add, x, dy, factors, overwrite=(dy, dx))
