import datetime
import decimal
import random
from collections import Counter

import numpy as np
import pytest

from paddlish.errors import DataError
from paddlish.providers.columns import AmbiguousValue, FieldError, Ragged, to_ragged
from paddlish.providers.features import format_learner
from paddlish.providers.features.ids import Sparse
from paddlish.providers.features.numeric import Number, Target
from paddlish.providers.values.lists import infer_list_format, split_list
from paddlish.providers.values.numbers import infer_number_format, parse_numbers
from tests.providers.encoding import encoded, fitted
from tests.providers.reading import read, trained

NAN = np.nan
MANY = [str(n) for n in range(40)]


def swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "plain": repr,
    "grouped": "{:,.2f}".format,
    "dollars": lambda x: f"{'-' * (x < 0)}${abs(x):,.2f}",
    "accounting": lambda x: f"(${-x:,.2f})" if x < 0 else f" $ {x:,.2f} ",
    "german": lambda x: swapped(f"{x:,.2f}") + " €",
    "comma": lambda x: swapped(repr(x)),
    "french": lambda x: swapped(f"{x:,.2f}").replace(".", "\u202f") + " EUR",
    "swiss": lambda x: "CHF " + f"{x:,.2f}".replace(",", "'"),
    "unit": "{} kg".format,
    "percent": "{}%".format,
    "minus sign": lambda x: repr(x).replace("-", "\u2212"),
    "trailing minus": lambda x: repr(abs(x)) + "-" * (x < 0),
}


@pytest.mark.parametrize("group", [7, 1000])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_features_of_the_numbers(spelling, group, monkeypatch):
    monkeypatch.setattr(format_learner, "_ENOUGH_ROWS", 50)
    rng = random.Random(spelling)
    numbers = [round(rng.uniform(-1, 1) * 10 ** rng.randint(1, 7), 2) for _ in range(200)]
    texts = list(map(SPELLINGS[spelling], numbers))
    for at, marker in zip(
        range(5, 200, 40), [".", "#DIV/0!", "n.a.", "inf", "Withheld"], strict=True
    ):
        numbers[at], texts[at] = None, marker
    expected = encoded(fitted(Number, numbers), numbers)
    encoder = fitted(Number, texts, group=group)
    for cells in (texts, numbers, np.array(numbers, float), list(map(str, numbers))):
        np.testing.assert_allclose(encoded(encoder, cells), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,23,456.5", "₹12,34,567"], [123456.5, 1234567]),
        (["1,200", "950"], [1200, 950]),
        (["$1,234", "$12"], [1234, 12]),
        (["1.234", "12"], [1.234, 12]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["€1.5M", "€500K", "€0"], [1.5e6, 5e5, 0]),
        (["950", "1.2k"], [950, 1200]),
        (["12 kg", "3 kg", "500 g"], [12, 3, 0.5]),
        (["1 year", "2 years", "6 months"], [1, 2, 0.5]),
        (["38:31", "1:02:03.5", "1 days 00:00:01"], [2311, 3723.5, 86401]),
    ],
)
def test_the_column_settles_its_values(texts, numbers):
    np.testing.assert_allclose(parse_numbers(texts, infer_number_format(Counter(texts))), numbers)


@pytest.mark.parametrize(
    "texts",
    [["1st", "2nd", "3rd"], ["12A", "14C"], ["2", "4", "more"], ["Q1", "Q2"], ["1_2"], ["", "NA"]],
)
def test_codes_are_not_numbers(texts):
    assert infer_number_format(Counter(texts * 30)) is None


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1,234", "12"], "'1,234' could be 1234 or 1.234"),
        (["1.200", "12", "13", "999"], "'1.200' could be 1.2 or 1200"),
        (["1,5", "2.5"], "different decimal marks"),
        ([f"${x}" for x in MANY] + ["€1"], "differ in currency"),
        ([f"{x} kg" for x in MANY] + ["3 km"], "differ in unit"),
        ([f"{x}%" for x in MANY] + ["0.5"], "'0.5' has none"),
        ([*MANY, "<5"], "'<5' is not a number"),
    ],
)
def test_what_the_column_cannot_settle_is_named(texts, message):
    with pytest.raises(AmbiguousValue, match=message):
        infer_number_format(Counter(texts))


def test_a_comma_before_three_digits_matters_only_for_a_target():
    texts = ["1,234", "2,345"]
    encoder = fitted(Number, texts)
    assert encoded(encoder, texts).tolist() == [[-1], [1]]
    with pytest.raises(FieldError, match="train with the option decimal"):
        encoded(encoder, [1.5])
    with pytest.raises(ValueError, match=r"column 'a': '1,234' could be .* decimal to '.' or ','"):
        fitted(Target, texts)
    assert encoded(fitted(Target, texts, decimal=","), texts)[0] == np.float32(1.234)


@pytest.mark.parametrize(
    ("training", "given", "message"),
    [
        (["1.5", "2"], "1,234", "could be 1234 or 1.234"),
        (["1,5", "2"], "1.234", "could be 1.234 or 1234"),
        (["1 kg", "2 kg"], "3 km", "a number in kg"),
        (["$1", "$2"], "€3", r"a number in \$"),
        (["1", "2"], "3k", "a number with no unit"),
        (["10%", "45%"], 0.45, "write 0.45% or 45%"),
        (["1", "2"], "many", "'many' in place of a number"),
    ],
)
def test_input_that_could_be_misread_is_refused(training, given, message):
    encoder = fitted(Number, training)
    with pytest.raises(FieldError, match=message):
        encoder.encode([encoder.split([given])])
    with pytest.raises(ValueError):  # noqa: PT011
        encoder.encode_fast({"a": [given]})


def test_a_file_saved_in_another_locale_reads_the_same():
    texts = ["1,234.5", "2.5", "1.125", "1,125"]
    encoder = fitted(Number, texts)
    assert (
        encoded(encoder, list(map(swapped, texts[:2]))).tolist()
        == encoded(encoder, texts[:2]).tolist()
    )
    german = encoder.encode([encoder.split(list(map(swapped, texts)))]).values
    assert german.tolist() == encoded(encoder, texts).tolist()


def test_python_values_are_numbers():
    cells = [True, "false", decimal.Decimal("1.5"), datetime.timedelta(minutes=1), None, np.inf]
    np.testing.assert_array_equal(parse_numbers(cells), [1, 0, 1.5, 60, NAN, NAN])


def test_a_marker_is_no_boolean():
    assert encoded(fitted(Number, ["yes", "No"]), ["true", "0"]).tolist() == [[1], [-1]]
    assert encoded(fitted(Number, ["1", "3", "No"], missing=["no"]), ["No"]).tolist() == [[0]]


def test_options_name_markers_and_the_marks_of_columns():
    columns = ["1,234", "-999", "<5", "3,234"], ["1,234", "-999.0", "", "3,234"]
    encoder = fitted(
        Number, *columns, scale=False, missing=[-999, "<5"], decimal={"a": ",", "b": "."}
    )
    np.testing.assert_allclose(encoded(encoder, *columns)[1:3], [[2.234, 2234]] * 2, rtol=1e-6)
    with pytest.raises(ValueError, match="names the column 'c'"):
        fitted(Number, ["1"], decimal={"c": ","})


@pytest.mark.parametrize("group", [7, 1000])
@pytest.mark.parametrize(("mean", "step"), [(1.7e12, 1), (1e9, 1e-3), (-52.5, 1e-9), (0, 1e-20)])
def test_a_tiny_spread_about_a_huge_mean_is_kept(mean, step, group):
    cells = [None] * 10 + [mean + step * n for n in range(100)]
    expected = (np.arange(100) - 49.5) / np.arange(100).std()
    np.testing.assert_allclose(
        encoded(fitted(Number, cells, group=group), cells)[10:, 0], expected, atol=1e-4
    )


def test_a_column_that_training_never_varied_cannot_swing_the_answer():
    encoder = fitted(Number, ["", "NA"], ["7", "7"], ["1", "3"])
    assert encoded(encoder, ["5000"], ["5000"], ["3"]).tolist() == [[0, 0, 1]]
    assert encoder.expected_unknown == [1, 0, 0]
    masks = encoder.unknown([encoder.split(x) for x in (["", "1"], ["1", "1"], ["1", "."])])
    assert np.array(masks).tolist() == [[True, False], [False, False], [False, True]]


def test_each_column_of_a_file_has_its_own_format(tmp_path):
    rows = "".join(f"${n % 900 + 1},200;{n},5;{n}.5\n" for n in range(1, 4000))
    slots = {"x": {"type": "number", "column": "*", "scale": False}}
    reader = trained(tmp_path, "csv", "a;b;c\n" + rows, slots=slots)
    assert read(reader, "a;b;c\n" + rows)["x"][-1001] == [300200, 2999.5, 2999.5]
    with pytest.raises(DataError, match="line 4001, column 'b': got '1-2' in place of a number"):
        trained(tmp_path, "csv", f"a;b;c\n{rows}1;1-2;1\n", slots=slots)


@pytest.mark.parametrize(
    "spell",
    [
        list,
        tuple,
        np.array,
        str,
        lambda x: str(np.array(x)),
        lambda x: repr(np.array(x, np.float32)),
        lambda x: str(list(np.array(x))),
        lambda x: "{" + ",".join(map(str, x)) + "}",
        lambda x: "c" + str(tuple(x)),
        lambda x: [x[:2], x[2:]],
    ],
)
def test_a_vector_beside_a_number(spell):
    vectors = [None, [1.0, -2.0, 3.5, 0.0], [3.0, 0.0, 0.5, 8.0], None]
    cells = [x and spell(x) for x in vectors]
    encoder = fitted(Number, cells, [1, 2, 3, 4], group=1, scale=False)
    mean = [2, -1, 2, 4]
    expected = [[*(x or mean), n] for n, x in enumerate(vectors, 1)]
    assert encoded(encoder, cells, [1, 2, 3, 4]).tolist() == expected
    assert encoder.widths == [4, 1]
    assert encoded(encoder, [None], [1]).tolist() == expected[:1]
    ragged = encoder.encode([to_ragged([x or [] for x in vectors]), encoder.split([1, 2, 3, 4])])
    assert ragged.values.tolist() == expected


@pytest.mark.parametrize(
    ("cell", "message"),
    [("1|2|3", "got 3 numbers; expected 2"), ("1|x", "got 'x'"), ("[1 ... 2]", "shortened")],
)
def test_a_bad_vector_is_located(tmp_path, cell, message):
    slots = {"v": {"type": "number", "separator": "|"}}
    with pytest.raises(DataError, match=f"line 4, column 'v': .*{message}"):
        trained(tmp_path, "csv", f"n,v\n1,1|2\n2,3|4\n3,{cell}\n", slots=slots)


@pytest.mark.parametrize(
    "text",
    ['["a b", "it\'s"]', "['a b', \"it's\"]", "['a b'\n \"it's\"]", '{"a b",it\'s}', "a b, it's"],
)
def test_spellings_of_a_list(text):
    assert split_list(text, ",") == ["a b", "it's"]


@pytest.mark.parametrize("text", ["[laughs]", "[ 12 ]", "(1)", "( a , b )", "{ }", "[sic] :]"])
def test_brackets_may_be_tokens(text):
    assert split_list(text) == text.split()


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["[1, 2]", "", "[3. 4.]"], (",", True, True, 2)),
        (["['a']", "[]", "['a', 'b']"], (",", True, False, None)),
        (["a|b", "b", "b|a"], ("|", False, False, None)),
        (["0.5 1.5", "2 3"], (None, False, True, 2)),
        (["Paris, France", "Lyon, France", "Oslo, Norway"], None),
        (["(0,5]", "[0,5]"], None),
        (["(a)", "(b)"], None),
        (["2", "[1, 2]", "[]"], (",", False, True, None)),
        (['{"a": 1}'], None),
        (["555 0100", "555 0101"], None),
    ],
)
def test_columns_of_lists_are_told_from_text(texts, expected):
    format = infer_list_format(Counter(texts))
    assert (format and tuple(vars(format).values())) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["3:1 1:-50 3:1", "", "1:100"],
        ['{"3": 2, "1": -50}', "{}", "{1: 100}"],
        [{3: 2, 1: -50}, None, {"1": 100}],
        [[(3, 1), 3, [1, -50]], [], [(1, 100)]],
    ],
)
def test_sparse_ids_in_any_order_are_scaled_by_their_largest_magnitude(cells):
    encoder = fitted(Sparse, cells, scale=True)
    column = encoder.encode([encoder.split(cells)])
    assert (column.values.tolist(), column.weights.tolist()) == ([1, 3, 1], [-0.5, 1, 1])
    assert column.offsets[0].tolist() == [0, 2, 2, 3]
    unused = encoder.encode([Ragged(np.array([2, 9]), np.array([0, 2]), np.float32([500, 1]))])
    assert (unused.values.tolist(), unused.weights.tolist()) == ([2], [0])


def test_numpys_times_are_not_counted_in_ticks():
    assert parse_numbers([1, np.timedelta64(2 * 10**9, "ns")]).tolist() == [1, 2]
    with pytest.raises(FieldError, match="got a date") as error:
        parse_numbers([1, np.datetime64("2024-01-31", "ns")])
    assert error.value.position == 1
