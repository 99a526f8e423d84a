"""`recurrent_group`: any layers as the step of a recurrence, and the memories between steps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph import loops
from paddlish.graph.ir import Kind, Loop, Rows, Search, Value
from paddlish.graph.ops import ragged
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import Act, BiasAttr, Draft, Layers, check_layer
from paddlish.layers.core.model_builder import LayerOutput, Scope, current
from paddlish.layers.core.tracing import recorded

__all__ = ["StaticInput", "SubsequenceInput", "memory", "recurrent_group"]

_LEVELS = (
    "one row for each sample; wrap it in StaticInput",
    "a flat one",
    "a nested one; wrap it in SubsequenceInput",
)


class StaticInput:
    """An input that is the same at every step: the sample's row or, with `is_seq`, its sequence."""

    def __init__(self, input: LayerOutput, is_seq: bool = False, size: int | None = None) -> None:
        self.input = check_layer(input, "StaticInput")
        self.is_seq = is_seq
        if size is not None:
            input.size = arguments.whole(size, "size of StaticInput")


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


@recorded
def set_input(memory: LayerOutput, layer: LayerOutput) -> None:
    """Make `memory` remember `layer`."""
    remembering = arguments.instance(memory, Memory, "what set_input is called on", "a memory")
    remembering.source = check_layer(layer, memory)


class Step:
    """The scope of a group's step. Its `anchor` layer hands the loop to the layers inside."""

    def __init__(self, function: str, name: str) -> None:
        self.outer = current().scope
        self.scope = Scope(f"@{name}{self.outer.suffix}", group=self)
        self.anchor = Draft(function, name)
        self.memories: list[Memory] = []
        self._ties: list[LayerOutput] = []

    @contextmanager
    def entered(self) -> Iterator[None]:
        current().scopes.append(self.scope)
        try:
            yield
        finally:
            current().scopes.pop()

    def bring(self, layer: LayerOutput, compute: Callable[[Any, Value], Value]) -> LayerOutput:
        """An outer layer as the step sees it. `compute` takes the loop and the layer's value."""
        inner = Draft(layer.function, layer.name)
        inner.inputs += [layer, self.anchor.output]
        named = layer.name not in self.scope.layers
        brought = inner.finish(
            layer.size, lambda x, anchor: compute(steps_of(anchor), x), named=named
        )
        brought.parents = [layer]
        brought.activation, brought.num_filters = layer.activation, layer.num_filters
        return brought

    def bring_static(self, item: StaticInput) -> LayerOutput:
        current().name(None, "memory")  # Paddle made it from a memory, which took a number.

        def compute(loop: Loop | Search, x: Value) -> Value:
            if x.rows.level and not item.is_seq:
                raise ConfigError("is a sequence, so as a StaticInput it needs is_seq=True")
            return ragged.select_samples(x, loop.owner)

        return self.bring(item.input, compute)

    def results(self, returned: Layers) -> list[LayerOutput]:
        """Check what the step returned, and tie each memory to its layer."""
        self.anchor.require(returned is not None, "has a step that returns nothing")
        layers = [
            check_layer(layer, f"{self.anchor.output}, from its step,")
            for layer in arguments.listed(returned)
        ]
        self.anchor.require(bool(layers), "has a step that returns nothing")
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

    def tie(self, memory: Memory) -> None:
        def compute(remembered: Value, source: Value) -> Value:
            if remembered.kind is source.kind is Kind.IDS:
                fn.ids_below(
                    source, memory.size, "the memory's size", role="the layer that it remembers"
                )
            loops.tie(remembered, source)
            return remembered.node.input(0)

        link = Draft("memory", memory.name, memory, self.source_of(memory))
        link.output.place = memory.place
        self._ties.append(link.finish(0, compute, named=False))

    def export(
        self, name: str, inner: Sequence[LayerOutput], compute: Callable[..., Value]
    ) -> LayerOutput:
        """The outer layer for `inner[0]`. `compute` takes the loop and the values of `inner`."""
        outer = Draft(self.anchor.output.function, name)
        outer.inputs += [*inner, self.anchor.output, *self._ties]
        count = len(inner)
        layer = outer.finish(
            inner[0].size, lambda *values: compute(steps_of(values[count]), *values[:count])
        )
        layer.parents, layer.is_cost = [inner[0]], inner[0].is_cost
        layer.activation, layer.num_filters = inner[0].activation, inner[0].num_filters
        return layer


def steps_of(anchor: Value) -> Any:
    """The loop or the search that an anchor's value stands for."""
    return anchor.rows.loop or anchor.rows.search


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

    `step` is called once, with an argument for each item of `input`: a token of a layer, an inner
    sequence of a `SubsequenceInput`, or all of a `StaticInput`. `memory` reads the step before.
    With `reverse` the steps go last to first, and results stay at their tokens. If nested inputs
    differ in their inner lengths, `targetInlink` names the one whose lengths the results have.
    """
    group = Step("recurrent_group", current().name(name, "recurrent_group"))
    layer = group.anchor
    layer.require(not is_generating, "does not take is_generating; use beam_search to generate")
    items: list[Any] = arguments.listed(input)
    stepped = [item for item in items if not isinstance(item, StaticInput)]
    layer.require(bool(stepped), "needs a sequence to step through, and not just StaticInputs")
    nested = isinstance(stepped[0], SubsequenceInput)
    layer.require(
        all(isinstance(item, SubsequenceInput) is nested for item in stepped),
        "cannot mix SubsequenceInputs with plain sequences",
    )
    sequences = [check_layer(item.input if nested else item, layer.output) for item in stepped]
    layer.require(
        targetInlink in (None, *sequences),
        "needs its targetInlink to be among the inputs that it steps through",
    )

    def steps(x: Value) -> Rows:
        if x.rows.level != 1 + nested:
            wanted, got = "nested" if nested else "flat", _LEVELS[x.rows.level]
            raise ConfigError(f"needs a {wanted} sequence to step through, but got {got}")
        return x.rows.parent if nested and x.rows.parent else x.rows

    def enter(loop: Loop, x: Value) -> Value:
        steps(x)
        if not nested:
            return loops.enter(loop, x)
        spans = ragged.align(ragged.own_spans(x.rows), loop.tokens, "the group's inputs")
        return ragged.gather(x, ragged.select_sequences(x.rows, loop.order, spans))

    layer.read(sequences[0])
    layer.finish(0, lambda x: loops.loop_over(steps(x), reverse=bool(reverse)).order, named=False)
    with group.entered():
        seen = [
            group.bring_static(item)
            if isinstance(item, StaticInput)
            else group.bring(item.input if nested else item, enter)
            for item in items
        ]
        results = group.results(step(*seen))
        for remembered in group.memories:
            group.tie(remembered)
    targets = [x for x in seen if nested and x.parents[0] is targetInlink][:1]
    outputs = [group.export(y.name, [y, *targets], _leave) for y in results]
    for output in outputs:
        output.reverse = bool(reverse)
    return outputs[0] if len(outputs) == 1 else outputs


def _leave(loop: Loop, y: Value, target: Value | None = None) -> Value:
    if y.rows.level > 1:
        raise ConfigError(
            "has a step that returns a nested sequence, which would make three levels"
        )
    if target and y.rows.level:
        y = ragged.align(y, target.rows, "the step's result and its targetInlink")
    whole = loops.leave(loop, y)
    whole.extras = {
        key: ragged.gather(extra, loop.position)
        for key, extra in y.extras.items()
        if extra.rows is loop.rows
    }
    return whole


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
    """
    builder = current()
    own_name = builder.name(memory_name, "memory")
    layer = Draft("memory", own_name if name is None else f"{name}+delay1", kind=Memory)
    group: Step | None = builder.scope.group
    if group is None:
        raise layer.error("can stand only in the step of a recurrent_group or a beam_search")
    size = layer.whole(size, "size")
    bias = layer.bias(boot_bias, size, default=False)
    activation = layer.activation(boot_bias_active_type, argument="boot_bias_active_type")
    first_id = (
        None
        if boot_with_const_id is None
        else layer.whole(boot_with_const_id, "boot_with_const_id", least=0)
    )
    layer.require(
        first_id is None or first_id < size,
        f"has size {size}, so it cannot boot with id {first_id}",
    )
    boots = [boot for boot in (boot_layer, bias, first_id) if boot is not None]
    layer.require(len(boots) <= 1, "takes just one of boot_layer, boot_bias and boot_with_const_id")
    layer.require(
        bool(bias) or activation.name == "linear", "has a boot_bias_active_type but no boot_bias"
    )
    layer.require(not is_seq or boot_layer is not None, "needs a boot_layer, since is_seq is set")
    layer.inputs.append(group.anchor.output)
    if boot_layer is not None:
        arguments.instance(boot_layer, LayerOutput, f"boot_layer of {layer.output}", "a layer")
        layer.require(
            boot_layer.scope == group.outer.suffix,
            f"needs a boot_layer from just outside its group, not {boot_layer}",
        )
        layer.require(
            boot_layer.size == size,
            f"has size {size}, but its boot_layer has size {boot_layer.size}",
        )
        layer.inputs.append(boot_layer)

    def compute(anchor: Value, boot: Value | None = None) -> Value:
        loop = steps_of(anchor)
        if bias:
            everywhere = fn.constant(np.int32(0), loop.samples)
            boot = ragged.gather(fn.activate(activation.name, fn.weight(bias)), everywhere)
        if boot and boot.kind is Kind.IDS:
            fn.ids_below(boot, size, "the memory's size", role="its boot_layer")
        elif boot:
            fn.dense(boot, size, "its boot_layer")
        if boot and is_seq:
            if isinstance(loop, Search):
                raise ConfigError("cannot remember a sequence in a beam_search")
            value = loops.recall_sequence(loop, boot)
        else:
            if boot and boot.rows.level:
                raise ConfigError("has a boot_layer that is a sequence, so it needs is_seq=True")
            value = loops.recall(
                loop, boot.width if boot else size if first_id is None else 1, boot, first_id
            )
        value.id_range = size
        return value

    remembered: Any = layer.finish(size, compute, named=False)
    remembered.parents = layer.inputs[1:]
    remembered.source, remembered.boot_layer, remembered.first_id = name, boot_layer, first_id
    group.memories.append(remembered)
    return remembered  # type: ignore[no-any-return]
