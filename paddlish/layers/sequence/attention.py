"""Multi-head attention, and the positions that tell it the order of tokens."""

from collections.abc import Callable
from dataclasses import replace

from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import attention
from paddlish.graph.ir import Value
from paddlish.kernels.cpu.sequence.attention import MAX_HEAD_SIZE
from paddlish.layers.core import arguments
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.layer_builder import Attr, BiasAttr, LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput

__all__ = [
    "cross_attention_layer",
    "position_embedding_layer",
    "self_attention_layer",
    "sinusoidal_position_layer",
]

DEFAULT_MAX_LENGTH = 512
POSITION_STD = 0.02


def self_attention_layer(
    input: LayerOutput,
    num_heads: int,
    causal: bool = False,
    dropout_rate: float = 0.0,
    name: str | None = None,
    param_attr: Attr = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """Each token attends to its sample's tokens or, if `causal`, to itself and the earlier ones.

    Linear maps give queries, keys and values, which are split among `num_heads`. Each head gives
    softmax(q @ k.T / sqrt(its size)) @ v, and a fourth map mixes the heads. `dropout_rate` applies
    to the softmax's weights. A name in `param_attr` or `bias_attr` starts its parameters' names.
    In a `beam_search`, each step attends to the cached keys and values of the steps so far.

    PyTorch: `nn.MultiheadAttention`.
    """
    layer = LayerBuilder("self_attention_layer", name, input, name_prefix="self_attention")
    op = _attention_op(layer, num_heads, bool(causal), dropout_rate)
    query, key, value, output = _projections(layer, input.size, param_attr, bias_attr)

    def compute(x: Value) -> Value:
        return output(attention.self_attend(op, query(x), key(x), value(x)))

    return layer.finish(input.size, compute, attr=layer_attr, keep_image_shape=False)


def cross_attention_layer(
    input: LayerOutput,
    source: LayerOutput,
    num_heads: int,
    dropout_rate: float = 0.0,
    name: str | None = None,
    param_attr: Attr = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """Each row of `input` attends to its sample's sequence in `source`, which may have any size.

    `input` is a sequence, or has one row for each sample. The rest is as in `self_attention_layer`.

    PyTorch: `nn.MultiheadAttention`, with `source` as the key and the value.
    """
    layer = LayerBuilder(
        "cross_attention_layer", name, input, source, name_prefix="cross_attention"
    )
    op = _attention_op(layer, num_heads, False, dropout_rate)
    query, key, value, output = _projections(layer, source.size, param_attr, bias_attr)

    def compute(x: Value, sequence: Value) -> Value:
        rows, spans = attention.source_and_spans(sequence)
        return output(attention.attend(op, query(x), key(rows), value(rows), spans))

    return layer.finish(input.size, compute, attr=layer_attr, keep_image_shape=False)


def _attention_op(layer: LayerBuilder, num_heads: int, causal: bool, rate: float) -> ops.Attention:
    size, heads = layer.inputs[0].size, layer.int_arg(num_heads, "num_heads")
    layer.require(size % heads == 0, f"cannot split its input's size of {size} among {heads} heads")
    layer.require(
        size // heads <= MAX_HEAD_SIZE,
        f"has heads of size {size // heads}, but the limit is {MAX_HEAD_SIZE}; raise num_heads",
    )
    return ops.Attention(heads, causal, layer.float_arg(rate, "dropout_rate", minimum=0, below=1))


def _projections(
    layer: LayerBuilder, source_size: int, param_attr: Attr, bias_attr: BiasAttr
) -> list[Callable[[Value], Value]]:
    """The maps to queries, keys, values and the output.

    Keys have no bias: it would add the same to all of a query's scores, which a softmax ignores.
    """
    size = layer.inputs[0].size
    if bias_attr is None or bias_attr is True:
        bias_attr = ParamAttr(initial_mean=0.0, initial_std=0.0)

    def attr_for(index: str, attr: Attr, argument: str) -> Attr:
        if attr is None:
            return None
        arguments.instance_arg(attr, ParamAttr, f"{argument} of {layer.output}", "a ParamAttr")
        layer.require(
            attr.initial_value is None and attr.seed is None,
            f"has several parameters, so its {argument} takes no initial_value or seed",
        )
        return replace(attr, name=attr.name and f"{attr.name}.w{index}")

    def projection(part: str, rows: int) -> Callable[[Value], Value]:
        weight = layer.create_weight(part, (rows, size), attr_for(part, param_attr, "param_attr"))
        bias = None
        if bias_attr is not False and part != "key":
            attr = attr_for(f"{part}_bias", bias_attr, "bias_attr")
            bias = layer.create_weight(f"{part}_bias", (1, size), attr, decays=False)
        return lambda x: fn.add(
            fn.matmul(fn.check_dense(x, rows), fn.weight(weight)), bias and fn.weight(bias)
        )

    inputs = {"query": size, "key": source_size, "value": source_size, "output": size}
    return [projection(part, rows) for part, rows in inputs.items()]


def position_embedding_layer(
    input: LayerOutput,
    max_length: int = DEFAULT_MAX_LENGTH,
    name: str | None = None,
    param_attr: Attr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """x plus a learned row for its position. A sequence of over `max_length` tokens is an error.

    Positions count from 0 in each sample or, in a `beam_search`, count its steps.
    """
    layer = LayerBuilder("position_embedding_layer", name, input, name_prefix="position_embedding")
    shape = layer.int_arg(max_length, "max_length"), input.size
    table = layer.create_weight(0, shape, param_attr, POSITION_STD)

    def compute(x: Value) -> Value:
        rows = fn.check_dense(x, input.size).rows
        return fn.add(x, attention.learned_positions(fn.weight(table), rows))

    return layer.finish(input.size, compute, attr=layer_attr)


def sinusoidal_position_layer(
    input: LayerOutput, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """x plus sin(position / 10000 ** (2 * i / size)) in column 2 * i, and the cosine in the next.

    It has no parameters, and takes any length. Positions are as in `position_embedding_layer`.
    """
    layer = LayerBuilder(
        "sinusoidal_position_layer", name, input, name_prefix="sinusoidal_position"
    )

    def compute(x: Value) -> Value:
        rows = fn.check_dense(x, input.size).rows
        return fn.add(x, attention.sinusoidal_positions(rows, input.size))

    return layer.finish(input.size, compute, attr=layer_attr)
