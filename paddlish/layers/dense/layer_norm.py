"""Layer normalisation."""

from dataclasses import replace

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.ir import Value, apply
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.layer_builder import Act, Attr, BiasAttr, LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput

__all__ = ["layer_norm_layer"]


def layer_norm_layer(
    input: LayerOutput,
    act: Act = None,
    name: str | None = None,
    epsilon: float = 1e-5,
    param_attr: Attr = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """act(gain * (x - mean) / sqrt(variance + epsilon) + b), by each row's own mean and variance.

    The gain starts at 1 and the bias at 0, unless their attributes give initial values.

    PyTorch: `nn.LayerNorm`.
    """
    layer = LayerBuilder("layer_norm_layer", name, input, name_prefix="layer_norm")
    op = ops.LayerNorm(layer.float_arg(epsilon, "epsilon", minimum=0))
    layer.require(op.epsilon > 0, "needs an epsilon above 0")
    gain_attr = _starting_at(1.0, param_attr or ParamAttr())
    gain = layer.create_weight(0, (1, input.size), gain_attr, decays=False)
    if isinstance(bias_attr, ParamAttr):
        bias_attr = _starting_at(0.0, bias_attr)
    bias = layer.create_bias(bias_attr, input.size, default=True)

    def compute(x: Value) -> Value:
        inputs = [fn.check_dense(x, input.size), fn.weight(gain), bias and fn.weight(bias)]
        return apply(op, inputs, x.rows, x.width)

    return layer.finish(input.size, compute, act=act, attr=layer_attr)


def _starting_at(value: float, attr: ParamAttr) -> ParamAttr:
    if attr.initial_min is not None:
        return attr
    mean = value if attr.initial_mean is None else attr.initial_mean
    return replace(attr, initial_mean=mean, initial_std=attr.initial_std or 0.0)
