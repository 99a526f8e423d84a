"""Feature encoders for numbers: standardized dense vectors, targets and sample weights."""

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
from paddlish.kernels.io.limits import FLOAT32_MAX
from paddlish.providers.columns import FieldError, Items, Key, Ragged, to_list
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
from paddlish.providers.features.quantiles import QuantileScaler, RowSample, fit_quantiles
from paddlish.providers.values.missing import marker_key
from paddlish.providers.values.numbers import (
    Floats,
    NumberFormat,
    infer_number_format,
    parse_number,
    parse_numbers,
    parse_plain_numbers,
)
from paddlish.providers.values.numerals import read_numeral
from paddlish.providers.values.vectors import has_lists, parse_vectors

_EXAMPLE_ROWS = 64


@dataclass(kw_only=True)
class Number(FeatureEncoder):
    """A dense vector of all its columns. A missing number is its column's mean or median."""

    scale: bool | str = True
    """True standardizes, and "quantile" scales by quantiles."""
    flag_missing: bool = False
    """Whether each number that training found missing is followed by a flag for that."""
    decimal: str | dict[Key, str] | None = None
    missing: list[str | float] = field(default_factory=list)

    multi_column = takes_matrix = True

    def __post_init__(self) -> None:
        check_by_column("decimal", self.decimal, ".,")
        if self.scale not in (True, False, "quantile"):
            raise ValueError(f"scale must be true, false or quantile, got {self.scale!r}")
        if self.is_target and (self.scale == "quantile" or self.flag_missing):
            raise ValueError("a target takes neither quantiles nor flag_missing")
        self._sample = RowSample() if self.scale == "quantile" else None
        self._markers = tuple(sorted({marker_key(str(x)) for x in self.missing}))
        self._widths: list[int] = []
        """While fitting, 0 for a column that has had no values."""
        self._learners: dict[int, FormatLearner[NumberFormat]] = {}
        self._examples: list[Floats] = []
        self._rows_seen = 0

    @property
    def type(self) -> InputType:
        return declare(len(self.mean) + len(self.flagged), self.sequence, DataType.Dense)

    @property
    def widths(self) -> list[int]:
        """How many features each column gives."""
        flags = np.bincount(self.flagged, minlength=len(self.mean))
        return list((np.add.reduceat(flags, self._starts()) + self._widths).tolist())

    @property
    def column_widths(self) -> list[int]:
        """How many numbers each column holds."""
        return self._widths

    @property
    def expected_unknown(self) -> list[float] | None:
        return self._missing_shares

    def unknown(self, columns: list[Ragged]) -> list[NDArray[np.bool_]]:
        is_missing = np.isnan(self._rows(columns))
        return list(np.logical_and.reduceat(is_missing, self._starts(), 1).T)

    @cached_property
    def _decimals(self) -> list[str | None]:
        return by_column("decimal", self.decimal, self.keys)

    @cached_property
    def formats(self) -> list[NumberFormat]:
        """Those that the options give, until `load_state` adds what was learnt."""
        known = {x: NumberFormat(x or ".", x == ".", missing=self._markers) for x in (None, *".,")}
        return [known[decimal] for decimal in self._decimals]

    @cached_property
    def _has_one_format(self) -> bool:
        return len(set(self.formats)) == 1

    def _starts(self) -> Any:
        widths = np.maximum(self._widths, 1)
        return np.cumsum(widths) - widths

    def partial_fit(self, columns: list[Ragged]) -> None:
        if not self._widths:
            self._widths, self._moments = [0] * len(self.keys), Moments(len(self.keys))
        if not self._row_count(columns):
            return
        rows = None
        if len(columns) < len(self.keys) and self._has_one_format and not self._learners:
            rows = self._plain_numbers(columns[0].items, 0)
        if rows is None:
            parts = [self._fit_column(*each) for each in enumerate(self._separate(columns))]
            rows = _side_by_side(parts)
        else:
            self._widths = [1] * len(self.keys)
        if self.is_target and not self._learners:
            self._require_all(rows)
        if self._rows_seen < _EXAMPLE_ROWS and rows.shape[1] == len(self.keys):
            self._examples.append(rows[:_EXAMPLE_ROWS].copy())
        self._rows_seen += len(rows)
        self._moments.add(rows)
        if self._sample:
            self._sample.add(rows)

    def _plain_numbers(self, items: Items, index: int) -> Floats | None:
        """None if there is a format to learn."""
        format = self.formats[index]
        values, others = parse_plain_numbers(items, format.decimal)
        if others:
            return None
        return parse_numbers(items, format) if format.sentinels else values

    def _fit_column(self, index: int, column: Ragged) -> Floats:
        """Its rows, with NaN for any value that a `FormatLearner` holds back."""
        with in_column(index):
            if self._is_vector(index, column):
                rows = self._vectors(index, column)
                if not self._widths[index] and rows.shape[1] > 1:
                    self._moments.insert(self._starts()[index], rows.shape[1] - 1)
                    if self._sample:
                        self._sample.insert(self._starts()[index], rows.shape[1] - 1)
                self._widths[index] = rows.shape[1]
                return rows if rows.size else np.full((len(rows), 1), np.nan)
            if learner := self._learners.get(index):
                values = learner.try_parse(column.items)
            else:
                values = self._plain_numbers(column.items, index)
            if values is None:
                values, self._widths[index] = self._learn(index, to_list(column.items)), 1
            elif not self._widths[index] and not np.isnan(values).all():
                self._widths[index] = 1
            return values.reshape(-1, 1)

    def _learn(self, index: int, cells: list[Any]) -> Floats:
        refuse_strays(cells, read_numeral, self._markers, "a number")
        if index not in self._learners:
            infer = partial(
                infer_number_format,
                decimal=self._decimals[index],
                missing=self._markers,
                is_target=self.is_target or not self.scale,
            )
            default = self.formats[index]
            self._learners[index] = FormatLearner(self.keys[index], infer, parse_numbers, default)
        values = self._learners[index].add([cell for cell in cells if isinstance(cell, str)])
        if values is not None:
            self._add_values(index, values)
        return parse_numbers(
            [None if isinstance(x, str) else x for x in cells], self.formats[index]
        )

    def _add_values(self, index: int, values: Floats) -> None:
        start = self._starts()[index]
        self._moments.add(values[:, None], slice(start, start + 1))
        if self._sample:
            self._sample.add(values, index)

    def fitted_state(self) -> dict[str, Any]:
        if not self._rows_seen:
            raise ValueError("it has no numbers")
        formats = {}
        for index, learner in self._learners.items():
            seen = [x for rows in self._examples for x in rows[:, index].tolist() if x == x]
            mark = self.formats[index].decimal
            format, values = learner.finish([f"{x:.15g}".replace(".", mark) for x in seen])
            self._add_values(index, values)
            formats[str(index)] = format_to_json(format)
        state = self._moments.to_json()
        shares = 1 - np.maximum.reduceat(self._moments.count, self._starts()) / self._rows_seen
        state["missing_shares"] = shares.round(4).tolist()
        if self.flag_missing:
            counts = self._moments.count
            state["flagged"] = np.flatnonzero((counts > 0) & (counts < self._rows_seen)).tolist()
        if self._sample:
            deviations = np.array(state["deviation"])
            deviations[state["constant"]] = np.inf
            features = self._sample.features(self._starts())
            state["quantiles"] = fit_quantiles(features, deviations.tolist())
        if max(self._widths) > 1:
            state["widths"] = [width or 1 for width in self._widths]
        return state | ({"formats": formats} if formats else {})

    def load_state(self, state: dict[str, Any]) -> None:
        self.mean, self.deviation = np.array([state["mean"], state["deviation"]], np.float64)
        if not self.is_target:  # Training has taught the model nothing about their other values.
            self.deviation[state.get("constant", [])] = np.inf
        self.quantiles = QuantileScaler(state["quantiles"]) if self._sample else None
        self.flagged = np.array(state.get("flagged", []), np.intp)
        self.order = np.r_[: len(self.mean), self.flagged].argsort(kind="stable")
        self._is_unchanged = not self.scale and not len(self.flagged)
        self._missing_shares = state.get("missing_shares")
        self._widths = state.get("widths") or [len(self.mean) // len(self.keys)] * len(self.keys)
        for index, saved in state.get("formats", {}).items():
            format, given = format_from_json(NumberFormat, saved), self._decimals[int(index)]
            if given and (given == "." or given != format.decimal):
                format = replace(format, decimal=given, is_grouped=True, is_guess=False)
            self.formats[int(index)] = format
        self._has_one_format = len(set(self.formats)) == 1
        self._is_plain = all(format.takes_plain_numbers for format in self.formats)

    def encode(self, columns: list[Ragged]) -> Column:
        items: Any = columns[0].items
        is_bare = len(columns) == 1 and self._is_unchanged and self._is_plain
        if is_bare and _needs_only_cast(items, self._row_count(columns), len(self.mean)):
            rows = items.astype(np.float32, "C").reshape(len(items), -1)
            return self._column(rows, columns[0])
        rows = self._rows(columns)
        if self.is_target:
            self._require_all(rows)
        with np.errstate(over="ignore"):
            return self._column(self._features(rows).astype(np.float32, order="C"), columns[0])

    def encode_fast(self, by_key: Mapping[Key, list[Any]]) -> Any:
        columns = list(map(by_key.__getitem__, self.keys))
        if self.sequence or self.is_target:
            raise ValueError("the fields need more care")
        is_bare = len(columns) == 1 and self._is_unchanged and self._is_plain
        if is_bare and type(columns[0][0]) is np.ndarray:
            return columns[0]
        try:
            if not self._is_plain:
                raise ValueError("the fields are not plain numbers")
            rows = np.array(columns, np.float64)
        except ValueError:
            if len(self.mean) > len(columns):
                raise
            pairs = zip(columns, self.formats, strict=True)
            rows = np.array([[parse_number(x, format) for x in cells] for cells, format in pairs])
        rows = rows.T if rows.ndim == 2 else rows.squeeze(0)
        if rows.shape[1:] != self.mean.shape:
            raise ValueError("a number is missing or spare")
        is_complete = _all_finite(rows)
        if not is_complete and (np.abs(rows) > FLOAT32_MAX).any():
            raise ValueError("a number is huge")
        return np.ascontiguousarray(self._features(rows, is_complete))

    def _features(self, rows: Floats, is_complete: bool = False) -> Floats:
        if self.quantiles:
            scaled = self.quantiles.scaled(rows)
        else:
            scaled = rows
            if not is_complete and (missing := np.isnan(rows)).any():
                scaled = np.where(missing, self.mean, rows)
            if self.scale:
                scaled = scaled - self.mean
                scaled /= self.deviation
        if not len(self.flagged):
            return scaled
        return np.concatenate([scaled, np.isnan(rows[:, self.flagged])], 1)[:, self.order]

    def _rows(self, columns: list[Ragged]) -> Floats:
        if not self._row_count(columns):
            return np.empty((0, len(self.mean)))
        if len(columns) < len(self.keys) == len(self.mean) and self._has_one_format:
            return parse_numbers(columns[0].items, self.formats[0])
        parts = []
        for index, column in enumerate(self._separate(columns)):
            with in_column(index):
                if self._is_vector(index, column):
                    parts.append(self._vectors(index, column))
                else:
                    parts.append(parse_numbers(column.items, self.formats[index]).reshape(-1, 1))
        return _side_by_side(parts)

    def _row_count(self, columns: list[Ragged]) -> int:
        return len(columns[0].items) if self.sequence else len(columns[0].offsets) - 1

    def _separate(self, columns: list[Ragged]) -> list[Ragged]:
        if len(columns) == len(self.keys):
            return columns
        matrix: Any = columns[0].items
        return [Ragged(items, columns[0].offsets) for items in matrix.T]

    def _is_vector(self, index: int, column: Ragged) -> bool:
        if self._widths[index] > 1 or (not self.sequence and not _is_flat(column)):
            return True
        return has_lists(column.items, None if self.sequence else self.separator)

    def _vectors(self, index: int, column: Ragged) -> Floats:
        cells = column.items if self.sequence or _is_flat(column) else column
        separator = None if self.sequence else self.separator
        return parse_vectors(cells, self.formats[index], separator, self._widths[index])

    def _require_all(self, rows: Floats) -> None:
        if (missing := np.isnan(rows)).any():
            row, at = np.argwhere(missing)[0]
            column = int(np.searchsorted(self._starts(), at, "right")) - 1
            raise FieldError(int(row), "the number is missing", column)


def _is_flat(column: Ragged) -> bool:
    """Whether each row has one item."""
    return len(column.items) == len(column.offsets) - 1 and bool(np.diff(column.offsets).all())


def _side_by_side(parts: list[Floats]) -> Floats:
    return np.concatenate([part.T for part in parts]).T if len(parts) > 1 else parts[0]


def _needs_only_cast(items: Items, count: int, width: int) -> bool:
    """Whether they are an array of rows that needs no more than a cast."""
    if not isinstance(items, np.ndarray) or not 0 < items.size == count * width:
        return False
    is_finite = items.dtype.kind in "biu" or (items.dtype.kind == "f" and _all_finite(items))
    return is_finite and len(items) == count


def _all_finite(values: NDArray[Any]) -> bool:
    """None is missing or huge."""
    return float(np.maximum.reduce(np.abs(values), None)) <= FLOAT32_MAX


@dataclass(kw_only=True)
class Target(Number):
    """The numbers that a regression should give."""

    scale: bool | str = False

    is_target = True

    def fitted_state(self) -> dict[str, Any]:
        return super().fitted_state() | {"bounds": self._moments.bounds.T.tolist()}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        mean, deviation = (self.mean, self.deviation) if self.scale else (0, 1)
        self.summary = {
            "mean": ((self.mean - mean) / deviation).tolist(),
            "deviation": (self.deviation / deviation).tolist(),
        }
        """Of the training data's encoded values, by column."""
        if "bounds" in state:
            self.summary["bounds"] = self._features(np.transpose(state["bounds"])).T.tolist()


@dataclass(kw_only=True)
class Weight(Number):
    """How much each row counts in training. Only their ratios matter, so the mean becomes 1."""

    scale: bool | str = False

    multi_column = takes_matrix = False

    def __post_init__(self) -> None:
        if self.scale or self.flag_missing or self.sequence:
            raise ValueError("a weight takes none of scale, flag_missing and sequence")
        super().__post_init__()

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self._is_unchanged = False

    def fitted_state(self) -> dict[str, Any]:
        state = super().fitted_state()
        if len(state["mean"]) > 1:
            raise ValueError("a row has one weight, and not a list")
        if not self._moments.bounds.max() > 0:
            raise ValueError("no weight is above zero")
        return state

    def _features(self, rows: Floats, is_complete: bool = False) -> Floats:
        check_weights(rows)
        scaled: Floats = rows / self.mean
        return scaled


def check_weights(weights: Floats) -> None:
    if (is_bad := ~(weights.ravel() >= 0)).any():
        weight = weights.flat[row := int(is_bad.argmax())]
        raise FieldError(
            row, f"the weight is {'missing, or no number' if np.isnan(weight) else 'negative'}"
        )
