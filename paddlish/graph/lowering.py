"""Bind a model's data layers to input types, and expand its layers into a graph."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field

from paddlish.errors import ConfigError
from paddlish.graph import ops
from paddlish.graph.functional import ragged, selected_columns, unknown_labels
from paddlish.graph.ir import Kind, Node, Rows, Value, apply, topological_sort
from paddlish.graph.model import Evaluator, Layer, MetricSpec, Model
from paddlish.graph.slots import DataType, InputType, Slot

COST = "cost"
"""The key of the accumulator that sums every output."""
UNSCORED = "unscored"
"""The key of the count of samples that the cost leaves out, as their labels are unknown."""


@dataclass
class Graph:
    batch: Value
    slots: dict[str, Slot]
    batch_size: int
    """The samples in a batch of training."""
    values: dict[Layer, Value] = field(default_factory=dict)
    """Each layer's output, before any rewrite."""
    metrics: list[MetricSpec] = field(default_factory=list)
    unfed: dict[Layer, Layer] = field(default_factory=dict)
    """The layers that cannot run, each with the data layer that it lacks."""
    roots: list[Node] = field(default_factory=list)
    """The graph's sinks. A node runs only if one of these depends on it."""

    @property
    def is_training(self) -> bool:
        return any(isinstance(root.op, ops.Loss) for root in self.roots)

    def nodes(self) -> list[Node]:
        return topological_sort([self.batch.node, *self.roots])

    def value(self, layer: Layer, user: Layer | Evaluator) -> Value:
        if layer in self.unfed:
            raise ConfigError(
                f"{user} needs {self.unfed[layer]}, which gets no data; "
                "list the layer in outputs(), or every data layer in inputs()",
                user.place,
            )
        return self.values[layer]

    def add_output(self, layer: Layer, values: Sequence[Value | None]) -> Node:
        self.roots.append(Node(ops.Output(), list(values), owner=layer))
        return self.roots[-1]


@dataclass(frozen=True)
class Network:
    """A model that has been type-checked against a provider's input types."""

    model: Model
    slots: dict[str, Slot]
    unknown_labels: Mapping[str, Sized] = field(default_factory=dict)
    """By slot, the labels that training lacks. A data loader fills it in as it reads."""

    def graph(self, beam_size: int = 1) -> Graph:
        """A new graph, which the caller may rewrite."""
        slots = {
            name: Slot(name, slot.type, unknown_labels=len(self.unknown_labels.get(name, ())))
            for name, slot in self.slots.items()
        }
        return _expand(self.model, slots, beam_size)


def lower(model: Model, types: Mapping[str, InputType]) -> Network:
    slots = {name: Slot(name, types[name]) for name in model.inputs}
    return Network(model, _expand(model, slots, 1).slots)


def _expand(model: Model, slots: dict[str, Slot], beam_size: int) -> Graph:
    batch = apply(ops.Batch(), [], Rows(), 1, Kind.IDS)
    batch.rows.height_source = batch
    graph = Graph(batch, slots, model.settings.batch_size)
    unfed = graph.unfed
    for layer in model.layers:
        if layer.expand is None and layer.name not in graph.slots:
            unfed[layer] = layer
        elif missing := next((unfed[x] for x in layer.inputs if x in unfed), None):
            unfed[layer] = missing  # A prediction config may keep a cost whose label is not fed.
        else:
            with _errors_naming(layer):
                graph.values[layer] = value = _expand_layer(graph, layer, beam_size)
            _set_owner(graph, [value.node, *(extra.node for extra in value.extras.values())], layer)

    fed = [value for layer, value in graph.values.items() if layer.expand is None]
    if unscored := unknown_labels.unscored_samples(fed):
        _set_owner(graph, [Node(ops.Accumulate(UNSCORED), [unscored])], model.outputs[0])
    for layer in model.outputs:
        output = graph.value(layer, layer)
        if (
            value := selected_columns.stored_values(output.extras.get("value", output))
        ).kind is Kind.DENSE:
            value = unknown_labels.without_samples(value, unscored)
            _set_owner(graph, [Node(ops.Accumulate(COST, merged=True), [value])], layer)
    for evaluator in model.evaluators:
        values = [graph.value(layer, evaluator) for layer in evaluator.inputs]
        with _errors_naming(evaluator):
            graph.metrics.append(metric := evaluator.expand(*values))
        nodes = [Node(ops.Accumulate(metric), [value]) for value in metric.sums]
        if metric.callback:
            callback = ops.HostCallback(
                metric.callback, metric, metric.gradients, bool(metric.rebuild)
            )
            nodes.append(Node(callback, list(metric.callback_inputs)))
        _set_owner(graph, nodes, evaluator)
    _share_weights(graph)
    return graph


def _expand_layer(graph: Graph, layer: Layer, beam_size: int) -> Value:
    if layer.expand is None:
        return _input_value(graph.batch, graph.slots[layer.name])
    values = [graph.values[x] for x in layer.inputs]
    if layer.takes_beam_size:
        return layer.expand(*values, beam_size=beam_size)
    return layer.expand(*values)


@contextmanager
def _errors_naming(owner: Layer | Evaluator) -> Iterator[None]:
    """Prefix errors with the layer's name and its line in the config."""
    try:
        yield
    except ConfigError as error:
        raise (
            error if error.place else ConfigError(f"{owner} {error.message}", owner.place)
        ) from None
    except MemoryError:
        raise ConfigError(f"{owner} is too large to fit in memory", owner.place) from None


def _set_owner(graph: Graph, nodes: list[Node], owner: Layer | Evaluator) -> None:
    """Set the owner of new nodes, and make roots of those with side effects."""
    for node in topological_sort(nodes, known=lambda node: node.owner is not None):
        node.owner = owner
        if node.op.has_side_effects:
            graph.roots.append(node)


def _input_value(batch: Value, slot: Slot) -> Value:
    node = Node(ops.Input(slot), [batch])
    rows = batch.rows
    for _ in range(slot.type.depth):
        rows = ragged.child_rows(node.add_output(rows, 2, Kind.IDS))
    if slot.type.type == DataType.Dense:
        return node.add_output(rows, slot.type.dim)
    ids = node.add_output(rows, 1, Kind.IDS)
    if slot.unknown_labels:
        return unknown_labels.label_value(ids, slot)
    ids.id_range = slot
    if slot.type.type == DataType.Index:
        return ids
    weights = node.add_output(rows, 1) if slot.type.type == DataType.SparseValue else None
    return ragged.sparse(ids, weights, slot.type.dim)


def _share_weights(graph: Graph) -> None:
    """Leave one node for each parameter, so that the gradients of its uses add up."""
    first: dict[ops.Weight, Value] = {}
    for node in graph.nodes():
        node.inputs = [
            first.setdefault(x.op, x) if x and isinstance(x.op, ops.Weight) else x
            for x in node.inputs
        ]
