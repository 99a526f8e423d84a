"""Ready-made LSTM and GRU steps, and the recurrent groups around them."""

from collections.abc import Callable

from paddlish.layers.activations import BaseActivation, SigmoidActivation, TanhActivation
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Act, Attr, BiasAttr, LayerAttr
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.dense.mixed import (
    dotmul_operator,
    full_matrix_projection,
    identity_projection,
    mixed_layer,
)
from paddlish.layers.networks.text import input_projection
from paddlish.layers.sequence.recurrent import (
    get_output_layer,
    gru_step_layer,
    lstm_step_layer,
    state_size,
)
from paddlish.layers.sequence.recurrent_group import memory, recurrent_group

__all__ = [
    "gru_group",
    "gru_step_naive_layer",
    "gru_unit",
    "lstmemory_group",
    "lstmemory_unit",
    "simple_gru",
]


def lstmemory_unit(
    input: LayerOutput,
    name: str | None = None,
    size: int | None = None,
    param_attr: Attr = None,
    act: Act = None,
    gate_act: Act = None,
    state_act: Act = None,
    mixed_bias_attr: BiasAttr = None,
    lstm_bias_attr: BiasAttr = None,
    mixed_layer_attr: LayerAttr = None,
    lstm_layer_attr: LayerAttr = None,
    get_output_layer_attr: LayerAttr = None,
    *,
    out_memory: LayerOutput | None = None,
    input_proj_bias_attr: BiasAttr = None,
    input_proj_layer_attr: LayerAttr = None,
) -> LayerOutput:
    """In a step: an `lstm_step_layer` with its memories and its recurrent weight.

    `out_memory` replaces the memory of its output. The `input_proj_` arguments are the later names
    of the `mixed_` ones.
    """
    bias = {"mixed_bias_attr": mixed_bias_attr, "input_proj_bias_attr": input_proj_bias_attr}
    attr = {"mixed_layer_attr": mixed_layer_attr, "input_proj_layer_attr": input_proj_layer_attr}
    name, size = (
        current_builder().resolve_name(name, "lstm_unit"),
        state_size("lstmemory_unit", input, size, 4),
    )
    output, cell = out_memory or memory(name, size), memory(f"{name}_state", size)
    terms = [identity_projection(input), full_matrix_projection(output, param_attr=param_attr)]
    gates = mixed_layer(
        4 * size,
        terms,
        f"{name}_input_recurrent",
        bias_attr=arguments.either("lstmemory_unit", **bias),
        layer_attr=arguments.either("lstmemory_unit", **attr),
    )
    unit = lstm_step_layer(
        gates, cell, size, act, name, gate_act, state_act, lstm_bias_attr, lstm_layer_attr
    )
    get_output_layer(unit, "state", f"{name}_state", get_output_layer_attr)
    return unit


def lstmemory_group(
    input: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    reverse: bool = False,
    param_attr: Attr = None,
    act: Act = None,
    gate_act: Act = None,
    state_act: Act = None,
    mixed_bias_attr: BiasAttr = None,
    lstm_bias_attr: BiasAttr = None,
    mixed_layer_attr: LayerAttr = None,
    lstm_layer_attr: LayerAttr = None,
    get_output_layer_attr: LayerAttr = None,
    *,
    out_memory: LayerOutput | None = None,
    input_proj_bias_attr: BiasAttr = None,
    input_proj_layer_attr: LayerAttr = None,
) -> LayerOutput:
    """A group around `lstmemory_unit`. Its `state_act` is sigmoid by default."""
    name = current_builder().resolve_name(name, "lstm_group")
    options = param_attr, act, gate_act, state_act, mixed_bias_attr, lstm_bias_attr
    attrs = mixed_layer_attr, lstm_layer_attr, get_output_layer_attr
    return _group(
        lambda token: lstmemory_unit(
            token,
            name,
            size,
            *options,
            *attrs,
            out_memory=out_memory,
            input_proj_bias_attr=input_proj_bias_attr,
            input_proj_layer_attr=input_proj_layer_attr,
        ),
        input,
        reverse,
        name,
    )


def _group(
    step: Callable[[LayerOutput], LayerOutput], input: LayerOutput, reverse: bool, name: str
) -> LayerOutput:
    return recurrent_group(step, input, reverse, f"{name}_recurrent_group")  # type: ignore[no-any-return]


def gru_step_naive_layer(
    input: LayerOutput,
    output_mem: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    act: Act = None,
    gate_act: Act = None,
    bias_attr: BiasAttr = None,
    param_attr: Attr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """`gru_step_layer` from mixed layers, whose gates and candidate each take `layer_attr`."""
    name, size = (
        current_builder().resolve_name(name, "gru_step_naive"),
        state_size("gru_step_naive_layer", input, size, 3),
    )

    def gate(part: str, index: int, state: LayerOutput, activation: BaseActivation) -> LayerOutput:
        terms = [
            identity_projection(input, index * size),
            full_matrix_projection(state, param_attr=param_attr),
        ]
        return mixed_layer(
            size,
            terms,
            f"{name}_{part}",
            activation,
            True if bias_attr is None else bias_attr,
            layer_attr,
        )

    update = gate("update", 0, output_mem, gate_act or SigmoidActivation())
    reset = gate("reset", 1, output_mem, gate_act or SigmoidActivation())
    reset_state = mixed_layer(input=dotmul_operator(output_mem, reset), name=f"{name}_reset_output")
    candidate = gate("output_candidate", 2, reset_state, act or TanhActivation())
    terms = [
        identity_projection(output_mem),
        dotmul_operator(output_mem, update, -1),
        dotmul_operator(candidate, update),
    ]
    return mixed_layer(input=terms, name=name)


def gru_unit(
    input: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    gru_bias_attr: BiasAttr = None,
    gru_param_attr: Attr = None,
    act: Act = None,
    gate_act: Act = None,
    gru_layer_attr: LayerAttr = None,
    naive: bool = False,
    *,
    memory_boot: LayerOutput | None = None,
) -> LayerOutput:
    """In a step: a `gru_step_layer`, or its naive form, with a memory from `memory_boot`."""
    name, size = (
        current_builder().resolve_name(name, "gru_unit"),
        state_size("gru_unit", input, size, 3),
    )
    step = gru_step_naive_layer if naive else gru_step_layer
    return step(
        input,
        memory(name, size, boot_layer=memory_boot),
        size,
        name=name,
        act=act,
        gate_act=gate_act,
        bias_attr=gru_bias_attr,
        param_attr=gru_param_attr,
        layer_attr=gru_layer_attr,
    )


def gru_group(
    input: LayerOutput,
    size: int | None = None,
    name: str | None = None,
    reverse: bool = False,
    gru_bias_attr: BiasAttr = None,
    gru_param_attr: Attr = None,
    act: Act = None,
    gate_act: Act = None,
    gru_layer_attr: LayerAttr = None,
    naive: bool = False,
    *,
    memory_boot: LayerOutput | None = None,
) -> LayerOutput:
    """A group around `gru_unit`: the arithmetic of `grumemory`."""
    name = current_builder().resolve_name(name, "gru_group")
    options = gru_bias_attr, gru_param_attr, act, gate_act, gru_layer_attr, naive
    return _group(
        lambda token: gru_unit(token, size, name, *options, memory_boot=memory_boot),
        input,
        reverse,
        name,
    )


def simple_gru(
    input: LayerOutput,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mixed_param_attr: Attr = None,
    mixed_bias_param_attr: BiasAttr = None,
    mixed_layer_attr: LayerAttr = None,
    gru_bias_attr: BiasAttr = None,
    gru_param_attr: Attr = None,
    act: Act = None,
    gate_act: Act = None,
    gru_layer_attr: LayerAttr = None,
    naive: bool = False,
) -> LayerOutput:
    """A projection, and a `gru_group` of `size` on it."""
    name = current_builder().resolve_name(name, "simple_gru")
    gates = input_projection(
        input,
        size,
        3,
        f"{name}_transform",
        mixed_param_attr,
        mixed_bias_param_attr,
        mixed_layer_attr,
    )
    return gru_group(
        gates,
        size,
        name,
        reverse,
        gru_bias_attr,
        gru_param_attr,
        act,
        gate_act,
        gru_layer_attr,
        naive,
    )
