"""ONNX rules for convolution, pooling and batch normalisation, which all take NHWC rows."""

import numpy as np
from numpy.typing import NDArray

from paddlish.export.onnx.arithmetic import add_optional, as_matrices
from paddlish.export.onnx.builder import Tensor
from paddlish.export.onnx.translation import Translation, translates, unsupported
from paddlish.graph import ops
from paddlish.graph.ir import Node


@translates(ops.BatchedTranspose)
def batched_transpose_onnx(g: Translation, node: Node, op: ops.BatchedTranspose) -> Tensor:
    matrices = as_matrices(g, node[op.x], node[op.x].width // op.height)
    return g.Flatten(g.Transpose(matrices, perm=[0, 2, 1]))


@translates(ops.StridedCopy)
def strided_copy_onnx(g: Translation, node: Node, op: ops.StridedCopy) -> Tensor:
    trips, y_strides, x_strides = zip(*op.loops, (op.length, 1, 1), strict=True)
    iterations = np.indices(trips).reshape(len(trips), -1)
    columns = np.full(node.outputs[0].width, -1)
    columns[op.y_start + y_strides @ iterations] = op.x_start + x_strides @ iterations
    return g.Gather(g.Pad(g[op.x], [0, 0, 0, 1]), columns, axis=1)


@translates(ops.Conv2d)
def conv2d_onnx(g: Translation, node: Node, op: ops.Conv2d) -> Tensor:
    x, w, bias = g[op.x], g[op.w], g[op.bias]
    if not node[op.w].rows.count:
        raise unsupported(node, "its filters differ from sample to sample")
    axes, (channels, *size) = (op.y_axis, op.x_axis), op.input_shape
    kernel_shape = [axis.kernel_size for axis in axes]
    overhangs = [axis.padded.stop - axis.input_size for axis in axes]
    attributes = {
        "group": op.groups,
        "strides": [axis.stride for axis in axes],
        "pads": [axis.padding for axis in axes] + [max(0, x) for x in overhangs],
    }
    if op.transposed:
        attributes["output_padding"] = [max(0, -x) for x in overhangs]
    inputs = [
        g.Transpose(g.reshape(x, g.height(x), *size, channels), perm=[0, 3, 1, 2]),
        g.reshape(w, op.filters, op.channels // op.groups, *kernel_shape),
        *([g.reshape(bias, -1)] if bias else []),
    ]
    (y,) = g.node("ConvTranspose" if op.transposed else "Conv", inputs, 1, **attributes)
    return g.Flatten(g.Transpose(y, perm=[0, 2, 3, 1]))


@translates(ops.BatchNorm)
def batch_norm_onnx(g: Translation, node: Node, op: ops.BatchNorm) -> Tensor:
    if op.use_global_stats is False:
        raise unsupported(node, "with use_global_stats=False it mixes the samples of a batch")
    factor = g.Div(g[op.scale], g.Sqrt(g.Add(g.Relu(g[op.moving_variance]), op.epsilon)))
    centred = g.Sub(as_matrices(g, node[op.x], node[op.scale].width), g[op.moving_mean])
    return g.Flatten(add_optional(g, g.Mul(centred, factor), g[op.bias]))


def _padded_taps(axis: ops.WindowAxis) -> NDArray[np.float64]:
    """[window][tap] -> (pixel, weight), and NaN where a window has fewer taps than the rest."""
    taps = np.full((len(axis), max(1, *map(len, axis)), 2), np.nan)
    for row, window in zip(taps, axis, strict=True):
        row[: len(window)] = np.reshape(window, (-1, 2))
    return taps


def _taps(op: ops.WindowSum | ops.MaxPool2d, part: int, join: np.ufunc) -> NDArray[np.float64]:
    """[output pixel][tap] -> the pixels (`part` 0) or the weights (1) of both axes, joined."""
    ys, xs = _padded_taps(op.y_axis)[..., part], _padded_taps(op.x_axis)[..., part]
    both = join(ys[:, None, :, None], xs[None, :, None, :])
    return np.reshape(both, (len(ys) * len(xs), -1))


def _gather_windows(
    g: Translation, node: Node, op: ops.WindowSum | ops.MaxPool2d, pixels: NDArray[np.float64]
) -> Tensor:
    """[row][output pixel][tap][channel], with zeros for a pixel that is NaN."""
    x = as_matrices(g, node[op.x], op.channels)
    if np.isnan(pixels).any():
        x = g.Pad(x, [0, 0, 0, 0, 1, 0])
    return g.Gather(x, np.nan_to_num(pixels, nan=-1).astype(int), axis=1)


@translates(ops.WindowSum)
def window_sum_onnx(g: Translation, node: Node, op: ops.WindowSum) -> Tensor:
    filters = g[op.filters]
    if filters:
        rows = np.nan_to_num(_taps(op, 1, np.add)).astype(int)
        weights = g.Gather(g.reshape(filters, -1, op.channels), rows)
    else:
        weights = g.constant(np.nan_to_num(_taps(op, 1, np.multiply))[..., None])
    sums = g.ReduceSum(g.Mul(_gather_windows(g, node, op, _taps(op, 0, np.add)), weights), [2])
    return g.Flatten(add_optional(g, sums, g[op.bias]))


@translates(ops.MaxPool2d)
def max_pool2d_onnx(g: Translation, node: Node, op: ops.MaxPool2d) -> Tensor:
    pixels = _taps(op, 0, np.add)
    repeating_the_first = np.where(np.isnan(pixels), pixels[:, :1], pixels)
    return g.Flatten(g.ReduceMax(_gather_windows(g, node, op, repeating_the_first), [2]))
