"""Padding, resizing, rotation, patch extraction and anchor boxes."""

import math
from collections.abc import Sequence

import numpy as np

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.functional import image as images
from paddlish.graph.functional import strided_copy
from paddlish.graph.ir import Value
from paddlish.graph.ops import ConvAxis, WindowAxis
from paddlish.graph.ops.strided_copy import LoopDim
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import LayerAttr, LayerBuilder, Layers
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.image.shapes import ImageShape, finish_image, image_shape_of

__all__ = [
    "bilinear_interp_layer",
    "block_expand_layer",
    "crop_layer",
    "pad_layer",
    "priorbox_layer",
    "rotate_layer",
]


def pad_layer(
    input: LayerOutput,
    pad_c: Sequence[int] | None = None,
    pad_h: Sequence[int] | None = None,
    pad_w: Sequence[int] | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """Zeros around the channels, the height and the width, each given as [before, after].

    PyTorch: `F.pad`.
    """
    layer = LayerBuilder("pad_layer", name, input, name_prefix="pad")
    image = image_shape_of(layer.output, input)

    def padded(size: int, given: Sequence[int] | None, argument: str) -> range:
        pair = arguments.as_list((0, 0) if given is None else given)
        layer.require(len(pair) == 2, f"needs {argument} to be [before, after], got {given!r}")
        before, after = (layer.int_arg(amount, argument, minimum=0) for amount in pair)
        return range(-before, size + after)

    planes, lines, columns = map(padded, image, (pad_c, pad_h, pad_w), ("pad_c", "pad_h", "pad_w"))

    def compute(x: Value) -> Value:
        x, shape = images.to_channels_last(x, image.channels), (*image[1:], image.channels)
        return images.to_channels_first(
            strided_copy.pad(x, shape, (lines, columns, planes)), len(planes)
        )

    return finish_image(
        layer, ImageShape(len(planes), len(lines), len(columns)), compute, attr=layer_attr
    )


def _interpolation(size: int, count: int, step: int = 1) -> WindowAxis:
    windows = []
    for position in range(count):
        at, rest = divmod(position * (size - 1), max(count - 1, 1))
        fraction = rest / max(count - 1, 1)
        near = (at * step, 1 - fraction)
        windows.append((near, ((at + 1) * step, fraction)) if rest else (near,))
    return tuple(windows)


def bilinear_interp_layer(
    input: LayerOutput,
    out_size_x: int | None = None,
    out_size_y: int | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """The image at another size, interpolated linearly both ways. Corners stay in place.

    PyTorch: `F.interpolate(mode="bilinear", align_corners=True)`.
    """
    layer = LayerBuilder("bilinear_interp_layer", name, input)
    image = image_shape_of(layer.output, input)
    width, height = layer.int_arg(out_size_x, "out_size_x"), layer.int_arg(out_size_y, "out_size_y")

    def compute(x: Value) -> Value:
        y_axis = _interpolation(image.height, height, image.width)
        x = images.to_channels_last(x, image.channels)
        y = images.window_sum(x, y_axis, _interpolation(image.width, width), image.channels)
        return images.to_channels_first(y, image.channels)

    return finish_image(layer, ImageShape(image.channels, height, width), compute, attr=layer_attr)


def rotate_layer(
    input: LayerOutput,
    height: int,
    width: int,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """Each plane of `height` x `width` turned clockwise by a right angle.

    PyTorch: `torch.rot90(k=-1)` over the height and width.
    """
    layer = LayerBuilder("rotate_layer", name, input)
    height, width = layer.int_arg(height, "height"), layer.int_arg(width, "width")
    channels, rest = divmod(input.size, height * width)
    layer.require(
        not rest, f"cannot cut {input}, of size {input.size}, into planes of {height} x {width}"
    )

    def compute(x: Value) -> Value:
        x, line = images.to_channels_last(x, channels), width * channels
        loops = LoopDim(width, height * channels, channels), LoopDim(height, channels, -line)
        y = strided_copy.copy(x, x.width, channels, *loops, x_start=x.width - line)
        return images.to_channels_first(y, channels)

    rotated = ImageShape(channels, width, height)
    return finish_image(layer, rotated, compute, set_num_filters=False, attr=layer_attr)


def block_expand_layer(
    input: LayerOutput,
    block_x: int = 0,
    block_y: int = 0,
    stride_x: int = 0,
    stride_y: int = 0,
    padding_x: int = 0,
    padding_y: int = 0,
    num_channels: int | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """Each image as a sequence of its windows, x first, each [channel][block_y][block_x].

    A side has ceil((side + 2 * padding - block) / stride) + 1 windows, and at least one. They read
    zeros outside the image.

    This is im2col. PyTorch: `nn.Unfold`, which rounds the number of windows down.
    """
    layer = LayerBuilder("block_expand_layer", name, input)
    channels, height, width = image_shape_of(layer.output, input, num_channels)

    def make_axis(size: int, block: int, stride: int, padding: int, axis_name: str) -> ConvAxis:
        block, stride = (
            layer.int_arg(block, f"block_{axis_name}"),
            layer.int_arg(stride, f"stride_{axis_name}"),
        )
        padding = layer.int_arg(padding, f"padding_{axis_name}", minimum=0)
        steps = max(0, -(-(size + 2 * padding - block) // stride))
        # With any longer stride, the second window would also read nothing but zeros.
        return ConvAxis(size, block, min(stride, size + 2 * padding), padding, steps + 1)

    y_axis = make_axis(height, block_y, stride_y, padding_y, "y")
    x_axis = make_axis(width, block_x, stride_x, padding_x, "x")
    size = channels * y_axis.kernel_size * x_axis.kernel_size
    layer.int_arg(size * y_axis.output_size * x_axis.output_size, "the size of all windows")

    def compute(x: Value) -> Value:
        if x.rows.level > 1:
            raise ConfigError("cannot nest sequences three deep, and its input is nested already")
        x = images.to_channels_last(fn.check_dense(x, input.size), channels)
        return images.unfold(x, y_axis, x_axis, channels)

    return layer.finish(size, compute, attr=layer_attr, keep_image_shape=False)


def priorbox_layer(
    input: LayerOutput,
    image: LayerOutput,
    aspect_ratio: Sequence[float],
    variance: Sequence[float],
    min_size: Sequence[int],
    max_size: Sequence[int] = (),
    name: str | None = None,
) -> LayerOutput:
    """One row for the whole batch: the default boxes of a detector, for each pixel of `input`.

    Each m of `min_size` gives a square of side m, one of side sqrt(m * its `max_size`) if there is
    one, and boxes of that first area for each aspect ratio and its inverse. A box is xmin, ymin,
    xmax and ymax as fractions of `image`, clamped to it, and then the four `variance` values.

    These are the anchor boxes of SSD.
    """
    layer = LayerBuilder("priorbox_layer", name, input, image, name_prefix="priorbox")
    feature_map, source_image = (
        image_shape_of(layer.output, input),
        image_shape_of(layer.output, image),
    )
    smallest = [layer.int_arg(side, "min_size") for side in arguments.as_list(min_size)]
    largest = [layer.int_arg(side, "max_size") for side in arguments.as_list(max_size)]
    ratios = [layer.float_arg(ratio, "aspect_ratio") for ratio in arguments.as_list(aspect_ratio)]
    variances = [layer.float_arg(value, "variance") for value in arguments.as_list(variance)]
    layer.require(len(variances) == 4, f"needs 4 values of variance, got {len(variances)}")
    layer.require(all(ratio > 0 for ratio in ratios), "needs each aspect_ratio to be positive")
    layer.require(bool(smallest), "needs at least one min_size")
    layer.require(
        len(largest) in (0, len(smallest)),
        f"has {len(smallest)} min_size but {len(largest)} max_size",
    )

    shapes: list[tuple[float, float]] = []
    for index, side in enumerate(smallest):
        shapes.append((side, side))
        if largest:
            shapes.append((between := math.sqrt(side * largest[index]), between))
        for root in map(math.sqrt, ratios):
            shapes += [(side * root, side / root), (side / root, side * root)]
    size = layer.int_arg(8 * feature_map.pixels * len(shapes), "the size")

    def compute(*_: Value) -> Value:
        pixels = np.indices((feature_map.height, feature_map.width))[::-1].reshape(2, -1).T
        centres = ((pixels + 0.5) / [feature_map.width, feature_map.height])[:, None]
        half_sizes = np.array(shapes) / [2 * source_image.width, 2 * source_image.height]
        corners = np.concatenate([centres - half_sizes, centres + half_sizes], axis=2).clip(0, 1)
        boxes = np.concatenate([corners, np.broadcast_to(variances, corners.shape)], axis=2)
        return fn.constant(boxes.ravel())

    return layer.finish(size, compute, keep_image_shape=False)


def crop_layer(
    input: Layers,
    offset: int | Sequence[int],
    axis: int = 2,
    shape: Sequence[int] | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """Of the axes (batch, channels, height, width), cuts those from `axis` on, which is 1 or more.

    They get the four numbers of `shape`, or the sizes of a second input, which has no gradient.
    `offset` has one start for all the axes that are cut, or one for each.
    """
    layer = LayerBuilder("crop_layer", name)
    source, *others = layer.add_input_list(input)
    layer.require(len(others) == (shape is None), "needs either a shape or one more input")
    first = layer.int_arg(axis, "axis") - 1
    layer.require(first < 3, f"needs an axis from 1 to 3, got {axis}")
    image = image_shape_of(layer.output, source)
    wanted = [0, *image_shape_of(layer.output, others[0])] if others else arguments.as_list(shape)
    layer.require(len(wanted) == 4, f"needs four numbers as its shape, got {shape!r}")
    cut = ImageShape(*image[:first], *(layer.int_arg(x, "shape") for x in wanted[1 + first :]))
    given = [layer.int_arg(x, "offset", minimum=0) for x in arguments.as_list(offset)]
    layer.require(len(given) in (1, 3 - first), f"needs 1 or {3 - first} offsets, got {len(given)}")
    starts = [0] * first + (given * 3)[: 3 - first]
    layer.require(
        all(start + size <= whole for start, size, whole in zip(starts, cut, image, strict=True)),
        f"cannot cut {tuple(cut)} at {tuple(starts)} from {tuple(image)}",
    )
    loops = (
        LoopDim(cut.channels, cut.pixels, image.pixels),
        LoopDim(cut.height, cut.width, image.width),
    )
    start = starts[0] * image.pixels + starts[1] * image.width + starts[2]

    def compute(x: Value) -> Value:
        return strided_copy.copy(x, cut.size, cut.width, *loops, x_start=start)

    del layer.inputs[1:]  # Only its shape is read.
    output = finish_image(layer, cut, compute, attr=layer_attr)
    output.parents += others
    return output
