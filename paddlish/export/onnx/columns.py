"""A provider's encoders as ONNX nodes, so that the graph takes a table's own columns.

Numbers are scaled in float64, as the provider scales them: a huge mean can hide a small spread.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from paddlish.errors import ConfigError
from paddlish.export.onnx.builder import INT, Tensor
from paddlish.export.onnx.derived_slots import ML_DOMAIN
from paddlish.export.onnx.translation import Translation
from paddlish.providers.columns import Key
from paddlish.providers.features.calendar import cycle_bins
from paddlish.providers.features.category import Category
from paddlish.providers.features.dates import Date, DateFeatures
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.numeric import Number
from paddlish.providers.features.quantiles import LIMIT, QuantileScaler
from paddlish.providers.values.date_fields import DAY

DOUBLE, STRING = TensorProto.DOUBLE, TensorProto.STRING
_DAYS_FROM_YEAR_0 = 719_468
"""From the first of March of that year to 1970."""
_DAYS_IN_400_YEARS = 146_097


def takes_columns(encoder: FeatureEncoder) -> bool:
    if type(encoder) is Category:
        return not (encoder.hash or encoder.sequence or encoder.are_tokens)
    return isinstance(encoder, Number | Date) and not encoder.sequence


def input_name(key: Key) -> str:
    return f"column.{key}"


def add_columns(g: Translation, encoders: Mapping[str, Any]) -> list[ValueInfoProto]:
    """Computes each of these slots under its own name. Returns the inputs that they read."""
    inputs: dict[str, ValueInfoProto] = {}
    for slot, encoder in encoders.items():
        g.prefix, names = slot, list(map(input_name, encoder.keys))
        widths = encoder.column_widths if isinstance(encoder, Number) else [1] * len(names)
        for name, width in zip(names, widths, strict=True):
            kind = STRING if isinstance(encoder, Category) else DOUBLE
            info = helper.make_tensor_value_info(name, kind, ["batch", *[width] * (width > 1)])
            if inputs.setdefault(name, info) != info:
                raise ConfigError(f"{name} is read both as a number and as a category")
        if isinstance(encoder, Category):
            found = _categories(g, encoder, names)
        else:
            columns = [g.Reshape(x, [-1, width]) for x, width in zip(names, widths, strict=True)]
            encode = _numbers if isinstance(encoder, Number) else _dates
            found = {"": g.to_float(encode(g, encoder, columns))}
        g.define_slot(slot, found)
    return list(inputs.values())


def _categories(g: Translation, encoder: Category, names: Sequence[str]) -> dict[str, Tensor]:
    ids = [
        g.LabelEncoder(
            name,
            domain=ML_DOMAIN,
            keys_strings=list(spellings),
            values_int64s=[start + id for id in spellings.values()],
            default_int64=start,
        )
        for name, (start, spellings) in zip(names, encoder.spellings(), strict=True)
    ]
    if len(ids) == 1:
        return {"": ids[0]}
    joint = g.Reshape(g.Concat(*(g.Unsqueeze(x, [1]) for x in ids), axis=1), [-1])
    return {"": joint, ".lengths": g.Expand([len(ids)], g.height(ids[0]))}


def _numbers(g: Translation, encoder: Number, columns: list[Tensor]) -> Tensor:
    def without_markers() -> Iterator[Tensor]:
        for x, format in zip(columns, encoder.formats, strict=True):
            for marker in format.sentinels:
                x = g.Where(g.Equal(x, g.double(marker)), g.double(np.nan), x)
            yield x

    x = g.Concat(*without_markers(), axis=1)
    is_missing = g.Or(g.IsNaN(x), g.IsInf(x))
    if encoder.quantiles:
        scaled = _by_quantiles(g, encoder.quantiles, x, is_missing)
    else:
        scaled = g.Where(is_missing, mean := g.double(encoder.mean), x)
        scaled = (
            g.Div(g.Sub(scaled, mean), g.double(encoder.deviation)) if encoder.scale else scaled
        )
    if not len(encoder.flagged):
        return scaled
    flags = g.Gather(g.Cast(is_missing, to=DOUBLE), encoder.flagged, axis=1)
    return g.Gather(g.Concat(scaled, flags, axis=1), encoder.order, axis=1)


def _by_quantiles(g: Translation, scaler: QuantileScaler, x: Tensor, is_missing: Tensor) -> Tensor:
    """The interpolation is a sum of ramps. Runtimes have no Asinh in float64."""
    z = g.Div(g.Sub(x, g.double(scaler.medians)), g.double(scaler.spreads))
    z = g.Where(is_missing, g.double(0), z)
    size = g.Min(g.Abs(z), g.double(np.sinh(LIMIT)))
    places = g.Log(g.Add(size, g.Sqrt(g.Add(g.Mul(size, size), g.double(1)))))
    places = g.Unsqueeze(g.Mul(g.Sign(z), places), [2])
    knots, values = scaler.curves()
    lengths = np.diff(knots)
    slopes = np.diff(values) / np.where(lengths, lengths, 1)
    ramps = g.Min(g.Max(g.Sub(places, g.double(knots[:, :-1])), g.double(0)), g.double(lengths))
    rise = g.ReduceSum(g.Mul(ramps, g.double(slopes)), [2], keepdims=0)
    return g.Add(rise, g.double(values[:, 0]))


def _dates(g: Translation, encoder: Date, columns: list[Tensor]) -> Tensor:
    pairs = zip(encoder.features, columns, strict=True)
    return g.Concat(
        *(x for features, seconds in pairs for x in _date(g, features, seconds)), axis=1
    )


def _date(g: Translation, features: DateFeatures, seconds: Tensor) -> Iterator[Tensor]:
    is_missing, day = g.IsNaN(seconds), 24 * 60 * 60
    seconds = g.Where(is_missing, g.double(0), seconds)
    days = g.Div(seconds, g.double(day))
    within = g.Min(g.Max(days, g.double(features.first / DAY)), g.double(features.last / DAY))
    trend = g.Div(g.Sub(within, g.double(features.mean)), g.double(features.deviation))
    yield g.Where(is_missing, g.double(0), trend)

    whole = g.Cast(seconds, to=INT)
    whole = g.Sub(whole, g.Cast(g.Less(seconds, g.Cast(whole, to=DOUBLE)), to=INT))
    rest = g.Mod(whole, day)
    days = g.Div(g.Sub(whole, rest), day)
    # The bins of a year from March that ends in a short February, and then of one with a long.
    starts = np.array(["2001-03-01", "2003-03-01"], "M8[D]").view(np.int64)
    by_day = cycle_bins((starts[:, None] + np.arange(366)).ravel() * DAY)
    place = _day_from_march(g, days)
    bins = {"day": g.Div(rest, 15 * 60), "week": g.Mod(g.Add(days, 3), 7)}
    bins |= {name: g.Gather(by_day[name], place) for name in ("month", "year")}
    for name, table in features.tables.items():
        yield g.Gather(g.double(table), g.Reshape(g.Where(is_missing, -1, bins[name]), [-1]))
    if features.has_flag:
        yield g.Cast(is_missing, to=DOUBLE)


def _day_from_march(g: Translation, days: Tensor) -> Tensor:
    """The day of a year that starts in March, plus 366 if it ends with a leap day."""
    day = g.Mod(g.Add(days, _DAYS_FROM_YEAR_0), _DAYS_IN_400_YEARS)
    leap_days = g.Add(g.Sub(g.Div(day, 1460), g.Div(day, 36_524)), g.Div(day, 146_096))
    year = g.Div(g.Sub(day, leap_days), 365)
    firsts = np.arange(np.datetime64("2000-03"), np.datetime64("2400-04"), 12).astype("M8[D]")
    offsets = (firsts - firsts[0]).view(np.int64)
    return g.Sub(day, g.Gather(offsets[:-1] - 366 * (np.diff(offsets) == 366), year))
