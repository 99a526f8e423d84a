"""One answer for each sample, in order, whatever holds the samples."""

import io
import json
import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import paddlish
from paddlish.errors import DataError
from paddlish.inference.formatting import tsv_label
from paddlish.inference.postprocess import records
from tests.command import run_command

COLUMNS = {
    "Plan": ["basic", None, "plus", "plus"],
    "size": [1.5, None, 9.0, 4.5],
    "noise": [0.5, None, 0.25, 0.75],
    "ticket id": ["t1", None, "t2", "t3"],
}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
TEXTS = ["my parcel", "", "it is broken", "", "message"]


def approx(answers):
    return [
        {key: pytest.approx(x, rel=1e-5) if isinstance(x, float) else x for key, x in y.items()}
        for y in answers
    ]


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        dict,
        lambda x: {key: np.array(values, object) for key, values in x.items()},
        lambda x: pd.DataFrame(x).convert_dtypes().to_dict("records"),
        lambda x: pd.DataFrame(x).iloc[:, ::-1].rename(columns=str.upper).assign(spare=1),
        lambda x: pd.DataFrame(x).rename(columns=str.upper).to_dict("records"),
        lambda x: pd.DataFrame(x).to_numpy(),
        lambda x: pd.DataFrame(x).to_numpy().tolist(),
        lambda x: iter(ROWS),
        lambda x: [{key: y for key, y in row.items() if y} for row in ROWS],
    ],
)
def test_a_table_may_come_from_any_library(load, make):
    model = load("table")
    wanted = model.predict(ROWS)
    assert [wanted[0]["label"], wanted[2]["label"]] == ["low", "high"]
    assert model.predict(make(COLUMNS)) == approx(wanted)
    assert model.forward(make(COLUMNS))[0].values == pytest.approx(model.forward(ROWS)[0].values)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "arrow"])
def test_a_file_may_have_any_format(from_init, load, tmp_path, suffix):
    frame, path, model = pl.DataFrame(COLUMNS), tmp_path / f"new.{suffix}", load("table")
    {
        "csv": frame.write_csv,
        "tsv": lambda x: frame.write_csv(x, separator="\t"),
        "jsonl": frame.write_ndjson,
        "parquet": frame.write_parquet,
        "arrow": frame.write_ipc,
    }[suffix](path)
    lines = run_command(
        tmp_path, "predict", f"--model={from_init('table')[0].latest}", "--json", path.name
    )
    assert list(map(json.loads, lines.splitlines())) == approx(model.predict(ROWS))
    assert model.predict(path) == approx(model.predict(ROWS))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: [x[0], None, x[2], float("nan"), x[4]],
        lambda x: [{"message": text or None} for text in x],
        lambda x: [{"id": 1, "Message": text or np.nan} for text in x],
        lambda x: pd.Series(x, name="anything").replace("", None),
        lambda x: pd.DataFrame({"parcel": "broken", "message": x}),
        lambda x: pl.Series(x),
        lambda x: pa.array(x),
        lambda x: {"message": x},
        lambda x: np.array(x),
        lambda x: np.array(x)[:, None],
    ],
)
def test_texts_are_found_by_their_column(load, make):
    model = load("text")
    wanted = model.predict(TEXTS)
    assert [wanted[0]["label"], wanted[2]["label"]] == ["delivery", "fault"]
    assert model.predict(make(TEXTS)) == approx(wanted)


@pytest.mark.parametrize("samples", [[{"a": "x", "b": "y"}], pd.DataFrame({"a": ["x"], "b": "y"})])
def test_texts_in_other_columns_are_refused(load, samples):
    with pytest.raises(DataError, match=r"no column.*'message'"):
        load("text").predict(samples)


@pytest.mark.parametrize("kind", ["table", "text", "libsvm", "tagging"])
def test_empty_input_has_no_answers(load, tmp_path, kind):
    (tmp_path / "empty").touch()
    model, frame = load(kind), pd.DataFrame(COLUMNS)[:0] if kind == "table" else pd.Series([])
    for data in [[], (), frame, pd.DataFrame(), np.empty((0, 4)), tmp_path / "empty"]:
        assert model.predict(data) == []


class Csr:
    """What is read of a SciPy matrix."""

    __module__ = "scipy.sparse"

    def __init__(self, dense):
        rows, self.indices = np.nonzero(dense)
        self.data, self.shape = dense[rows, self.indices], dense.shape
        self.indptr = np.searchsorted(rows, np.arange(len(dense) + 1))

    def tocsr(self):
        return self


def test_a_libsvm_model_takes_matrices_with_ids_from_0_or_1(load, tmp_path):
    (tmp_path / "new.svm").write_text("0 2:2 5:0.5\n0\n0 3:2 6:0.5\n")
    model, dense = load("libsvm"), np.zeros((3, 7))
    dense[[0, 0, 2, 2], [2, 5, 3, 6]] = 2, 0.5, 2, 0.5
    wanted = model.predict(tmp_path / "new.svm")
    assert [wanted[0]["label"], wanted[2]["label"]] == ["1", "2"]
    pairs = [[(2, 2), (5, 0.5)], [], [(3, 2), (6, 0.5)]]
    lists = [pairs, list(map(dict, pairs)), [[x] for x in pairs], [{"features": x} for x in pairs]]
    for data in [dense, Csr(dense), Csr(dense[:, 1:]), *lists]:
        assert model.predict(data) == approx(wanted)
    labelled = {"features": Csr(dense[::2, 1:]), "label": [1, 0]}
    assert model.evaluate(labelled)["metrics"]["accuracy"] == 0.5
    with pytest.raises(DataError, match="has 5 columns, so it is not clear"):
        model.predict(Csr(dense[:, 1:-1]))


def test_a_users_provider_takes_arrays_by_slot(project):
    project.run()
    model, xs = paddlish.load(project.folder / "out/best"), np.arange(12.0).reshape(4, 3) / 9
    for data in (xs, {"x": xs}, pd.DataFrame({"X": xs.tolist()})):
        assert model.predict(data) == approx(model.predict([[x] for x in xs]))


def warnings_of(caplog):
    return [x.getMessage() for x in caplog.records if x.levelname == "WARNING"]


@pytest.mark.parametrize("form", [dict, lambda x: pd.DataFrame(x).to_dict("records")])
def test_a_column_of_unknown_values_is_reported_once(load, caplog, form):
    model = load("table")
    fine = {"Plan": ["plus", "basic", "gold"] * 20, "size": [1.0] * 60, "noise": [0.5] * 60}
    fine["ticket id"] = [f"new{x}" for x in range(60)]
    model.predict(form(fine))
    assert warnings_of(caplog) == []
    for _ in range(2):
        model.predict(form(fine | {"Plan": ["gold"] * 60, "size": [None] * 60}))
    plan, size = sorted(warnings_of(caplog))
    assert "column 'Plan': about 100% of the values, such as 'gold'" in plan
    assert "column 'size'" in size


def test_a_pipe_that_goes_wrong_late_is_reported_before_it_ends(load, caplog):
    model, (reading, writing) = load("table"), os.pipe()
    with open(reading, "rb") as source, open(writing, "wb", 0) as sink:
        results = model.predict_stream(source)
        sink.write(b"plan,size,noise,ticket id\n")
        for plan, warnings in [(b"plus", 0), (b"gold", 1)]:
            for _ in range(60):
                sink.write((plan + b",1,0.5,t1\n") * 200)
                assert len(records(next(results))) == 200
            assert len(warnings_of(caplog)) == warnings


def test_a_tagger_takes_raw_sentences(load):
    model, sentences = load("tagging"), ["Ana  left New York.", "", "Li left Oslo ."]
    tokens = [["Ana", "left", "New", "York", "."], [], ["Li", "left", "Oslo", "."]]
    wanted = [{"labels": x.split()} for x in ("B-PER O B-LOC I-LOC O", "", "B-PER O B-LOC O")]
    for data in (sentences, tokens, pd.Series(sentences), pl.DataFrame({"tokens": tokens})):
        assert model.predict(data) == wanted
        assert [x["tokens"] for x in model.predict(data, tokens=True)] == tokens
    stream = io.BytesIO("\n".join(sentences).encode())
    assert [x for batch in model.predict_stream(stream) for x in records(batch)] == wanted


def test_spans_have_offsets_and_a_confidence(from_init, load, tmp_path):
    sentences = ["Ana  left New York.", "left", "=Li left Oslo"]
    answers = load("tagging").predict(sentences, spans=True)
    name, town = answers[0]["spans"]
    assert town == {
        "type": "LOC",
        "text": "New York",
        "start": 10,
        "end": 18,
        "confidence": pytest.approx(1, abs=0.05),
    }
    assert 0.6 < name["confidence"] < 0.99  # A tenth of the names have no tag.
    (from_tokens,) = load("tagging").predict([["Ana", "left", "New", "York", "."]], spans=True)
    assert from_tokens["spans"][1:] == approx([town | {"start": 9, "end": 17}])

    (tmp_path / "new.txt").write_text("\n".join(sentences))
    command = tmp_path, "predict", f"--model={from_init('tagging')[0].latest}", "new.txt", "--spans"
    printed = list(map(json.loads, run_command(*command, "--json").splitlines()))
    assert [x["spans"] for x in printed] == [approx(x["spans"]) for x in answers]
    first, _, last = (x.split("\t") for x in run_command(*command, "--tokens").splitlines())
    assert first[1:6] == ["Ana left New York .", "PER LOC", r"Ana New\ York", "0 10", "3 18"]
    assert last[1].startswith("\\=")


def test_only_a_tagger_has_spans(load):
    with pytest.raises(paddlish.PaddlishError, match="--spans needs a CRF or a softmax"):
        load("text").predict(["my parcel"], spans=True)


@pytest.mark.parametrize(
    "label",
    ["=1+1", "+1-555-0100", "-2+3", "@A1", "  =1", "\t=1", "\r-1+1", "- 1", "\uff1d1", '"a'],
)
def test_a_formula_is_escaped(label):
    assert tsv_label(label).startswith("\\")


@pytest.mark.parametrize("label", ["-1", "+1", "-0.5", "-1e-3", "-", "a=b", "1+1"])
def test_a_plain_label_stays(label):
    assert tsv_label(label) == label


SOFTMAX_TAGGER = """\
data: {train_list: t.conll, test_list: null, module: paddlish, obj: conll}
settings: {batch_size: 4, learning_rate: 0.1, learning_method: adam}
layers:
  words: {data: }
  tags: {data: }
  vectors: {embedding: words, size: 4}
  p: {fc: vectors, size: tags.size, act: softmax}
  cost: {classification_cost: p, label: tags}
outputs: cost
"""


def test_a_softmax_tagger_has_spans_too(tmp_path):
    (tmp_path / "t.conll").write_text("Dogs\tNOUN\nrun\tVERB\n\nrun\tNOUN\nrun\tVERB\n\n" * 20)
    (tmp_path / "c.yaml").write_text(SOFTMAX_TAGGER)
    model = paddlish.load(
        paddlish.train(tmp_path / "c.yaml", save_dir=tmp_path, num_passes=2).latest
    )
    answer, *empty = model.predict(["Dogs run", None, float("nan")], spans=True)
    assert [(x["type"], x["text"]) for x in answer["spans"]] == [("NOUN", "Dogs"), ("VERB", "run")]
    assert [x["confidence"] for x in answer["spans"]] == pytest.approx(answer["probabilities"])
    assert empty == model.predict([""], spans=True) * 2
    assert empty[0] == {"labels": [], "probabilities": [], "spans": []}
    (vectors,) = model.predict(["Dogs run!"], layers="vectors", tokens=True)
    assert (vectors["tokens"], len(vectors["values"])) == (["Dogs", "run", "!"], 3)
    assert model.evaluate(tmp_path / "t.conll")["metrics"]["accuracy"] == 0.75


def test_a_text_beside_its_tags_is_not_split_again(load):
    data = {"tokens": ["Ana left Oslo."], "tags": ["B-PER O B-LOC"]}
    assert [len(x["labels"]) for x in load("tagging").predict(data)] == [3]
    assert load("tagging").evaluate(data)["samples"] == 1
