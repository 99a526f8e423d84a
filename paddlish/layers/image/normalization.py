"""Layers that normalise over the batch, or over the channels of each pixel."""

from collections.abc import Sequence

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import bmm, ragged
from paddlish.graph.functional import image as images
from paddlish.graph.functional.image import UNIT_AXIS
from paddlish.graph.ir import Value, apply
from paddlish.graph.ops import ConvAxis
from paddlish.kernels import formulas
from paddlish.layers.activations import ReluActivation, SquareActivation
from paddlish.layers.core import arguments
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.layer_builder import Act, Attr, BiasAttr, LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.image.shapes import channels_of, finish_image, image_shape_of
from paddlish.layers.unsupported import refusal

__all__ = ["batch_norm_layer", "cross_channel_norm_layer", "img_cmrnorm_layer"]

TINY = 1e-30
"""Keeps a pixel of zeros, as a ReLU often leaves, from becoming 0 / 0."""


def batch_norm_layer(
    input: LayerOutput,
    act: Act = None,
    name: str | None = None,
    num_channels: int | None = None,
    bias_attr: BiasAttr = None,
    param_attr: Attr = None,
    layer_attr: LayerAttr = None,
    batch_norm_type: str | None = None,
    moving_average_fraction: float = 0.9,
    use_global_stats: bool | None = None,
    *,
    img3D: bool = False,
    epsilon: float = 1e-5,
    mean_var_names: Sequence[str] | None = None,
) -> LayerOutput:
    """act(scale * (x - mean) / sqrt(variance + epsilon) + b) for each channel, by default ReLU.

    Without a known number of channels, each column is one. Training uses the mean and variance of
    the whole batch, and blends them into moving ones (`w1` and `w2`), which testing uses.
    `use_global_stats` chooses the moving ones, or those of the batch, for both. `mean_var_names`
    names the two moving ones.

    PyTorch: `nn.BatchNorm1d` or `nn.BatchNorm2d`, with `momentum = 1 - moving_average_fraction`.
    """
    layer = LayerBuilder("batch_norm_layer", name, input, name_prefix="batch_norm")
    layer.require(
        batch_norm_type in (None, "batch_norm", "cudnn_batch_norm"),
        f"needs batch_norm_type batch_norm or cudnn_batch_norm, got {batch_norm_type!r}",
    )
    fraction = layer.float_arg(moving_average_fraction, "moving_average_fraction", minimum=0)
    layer.require(fraction <= 1, f"needs a moving_average_fraction of at most 1, got {fraction}")
    if img3D:
        raise refusal("img3D=True", "3-D images")
    uses_moving = None if use_global_stats is None else bool(use_global_stats)
    op = ops.BatchNorm(fraction, uses_moving, layer.float_arg(epsilon, "epsilon", minimum=1e-5))
    names = [None, None] if mean_var_names is None else arguments.as_list(mean_var_names)
    layer.require(len(names) == 2, f"needs two mean_var_names, got {mean_var_names!r}")
    layer.output.num_filters = channels = (
        channels_of(layer.output, input, num_channels) or input.size
    )

    ones = ParamAttr(initial_mean=1.0, initial_std=0.0)
    scale = layer.create_weight(0, (1, channels), param_attr or ones, channels**-0.5, decays=False)
    moving = [
        layer.create_weight(index, (1, channels), ParamAttr(own, is_static=True))
        for index, own in enumerate(names, 1)
    ]
    for statistic in moving:
        statistic.mean = statistic.spread = 0.0
    parameters = [scale, layer.create_bias(bias_attr, channels, default=True), *moving]

    def compute(x: Value) -> Value:
        x = images.to_channels_last(fn.check_dense(x, input.size), channels)
        y = apply(op, [x, *(p and fn.weight(p) for p in parameters)], x.rows, x.width)
        return images.to_channels_first(y, channels)

    act = layer.activation_arg(act, ReluActivation)
    return layer.finish(input.size, compute, act=act, attr=layer_attr)


def img_cmrnorm_layer(
    input: LayerOutput,
    size: int,
    scale: float = 0.0128,
    power: float = 0.75,
    name: str | None = None,
    num_channels: int | None = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """x * (1 + scale / size * the sum of x² over the `size` nearest channels) ** -power.

    Local response normalization. PyTorch: `nn.LocalResponseNorm`, if `size` is odd.
    """
    layer = LayerBuilder("img_cmrnorm_layer", name, input, name_prefix="crmnorm")
    image, window = image_shape_of(layer.output, input, num_channels), layer.int_arg(size, "size")
    slope, exponent = layer.float_arg(scale, "scale") / window, -layer.float_arg(power, "power")
    channel_axis = ConvAxis(image.channels, window, 1, (window - 1) // 2, image.channels)
    nearest = images.unweighted_axis(map(channel_axis.pixels, range(image.channels)))

    def compute(x: Value) -> Value:
        sums = images.window_sum(SquareActivation().apply(x), nearest, UNIT_AXIS, image.pixels)
        return fn.binary(formulas.ResponseNorm(slope, exponent), x, sums)

    return finish_image(layer, image, compute, attr=layer_attr)


def cross_channel_norm_layer(
    input: LayerOutput, name: str | None = None, param_attr: Attr = None
) -> LayerOutput:
    """Each pixel scaled to length 1 over its channels, times a weight for each channel.

    The L2 normalization layer of SSD and ParseNet.
    """
    layer = LayerBuilder("cross_channel_norm_layer", name, input, name_prefix="cross_channel_norm")
    image = image_shape_of(layer.output, input)
    w = layer.create_weight(0, (1, image.channels), param_attr, image.channels**-0.5, decays=False)

    def compute(x: Value) -> Value:
        pixels = ragged.split_rows(images.to_channels_last(x, image.channels), image.channels)
        lengths = fn.unary(formulas.Sqrt(), fn.affine(bmm.batched_matvec(pixels, pixels), 1, TINY))
        y = fn.mul(fn.div(pixels, lengths), fn.weight(w))
        return images.to_channels_first(apply(ops.Reshape(), [y], x.rows, x.width), image.channels)

    return finish_image(layer, image, compute)
