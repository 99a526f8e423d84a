"""Metrics of a regression: the root mean squared error, and the mean absolute error."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from paddlish.graph import functional as fn
from paddlish.graph.functional import labels, selected_columns
from paddlish.graph.ir import Kind, Value
from paddlish.graph.model import MetricSpec
from paddlish.kernels.losses import SquaredError
from paddlish.layers.activations import AbsActivation
from paddlish.layers.core.model_builder import LayerOutput
from paddlish.layers.dense.numeric import Standardized
from paddlish.layers.evaluators.basic import declare_evaluator, row_weights, with_weight

__all__ = ["mae_evaluator", "rmse_evaluator"]


def rmse_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """The root mean squared error, logged as `rmse`. Of several columns, the mean of theirs.

    scikit-learn: `root_mean_squared_error`.
    """
    name, errors = "rmse" if name is None else name, partial(fn.binary, SquaredError())
    _declare("rmse_evaluator", name, input, label, weight, errors, 0.5)


def mae_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    name: str | None = None,
    weight: LayerOutput | None = None,
) -> None:
    """The mean absolute error, logged as `mae`. Of several columns, the mean of theirs.

    scikit-learn: `mean_absolute_error`.
    """

    def errors(x: Value, target: Value) -> Value:
        return AbsActivation().apply(fn.sub(x, target))

    _declare("mae_evaluator", "mae" if name is None else name, input, label, weight, errors, 1)


def _declare(
    function: str,
    name: str,
    input: LayerOutput,
    label: LayerOutput,
    weight: LayerOutput | None,
    errors: Callable[[Value, Value], Value],
    power: float,
) -> None:
    """A standardized label is compared in its original units, as the model's predictions are."""

    def expand(name: str, x: Value, target: Value, weights: Value | None = None) -> MetricSpec:
        x = label.restore(x) if isinstance(label, Standardized) else x
        return _column_means(name, errors(*_pair(x, target)), weights, power)

    original = label.parents[0] if isinstance(label, Standardized) else label
    declare_evaluator(function, name, with_weight(input, original, weight=weight), expand)


def _pair(x: Value, target: Value) -> tuple[Value, Value]:
    fn.check_kind(target, Kind.DENSE, Kind.SPARSE, role="its label")
    x = selected_columns.as_dense(x, target.width)
    return x, labels.to_dense(target, x)


def _column_means(name: str, errors: Value, weight: Value | None, power: float) -> MetricSpec:
    """Each column's mean is raised to `power`, and then they are averaged."""

    def report(sums: NDArray[np.float64]) -> str:
        return f"{name}={np.mean((sums[:-1] / sums[-1]) ** power) if sums[-1] else 0:g}"

    counts = row_weights(weight, errors)
    return MetricSpec(report, sums=[fn.mul(errors, counts) if weight else errors, counts])
