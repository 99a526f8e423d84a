"""`recurrent_group`: any layers as the step of a recurrence, and the memories between steps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import ops
from paddlish.graph.functional import loops, ragged
from paddlish.graph.ir import BeamSearch, Kind, Loop, Value
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Act, BiasAttr, LayerBuilder, Layers, check_layer
from paddlish.layers.core.model_builder import LayerOutput, Scope, current_builder
from paddlish.layers.core.tracing import traced

__all__ = ["StaticInput", "SubsequenceInput", "memory", "recurrent_group"]


class StaticInput:
    """An input that is the same at every step: the sample's row or sequence."""

    def __init__(self, input: LayerOutput, is_seq: bool = False, size: int | None = None) -> None:
        self.input = check_layer(input, "StaticInput")
        self.is_seq = is_seq
        if size is not None:
            input.size = arguments.int_arg(size, "size of StaticInput")


class SubsequenceInput:
    """A nested sequence, of which each step sees one inner sequence."""

    def __init__(self, input: LayerOutput) -> None:
        self.input = check_layer(input, "SubsequenceInput")


@dataclass(eq=False, repr=False)
class Memory(LayerOutput):
    source: LayerOutput | str | None = None
    """The layer that it remembers, or that layer's name."""
    boot_layer: LayerOutput | None = None
    first_id: int | None = None

    def set_input(self, layer: LayerOutput) -> None:
        """Name the layer to remember, once it exists."""
        set_input(self, layer)


@traced
def set_input(memory: LayerOutput, layer: LayerOutput) -> None:
    """Make `memory` remember `layer`."""
    mem = arguments.instance_arg(memory, Memory, "what set_input is called on", "a memory")
    mem.source = check_layer(layer, memory)


class StepScope:
    """The scope of a group's step. Its `loop_layer` passes the loop to the layers inside."""

    def __init__(self, function: str, name: str) -> None:
        self.outer = current_builder().scope
        self.scope = Scope(f"@{name}{self.outer.suffix}", group=self)
        self.loop_layer = LayerBuilder(function, name)
        self.memories: list[Memory] = []
        self._memory_links: list[LayerOutput] = []

    @contextmanager
    def entered(self) -> Iterator[None]:
        current_builder().scopes.append(self.scope)
        try:
            yield
        finally:
            current_builder().scopes.pop()

    def import_layer(
        self, layer: LayerOutput, compute: Callable[[Any, Value], Value]
    ) -> LayerOutput:
        """An outer layer as the step sees it. `compute` takes the loop and the layer's value."""
        inner = LayerBuilder(layer.function, layer.name)
        inner.inputs += [layer, self.loop_layer.output]
        is_new_name = layer.name not in self.scope.layers
        imported = inner.finish(
            layer.size,
            lambda x, loop_value: compute(loop_of(loop_value), x),
            register_name=is_new_name,
        )
        imported.parents = [layer]
        imported.activation, imported.num_filters = layer.activation, layer.num_filters
        return imported

    def import_static(self, item: StaticInput) -> LayerOutput:
        current_builder().resolve_name(None, "memory")  # Paddle uses up a memory's name here.

        def compute(loop: Loop | BeamSearch, x: Value) -> Value:
            return ragged.select_samples(x, loop.sample_ids)

        return self.import_layer(item.input, compute)

    def check_results(self, returned: Layers) -> list[LayerOutput]:
        """Check that the step returned layers of its own scope, and list them."""
        self.loop_layer.require(returned is not None, "has a step that returns nothing")
        layers = [
            check_layer(layer, f"{self.loop_layer.output}, from its step,")
            for layer in arguments.as_list(returned)
        ]
        self.loop_layer.require(bool(layers), "has a step that returns nothing")
        return layers

    def source_of(self, memory: Memory) -> LayerOutput:
        source = (
            self.scope.layers.get(memory.source)
            if isinstance(memory.source, str)
            else memory.source
        )
        if source is None:
            problem = (
                f"its step makes no layer called '{memory.source}'"
                if memory.source
                else "set_input is never called"
            )
            raise ConfigError(f"{memory} remembers nothing: {problem}", memory.place)
        if source.size != memory.size:
            raise ConfigError(
                f"{memory} has size {memory.size}, but {source} has size {source.size}",
                memory.place,
            )
        return source

    def connect_memory(self, memory: Memory) -> None:
        """Close the recurrence: make `memory` read its source's value from the step before."""

        def compute(delayed: Value, source: Value) -> Value:
            if delayed.kind is source.kind is Kind.IDS:
                fn.check_ids_below(
                    source, memory.size, "the memory's size", role="the layer that it remembers"
                )
            loops.set_source(delayed, source)
            return delayed.node[ops.Delay.source]

        link = LayerBuilder("memory", memory.name, memory, self.source_of(memory))
        link.output.place = memory.place
        self._memory_links.append(link.finish(0, compute, register_name=False))

    def export_layer(
        self, name: str, inner: Sequence[LayerOutput], compute: Callable[..., Value]
    ) -> LayerOutput:
        """The outer layer for `inner[0]`. `compute` takes the loop and the values of `inner`."""
        outer = LayerBuilder(self.loop_layer.output.function, name)
        outer.inputs += [*inner, self.loop_layer.output, *self._memory_links]
        count = len(inner)
        layer = outer.finish(
            inner[0].size, lambda *values: compute(loop_of(values[count]), *values[:count])
        )
        layer.parents, layer.is_cost = [inner[0]], inner[0].is_cost
        layer.activation, layer.num_filters = inner[0].activation, inner[0].num_filters
        return layer


def loop_of(loop_value: Value) -> Any:
    """The loop or the beam search that the value of a `loop_layer` stands for."""
    return loop_value.rows.loop or loop_value.rows.search


def recurrent_group(
    step: Callable[..., Layers],
    input: LayerOutput
    | StaticInput
    | SubsequenceInput
    | Sequence[LayerOutput | StaticInput | SubsequenceInput],
    reverse: bool = False,
    name: str | None = None,
    targetInlink: LayerOutput | None = None,
    is_generating: bool = False,
) -> Any:
    """Run the layers that `step` makes once for each token, and return its results as sequences.

    `step` is called once, with an argument for each item of `input`: a token of a flat sequence,
    an inner sequence of a nested one, or all of a `StaticInput` or of a layer that is no sequence.
    `memory` reads the step before.
    With `reverse` the steps go last to first, and results stay at their tokens. If nested inputs
    differ in their inner lengths, `targetInlink` names the one whose lengths the results have.

    This is a scan, like `jax.lax.scan` or a loop over `nn.RNNCell`, trained by backpropagation
    through time (BPTT).
    """
    group = StepScope("recurrent_group", current_builder().resolve_name(name, "recurrent_group"))
    layer = group.loop_layer
    layer.require(not is_generating, "does not take is_generating; use beam_search to generate")
    items: list[Any] = arguments.as_list(input)
    stepped = [item for item in items if not isinstance(item, StaticInput)]
    layer.require(bool(stepped), "needs a sequence to step through, and not just StaticInputs")
    sequences = [
        check_layer(x.input if isinstance(x, SubsequenceInput) else x, layer.output)
        for x in stepped
    ]
    layer.require(
        targetInlink in (None, *sequences),
        "needs its targetInlink to be among the inputs that it steps through",
    )

    def order(*values: Value) -> Value:
        for item, x in zip(stepped, values, strict=True):
            if isinstance(item, SubsequenceInput) and x.rows.level < 2:
                raise ConfigError(
                    f"needs a nested sequence to step through, but {item.input} is not"
                )
        rows = next((x.rows for x in values if x.rows.level), None)
        if rows is None:
            raise ConfigError("needs a sequence to step through, but got one row for each sample")
        steps = rows.parent if rows.parent and rows.level > 1 else rows
        return loops.loop_over(steps, reverse=bool(reverse)).order

    layer.add_inputs(*sequences)
    layer.finish(0, order, register_name=False)
    with group.entered():
        step_inputs = [
            group.import_static(item)
            if isinstance(item, StaticInput)
            else group.import_layer(
                item.input if isinstance(item, SubsequenceInput) else item, _enter
            )
            for item in items
        ]
        results = group.check_results(step(*step_inputs))
        for mem in group.memories:
            group.connect_memory(mem)
    targets = [x for x in step_inputs if x.parents[0] is targetInlink][:1]
    outputs = [group.export_layer(y.name, [y, *targets], _leave) for y in results]
    for output in outputs:
        output.reverse = bool(reverse)
    return outputs[0] if len(outputs) == 1 else outputs


def _enter(loop: Loop, x: Value) -> Value:
    if not x.rows.level:
        return ragged.select_samples(x, loop.sample_ids)
    if x.rows.level == 1:
        return loops.to_time_major(loop, x)
    spans = ragged.align(ragged.inner_spans(x.rows), loop.tokens, "the group's inputs")
    return ragged.gather(x, ragged.select_sequences(x.rows, loop.order, spans))


def _leave(loop: Loop, y: Value, target: Value | None = None) -> Value:
    if y.rows.level > 1:
        raise ConfigError(
            "has a step that returns a nested sequence, which would make three levels"
        )
    if target and target.rows.level and y.rows.level:
        y = ragged.align(y, target.rows, "the step's result and its targetInlink")
    sequence = loops.from_time_major(loop, y)
    sequence.extras = {
        key: ragged.gather(extra, loop.position)
        for key, extra in y.extras.items()
        if extra.rows is loop.rows
    }
    return sequence


def memory(
    name: str | None,
    size: int,
    memory_name: str | None = None,
    is_seq: bool = False,
    boot_layer: LayerOutput | None = None,
    boot_bias: BiasAttr = None,
    boot_bias_active_type: Act = None,
    boot_with_const_id: int | None = None,
) -> Memory:
    """In a step: what the layer called `name`, or given to `set_input`, gave one step earlier.

    At the first step it holds zeros, or else the sample's row of the outer `boot_layer` (its
    sequence, with `is_seq`), or the learned `boot_bias` under its activation, or the id
    `boot_with_const_id`.

    This is the hidden state of an RNN, and `boot` means its initial value.
    """
    builder = current_builder()
    own_name = builder.resolve_name(memory_name, "memory")
    layer = LayerBuilder(
        "memory", own_name if name is None else f"{name}+delay1", output_type=Memory
    )
    group: StepScope | None = builder.scope.group
    if group is None:
        raise layer.error("can stand only in the step of a recurrent_group or a beam_search")
    size = layer.int_arg(size, "size")
    bias = layer.create_bias(boot_bias, size, default=False)
    activation = layer.activation_arg(boot_bias_active_type, argument="boot_bias_active_type")
    first_id = (
        None
        if boot_with_const_id is None
        else layer.int_arg(boot_with_const_id, "boot_with_const_id", minimum=0)
    )
    layer.require(
        first_id is None or first_id < size,
        f"has size {size}, so it cannot boot with id {first_id}",
    )
    boots = [boot for boot in (boot_layer, bias, first_id) if boot is not None]
    layer.require(len(boots) <= 1, "takes just one of boot_layer, boot_bias and boot_with_const_id")
    layer.require(
        bool(bias) or activation.is_identity, "has a boot_bias_active_type but no boot_bias"
    )
    layer.require(not is_seq or boot_layer is not None, "needs a boot_layer, since is_seq is set")
    layer.inputs.append(group.loop_layer.output)
    if boot_layer is not None:
        arguments.instance_arg(boot_layer, LayerOutput, f"boot_layer of {layer.output}", "a layer")
        layer.require(
            boot_layer.scope == group.outer.suffix,
            f"needs a boot_layer from just outside its group, not {boot_layer}",
        )
        layer.require(
            boot_layer.size == size,
            f"has size {size}, but its boot_layer has size {boot_layer.size}",
        )
        layer.inputs.append(boot_layer)

    def compute(loop_value: Value, boot: Value | None = None) -> Value:
        loop = loop_of(loop_value)
        if bias:
            row_zero = fn.constant(np.int32(0), loop.samples)
            boot = ragged.gather(activation.apply(fn.weight(bias)), row_zero)
        if boot and boot.kind is Kind.IDS:
            fn.check_ids_below(boot, size, "the memory's size", role="its boot_layer")
        elif boot:
            fn.check_dense(boot, size, "its boot_layer")
        if boot and is_seq:
            if isinstance(loop, BeamSearch):
                raise ConfigError("cannot remember a sequence in a beam_search")
            value = loops.previous_sequence(loop, boot)
        else:
            if boot and boot.rows.level:
                raise ConfigError("has a boot_layer that is a sequence, so it needs is_seq=True")
            value = loops.previous(
                loop, boot.width if boot else size if first_id is None else 1, boot, first_id
            )
        value.id_range = size
        return value

    mem: Any = layer.finish(size, compute, register_name=False)
    mem.parents = layer.inputs[1:]
    mem.source, mem.boot_layer, mem.first_id = name, boot_layer, first_id
    group.memories.append(mem)
    return mem  # type: ignore[no-any-return]
