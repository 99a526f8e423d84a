"""Builds an ONNX model: its inputs, its outputs, and the graph between them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray
from onnx import ModelProto, ValueInfoProto, helper

from paddlish import __version__
from paddlish.engine.schedule import Cycle, plan
from paddlish.errors import ConfigError, ResourceError
from paddlish.export.onnx import arithmetic, attention, crf, image, sequence, windows  # noqa: F401  Their rules.
from paddlish.export.onnx.builder import FLOAT, INT, Tensor, live_nodes
from paddlish.export.onnx.columns import add_columns, takes_columns
from paddlish.export.onnx.derived_slots import ML_OPSET, add_derived
from paddlish.export.onnx.recurrence import scan
from paddlish.export.onnx.translation import Translation, rule_of, unsupported
from paddlish.graph import ops
from paddlish.graph.ir import Kind, Node, Rows, Value, topological_sort
from paddlish.graph.lowering import lower
from paddlish.graph.model import Layer, Model
from paddlish.graph.slots import InputType
from paddlish.providers.features.derived_slots import DerivedSlots
from paddlish.providers.features.encoder import FeatureEncoder

OPSET, IR_VERSION = 18, 8
LARGEST_FILE = 2**31 - 1
"""Protocol buffers' limit."""
_RESERVED_FOR_NODES = 1 << 24


def to_onnx(
    model: Model,
    types: Mapping[str, InputType],
    parameters: Mapping[str, NDArray[Any]],
    layers: Sequence[Layer],
    derived: DerivedSlots | None = None,
    encoders: Mapping[str, FeatureEncoder] | None = None,
) -> ModelProto:
    """The graph that computes `layers`. Its inputs are just those of `types` that they need.

    The slots of `encoders` are computed from their columns, where that can be done.
    """
    graph = lower(replace(model, inputs=list(types), outputs=[], evaluators=[]), types).graph()
    output_values = {layer.name: graph.value(layer, layer) for layer in layers}
    spans = [x for y in output_values.values() for x in _levels(y.rows)]
    nodes = topological_sort(value.node for value in (*output_values.values(), *spans))
    input_nodes = {x.op.slot.name: x for x in nodes if isinstance(x.op, ops.Input)}
    compute_nodes = [x for x in nodes if not isinstance(x.op, ops.Input | ops.Batch)]
    _check_supported(compute_nodes)

    g = Translation(parameters)
    fed = [name for name in types if name in input_nodes]
    slots = derived.sources(fed) if derived else fed
    inside = {x: y for x, y in (encoders or {}).items() if x in slots and takes_columns(y)}
    if encoders is not None and not inside:
        raise ConfigError("--columns needs a built-in provider's numbers, categories or dates")
    columns = add_columns(g, inside)
    sources = add_derived(g, derived, fed) if derived else []
    computed = derived.encoders if derived else {}
    inputs = [x for y in fed for x in _add_input(g, y, input_nodes[y]) if y not in computed]
    inputs += [x for x in sources if x.name not in {each.name for each in inputs}]
    hidden = {slot + suffix for slot in inside for suffix in ("", ".lengths")}
    inputs = [*columns, *(x for x in inputs if x.name not in hidden)]
    for item in plan(compute_nodes):
        if isinstance(item, Cycle):
            read = {x for node in compute_nodes if node not in item.body for x in node.inputs if x}
            scan(g, item, read)
        else:
            g.translate(item)
    outputs = [x for name, value in output_values.items() for x in _add_output(g, name, value)]
    return _assemble(g, inputs, outputs)


def _check_supported(nodes: list[Node]) -> None:
    if owners := list(dict.fromkeys(str(x.owner) for x in nodes if rule_of(x) is None)):
        raise ConfigError(
            f"{', '.join(owners)} cannot be exported to ONNX; --layer exports an earlier layer"
        )


def _levels(rows: Rows) -> list[Value]:
    """The spans of each level of nesting, outermost first."""
    return [*_levels(rows.spans.rows), rows.spans] if rows.spans else []


def _lengths_name(name: str, level: int) -> str:
    return f"{name}.lengths{level + 1 if level else ''}"


def _info(name: str, kind: Kind, layer: str, rows: Rows, *width: int) -> ValueInfoProto:
    height = f"{layer}.rows{rows.level if rows.level > 1 else ''}" if rows.level else "batch"
    return helper.make_tensor_value_info(
        name, FLOAT if kind is Kind.DENSE else INT, [height, *width]
    )


def _add_input(g: Translation, name: str, node: Any) -> Iterator[ValueInfoProto]:
    """Spans come as lengths. Each input's height is checked against the inputs before it."""
    g.prefix, depth = name, node.op.slot.type.depth
    names = [*(_lengths_name(name, level) for level in range(depth)), name, f"{name}.weights"]
    for level, (input_name, value) in enumerate(zip(names, node.outputs, strict=False)):
        is_dense = level == depth and value.kind is Kind.DENSE
        yield _info(input_name, value.kind, name, value.rows, *[value.width] * is_dense)
        g.heights.setdefault(value.rows.root, g.height(input_name))
        count = g.count(value.rows)
        message = f"{input_name} is not as long as the other inputs say"
        zero = g.assert_none(g.Not(g.Equal(g.height(input_name), count)), message)
        if level < depth:
            zero = g.Add(
                zero, g.assert_none(g.Less(input_name, 0), f"{input_name} has a negative length")
            )
        x = g.reshape(input_name, g.Add(count, zero), value.width if is_dense else 1)
        g.tensors[value] = g.spans(x) if level < depth else x


def _add_output(g: Translation, name: str, value: Value) -> Iterator[ValueInfoProto]:
    def rename(x: Tensor, name: str) -> str:
        g.nodes.append(helper.make_node("Identity", [x], [name]))
        return name

    if value not in g.tensors or isinstance(value.op, ops.Input):
        raise unsupported(value.node, "it is an input")
    yield _info(rename(g.tensors[value], name), value.kind, name, value.rows, value.width)
    for level, spans in enumerate(_levels(value.rows)):
        lengths = g.Squeeze(g.lengths(g.tensors[spans]), [1])
        yield _info(rename(lengths, _lengths_name(name, level)), Kind.IDS, name, spans.rows)


def _assemble(
    g: Translation, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]
) -> ModelProto:
    names = [x.name for x in (*inputs, *outputs)]
    if duplicate := next((name for name in names if names.count(name) > 1), None):
        raise ConfigError(f"two inputs or outputs would be called {duplicate!r}; rename that layer")
    live = {x.name for x in outputs}
    nodes = live_nodes(g.nodes, live)
    size = sum(array.nbytes for name, array in g.arrays.items() if name in live)
    if size + _RESERVED_FOR_NODES > LARGEST_FILE:
        raise ResourceError(
            f"an ONNX file holds at most 2 GiB, and the parameters take {size / 2**30:.2f}; "
            "--format=npz has no such limit"
        )
    opsets = {"": OPSET} | {x.domain: ML_OPSET for x in nodes if x.domain}
    result = helper.make_model(
        helper.make_graph(nodes, "paddlish", inputs, outputs),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()],
        producer_name="paddlish",
        producer_version=__version__,
    )
    for tensor in g.initializers(live):  # One at a time, as each step of the way makes a copy.
        result.graph.initializer.append(tensor)
    return result
