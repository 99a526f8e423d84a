"""Streams labelled data through a model, and gathers the figures, worst samples and importances."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from paddlish.data.chunks import Chunk, Column
from paddlish.errors import DataError
from paddlish.inference.evaluation.metrics import Floats
from paddlish.inference.evaluation.result import Evaluation
from paddlish.inference.evaluation.targets import Target, find_targets
from paddlish.inference.evaluation.tasks import Arrays
from paddlish.inference.inputs import Input, RawInput
from paddlish.inference.session import Session
from paddlish.providers.columns import Key, Rows, take, to_list

_IMPORTANCE_SAMPLES = 5000
_MIN_IMPORTANCE_SAMPLES = 200
_IMPORTANCE_CELLS = 50_000_000
"""Each column's shuffle encodes all the columns, so a wide table uses fewer samples."""
_SHUFFLES = 3


class _Selection:
    """The rows with the lowest keys among all that are offered, as Python values."""

    def __init__(self, size: int) -> None:
        self._size, self._limit = size, np.inf
        self._keys: Floats = np.empty(0)
        self.positions: list[int] = []
        self.lines: list[int] = []
        self.cells: dict[Key, list[Any]] = {}

    def offer(self, source: Input, rows: Rows, keys: Floats, first: int) -> None:
        """`first` is the number of rows before these."""
        if not self._size or not len(chosen := np.flatnonzero(keys < self._limit)):
            return
        chosen = chosen[keys[chosen].argsort(kind="stable")[: self._size]]
        merged = np.append(self._keys, keys[chosen])
        order = merged.argsort(kind="stable")[: self._size]
        self._keys = merged[order]
        self._limit = self._keys[-1] if len(order) == self._size else np.inf
        self.positions = take(self.positions + (first + chosen).tolist(), order)
        self.lines = take(self.lines + [int(rows.lines[x]) for x in chosen.tolist()], order)
        for key, values in source.values(rows, chosen.tolist()).items():
            self.cells[key] = take(self.cells.get(key, []) + values, order)


def evaluate(
    session: Session,
    data: Any,
    raw: bool | None,
    encoding: str | None,
    worst: int,
    importance: bool,
) -> Evaluation:
    targets = find_targets(session)
    labelled = session.preprocessor.opener.with_slots(
        [x.slot for x in targets], [*session.saved.types, *(x.name for x in session.slots)]
    )
    data = Path(data) if isinstance(data, str | os.PathLike) else data
    random, count = np.random.default_rng(0), 0
    with labelled.open(data, raw, encoding) as source:
        keys = source.keys(session.slots)
        affordable = max(_IMPORTANCE_CELLS // len(keys) ** 2, _MIN_IMPORTANCE_SAMPLES)
        sample = _Selection(min(affordable, _IMPORTANCE_SAMPLES) if importance else 0)
        worst_rows = [_Selection(worst) for _ in targets]
        monitor = session.preprocessor.monitor(source) if isinstance(source, RawInput) else None
        for rows in source.batches:
            observed = _observe(session, targets, source, rows)
            if monitor:
                monitor.observe(rows)
            for target, kept, selection in zip(targets, observed, worst_rows, strict=True):
                target.task.keep(kept)
                selection.offer(source, rows, -kept["loss"], count)
            if importance:
                sample.offer(source, rows, random.random(len(rows.lines)), count)
            count += len(rows.lines)
        if not count:
            raise DataError(f"{source.name} has no samples to evaluate")
        if monitor:
            monitor.finish()
        if isinstance(source, RawInput):
            source.cuts.report(source.name)
        results = [_result(x, source, keys, y) for x, y in zip(targets, worst_rows, strict=True)]
        if importance:
            ranks = _importances(session, targets, source, Rows(sample.cells, sample.lines), keys)
            for result, rank in zip(results, ranks, strict=True):
                result["importance"] = rank
    if len(results) == 1:
        return results[0]
    return Evaluation(outputs={x.head.name: y for x, y in zip(targets, results, strict=True)})


def _observe(session: Session, targets: list[Target], source: Input, rows: Rows) -> list[Arrays]:
    samples = source.encode(rows, session.slots)
    truths = [target.truth(source, rows) for target in targets]
    parts: list[list[Arrays]] = [[] for _ in targets]
    for outputs, start, stop in session.batches(samples):
        places, name = rows.lines[start:stop], f"{source.name}, {source.unit}"
        for target, truth, found in zip(targets, truths, parts, strict=True):
            batch = _between(truth, samples.count, start, stop)
            found.append(target.observe(outputs[target.position], batch, places, name))
    return [{key: np.concatenate([x[key] for x in found]) for key in found[0]} for found in parts]


def _between(column: Column, count: int, start: int, stop: int) -> Column:
    return Chunk({"": column}, np.empty(count, np.int64)).take(slice(start, stop)).columns[""]


def _result(target: Target, source: Input, keys: Sequence[Key], worst: _Selection) -> Evaluation:
    task = target.task
    kept = task.take_kept()
    if not kept["lengths"].any():
        raise DataError(f"{source.name} has no labels to evaluate")
    baseline = {name: x.value for name, x in task.scores(task.trivial(kept)).estimates.items()}
    scores = task.scores(kept)
    result = Evaluation(
        task=task.name,
        samples=len(kept["loss"]),
        metrics={name: x.value for name, x in scores.estimates.items()},
        intervals={name: list(x.interval(scores.samples)) for name, x in scores.estimates.items()},
        baseline=baseline,
        baseline_model=task.baseline,
        loss=task.loss_name,
        **scores.details,
        warnings=scores.warnings,
    )
    if worst.lines:
        result["worst"] = [
            {
                source.unit: worst.lines[number],
                "loss": float(kept["loss"][position]),
                **task.describe(kept, position),
                "input": {str(key): _json_value(worst.cells[key][number]) for key in keys},
            }
            for number, position in enumerate(worst.positions)
        ]
    return result


def _json_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _importances(
    session: Session, targets: list[Target], source: Input, rows: Rows, keys: Sequence[Key]
) -> Iterator[list[dict[str, Any]]]:
    """For each target: how far its loss rises when each column is shuffled among the samples."""

    def losses(changed: dict[Key, Any]) -> list[float]:
        observed = _observe(session, targets, source, Rows({**rows.cells, **changed}, rows.lines))
        return [x.task.total_loss(kept) for x, kept in zip(targets, observed, strict=True)]

    # A tagger's columns must keep their lengths, so there the tokens change places.
    by_token = any(target.slot.type.seq_type for target in targets)
    random, before, after = np.random.default_rng(0), losses({}), []
    for key in keys:
        sequences = source.sequences(rows, key) if by_token else None
        for _ in range(_SHUFFLES):
            if sequences is None:
                shuffled = take(rows.cells[key], random.permutation(len(rows.lines)))
            else:
                items = take(sequences.items, random.permutation(len(sequences.items)))
                shuffled = to_list(sequences._replace(items=items))
            after.append(losses({key: shuffled}))
    rises = (np.array(after) - before).reshape(len(keys), _SHUFFLES, len(targets))
    for means, deviations in zip(rises.mean(1).T.tolist(), rises.std(1).T.tolist(), strict=True):
        records = zip(keys, means, deviations, strict=True)
        found = [{"column": key, "importance": mean, "std": std} for key, mean, std in records]
        yield sorted(found, key=lambda record: -record["importance"])
