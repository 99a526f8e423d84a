"""Any source opens as the same columns, with no model to say what to expect."""

import datetime
import decimal
import gzip
import io
import json
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from paddlish.errors import DataError, PaddlishError
from paddlish.providers import strings
from paddlish.providers.columns import FieldError, Ragged, concatenate, take, take_rows, to_list
from paddlish.providers.formats.detect import open_table
from paddlish.providers.formats.writers import suffix_of, table_writer
from paddlish.providers.values.dates import infer_date_format, parse_dates
from tests.providers.reading import as_bytes


@pytest.fixture(autouse=True, params=[1, 1 << 30], ids=["scanned", "by-python"])
def _min_scan_length(request, monkeypatch):
    monkeypatch.setattr(strings, "_MIN_SCAN_LENGTH", request.param)


@pytest.fixture
def file(tmp_path):
    def write(data, name="data"):
        (tmp_path / name).write_bytes(as_bytes(data))
        return tmp_path / name

    return write


def columns_of(source):
    with open_table(source) as table:
        batches = list(table.rows(table.columns))
        return {x: to_list(concatenate([y.cells[x] for y in batches])) for x in table.columns}


def format_of(source):
    with open_table(source) as table:
        return table.format


CSV = "age,city,label\n31,Oslo,no\n,New York,yes\n45,Oslo,no\n"
TABLE = {
    "age": ["31", "", "45"],
    "city": ["Oslo", "New York", "Oslo"],
    "label": ["no", "yes", "no"],
}


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r\r\n"),
        *(CSV.replace(",", mark) for mark in ";\t|"),
        "sep=;\n" + CSV.replace(",", ";"),
        "sep=^\n" + CSV.replace(",", "^"),
        "Customers\n\n" + CSV,
        "Customers,,\n,,\n" + CSV + ",,\n,,\n",
        "Exported:,2024-01-31,\n,,\n" + CSV,
        "# Made by a script, on Monday\n# Second note\n" + CSV,
        "Sales; by city\n" + CSV.replace(",", "\t"),
        CSV.replace("45", "age,city,label\n45"),
        CSV.replace("no\n", "no,\n").replace("yes\n", "yes,\n"),
        '"age" "city" "label"\n31 "Oslo" "no"\n"" "New York" "yes"\n45 "Oslo" "no"\n',
        gzip.compress(CSV.encode(), mtime=0),
    ],
)
def test_a_table_is_the_same_however_it_was_saved(file, text):
    assert columns_of(file(text)) == TABLE


@pytest.mark.parametrize("mark", " \t,")
@pytest.mark.parametrize("corner", ['""{}', ""], ids=["write.csv", "write.table"])
def test_the_row_names_of_r_are_an_unnamed_column(file, mark, corner):
    text = corner.format(mark) + '"x" "y"\n"1" 0.5 "a"\n"2" 1.5 "b"\n'.replace(" ", mark)
    assert columns_of(file(text)) == {
        "Unnamed: 0": ["1", "2"],
        "x": ["0.5", "1.5"],
        "y": ["a", "b"],
    }


@pytest.mark.parametrize(
    "text",
    [
        "v1,v2,,,\nham,hello,,,\nspam,win,and,more,words\nham,bye,,,\n",
        ",value\n0,1.5\n1,2.5\n",
        "a,a,a.1,b\n1,2,3,4\n5,6,7,8\n",
        "0,1,2,label\n0.5,1.5,2.5,a\n0.1,0.2,0.3,b\n",
        "country,2019,2020\nPeru,1.5,2.5\nChad,3,4\n",
        'text\nit is late\n"broken, again"\n',
        "x,y\nNA,a\n2,b\n",
    ],
)
def test_columns_are_named_as_pandas_names_them(file, text):
    frame = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    assert columns_of(file(text)) == frame.to_dict("list")


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", ["5.1", "3.5", "setosa"]),
        ("yes,approve\nyes,approve\nno,oppose\n", ["yes", "approve"]),
        ("=1+1,one word\n+1-555-0100,two words\n" * 5, ["=1+1", "one word"]),
        ("?,a\n4.9,a\n3,b\n", ["?", "a"]),
        ("2024-01-31,rare\n2024-02-01,b\n", ["2024-01-31", "rare"]),
        ("pos\t\nneg\tdull film\npos\tfine film\n", ["pos", ""]),
        ("Reviews\t\npos\tgood\nneg\tdull\npos\tfine\n", ["pos", "good"]),
        (
            "praise\tThanks, all is well now.\nfault\tIt broke, again!\nfault\tNo good.\n",
            ["praise", "Thanks, all is well now."],
        ),
        (" 0.5  18  2.25\n 1.5   7  0.75\n", ["0.5", "18", "2.25"]),
        ("0,1,0\n0,1,1\n1,0,1\n", ["0", "1", "0"]),
    ],
)
def test_a_first_row_of_values_is_no_header(file, text, first_row):
    assert {x: y[0] for x, y in columns_of(file(text)).items()} == dict(enumerate(first_row, 1))


def test_a_stray_quote_in_tsv_is_text_and_a_spreadsheets_quotes_are_not(file):
    texts = ['"Great" he said', '"never closed', 'a 5" disk', 'closed"', "two\nlines", 'say "hi"']
    cells = [*texts[:4], '"two\nlines"', '"say ""hi"""', "with\ta tab", '"last']
    found = columns_of(file("".join(f"a\t{cell}\n" for cell in cells)))
    assert found[2] == [*texts, "with a tab", '"last']


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": 1}\n', "jsonl"),
        ('[\n  {"a": 1}\n]', "jsonl"),
        ("__label__a one\n", "text"),
        ("# note\n1,3 1:1 2:0.5\n2\n0 qid:1 4:1e-3 # id\n", "libsvm"),
        ("Ann B-PER\nruns O\n", "conll"),
        ("a\tDT\ndog\tNN\nran\tVB\n\n" * 3 + "New York\tNN\n" + "a\tDT\n" * 9, "conll"),
        ("a\tgood film\nb\tbad film\nb\tdull\n\n" * 3, "csv"),
        ("x\ty\n" + "0.5\ta\n1.5\tb\n2.5\ta\n\n" * 3, "csv"),
        ("x\ty\n" + "5\ta\n1\tb\n2\ta\n\n" * 3, "csv"),
        ("PAR1,y\n1,2\n", "csv"),
        ("1,12:30\n2,13:45\n", "csv"),
    ],
)
def test_formats_are_told_apart(file, text, expected):
    assert format_of(file(text)) == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PAR1\x15\0", "not a whole Parquet file"),
        (b"\xd0\xcf\x11\xe0", "spreadsheet's own file; save it as CSV"),
        ('[{"a": 1},\n{"a": }]', "line 2: it is not a whole JSON array"),
        ('[{"a": 1}, 2]', "row 2: got 2; expected an object"),
        ("a,b,c\n1,2,3\n1,2,3\n4,5\n", r"line 4: got 2 cell"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(file, data, message):
    with pytest.raises(DataError, match=message):
        columns_of(file(data))


def test_json_has_every_key_of_any_object_and_flattens_nested_ones(file):
    rows = [{"a": 1, "user": {"age": 3}}] * 600 + [{"late": [1], "user": None}]
    expected = {
        "a": [1] * 600 + [None],
        "user.age": [3] * 600 + [None],
        "late": [None] * 600 + [[1]],
    }
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    for source in (
        file(lines, "a"),
        file(gzip.compress(lines.encode()), "b"),
        file(json.dumps(rows, indent=1)),
    ):
        assert columns_of(source) == expected
    assert columns_of(rows) == expected


def test_several_labels_come_as_lists(file):
    found = columns_of(file("3 9 4\n1,+2 1:0.5\n 3:1\n0 2:2\n"))
    assert found == {"label": [["1", "2"], [], ["0"]], "features": [{1: 0.5}, {3: 1}, {2: 2}]}
    assert columns_of(file("__label__a __label__b x\n__label__c y\n"))["label"] == [
        ["a", "b"],
        ["c"],
    ]


def word(number, form, upos="X"):
    return f"{number}\t{form}\t_\t{upos}\t_\t_\t0\tdep\t_\t_"


CONLLU = "\n".join(
    [
        "# newdoc id = n01",
        "# global.Entity = GRP-etype-infstat",
        "# meta::author = A. N. Other",
        "# Checktree: y",
        "#",
        "# text = tabs\tin\tit",
        word("1-2", "don't"),
        word(1, "do", "AUX"),
        word(2, "n't", "PART"),
        word("2.1", "go"),
        word(3, "#", "SYM"),
        word(4, "10 000", "NUM"),
        "",
        "# free text",
        word(1, "#a=b"),
        "",
    ]
)


def test_conllu_has_comments_and_words_as_its_specification_says(file):
    found = columns_of(path := file(CONLLU))
    assert found[2] == [["do", "n't", "#", "10 000"], ["#a=b"]]
    with open_table(path) as table:
        assert (table.find("UPOS"), table.find("form"), table.find(-1)) == (4, 2, 10)


def test_conllu_plus_and_a_header_name_their_columns(file):
    for head in ("# global.columns = FORM PARSEME:MWE\n# a note\n", "word\ttag\n"):
        with open_table(file(head + "#\tO\nb\tB-X\n", "a.conll")) as table:
            assert list(table.aliases.values()) == [1, 2]
            assert to_list(next(table.rows([1])).cells[1]) == [["#", "b"]]


@pytest.mark.parametrize("mark", " \t")
def test_a_token_may_be_a_hash_sign_or_hold_a_space(file, mark):
    tokens = ["#", "Li", "#a=b", "#tag", "New York", "a\xa0b", "1-2", "-LRB-", "#"]
    comments = "# sent_id = 1\n# checked by hand\n# Checked twice over and over\n#id=4\n"
    text = (
        "-DOCSTART- -X- O O\n\n"
        + comments
        + "".join(mark.join([x, "NN", "O", "O"]) + "\n" for x in tokens)
    )
    assert columns_of(file(text, "a.conll"))[1] == [tokens]


DAY, NOON = datetime.datetime(2024, 1, 31), datetime.datetime(2024, 1, 31, 12, 30)
BIG = 2**60 + 1
VALUES = {
    "int": [BIG, None],
    "float": [0.5, None],
    "bool": [True, None],
    "text": ["é", None],
    "category": ["b", None],
    "price": [1.1, None],
    "day": [DAY, None],
    "time": [NOON, None],
    "zoned": ["2024-01-31T12:30:00.000000+01:00", None],
    "wait": [90.0, None],
    "tags": [["a", "b"], None],
    "vector": [[1.0, 2.0], [3.0, 4.0]],
    "nothing": [None, None],
}


def arrow_table():
    given = VALUES | {
        "category": pa.array(VALUES["category"]).dictionary_encode(),
        "price": [decimal.Decimal("1.10"), None],
        "day": [DAY.date(), None],
        "time": pa.array(VALUES["time"], pa.timestamp("ns")),
        "zoned": pa.array([NOON.replace(hour=11), None], pa.timestamp("s", "Europe/Oslo")),
        "wait": [datetime.timedelta(seconds=90), None],
        "vector": pa.array(VALUES["vector"], pa.list_(pa.float32(), 2)),
    }
    return pa.table(given)


def saved(write):
    write(arrow_table(), stream := io.BytesIO())
    return stream.getvalue()


def write_stream(table, stream):
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table, 1)


def write_polars(table, stream):
    pl.from_arrow(table).write_ipc(stream)


@pytest.mark.parametrize(
    "write", [parquet.write_table, feather.write_feather, write_stream, write_polars]
)
def test_every_type_of_arrow_reads_as_its_plain_value(file, write):
    assert columns_of(file(saved(write))) == VALUES


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.to_batches()[0],
        lambda table: table.to_pandas(
            types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get
        ),
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        pl.from_arrow,
        lambda table: pl.from_arrow(table).lazy(),
        lambda table: dict(zip(table.column_names, table.columns, strict=True)),
    ],
)
def test_frames_give_the_same_values(convert):
    found = columns_of(convert(arrow_table()))
    found["day"][0] = np.datetime64(found["day"][0], "us").item()
    assert found == VALUES


@pytest.mark.parametrize(
    "convert", [lambda x: x, pl.from_pandas, pa.table, lambda x: x.to_dict("list")]
)
def test_a_time_is_the_same_in_any_zone(convert):
    def column(zone):
        times = pd.date_range("2024-03-30", periods=40, freq="h", tz="UTC").tz_convert(zone)
        return columns_of(convert(pd.DataFrame({"at": times})))["at"]

    format = infer_date_format(dict.fromkeys(column("Asia/Kolkata"), 1))
    wanted = np.datetime64("2024-03-30T05:30") + np.arange(40).astype("m8[h]")
    for zone in ("Asia/Kolkata", "UTC", "Europe/Oslo", "America/St_Johns"):
        assert (parse_dates(column(zone), format) == wanted).all()


def test_a_third_offset_cannot_be_placed_in_summer_or_winter():
    format = infer_date_format({"2024-01-05T09:00-05:00": 2, "2024-07-05T09:00-04:00": 1})
    assert str(parse_dates(["2025-07-05T09:00-04:00"], format)[0]).startswith("2025-07-05T09:00")
    with pytest.raises(FieldError, match="times at -05:00 and -04:00"):
        parse_dates(["2025-07-05T13:00Z"], format)


def test_only_a_named_index_is_a_column(file):
    frame = pd.DataFrame({"x": [1, 2]}, index=[7, 3])
    assert columns_of(frame) == columns_of(file(frame.to_parquet())) == {"x": [1, 2]}
    named, expected = frame.rename_axis("id"), {"id": [7, 3], "x": [1, 2]}
    assert columns_of(named) == columns_of(file(named.to_parquet())) == expected


def test_structs_are_flattened_like_json(file):
    table = pa.table({"user": [{"age": 3, "home": {"city": "Oslo"}}, None], "y": [1, 2]})
    parquet.write_table(table, path := file(""))
    expected = {"user.age": [3, None], "user.home.city": ["Oslo", None], "y": [1, 2]}
    assert columns_of(path) == columns_of(pl.from_arrow(table)) == expected
    assert columns_of(table.to_pandas()) == expected


def test_parquet_without_its_extra_says_what_to_install(file, monkeypatch):
    path = file(saved(parquet.write_table))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(PaddlishError, match=r"paddlish\[arrow\]"):
        columns_of(path)


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(DataError, match="differ in their number of samples"):
        columns_of({"a": [1, 2], "b": np.zeros(3)})


@pytest.mark.parametrize(
    "data",
    [
        CSV,
        'a,b\n" x","say ""hi"", twice"\n1,"two\nlines"\n',
        "1,a\n2,a\n",
        '{"a": [1, "é"], "b": null}\n{"a": [], "b": 0.1}\n',
        "1,2 1:0.1 7:1e-9\n3 2:5\n",
        "__label__a __label__b x\n__label__c y\n",
        CONLLU,
        "# global.columns = FORM NER\n#\tO\na b\tB-X\n",
        saved(parquet.write_table),
        saved(write_stream),
    ],
    ids=lambda data: repr(data[:12]),
)
def test_rows_are_written_back_as_they_were_read(file, tmp_path, data):
    with open_table(source := file(data)) as table:
        path = tmp_path / f"copy{suffix_of(table)}"
        with table_writer(path, table, table.columns) as write:
            for rows in table.rows(table.columns):
                for at in range(len(rows.lines)):
                    write(take_rows(rows, [at]))
    copy, original = columns_of(path), columns_of(source)
    if "words" in copy:
        copy["words"], original["words"] = (
            list(map(str.split, x["words"])) for x in (copy, original)
        )
    assert copy == original


def test_a_wide_table_comes_in_batches_of_many_rows(file):
    header, row = ",".join(f"x{n}" for n in range(3000)), ",".join(["0.125"] * 3000)
    with open_table(file("\n".join([header, *[row] * 260]))) as table:
        assert len(next(table.rows(table.columns)).lines) >= 256


def test_rows_are_taken_and_joined_whatever_their_kind():
    sparse = Ragged(np.array([4, 5, 6]), np.array([0, 2, 2, 3]), np.float32([1, 2, 3]))
    assert to_list(concatenate([take(sparse, [2, 1]), take(sparse, [0])])) == [
        {6: 3},
        {},
        {4: 1, 5: 2},
    ]
    parts = [np.array([1.5, np.nan]), take(strings.Strings.of(["a", "b"]), [1]), [None]]
    assert concatenate(parts) == [1.5, None, "b", None]
