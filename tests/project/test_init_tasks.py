"""The task that `init` finds in each format, and the answers of the model that it writes."""

import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import paddlish
from tests.command import run_command
from tests.project.tables import train, write_csv, write_jsonl, write_lines

RNG = np.random.RandomState(0)
TOPICS = {"billing": "invoice", "delivery": "parcel", "fault": "broken"}
SETS = [random.Random(n).sample(list(TOPICS), n % 3) for n in range(300)]
TICKETS = [f"my {' and '.join(map(TOPICS.get, topics))} is it again" for topics in SETS]
TOKENS = [["Li", "left", "Oslo"], ["Ana", "saw", "us", "in", "Lima"]] * 40
TAGS = [["B-PER", "O", "B-LOC"], ["B-PER", "O", "O", "O", "B-LOC"]] * 40


def write_parquet(path, columns):
    pa.parquet.write_table(pa.table(columns), path)
    return path


def answers(project, path, passes=10):
    train(project.folder, passes)
    output = run_command(project.folder, "predict", "--model=output/latest", "--json", str(path))
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("label", np.arange(900) % 30, "classification"),
        ("target", RNG.randint(60, size=900), "classification"),
        ("topic_id", RNG.zipf(1.5, 900).clip(max=40) * 7, "classification"),
        ("stars", RNG.randint(1, 6, size=900), "classification"),
        ("target", RNG.poisson(30, 900), "regression"),
        ("target", RNG.geometric(0.1, 900), "regression"),
        ("label", RNG.randint(100, 300, size=900) * 1000, "regression"),
        ("price", RNG.choice([5, 10, 20], 900), "regression"),
        ("claims", RNG.poisson(1, 900), "regression"),
    ],
)
def test_integers_are_classes_or_a_quantity(tmp_path, name, values, task):
    assert paddlish.init(tmp_path, {"x": RNG.rand(900), name: values}).objective == task


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["None", "Mild", "Severe", "", "NaN"], ["Mild", "None", "Severe"]),
        (["NA", "EU", "AS", "?"], ["AS", "EU", "NA"]),
        (["NA", "spam", "ham", "NULL"], ["ham", "spam"]),
        (["True", "False", "None"], ["False", "True"]),
        (["+", "-", ""], ["+", "-"]),
        (["1", "1.0", "2", "NA"], ["1", "2"]),
    ],
)
def test_rows_with_no_label_are_left_out(tmp_path, labels, classes):
    data = {"x": RNG.rand(10 * len(labels)), "label": labels * 10}
    project = paddlish.init(tmp_path / "new", write_csv(tmp_path / "data.csv", data))
    assert project.classes == classes
    missing = [x for x in labels if x.removesuffix(".0") not in classes]
    assert project.samples["unlabelled"] == 10 * len(missing)
    train(project.folder, passes=1)


@pytest.mark.parametrize(("factor", "is_total"), [(1, True), (1.1, False)])
@pytest.mark.parametrize("at", [0, 50])
def test_a_row_with_the_total_is_left_out(tmp_path, at, factor, is_total):
    prices = RNG.uniform(1, 9, 50).round(2)
    data = {"x": RNG.rand(51), "price": np.insert(prices, at, round(factor * prices.sum(), 2))}
    project = paddlish.init(tmp_path / "new", write_csv(tmp_path / "data.csv", data))
    assert sum(project.samples.values()) == 51 - is_total
    assert ("its total is left out" in str(project)) == is_total


@pytest.mark.parametrize(
    "write",
    [
        lambda at: write_jsonl(at / "a.jsonl", {"text": TICKETS, "labels": SETS}),
        lambda at: write_parquet(at / "a.parquet", {"topics": SETS, "text": TICKETS}),
        lambda at: write_csv(at / "a.csv", {"text": TICKETS, "topics": SETS}),
        lambda at: write_csv(at / "a.csv", {"text": TICKETS, "topics": map(";".join, SETS)}),
    ],
)
def test_lists_of_labels(tmp_path, write):
    project = paddlish.init(tmp_path / "new", path := write(tmp_path))
    assert (project.objective, project.samples["unlabelled"]) == ("multilabel", 0)
    assert [sorted(x["labels"]) for x in answers(project, path, 20)] == list(map(sorted, SETS))


@pytest.mark.parametrize(
    "write",
    [
        lambda at: write_jsonl(at / "a.jsonl", {"id": range(80), "tokens": TOKENS, "ner": TAGS}),
        lambda at: write_parquet(at / "a.parquet", {"b": TAGS, "tokens": TOKENS}),
        lambda at: write_csv(at / "a.csv", {"a": TOKENS, "b": TAGS}),
        lambda at: write_csv(at / "a.csv", {"a": map(" ".join, TOKENS), "b": map(" ".join, TAGS)}),
    ],
)
def test_tokens_beside_tags(tmp_path, write):
    project = paddlish.init(tmp_path / "new", path := write(tmp_path))
    assert [answer["labels"] for answer in answers(project, path)] == TAGS


def test_integer_tags_among_other_lists(tmp_path):
    ids = [[("O", "B-PER", "B-LOC").index(tag) for tag in tags] for tags in TAGS]
    data = {"tokens": TOKENS, "ner_tags": ids, "pos_tags": [[7] * len(x) for x in ids]}
    project = paddlish.init(tmp_path / "new", path := write_parquet(tmp_path / "a.parquet", data))
    assert [list(map(int, answer["labels"])) for answer in answers(project, path)] == ids


def test_flags_name_the_columns_of_a_conll_file(tmp_path):
    rows = [
        [*(f"{y} NN {x}" for x, y in zip(*pair, strict=True)), ""]
        for pair in zip(TOKENS, TAGS, strict=True)
    ]
    path = write_lines(tmp_path / "a.conll", (line for lines in rows for line in lines))
    project = paddlish.init(tmp_path / "new", path, label=1, columns={3: "tokens"})
    assert [answer["labels"] for answer in answers(project, path)] == TAGS


def test_a_row_with_too_few_tags_is_refused(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", {"tokens": TOKENS, "tags": [*TAGS[:-1], ["O"]]})
    with pytest.raises(
        paddlish.PaddlishError, match=r"line 80, column 'tags': got 1 tag\(s\) for 5"
    ):
        paddlish.init(tmp_path / "new", path)


def test_libsvm_regression_answers_in_its_own_units(tmp_path):
    sizes = RNG.uniform(50, 300, 1000)
    lines = (f"{3000 * x:.0f} 1:{x:.1f} 2:{RNG.randint(1, 6)}" for x in sizes)
    project = paddlish.init(tmp_path / "new", write_lines(tmp_path / "a.svm", lines))
    (answer,) = answers(project, write_lines(tmp_path / "new.svm", ["0 1:100 2:3"]), 30)
    assert answer["value"] == pytest.approx(300_000, rel=0.03)


def test_libsvm_with_several_labels(tmp_path):
    sets = [sorted(RNG.choice(5, RNG.randint(1, 3), replace=False)) for _ in range(400)]
    lines = (",".join(map(str, x)) + "".join(f" {n + 1}:1" for n in x) for x in sets)
    project = paddlish.init(tmp_path / "new", write_lines(tmp_path / "a.svm", lines))
    (answer,) = answers(project, write_lines(tmp_path / "new.svm", ["0 1:1 3:1"]), 20)
    assert sorted(answer["labels"]) == ["0", "2"]


def test_fasttext_lines_with_no_label_are_left_out(tmp_path):
    lines = [*["__label__a one word", "__label__b two words"] * 20, "no label here"]
    project = paddlish.init(tmp_path / "new", write_lines(tmp_path / "a.txt", lines))
    assert (project.objective, project.samples["unlabelled"]) == ("classification", 1)
    assert train(project.folder).predict(["two words"])[0]["label"] == "b"


def test_a_text_with_a_numeric_target(tmp_path):
    lines = [f"{100.5 + 20 * len(x)}\t{text}" for x, text in zip(SETS, TICKETS, strict=True)]
    project = paddlish.init(tmp_path / "new", write_lines(tmp_path / "a.tsv", lines))
    (answer,) = answers(project, write_lines(tmp_path / "new.txt", [TICKETS[2]]), 20)
    assert answer["value"] == pytest.approx(140.5, abs=3)


@pytest.mark.parametrize(
    ("make", "task"),
    [
        (lambda x: (x[:, 0] > 0).astype(int), "classification"),
        (lambda x: 5 * x[:, :1], "regression"),
        (lambda x: 5 * x[:, :2], "regression"),
    ],
)
def test_numpy_arrays(tmp_path, make, task):
    x = RNG.randn(400, 4).astype(np.float32)
    np.savez(tmp_path / "a.npz", x=x, y=make(x))
    project = paddlish.init(tmp_path / "new", tmp_path / "a.npz")
    assert (project.objective, project.columns["vector"]) == (task, ["x"])
    found = [
        x.get("label", x.get("value", x.get("values")))
        for x in answers(project, tmp_path / "a.npz")
    ]
    assert np.abs(np.array(found, float).ravel() - make(x).ravel()).mean() < 0.1 * make(x).std()


def test_spare_columns_and_ids_leave_a_text_task(tmp_path):
    lines = [f"{n},{'ab'[n % 2]},my word{n % 2} is {n},{'more' * (n == 7)}," for n in range(60)]
    project = paddlish.init(
        tmp_path / "new", write_lines(tmp_path / "a.csv", ["id,v1,v2,,", *lines])
    )
    assert (project.task, project.columns["label"], project.columns["text"]) == (
        "text",
        ["v1"],
        ["v2"],
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_task_overrides_the_guess(tmp_path, task):
    data = {"x": RNG.rand(100), "count": np.arange(100) % 4, "label": np.arange(100) % 3}
    for label in ("count", "label"):
        assert paddlish.init(tmp_path / label, data, task=task, label=label).objective == task


def test_a_matrix_of_zeros_and_ones_is_several_labels(tmp_path):
    x = RNG.choice([-1.0, 1.0], (300, 3))
    np.savez(tmp_path / "a.npz", x=x, y=(x > 0).astype(int))
    project = paddlish.init(tmp_path / "new", tmp_path / "a.npz")
    found = [sorted(map(int, answer["labels"])) for answer in answers(project, tmp_path / "a.npz")]
    assert found == [np.flatnonzero(row > 0).tolist() for row in x]


def test_a_target_that_may_group_thousands_needs_a_flag(tmp_path):
    data = {"x": RNG.rand(100), "price": [f"{x:,}" for x in RNG.randint(1000, 9999, 100)]}
    with pytest.raises(paddlish.PaddlishError, match=r"--column price=target:\. "):
        paddlish.init(tmp_path, data)
    paddlish.init(tmp_path, data, columns={"price": "target:."})
    assert 1000 < train(tmp_path, passes=1).predict([{"x": 0.5}])[0]["value"] < 9999


def test_columns_of_one_name_are_both_read(tmp_path):
    lines = ["a,a,label", *(f"{n / 7},{n % 2},{n % 2}" for n in range(200))]
    project = paddlish.init(tmp_path / "new", path := write_lines(tmp_path / "a.csv", lines))
    assert [answer["label"] for answer in answers(project, path)] == ["0", "1"] * 100


@pytest.mark.parametrize("labels", [("yes", "no"), ("=1+1", "+1-555-0100")])
def test_a_first_row_that_often_recurs_is_no_header(tmp_path, labels):
    path = write_lines(tmp_path / "a.tsv", [f"{labels[0]}\tso good", f"{labels[1]}\tso bad"] * 20)
    assert paddlish.init(tmp_path / "new", path).columns == {"label": [1], "text": [2]}
