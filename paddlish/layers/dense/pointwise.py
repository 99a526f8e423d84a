"""Layers that treat each number alone, or choose among their inputs."""

from paddlish.graph import functional as fn
from paddlish.graph.functional import bmm, labels, ragged
from paddlish.graph.ir import Kind, Value
from paddlish.kernels import formulas
from paddlish.layers.activations import ReluActivation
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.layer_builder import Attr, BiasAttr, LayerAttr, LayerBuilder, Layers
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.image.shapes import image_shape_of

__all__ = ["clip_layer", "multiplex_layer", "prelu_layer", "scale_shift_layer"]

_PRELU_SLOPE = 0.25


def clip_layer(input: LayerOutput, min: float, max: float, name: str | None = None) -> LayerOutput:
    """x clamped to [min, max]. The gradient passes between the bounds, and on them.

    PyTorch: `torch.clamp`.
    """
    layer = LayerBuilder("clip_layer", name, input, name_prefix="clip")
    clip = formulas.InclusiveClamp(layer.float_arg(min, "min"), layer.float_arg(max, "max"))
    layer.require(clip.low < clip.high, f"needs a min below its max, got {min} and {max}")
    return layer.finish(input.size, lambda x: fn.unary(clip, fn.check_dense(x, input.size)))


def scale_shift_layer(
    input: LayerOutput, name: str | None = None, param_attr: Attr = None, bias_attr: BiasAttr = None
) -> LayerOutput:
    """w * x + b, where w and b are single learnt numbers."""
    layer = LayerBuilder("scale_shift_layer", name, input, name_prefix="scale_shift")
    w = layer.create_weight(0, (1, 1), param_attr)
    return layer.finish(
        input.size,
        lambda x: fn.mul(fn.check_dense(x, input.size), fn.weight(w)),
        bias=layer.create_bias(bias_attr, 1, default=True),
    )


def prelu_layer(
    input: LayerOutput,
    name: str | None = None,
    partial_sum: int = 1,
    channel_shared: bool | None = None,
    num_channels: int | None = None,
    param_attr: Attr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """x where it is positive, and else a learnt slope times x. The slopes start at 0.25.

    Each `partial_sum` consecutive columns share a slope. In its place, a `channel_shared` of True
    gives one slope in all, and False one for each channel.

    PyTorch: `nn.PReLU`.
    """
    layer = LayerBuilder("prelu_layer", name, input)
    if channel_shared is None:
        span = layer.int_arg(partial_sum, "partial_sum")
    else:
        shape = None if channel_shared else image_shape_of(layer.output, input, num_channels)
        span = shape.pixels if shape else input.size
    layer.require(input.size % span == 0, f"cannot cut {input.size} columns into runs of {span}")
    attr = param_attr or ParamAttr(initial_mean=_PRELU_SLOPE, initial_std=0.0)
    w = layer.create_weight(0, (1, input.size // span), attr, decays=False)
    layer.output.num_filters = num_channels or input.num_filters

    def compute(x: Value) -> Value:
        positive = ReluActivation().apply(fn.check_dense(x, input.size))
        slopes = bmm.repeat_interleave(fn.weight(w), span)
        return fn.add(positive, fn.mul(fn.sub(x, positive), slopes))

    return layer.finish(input.size, compute, attr=layer_attr)


def multiplex_layer(
    input: Layers, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """`input` is a layer of ids and then several of one size. Id k picks its row from the kth."""
    layer = LayerBuilder("multiplex_layer", name)
    _, *choices = layer.add_input_list(input)
    layer.require(len(choices) >= 2, "needs a layer of ids, and two or more to choose from")
    size = layer.common_size(*choices)

    def compute(ids: Value, *values: Value) -> Value:
        ids = fn.check_kind(ids, Kind.IDS, width=1, role="its first input")
        fn.check_ids_below(ids, len(values), "the number of layers to choose from")
        ids = ragged.align(ids, values[0].rows)
        return fn.add(
            *(
                fn.mul(fn.check_dense(x, size), fn.to_float(labels.eq(ids, k)))
                for k, x in enumerate(values)
            )
        )

    return layer.finish(size, compute, attr=layer_attr, keep_image_shape=False)
