"""Convolution, pooling and batch normalisation, which all take rows with channels last."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.export.onnx.arithmetic import plus
from paddlish.export.onnx.builder import Tensor
from paddlish.export.onnx.translation import Translation, refusal, translates
from paddlish.graph.ops import image, strided_copy
from paddlish.kernels.cpu.batch_norm import EPSILON


def _cells(g: Translation, node: Any, depth: int) -> Tensor:
    x = node.input(0)
    return g.reshape(g.tensors[x], g.count(x.rows), x.width // depth, depth)


@translates(image.TransposeEach)
def _(g: Translation, node: Any, x: Tensor) -> Tensor:
    matrices = _cells(g, node, node.input(0).width // node.op.height)
    return g.Flatten(g.Transpose(matrices, perm=[0, 2, 1]))


@translates(strided_copy.Move)
def _(g: Translation, node: Any, x: Tensor) -> Tensor:
    op = node.op
    totals, y_steps, x_steps = zip(*op.loops, (op.length, 1, 1), strict=True)
    turns = np.indices(totals).reshape(len(totals), -1)
    columns = np.full(node.outputs[0].width, -1)
    columns[op.y_start + y_steps @ turns] = op.x_start + x_steps @ turns
    return g.Gather(g.Pad(x, [0, 0, 0, 1]), columns, axis=1)


@translates(image.Convolve)
def _(g: Translation, node: Any, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
    if not node.input(1).rows.count:
        raise refusal(node, "its filters differ from sample to sample")
    op = node.op
    sides, (channels, *size) = (op.down, op.across), op.source
    windows = [side.window for side in sides]
    overhangs = [side.padded.stop - side.size for side in sides]
    attributes = {
        "group": op.groups,
        "strides": [side.stride for side in sides],
        "pads": [side.padding for side in sides] + [max(0, x) for x in overhangs],
    }
    if op.transposed:
        attributes["output_padding"] = [max(0, -x) for x in overhangs]
    inputs = [
        g.Transpose(g.reshape(x, g.height(x), *size, channels), perm=[0, 3, 1, 2]),
        g.reshape(w, op.filters, op.channels // op.groups, *windows),
        *([g.reshape(bias, -1)] if bias else []),
    ]
    (y,) = g.node("ConvTranspose" if op.transposed else "Conv", inputs, 1, **attributes)
    return g.Flatten(g.Transpose(y, perm=[0, 2, 3, 1]))


@translates(image.BatchNorm)
def _(
    g: Translation,
    node: Any,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
) -> Tensor:
    if node.op.uses_moving is False:
        raise refusal(node, "with use_global_stats=False it mixes the samples of a batch")
    factor = g.Div(scale, g.Sqrt(g.Add(g.Relu(variance), EPSILON)))
    centred = g.Sub(_cells(g, node, node.input(1).width), mean)
    return g.Flatten(plus(g, g.Mul(centred, factor), bias))


def _table(axis: image.Axis) -> NDArray[np.float64]:
    """[window][tap] -> (cell, weight), and NaN where a window has fewer taps than the rest."""
    table = np.full((len(axis), max(1, *map(len, axis)), 2), np.nan)
    for row, window in zip(table, axis, strict=True):
        row[: len(window)] = np.reshape(window, (-1, 2))
    return table


def _taps(op: Any, part: int, join: np.ufunc) -> NDArray[np.float64]:
    """[output cell][tap] -> the cells (`part` 0) or the weights (1) of both axes, joined."""
    down, across = _table(op.down)[..., part], _table(op.across)[..., part]
    both = join(down[:, None, :, None], across[None, :, None, :])
    return np.reshape(both, (len(down) * len(across), -1))


def _read(g: Translation, node: Any, cells: NDArray[np.float64]) -> Tensor:
    """[row][output cell][tap][depth], with zeros for a cell that is NaN."""
    x = _cells(g, node, node.op.depth)
    if np.isnan(cells).any():
        x = g.Pad(x, [0, 0, 0, 0, 1, 0])
    return g.Gather(x, np.nan_to_num(cells, nan=-1).astype(int), axis=1)


@translates(image.WindowSum)
def _(g: Translation, node: Any, x: Tensor, table: Tensor | None, bias: Tensor | None) -> Tensor:
    op = node.op
    if table:
        rows = np.nan_to_num(_taps(op, 1, np.add)).astype(int)
        weights = g.Gather(g.reshape(table, -1, op.depth), rows)
    else:
        weights = g.constant(np.nan_to_num(_taps(op, 1, np.multiply))[..., None])
    sums = g.ReduceSum(g.Mul(_read(g, node, _taps(op, 0, np.add)), weights), [2])
    return g.Flatten(plus(g, sums, bias))


@translates(image.WindowMax)
def _(g: Translation, node: Any, x: Tensor) -> Tensor:
    cells = _taps(node.op, 0, np.add)
    repeating_the_first = np.where(np.isnan(cells), cells[:, :1], cells)
    return g.Flatten(g.ReduceMax(_read(g, node, repeating_the_first), [2]))
