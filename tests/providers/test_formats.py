import gzip
import io
import os

import numpy as np
import pytest

from paddlish.data.hashing import hash_id
from paddlish.errors import ConfigError, DataError
from paddlish.providers import strings
from paddlish.providers.features import text as text_slot
from paddlish.providers.formats import files
from tests.providers.reading import inputs, read, trained, unlabelled

SLOTS = {"x": {"type": "number", "column": ["a", "b"]}, "city": "category", "y": "label"}
CSV = "a,b,city,y\n1,10,Oslo,no\n3,,New York,yes\n2,30,New York,no\n"
TEXT = "pos\tGood, good film!\nneg\tIt's bad\n"
CONLL = "Ann N B-PER\nLee N I-PER\nruns V O\n\n# SYM O\nOslo N B-LOC\n"
CLEAN = {
    "csv": (CSV, {"slots": SLOTS}),
    "text": (TEXT, {}),
    "jsonl": ('{"a": 1, "b": 2, "city": 7, "y": true}\n{"a": 3, "y": false}\n', {"slots": SLOTS}),
    "libsvm": ("+1 1:0.5 4:-2\n-1 2:1e-1\n", {}),
    "conll": (CONLL, {}),
}


@pytest.fixture(autouse=True, params=[5, 1 << 18], ids=["in-pieces", "whole"])
def _read_size(request, monkeypatch):
    monkeypatch.setattr(files, "_READ_BYTES", request.param)


@pytest.fixture(autouse=True, params=[1, 1 << 30], ids=["scanned", "by-python"])
def _min_scan_length(request, monkeypatch):
    monkeypatch.setattr(strings, "_MIN_SCAN_LENGTH", request.param)
    monkeypatch.setattr(text_slot, "_NATIVE_THRESHOLD", 0)


def test_csv_scales_imputes_and_encodes_its_fields(tmp_path):
    reader = trained(tmp_path, "csv", CSV, slots=SLOTS)
    got = read(reader, CSV + "6,NA,Lima,yes\n")
    a = (np.array([1, 3, 2, 6]) - 2) / np.std([1, 3, 2])
    np.testing.assert_allclose(got["x"], np.column_stack([a, [-1, 0, 1, 0]]), atol=1e-6)
    assert (got["city"], got["y"]) == ([2, 1, 1, 0], [0, 1, 0, 1])
    assert reader.label_names("y") == ["no", "yes"]
    assert reader.label_names("x") is None


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text + " \n\n",
        lambda text: text.rstrip(),
        lambda text: gzip.compress(text.encode(), mtime=0),
    ],
)
def test_any_way_of_saving_reads_the_same(tmp_path, name, save):
    text, options = CLEAN[name]
    expected = read(trained(tmp_path, name, text, **options), text)
    assert read(trained(tmp_path, name, save(text), **options), save(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\n" + CSV.replace(",", ";"),
        "Sales, 2024,,\n,,,\n" + CSV.replace("a,b,city", " A,B ,City") + ",,,\n",
        CSV.replace(",", "\t").replace("\n", "\t\n"),
        CSV.replace(",", ", ").replace("New York", '"New York"'),
        'y,"a\nnote",city,b,a\nno,"x,""y""\nz",Oslo,10,"1"\nyes,,New York,,3\nno,,New York,30,2\n',
    ],
)
def test_spreadsheets_read_like_clean_csv(tmp_path, text):
    expected = read(trained(tmp_path, "csv", CSV, slots=SLOTS), CSV)
    assert read(trained(tmp_path, "csv", text, slots=SLOTS), text) == expected


def test_csv_options(tmp_path):
    slots = {"x": {"type": "target", "column": "*"}, "c": {"type": "category", "column": -1}}
    slots["c"]["hash"] = 100
    text = '1,5;-2;"a\n0,25;1,5e1;b\n'
    options = {"header": False, "decimal": ",", "quotes": False, "delimiter": ";"}
    got = read(trained(tmp_path, "csv", text, slots=slots, **options), text)
    assert got == {"x": [[1.5, -2], [0.25, 15]], "c": [hash_id('"a', 100), hash_id("b", 100)]}


def test_text_in_both_forms(tmp_path):
    reader = trained(tmp_path, "text", "Reviews\t\nlabel\ttext\n" + TEXT)
    assert reader.label_names("words") == ["<unk>", "good", "film", "!", "it's", "bad"]
    expected = {"words": [[1, 0, 5]], "label": [1]}
    assert (
        read(reader, "pos\tGOOD or\tbad.") == read(reader, "__label__pos good or bad") == expected
    )


def test_a_bag_has_each_word_and_pair_once_and_no_pair_across_samples(tmp_path):
    reader = trained(tmp_path, "text", TEXT, words={"bag": True, "ngrams": 2})
    both = read(reader, "pos\tgood film good film\nneg\t\nneg\tbad\n")["words"]
    assert [len(bag) for bag in both] == [4, 0, 1]
    assert {weight for _, weight in both[0]} == {0.5}
    assert both[2] == [(5, 1)]


def test_several_labels(tmp_path):
    text = "__label__b __label__a x\n__label__c y\n"
    with pytest.raises(DataError, match=r"line 1: got 2 labels.*multiple"):
        trained(tmp_path, "text", text)
    reader = trained(tmp_path, "text", text, label={"multiple": True})
    assert read(reader, text)["label"] == [[0, 1], [2]]


def test_libsvm_leaves_out_features_that_training_never_saw(tmp_path):
    reader = trained(tmp_path, "libsvm", CLEAN["libsvm"][0])
    got = read(reader, "# note\n1.0 qid:3 9:1  4:2.5 # note\n-1\n")
    assert got == {"features": [[(4, 2.5)], []], "label": [1, 0]}


def test_conll_orders_tags_for_the_chunk_evaluator(tmp_path):
    reader = trained(tmp_path, "conll", "-DOCSTART- X O\n\n# sent_id = 1\n" + CONLL)
    assert reader.label_names("tags") == ["B-LOC", "I-LOC", "B-PER", "I-PER", "O"]
    assert read(reader, CONLL) == {"words": [[1, 2, 3], [4, 5]], "tags": [[2, 3, 4], [4, 0]]}


def test_jsonl_lists(tmp_path):
    slots = {"v": {"type": "number", "scale": False}, "t": {"type": "category", "sequence": True}}
    text = '{"v": [1, 2], "t": ["a", 3]}\n{"v": [3, null], "t": []}\n'
    got = read(trained(tmp_path, "jsonl", text, slots=slots), text)
    assert got == {"v": [[1, 2], [3, 2]], "t": [[1, 2], []]}


def saved(save, *array, **arrays):
    save(file := io.BytesIO(), *array, **arrays)
    return file.getvalue()


def test_numpy_files(tmp_path):
    data = saved(np.savez, x=np.eye(2), w=[4, 0, 2], w_lengths=[1, 2], label=[0, 1])
    reader = trained(tmp_path, "numpy", data)
    assert read(reader, data) == {"x": [[1, 0], [0, 1]], "w": [[4], [0, 2]], "label": [0, 1]}
    assert (reader.types["w"].dim, inputs(reader)) == (5, ["x", "w"])

    slots = {"x": {"type": "number", "column": "*"}, "y": {"type": "label", "column": 1}}
    reader = trained(tmp_path, "numpy", saved(np.save, [[7.0, 0], [5, 2]]), slots=slots)
    assert reader.label_names("y") == ["5", "7"]
    assert unlabelled(reader, gzip.compress(saved(np.save, [[3.0]]))) == {"x": [[2]]}


def test_a_numpy_matrix_gives_a_slot_its_columns_in_order(tmp_path):
    slots = {"x": {"type": "number", "column": [4, 2], "scale": False}}
    slots |= {"y": {"type": "target", "column": [1, 3]}}
    data = saved(np.save, [[1, 2, 3, 4], [5, np.nan, 7, 8]])
    reader = trained(tmp_path, "numpy", data, slots=slots)
    assert read(reader, data) == {"x": [[4, 2], [8, 2]], "y": [[1, 3], [5, 7]]}
    assert unlabelled(reader, saved(np.save, [[2, 4]])) == {"x": [[4, 2]]}
    with pytest.raises(DataError, match="sample 2, column 3: the number is missing"):
        read(reader, saved(np.save, [[1, 2, 3, 4], [5, 6, np.nan, 8]]))


@pytest.mark.parametrize(
    ("name", "bare"),
    [
        ("csv", "city;b;a\nOslo;10;1\nNew York;;3\nNew York;30;2\n"),
        ("text", "Good, good film!\nIt's bad\n"),
        ("jsonl", '{"a": 1, "b": 2, "city": 7}\n{"a": 3}\n'),
        ("libsvm", "1:0.5 4:-2\n2:1e-1\n"),
        ("conll", "Ann\nLee\nruns\n\n#\nOslo\n"),
    ],
)
def test_prediction_needs_no_labels(tmp_path, name, bare):
    text, options = CLEAN[name]
    reader = trained(tmp_path, name, text, **options)
    expected = {slot: read(reader, text)[slot] for slot in inputs(reader)}
    assert unlabelled(reader, bare) == unlabelled(reader, text) == expected


@pytest.mark.parametrize(("name", "line"), [("text", "bad\n"), ("csv", "a,b,city\n1,2,x\n")])
def test_a_sample_comes_out_of_a_pipe_that_is_still_open(tmp_path, name, line):
    text, options = CLEAN[name]
    reader = trained(tmp_path, name, text, **options)
    out, into = os.pipe()
    with open(out, "rb") as source, open(into, "wb", buffering=0) as sink:
        sink.write(line.encode())
        blocks = reader.blocks(files.from_stream(source, "pipe"), inputs(reader))
        assert list(next(blocks).columns) == inputs(reader)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("csv", CSV + "\n1,x,a,no\n", r"test, line 6, column 'b': got 'x' in place of a number"),
        ("csv", CSV + '1,"2,500",a,no\n', r"line 5.*option decimal"),
        ("csv", CSV + "1,1e99,a,no\n", r"line 5, column 'b'.*finite"),
        ("csv", CSV + "1,2,a,b,no\n", r"line 5: got 5 cell.*Quote"),
        ("csv", CSV + '1,2,"a,no\n1,2,a,no\n', r"line 5: a quote opens"),
        ("csv", CSV + "1,2,a,\n", r"line 5, column 'y': the label is missing"),
        ("csv", CSV + "1,2,a,maybe\n", r"line 5.*'maybe' is not among"),
        ("csv", CSV.replace("city", "cty"), r"line 1: .*'city'; did you mean 'cty'"),
        ("csv", "a,b,city,y,a\n", r"several columns are called 'a'"),
        ("text", (TEXT + "pos\tcafé\n").encode("cp1252"), r"line 3: .*not utf-8.*encoding"),
        ("text", TEXT.encode("utf-16"), r"line 1: .*utf-16"),
        ("text", TEXT + "pos good\n", r"line 3: .*no tab"),
        ("text", gzip.compress(TEXT.encode(), mtime=0)[:-9], r"gzip data is damaged"),
        ("jsonl", "\n[1]\n", r"line 2: got \[1\]"),
        ("jsonl", '{"a": 1, "b": 1, "cty": 1, "y": true}\n', r"no column 'city'; did you mean"),
        ("libsvm", "1 1:1\n\n1 2:1 3:x\n", r"line 3: got '3:x'"),
        ("libsvm", "1 1:1 7\n", r"line 1: got '7'"),
        ("libsvm", "1 -1:1\n", r"line 1: got '-1:1'"),
        ("libsvm", "1 1:\n", r"line 1: got '1:'"),
        ("conll", CONLL + "x O\n", r"line 7: got 2 column"),
        ("conll", CONLL + "x N B-ORG\n", r"line 7, column 3: the label 'B-ORG'"),
    ],
)
def test_errors_name_the_file_and_line(tmp_path, name, data, message):
    text, options = CLEAN[name]
    with pytest.raises(DataError, match=message):
        read(trained(tmp_path, name, text, **options), data)


def test_text_in_the_place_of_labels_is_refused(tmp_path):
    with pytest.raises(DataError, match="nearly every sample has a label of its own"):
        trained(tmp_path, "text", "".join(f"text {n}\tpos\n" for n in range(20)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delimeter": ";"}, "did you mean 'delimiter'"),
        ({"header": "no"}, "needs header to be bool"),
        ({"slots": {"a": "numbr"}}, "did you mean 'number'"),
        ({"slots": {"a": {"type": "text", "ngrams": 2}}}, "need the option bag"),
        ({"slots": {"a": {"type": "label", "column": 9}}}, "column 9, but they are 1 to 4"),
    ],
)
def test_options_are_checked(tmp_path, options, message):
    with pytest.raises(ConfigError, match=message):
        trained(tmp_path, "csv", CSV, **options)


def test_text_with_its_columns_swapped_is_refused(tmp_path):
    data = "".join(f"item number {n % 6}\t{n % 2}\n" for n in range(60))
    with pytest.raises(DataError, match=r"6 labels.* for just 2 texts. The label goes before"):
        trained(tmp_path, "text", data)
