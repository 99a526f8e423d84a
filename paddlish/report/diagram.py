"""A model as a graph of boxes and arrows, and its Graphviz (DOT) text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from paddlish.graph.model import Layer, Model
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.dense.mixed import MixedLayer
from paddlish.layers.sequence.recurrent_group import Memory
from paddlish.outputs import OutputKind, starts_with

_GROUPS = ("recurrent_group", "beam_search")
_HEAD = "digraph model {\n  node [shape=box];"
DIAGRAM = OutputKind("diagram from paddlish", starts_with(re.escape(f"{_HEAD}\n  l0 [".encode())))


@dataclass
class Box:
    name: str
    type: str
    """As in `fc`, `data` or `memory`."""
    size: int
    activation: str
    parameters: dict[str, str]
    """Those that belong to no arrow, by role: `bias`, `w1`, ..."""
    groups: tuple[str, ...]
    """The recurrent groups that it lies in, outermost first."""
    is_output: bool = False


@dataclass(frozen=True)
class Arrow:
    source: int
    target: int
    """Both are positions in `boxes`."""
    parameter: str = ""
    is_memory: bool = False
    """Whether it leads to a memory: from the step before, or from its boot layer."""


@dataclass
class Diagram:
    boxes: list[Box] = field(default_factory=list)
    """In order of creation, so only the arrow to a memory can point backwards."""
    arrows: list[Arrow] = field(default_factory=list)


def diagram_of(model: Model) -> Diagram:
    """The layers that the config made. Those that carry values in or out of a group are skipped."""
    diagram = Diagram()
    position: dict[Layer, int] = {}
    for layer in model.layers:
        if _is_anchor(layer):
            continue
        if layer.function == "memory" and not layer.size:  # Only links a memory to its source.
            continue
        if not isinstance(layer, Memory) and any(map(_is_anchor, layer.inputs)):
            position[layer] = position[layer.inputs[0]]
            continue
        position[layer] = len(diagram.boxes)
        weights = _weights_by_input(layer)
        diagram.arrows += [
            Arrow(position[x], position[layer], weights.get(index, ""), isinstance(layer, Memory))
            for index, x in enumerate(layer.inputs)
            if not _is_anchor(x)
        ]
        diagram.boxes.append(_box(layer, set(weights.values())))

    by_name = {x.full_name: x for x in model.layers if x.size}
    for memory in (x for x in model.layers if isinstance(x, Memory)):
        given = memory.source
        if source := by_name[given + memory.scope] if isinstance(given, str) else given:
            diagram.arrows.append(Arrow(position[source], position[memory], is_memory=True))
    for output in model.outputs:
        diagram.boxes[position[output]].is_output = True
    return diagram


def _is_anchor(layer: Layer) -> bool:
    return layer.function in _GROUPS and not layer.size


def _weights_by_input(layer: Layer) -> dict[int, str]:
    """A weight has the number of its input or, in a mixed layer, of its term."""
    counts = [1] * len(layer.inputs)
    if isinstance(layer, MixedLayer):
        counts = [len(term.inputs) for term in layer.terms]
    starts = list(accumulate(counts, initial=0))[:-1]
    return {start: layer.parameters[i] for i, start in enumerate(starts) if i in layer.parameters}


def _box(layer: Layer, on_arrows: set[str]) -> Box:
    return Box(
        layer.name,
        layer.function.removesuffix("_layer"),
        layer.size,
        layer.activation.name if isinstance(layer, LayerOutput) else "linear",
        {
            f"w{role}" if isinstance(role, int) else role: name
            for role, name in layer.parameters.items()
            if name not in on_arrows
        },
        tuple(reversed(layer.scope.split("@")[1:])),
    )


def graphviz(diagram: Diagram) -> str:
    lines = [_HEAD]
    lines += _cluster(list(enumerate(diagram.boxes)), 0)
    for arrow in diagram.arrows:
        style = [f'label="{_escaped(arrow.parameter)}"'] * bool(arrow.parameter)
        style += ["style=dashed"] * arrow.is_memory
        attributes = f" [{', '.join(style)}]" if style else ""
        lines.append(f"  l{arrow.source} -> l{arrow.target}{attributes};")
    return "\n".join([*lines, "}\n"])


def _cluster(boxes: list[tuple[int, Box]], depth: int) -> Iterator[str]:
    indent = "  " * (depth + 1)
    inner: dict[str, list[tuple[int, Box]]] = {}
    for index, box in boxes:
        if len(box.groups) > depth:
            inner.setdefault(box.groups[depth], []).append((index, box))
        else:
            yield f'{indent}l{index} [label="{_label(box)}"{", style=bold" * box.is_output}];'
    for name, members in inner.items():
        yield f"{indent}subgraph cluster_{members[0][0]}_{depth} {{"
        yield f'{indent}  label="{_escaped(name)}";'
        yield f"{indent}  style=dashed;"
        yield from _cluster(members, depth + 1)
        yield f"{indent}}}"


def _label(box: Box) -> str:
    details = [f"act={box.activation}"] * (box.activation != "linear")
    details += [f"{role}={name}" for role, name in box.parameters.items()]
    lines = [f"{box.name} type={box.type} size={box.size}", " ".join(details)]
    return "".join(rf"{_escaped(line)}\l" for line in lines if line)


def _escaped(text: str) -> str:
    """Graphviz reads both backslash escapes and HTML entities in a label."""
    printable = "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)
    return printable.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
