"""RNN, LSTM and GRU layers over input that is already projected, and their single steps."""

from collections.abc import Callable

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import loops, ragged
from paddlish.graph.ir import Loop, Node, Value, apply
from paddlish.graph.model import Parameter
from paddlish.layers.activations import BaseActivation, SigmoidActivation, TanhActivation
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import (
    Act,
    Attr,
    BiasAttr,
    LayerAttr,
    LayerBuilder,
    check_layer,
)
from paddlish.layers.core.model_builder import LayerOutput

__all__ = [
    "get_output_layer",
    "gru_step_layer",
    "grumemory",
    "lstm_step_layer",
    "lstmemory",
    "recurrent_layer",
]


def _rnn_activations(
    layer: LayerBuilder, **acts: tuple[Act, type[BaseActivation]]
) -> list[BaseActivation]:
    chosen = {
        name: layer.activation_arg(act, default, name) for name, (act, default) in acts.items()
    }
    for name, act in chosen.items():
        layer.require(act.is_elementwise, f"needs {name} to be elementwise, got {act}")
    return list(chosen.values())


def _can_fuse(acts: list[BaseActivation]) -> bool:
    """The fused cells save only their activations' outputs for the backward pass."""
    return all(act.saves != "x" for act in acts)


def state_size(consumer: object, input: LayerOutput, size: int | None, gates: int) -> int:
    """The hidden size of a recurrent layer whose `input` has a part for each of its `gates`."""
    given = check_layer(input, consumer).size
    hint = f"got {given}; project it first, as simple_lstm and simple_gru do"
    if size is None:
        if given % gates:
            raise ConfigError(
                f"{consumer} needs an input whose size is a multiple of {gates}, {hint}"
            )
        return given // gates
    size = arguments.int_arg(size, f"size of {consumer}")
    if given != gates * size:
        raise ConfigError(
            f"{consumer} of size {size} needs an input of size {gates * size}, {hint}"
        )
    return size


def _finish_recurrent(
    layer: LayerBuilder,
    size: int,
    reverse: bool,
    attr: LayerAttr,
    bias: Callable[[], Value | None],
    step: Callable[[Loop, Value], Value],
) -> LayerOutput:
    """Finish a layer that runs `step` on each token plus a bias."""

    def compute(x: Value) -> Value:
        loop = loops.loop_over(x.rows, reverse=bool(reverse))
        biased = fn.add(fn.check_dense(x, layer.inputs[0].size), bias())
        return loops.from_time_major(loop, step(loop, loops.to_time_major(loop, biased)))

    layer.output.reverse = bool(reverse)
    return layer.finish(size, compute, attr=attr, keep_image_shape=False)


def recurrent_layer(
    input: LayerOutput,
    act: Act = None,
    bias_attr: BiasAttr = None,
    param_attr: Attr = None,
    name: str | None = None,
    reverse: bool = False,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """h = act(x + b + h' @ W), where h' is the step before. `act` is tanh by default.

    An Elman RNN. PyTorch: `nn.RNN`, without its input projection.
    """
    layer = LayerBuilder("recurrent_layer", name, input)
    size, activation = input.size, layer.activation_arg(act, TanhActivation)
    w, bias = (
        layer.create_weight(0, (size, size), param_attr),
        layer.create_bias(bias_attr, size, default=True),
    )

    def step(loop: Loop, x: Value) -> Value:
        h_prev = loops.previous(loop, size)
        h = activation.apply(fn.add(x, fn.matmul(h_prev, fn.weight(w))))
        loops.set_source(h_prev, h)
        return h

    _finish_recurrent(
        layer, size, reverse, layer_attr, lambda: bias and fn.weight(bias), step
    ).activation = activation
    return layer.output


def _lstm_cell(
    z: Value, c_prev: Value, peepholes: Value | None, acts: list[BaseActivation]
) -> list[Value]:
    size, c_prev = c_prev.width, ragged.align(c_prev, z.rows)
    if _can_fuse(acts):
        node = Node(ops.LstmCell(*acts), [z, c_prev, peepholes])
        return [node.add_output(z.rows, size) for _ in ("output", "cell")]
    act, gate_act, state_act = acts

    def gate(number: int, cell: Value) -> Value:
        peephole = peepholes and fn.mul(cell, fn.slice_columns(peepholes, number * size, size))
        return gate_act.apply(fn.add(fn.slice_columns(z, (number + 1) * size, size), peephole))

    candidate = act.apply(fn.slice_columns(z, 0, size))
    c = fn.add(fn.mul(candidate, gate(0, c_prev)), fn.mul(c_prev, gate(1, c_prev)))
    return [fn.mul(gate(2, c), state_act.apply(c)), c]


def lstmemory(
    input: LayerOutput,
    name: str | None = None,
    reverse: bool = False,
    act: Act = None,
    gate_act: Act = None,
    size: int | None = None,
    state_act: Act = None,
    bias_attr: BiasAttr = None,
    param_attr: Attr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """An LSTM with peepholes, a quarter as wide as its input.

    The input holds the candidate and the input, forget and output gates, side by side. The bias has
    those four and then the three gates' peepholes. Gates are sigmoid, and the others tanh.

    PyTorch: `nn.LSTM`, without its input projection and with peepholes.
    """
    layer = LayerBuilder("lstmemory", name, input)
    size = state_size(layer.output, input, size, 4)
    acts = _rnn_activations(
        layer,
        act=(act, TanhActivation),
        gate_act=(gate_act, SigmoidActivation),
        state_act=(state_act, TanhActivation),
    )
    w, bias = (
        layer.create_weight(0, (size, 4 * size), param_attr),
        layer.create_bias(bias_attr, 7 * size, default=True),
    )

    def bias_part(start: int, count: int) -> Value | None:
        return bias and fn.slice_columns(fn.weight(bias), start * size, count * size)

    def step(loop: Loop, x: Value) -> Value:
        h_prev, c_prev = loops.previous(loop, size), loops.previous(loop, size)
        h, c = _lstm_cell(fn.add(x, fn.matmul(h_prev, fn.weight(w))), c_prev, bias_part(4, 3), acts)
        loops.set_source(h_prev, h)
        loops.set_source(c_prev, c)
        return h

    return _finish_recurrent(layer, size, reverse, layer_attr, lambda: bias_part(0, 4), step)


def lstm_step_layer(
    input: LayerOutput,
    state: LayerOutput,
    size: int | None = None,
    act: Act = None,
    name: str | None = None,
    gate_act: Act = None,
    state_act: Act = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """One step of `lstmemory`, from gates that already hold any recurrent term, and the last cell.

    Its bias is just the three peepholes, and `state_act` is sigmoid by default. `get_output_layer`
    gives the new cell.

    PyTorch: `nn.LSTMCell`, without its two projections.
    """
    layer = LayerBuilder("lstm_step_layer", name, input, state, name_prefix="lstm_step")
    size = state_size(layer.output, input, size, 4)
    layer.require(state.size == size, f"needs a state of size {size}, got {state.size}")
    acts = _rnn_activations(
        layer,
        act=(act, TanhActivation),
        gate_act=(gate_act, SigmoidActivation),
        state_act=(state_act, SigmoidActivation),
    )
    peepholes = layer.create_bias(bias_attr, 3 * size, default=True)

    def compute(z: Value, c_prev: Value) -> Value:
        h, c = _lstm_cell(
            fn.check_dense(z, 4 * size),
            fn.check_dense(c_prev, size),
            peepholes and fn.weight(peepholes),
            acts,
        )
        h.extras["state"] = c
        return h

    return layer.finish(size, compute, attr=layer_attr, keep_image_shape=False)


def get_output_layer(
    input: LayerOutput, arg_name: str, name: str | None = None, layer_attr: LayerAttr = None
) -> LayerOutput:
    """A layer's second output. The only one is the `"state"` of `lstm_step_layer`: its new cell."""
    layer = LayerBuilder("get_output_layer", name, input)
    layer.require(
        (input.function, arg_name) == ("lstm_step_layer", "state"),
        f"can give only the 'state' of an lstm_step_layer, not the {arg_name!r} of {input}",
    )
    return layer.finish(input.size, lambda h: h.extras["state"], attr=layer_attr)


def _gru_step(x: Value, h_prev: Value, w: Parameter, acts: list[BaseActivation]) -> Value:
    """The weight holds the gates' matrix and then the candidate's."""
    size, (act, gate_act) = h_prev.width, acts
    gate_weight = fn.reshape(fn.weight(w), size, 2 * size)
    candidate_weight = fn.reshape(fn.weight(w), size, size, 2 * size * size)
    gates = fn.add(fn.slice_columns(x, 0, 2 * size), fn.matmul(h_prev, gate_weight))
    if _can_fuse([gate_act]):
        node = Node(ops.GruGates(gate_act), [gates, h_prev])
        update, reset_state = (node.add_output(x.rows, size) for _ in range(2))
    else:
        update, reset = (gate_act.apply(fn.slice_columns(gates, at, size)) for at in (0, size))
        reset_state = fn.mul(reset, h_prev)
    candidate = fn.add(
        fn.slice_columns(x, 2 * size, size), fn.matmul(reset_state, candidate_weight)
    )
    if _can_fuse([act]):
        return apply(ops.GruOutput(act), [candidate, update, h_prev], x.rows, size)
    return fn.add(h_prev, fn.mul(update, fn.sub(act.apply(candidate), h_prev)))


def grumemory(
    input: LayerOutput,
    name: str | None = None,
    reverse: bool = False,
    act: Act = None,
    gate_act: Act = None,
    size: int | None = None,
    bias_attr: BiasAttr = None,
    param_attr: Attr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """A GRU, a third as wide as its input, which holds the update gate, reset gate and candidate.

    The reset gate acts before the recurrent matmul, and the update gate weighs the new value.

    PyTorch's `nn.GRU` includes the input projection, resets after the matmul, and has its update
    gate weigh the old value.
    """
    layer = LayerBuilder("grumemory", name, input, name_prefix="gru")
    size = state_size(layer.output, input, size, 3)
    acts = _rnn_activations(
        layer, act=(act, TanhActivation), gate_act=(gate_act, SigmoidActivation)
    )
    w, bias = (
        layer.create_weight(0, (size, 3 * size), param_attr),
        layer.create_bias(bias_attr, 3 * size, default=True),
    )

    def step(loop: Loop, x: Value) -> Value:
        h_prev = loops.previous(loop, size)
        h = _gru_step(x, h_prev, w, acts)
        loops.set_source(h_prev, h)
        return h

    return _finish_recurrent(
        layer, size, reverse, layer_attr, lambda: bias and fn.weight(bias), step
    )


def gru_step_layer(
    input: LayerOutput,
    output_mem: LayerOutput,
    size: int | None = None,
    act: Act = None,
    name: str | None = None,
    gate_act: Act = None,
    bias_attr: BiasAttr = None,
    param_attr: Attr = None,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """One step of `grumemory`, from `output_mem`, its own output of the step before.

    PyTorch: `nn.GRUCell`, with the differences given for `grumemory`.
    """
    layer = LayerBuilder("gru_step_layer", name, input, output_mem, name_prefix="gru_step")
    size = state_size(layer.output, input, size, 3)
    layer.require(
        output_mem.size == size, f"needs an output_mem of size {size}, got {output_mem.size}"
    )
    acts = _rnn_activations(
        layer, act=(act, TanhActivation), gate_act=(gate_act, SigmoidActivation)
    )
    w, bias = (
        layer.create_weight(0, (size, 3 * size), param_attr),
        layer.create_bias(bias_attr, 3 * size, default=True),
    )

    def compute(x: Value, h_prev: Value) -> Value:
        biased = fn.add(fn.check_dense(x, 3 * size), bias and fn.weight(bias))
        return _gru_step(biased, ragged.align(fn.check_dense(h_prev, size), x.rows), w, acts)

    return layer.finish(size, compute, attr=layer_attr, keep_image_shape=False)
