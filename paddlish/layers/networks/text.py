"""Ready-made networks over sequences."""

from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Act, Attr, BiasAttr, LayerAttr
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.dense.basic import concat_layer, fc_layer
from paddlish.layers.dense.mixed import context_projection, full_matrix_projection, mixed_layer
from paddlish.layers.pooling_types import BasePoolingType
from paddlish.layers.sequence.basic import first_seq, last_seq, pooling_layer
from paddlish.layers.sequence.recurrent import grumemory, lstmemory

__all__ = [
    "bidirectional_gru",
    "bidirectional_lstm",
    "sequence_conv_pool",
    "simple_gru2",
    "simple_lstm",
    "text_conv_pool",
]


def sequence_conv_pool(
    input: LayerOutput,
    context_len: int,
    hidden_size: int,
    name: str | None = None,
    context_start: int | None = None,
    pool_type: BasePoolingType | None = None,
    context_proj_layer_name: str | None = None,
    context_proj_param_attr: BiasAttr = False,
    fc_layer_name: str | None = None,
    fc_param_attr: Attr = None,
    fc_bias_attr: BiasAttr = None,
    fc_act: Act = None,
    pool_bias_attr: BiasAttr = None,
    fc_attr: LayerAttr = None,
    context_attr: LayerAttr = None,
    pool_attr: LayerAttr = None,
) -> LayerOutput:
    """A convolution over `context_len` tokens, then pooling: by default tanh and the maximum.

    The block of a TextCNN. PyTorch: `nn.Conv1d`, then pooling over time.
    """
    name = current_builder().resolve_name(name, "sequence_conv_pooling")
    window = context_projection(input, context_len, context_start, context_proj_param_attr)
    windows = mixed_layer(
        input=window, name=context_proj_layer_name or f"{name}_conv_proj", layer_attr=context_attr
    )
    features = fc_layer(
        windows,
        hidden_size,
        fc_act,
        fc_layer_name or f"{name}_conv_fc",
        fc_param_attr,
        fc_bias_attr,
        fc_attr,
    )
    return pooling_layer(features, pool_type, name, pool_bias_attr, layer_attr=pool_attr)


text_conv_pool = sequence_conv_pool


def input_projection(
    input: LayerOutput,
    size: int,
    gates: int,
    name: str,
    attr: Attr,
    bias_attr: BiasAttr,
    layer_attr: LayerAttr,
) -> LayerOutput:
    """The linear layer that feeds the gates of a recurrent one."""
    term = full_matrix_projection(input, param_attr=attr)
    return mixed_layer(
        gates * arguments.int_arg(size, "size"),
        term,
        name,
        bias_attr=bias_attr,
        layer_attr=layer_attr,
    )


def simple_lstm(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mat_param_attr: Attr = None,
    bias_param_attr: BiasAttr = None,
    inner_param_attr: Attr = None,
    act: Act = None,
    gate_act: Act = None,
    state_act: Act = None,
    mixed_layer_attr: LayerAttr = None,
    lstm_cell_attr: LayerAttr = None,
) -> LayerOutput:
    """A projection, and an `lstmemory` of `size` on it.

    PyTorch: `nn.LSTM`, which has no peepholes.
    """
    name = current_builder().resolve_name(name, "lstm")
    gates = input_projection(
        input, size, 4, f"lstm_transform_{name}", mat_param_attr, False, mixed_layer_attr
    )
    return lstmemory(
        gates,
        name,
        reverse,
        act,
        gate_act,
        size,
        state_act,
        bias_param_attr,
        inner_param_attr,
        lstm_cell_attr,
    )


def simple_gru2(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mixed_param_attr: Attr = None,
    mixed_bias_attr: BiasAttr = None,
    gru_param_attr: Attr = None,
    gru_bias_attr: BiasAttr = None,
    act: Act = None,
    gate_act: Act = None,
    mixed_layer_attr: LayerAttr = None,
    gru_cell_attr: LayerAttr = None,
) -> LayerOutput:
    """A projection, and a `grumemory` of `size` on it.

    PyTorch: `nn.GRU`; see `grumemory` for the differences.
    """
    name = current_builder().resolve_name(name, "simple_gru2")
    gates = input_projection(
        input, size, 3, f"{name}_transform", mixed_param_attr, mixed_bias_attr, mixed_layer_attr
    )
    return grumemory(
        gates, name, reverse, act, gate_act, size, gru_bias_attr, gru_param_attr, gru_cell_attr
    )


def _concat_directions(
    name: str,
    forward: LayerOutput,
    backward: LayerOutput,
    return_seq: bool,
    last_attr: LayerAttr,
    first_attr: LayerAttr,
    attr: LayerAttr,
    act: Act,
) -> LayerOutput:
    if not return_seq:
        forward = last_seq(forward, f"{name}_fw_last", layer_attr=last_attr)
        backward = first_seq(backward, f"{name}_bw_last", layer_attr=first_attr)
    return concat_layer([forward, backward], act, name, attr)


def bidirectional_lstm(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    return_seq: bool = False,
    fwd_mat_param_attr: Attr = None,
    fwd_bias_param_attr: BiasAttr = None,
    fwd_inner_param_attr: Attr = None,
    fwd_act: Act = None,
    fwd_gate_act: Act = None,
    fwd_state_act: Act = None,
    fwd_mixed_layer_attr: LayerAttr = None,
    fwd_lstm_cell_attr: LayerAttr = None,
    bwd_mat_param_attr: Attr = None,
    bwd_bias_param_attr: BiasAttr = None,
    bwd_inner_param_attr: Attr = None,
    bwd_act: Act = None,
    bwd_gate_act: Act = None,
    bwd_state_act: Act = None,
    bwd_mixed_layer_attr: LayerAttr = None,
    bwd_lstm_cell_attr: LayerAttr = None,
    last_seq_attr: LayerAttr = None,
    first_seq_attr: LayerAttr = None,
    concat_attr: LayerAttr = None,
    concat_act: Act = None,
) -> LayerOutput:
    """A `simple_lstm` each way, side by side: their final rows or, with `return_seq`, all rows.

    PyTorch: `nn.LSTM(bidirectional=True)`.
    """
    name = current_builder().resolve_name(name, "bidirectional_lstm")
    forward = simple_lstm(
        input,
        size,
        f"{name}_fw",
        False,
        fwd_mat_param_attr,
        fwd_bias_param_attr,
        fwd_inner_param_attr,
        fwd_act,
        fwd_gate_act,
        fwd_state_act,
        fwd_mixed_layer_attr,
        fwd_lstm_cell_attr,
    )
    backward = simple_lstm(
        input,
        size,
        f"{name}_bw",
        True,
        bwd_mat_param_attr,
        bwd_bias_param_attr,
        bwd_inner_param_attr,
        bwd_act,
        bwd_gate_act,
        bwd_state_act,
        bwd_mixed_layer_attr,
        bwd_lstm_cell_attr,
    )
    return _concat_directions(
        name, forward, backward, return_seq, last_seq_attr, first_seq_attr, concat_attr, concat_act
    )


def bidirectional_gru(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    return_seq: bool = False,
    fwd_mixed_param_attr: Attr = None,
    fwd_mixed_bias_attr: BiasAttr = None,
    fwd_gru_param_attr: Attr = None,
    fwd_gru_bias_attr: BiasAttr = None,
    fwd_act: Act = None,
    fwd_gate_act: Act = None,
    fwd_mixed_layer_attr: LayerAttr = None,
    fwd_gru_cell_attr: LayerAttr = None,
    bwd_mixed_param_attr: Attr = None,
    bwd_mixed_bias_attr: BiasAttr = None,
    bwd_gru_param_attr: Attr = None,
    bwd_gru_bias_attr: BiasAttr = None,
    bwd_act: Act = None,
    bwd_gate_act: Act = None,
    bwd_mixed_layer_attr: LayerAttr = None,
    bwd_gru_cell_attr: LayerAttr = None,
    last_seq_attr: LayerAttr = None,
    first_seq_attr: LayerAttr = None,
    concat_attr: LayerAttr = None,
    concat_act: Act = None,
) -> LayerOutput:
    """A `simple_gru2` each way, side by side: their final rows or, with `return_seq`, all rows.

    PyTorch: `nn.GRU(bidirectional=True)`.
    """
    name = current_builder().resolve_name(name, "bidirectional_gru")
    forward = simple_gru2(
        input,
        size,
        f"{name}_fw",
        False,
        fwd_mixed_param_attr,
        fwd_mixed_bias_attr,
        fwd_gru_param_attr,
        fwd_gru_bias_attr,
        fwd_act,
        fwd_gate_act,
        fwd_mixed_layer_attr,
        fwd_gru_cell_attr,
    )
    backward = simple_gru2(
        input,
        size,
        f"{name}_bw",
        True,
        bwd_mixed_param_attr,
        bwd_mixed_bias_attr,
        bwd_gru_param_attr,
        bwd_gru_bias_attr,
        bwd_act,
        bwd_gate_act,
        bwd_mixed_layer_attr,
        bwd_gru_cell_attr,
    )
    return _concat_directions(
        name, forward, backward, return_seq, last_seq_attr, first_seq_attr, concat_attr, concat_act
    )
