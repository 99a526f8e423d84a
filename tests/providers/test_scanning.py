"""The kernels that split and parse text must agree with Python's own `csv` and `float`."""

import csv
import io
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlish.errors import DataError
from paddlish.providers import strings
from paddlish.providers.columns import FieldError
from paddlish.providers.features import text as text_slot
from paddlish.providers.features import vocabulary
from paddlish.providers.features.tokenizer import Tokenizer
from paddlish.providers.formats import files
from paddlish.providers.formats.scanner import ScannedFields
from paddlish.providers.strings import Strings, StringTable
from paddlish.providers.values.numbers import NumberFormat, parse_numbers
from tests.providers.reading import read, trained

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
NUMERALS = st.from_regex(r"[-+ ]?[0-9]{0,26}(\.[0-9]{0,26})?(e-?[0-9])?", fullmatch=True)


@seeded
@given(st.lists(st.tuples(NUMERALS, st.text('aé1. ,"\n', max_size=6)), min_size=1), st.booleans())
def test_fields_are_those_that_were_written(rows, quoted):
    rows = [(x if any(map(str.isdigit, x.partition("e")[0])) else "7", y) for x, y in rows]
    quoting = csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL
    csv.writer(text := io.StringIO(), quoting=quoting, lineterminator="\n").writerows(rows)
    fields = ScannedFields(text.getvalue(), ",", has_quotes=True)
    first = np.arange(len(rows)) * 2
    assert fields.unquote()
    assert list(fields.at(first + 1)) == [token for _, token in rows]
    np.testing.assert_allclose(
        parse_numbers(fields.at(first)), [float(x) for x, _ in rows], rtol=1e-15
    )


@settings(seeded, max_examples=500)
@given(st.text("0123456789" * 2 + ".eE+-_ :/x", min_size=1, max_size=14).filter(str.strip))
def test_a_scanned_number_is_what_python_makes_of_it(token):
    fields = ScannedFields(f"{token},7\n", ",").at(np.arange(2))
    try:
        (expected,) = parse_numbers([token])
    except FieldError:
        with pytest.raises(FieldError):
            parse_numbers(fields)
    else:
        np.testing.assert_allclose(parse_numbers(fields), [expected, 7], rtol=1e-15)


@pytest.mark.parametrize("decimal", ".,")
def test_short_numbers_are_exact(decimal):
    digits = ["98765432109"[:size] for size in range(1, 11)]
    tokens = [f"{x[:at]}.{x[at:]}" for x in digits for at in range(len(x) + 1)] + digits
    tokens += [f"-{token}" for token in tokens]
    found = parse_numbers(
        Strings.of([token.replace(".", decimal) for token in tokens]), NumberFormat(decimal)
    )
    assert found.tolist() == list(map(float, tokens))


@seeded
@given(st.lists(st.lists(st.text("aé", max_size=20) | st.sampled_from(["x" * 8, "x" * 5000]))))
def test_a_string_table_numbers_strings_as_they_appear(groups):
    string_table, expected = StringTable(), {}
    for names in [*groups, list(map(str, range(600))), *groups]:
        codes = [expected.setdefault(name, len(expected)) for name in names]
        assert string_table.add(Strings.of(names)).tolist() == codes
    assert string_table.names() == list(expected)


@seeded
@given(
    st.lists(
        st.text(st.sampled_from("aΣ'\u2019 !\0\ud800猫🙂กเ\u0e48าក\u17d2។") | st.characters())
    ),
    st.builds(Tokenizer, st.booleans(), st.booleans(), st.booleans()),
)
def test_the_native_tokenizer_matches_the_regex(texts, tokenizer):
    expected = list(map(tokenizer.tokenize, texts))
    tokens, offsets, _ = tokenizer.tokenize_many(texts)
    assert [list(tokens)[start:stop] for start, stop in pairwise(offsets)] == expected


@pytest.mark.parametrize(("joint", "clusters"), [("a", False), ("a", True), ("ก", True)])
def test_both_tokenizers_classify_every_character_alike(joint, clusters):
    text, tokenizer = joint.join(map(chr, range(0x20100))), Tokenizer(False, True, clusters)
    assert list(tokenizer.tokenize_many([text]).items) == tokenizer.tokenize(text)


def assert_native_matches_python(reader, text, read_bytes, wanted=None):
    def outcome(min_scan_length):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(files, "_READ_BYTES", read_bytes)
            patch.setattr(strings, "_MIN_SCAN_LENGTH", min_scan_length)
            try:
                return read(reader, text, wanted)
            except DataError as error:
                return str(error)

    assert outcome(1) == outcome(1 << 30)
    return outcome(1)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    slots = {"x": "number", "c": {"type": "category", "hash": 1000}, "y": "target"}
    return trained(tmp_path_factory.mktemp("csv"), "csv", "x,c,y\n1,a,2\n3,b,4\n", slots=slots)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("conll"), "conll", "a B\né O\n\n# O\na b\tO\n")


FIELDS = st.sampled_from(["1", "-2.5", "7", "", " ", "NA", '"3"', '"', 'a"', ' "4"', '"\n"', '""'])
ROWS = st.one_of(st.just(["1", '"a,\n""b"', "2"]), st.lists(FIELDS, min_size=3, max_size=3))


@seeded
@given(st.lists(ROWS | st.lists(FIELDS, max_size=4), max_size=4), st.sampled_from([7, 1000]))
def test_any_csv_gives_the_same_samples_or_message_either_way(reader, rows, read_bytes):
    text = "x,c,y\n" + "".join(",".join(row) + "\n" for row in rows)
    assert_native_matches_python(reader, text, read_bytes)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2.50,1,2", "column 'id': got '2.50' in place of an id"),
        ("NA,1,2", "column 'id': got 'NA' in place of an id"),
        ("1,1,2kg", "column 'b': got '2kg' in place of a number"),
        ("1,1e50,2", "column 'a': got '1e50'; expected a finite"),
        ("1,1,", "column 'b': the number is missing"),
    ],
)
def test_a_bad_field_is_shown_as_it_was_written(tmp_path, row, message):
    slots = {"id": "id", "y": {"type": "target", "column": ["a", "b"]}}
    reader = trained(tmp_path, "csv", "id,a,b\n1,2,3\n", slots=slots)
    assert f"line 3, {message}" in assert_native_matches_python(
        reader, f"id,a,b\n0,1,2\n{row}\n", 99
    )


@pytest.mark.parametrize("mark", "\0-e.")
def test_an_unusual_delimiter_is_no_part_of_a_field(tmp_path, mark):
    reader = trained(tmp_path, "csv", "x\n1\n3\n", slots={"x": "number"}, delimiter=mark)
    text = "x\n1\n" if mark == "\0" else f"x{mark}y\n1{mark}2\n"
    assert assert_native_matches_python(reader, text, 99) == {"x": [[-1]]}


def test_a_name_is_not_mistaken_for_another(tmp_path):
    lines = ['{"c": "a\\u0000"}', '{"c": "a\\"\\"b"}', '{"c": "a\\"b"}', '{"c": "\\ud800"}']
    encoder = trained(tmp_path, "jsonl", "\n".join(lines), slots={"c": "category"}).encoders["c"]
    fields = ScannedFields('a\n"a""b"\n"a""""b"\n', ",", has_quotes=True)
    assert fields.unquote()
    assert encoder.encode([encoder.split(fields.at(np.arange(3)))]).values.tolist() == [0, 3, 2]


TOKENS = ["a B", "é O", "# O", "-D O", "a\tB", "a b\tO", "", "", "# id = 1", "-DOCSTART- O"]
IRREGULAR_LINES = [" ", "\t", "a", "a b", "a  B", " a B", "a\tB ", "a\xa0b O", "a\t\tB", "a X", "#"]


@settings(seeded, max_examples=300)
@given(
    st.lists(st.sampled_from(TOKENS * 4 + IRREGULAR_LINES), max_size=6), st.sampled_from([7, 1000])
)
def test_any_conll_gives_the_same_samples_or_message_either_way(tagger, lines, read_bytes):
    for wanted in (None, ["words"]):
        assert_native_matches_python(tagger, "\n".join(lines), read_bytes, wanted)


@pytest.mark.parametrize("min_scan_length", [1, 1 << 30])
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("é, a b", [[1, 2]]),
        ('é,  "a b"', [[1, 2]]),
        ('é," a b"', [[0, 1, 2]]),
        ("é ,b ", [[2, 0]]),
        ("\xa0,\u3000", [[]]),
    ],
)
def test_white_space_counts_alike_in_short_and_long_files(
    tmp_path, monkeypatch, min_scan_length, row, expected
):
    slots = {"s": {"type": "category", "sequence": True, "separator": " "}}
    reader = trained(tmp_path, "csv", "n,s\n1,a b\n", slots=slots)
    monkeypatch.setattr(strings, "_MIN_SCAN_LENGTH", min_scan_length)
    assert read(reader, f"n,s\n{row}\n1,b\n") == {"s": [*expected, [2]]}


@pytest.mark.parametrize("max_extras", [20, 10_000])
def test_categories_are_fitted_and_encoded_alike_over_many_reads(tmp_path, monkeypatch, max_extras):
    draws = np.random.default_rng(0).zipf(1.3, 3000)
    text = "c\n" + "".join(f"{'Kk'[n % 2]}{x}\n" for n, x in enumerate(draws))
    slots = {"c": "category", "lower": {"type": "category", "column": "c", "lowercase": True}}
    slots["words"] = {"type": "text", "column": "c", "max_size": 50}
    monkeypatch.setattr(files, "_READ_BYTES", 300)
    monkeypatch.setattr(text_slot, "_NATIVE_THRESHOLD", 2000)
    monkeypatch.setattr(vocabulary, "_MAX_CACHED_EXTRAS", max_extras)

    def outcome(min_scan_length):
        monkeypatch.setattr(strings, "_MIN_SCAN_LENGTH", min_scan_length)
        reader = trained(tmp_path, "csv", text, slots=slots)
        return reader.label_names("c"), read(reader, text + "new\n")

    assert outcome(1) == outcome(1 << 30)


@pytest.mark.parametrize("text", ['{"a": [1\n2]}\n{}, {}\n', '{"a": 1}, {"a": 2}\n'])
def test_json_values_may_not_share_or_span_lines(tmp_path, text):
    with pytest.raises(DataError, match=r"line 1: .*a whole JSON object on each line"):
        trained(tmp_path, "jsonl", text, slots={"a": "number"})
