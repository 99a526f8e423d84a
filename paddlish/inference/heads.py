"""Output heads: which layers give a model's predictions, and how each is decoded."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from paddlish.graph import functional as fn
from paddlish.graph.model import Layer, Model
from paddlish.graph.slots import DataType, InputType
from paddlish.kernels.formulas import Logistic
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.costs.crf import viterbi_path
from paddlish.layers.costs.threshold import THRESHOLD, threshold_name
from paddlish.layers.dense.numeric import Standardized

Decoding = Literal["values", "label_ids", "beam", "multiclass", "multilabel", "scores", "ctc"]
"""Raw values; label ids; the paths of a beam search; softmax probabilities; independent
probabilities; a score for each class; or CTC's class probabilities for each frame."""

_MULTICLASS_COSTS = ("classification_cost", "cross_entropy", "cross_entropy_with_selfnorm")
_CRF_LAYERS = ("crf_layer", "crf_decoding_layer")
_DECODED = "@decoded"
"""The suffix of a layer that is added here. No name in a config has an @."""


@dataclass(frozen=True)
class OutputHead:
    layer: Layer
    decoding: Decoding = "values"
    label: str | None = None
    """The label layer that the cost compares it with."""
    blank: int | None = None
    """The id of CTC's blank class."""
    transitions: str | None = None
    """The parameter of a CRF. The scores that it decodes are the layer's input."""
    cost: str = ""
    """The function of the cost, where `decoding` does not say what the values are."""
    threshold: float = THRESHOLD
    """Of several labels, those are predicted whose probability is above it."""

    @property
    def num_classes(self) -> int:
        """The number of labels, without the blank."""
        return self.layer.size - (self.blank is not None)

    @property
    def name(self) -> str:
        return self.layer.name.removesuffix(_DECODED)


def default_heads(model: Model, types: Mapping[str, InputType]) -> list[OutputHead]:
    """The input of each cost, and each output that is not a cost. A CRF gets a Viterbi decoder.

    The `types` of the labels say how to decode the input of a user's cost.
    """
    heads: dict[str, OutputHead] = {}
    for output in model.outputs:
        costs = [layer for layer in upstream([output]) if layer.is_cost]
        # A cost of costs, such as their sum, adds no head of its own.
        innermost = [x for x in costs if not any(each.is_cost for each in upstream(x.inputs))]
        for layer in innermost or [output]:
            for head in _heads_for(layer, model, types):
                heads.setdefault(head.layer.name, head)
    return list(heads.values())


def with_threshold(head: OutputHead, model: Model, values: Mapping[str, Any]) -> OutputHead:
    """With the threshold that the model has learnt for it, if any, among its parameter `values`."""
    name = threshold_name(model.layers, head.layer)
    return replace(head, threshold=values[name].item()) if name else head


def upstream(layers: Iterable[Layer]) -> Iterator[Layer]:
    """These layers and all that they depend on, depth first."""
    seen, pending = set(), list(layers)[::-1]
    while pending:
        if (layer := pending.pop()) not in seen:
            seen.add(layer)
            yield layer
            pending += reversed(layer.inputs)


def slots_needed(model: Model, layers: Iterable[Layer]) -> list[str]:
    """The data layers that `layers` depend on, in slot order."""
    needed = [layer.name for layer in upstream(layers) if layer.expand is None]
    return [name for name in dict.fromkeys([*model.inputs, *needed]) if name in needed]


def _heads_for(layer: Layer, model: Model, types: Mapping[str, InputType]) -> list[OutputHead]:
    if layer.scope:
        return []  # A cost inside a step, whose input has no rows outside the group.
    if layer.is_cost and getattr(layer, "builder_call", None):
        return [_head_of_users_cost(layer, types)] if layer.inputs else []
    label = layer.inputs[1].name if len(layer.inputs) > 1 else None
    if layer.function in _CRF_LAYERS:
        scores, transitions = layer.inputs[0], model.parameters[layer.parameters[0]]
        decode = partial(viterbi_path, w=transitions)
        name = layer.name + _DECODED
        decoder = Layer(name, "crf_decoding_layer", layer.place, scores.size, [scores], decode)
        return [OutputHead(decoder, "label_ids", label, transitions=transitions.name)]
    if layer.function == "beam_search":
        return [OutputHead(layer, "beam")]
    if not layer.is_cost:
        is_softmax = _activation_name(layer) == "softmax"
        return [_head(layer, "multiclass" if is_softmax else "label_ids", None)]
    if layer.function == "ctc_layer":
        return [OutputHead(layer.inputs[0], "ctc", label, layer.inputs[0].size - 1)]
    if layer.function == "warp_ctc_layer":
        given = next((call.arguments for call in model.calls if call.result is layer), {})
        return [OutputHead(layer.inputs[0], "ctc", label, int(given.get("blank", 0)))]
    if layer.function in _MULTICLASS_COSTS:
        return [_head(layer.inputs[0], "multiclass", label)]
    if layer.function == "multi_binary_label_cross_entropy" and layer.inputs[0].size > 1:
        return [_head(layer.inputs[0], "multilabel", label)]
    if layer.function == "binary_cross_entropy_with_logits":
        logits, sigmoid = layer.inputs[0], partial(fn.unary, Logistic())
        name = logits.name + _DECODED
        decoder = Layer(name, "sigmoid", layer.place, logits.size, [logits], sigmoid)
        return [
            OutputHead(
                decoder, "multilabel" if logits.size > 1 else "values", label, cost=layer.function
            )
        ]
    if layer.function == "hinge_cost" and layer.inputs[0].size > 1:
        return [_head(layer.inputs[0], "scores", label)]
    if layer.function == "mse_cost" and isinstance(target := layer.inputs[1], Standardized):
        estimate = layer.inputs[0]
        name, size = estimate.name + _DECODED, estimate.size
        decoder = Layer(name, "unstandardize", layer.place, size, [estimate], target.restore)
        return [OutputHead(decoder, label=target.inputs[0].name, cost=layer.function)]
    weighted = sum(isinstance(key, int) for key in layer.parameters)
    count = 2 if layer.function == "rank_cost" else weighted or 1
    label = label if count == 1 and layer.function != "lambda_cost" else None
    return [OutputHead(each, label=label, cost=layer.function) for each in layer.inputs[:count]]


def _head_of_users_cost(cost: Layer, types: Mapping[str, InputType]) -> OutputHead:
    """Its first input that is learned. The label is the first slot that is not needed for that."""
    learned = (x for x in cost.inputs if any(each.parameters for each in upstream([x])))
    prediction = next(learned, cost.inputs[0])
    needed, activation = set(upstream([prediction])), _activation_name(prediction)
    label = next((x for x in cost.inputs if x.expand is None and x not in needed), None)
    name = label.name if label else None
    if activation == "softmax":
        return _head(prediction, "multiclass", name)
    label_type = types[name].type if name and name in types else DataType.Dense
    if not label or label.size != prediction.size or label.size == 1:
        return OutputHead(prediction, label=name)
    if label_type == DataType.SparseNonValue and activation == "sigmoid":
        return _head(prediction, "multilabel", name)
    return _head(prediction, "scores" if label_type == DataType.Index else "values", name)


def _activation_name(layer: Layer) -> str:
    return layer.activation.name if isinstance(layer, LayerOutput) else "linear"


def _head(layer: Layer, decoding: Decoding, label: str | None) -> OutputHead:
    # The columns of a selective layer are not the classes.
    is_selective = layer.function == "selective_fc_layer"
    return OutputHead(layer, "values" if is_selective else decoding, label)
