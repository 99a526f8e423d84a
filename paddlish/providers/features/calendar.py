"""The parts of a time, and the features that each cycle of the calendar gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.providers.values.date_fields import DAY, MINUTE, calendar_date, days_in_month

Table = NDArray[np.float64]


def date_parts(times: NDArray[np.datetime64]) -> dict[str, Table]:
    """Plain numbers, with NaN for a missing time. `days` counts from 1970; Monday is 0."""
    days, rest = np.divmod(times.astype("M8[us]").view(np.int64), DAY)
    year, month, day = calendar_date(days)
    parts = {
        "days": days + rest / DAY,
        "year": year,
        "month": month,
        "day": day,
        "day_of_year": days - times.astype("M8[Y]").astype("M8[D]").view(np.int64) + 1,
        "weekday": _weekday(days),
        "hour": rest / (60 * MINUTE),
    }
    return {name: np.where(np.isnat(times), np.nan, part) for name, part in parts.items()}


def _weekday(days: Any) -> Any:
    return (days + 3) % 7


def cycle_bins(time: Any) -> dict[str, Any]:
    """Where a time, or each of an array, falls in each cycle."""
    days, rest = divmod(time, DAY)
    year, month, day = calendar_date(days)
    length = days_in_month(year, month)
    return {
        "day": rest // (15 * MINUTE),
        "week": _weekday(days),
        "month": day - 1 + (day == length) * (31 - length),
        "year": 4 * (month - 1) + 4 * (day - 1) // length,
    }


def _waves(bins: int, count: int) -> Table:
    angles = np.outer(np.arange(bins) * 2 * np.pi / bins, np.arange(1, count + 1))
    return np.hstack([np.sin(angles), np.cos(angles)])


def _weekdays() -> Table:
    return np.column_stack([np.eye(7), np.arange(7) >= 5])


def _days_of_month() -> Table:
    return np.column_stack([_waves(31, 1), np.linspace(-1, 1, 31), np.eye(31)[:, [0, -1]]])


class Cycle(NamedTuple):
    bins: int
    group: int
    """So many bins make an hour or a month, which training has either seen or not."""
    min_days: float
    """In a shorter span, a place in the cycle cannot be told from the trend."""
    features: Callable[[], Table]
    """A row for each bin."""

    def table(self, counts: NDArray[np.int64]) -> Table:
        """The features that vary in training, about their means, from its count for each bin.

        A bin that it never saw gives zeros, as does the added last row, for a missing time.
        """
        features = self.features()
        features = features[:, np.ptp(features[counts > 0], axis=0) > 1e-9]
        is_seen = counts.reshape(-1, self.group).any(1).repeat(self.group)
        centred = (features - counts @ features / counts.sum()) * is_seen[:, None]
        return np.pad(centred, ((0, 1), (0, 0)))


CYCLES = {
    "day": Cycle(96, 4, 0.9, lambda: _waves(96, 4)),
    "week": Cycle(7, 1, 6, _weekdays),
    "month": Cycle(31, 1, 58, _days_of_month),
    "year": Cycle(48, 4, 330, lambda: _waves(48, 4)),
}
