"""Metrics that are sums over a pass: error rate, precision, recall, F1 and means."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from paddlish.errors import ConfigError
from paddlish.graph import functional as fn
from paddlish.graph.functional import labels, ragged, selected_columns, unknown_labels
from paddlish.graph.ir import Kind, Value
from paddlish.graph.model import Evaluator, MetricSpec
from paddlish.kernels.formulas import Greater, GreaterEqual
from paddlish.kernels.losses import SquaredError
from paddlish.layers.core import arguments
from paddlish.layers.core.layer_builder import check_layer
from paddlish.layers.core.model_builder import LayerOutput, current_builder
from paddlish.layers.costs.threshold import THRESHOLD, is_above, threshold_name

__all__ = [
    "classification_error_evaluator",
    "column_sum_evaluator",
    "f1_evaluator",
    "precision_recall_evaluator",
    "sum_evaluator",
]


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
        return unknown_labels.wrong_if_unknown(selected_columns.topk_error(x, label, top_k), label)
    if top_k > 1:
        raise ConfigError("takes a top_k only for an id label and an input of several columns")
    wrong = fn.row_sum(fn.binary(SquaredError(), *_binarize(x, label, threshold)))
    if label.kind is not Kind.SPARSE:
        return unknown_labels.wrong_if_unknown(wrong, label)
    columns = label.width + unknown_labels.distinct_count(label)
    return fn.affine(fn.add(wrong, unknown_labels.unknown_counts(label, wrong)), 1 / columns)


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

    Precision P is TP / (TP + FP) and recall R is TP / (TP + FN), so a class that is never predicted
    has a perfect precision. As in Paddle, the macro F1 is 2PR / (P + R) of the macro P and R. If
    97% of the labels are one of two classes, always predicting it scores 0.66. `f1_evaluator`,
    `paddlish evaluate` and scikit-learn average the classes' F1, and give 0.49.
    """
    chosen = (
        -1 if positive_label is None else arguments.int_arg(positive_label, "positive_label", -1)
    )

    def expand(name: str, x: Value, target: Value, weights: Value | None = None) -> MetricSpec:
        totals, counts_of = _counts(x, target, row_weights(weights, x))
        if chosen >= (classes := totals[0].width):
            raise ConfigError(f"has {classes} classes, so {chosen} cannot be its positive_label")
        single_label = target.kind is Kind.IDS
        return MetricSpec(
            lambda sums: _precision_recall(counts_of(sums), chosen, single_label), sums=totals
        )

    declare_evaluator(
        "precision_recall_evaluator", name, with_weight(input, label, weight=weight), expand
    )


def f1_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """`micro_f1`, which pools all classes, and `macro_f1`, the mean of each class's own F1.

    For an id label the largest column is predicted, and the mean is over the classes that occur or
    are predicted. For several labels each column from 0.5 up is predicted, or above the threshold
    that the cost learns; the mean is over all of them, and 0 / 0 counts as 0. A `name` replaces
    `f1` in the log.

    scikit-learn: `f1_score` with `average="micro"` and `"macro"`.
    """
    builder = current_builder()

    def expand(name: str, x: Value, target: Value, weights: Value | None = None) -> MetricSpec:
        single_label = target.kind is Kind.IDS
        if single_label and x.width == 1:
            x = fn.concat([fn.affine(x, -1, 1), x])
        elif not single_label and (threshold := threshold_name(builder.layers, input)):
            x = is_above(selected_columns.as_dense(x, target.width), builder.parameters[threshold])
        totals, counts_of = _counts(x, target, row_weights(weights, x))

        def report(sums: NDArray[np.float64]) -> str:
            correct, predicted, true = counts_of(sums)
            sizes = predicted + true
            scores = 2 * correct[sizes > 0] / sizes[sizes > 0]
            micro = 2 * correct.sum() / (sizes.sum() or 1)
            macro = scores.sum() / max(len(scores if single_label else sizes), 1)
            return f"micro_{name}={micro:g} macro_{name}={macro:g}"

        return MetricSpec(report, sums=totals)

    inputs = with_weight(input, label, weight=weight)
    declare_evaluator("f1_evaluator", "f1" if name is None else name, inputs, expand)


def _counts(
    x: Value, label: Value, weight: Value
) -> tuple[list[Value], Callable[[NDArray[np.float64]], NDArray[np.float64]]]:
    """What to sum, and how to make of the sums three rows: correct, predicted and true counts.

    There is a column for each class, and then for each label that the training data lacks.
    """
    totals = (_class_counts if label.kind is Kind.IDS else _column_counts)(x, label, weight)
    if not (unknown := unknown_labels.unknown_counts(label, x)):
        return totals, lambda sums: sums.reshape(3, -1)
    distinct = unknown_labels.distinct_count(label)

    def counts_of(sums: NDArray[np.float64]) -> NDArray[np.float64]:
        # None is ever predicted, so no figure depends on how the total is shared out.
        missed = np.tile([[0], [0], [sums[-1] / distinct]], distinct)
        return np.hstack([sums[:-1].reshape(3, -1), missed])

    return [*totals, fn.mul(unknown, weight)], counts_of


def _class_counts(x: Value, label: Value, weight: Value) -> list[Value]:
    """For each class, the weighted counts of true positives, predictions and labels."""
    known = unknown_labels.zero_if_unknown(weight, label)
    true_positives = fn.mul(fn.affine(selected_columns.topk_error(x, label, 1), -1, 1), known)
    truth, best = fn.class_label(label, x), selected_columns.topk(x)[0]
    pairs = (truth, true_positives), (best, weight), (truth, known)
    return [labels.bincount(ids, amounts, x.width) for ids, amounts in pairs]


def _column_counts(x: Value, label: Value, weight: Value) -> list[Value]:
    predicted, truth = _binarize(x, label, THRESHOLD)
    predicted = fn.mul(predicted, weight)
    return [fn.mul(predicted, truth), predicted, fn.mul(truth, weight)]


def _precision_recall(counts: NDArray[np.float64], chosen: int, single_label: bool) -> str:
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
