"""Ready-made networks over images."""

from collections.abc import Sequence
from typing import Any

from paddlish.errors import ConfigError
from paddlish.layers.activations import LinearActivation, ReluActivation, SoftmaxActivation
from paddlish.layers.core import arguments
from paddlish.layers.core.attributes import ExtraAttr
from paddlish.layers.core.layer_builder import Act, Attr, BiasAttr, LayerAttr
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.dense.basic import fc_layer
from paddlish.layers.dense.dropout import dropout_layer
from paddlish.layers.image.convolution import img_conv_layer
from paddlish.layers.image.normalization import batch_norm_layer
from paddlish.layers.image.pooling import img_pool_layer
from paddlish.layers.pooling_types import BasePoolingType

__all__ = [
    "img_conv_bn_pool",
    "img_conv_group",
    "simple_img_conv_pool",
    "small_vgg",
    "vgg_16_network",
]


def simple_img_conv_pool(
    input: LayerOutput,
    filter_size: int,
    num_filters: int,
    pool_size: int,
    name: str | None = None,
    pool_type: BasePoolingType | None = None,
    act: Act = None,
    groups: int = 1,
    conv_stride: int = 1,
    conv_padding: int = 0,
    bias_attr: BiasAttr = None,
    num_channel: int | None = None,
    param_attr: Attr = None,
    shared_bias: bool = True,
    conv_layer_attr: LayerAttr = None,
    pool_stride: int = 1,
    pool_padding: int = 0,
    pool_layer_attr: LayerAttr = None,
) -> LayerOutput:
    """The convolution `NAME_conv`, then the pooling `NAME_pool`: by default ReLU and maximum."""
    name = current_builder().resolve_name(name, "conv_pool")
    maps = img_conv_layer(
        input,
        filter_size,
        num_filters,
        f"{name}_conv",
        num_channel,
        act,
        groups,
        conv_stride,
        conv_padding,
        bias_attr,
        param_attr,
        shared_bias,
        conv_layer_attr,
    )
    return img_pool_layer(
        maps, pool_size, f"{name}_pool", None, pool_type, pool_stride, pool_padding, pool_layer_attr
    )


def img_conv_bn_pool(
    input: LayerOutput,
    filter_size: int,
    num_filters: int,
    pool_size: int,
    name: str | None = None,
    pool_type: BasePoolingType | None = None,
    act: Act = None,
    groups: int = 1,
    conv_stride: int = 1,
    conv_padding: int = 0,
    conv_bias_attr: BiasAttr = None,
    num_channel: int | None = None,
    conv_param_attr: Attr = None,
    shared_bias: bool = True,
    conv_layer_attr: LayerAttr = None,
    bn_param_attr: Attr = None,
    bn_bias_attr: BiasAttr = None,
    bn_layer_attr: LayerAttr = None,
    pool_stride: int = 1,
    pool_padding: int = 0,
    pool_layer_attr: LayerAttr = None,
) -> LayerOutput:
    """The linear convolution `NAME_conv`, the batch norm `NAME_bn` with `act`, then `NAME_pool`."""
    name = current_builder().resolve_name(name, "conv_bn_pool")
    maps = img_conv_layer(
        input,
        filter_size,
        num_filters,
        f"{name}_conv",
        num_channel,
        LinearActivation(),
        groups,
        conv_stride,
        conv_padding,
        conv_bias_attr,
        conv_param_attr,
        shared_bias,
        conv_layer_attr,
    )
    maps = batch_norm_layer(
        maps, act, f"{name}_bn", None, bn_bias_attr, bn_param_attr, bn_layer_attr
    )
    return img_pool_layer(
        maps, pool_size, f"{name}_pool", None, pool_type, pool_stride, pool_padding, pool_layer_attr
    )


def img_conv_group(
    input: LayerOutput,
    conv_num_filter: Sequence[int],
    pool_size: int,
    num_channels: int | None = None,
    conv_padding: int | Sequence[int] = 1,
    conv_filter_size: int | Sequence[int] = 3,
    conv_act: Act | Sequence[Act] = None,
    conv_with_batchnorm: bool | Sequence[bool] = False,
    conv_batchnorm_drop_rate: float | Sequence[float] = 0,
    pool_stride: int = 1,
    pool_type: BasePoolingType | None = None,
    *,
    param_attr: Attr = None,
) -> LayerOutput:
    """A convolution for each entry of `conv_num_filter`, then one pooling.

    Each other `conv_` argument is one value or a list, whose spare items are ignored.
    With batch norm the convolution is linear,
    and the batch norm takes the activation and the drop rate; without, the drop rate is unused.
    """
    counts = arguments.as_list(conv_num_filter)

    def each(argument: str, given: Any) -> list[Any]:
        values = list(given) if isinstance(given, list | tuple) else [given] * len(counts)
        if len(values) < len(counts):
            raise ConfigError(
                f"img_conv_group has {len(counts)} conv_num_filter but {len(values)} {argument}"
            )
        return values[: len(counts)]

    maps = input
    for filters, padding, size, act, has_batch_norm, drop_rate in zip(
        counts,
        each("conv_padding", conv_padding),
        each("conv_filter_size", conv_filter_size),
        each("conv_act", conv_act),
        each("conv_with_batchnorm", conv_with_batchnorm),
        each("conv_batchnorm_drop_rate", conv_batchnorm_drop_rate),
        strict=True,
    ):
        own_act = LinearActivation() if has_batch_norm else act
        maps = img_conv_layer(
            maps, size, filters, None, num_channels, own_act, padding=padding, param_attr=param_attr
        )
        if has_batch_norm:
            maps = batch_norm_layer(maps, act, layer_attr=ExtraAttr(drop_rate=drop_rate))
        num_channels = None
    return img_pool_layer(maps, pool_size, None, num_channels, pool_type, pool_stride)


def small_vgg(input_image: LayerOutput, num_channels: int, num_classes: int) -> LayerOutput:
    """Ten convolutions of 64 to 512 filters with batch norm and dropout, then two fc layers."""
    maps = input_image
    groups = ((64, [0.3, 0]), (128, [0.4, 0]), (256, [0.4, 0.4, 0]), (512, [0.4, 0.4, 0]))
    for filters, drop_rates in groups:
        maps = img_conv_group(
            maps,
            [filters] * len(drop_rates),
            pool_size=2,
            num_channels=num_channels if maps is input_image else None,
            conv_with_batchnorm=True,
            conv_batchnorm_drop_rate=drop_rates,
            pool_stride=2,
        )
    features = dropout_layer(img_pool_layer(maps, 2, stride=2), 0.5)
    hidden = fc_layer(features, 512, LinearActivation(), layer_attr=ExtraAttr(drop_rate=0.5))
    return fc_layer(batch_norm_layer(hidden), num_classes, SoftmaxActivation())


def vgg_16_network(
    input_image: LayerOutput, num_channels: int, num_classes: int = 1000
) -> LayerOutput:
    """VGG-16: thirteen convolutions, two fc layers of 4096 with dropout, and a softmax."""
    features = input_image
    for counts in ([64] * 2, [128] * 2, [256] * 3, [512] * 3, [512] * 3):
        channels = num_channels if features is input_image else None
        features = img_conv_group(features, counts, 2, channels, pool_stride=2)
    for _ in range(2):
        features = fc_layer(features, 4096, ReluActivation(), layer_attr=ExtraAttr(drop_rate=0.5))
    return fc_layer(features, num_classes, SoftmaxActivation())
