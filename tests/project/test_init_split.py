"""The rows that `init` holds out."""

import datetime
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import paddlish
from tests.project.tables import train, write_csv, write_jsonl, write_lines

RNG = np.random.RandomState(0)


def parts(folder, data, **flags):
    project = paddlish.init(folder, data, **flags)
    paths = (folder / project.files[part] for part in ("train", "test"))
    return [pd.read_json(path, lines=True) for path in paths]


def test_small_classes_are_tested_too(tmp_path):
    labels = [f"big{n % 2}" for n in range(1000)] + [f"c{n % 800}" for n in range(3200)] + ["one"]
    training, test = parts(tmp_path, {"x": RNG.rand(4201), "label": labels})
    assert test.label.str.startswith("c").mean() == pytest.approx(3200 / 4200, abs=0.01)
    assert set(training.label) == set(labels)


def test_a_periodic_file_is_split_at_random_and_always_alike(tmp_path):
    data = {"phase": np.arange(1000) % 5, "label": np.arange(1000) // 500}
    test = parts(tmp_path / "first", data)[1]
    assert list(test.label.value_counts()) == [100, 100]
    assert test.phase.value_counts().min() > 25
    assert test.equals(parts(tmp_path / "second", data)[1])


def test_a_regression_keeps_its_spread(tmp_path):
    training, test = parts(tmp_path, {"x": RNG.rand(500), "price": RNG.lognormal(size=500)})
    shares = [0.1, 0.25, 0.5, 0.75, 0.9]
    np.testing.assert_allclose(test.price.quantile(shares), training.price.quantile(shares), 0.07)


def test_several_labels_keep_their_shares(tmp_path):
    sets = [["common", *["rare"] * (n % 40 == 0), *["half"] * (n % 2)] for n in range(1000)]
    test = parts(tmp_path, {"x": RNG.rand(1000), "labels": sets})[1]
    assert Counter(test.labels.explode()) == {"common": 200, "half": 100, "rare": 5}


def test_the_latest_rows(tmp_path):
    days = [
        datetime.date(2024, 1, 1) + datetime.timedelta(n // 3)
        for n in RNG.permutation(300).tolist()
    ]
    data = {"day": [x.strftime("%d/%m/%Y") for x in days], "label": RNG.randint(2, size=300)}
    training, test = (
        pd.to_datetime(x.day, dayfirst=True) for x in parts(tmp_path, data, split_by_time="day")
    )
    assert (training.max() < test.min(), len(test)) == (True, 60)


def test_whole_groups(tmp_path):
    patients = RNG.randint(40, size=400)
    data = {"ward": patients, "x": RNG.rand(400), "label": patients % 4 == 0}
    training, test = parts(tmp_path, data, split_by_group="ward")
    assert set(training.ward).isdisjoint(test.ward)
    assert (len(test), test.label.mean()) == pytest.approx((80, data["label"].mean()), rel=0.15)
    lines = (tmp_path / "config.yaml").read_text().splitlines()
    assert [x.strip() for x in lines if "ward" in x] == ["groups: {type: category, column: ward}"]
    assert any("count: 5, group: groups" in x for x in lines)


@pytest.mark.parametrize("write", [write_csv, write_jsonl])
@pytest.mark.parametrize(
    "inputs", [{"x": [0.5, 1.5], "kind": ["a", "b"]}, {"text": ["so very good", "so very bad"]}]
)
def test_test_data_in_another_format_and_order_with_a_new_label(tmp_path, write, inputs):
    data = (
        {"id": range(40)} | {x: y * 20 for x, y in inputs.items()} | {"label": ["yes", "no"] * 20}
    )
    test = {"label": ["YES", "maybe"]} | dict(reversed(inputs.items()))
    paths = write_csv(tmp_path / "train.csv", data), write(tmp_path / "test", test)
    project = paddlish.init(tmp_path / "new", paths[0], test=paths[1])
    assert (project.new_classes, project.samples["test"]) == ({"maybe": 1}, 2)
    result = paddlish.train(project.config, save_dir=tmp_path / "output", num_passes=20)
    assert result.tests[-1].figures["classification_error_evaluator"] == 0.5


def test_a_tagger_is_tested_on_another_format(tmp_path):
    path = write_lines(tmp_path / "a.conll", ["Li NN B-PER", "left VB O", ""] * 30)
    test = write_jsonl(tmp_path / "b.jsonl", {"tokens": [["Li", "left"]], "tags": [["B-PER", "O"]]})
    project = paddlish.init(tmp_path / "new", path, test=test)
    assert train(project.folder).predict([["Li", "left"]])[0]["labels"] == ["B-PER", "O"]
