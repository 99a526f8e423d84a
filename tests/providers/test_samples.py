"""A fitted reader finds its columns in any format, and gives one row for each sample."""

import gc
import io
import json
import os
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from paddlish.errors import ConfigError, DataError
from paddlish.providers import strings
from paddlish.providers.columns import to_list
from paddlish.providers.formats.files import from_stream
from paddlish.providers.registry import FittedState, make_reader
from tests.providers.reading import as_bytes, inputs, read, trained

SLOTS = {"x": {"type": "number", "column": "*"}, "city": "category", "y": "label"}
FRAME = pd.DataFrame(
    {"a": [1, 3, 2], "b": [0.5, None, 7], "city": ["Oslo", None, "Lima"], "y": ["no", "yes", "no"]}
)
FORMS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "tsv": lambda frame: frame.rename(columns=str.upper).to_csv(sep="\t"),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True),
    "json": lambda frame: frame.to_json(orient="records", indent=2),
    "parquet": lambda frame: frame.to_parquet(),
    "pandas": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "dict": lambda frame: {name: column.to_numpy() for name, column in frame.items()},
    "dicts": lambda frame: frame.to_dict("records"),
}
TICKETS = "message,topic\nit is broken,fault\nthe parcel is late,delivery\n"
TEXT_MODELS = {
    "text": ("text", "fault\tit is broken\ndelivery\tit is late\n", {"column": "message"}),
    "csv": ("csv", TICKETS, {"slots": {"message": "text", "topic": "label"}}),
    "jsonl": (
        "table",
        '{"message": "it is", "topic": "fault"}\n{"message": "late", "topic": "delivery"}',
        {"slots": {"message": "text", "topic": "label"}},
    ),
}
TAGS = {"words": {"type": "category", "column": "tokens", "sequence": True}}
TAGS["tags"] = {"type": "label", "column": "ner", "sequence": True}
TAGGERS = {
    "conll": ("conll", "Li NNP B-NP B-PER\nleft VBD B-VP O\n", {}),
    "conllu": ("conll", "1\tLi\t_\tB-PER\t_\t_\t0\t_\t_\t_\n2\tleft\t_\tO\t_\t_\t0\t_\t_\t_\n", {}),
    "jsonl": ("jsonl", '{"tokens": ["Li", "left"], "ner": ["B-PER", "O"]}\n', {"slots": TAGS}),
}


@pytest.fixture(params=[1, 1 << 30], ids=["scanned", "by-python"])
def both_paths(request, monkeypatch):
    monkeypatch.setattr(strings, "_MIN_SCAN_LENGTH", request.param)


def source_of(data, name="new.txt"):
    return from_stream(io.BytesIO(as_bytes(data)), name) if isinstance(data, str | bytes) else data


def samples(reader, data, name="new.txt"):
    """The cells that prediction gets: a value for each sample, or a tuple of several."""
    keys = reader.feature_set.keys(slots := inputs(reader))
    with reader.open(source_of(data, name), slots) as table:
        rows = [
            x for y in table.rows(keys) for x in zip(*map(to_list, y.cells.values()), strict=True)
        ]
    return [row[0] for row in rows] if len(keys) == 1 else rows


def encoded(reader, data, slots=None):
    blocks = list(reader.blocks(source_of(data), slots := slots or list(reader.types)))
    return {x: np.concatenate([y.columns[x].values for y in blocks]).tolist() for x in slots}


@pytest.mark.parametrize("training", FORMS)
def test_a_model_of_any_format_reads_every_other(tmp_path, training):
    expected = encoded(trained(tmp_path, "csv", FORMS["csv"](FRAME), slots=SLOTS), FRAME)
    if isinstance(data := FORMS[training](FRAME), str | bytes):
        reader = trained(tmp_path, "table", data, slots=SLOTS)
    else:
        state = make_reader("table", {"slots": SLOTS}).fit([data])
        reader = FittedState("table", {"slots": SLOTS}, json.loads(json.dumps(state))).reader()
    for form in FORMS.values():
        assert encoded(reader, form(FRAME)) == expected
        found = encoded(reader, form(FRAME[["city", "b", "a"]]), ["x", "city"])
        assert found == {"x": expected["x"], "city": expected["city"]}


def test_columns_without_names_are_matched_by_their_number(tmp_path):
    slots = {
        "x": {"type": "number", "column": "*", "scale": False},
        "y": {"type": "label", "column": 1},
    }
    reader = trained(tmp_path, "table", "a,1,2\nb,3,4\na,5,6\n", slots=slots)
    for data in (
        "7,8\n",
        "a,7,8\n",
        np.array([[7, 8]]),
        pd.DataFrame([[7, 8]]),
        pd.DataFrame([["a", 7, 8]]),
    ):
        assert encoded(reader, data, ["x"]) == {"x": [[7, 8]]}
    with pytest.raises(DataError, match="got 4 column"):
        encoded(reader, "a,7,8,9\n", ["x"])


def test_skip_keeps_columns_out_of_the_rest(tmp_path):
    text = "id,a,b,city,y,\n1,2,3,Oslo,no,\n"
    assert trained(tmp_path, "csv", text, slots=SLOTS, skip=["ID", 3]).encoders["x"].keys == ["a"]
    with pytest.raises(ConfigError, match=r"skip has 'idd'.*did you mean 'id'"):
        trained(tmp_path, "csv", text, slots=SLOTS, skip=["idd"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,2\n,\n3,4\n", [("1", "2"), ("", ""), ("3", "4")]),
        ("a,b\n,\n\n3,4\n,\n,\n\n", [("", ""), ("3", "4")]),
        ("a,b\n", []),
        ("", []),
        ('{"a": 1, "b": 2}\n{}\n\n{"a": 3}\n', [(1, 2), (None, None), (3, None)]),
    ],
)
@pytest.mark.usefixtures("both_paths")
def test_a_row_with_no_values_is_a_sample_unless_it_trails(tmp_path, text, expected):
    reader = trained(
        tmp_path, "csv", "a,b,y\n1,2,x\n", slots={"a": "number", "b": "number", "y": "label"}
    )
    assert samples(reader, text) == expected
    assert len(read(reader, "a,b,y\n1,2,x\n,,\n1,2,x\n")["y"]) == 2


@pytest.mark.parametrize("model", TEXT_MODELS)
@pytest.mark.parametrize(
    "lines",
    [
        ["it is broken", "late", "Please call, message, or email me", "a refund, again, please"],
        ["Please call, message, or email me", "a refund, again, please", "no, not, that"],
        ["call,message,email", "it is late"],
        ["it is late", "message", "text"],
        ["message me at 5", "call me at 6"],
        ["", "after a blank", "", ""],
        ['"quoted" start', '"open', "{not json}", '{"error": 1, "code": 2}', "[1] note"],
        ['{"error": 1, "code": 2}', "it is late"],
        ["fault, I think", "delivery, surely"],
        ["1 2:3", "a; b; c", "a | b"],
    ],
)
def test_a_sentence_is_never_a_header(tmp_path, model, lines):
    name, data, options = TEXT_MODELS[model]
    assert samples(trained(tmp_path, name, data, **options), "\n".join(lines) + "\n") == lines


@pytest.mark.parametrize("model", TEXT_MODELS)
@pytest.mark.parametrize(
    ("data", "name"),
    [
        ('message\n"a, b"\n""\nc\n\n', "new"),
        ("message\na, b\n\nc\n", "new.csv"),
        ('"a, b"\n""\nc\n', "new.csv"),
        ('id,Message\n1,"a, b"\n2,\n3,c\n', "new"),
        ("Tickets;\n;\nid;message\n1;a, b\n;\n3;c\n;\n", "new"),
        ('id, message\n1, "a, b"\n2, \n3, c\n', "new"),
        ("id\twords\tmessage\n1\t2\ta, b\n2\t0\t\n3\t1\tc\n", "new"),
        ("fault\ta, b\nFault\t\ndelivery\tc\n", "new"),
        ('"a, b",fault\n,fault\nc,delivery\n', "new.csv"),
        ('{"message": "a, b"}\n{"message": ""}\n{"message": "c"}\n', "new"),
        (pd.DataFrame({"id": 1, "message": ["a, b", "", "c"]}), None),
        (pd.Series(["a, b", "", "c"]), None),
        (pl.DataFrame({"body": ["a, b", "", "c"]}), None),
    ],
)
@pytest.mark.usefixtures("both_paths")
def test_texts_are_found_in_any_table(tmp_path, model, data, name):
    provider, training, options = TEXT_MODELS[model]
    assert samples(trained(tmp_path, provider, training, **options), data, name) == [
        "a, b",
        "",
        "c",
    ]


@pytest.mark.parametrize("model", TEXT_MODELS)
def test_a_table_that_lacks_the_text_is_refused(tmp_path, model):
    name, data, options = TEXT_MODELS[model]
    with pytest.raises(DataError, match=r"line 1: it has no column 'message'.*'id', 'body'"):
        samples(trained(tmp_path, name, data, **options), "id,body\n1,late\n2,broken\n", "new.csv")


def test_a_model_of_text_is_tested_on_the_table_that_it_came_from(tmp_path):
    name, data, options = TEXT_MODELS["text"]
    reader = trained(tmp_path, name, data, **options, label_column="topic")
    expected = read(reader, "fault\tit is broken\ndelivery\tthe parcel is late\n")
    with_ids = "".join(
        f"{x},{y}\n" for x, y in zip(["label", 1, 2], TICKETS.splitlines(), strict=True)
    )
    assert read(reader, with_ids) == read(reader, TICKETS.replace("topic", "kind")) == expected


def test_a_training_text_may_be_the_name_of_its_column(tmp_path):
    reader = trained(tmp_path, "text", "a\ttext\nb\twords\na\t\n")
    assert read(reader, "a\ttext\nb\twords\n")["label"] == [0, 1]
    assert reader.label_names("words")[1:] == ["text", "words"]


@pytest.mark.parametrize("model", TAGGERS)
@pytest.mark.parametrize(
    "text",
    [
        "Li\nleft\n\n#\n",
        "Li NNP B-NP B-PER\nleft VBD B-VP O\n\n# SYM O O\n",
        "# a note\nLi\tNNP\nleft\tVBD\n\n#\tSYM\n",
        "# text = Li left\n1\tLi" + "\t_" * 8 + "\n2\tleft" + "\t_" * 8 + "\n\n1\t#" + "\t_" * 8,
        '{"tokens": ["Li", "left"]}\n{"tokens": ["#"]}\n',
    ],
)
@pytest.mark.usefixtures("both_paths")
def test_a_tagger_finds_its_tokens_in_any_layout(tmp_path, model, text):
    name, data, options = TAGGERS[model]
    assert samples(trained(tmp_path, name, data, **options), text) == [["Li", "left"], ["#"]]


@pytest.mark.parametrize("model", TAGGERS)
@pytest.mark.parametrize(
    "lines",
    [
        ["Ana left Lima.", "Omar left Pune."],
        ["Ana left Lima .", "", "# 1 in Oslo", "Hello"],
        ["Hello", "Li left"],
        ["ANA LEFT LIMA", "LI LEFT OSLO"],
        ["words fail me", "text me now", "tokens are small"],
        ["Анна уехала домой", "Омар уехал туда"],
        ["我在北京。", "他去了上海"],
        ["Ana left Lima.", "Li left Oslo.", "Omar left Pune.", ""] * 3,
    ],
)
def test_a_tagger_gets_raw_sentences_as_strings(tmp_path, model, lines):
    name, data, options = TAGGERS[model]
    assert samples(trained(tmp_path, name, data, **options), "\n".join(lines) + "\n") == lines


@pytest.mark.parametrize(
    ("model", "sent", "expected"),
    [
        (TEXT_MODELS["csv"], "it is late\n", ["it is late"]),
        (TEXT_MODELS["csv"], "\n", [""]),
        (TEXT_MODELS["jsonl"], '{"message": "late"}\n', ["late"]),
        (TAGGERS["conll"], "Li left Oslo.\n", ["Li left Oslo."]),
        (TAGGERS["conll"], "Li\nleft\n\n", [["Li", "left"]]),
        (("csv", "a,b,y\n1,2,x\n", {"slots": {"a": "number", "y": "label"}}), "a,b\n,\n", [""]),
    ],
)
def test_a_pipe_is_not_waited_for(tmp_path, model, sent, expected):
    reader = trained(tmp_path, model[0], model[1], **model[2])
    out, into = os.pipe()
    with open(out, "rb") as source, open(into, "wb", buffering=0) as sink:
        sink.write(sent.encode())
        with reader.open(from_stream(source, "pipe"), inputs(reader)) as table:
            (cells,) = next(reader.feature_set.rows(table, inputs(reader))).cells.values()
            assert to_list(cells) == expected


def test_a_blank_line_of_libsvm_is_a_sample_where_lines_have_no_labels(tmp_path):
    reader = trained(tmp_path, "libsvm", "1 1:1\n0 2:1\n")
    assert samples(reader, "1:1\n\n# a note\n\n2:3\n\n") == [{1: 1}, {}, {}, {2: 3}]
    assert samples(reader, "0 1:1\n\n0\n") == [{1: 1}, {}]


def test_a_block_is_freed_without_a_garbage_collection(tmp_path):
    reader = trained(tmp_path, "csv", FORMS["csv"](FRAME), slots=SLOTS)
    gc.disable()
    try:
        values = [weakref.ref(x.columns["x"].values) for x in reader.blocks(FRAME, ["x"])]
        assert [each() for each in values] == [None]
    finally:
        gc.enable()
