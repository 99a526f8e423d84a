"""Costs that take a raw score for each class, and judge each class by itself."""

from collections.abc import Sequence

from paddlish.graph import functional as fn
from paddlish.graph.functional import asserts, labels, ragged
from paddlish.graph.ir import Kind, Value
from paddlish.kernels import formulas, losses
from paddlish.layers.activations import LinearActivation, ReluActivation, SquareActivation
from paddlish.layers.core.layer_builder import LayerAttr, LayerBuilder
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.costs.basic import class_weights, weighted_by_class

__all__ = ["binary_cross_entropy_with_logits", "hinge_cost"]


def _require_raw_scores(layer: LayerBuilder, input: LayerOutput) -> None:
    layer.require(
        isinstance(input.activation, LinearActivation),
        f"needs an input with LinearActivation(), but {input} has {input.activation}",
    )


def _targets(label: Value, x: Value) -> Value:
    """A number from 0 to 1 for each score."""
    if label.kind is Kind.IDS:
        return labels.binary_label(label, x) if x.width == 1 else labels.to_dense(label, x)
    t = labels.to_dense(label, x)
    if label.kind is Kind.SPARSE and ragged.sparse_parts(label)[1] is None:
        return fn.unary(formulas.Greater(0), t)  # A set may name an id twice.
    return asserts.with_dependency(asserts.assert_in_range(t, "needs labels from 0 to 1", 0, 1), t)


def binary_cross_entropy_with_logits(
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None = None,
    pos_weight: Sequence[float] | None = None,
    label_smoothing: float = 0.0,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """The sum over the columns of -pos_weight * t * ln p - (1 - t) * ln(1 - p), for p = sigmoid(x).

    This is the cost for several labels. The target t comes from a sparse set, from one id, or from
    a row of numbers from 0 to 1. An input of size 1 takes the ids 0 and 1. `label_smoothing` moves
    t that part of the way to 0.5. `pos_weight` has a factor for each column, and the layer `weight`
    one for each sample. The model predicts p.

    PyTorch: `nn.BCEWithLogitsLoss(reduction="sum")`.
    """
    layer = LayerBuilder("binary_cross_entropy_with_logits", name, input, label)
    _require_raw_scores(layer, input)
    smoothing = layer.float_arg(label_smoothing, "label_smoothing", minimum=0, below=1)
    factors = class_weights(layer, pos_weight, input.size, "pos_weight")
    layer.require(all(factors or ()), "needs each pos_weight to be above 0")
    formula = losses.BinaryCrossEntropyWithLogits()

    def compute(x: Value, target: Value) -> Value:
        t = fn.affine(_targets(target, fn.check_dense(x)), 1 - smoothing, smoothing / 2)
        if factors is None:
            return fn.row_sum(fn.binary(formula, x, t))
        positive = fn.mul(t, fn.constant(factors))
        total = fn.add(positive, fn.affine(t, -1, 1))
        return fn.row_sum(fn.mul(fn.binary(formula, x, fn.div(positive, total)), total))

    return layer.finish_cost(compute, weight=weight, coeff=coeff, attr=layer_attr)


def hinge_cost(
    input: LayerOutput,
    label: LayerOutput,
    squared: bool = True,
    weight: LayerOutput | None = None,
    class_weight: Sequence[float] | None = None,
    name: str | None = None,
    coeff: float = 1.0,
    layer_attr: LayerAttr = None,
) -> LayerOutput:
    """The sum of max(0, 1 - x) at the label and of max(0, 1 + x) elsewhere, each `squared` or not.

    The label is an id, or several as a vector of 0 and 1. An input of size 1 takes the ids 0 and 1.
    `class_weight` scales a sample's cost by its id, and the layer `weight` by sample. The model
    predicts scores, which are not probabilities.

    The one-versus-rest loss of a linear SVM, as in scikit-learn's `LinearSVC`.
    """
    layer = LayerBuilder("hinge_cost", name, input, label)
    _require_raw_scores(layer, input)
    weights = class_weights(layer, class_weight, max(input.size, 2))

    def compute(x: Value, target: Value) -> Value:
        if class_weight is not None:
            fn.check_kind(target, Kind.IDS, role="its label, given a class_weight,")
        sign = fn.affine(_targets(target, fn.check_dense(x)), -2, 1)
        hinge = ReluActivation().apply(fn.affine(fn.mul(x, sign), 1, 1))
        cost = fn.row_sum(SquareActivation().apply(hinge) if squared else hinge)
        return weighted_by_class(cost, target, weights)

    return layer.finish_cost(compute, weight=weight, coeff=coeff, attr=layer_attr)
