"""Metrics, as scikit-learn defines them, each with its standard error by the delta method.

A sample's influence is the derivative of a metric by that sample's weight, and the sum of the
squared influences estimates the metric's variance. That takes one pass, where a bootstrap takes
hundreds. For AUC it is DeLong's method.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

_Z_95 = 1.959964
_EPSILON = float(np.finfo(np.float64).eps)
_CALIBRATION_BINS = 10
_CURVE_POINTS = 100


class Estimate(NamedTuple):
    value: float
    influence: Floats
    """Of each row."""
    limits: tuple[float, float] = (0.0, 1.0)

    def interval(self, samples: Ints | None = None) -> tuple[float, float]:
        """At 95%. `samples` groups rows that are not independent, such as a sentence's tokens."""
        influence = self.influence if samples is None else np.bincount(samples, self.influence)
        value, variance = self.value, float(np.square(influence).sum())
        if self.limits != (0, 1):
            low, high = value - _Z_95 * math.sqrt(variance), value + _Z_95 * math.sqrt(variance)
        else:  # Wilson's interval, which has a width even if no sample was wrong.
            spread = value * (1 - value)
            is_varied = spread > 1e-12 and variance > 1e-24
            pull = _Z_95**2 * (variance / spread if is_varied else 1 / len(influence))
            margin = math.sqrt(pull * max(spread, 0) + pull**2 / 4)
            low, high = ((value + pull / 2 + x) / (1 + pull) for x in (-margin, margin))
        return max(min(low, value), self.limits[0]), min(max(high, value), self.limits[1])


def mean(values: NDArray[Any], limits: tuple[float, float] = (0.0, 1.0)) -> Estimate:
    average = float(values.mean(dtype=np.float64))
    return Estimate(average, (values - np.float64(average)) / len(values), limits)


def log_losses(likelihoods: Floats) -> Floats:
    """From the probability that was given to each true outcome."""
    return np.asarray(-np.log(likelihoods.astype(np.float64).clip(_EPSILON, 1 - _EPSILON)))


def regression(truth: Floats, predicted: Floats) -> dict[str, Estimate]:
    """Of (rows, targets) matrices. Several targets are averaged."""
    errors = predicted.astype(np.float64) - truth
    squares, deviations = errors**2, (truth - truth.mean(0, np.float64)) ** 2
    mse, variance = squares.mean(0), deviations.mean(0)
    rmse = np.sqrt(mse)
    unexplained = np.where(variance > 0, _ratio(mse, variance), mse > 0)
    scale = 1 / errors.size
    return {
        "rmse": Estimate(
            float(rmse.mean()), (squares - mse) @ _ratio(scale / 2, rmse), (0, math.inf)
        ),
        "mae": mean(np.abs(errors).mean(1), (0, math.inf)),
        "r2": Estimate(
            1 - float(unexplained.mean()),
            (unexplained * deviations - squares) @ _ratio(scale, variance),
            (-math.inf, 1),
        ),
    }


class Occurrences(NamedTuple):
    """Pairs of a row and a class. A row may be in any number of them."""

    rows: Ints
    classes: Ints

    def at(self, index: NDArray[Any]) -> "Occurrences":
        return Occurrences(self.rows[index], self.classes[index])


class ClassCounts:
    """Precision, recall and F1, from the true and the predicted labels and those that are both.

    0 / 0 counts as 0.
    """

    def __init__(
        self,
        true: Occurrences,
        predicted: Occurrences,
        correct: Occurrences,
        shape: tuple[int, int],
    ) -> None:
        self._occurrences, self._rows = (correct, predicted, true), shape[0]
        self.correct, self.predicted, self.support = (
            np.bincount(x.classes, minlength=shape[1]) for x in self._occurrences
        )
        self.present = self.predicted + self.support > 0
        self.averaged = self.present
        """The classes that a macro average covers."""

    def by_class(self, metric: str) -> Floats:
        return _ratio(self.correct, self._denominator(metric))

    def average(self, metric: str, kind: str) -> Estimate:
        """The `kind` is micro, macro or weighted."""
        scores, denominator = self.by_class(metric), self._denominator(metric)
        weights: Any = {"micro": denominator, "macro": self.averaged, "weighted": self.support}[
            kind
        ]
        total = weights.sum()
        value = float(_ratio(weights @ scores, total))
        # The derivatives by each class's count of correct labels, and by its denominator.
        if kind == "micro":
            by_correct = _ratio(np.ones(len(scores)), total)
            by_denominator = -value * by_correct
        else:
            by_correct = _ratio(weights, total * denominator)
            by_denominator = -scores * by_correct
        share = _SHARE_OF_PREDICTED[metric]
        by_support = (1 - share) * by_denominator
        if kind == "weighted":
            by_support = by_support + _ratio(scores - value, total)
        influence = np.zeros(self._rows)
        slopes = by_correct, share * by_denominator, by_support
        for (rows, classes), slope in zip(self._occurrences, slopes, strict=True):
            if slope.any():
                influence += np.bincount(rows, slope[classes], self._rows)
        return Estimate(value, influence)

    def _denominator(self, metric: str) -> Floats:
        share = _SHARE_OF_PREDICTED[metric]
        return share * self.predicted + (1 - share) * self.support


_SHARE_OF_PREDICTED = {"precision": 1.0, "recall": 0.0, "f1": 0.5}
"""Each is the correct labels over a blend of the predicted and the true ones."""
CLASS_METRICS = tuple(_SHARE_OF_PREDICTED)


class Ranking:
    """How well scores put the positive rows first. There must be rows of both kinds."""

    def __init__(self, is_positive: Mask, scores: Floats) -> None:
        self._cells = is_positive.astype(np.int64)
        """Of each row: twice the rank of its score among the unique ones, plus 1 if positive."""
        if np.ptp(scores):
            order = np.argsort(scores)[::-1]
            ranked = scores[order]
            self._cells[order[1:]] += 2 * np.cumsum(ranked[1:] != ranked[:-1])
        counts = np.bincount(self._cells, minlength=(self._cells.max() | 1) + 1)
        self._negatives, self._positives = counts[0::2], counts[1::2]
        self._false, self._true = self._negatives.cumsum(), self._positives.cumsum()

    def auc(self) -> Estimate:
        negatives, positives = self._false[-1], self._true[-1]
        negatives_below = 1 - (self._false - self._negatives / 2) / negatives
        positives_above = (self._true - self._positives / 2) / positives
        value = float((self._positives * negatives_below).sum() / positives)
        return self._estimate(
            value, (positives_above - value) / negatives, (negatives_below - value) / positives
        )

    def average_precision(self) -> Estimate:
        taken, positives = self._false + self._true, self._true[-1]
        precision = self._true / taken
        value = float((self._positives * precision).sum() / positives)
        # A row changes the precision at its own threshold and at every lower one.
        shares = self._positives / taken
        gain, loss = (x[::-1].cumsum()[::-1] for x in (shares, shares * precision))
        return self._estimate(
            value, -loss / positives, (precision - value + gain - loss) / positives
        )

    def roc_curve(self) -> list[list[float]]:
        """Pairs of a false and a true positive rate, evenly spaced along the curve."""
        rates = np.array([np.append(0, x / x[-1]) for x in (self._false, self._true)])
        steps = np.linspace(0, 2, _CURVE_POINTS + 1)
        points: list[list[float]] = rates.T[np.unique(rates.sum(0).searchsorted(steps))].tolist()
        return points

    def _estimate(self, value: float, if_negative: Floats, if_positive: Floats) -> Estimate:
        return Estimate(value, np.column_stack([if_negative, if_positive]).take(self._cells))


class Calibration:
    """Compares probabilities with how often they came true, in ten bins of equal width."""

    def __init__(self, came_true: Mask, probabilities: Floats) -> None:
        edges = np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1]
        self._bins = edges.searchsorted(probabilities)
        self._gaps: Floats = came_true - probabilities.astype(np.float64)
        self._counts, self._expected, self._observed = (
            np.bincount(self._bins, x, _CALIBRATION_BINS) for x in (None, probabilities, came_true)
        )

    def error(self) -> Estimate:
        """The expected calibration error: the mean gap, with each bin weighted by its rows."""
        gaps = self._observed - self._expected
        influence = mean(np.sign(gaps)[self._bins] * self._gaps).influence
        return Estimate(round(float(np.abs(gaps).sum()) / len(influence), 9), influence)

    def curve(self) -> list[dict[str, float]]:
        bins = zip(
            *(x.tolist() for x in (self._expected, self._observed, self._counts)), strict=True
        )
        return [{"probability": p / n, "frequency": f / n, "count": n} for p, f, n in bins if n]


def _ratio(numerator: Any, denominator: Any) -> Floats:
    """Gives 0 for a denominator of 0."""
    zeros = np.zeros(np.broadcast(numerator, denominator).shape)
    np.divide(numerator, denominator, out=zeros, where=denominator != 0)
    return zeros
