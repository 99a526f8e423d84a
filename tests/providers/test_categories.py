import datetime
from collections import Counter
from decimal import Decimal
from functools import partial
from random import Random

import numpy as np
import pytest

from paddlish.providers.columns import FieldError, Ragged
from paddlish.providers.features.category import Category
from paddlish.providers.features.label import Label
from paddlish.providers.values.categories import canonical, merge_spellings


def fitted(encoder, *columns):
    encoder.partial_fit(list(map(encoder.split, columns)))
    encoder.load_state(encoder.fitted_state())
    return encoder


def ids(encoder, *columns):
    return encoder.encode(list(map(encoder.split, columns))).values.tolist()


def names(encoder, cells):
    return [encoder.names[number] for number in ids(encoder, cells)]


@pytest.mark.parametrize(
    "spellings",
    [
        ["1", "1.0", "1.", "+1", "01", " 1 ", 1, 1.0, np.int8(1), np.float32(1), Decimal("1.00")],
        ["01001", 1001, "1001.0", "1.001e3", "1.001E+03"],
        ["0", "-0.0", "000", 0.0],
        ["0.1", ".10", 0.1, np.float32(0.1), float(np.float32(0.1)), "1e-01"],
        ["True", "true", "TRUE", True, np.True_],
        ["Café au lait", "cafe\u0301  au\u00a0lait ", "CAFÉ AU LAIT".encode()],
        ["", " ", None, float("nan"), np.datetime64("NaT")],
        ["2024-01-31", "2024-01-31T00:00:00", datetime.date(2024, 1, 31)],
    ],
)
def test_spellings_of_one_value(spellings):
    assert len(set(map(canonical, spellings))) == 1


def test_other_values_stay_apart():
    values = ["9007199254740993", "9007199254740992.0", "1" * 5000, "1" * 5001, "0e1", "0e2"]
    values += ["1", "-1", "10", "1.01", "1e1000", ".", "-", "", "None", "12e45", "1,0", "inf"]
    assert len(set(map(canonical, values))) == len(values)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("Monthly Monthly monthly MONTHLY yearly", "Monthly yearly"),
        ("1 1 1.0 2.0 2.0 2", "1 2.0"),
        ("01001 01001 1001 1001.0", "01001"),
        ("True True true 1 FALSE FALSE 0.0", "True FALSE"),
        ("true 1 2", "true 1 2"),
        ("M M m F F f", "M F"),
        ("Y Y y N N n U", "Y N U"),
        ("Yes Yes YES No No NO", "Yes No"),
        ("CA CA ca NY NY ny", "CA NY"),
        ("PhD PhD phd PHD", "PhD"),
        ("iPhone iPhone iphone IPHONE", "iPhone"),
        ("0.1 0.1 0.10 0.5 0.5 0.50", "0.1 0.5"),
        ("A " * 20 + "a " + "B " * 20, "A B"),
        ("a A b B", "a A b B"),
        ("AA Aa aa", "AA Aa aa"),
        ("AaBb AABB aabb", "AaBb AABB aabb"),
        ("mW MW kW", "mW MW kW"),
        ("Co CO", "Co CO"),
        ("aB3x Ab3X", "aB3x Ab3X"),
        ("1.1 1.2 1.9 1.10 1.11 1.20", "1.1 1.2 1.9 1.10 1.11 1.20"),
        ("01 001 1", "01 001 1"),
        ("None NA", "None NA"),
    ],
)
def test_values_are_named_by_their_commonest_spelling(column, expected):
    assert set(merge_spellings(Counter(column.split())).values()) == set(expected.split())
    encoder = fitted(Category(), column.split())
    assert set(names(encoder, column.split())) == set(expected.split())


@pytest.mark.parametrize("make", [Category, Label])
@pytest.mark.parametrize(
    ("training", "cells", "expected"),
    [
        (["1", "2"], ["2.0", 1.0, 2, "01"], ["2", "1", "2", "1"]),
        (["01001", "02134"], np.array([2134.0, 1001.0]), ["02134", "01001"]),
        (["False", "True"], np.array([True, False]), ["True", "False"]),
        (["False", "True"], ["1.0", 0, "TRUE", "f"], ["True", "False", "True", "False"]),
        (["0", "1"], [True, "FALSE"], ["1", "0"]),
        (["no", "yes"], [True, "No"], ["yes", "no"]),
        (["a", "A", "Other"], ["A", "a", "OTHER"], ["A", "a", "Other"]),
        (["1.1", "1.10", "2"], ["1.10", 1.1, 2.0], ["1.10", "1.1", "2"]),
        (["1.5", "1000"], ["1,5", "1,000"], ["1.5", "1000"]),
        (np.array([0.1, 0.2], np.float32), ["0.2", 0.1], ["0.2", "0.1"]),
    ],
)
def test_a_known_value_is_found_in_any_spelling(make, training, cells, expected):
    assert names(fitted(make(), training), cells) == expected


@pytest.mark.parametrize(
    ("training", "cells"),
    [
        (["a", "A", "b"], ["B"]),
        (["1.1", "1.10", "1.2"], ["1.20"]),
        (["0", "1", "2"], [True]),
        (["0", "1"], ["f"]),
        (["9007199254740992"], ["9007199254740993"]),
        ([f"{x}Qz{x.upper()}7kW" for x in "abcdefghijkl"], ["AqZa7Kw"]),
        (["x", "y"], [None, "NA"]),
    ],
)
def test_another_value_is_unknown(training, cells):
    encoder = fitted(Category(), training)
    assert encoder.unknown([encoder.split(cells)])[0].all()


@pytest.mark.parametrize("known", ["", "None", "NA", "null"])
def test_the_only_word_for_missing_stands_for_the_others(known):
    encoder = fitted(Category(), ["yes", known])
    assert set(names(encoder, ["", None, np.nan, "None", "NA", "NaN", "NULL"])) == {known}


def test_blank_and_none_are_two_values():
    encoder = fitted(Category(), ["None", "None", "", "x"])
    assert names(encoder, ["None", "", None, "NA"]) == ["None", "", "", ""]


def test_a_blank_label_is_missing_though_none_is_a_class():
    with pytest.raises(FieldError, match="the label is missing"):
        ids(fitted(Label(), ["None", "some"]), [""])


@pytest.mark.parametrize("make", [Category, Label])
def test_exact_keeps_spellings_apart(make):
    encoder = fitted(make(exact=True), ["Polish", "polish", "7"])
    assert names(encoder, ["polish", "Polish", 7.0]) == ["polish", "Polish", "7"]


def test_tokens_keep_their_spelling():
    encoder = fitted(Category(sequence=True), ["Apple apple 1 1.0"])
    assert names(encoder, ["apple Apple APPLE 1.0 01"]) == [
        "apple",
        "Apple",
        "<unk>",
        "1.0",
        "<unk>",
    ]


def test_a_vocabulary_of_format_1_keeps_its_own_spellings():
    encoder = Category()
    encoder.load_state({"names": ["<unk>", "Monthly", "monthly", "1", "1.0", "2"]})
    assert ids(encoder, ["monthly", "Monthly", "MONTHLY", "1.0", "1", "2.0"]) == [2, 1, 1, 4, 3, 5]


def test_hashed_spellings_share_an_id():
    encoder = fitted(Category(hash=1 << 20), ["7", "Oslo"])
    assert ids(encoder, [7.0, "07", "OSLO", None]) == ids(encoder, ["7", "7", "Oslo", "NA"])


@pytest.mark.parametrize("options", [{}, {"hash": 1 << 20}])
def test_many_columns_have_ids_of_their_own(options):
    encoder = fitted(Category(column=["a", "b"], **options), ["x", "y"], ["x", "x"])
    cells = {"a": ["X", "z"], "b": ["x", "z"]}
    column = encoder.encode(list(map(encoder.split, cells.values())))
    assert len(set(column.values.tolist())) == 4
    assert column.values.reshape(2, 2).tolist() == encoder.encode_fast(cells)
    if not options:
        assert [encoder.names[x] for x in column.values] == ["a=x", "b=x", "a=<unk>", "b=<unk>"]
        assert encoder.expected_unknown == [1, 0]


def test_a_set_of_categories():
    encoder = fitted(Category(multiple=True, separator="|"), ["Drama|War", "drama|Drama"])
    assert encoder.encode_fast({"": ["war|DRAMA|War", ""]}) == [[1, 2], []]
    assert ids(encoder, Ragged(["war", "DRAMA", "War"], np.array([0, 3]))) == [1, 2]


SPELLINGS = {
    "numbers": [[str(x), f"{x}.0", x, float(x), f" {x}"] for x in (0, 7, 1001, -3)],
    "booleans": [[str(x), str(x).upper(), x, np.bool_(x), int(x), float(x)] for x in (False, True)],
    "words": [[x, x.lower(), x.upper(), x.title(), f"{x} "] for x in ("No", "Two year", "PhD")],
}


@pytest.mark.parametrize("kind", SPELLINGS)
@pytest.mark.parametrize("make", [Category, Label, partial(Category, hash=1 << 20)])
def test_any_mix_of_spellings_gives_one_id_for_each_value(kind, make):
    values, random = SPELLINGS[kind], Random(0)
    for _ in range(30):
        used = random.sample(range(len(values[0])), random.randint(1, 3))
        training = [value[random.choice(used)] for value in values * 20]
        encoder = fitted(make(), training)
        found = [set(ids(encoder, spellings)) for spellings in values]
        assert [len(each) for each in found] == [1] * len(values)
        assert len(set.union(*found)) == len(values)


@pytest.mark.parametrize("make", [Category, Label])
@pytest.mark.parametrize("separator", [None, "|"])
def test_a_set_is_read_in_any_spelling(make, separator):
    encoder = fitted(make(multiple=True, separator=separator), [["1", "sci fi"], ["1"]])
    cells = ['[1, "Sci Fi"]', "['sci fi' '1.0']", "[sci fi, 1]", '{1,"sci fi"}', {1.0, "sci fi"}]
    cells += ["1 | sci fi|"] * bool(separator)
    assert names(encoder, cells) == ["1", "sci fi"] * len(cells)
    assert names(encoder, ["[]", "{}", "", None, np.nan]) == []
