"""The feature encoder for dates and times."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.caching import cached_property
from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.providers.columns import FieldError, Items, Key, Ragged
from paddlish.providers.features.calendar import CYCLES, cycle_bins
from paddlish.providers.features.encoder import FeatureEncoder, in_column
from paddlish.providers.features.format_learner import (
    FormatLearner,
    by_column,
    check_by_column,
    format_from_json,
    format_to_json,
    refuse_strays,
)
from paddlish.providers.features.moments import Moments
from paddlish.providers.values.date_fields import DAY, NOT_A_TIME, calendar_date, has_date_shape
from paddlish.providers.values.dates import (
    EPOCH_UNITS,
    ORDERS,
    DateFormat,
    Times,
    as_texts,
    infer_date_format,
    infer_epoch_format,
    parse_date,
    parse_dates,
)
from paddlish.providers.values.missing import find_markers, is_missing, marker_key
from paddlish.providers.values.numbers import parse_plain_numbers


@dataclass(kw_only=True)
class Date(FeatureEncoder):
    """A dense vector with the trend and the calendar features of each of its columns."""

    order: str | dict[Key, str] | None = None
    epoch: str | dict[Key, str] | None = None
    missing: list[str | float] = field(default_factory=list)

    multi_column = True

    def __post_init__(self) -> None:
        check_by_column("order", self.order, ORDERS)
        check_by_column("epoch", self.epoch, EPOCH_UNITS)

    @property
    def type(self) -> InputType:
        return declare(sum(self.widths), self.sequence, DataType.Dense)

    @property
    def widths(self) -> list[int]:
        """How many features each column gives."""
        return [each.width for each in self.features]

    @property
    def expected_unknown(self) -> list[float] | None:
        return [each.missing_share for each in self.features]

    def unknown(self, columns: list[Ragged]) -> list[NDArray[np.bool_]]:
        return list(map(np.isnat, self.times(columns)))

    @cached_property
    def _statistics(self) -> list["_Statistics"]:
        missing = tuple(sorted({marker_key(str(x)) for x in self.missing}))
        orders = by_column("order", self.order, self.keys)
        epochs = by_column("epoch", self.epoch, self.keys)
        return [
            _Statistics(key, DateFormat(order, epoch=epoch, missing=missing))
            for key, order, epoch in zip(self.keys, orders, epochs, strict=True)
        ]

    def partial_fit(self, columns: list[Ragged]) -> None:
        for index, column in enumerate(columns):
            with in_column(index):
                self._statistics[index].add(self._cells(column))

    def fitted_state(self) -> dict[str, Any]:
        return {"columns": [each.to_json() for each in self._statistics]}

    def load_state(self, state: dict[str, Any]) -> None:
        self.features = list(map(DateFeatures, state["columns"]))

    def times(self, columns: list[Ragged]) -> list[Times]:
        """What each column's cells stand for."""
        times = []
        for index, column in enumerate(columns):
            with in_column(index):
                times.append(parse_dates(self._cells(column), self.features[index].format))
        return times

    def encode(self, columns: list[Ragged]) -> Column:
        pairs = zip(self.features, self.times(columns), strict=True)
        parts = [features.of_times(times.view(np.int64)) for features, times in pairs]
        return self._column(np.concatenate(parts, 1, dtype=np.float32), columns[0])

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        columns = list(map(by_key.__getitem__, self.keys))
        if self.sequence or len(columns[0]) > 16:
            raise ValueError("the fields are read sooner as columns")
        rows: list[list[float]] = [[] for _ in columns[0]]
        for features, cells in zip(self.features, columns, strict=True):
            for row, cell in zip(rows, cells, strict=True):
                row += features.of_time(parse_date(cell, features.format))
        return np.array(rows)

    def _cells(self, column: Ragged) -> Items:
        if not self.sequence and (is_list := np.diff(column.offsets) != 1).any():
            position = int(column.offsets[is_list.argmax()])
            raise FieldError(position, "got a list in place of a date.")
        return column.items


class _Statistics:
    """What fitting gathers about one column."""

    def __init__(self, key: Key, given: DateFormat) -> None:
        self._given = given
        self._learner = FormatLearner(key, partial(_infer_format, given), parse_dates, given)
        self._rows, self._days = 0, Moments(1)
        self._ends: list[int] = []
        self._counts = {name: np.zeros(x.bins, np.int64) for name, x in CYCLES.items()}

    def add(self, cells: Items) -> None:
        self._rows += len(cells)
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
            self._add_times(parse_dates(cells))
        elif (times := self._learner.try_parse(cells)) is not None:
            self._add_times(times)
        else:
            texts = list(as_texts(cells))
            refuse_strays(texts, _could_be_date, self._given.missing, "a date")
            if (times := self._learner.add(texts)) is not None:
                self._add_times(times)

    def _add_times(self, times: Times) -> None:
        if len(known := times[~np.isnat(times)].view(np.int64)):
            ends = [*self._ends, int(known.min()), int(known.max())]
            self._ends = [min(ends), max(ends)]
            self._days.add(known[:, None] / DAY)
            for name, bins in cycle_bins(known).items():
                self._counts[name] += np.bincount(bins, minlength=CYCLES[name].bins)

    def to_json(self) -> dict[str, Any]:
        format, times = self._learner.finish()
        self._add_times(times)
        first, last = self._ends or (0, 0)
        span = (last - first) / DAY
        cycles = {
            name: counts
            for name, counts in self._counts.items()
            if np.count_nonzero(counts) > 1
            and (span >= CYCLES[name].min_days or (format.is_time_of_day and name == "day"))
        }
        if "month" not in cycles and span >= CYCLES["month"].min_days:
            cycles.pop("week", None)  # In monthly data, the weekday is chance.
        days = self._days.to_json()
        return {
            "format": format_to_json(_with_century(format, first, last)),
            "range": [first, last],
            "mean": days["mean"][0],
            "deviation": days["deviation"][0],
            "missing_share": 1 - self._days.count[0] / max(self._rows, 1),
            "cycles": {name: counts.tolist() for name, counts in cycles.items()},
        }


def _could_be_date(text: str) -> bool:
    return has_date_shape(text) or not parse_plain_numbers([text])[1]


def _infer_format(given: DateFormat, counts: Mapping[str, int]) -> DateFormat | None:
    """The column is known to hold times, so any numbers in it count from 1970."""
    if not given.epoch and (format := infer_date_format(counts, given.order, given.missing)):
        return format
    texts = [text for text in counts if not is_missing(text, given.missing)]
    numbers, others = parse_plain_numbers(texts)
    if np.isnan(numbers).all():
        return None
    middle = float(np.nanmedian(numbers))
    if not (
        epoch := given.epoch or getattr(infer_epoch_format("time", middle, middle), "epoch", None)
    ):
        return None
    markers = find_markers({x: counts[x] for x in others.values()}, counts) or ()
    return replace(given, epoch=epoch, zones=(0,), missing=(*given.missing, *sorted(markers)))


def _with_century(format: DateFormat, first: int, last: int) -> DateFormat:
    """So that a spreadsheet's `55` is 1955 in a column of births, and 2055 in one of loans."""
    earliest, latest = (calendar_date(time // DAY)[0] for time in (first, last))
    if format.first_year <= earliest and latest < format.first_year + 100:
        return format
    return replace(format, first_year=max(earliest - 5, latest - 99) * (latest - earliest < 100))


class DateFeatures:
    """One column's: the trend, those of its cycles, and a flag if training had missing times.

    The trend stays within the range of training, so that a later date is like its last.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        self.format = format_from_json(DateFormat, state["format"])
        self.missing_share: float = state["missing_share"]
        self.first, self.last = state["range"]
        self.mean, self.deviation = state["mean"], state["deviation"]
        self.tables = {x: CYCLES[x].table(np.array(n)) for x, n in state["cycles"].items()}
        self._rows = {name: table.tolist() for name, table in self.tables.items()}
        self.has_flag = bool(0 < self.missing_share < 1)
        self.width = 1 + sum(table.shape[1] for table in self.tables.values()) + self.has_flag

    def of_times(self, times: NDArray[np.int64]) -> NDArray[np.float64]:
        is_absent = times == NOT_A_TIME
        trend = np.where(is_absent, 0, self._trend(times.clip(self.first, self.last)))
        bins = cycle_bins(times)
        parts = [x.take(np.where(is_absent, -1, bins[name]), 0) for name, x in self.tables.items()]
        return np.column_stack([trend, *parts, *[is_absent] * self.has_flag])

    def of_time(self, time: int) -> list[float]:
        if time == NOT_A_TIME:
            return [0.0] * (self.width - self.has_flag) + [1.0] * self.has_flag
        row, bins = [self._trend(min(max(time, self.first), self.last))], cycle_bins(time)
        for name, rows in self._rows.items():
            row += rows[bins[name]]
        return row + [0.0] * self.has_flag

    def _trend(self, time: Any) -> Any:
        return (time / DAY - self.mean) / self.deviation
