"""Metrics that are sums over a pass: error rate, precision and recall, and means."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.functional import labels, ragged, selected_columns
from paddlish.graph.ir import Kind, Value
from paddlish.graph.model import Evaluator, MetricSpec
from paddlish.kernels.formulas import Greater, GreaterEqual
from paddlish.kernels.losses import SquaredError
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import check_layer
from paddlish.layers.core.model_builder import LayerOutput, current_builder

__all__ = [
    "classification_error_evaluator",
    "column_sum_evaluator",
    "precision_recall_evaluator",
    "sum_evaluator",
]

THRESHOLD = 0.5


def declare_evaluator(
    function: str,
    name: str | None,
    inputs: Sequence[LayerOutput],
    expand: Callable[..., MetricSpec],
) -> None:
    """Add an evaluator to the model. `expand` takes its name and then the values of `inputs`."""
    builder = current_builder()
    evaluator = Evaluator(
        builder.resolve_name(name, function), function, builder.place(), [], expand
    )
    evaluator.inputs += [check_layer(layer, evaluator) for layer in inputs]
    in_step = bool(builder.scope.suffix)

    def named(*values: Value) -> MetricSpec:
        measure = expand(evaluator.name, *values)
        return replace(measure, report=lambda _: "") if in_step else measure  # As in Paddle.

    evaluator.expand = named
    builder.evaluators.append(evaluator)


def with_weight(*inputs: LayerOutput, weight: LayerOutput | None) -> list[LayerOutput]:
    return [*inputs] if weight is None else [*inputs, weight]


def row_weights(weight: Value | None, x: Value) -> Value:
    """How much each row of `x` counts."""
    if weight is None:
        return fn.constant(1.0, x.rows)
    return ragged.align(fn.check_dense(weight, 1, "its weight"), x.rows, "its input and its weight")


def mean(key: str, x: Value, weight: Value | None) -> MetricSpec:
    """The mean of a single column over all rows, each counting as much as its weight."""
    counts = row_weights(weight, x)
    totals = [fn.mul(x, counts) if weight else x, counts]
    return MetricSpec(lambda sums: f"{key}={sums[0] / sums[1] if sums[1] else 0:g}", sums=totals)


def _is_single_label(x: Value, label: Value) -> bool:
    return label.kind is Kind.IDS and x.width > 1


def _binarize(x: Value, label: Value, threshold: float) -> tuple[Value, Value]:
    """For each column on its own: 1 if it is predicted, and 1 if it is true."""
    if label.kind is Kind.IDS:
        return fn.unary(Greater(threshold), x), labels.binary_label(label, x)
    x = selected_columns.as_dense(x, label.width)
    truth = labels.to_dense(label, x)
    if label.kind is Kind.SPARSE:
        return fn.unary(GreaterEqual(threshold), x), fn.unary(Greater(THRESHOLD), truth)
    return fn.unary(Greater(threshold), x), fn.unary(Greater(threshold), truth)


def classification_errors(x: Value, label: Value, top_k: int, threshold: float) -> Value:
    """The error of each row, as `classification_error_evaluator` counts it."""
    if _is_single_label(x, label):
        return selected_columns.topk_error(x, label, top_k)
    if top_k > 1:
        raise ConfigError("takes a top_k only for an id label and an input of several columns")
    wrong = fn.row_sum(fn.binary(SquaredError(), *_binarize(x, label, threshold)))
    return fn.affine(wrong, 1 / label.width) if label.kind is Kind.SPARSE else wrong


def classification_error_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
) -> None:
    """For an id label, the fraction of rows whose label is not among the `top_k` largest columns.

    Otherwise columns are compared with `threshold`, by default 0.5. For a sparse label it is the
    fraction of columns where x >= threshold disagrees with the label. For a dense label, or one
    column and an id, it is the number of columns where x > threshold does.

    For an id label this is 1 - (top-k) accuracy.
    """
    count = arguments.int_arg(1 if top_k is None else top_k, "top_k")
    limit = THRESHOLD if threshold is None else arguments.float_arg(threshold, "threshold")

    def expand(name: str, x: Value, target: Value, weights: Value | None = None) -> MetricSpec:
        wrong = classification_errors(x, target, count, limit)
        return mean(name if count == 1 else f"top_{count}_error", wrong, weights)

    inputs = with_weight(input, label, weight=weight)
    declare_evaluator("classification_error_evaluator", name, inputs, expand)


def precision_recall_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    positive_label: int | None = None,
    weight: LayerOutput | None = None,
    name: str | None = None,
) -> None:
    """Precision, recall and F1 of the class `positive_label`, or their averages over all classes.

    For an id label the largest column is predicted, and for a sparse one each from 0.5 up. Macro
    averages are means over the classes, and micro averages pool their counts. 0 / 0 counts as 1.
    """
    chosen = (
        -1 if positive_label is None else arguments.int_arg(positive_label, "positive_label", -1)
    )

    def expand(name: str, x: Value, target: Value, weights: Value | None = None) -> MetricSpec:
        counts, single_label = row_weights(weights, x), target.kind is Kind.IDS
        totals = (_class_counts if single_label else _column_counts)(x, target, counts)
        if chosen >= (classes := totals[0].width):
            raise ConfigError(f"has {classes} classes, so {chosen} cannot be its positive_label")
        return MetricSpec(lambda sums: _precision_recall(sums, chosen, single_label), sums=totals)

    declare_evaluator(
        "precision_recall_evaluator", name, with_weight(input, label, weight=weight), expand
    )


def _class_counts(x: Value, label: Value, weight: Value) -> list[Value]:
    """For each class, the weighted counts of true positives, predictions and labels."""
    true_positives = fn.mul(fn.affine(selected_columns.topk_error(x, label, 1), -1, 1), weight)
    truth, best = fn.class_label(label, x), selected_columns.topk(x)[0]
    pairs = (truth, true_positives), (best, weight), (truth, weight)
    return [labels.bincount(ids, amounts, x.width) for ids, amounts in pairs]


def _column_counts(x: Value, label: Value, weight: Value) -> list[Value]:
    predicted, truth = _binarize(x, label, THRESHOLD)
    predicted = fn.mul(predicted, weight)
    return [fn.mul(predicted, truth), predicted, fn.mul(truth, weight)]


def _precision_recall(sums: NDArray[np.float64], chosen: int, single_label: bool) -> str:
    def metrics(prefix: str, counts: NDArray[np.float64]) -> list[str]:
        true_positives, totals = counts[0], counts[1:]
        ratios = np.divide(true_positives, totals, out=np.ones_like(totals), where=totals != 0)
        precision, recall = ratios.mean(axis=1)
        f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0
        return [
            f"{prefix}precision={precision:g}",
            f"{prefix}recall={recall:g}",
            f"{prefix}F1-score={f1:g}",
        ]

    counts = sums.reshape(3, -1)
    if chosen >= 0:
        return " ".join([f"positive_label={chosen}", *metrics("", counts[:, [chosen]])])
    micro = metrics("micro-average-", counts.sum(axis=1, keepdims=True))
    # With one class for each row, the three micro averages are equal.
    return " ".join(metrics("macro-average-", counts) + (micro[:1] if single_label else micro))


def sum_evaluator(
    input: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
) -> None:
    """The mean over the rows of their sum, or of their id."""

    def expand(name: str, x: Value, weights: Value | None = None) -> MetricSpec:
        if x.kind is Kind.IDS:
            x = x.extras.get("value") or fn.to_float(x)
        return mean(name, selected_columns.row_sum(x), weights)

    declare_evaluator("sum_evaluator", name, with_weight(input, weight=weight), expand)


def column_sum_evaluator(
    input: LayerOutput, name: str | None = None, weight: LayerOutput | None = None
) -> None:
    """The mean over the rows of their last column."""

    def expand(name: str, x: Value, weights: Value | None = None) -> MetricSpec:
        return mean(name, selected_columns.last_column(x), weights)

    declare_evaluator("column_sum_evaluator", name, with_weight(input, weight=weight), expand)
