"""For each kind of task: what is kept of each batch's answers, and the figures that it gives."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from paddlish.data.chunks import Column
from paddlish.inference.evaluation import metrics
from paddlish.inference.evaluation.metrics import (
    CLASS_METRICS,
    Calibration,
    ClassCounts,
    Estimate,
    Floats,
    Ints,
    Mask,
    Occurrences,
    Ranking,
)
from paddlish.inference.spans import Spans, TagScheme
from paddlish.layers.costs.threshold import THRESHOLD
from paddlish.messages import show

Arrays = dict[str, NDArray[Any]]
"""What a task keeps. `loss` and `lengths` have an entry for each sample."""
Label = str | int

_MAX_PROBABILITIES = 1 << 27
"""With more than these, only each sample's own are kept, so that memory stays within bounds."""
_MAX_MATRIX_CLASSES = 50
_MAX_CURVES = 8
_LOSS = (0.0, math.inf)


@dataclass
class Scores:
    estimates: dict[str, Estimate] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    samples: Ints | None = None
    """The sample of each row that the estimates are about, unless a row is a sample."""


class Task(ABC):
    name: ClassVar[str]
    baseline: ClassVar[str]
    """What the trivial model does."""
    loss_name = "log_loss"

    def __init__(self, labels: Sequence[Label] = ()) -> None:
        self.labels = list(labels)
        """The model's classes, and then any that only the data has."""
        self.known = len(labels)
        self._parts: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._probabilities = 0

    @abstractmethod
    def observe(self, answers: NDArray[Any], truth: Column) -> Arrays:
        """One batch. `answers` is the output layer's matrix, with a row for each of `truth`."""

    @abstractmethod
    def scores(self, kept: Arrays) -> Scores: ...

    @abstractmethod
    def trivial(self, kept: Arrays) -> Arrays:
        """What would be kept if the model were the baseline."""

    @abstractmethod
    def describe(self, kept: Arrays, sample: int) -> dict[str, Any]:
        """One sample's `truth`, and what was `predicted`."""

    def total_loss(self, kept: Arrays) -> float:
        return float(kept["loss"].sum() / max(kept["lengths"].sum(), 1))

    def keep(self, batch: Arrays) -> None:
        for name, array in batch.items():
            self._parts[name].append(array)
        self._probabilities += np.size(batch.get("probabilities", ()))
        if self._probabilities > _MAX_PROBABILITIES:
            self._parts.pop("probabilities", None)

    def take_kept(self) -> Arrays:
        return {name: np.concatenate(self._parts.pop(name)) for name in list(self._parts)}

    def _names(self, ids: Ints) -> list[Label]:
        return [self.labels[x] for x in ids.tolist()]

    def _add_classes(
        self, scores: Scores, counts: ClassCounts, names: Sequence[Label], kinds: Sequence[str]
    ) -> list[dict[str, Any]]:
        """Adds the averages and the table of classes. Returns a record for every class."""
        for kind in kinds:
            scores.estimates |= {f"{kind}_{x}": counts.average(x, kind) for x in CLASS_METRICS}
        columns = {x: counts.by_class(x).tolist() for x in CLASS_METRICS}
        columns = {"label": list(names), **columns, "support": counts.support.tolist()}
        rows = [dict(zip(columns, x, strict=True)) for x in zip(*columns.values(), strict=True)]
        scores.details["classes"] = [rows[x] for x in np.flatnonzero(counts.present)]
        return rows

    def _add_rankings(
        self, scores: Scores, kept: Arrays, true: Occurrences, rows: list[dict[str, Any]]
    ) -> None:
        """AUC and average precision: each class against the rest, and their macro averages."""
        if "probabilities" not in kept:
            scores.warnings.append("There are too many samples and classes for AUC.")
            return
        probabilities = kept["probabilities"]
        count, support = len(probabilities), np.bincount(true.classes, minlength=self.known)
        ranked = [x for x in range(self.known) if 0 < support[x] < count]
        is_binary = self.name == "classification" and len(self.labels) == 2
        drawn = set(sorted(ranked, key=lambda x: -support[x])[:_MAX_CURVES])
        totals: dict[str, Estimate] = {}
        curves = []
        for number in ranked:
            is_positive = np.zeros(count, bool)
            is_positive[true.rows[true.classes == number]] = True
            ranking = Ranking(is_positive, np.ascontiguousarray(probabilities[:, number]))
            found = {"auc": ranking.auc(), "average_precision": ranking.average_precision()}
            rows[number] |= {name: x.value for name, x in found.items()}
            if is_binary and not number:
                continue
            if number in drawn:
                curves.append({"label": self.labels[number], "points": ranking.roc_curve()})
            for name, x in found.items():
                value, influence, _ = totals.get(name, Estimate(0, np.zeros(1)))
                totals[name] = Estimate(value + x.value, influence + x.influence)
        parts = 1 if is_binary else len(ranked)
        for name, total in totals.items():
            scores.estimates[name] = Estimate(total.value / parts, total.influence / parts)
        scores.details["roc_curves"] = curves

    def _add_calibration(self, scores: Scores, came_true: Mask, probabilities: Floats) -> None:
        calibration = Calibration(came_true, probabilities)
        scores.estimates["calibration_error"] = calibration.error()
        scores.details["calibration_curve"] = calibration.curve()

    def _add_unknown(self, scores: Scores, truth: Ints) -> None:
        counts = np.bincount(truth, minlength=len(self.labels))[self.known :].tolist()
        unknown = dict(zip(self.labels[self.known :], counts, strict=True))
        scores.details["unknown_labels"] = unknown
        if unknown:
            examples = ", ".join(map(show, sorted(unknown, key=lambda x: -unknown[x])[:3]))
            scores.warnings.append(
                f"{sum(counts):,} of the labels, such as {examples}, are not among those of the "
                "training data. They count as errors."
            )


class Classification(Task):
    """One class for each sample."""

    name = "classification"
    baseline = "always answers with the commonest label, at its frequency"

    def __init__(self, labels: Sequence[Label], has_probabilities: bool) -> None:
        super().__init__(labels)
        self._has_probabilities = has_probabilities
        self.loss_name = "log_loss" if has_probabilities else "error"

    def observe(self, answers: NDArray[Any], truth: Column) -> Arrays:
        true: Any = truth.values
        predicted = answers[:, 0] if answers.dtype.kind == "i" else answers.argmax(1)
        kept = {"truth": true, "predicted": predicted.astype(np.int32)}
        losses: NDArray[Any] = true != predicted
        if self._has_probabilities:
            rows, is_known = np.arange(len(true)), true < self.known
            losses = metrics.log_losses(answers[rows, true * is_known] * is_known)
            kept |= {"row_loss": losses, "confidence": answers[rows, predicted]}
            kept["probabilities"] = answers
        return kept | _by_sample(losses, truth)

    def scores(self, kept: Arrays) -> Scores:
        truth, predicted, scores = kept["truth"], kept["predicted"], Scores()
        is_right, rows = truth == predicted, np.arange(len(truth))
        scores.estimates["accuracy"] = metrics.mean(is_right)
        true = Occurrences(rows, truth)
        shape = len(rows), len(self.labels)
        counts = ClassCounts(true, Occurrences(rows, predicted), true.at(is_right), shape)
        table = self._add_classes(scores, counts, self.labels, ("macro", "weighted"))
        if self._has_probabilities:
            scores.estimates["log_loss"] = metrics.mean(kept["row_loss"], _LOSS)
            self._add_rankings(scores, kept, true, table)
            if len(self.labels) == 2 and "probabilities" in kept:
                self._add_calibration(scores, truth == 1, kept["probabilities"][:, 1])
            else:
                self._add_calibration(scores, is_right, kept["confidence"])
        self._add_matrix(scores, truth, predicted, counts.present)
        self._add_unknown(scores, truth)
        self._warn_if_constant(scores, truth, predicted)
        return scores

    def trivial(self, kept: Arrays) -> Arrays:
        truth = kept["truth"]
        shares = np.bincount(truth, minlength=self.known) / len(truth)
        shares[self.known :] = 0
        commonest = np.full(len(truth), shares.argmax())
        return kept | {
            "predicted": commonest,
            "confidence": shares[commonest],
            "row_loss": metrics.log_losses(shares)[truth],
            "probabilities": np.broadcast_to(shares[: self.known], (len(truth), self.known)),
        }

    def describe(self, kept: Arrays, sample: int) -> dict[str, Any]:
        found: dict[str, Any] = {x: self.labels[kept[x][sample]] for x in ("truth", "predicted")}
        if self._has_probabilities:
            found["probability"] = float(kept["confidence"][sample])
        return found

    def _add_matrix(self, scores: Scores, truth: Ints, predicted: Ints, present: Mask) -> None:
        """Of many classes, it has the commonest."""
        support = np.bincount(truth, minlength=len(present))
        order = np.argsort(-support - present, kind="stable")
        shown = np.sort(order[: min(np.count_nonzero(present), _MAX_MATRIX_CLASSES)])
        size = len(shown) + 1
        position = np.full(len(present), size - 1)
        position[shown] = np.arange(len(shown))
        cells = np.bincount(position[truth] * size + position[predicted], minlength=size**2)
        counts = cells.reshape(size, size)[:-1, :-1].tolist()
        scores.details["confusion_matrix"] = {"labels": self._names(shown), "counts": counts}

    def _warn_if_constant(self, scores: Scores, truth: Ints, predicted: Ints) -> None:
        if np.ptp(truth) and not np.ptp(predicted):
            support, only = np.bincount(truth, minlength=self.known), predicted[0]
            what = "the majority class" if support[only] == support.max() else "one class"
            scores.warnings.append(
                f"The model only ever predicts {what}, {show(self.labels[only])}."
            )


class Tagging(Classification):
    """A class for each token. Entity tags are scored by span."""

    name = "tagging"
    baseline = "gives every token the commonest tag"

    def scores(self, kept: Arrays) -> Scores:
        lengths, truth, predicted = kept["lengths"], kept["truth"], kept["predicted"]
        scheme = TagScheme(list(map(str, self.labels)), self.known)
        if scheme.has_entities:
            scores, offsets = Scores(), np.append(0, lengths.cumsum())
            spans = [scheme.find(tags, offsets) for tags in (truth, predicted)]
            counts = _span_counts(spans[0], spans[1], (len(truth), len(scheme.type_names)))
            scores.estimates = {f"span_{x}": counts.average(x, "micro") for x in CLASS_METRICS}
            scores.estimates["span_macro_f1"] = counts.average("f1", "macro")
            scores.estimates["accuracy"] = metrics.mean(truth == predicted)
            self._add_classes(scores, counts, scheme.type_names, ())
            present = np.bincount(np.append(truth, predicted), minlength=len(self.labels)) > 0
            self._add_matrix(scores, truth, predicted, present)
            self._add_unknown(scores, truth)
            self._warn_if_constant(scores, truth, predicted)
        else:
            scores = super().scores(kept)
        scores.samples = _sample_of_rows(lengths)
        return scores

    def describe(self, kept: Arrays, sample: int) -> dict[str, Any]:
        rows = _rows_of(kept["lengths"], sample)
        return {x: self._names(kept[x][rows]) for x in ("truth", "predicted")}


def _span_counts(true: Spans, found: Spans, shape: tuple[int, int]) -> ClassCounts:
    _, i, j = np.intersect1d(true.starts, found.starts, assume_unique=True, return_indices=True)
    correct = i[(true.stops[i] == found.stops[j]) & (true.types[i] == found.types[j])]
    truth, predicted = (Occurrences(x.starts, x.types) for x in (true, found))
    return ClassCounts(truth, predicted, truth.at(correct), shape)


class MultiLabel(Task):
    """Any number of classes for each sample."""

    name = "multilabel"
    baseline = "always answers with the labels that most samples have, at their frequencies"

    def __init__(self, labels: Sequence[Label], threshold: float = THRESHOLD) -> None:
        super().__init__(labels)
        self._threshold = threshold

    def observe(self, answers: NDArray[Any], truth: Column) -> Arrays:
        is_true = np.zeros((len(answers), len(self.labels)), bool)
        is_true[_sample_of_rows(np.diff(truth.offsets[0])), truth.values.astype(int)] = True
        likelihoods = np.where(is_true[:, : self.known], answers, 1 - answers.astype(np.float64))
        is_chosen = answers > self._threshold
        return {
            "truth": np.nonzero(is_true)[1],
            "truth_sizes": is_true.sum(1),
            "predicted": np.nonzero(is_chosen)[1],
            "predicted_sizes": is_chosen.sum(1),
            "probabilities": answers,
            "loss": metrics.log_losses(likelihoods).mean(1),
            "lengths": np.ones(len(answers), np.int32),
        }

    def scores(self, kept: Arrays) -> Scores:
        count, classes, scores = len(kept["loss"]), len(self.labels), Scores()
        true, predicted = (
            Occurrences(_sample_of_rows(kept[f"{x}_sizes"]), kept[x])
            for x in ("truth", "predicted")
        )
        keys = [x.rows * classes + x.classes for x in (true, predicted)]
        correct = true.at(np.isin(keys[0], keys[1], assume_unique=True))
        wrong = kept["truth_sizes"] + kept["predicted_sizes"]
        wrong -= 2 * np.bincount(correct.rows, minlength=count)
        counts = ClassCounts(true, predicted, correct, (count, classes))
        counts.averaged = np.ones(classes, bool)  # As over the columns of an indicator matrix.
        table = self._add_classes(scores, counts, self.labels, ("micro", "macro", "weighted"))
        scores.estimates["accuracy"] = metrics.mean(wrong == 0)
        scores.estimates["hamming_loss"] = metrics.mean(wrong / classes)
        scores.estimates["log_loss"] = metrics.mean(kept["loss"], _LOSS)
        self._add_rankings(scores, kept, true, table)
        self._add_unknown(scores, true.classes)
        if np.isin(counts.predicted, (0, count)).all() and wrong.any():
            only = self._names(np.flatnonzero(counts.predicted))
            scores.warnings.append(
                f"The model only ever predicts {show(only) if only else 'no label'}."
            )
        return scores

    def trivial(self, kept: Arrays) -> Arrays:
        count, true = len(kept["loss"]), kept["truth"]
        shares = np.bincount(true, minlength=self.known)[: self.known] / count
        chosen = np.flatnonzero(shares > THRESHOLD)
        losses = shares * metrics.log_losses(shares) + (1 - shares) * metrics.log_losses(1 - shares)
        return kept | {
            "predicted": np.tile(chosen, count),
            "predicted_sizes": np.full(count, len(chosen)),
            "probabilities": np.broadcast_to(shares, (count, self.known)),
            "loss": np.full(count, losses.mean()),
        }

    def describe(self, kept: Arrays, sample: int) -> dict[str, Any]:
        keys = "truth", "predicted"
        return {x: self._names(kept[x][_rows_of(kept[f"{x}_sizes"], sample)]) for x in keys}


class Regression(Task):
    name = "regression"
    baseline = "always answers with the mean"
    loss_name = "rmse"

    def observe(self, answers: NDArray[Any], truth: Column) -> Arrays:
        squares = np.square(answers.astype(np.float64) - truth.values).mean(1)
        return {"truth": truth.values, "predicted": answers} | _by_sample(squares, truth)

    def total_loss(self, kept: Arrays) -> float:
        return math.sqrt(super().total_loss(kept))

    def scores(self, kept: Arrays) -> Scores:
        scores = Scores(metrics.regression(kept["truth"], kept["predicted"]))
        scores.samples = _sample_of_rows(kept["lengths"])
        if np.ptp(kept["truth"], 0).any() and not np.ptp(kept["predicted"], 0).any():
            scores.warnings.append("The model only ever predicts one value.")
        return scores

    def trivial(self, kept: Arrays) -> Arrays:
        truth = kept["truth"]
        return kept | {"predicted": np.broadcast_to(truth.mean(0, np.float64), truth.shape)}

    def describe(self, kept: Arrays, sample: int) -> dict[str, Any]:
        rows = _rows_of(kept["lengths"], sample)
        return {x: kept[x][rows].squeeze().tolist() for x in ("truth", "predicted")}


def _by_sample(losses: NDArray[Any], truth: Column) -> Arrays:
    """Sums the losses of each sequence."""
    if not truth.offsets:
        return {"loss": losses.astype(np.float64), "lengths": np.ones(len(losses), np.int32)}
    bounds = truth.offsets[0]
    for inner in truth.offsets[1:]:
        bounds = inner[bounds]
    lengths = np.diff(bounds)
    sums = np.bincount(_sample_of_rows(lengths), losses, len(lengths))
    return {"loss": sums, "lengths": lengths}


def _sample_of_rows(lengths: Ints) -> Ints:
    return np.repeat(np.arange(len(lengths)), lengths)


def _rows_of(lengths: Ints, sample: int) -> slice:
    start = int(lengths[:sample].sum())
    return slice(start, start + int(lengths[sample]))
