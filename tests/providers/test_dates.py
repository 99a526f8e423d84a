import random
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta, timezone
from email.utils import format_datetime

import numpy as np
import pytest

from paddlish.errors import DataError
from paddlish.providers.columns import AmbiguousValue, FieldError
from paddlish.providers.features import format_learner
from paddlish.providers.features.calendar import date_parts
from paddlish.providers.features.dates import Date
from paddlish.providers.values.dates import infer_date_format, infer_epoch_format, parse_dates
from tests.providers.encoding import encoded, fitted
from tests.providers.reading import trained


def random_times(step, first=datetime(2021, 1, 1), days=900):
    rng = random.Random(0)
    return [first + step * rng.randrange(timedelta(days) // step) for _ in range(300)]


def days_from(first, count):
    return [first + timedelta(n) for n in range(count)]


def in_zone(hours):
    return lambda x: x.replace(tzinfo=timezone(timedelta(hours=hours)))


def seconds(x):
    return x.replace(tzinfo=UTC).timestamp()


DAYS = [
    *["%Y-%m-%d", "%Y/%-m/%-d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%-m/%-d/%Y"],
    *["%d.%m.%y", "%m-%d-%y", "%y-%m-%d"],
    *["%d-%b-%y", "%B %-d, %Y", "%A, %-d %B %Y", "%d%b%Y", "%Y年%-m月%-d日", "%b. %d %Y"],
    datetime.date,
    lambda x: int(f"{x:%Y%m%d}"),
    lambda x: float(f"{x:%Y%m%d}"),
]
SECONDS = [
    *["%Y-%m-%dT%H:%M:%SZ", "%-m/%-d/%Y %-I:%M:%S %p", "%d.%m.%Y, %H:%M:%S", "%Y%m%dT%H%M%S"],
    *["%a %b %e %H:%M:%S %Y", "%a %b %d %H:%M:%S +0000 %Y", "%d/%b/%Y:%H:%M:%S -0700"],
    *["%Y-%m-%d %H:%M:%S UTC", "%Y%m%d%H%M%S", "%B %d, %Y at %I:%M:%S%p"],
    lambda x: format_datetime(in_zone(-5)(x)),
    in_zone(5.5),
    seconds,
    lambda x: str(int(seconds(x)) * 10**3),
    lambda x: int(seconds(x)) * 10**6,
    lambda x: int(seconds(x)) * 10**9,
]
FRACTIONS = [str, "%Y-%m-%d %H:%M:%S,%f", "%Y-%m-%dT%H:%M:%S.%f000+01", np.datetime64]


@pytest.mark.parametrize(
    ("step", "spelling"),
    [(timedelta(1), x) for x in DAYS]
    + [(timedelta(seconds=1), x) for x in SECONDS]
    + [(timedelta(microseconds=1), x) for x in FRACTIONS],
)
def test_every_spelling_gives_the_features_of_the_times(step, spelling, monkeypatch):
    monkeypatch.setattr(format_learner, "_ENOUGH_ROWS", 100)
    times = random_times(step)
    cells = [x.strftime(spelling) if isinstance(spelling, str) else spelling(x) for x in times]
    times[9], cells[9] = None, "" if isinstance(cells[0], str) else None
    array = np.array(times, "M8[us]")
    expected = encoded(fitted(Date, array), array)
    encoder = fitted(Date, cells, group=40)
    np.testing.assert_array_equal(encoder.times([encoder.split(cells)])[0], array)
    for same in (cells, array, times, list(map(str, array))):
        np.testing.assert_allclose(encoded(encoder, same), expected, atol=1e-6)


def test_the_calendar_is_pythons_over_centuries():
    days = [date(1600, 1, 1) + timedelta(n) for n in range(0, 300_000, 37)]
    times = parse_dates(list(map(str, days)))
    np.testing.assert_array_equal(times, np.array(days, "M8[us]"))
    parts = date_parts(np.append(times, np.datetime64("NaT")))
    found = np.array([parts[x] for x in ("year", "month", "day", "weekday", "day_of_year")]).T
    assert found[:-1].tolist() == [[*x.timetuple()[:3], *x.timetuple()[6:8]] for x in days]
    assert np.isnan(found[-1]).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-03", "2024-03-01"),
        ("Mar-24", "2024-03-01"),
        ("2024 Q3", "2024-07-01"),
        ("2021-W01", "2021-01-04"),
        ("2020-W01", "2019-12-30"),
        ("3rd of März 2024", "2024-03-03"),
        ("12:05 AM", "1970-01-01T00:05"),
        ("12 p.m.", "1970-01-01T12:00"),
        ("Tue Mar 05 2024 10:00:00 GMT+0100 (Central European Time)", "2024-03-05T10:00"),
    ],
)
def test_partial_and_rare_spellings(text, expected):
    assert parse_dates([text], infer_date_format({text: 1})) == np.datetime64(expected)


@pytest.mark.parametrize(
    "texts",
    [
        ["2011-12", "2012-13"],
        ["1.2.10", "1.3.11"],
        ["20240131", "20245555"],
        ["38:31", *(f"1:{n:02}" for n in range(60))],
        ["2024", "1.5", "May"],
        ["2023-02-29"],
    ],
)
def test_codes_and_durations_are_not_dates(texts):
    assert infer_date_format(Counter(texts)) is None


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/01/2024", "01/02/2024"], r"'01/02/2024' could be 2024-02-01 \(dmy\) or 2024-01-02"),
        (["13/01/2024", "01/13/2024"], "differ in the order"),
        ([*map(str, days_from(date(2024, 1, 1), 30)), "2024-02-30"], "'2024-02-30' is not a date"),
        (["2024-01-01", "10:00"], "'10:00' has no date"),
    ],
)
def test_what_the_column_cannot_settle_is_named(texts, message):
    with pytest.raises(AmbiguousValue, match=message):
        infer_date_format(Counter(texts))


def test_the_order_comes_from_late_rows_or_from_the_option(tmp_path, monkeypatch):
    monkeypatch.setattr(format_learner, "_ENOUGH_ROWS", 4)
    early = ["01/02/2024"] * 50
    for encoder in (
        fitted(Date, [*early, "01/13/2024"], group=3),
        fitted(Date, early, order="mdy"),
    ):
        assert encoder.times([encoder.split(early[:1])])[0] == np.datetime64("2024-01-02")
    with pytest.raises(DataError, match=r"column 'day': '01/02/2024' .* order to 'dmy' or 'mdy'"):
        trained(tmp_path, "csv", "day,x\n01/02/2024,1\n", slots={"day": "date"})


@pytest.mark.parametrize(
    ("training", "given", "message"),
    [
        (["2024-01-31"], "1/2/2024", "could be 2024-02-01"),
        (["01/01/2023", "01/01/2024"], "01/02/2024", "could be 2024-02-01"),
        (["31.01.2024"], "1/2/2024", "could be 2024-02-01"),
        (["31/01/2024"], "01/31/2024", "in the order dmy"),
        (["1900-01-01", "2024-01-31"], "31/01/10", "four digits"),
        (["2024-01-31"], "10:30", "in place of a date"),
        (["2024-01-31"], 45321, "got 45321 in place of a date"),
        (["2024-01-31"], "soon", "'soon' in place of a date"),
    ],
)
def test_input_that_could_be_misread_is_refused(training, given, message):
    encoder = fitted(Date, training)
    with pytest.raises(FieldError, match=message) as error:
        encoder.encode([encoder.split([training[0], given])])
    assert error.value.position == 1
    with pytest.raises(ValueError):  # noqa: PT011
        encoder.encode_fast({"a": [given]})


@pytest.mark.parametrize(
    ("training", "given", "expected"),
    [
        (["2024-01-31"], ["1/2/24", "1/13/24"], "2024-01-02"),
        (["1940-05-01", "2004-05-01"], ["5/13/55"], "1955-05-13"),
        (["13/05/40", "13/05/75", "13/05/04"], ["13/05/24"], "2024-05-13"),
        (["13/05/40", "13/05/75", "13/05/04"], ["13/05/41"], "1941-05-13"),
        (["2024-01-31T10:00+09:00"], ["2024-01-31T23:00Z"], "2024-02-01T08:00"),
        (
            ["2024-01-31T10:00+01:00", "2024-07-31T10:00+02:00"],
            ["2024-08-01T09:00+02"],
            "2024-08-01T09",
        ),
        ([1_700_000_000_000], [1_700_000_000], "2023-11-14T22:13:20"),
        (["2024-01-31"], [1_700_000_000], "2023-11-14T22:13:20"),
        ([time(9), time(17)], ["2024-01-31 1:30 PM"], "1970-01-01T13:30"),
    ],
)
def test_input_in_another_spelling(training, given, expected):
    encoder = fitted(Date, training)
    assert encoder.times([encoder.split(given)])[0][0] == np.datetime64(expected)
    encoded(encoder, given)


def test_a_given_order_holds_for_the_spelling_that_training_has():
    encoder = fitted(Date, ["01.02.2024"], order="dmy")
    assert encoder.times([encoder.split(["02.01.24"])])[0] == np.datetime64("2024-01-02")
    with pytest.raises(FieldError, match="or as the training data does"):
        encoded(encoder, ["2/1/2024"])


def test_numbers_are_times_by_their_name_and_range():
    assert infer_epoch_format("x", 1.7e12, 1.71e12).epoch == "ms"
    assert infer_epoch_format("created_at", 3e8, 1.7e9).epoch == "s"
    assert infer_epoch_format("x", 20240101, 20241231)
    assert not infer_epoch_format("revenue", 3e8, 1.7e9)
    assert not infer_epoch_format("time", 0, 1000)


def test_a_later_date_is_like_the_last_week_of_training():
    days = days_from(date(2024, 1, 1), 300)
    encoder = fitted(Date, days)
    features = encoded(encoder, [date(2024, 10, 21), date(2024, 12, 21), date(2031, 6, 21)])
    assert features[1].tolist() == features[2].tolist()
    assert features[1, 0] == encoded(encoder, days)[:, 0].max()
    assert features[0, 1:].tolist() != features[1, 1:].tolist()


def test_seasons_count_where_training_has_seen_them():
    summers = [day for year in (2021, 2022, 2023) for day in days_from(date(year, 6, 1), 90)]
    season = encoded(fitted(Date, summers), ["2022-07-05", "2030-07-05", "2030-01-05"])[:, -8:]
    assert season[0].tolist() == season[1].tolist()
    assert season[0].any()
    assert not season[2].any()


@pytest.mark.parametrize(
    ("cells", "width"),
    [
        ([1_700_000_000_000 + 100 * n for n in range(3000)], 1),
        (days_from(date(2024, 1, 1), 30), 1 + 8),
        ([f"{2020 + n // 12}-{n % 12 + 1:02}" for n in range(36)], 1 + 8),
        (["9:00", "10:30", "17:15"], 1 + 8),
        (random_times(timedelta(minutes=1)), 1 + 8 + 8 + 5 + 8),
        (["", ""], 1),
    ],
)
def test_only_the_cycles_that_training_covers_give_features(cells, width):
    features = encoded(fitted(Date, cells), cells)
    assert features.shape[1] == width
    np.testing.assert_allclose(features.mean(0), 0, atol=1e-5)


def test_a_missing_date_is_the_average_with_a_flag():
    cells = [*map(str, days_from(date(2024, 1, 1), 30)), "TBD"]
    encoder = fitted(Date, cells, cells[:1] + cells[:-1])
    assert encoder.widths == [10, 9]
    assert encoded(encoder, ["tbd"], ["NaT"]).tolist() == [[0] * 9 + [1] + [0] * 9]
