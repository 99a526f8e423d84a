"""The spans (entities, or chunks) that a sequence of tags marks, and the probability of each."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.providers.values.tags import chunk_arguments, parse_tag

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]

OUTSIDE = -1
_MIN_LOG = -300.0
"""Keeps every path possible in float64, so that no sum is 0."""


class Spans(NamedTuple):
    """Ranges of tokens, counted over all the sentences."""

    starts: Ints
    stops: Ints
    types: Ints


class TagScheme:
    """Reads entity tags, such as IOB's, as `chunk_evaluator` does.

    Among other tags, such as parts of speech, each token is a span of its tag, unless that is `O`.
    """

    def __init__(self, tags: Sequence[str], known: int | None = None) -> None:
        """The first `known` tags, by default all, decide whether they mark entities."""
        self.has_entities = chunk_arguments(tags[:known]) is not None
        parsed = [parse_tag(x) if self.has_entities else None for x in tags]
        types = [y.type if y else x for x, y in zip(tags, parsed, strict=True)]
        is_outside = [x == "O" or (x == "o" and self.has_entities) for x in tags]
        self.type_names = sorted({x for x, y in zip(types, is_outside, strict=True) if not y})
        ids = {name: number for number, name in enumerate(self.type_names)}
        self._types = np.where(is_outside, OUTSIDE, [ids.get(name, OUTSIDE) for name in types])
        self._opens = np.array([not tag or tag.position in "BS" for tag in parsed])
        self._closes = np.array([not tag or tag.position in "ES" for tag in parsed])

    def find(self, tags: Ints, offsets: Ints) -> Spans:
        """`offsets` says where each sentence starts, and where the last one stops."""
        is_edge = np.ones(len(tags) + 1, bool)
        is_edge[1:-1] = self._is_boundary(tags[:-1], tags[1:])
        is_edge[offsets] = True
        edges = np.flatnonzero(is_edge)
        types = self._types[tags[edges[:-1]]]
        kept = types != OUTSIDE
        return Spans(edges[:-1][kept], edges[1:][kept], types[kept])

    def probabilities(self, spans: Spans, scores: Floats, crf: Floats, offsets: Ints) -> Floats:
        """The total probability of all the tag sequences that have each span, with its very ends.

        `scores` is (tokens, tags), and `crf` the parameter of `crf_layer`. Tags that are
        independent of each other are log-probabilities under a `crf` of zeros.
        """
        is_first, is_last = np.zeros((2, len(scores)), bool)
        filled = np.flatnonzero(np.diff(offsets))
        is_first[offsets[filled]] = is_last[offsets[filled + 1] - 1] = True
        scores = scores.astype(np.float64)
        scores[is_first] += crf[0]
        scores[is_last] += crf[1]
        emissions, moves = _scaled_exp(scores, 1), _scaled_exp(crf[2:].astype(np.float64), None)
        forward, backward = _forward_backward(emissions, moves, offsets)

        tags = np.arange(len(moves))
        is_boundary = self._is_boundary(tags[:, None], tags)
        across, within = moves * is_boundary, moves * ~is_boundary
        starts, stops, types = spans
        # `mass` is the part of the forward variable whose paths have had the span so far.
        mass = np.where(is_first[starts, None], 1, forward[starts - 1] @ across)
        mass *= emissions[starts] * (self._types == types[:, None])
        for step, live in enumerate(_still_running(stops - starts)):
            if step:
                mass[live] = mass[live] @ within * emissions[starts[live] + step]
        after = np.minimum(stops, len(scores) - 1)
        endings = (emissions[after] * backward[after]) @ across.T
        endings[is_last[stops - 1]] = 1
        found: Floats = (mass * endings).sum(1).clip(0, 1)
        return found

    def _is_boundary(self, before: Ints, after: Ints) -> NDArray[np.bool_]:
        differ = self._types[before] != self._types[after]
        return np.asarray(differ | self._closes[before] | self._opens[after])


@lru_cache(maxsize=16)
def tag_scheme(tags: tuple[str, ...]) -> TagScheme:
    return TagScheme(tags)


def _scaled_exp(logs: Floats, axis: int | None) -> Floats:
    return np.asarray(np.exp(np.maximum(logs - logs.max(axis, keepdims=True), _MIN_LOG)))


def _still_running(lengths: Ints) -> list[Ints]:
    """For each step, the sequences that are longer than it."""
    order = np.argsort(-lengths, kind="stable")
    counts = len(lengths) - np.bincount(lengths).cumsum()[:-1]
    return [order[:count] for count in counts.tolist()]


def _forward_backward(emissions: Floats, moves: Floats, offsets: Ints) -> tuple[Floats, Floats]:
    """Rescales `emissions` in place, so that each forward variable, and all paths, sum to 1."""
    forward, backward = np.empty_like(emissions), np.ones_like(emissions)
    steps = [offsets[x] + step for step, x in enumerate(_still_running(np.diff(offsets)))]
    for step, tokens in enumerate(steps):
        reached = emissions[tokens] * (forward[tokens - 1] @ moves if step else 1)
        total = reached.sum(1, keepdims=True)
        forward[tokens] = reached / total
        emissions[tokens] /= total
    for tokens in reversed(steps[1:]):
        backward[tokens - 1] = (emissions[tokens] * backward[tokens]) @ moves.T
    return forward, backward
