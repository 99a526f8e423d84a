"""Decodes a batch of a layer's rows into a result for each sample: labels, top-k or values."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.errors import ConfigError
from paddlish.inference.heads import OutputHead
from paddlish.training.forward import Output
from paddlish.training.options import OptionError

Names = Sequence[str] | None
Spans = NDArray[Any]

_PLURALS = {
    "label": "labels",
    "probability": "probabilities",
    "score": "scores",
    "value": "values",
    "id": "ids",
    "token": "tokens",
}


class ResultColumn(NamedTuple):
    """One entry of the results, such as the label, for all samples, in columnar form."""

    quantity: str
    items: NDArray[Any]
    """Flat."""
    levels: tuple[Spans, ...] = ()
    """For each level of lists, outermost first: the [start, stop) of each list in the next."""
    names: Names = None
    """What the items stand for. An item without a name stays a number."""

    @property
    def key(self) -> str:
        return _PLURALS[self.quantity] if self.levels else self.quantity

    def nested(self, leaves: list[Any], join: Sequence[Callable[[Any], Any]] = ()) -> list[Any]:
        """Groups `leaves`, one per item, by sample. `join` maps each list, innermost first."""
        for depth, spans in enumerate(reversed(self.levels)):
            leaves = [leaves[start:stop] for start, stop in spans.tolist()]
            if join:
                leaves = list(map(join[depth], leaves))
        return leaves

    def to_python(self) -> list[Any]:
        leaves = self.items.tolist()
        if names := self.names:
            leaves = [names[item] if 0 <= item < len(names) else item for item in leaves]
        return self.nested(leaves)


class RecordLists(NamedTuple):
    """An entry that is a list of records, such as a sentence's entities, for all samples."""

    columns: dict[str, ResultColumn]
    """An item for each record."""
    spans: Spans
    """The [start, stop) of each sample's records."""


ResultTree = dict[str, "ResultTree"] | list["ResultTree"] | ResultColumn | RecordLists
"""The nested structure of one result, with all the samples' entries at each leaf."""


def records(tree: ResultTree) -> list[Any]:
    """A result for each sample, as plain data."""
    if isinstance(tree, ResultColumn):
        return tree.to_python()
    if isinstance(tree, RecordLists):
        flat = records(dict(tree.columns))
        return [flat[start:stop] for start, stop in tree.spans.tolist()]
    if isinstance(tree, list):
        return list(map(list, zip(*map(records, tree), strict=True)))
    rows = zip(*map(records, tree.values()), strict=True)
    return [dict(zip(tree, row, strict=True)) for row in rows]


def argmax_records(values: NDArray[Any], names: Names) -> list[dict[str, Any]]:
    """A fast path for `records`, when each sample has one row of class probabilities."""
    return [
        {
            "label": names[id] if names and id < len(names) else id,
            "probability": values.item(row, id),
        }
        for row, id in enumerate(values.argmax(1).tolist())
    ]


def decode(
    output: Output, head: OutputHead, names: Names, top_k: int | None, count: int
) -> ResultTree:
    """The results of `count` samples. With `top_k`, that many go under the key `top`."""
    values, ids, levels = output.values, output.ids, output.sequences
    decoding = head.decoding
    rows = [x for x in (*levels, output.spans, values, ids) if x is not None]
    if not rows or len(rows[0]) != count:
        raise ConfigError(f"layer '{output.layer}' does not have a result for each sample")

    if output.spans is not None and values is not None and ids is not None:
        levels = (*levels, output.spans)
        ranks = [
            [ResultColumn("id", ids[:, 0], levels), ResultColumn("value", values[:, 0], levels)]
        ]
    elif decoding == "beam" and ids is not None and output.scores is not None:
        ranks = _beam_paths(output.scores, ids, levels, names, top_k or 1)
    elif decoding in ("label_ids", "beam") and ids is not None:
        ranks = [[_column_of_rows("label", ids, levels, names)]]
    elif head.blank is not None and values is not None:
        ranks = [[_ctc_greedy_decode(values, levels, names, head.blank)]]
    elif decoding == "multilabel" and values is not None and top_k is None:
        ranks = [_above_threshold(values, levels, names, head.threshold)]
    elif decoding in ("multiclass", "multilabel", "scores") and values is not None:
        quantity = "score" if decoding == "scores" else "probability"
        ranks = _top_k(values, quantity, levels, names, top_k or 1)
    elif values is not None:
        ranks = [[_column_of_rows("value", values, levels)]]
    else:
        ranks = [[_column_of_rows("id", rows[-1], levels)]]

    trees: list[ResultTree] = [{column.key: column for column in columns} for columns in ranks]
    is_ranked = ranks[0][-1].quantity in ("probability", "score")
    return {"top": trees} if top_k and is_ranked else trees[0]


def require_top_k(trees: Sequence[ResultTree]) -> None:
    if not any(isinstance(tree, dict) and "top" in tree for tree in trees):
        raise OptionError("--top_k needs the probabilities of classes, or a beam wider than 1")


def _column_of_rows(
    quantity: str, matrix: NDArray[Any], levels: Sequence[Spans], names: Names = None
) -> ResultColumn:
    height, width = matrix.shape
    if width != 1:
        levels = (*levels, _spans(np.full(height, width)))
    return ResultColumn(quantity, matrix.reshape(-1), tuple(levels), names)


def _spans(lengths: NDArray[Any]) -> Spans:
    stops = lengths.cumsum()
    return np.array([stops - lengths, stops]).T


def _top_k(
    values: NDArray[Any], quantity: str, levels: tuple[Spans, ...], names: Names, count: int
) -> list[list[ResultColumn]]:
    """The top `count` classes of each row. Ties go to the lower id."""
    ranks: Iterable[tuple[NDArray[Any], NDArray[Any]]]
    if count == 1:
        ranks = [(values.argmax(1), np.maximum.reduce(values, 1))]
    else:
        order = np.argsort(-values, axis=1, kind="stable")[:, :count]
        ranks = zip(order.T, np.take_along_axis(values, order, 1).T, strict=True)
    return [
        [ResultColumn("label", ids, levels, names), ResultColumn(quantity, top, levels)]
        for ids, top in ranks
    ]


def _above_threshold(
    values: NDArray[Any], levels: tuple[Spans, ...], names: Names, threshold: float
) -> list[ResultColumn]:
    """Every class whose probability is above the threshold, in descending order."""
    rows, ids = np.nonzero(values > threshold)
    ids = ids[np.lexsort((-values[rows, ids], rows))]
    levels = (*levels, _spans(np.bincount(rows, minlength=len(values))))
    return [
        ResultColumn("label", ids, levels, names),
        ResultColumn("probability", values[rows, ids], levels),
    ]


def _ctc_greedy_decode(
    values: NDArray[Any], levels: tuple[Spans, ...], names: Names, blank: int
) -> ResultColumn:
    """Greedy CTC decoding: each frame's argmax, with repeats merged and then blanks removed."""
    ids, starts = values.argmax(1), levels[-1][:, 0]
    is_new = np.diff(ids, prepend=-1) != 0
    is_new[starts[starts < len(ids)]] = True
    is_kept = is_new & (ids != blank)
    kept_before = np.append(0, is_kept.cumsum())
    return ResultColumn("label", ids[is_kept], (*levels[:-1], kept_before[levels[-1]]), names)


def _beam_paths(
    scores: NDArray[Any], ids: NDArray[Any], levels: tuple[Spans, ...], names: Names, count: int
) -> list[list[ResultColumn]]:
    """The best paths of a beam search. Each is stored as its length, its ids and -1."""
    flat = np.append(ids[:, 0], 0)
    at, ends = levels[0].T
    ranks = []
    for rank in range(min(count, scores.shape[1])):
        exists = at < ends
        lengths = flat[at] * exists
        path = ResultColumn("label", flat, (np.array([at + 1, at + 1 + lengths]).T,), names)
        ranks.append([path, ResultColumn("score", np.where(exists, scores[:, rank], -np.inf))])
        at = at + (lengths + 2) * exists
    return ranks
