"""What a model answers with when it has no labels to score: which layers, and how to read them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from paddlish.graph.model import Layer, Model
from paddlish.layers.costs.structured import best_path

Reading = Literal["values", "choice", "beam", "classes", "set", "frames"]
"""As they are; ids of labels; paths of them; or probabilities, of one class, of each alone, or
of CTC's frames."""

_CLASS_COSTS = ("classification_cost", "cross_entropy", "cross_entropy_with_selfnorm")
_CHAINS = ("crf_layer", "crf_decoding_layer")
_DECODED = "@decoded"
"""Ends the name of a layer that is made here. No name in a config has an @."""


@dataclass(frozen=True)
class Answer:
    layer: Layer
    reading: Reading = "values"
    label: str | None = None
    """The layer that training compared it with."""
    blank: int | None = None
    """The class of frames that is no label."""

    @property
    def classes(self) -> int:
        """How many names its labels take."""
        return self.layer.size - (self.blank is not None)

    @property
    def name(self) -> str:
        return self.layer.name.removesuffix(_DECODED)


def default_answers(model: Model) -> list[Answer]:
    """What feeds each cost, and each output that is no cost. A CRF's layer is a new one."""
    answers: dict[str, Answer] = {}
    for output in model.outputs:
        costs = [layer for layer in upstream([output]) if layer.is_cost]
        # A cost of costs, such as their sum, adds no answer of its own.
        first = [x for x in costs if not any(each.is_cost for each in upstream(x.inputs))]
        for layer in first or [output]:
            for answer in _answers(layer, model):
                answers.setdefault(answer.layer.name, answer)
    return list(answers.values())


def upstream(layers: Iterable[Layer]) -> Iterator[Layer]:
    """These layers and all that they need, depth first."""
    seen, pending = set(), list(layers)[::-1]
    while pending:
        if (layer := pending.pop()) not in seen:
            seen.add(layer)
            yield layer
            pending += reversed(layer.inputs)


def slots_needed(model: Model, layers: Iterable[Layer]) -> list[str]:
    """The data layers behind `layers`, in slot order."""
    needed = [layer.name for layer in upstream(layers) if layer.expand is None]
    return [name for name in dict.fromkeys([*model.inputs, *needed]) if name in needed]


def _answers(layer: Layer, model: Model) -> list[Answer]:
    if layer.scope:
        return []  # A cost inside a step, whose input has no rows outside the group.
    label = layer.inputs[1].name if len(layer.inputs) > 1 else None
    if layer.function in _CHAINS:
        scores, transitions = layer.inputs[0], model.parameters[layer.parameters[0]]
        decode = partial(best_path, w=transitions)
        name = layer.name + _DECODED
        decoder = Layer(name, "crf_decoding_layer", layer.place, scores.size, [scores], decode)
        return [Answer(decoder, "choice", label)]
    if layer.function == "beam_search":
        return [Answer(layer, "beam")]
    if not layer.is_cost:
        is_softmax = getattr(getattr(layer, "activation", None), "name", "") == "softmax"
        return [_answer(layer, "classes" if is_softmax else "choice", None)]
    if layer.function == "ctc_layer":
        return [Answer(layer.inputs[0], "frames", label, layer.inputs[0].size - 1)]
    if layer.function == "warp_ctc_layer":
        given = next((call.arguments for call in model.calls if call.result is layer), {})
        return [Answer(layer.inputs[0], "frames", label, int(given.get("blank", 0)))]
    if layer.function in _CLASS_COSTS:
        return [_answer(layer.inputs[0], "classes", label)]
    if layer.function == "multi_binary_label_cross_entropy" and layer.inputs[0].size > 1:
        return [_answer(layer.inputs[0], "set", label)]
    weighted = sum(isinstance(key, int) for key in layer.parameters)
    count = 2 if layer.function == "rank_cost" else weighted or 1
    return [Answer(each) for each in layer.inputs[:count]]


def _answer(layer: Layer, reading: Reading, label: str | None) -> Answer:
    # The columns of a selective layer are not the classes.
    return Answer(layer, "values" if layer.function == "selective_fc_layer" else reading, label)
