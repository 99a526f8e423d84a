"""Warns of a column whose values are mostly unknown or missing, as if it were the wrong one."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paddlish.inference.inputs import RawInput
from paddlish.messages import show
from paddlish.providers.columns import Key, Rows, take, to_list
from paddlish.providers.features.encoder import FeatureEncoder

log = logging.getLogger("paddlish")

MIN_ROWS = 3
"""Fewer could never be more than chance."""
_GROUP_ROWS, _MAX_GROUP_ROWS = 40, 128
"""Rows are checked in groups, which are samples of larger batches."""
_MAX_GAP = 1000
"""The rows that may go by unchecked between groups."""
_PIPE_MEMORY = 400
"""The checked rows after which a pipe's counts are halved, so that a late change shows."""
_MIN_EXPECTED, _MAX_EXPECTED = 0.05, 0.6
_CHANCE = 1e-3
_MAX_WARNINGS = 5


@dataclass
class _Tally:
    expected: float
    unknown: float = 0
    total: float = 0
    example: Any = None

    def is_alarming(self, rows: float) -> bool:
        """Mostly unknown, and far more so than training foretold, by Chernoff's bound."""
        share, usual = self.unknown / (self.total or 1), max(self.expected, _MIN_EXPECTED)
        if share <= (1 + self.expected) / 2 or usual > _MAX_EXPECTED:
            return False
        pairs = (share, usual), (1 - share, 1 - usual)
        divergence = sum(p * math.log(p / q) for p, q in pairs if p)
        return min(rows, self.total) * divergence > -math.log(_CHANCE)


class UnknownValues:
    """Checks a sample of one input's rows. A pipe is judged as it goes, and a file at its end."""

    def __init__(
        self,
        source: RawInput,
        encoders: Sequence[FeatureEncoder],
        reported: set[Key],
        is_pipe: bool,
    ) -> None:
        """`reported` has the columns that need no second warning, and gains any new ones."""
        self._source, self._reported, self._is_pipe = source, reported, is_pipe
        self._encoders = [encoder for encoder in encoders if encoder.expected_unknown]
        self._tallies: dict[Key, _Tally] = {}
        self._pending: dict[Key, list[Any]] = {}
        self._waiting = self._passed = self._resume_at = 0
        self._checked = 0.0

    def observe(self, rows: Rows) -> None:
        count = len(rows.lines)
        self._passed += count
        if self._passed < self._resume_at or not self._encoders:
            return
        chosen: Sequence[int] = range(count)
        if count > _MAX_GROUP_ROWS:  # An even stride could fall in step with the data.
            chosen = np.random.default_rng(self._passed).choice(count, _MAX_GROUP_ROWS).tolist()
        for key, values in self._source.values(rows, chosen).items():
            self._pending.setdefault(key, []).extend(values)
        self._waiting += len(chosen)
        if self._waiting >= _GROUP_ROWS:
            self._count_pending()
            self._resume_at = self._passed + min(self._passed // 4, _MAX_GAP)
            if self._is_pipe:
                self._report()

    def finish(self) -> None:
        if self._checked + self._waiting >= MIN_ROWS:
            self._count_pending()
            self._report()

    def _count_pending(self) -> None:
        decay = 0.5 if self._is_pipe and self._checked > _PIPE_MEMORY else 1
        for tally in self._tallies.values():
            tally.unknown, tally.total = tally.unknown * decay, tally.total * decay
        owners: dict[Key, FeatureEncoder] = {}
        for encoder in self._encoders if self._waiting else ():
            columns = [encoder.split(self._pending[key]) for key in encoder.keys]
            masks, shares = encoder.unknown(columns), encoder.expected_unknown or ()
            for key, column, mask, share in zip(encoder.keys, columns, masks, shares, strict=False):
                if owners.setdefault(key, encoder) is not encoder:
                    continue
                tally = self._tallies.setdefault(key, _Tally(share))
                tally.total += len(mask)
                if unknown := np.count_nonzero(mask):
                    tally.unknown += unknown
                    tally.example = to_list(take(column.items, [mask.argmax()]))[0]
        self._checked = self._checked * decay + self._waiting
        self._pending, self._waiting = {}, 0

    def _report(self) -> None:
        alarming = {
            key: tally
            for key, tally in self._tallies.items()
            if key not in self._reported and tally.is_alarming(self._checked)
        }
        self._reported.update(alarming)
        for key, tally in list(alarming.items())[:_MAX_WARNINGS]:
            log.warning(
                "%s, column %r: about %.0f%% of the values, such as %s, are missing or were not "
                "in the training data, so the answers may be poor.",
                *(self._source.name, key, 100 * tally.unknown / tally.total, show(tally.example)),
            )
        if others := list(alarming)[_MAX_WARNINGS:]:
            log.warning("The same holds for %d more columns: %s", len(others), show(others))
