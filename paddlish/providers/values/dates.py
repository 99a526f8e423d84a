"""Columns of dates and times: how one is written, and the time that each cell stands for."""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.messages import show
from paddlish.providers.columns import AmbiguousValue, FieldError, Items
from paddlish.providers.values.date_fields import (
    DAY,
    NOT_A_TIME,
    Fields,
    fields_of,
    has_date_shape,
    read_fields,
    to_time,
)
from paddlish.providers.values.date_layouts import Field
from paddlish.providers.values.missing import find_markers, is_missing, is_word, marker_key
from paddlish.providers.values.numbers import parse_plain_numbers

Times = NDArray[np.datetime64]

ORDERS = ("dmy", "mdy", "ymd")
EPOCH_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
"""In microseconds."""
_TIME_NAME = re.compile(
    r"(?i:time|date|epoch|unix|utc|created|updated|modified)|(?i:(?<![a-z])(ts|dt|day|at|on)$)|At$"
)
_YEAR = 365.2425 * DAY


@dataclass(frozen=True)
class DateFormat:
    order: str | None = None
    """That of day, month and year in a date such as 1/2/2024."""
    separators: str = "/-."
    """Those of the dates for which `order` holds."""
    first_year: int = 1969
    """The first of the hundred years that two digits can stand for, or 0 if they cannot."""
    zones: tuple[int, ...] = ()
    """Minutes ahead of UTC: the usual offset, and perhaps that of the year's other half.

    A time in another zone is converted if there is one, and refused if there are two.
    """
    epoch: str | None = None
    """The unit of a number, which counts from the start of 1970."""
    is_time_of_day: bool = False
    """Whether the column has times with no date. They fall on the first day of 1970."""
    missing: tuple[str, ...] = ()
    """Its own markers for a missing value."""


ISO = DateFormat()


def parse_dates(cells: Items, format: DateFormat = ISO) -> Times:
    """As datetime64[us], with NaT for any that is missing."""
    if isinstance(cells, np.ndarray) and cells.ndim > 1:
        raise FieldError(0, "got a list in place of a date.")
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
        times = cells.astype(f"{cells.dtype.kind}8[us]").view(np.int64)
    elif format.epoch and (numbers := _as_numbers(cells)) is not None:
        times = _from_numbers(numbers, format)
    else:
        times = _from_texts(as_texts(cells), format)
    if format.is_time_of_day:
        times = np.where(times == NOT_A_TIME, times, times % DAY)
    return times.view("M8[us]")


def parse_date(cell: Any, format: DateFormat) -> int:
    """`parse_dates` for one cell, in microseconds. ValueError for any that needs more care."""
    text = _as_text(cell)
    if format.epoch and text[:9].isdigit():
        time = float(text) * EPOCH_UNITS[format.epoch]
        if _is_recent(time) and text not in format.missing:
            return round(time)
    if is_missing(text, format.missing):
        return NOT_A_TIME
    fields = fields_of(text)
    if fields.separator and not (format.order and chr(fields.separator) in format.separators):
        raise ValueError("the order of day and month is not known")
    time, is_valid = to_time(fields, format.order or "dmy", format.first_year, format.zones)
    if (
        not is_valid
        or _lacks_local_time(fields, format)
        or (not fields.lengths[Field.YEAR] and not format.is_time_of_day)
    ):
        raise ValueError("it is no date")
    return int(time % DAY if format.is_time_of_day else time)


def as_texts(cells: Items) -> Any:
    """Text that stands for the same times, as `Strings` or a list."""
    if isinstance(cells, np.ndarray):
        cells = cells.tolist()
    if not isinstance(cells, list) or set(map(type, cells)) <= {str}:
        return cells
    return list(map(_as_text, cells))


def _as_text(cell: Any) -> str:
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _as_numbers(cells: Items) -> NDArray[np.float64] | None:
    try:
        numbers, others = parse_plain_numbers(cells)
    except FieldError:
        return None
    return None if others else numbers


def _is_recent(time: Any) -> Any:
    """From 1975 to 2100, where no two units of a number overlap."""
    return (time > 5 * _YEAR) & (time < 130 * _YEAR)


def _from_numbers(numbers: NDArray[np.float64], format: DateFormat) -> NDArray[np.int64]:
    """A number in another unit than the column's is taken as that if it cannot be the column's."""
    times = numbers * EPOCH_UNITS[format.epoch] if format.epoch else numbers * np.nan
    is_odd = ~((np.abs(times) > 0.2 * _YEAR) & (np.abs(times) < 8000 * _YEAR))
    for unit in EPOCH_UNITS.values():
        times = np.where(is_odd & _is_recent(numbers * unit), numbers * unit, times)
    is_absent = np.isnan(numbers) | np.isin(numbers, parse_plain_numbers([*format.missing])[0])
    if (is_bad := ~(np.abs(times) < 8000 * _YEAR) & ~is_absent).any():
        position = int(is_bad.argmax())
        raise FieldError(
            position,
            f"got {_as_text(float(numbers[position]))} in place of a date. If it counts from "
            f"1970, set the option epoch to its unit: {', '.join(EPOCH_UNITS)}.",
        )
    return np.where(is_absent, NOT_A_TIME, np.rint(times)).astype(np.int64)


def _from_texts(texts: Any, format: DateFormat) -> NDArray[np.int64]:
    fields = read_fields(texts)
    order = format.order or "dmy"
    known = list(format.separators.encode()) if format.order else []
    times, is_valid = to_time(fields, order, format.first_year, format.zones)
    if (is_unsettled := ~np.isin(fields.separator, [0, *known])).any():
        others = _times_in_own_order(texts, fields, is_unsettled, format)
        times, is_valid = np.where(is_unsettled, others, (times, is_valid))
        is_valid = is_valid.astype(bool)
    if (is_unknown := is_valid & _lacks_local_time(fields, format)).any():
        zones = " and ".join(
            f"{'-+'[x >= 0]}{abs(x) // 60:02}:{abs(x) % 60:02}" for x in format.zones
        )
        raise FieldError(
            position := int(is_unknown.argmax()),
            f"got {list(texts)[position]!r}, but training had times at {zones}, and only their "
            "time zone tells which of the two applies. Convert the column to that zone.",
        )
    if not format.is_time_of_day:
        is_valid &= fields.lengths[Field.YEAR] > 0
    if format.missing or not is_valid.all():
        suspects = np.flatnonzero(~is_valid | (not all(map(is_word, format.missing))))
        _mend(times, texts, suspects, is_valid, format)
    return np.asarray(times, np.int64)


def _lacks_local_time(fields: Fields, format: DateFormat) -> Any:
    """Two offsets do not say when summer time begins, so a third cannot be converted."""
    if len(format.zones) < 2:
        return False
    return (
        (fields.zone_sign != 0)
        & (fields.zone != format.zones[0])
        & (fields.zone != format.zones[1])
    )


def _times_in_own_order(texts: Any, fields: Fields, chosen: Any, format: DateFormat) -> Any:
    """For dates that are not spelt as the training data's, and so must settle their own order."""
    try:
        order = _infer_order(texts, fields, chosen)
    except AmbiguousValue as error:
        remedy = "as the training data does" if format.order else "set the option order"
        problem = f"{error.problem}. Write it as year-month-day, or {remedy}."
        raise FieldError(list(texts).index(error.value), problem) from None
    return to_time(fields, order or "dmy", format.first_year, format.zones)


def _mend(times: Any, texts: Any, suspects: Any, is_valid: Any, format: DateFormat) -> None:
    """Fills in the times of missing values and of numbers, and refuses what is left."""
    texts = list(texts)
    is_absent = np.array([is_missing(texts[x], format.missing) for x in suspects.tolist()], bool)
    times[suspects[is_absent]] = NOT_A_TIME
    left = suspects[~is_absent & ~is_valid[suspects]]
    numbers, others = parse_plain_numbers([texts[position] for position in left.tolist()])
    for index, text in others.items():
        expected = "a time of day" if format.is_time_of_day else "a date"
        if format.order and re.match(r"\s*\d\d?[-/.]\d", text):
            expected += f" in the order {format.order}"
        if not format.first_year:
            expected += ", with a year of four digits"
        raise FieldError(int(left[index]), f"got {show(text)} in place of {expected}.")
    try:
        times[left] = _from_numbers(numbers, format)
    except FieldError as error:
        error.position = int(left[error.position])
        raise


def infer_date_format(
    counts: Mapping[str, int], order: str | None = None, missing: Collection[str] = ()
) -> DateFormat | None:
    """How a column writes its dates, from how often it has each text. None if it has none.

    `order` and `missing` are what the user has said.
    """
    given = set(map(marker_key, missing))
    texts = [text for text in counts if not is_missing(text, given)]
    if not any(has_date_shape(text) for text in texts[:: len(texts) // 20 + 1]):
        return None
    fields = read_fields(texts)
    is_valid = np.any([to_time(fields, x)[1] for x in ([order] if order else ORDERS)], 0)
    dates = {texts[x]: counts[texts[x]] for x in np.flatnonzero(is_valid).tolist()}
    others = {text: counts[text] for text in texts if text not in dates}
    strays = [text for text in others if not is_word(text)]
    if not dates or (markers := find_markers(others, dates)) is None:
        return None
    if not _look_like_dates(fields, is_valid, list(dates), strays):
        return None
    if strays:
        problem = f"{show(strays[0])} is not a date, though nearly all its values are"
        raise AmbiguousValue(strays[0], problem, {"missing": strays[:5]})
    has_year = fields.lengths[Field.YEAR][is_valid] > 0
    format = DateFormat(
        order, is_time_of_day=not has_year.any(), missing=(*sorted(given | markers),)
    )
    if has_year.any() and not has_year.all():
        text = list(dates)[has_year.argmin()]
        raise AmbiguousValue(text, f"{show(text)} has no date, though other values do", {})
    if (is_numeric := is_valid & (fields.separator > 0)).any():
        separators = bytes(np.unique(fields.separator[is_numeric]).tolist()).decode()
        order = order or _infer_order(texts, fields, is_numeric)
        format = replace(format, order=order, separators=separators)
    zones = _usual_zones(fields.zone[is_valid & (fields.zone_sign != 0)])
    return replace(format, zones=zones, first_year=_first_year(fields, is_valid, order or "dmy"))


def _usual_zones(offsets: Any) -> tuple[int, ...]:
    counts = Counter(offsets.tolist())
    zones = sorted(counts, key=lambda zone: (-counts[zone], zone))
    has_summer_time = len(zones) == 2 and abs(zones[0] - zones[1]) == 60
    return tuple(zones[: 1 + has_summer_time])


def _look_like_dates(fields: Fields, is_valid: Any, dates: list[str], strays: list[str]) -> bool:
    """Codes and versions may have the shape of dates, and a few of them be valid."""
    if len(strays) > 0.1 * len(dates):
        return False
    if not fields.lengths[Field.YEAR].any():  # Times beyond the clock's are durations.
        return not (fields.is_known & ~is_valid).any()
    has_day = fields.lengths[Field.DAY][is_valid] > 0
    if all(text.strip().isdigit() for text in dates) or not has_day.any():
        years = fields.values[Field.YEAR][is_valid & (fields.lengths[Field.YEAR] == 4)]
        return not strays and bool(((years >= 1700) & (years <= 2200)).all())
    return not any(re.fullmatch(r"\d\.\d\.\d\d", text) for text in dates) or len(dates) > 25


def _infer_order(texts: Any, fields: Fields, chosen: Any) -> str | None:
    """That of the `chosen` dates, which are like 1/2/2024. None if it makes no difference."""
    readings = {order: to_time(fields, order) for order in ORDERS}
    chosen = chosen & np.any([is_valid for _, is_valid in readings.values()], 0)
    times = {
        order: x[chosen] for order, (x, is_valid) in readings.items() if is_valid[chosen].all()
    }
    positions = np.flatnonzero(chosen)
    options = {"order": list(times) or ["dmy", "mdy"]}
    if not times:
        first, second = (
            texts[int(positions[readings[x][1][chosen].argmin()])] for x in ("mdy", "dmy")
        )
        problem = f"{show(first)} and {show(second)} differ in the order of day and month"
        raise AmbiguousValue(second, problem, options)
    if "ymd" in times and len(times) > 1:
        # The year is last unless the first number changes as slowly as a year does.
        first, last = (len(np.unique(fields.values[x][chosen])) for x in (Field.DAY, Field.YEAR))
        if last >= 28 and first < 20:
            return "ymd"
        if first >= last:
            del times["ymd"]
    (order, reading), *rivals = times.items()
    for rival, other in rivals:
        if (differs := reading != other).any():
            at = int(differs.argmax())
            days = [np.datetime64(int(x[at]), "us").astype("M8[D]") for x in (reading, other)]
            text = texts[int(positions[at])]
            problem = f"{show(text)} could be {days[0]} ({order}) or {days[1]} ({rival})"
            raise AmbiguousValue(text, problem, {"order": list(times)})
    return None if rivals else order


def _first_year(fields: Fields, is_valid: Any, order: str) -> int:
    """Years of two digits are those of one unbroken period, such as births from 1935 to 2005."""
    is_short = is_valid & (fields.lengths[Field.YEAR] == 2)
    is_first = (fields.separator > 0) & (order == "ymd")
    years = np.where(is_first, fields.values[Field.DAY], fields.values[Field.YEAR])
    if not len(years := np.unique(years[is_short])):
        return ISO.first_year
    earliest = int(years[np.diff(years, prepend=years[-1] - 100).argmax()])
    is_last_century = earliest >= 30 or (earliest >= 10 and years[-1] >= 69)
    return min(1900 + earliest - 5, ISO.first_year) if is_last_century else ISO.first_year


def infer_epoch_format(name: str, minimum: float, maximum: float) -> DateFormat | None:
    """The format of a column of numbers that are times, such as 1700000000 or 20240131."""
    if 1.7e7 < minimum <= maximum < 2.2e7:
        if minimum % 1 == maximum % 1 == 0:
            return infer_date_format({str(int(minimum)): 1, str(int(maximum)): 1})
        return None
    # With no name to go by, only the years from 2005 to 2040 are unlikely to be anything else.
    first, last = (5, 130) if _TIME_NAME.search(name) else (35, 70)
    for epoch, unit in EPOCH_UNITS.items():
        if first * _YEAR < minimum * unit <= maximum * unit < last * _YEAR:
            return DateFormat(epoch=epoch, zones=(0,))
    return None
