"""From a batch of a layer's rows to one result for each sample: labels, ranks or values."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.errors import ConfigError
from paddlish.inference.heads import Answer
from paddlish.training.evaluation import Output
from paddlish.training.options import OptionError

Names = Sequence[str] | None
Spans = NDArray[Any]

_PLURALS = {"label": "labels", "probability": "probabilities", "value": "values", "id": "ids"}
_LIKELY = 0.5


class Field(NamedTuple):
    """One part of every sample's result."""

    noun: str
    items: NDArray[Any]
    """Flat."""
    levels: tuple[Spans, ...] = ()
    """For each level of lists, outermost first: the [start, stop) of each list in the next."""
    names: Names = None
    """What the items stand for. An item without a name stays a number."""

    @property
    def key(self) -> str:
        return _PLURALS[self.noun] if self.levels else self.noun

    def nested(self, leaves: list[Any], gather: Sequence[Callable[[Any], Any]] = ()) -> list[Any]:
        """One of `leaves` for each item, by sample. `gather` closes each level, innermost first."""
        for depth, spans in enumerate(reversed(self.levels)):
            leaves = [leaves[start:stop] for start, stop in spans.tolist()]
            if gather:
                leaves = list(map(gather[depth], leaves))
        return leaves

    def plain(self) -> list[Any]:
        leaves = self.items.tolist()
        if names := self.names:
            leaves = [names[item] if 0 <= item < len(names) else item for item in leaves]
        return self.nested(leaves)


Part = dict[str, "Part"] | list["Part"] | Field
"""The shape of a result, with a `Field` wherever the samples differ."""


def records(part: Part) -> list[Any]:
    """A result for each sample, as plain data."""
    if isinstance(part, Field):
        return part.plain()
    if isinstance(part, list):
        return list(map(list, zip(*map(records, part), strict=True)))
    rows = zip(*map(records, part.values()), strict=True)
    return [dict(zip(part, row, strict=True)) for row in rows]


def likeliest(values: NDArray[Any], names: Names) -> list[dict[str, Any]]:
    """The `records` of a row of probabilities for each sample, in a fraction of the time."""
    return [
        {
            "label": names[id] if names and id < len(names) else id,
            "probability": values.item(row, id),
        }
        for row, id in enumerate(values.argmax(1).tolist())
    ]


def decode(output: Output, answer: Answer, names: Names, top_k: int | None, count: int) -> Part:
    """The results of `count` samples. With `top_k`, that many go under the key `top`."""
    values, ids, levels = output.values, output.ids, output.sequences
    reading = answer.reading
    rows = [x for x in (*levels, output.spans, values, ids) if x is not None]
    if not rows or len(rows[0]) != count:
        raise ConfigError(f"layer '{output.layer}' does not have a result for each sample")

    if output.spans is not None and values is not None and ids is not None:
        levels = (*levels, output.spans)
        ranks = [[Field("id", ids[:, 0], levels), Field("value", values[:, 0], levels)]]
    elif reading == "beam" and ids is not None and output.scores is not None:
        ranks = _paths(output.scores, ids, levels, names, top_k or 1)
    elif reading in ("choice", "beam") and ids is not None:
        ranks = [[_by_row("label", ids, levels, names)]]
    elif answer.blank is not None and values is not None:
        ranks = [[_collapsed(values, levels, names, answer.blank)]]
    elif reading == "set" and values is not None and top_k is None:
        ranks = [_likely(values, levels, names)]
    elif reading in ("classes", "set") and values is not None:
        ranks = _ranked(values, levels, names, top_k or 1)
    elif values is not None:
        ranks = [[_by_row("value", values, levels)]]
    else:
        ranks = [[_by_row("id", rows[-1], levels)]]

    parts: list[Part] = [{field.key: field for field in fields} for fields in ranks]
    is_ranked = ranks[0][-1].noun in ("probability", "score")
    return {"top": parts} if top_k and is_ranked else parts[0]


def require_ranks(parts: Sequence[Part]) -> None:
    if not any(isinstance(part, dict) and "top" in part for part in parts):
        raise OptionError("--top_k needs the probabilities of classes, or a beam wider than 1")


def _by_row(noun: str, matrix: NDArray[Any], levels: Sequence[Spans], names: Names = None) -> Field:
    height, width = matrix.shape
    if width != 1:
        levels = (*levels, _spans(np.full(height, width)))
    return Field(noun, matrix.reshape(-1), tuple(levels), names)


def _spans(lengths: NDArray[Any]) -> Spans:
    stops = lengths.cumsum()
    return np.array([stops - lengths, stops]).T


def _ranked(
    values: NDArray[Any], levels: tuple[Spans, ...], names: Names, count: int
) -> list[list[Field]]:
    """Ties go to the lower id."""
    ranks: Iterable[tuple[NDArray[Any], NDArray[Any]]]
    if count == 1:
        ranks = [(values.argmax(1), np.maximum.reduce(values, 1))]
    else:
        order = np.argsort(-values, axis=1, kind="stable")[:, :count]
        ranks = zip(order.T, np.take_along_axis(values, order, 1).T, strict=True)
    return [
        [Field("label", ids, levels, names), Field("probability", likelihoods, levels)]
        for ids, likelihoods in ranks
    ]


def _likely(values: NDArray[Any], levels: tuple[Spans, ...], names: Names) -> list[Field]:
    """Every class that is more likely than not, the likeliest first."""
    rows, ids = np.nonzero(values > _LIKELY)
    ids = ids[np.lexsort((-values[rows, ids], rows))]
    levels = (*levels, _spans(np.bincount(rows, minlength=len(values))))
    return [Field("label", ids, levels, names), Field("probability", values[rows, ids], levels)]


def _collapsed(values: NDArray[Any], levels: tuple[Spans, ...], names: Names, blank: int) -> Field:
    """Each frame's likeliest class, with repeats merged and then blanks removed."""
    ids, starts = values.argmax(1), levels[-1][:, 0]
    is_new = np.diff(ids, prepend=-1) != 0
    is_new[starts[starts < len(ids)]] = True
    is_kept = is_new & (ids != blank)
    kept_before = np.append(0, is_kept.cumsum())
    return Field("label", ids[is_kept], (*levels[:-1], kept_before[levels[-1]]), names)


def _paths(
    scores: NDArray[Any], ids: NDArray[Any], levels: tuple[Spans, ...], names: Names, count: int
) -> list[list[Field]]:
    """The paths of a beam, each of which is its length, its ids and -1."""
    flat = np.append(ids[:, 0], 0)
    at, ends = levels[0].T
    ranks = []
    for rank in range(min(count, scores.shape[1])):
        exists = at < ends
        lengths = flat[at] * exists
        path = Field("label", flat, (np.array([at + 1, at + 1 + lengths]).T,), names)
        ranks.append([path, Field("score", np.where(exists, scores[:, rank], -np.inf))])
        at = at + (lengths + 2) * exists
    return ranks
