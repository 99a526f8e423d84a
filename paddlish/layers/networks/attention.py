"""Attention of one row to a sequence, and the gated linear unit, from simpler layers."""

import math
from typing import Literal, get_args

from paddlish.errors import ConfigError
from paddlish.layers.activations import (
    LinearActivation,
    SequenceSoftmaxActivation,
    SigmoidActivation,
    TanhActivation,
)
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Act, Attr, BiasAttr, LayerAttr, check_layer
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.dense.arithmetic import scaling_layer, slope_intercept_layer
from paddlish.layers.dense.basic import concat_layer, fc_layer
from paddlish.layers.dense.distances import dot_prod_layer
from paddlish.layers.dense.mixed import (
    dotmul_operator,
    full_matrix_projection,
    identity_projection,
    mixed_layer,
)
from paddlish.layers.pooling_types import SumPooling
from paddlish.layers.sequence.basic import expand_layer, pooling_layer

__all__ = ["dot_product_attention", "gated_unit_layer", "multi_head_attention", "simple_attention"]

AttentionType = Literal["dot-product attention", "additive attention"]


def simple_attention(
    encoded_sequence: LayerOutput,
    encoded_proj: LayerOutput,
    decoder_state: LayerOutput,
    transform_param_attr: Attr = None,
    softmax_param_attr: Attr = None,
    weight_act: Act = None,
    name: str | None = None,
) -> LayerOutput:
    """The mean of `encoded_sequence`, weighted by softmax(weight_act(state @ U + proj) @ v).

    Additive (Bahdanau) attention.
    """
    name = current_builder().resolve_name(name, "simple_attention")
    size, state_size = (
        check_layer(x, "simple_attention").size for x in (encoded_proj, decoder_state)
    )
    if size != state_size:
        raise ConfigError(
            f"simple_attention '{name}' needs encoded_proj and decoder_state of equal sizes, "
            f"got {size} and {state_size}"
        )
    query = mixed_layer(
        size,
        full_matrix_projection(decoder_state, param_attr=transform_param_attr),
        f"{name}_transform",
    )
    terms = [
        identity_projection(expand_layer(query, encoded_sequence, f"{name}_expand")),
        identity_projection(encoded_proj),
    ]
    combined = mixed_layer(size, terms, f"{name}_combine", weight_act or TanhActivation())
    return _attend(combined, encoded_sequence, softmax_param_attr, name)


def dot_product_attention(
    encoded_sequence: LayerOutput,
    attended_sequence: LayerOutput,
    transformed_state: LayerOutput,
    softmax_param_attr: Attr = None,
    name: str | None = None,
) -> LayerOutput:
    """The mean of `attended_sequence`, weighted by softmax(w * (state . encoded)).

    Multiplicative (Luong) attention, with one learnt number w.
    """
    name = current_builder().resolve_name(name, "dot_product_attention")
    state = expand_layer(transformed_state, encoded_sequence, f"{name}_expand")
    scores = dot_prod_layer(state, encoded_sequence, f"{name}_dot-product")
    return _attend(scores, attended_sequence, softmax_param_attr, name)


def multi_head_attention(
    query: LayerOutput,
    key: LayerOutput,
    value: LayerOutput,
    key_proj_size: int,
    value_proj_size: int,
    head_num: int,
    attention_type: AttentionType,
    softmax_param_attr: Attr = None,
    name: str | None = None,
) -> LayerOutput:
    """Attention of the row `query` to the sequences `key` and `value`, with its heads side by side.

    All three are projected, with no bias. A head scores q . k / sqrt(`key_proj_size`), or else
    tanh(q + k). For a sequence of queries, see `cross_attention_layer`.
    """
    name = current_builder().resolve_name(name, "multi_head_attention")
    what = f"of multi_head_attention '{name}'"
    arguments.choice_arg(attention_type, f"attention_type {what}", get_args(AttentionType))
    heads = arguments.int_arg(head_num, f"head_num {what}")
    key_size = arguments.int_arg(key_proj_size, f"key_proj_size {what}")
    value_size = arguments.int_arg(value_proj_size, f"value_proj_size {what}")

    def projected(x: LayerOutput, size: int, role: str) -> LayerOutput:
        return mixed_layer(heads * size, full_matrix_projection(x), f"{name}_{role}_proj")

    queries = expand_layer(projected(query, key_size, "query"), key)
    parts = [(queries, key_size), (projected(key, key_size, "key"), key_size)]
    parts.append((projected(value, value_size, "value"), value_size))
    results = []
    scores: LayerOutput
    for i in range(heads):
        q, k, v = (mixed_layer(size, identity_projection(x, i * size)) for x, size in parts)
        if attention_type == "additive attention":
            terms = [identity_projection(q), identity_projection(k)]
            scores = mixed_layer(key_size, terms, f"{name}_combine_{i}", TanhActivation())
        else:
            product, scale = (
                dot_prod_layer(q, k, f"{name}_dot-product_{i}"),
                1 / math.sqrt(key_size),
            )
            scores = slope_intercept_layer(product, f"{name}_dot-product_scaling_{i}", scale)
        results.append(_attend(scores, v, softmax_param_attr, name, f"_{i}"))
    return concat_layer(results)


def _attend(
    scores: LayerOutput, values: LayerOutput, attr: Attr, name: str, suffix: str = ""
) -> LayerOutput:
    softmax, scaling, pooling = (f"{name}_{x}{suffix}" for x in ("softmax", "scaling", "pooling"))
    weights = fc_layer(scores, 1, SequenceSoftmaxActivation(), softmax, attr, bias_attr=False)
    return pooling_layer(scaling_layer(values, weights, scaling), SumPooling(), pooling)


def gated_unit_layer(
    input: LayerOutput,
    size: int,
    act: Act = None,
    name: str | None = None,
    gate_attr: LayerAttr = None,
    gate_param_attr: Attr = None,
    gate_bias_attr: BiasAttr = True,
    inproj_attr: LayerAttr = None,
    inproj_param_attr: Attr = None,
    inproj_bias_attr: BiasAttr = True,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """act(x @ W + b) * sigmoid(x @ V + c), by default linear: a gated linear unit (GLU)."""
    name = current_builder().resolve_name(name, "gated_unit_layer")
    attrs = inproj_param_attr, inproj_bias_attr, inproj_attr
    values = fc_layer(input, size, act or LinearActivation(), f"{name}_input_proj", *attrs)
    attrs = gate_param_attr, gate_bias_attr, gate_attr
    gate = fc_layer(input, size, SigmoidActivation(), f"{name}_gate", *attrs)
    product = dotmul_operator(values, gate)
    return mixed_layer(input=product, name=f"{name}_gated_act", layer_attr=layer_attr)
