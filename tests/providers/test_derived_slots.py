"""Folds, target statistics and boosted trees: none may see the label of its own row."""

import json

import numpy as np
import pytest

from paddlish.errors import ConfigError, ModelFileError
from paddlish.providers.features.boosting import Problem, fit_forests
from paddlish.providers.features.derived import array_from_json, array_to_json
from paddlish.providers.features.trees import TreeOptions
from paddlish.providers.registry import FittedState, decode, make_reader

NUMBERS = {"type": "number", "column": ["a", "b"]}
TREES = {"type": "trees", "inputs": ["numbers"], "rounds": 150}


def fitted(data, **slots):
    options = {"slots": slots}
    return FittedState("table", options, make_reader("table", options).fit([data]))


def slot_of(state, data, slot, is_training=False):
    reader = decode(state.encoded, "provider.json").reader()
    return np.concatenate(
        [
            x.columns[slot].values
            for x in reader.blocks(data, [slot, *list(reader.encoders)[:1]], is_training)
        ]
    )


def points(seed, count=600):
    return dict(zip("ab", np.random.default_rng(seed).uniform(-1, 1, (2, count)), strict=True))


@pytest.mark.parametrize("period", [2, 5, 10, 1000])
def test_folds_are_even_in_sorted_and_periodic_files(period):
    data = points(0, 2000) | {"y": np.arange(2000) % period < period // 2}
    state = fitted(data, numbers=NUMBERS, y="label", fold="fold")
    folds = slot_of(state, data, "fold", is_training=True)
    assert np.bincount(folds).tolist() == [400] * 5
    assert np.bincount(folds, data["y"]) / 400 == pytest.approx(data["y"].mean(), abs=0.06)
    assert set(slot_of(state, data, "fold")) == {5}


def test_a_group_lies_in_one_fold():
    data = {"user": [f"u{i % 23}" for i in range(200)], "y": np.arange(200) % 2}
    state = fitted(data, user="category", y="label", fold={"type": "fold", "group": "user"})
    folds = slot_of(state, data, "fold", is_training=True)
    assert len(set(zip(data["user"], folds, strict=True))) == 23
    assert set(folds) == set(range(5))


def test_statistics_are_those_of_the_other_folds():
    random = np.random.default_rng(0)
    towns, y = random.integers(0, 12, 300), random.integers(0, 2, 300)
    data = {"town": [f"t{x}" for x in towns], "size": ["s", "m"] * 150, "y": y}
    categories = {"type": "category", "column": ["size", "town"]}
    slots = {
        "c": categories,
        "y": "label",
        "fold": "fold",
        "s": {"type": "statistics", "input": "c"},
    }
    state = fitted(data, **slots)
    folds, found = (slot_of(state, data, x, is_training=True) for x in ("fold", "s"))
    for row in range(0, 300, 7):
        others = folds != folds[row]
        same, prior = y[others & (towns == towns[row])], y[others].mean()
        mean = (same.sum() + 10 * prior) / (len(same) + 10)
        assert found[row] == pytest.approx([np.log1p(len(same)) / 4, mean - prior], abs=1e-6)

    flipped = data | {"y": np.append(1 - y[0], y[1:])}
    again = slot_of(fitted(flipped, **slots), flipped, "s", is_training=True)
    assert again[0].tolist() == found[0].tolist()
    assert slot_of(state, {"town": ["new"], "size": ["s"]}, "s").tolist() == [[0, 0]]


def test_a_stump_takes_the_newton_step_of_the_best_threshold():
    random = np.random.default_rng(0)
    bins = random.integers(0, 20, (200, 1)).astype(np.uint8)
    y = np.float32(random.normal(size=(200, 1)) + 3 * ((bins == 0) | (bins < 8)))
    options = TreeOptions(2, 1, 1.0, 2.0, 0.5, 1.0, 255)
    folds = np.arange(200) % 2
    forest, _ = fit_forests(Problem(bins, np.array([False]), y, "squared"), folds, 2, options, 1)
    forest.add_to(scores := np.zeros((200, 1), np.float32), bins)
    for side in (bins[:, 0] < 8, bins[:, 0] >= 8):
        residuals = (y - y.mean())[side & (folds == 1)]
        assert scores[side] == pytest.approx(0.5 * residuals.sum() / (len(residuals) + 2), rel=1e-4)


@pytest.mark.parametrize(("leaves", "outputs"), [(3, 1), (128, 1), (129, 2)])
@pytest.mark.parametrize("rows", [1, 300])
def test_each_row_gets_the_values_of_its_leaves(leaves, outputs, rows):
    random = np.random.default_rng(0)
    bins = random.integers(0, 256, (2000, 3)).astype(np.uint8)
    problem = Problem(
        bins, np.arange(3) == 0, np.float32(random.random((2000, outputs))), "squared"
    )
    options = TreeOptions(leaves, 30, 1.0, 1.0, 0.5, 1.0, 9)
    forest, _ = fit_forests(problem, np.arange(2000) % 2, 2, options, 2)
    assert forest.roots[1] == 2 * leaves - 1
    expected = np.zeros((rows, outputs), np.float32)
    for root in forest.roots[:-1]:
        at = np.full(rows, root)
        for _ in range(30):
            feature, low, high, child = forest.nodes[at].T
            level = bins[np.arange(rows), feature]
            at = root + child + ((level < low) | (level > high))
        expected += forest.values[at]
    forest.add_to(scores := np.zeros_like(expected), bins[:rows])
    np.testing.assert_array_equal(scores, expected)


@pytest.mark.parametrize("classes", [2, 4, 9])
def test_trees_learn_classes(classes):
    def labelled(seed):
        data = points(seed, 1500)
        side = round(classes**0.5) if classes > 2 else 2
        rows, columns = ((data[x] + 1) * side // 2 for x in "ab")
        return data | {"y": (rows + columns) % 2 if classes == 2 else rows * side + columns}

    state, test = fitted(labelled(0), numbers=NUMBERS, y="label", trees=TREES), labelled(1)
    scores = slot_of(state, test, "trees")
    assert scores.shape == (1500, classes)
    assert np.mean(scores.argmax(1) == test["y"]) > 0.97


def test_trees_learn_a_target_from_numbers_categories_and_words():
    def table(seed):
        random, data = np.random.default_rng(seed), points(seed)
        towns, is_urgent = random.integers(0, 8, 600), random.random(600) < 0.3
        y = 1000 + 50 * (np.abs(data["a"]) + towns % 3 + is_urgent)
        notes = np.where(is_urgent, "an urgent order", "an order").tolist()
        return data | {"town": [f"t{x}" for x in towns], "note": notes, "y": y}

    train, test = table(0), table(1)
    state = fitted(
        train,
        numbers=NUMBERS,
        town="category",
        note={"type": "text", "bag": True},
        y="target",
        means={"type": "statistics", "input": "town"},
        trees=TREES | {"inputs": ["numbers", "town", "note", "means"]},
    )
    found = slot_of(state, test, "trees")[:, 0] * train["y"].std() + train["y"].mean()
    assert np.std(found - test["y"]) < 0.06 * test["y"].std()


def test_trees_learn_several_labels():
    data = points(0)
    data["y"] = [
        ["a"] * int(a > 0) + ["b"] * int(b > 0.5) for a, b in zip(data["a"], data["b"], strict=True)
    ]
    state = fitted(data, numbers=NUMBERS, y={"type": "label", "multiple": True}, trees=TREES)
    scores = slot_of(state, {"a": [0.5, -0.5, -0.5], "b": [0.0, 0.9, 0.0]}, "trees")
    assert (scores > 0).tolist() == [[True, False], [False, True], [False, False]]


def test_trees_cannot_score_a_training_row_by_its_own_label():
    data = points(0) | {"y": np.random.default_rng(1).integers(0, 2, 600)}
    state = fitted(data, numbers=NUMBERS, y="label", trees=TREES | {"learning_rate": 1.0})

    def accuracy(is_training):
        return np.mean(slot_of(state, data, "trees", is_training).argmax(1) == data["y"])

    assert accuracy(is_training=False) > 0.75
    assert accuracy(is_training=True) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(("field", "value"), [(0, 2), (3, 0), (3, 999)])
def test_a_saved_tree_that_leads_out_of_bounds_is_refused(field, value):
    data = points(0)
    state = fitted(data | {"y": data["a"]}, numbers=NUMBERS, y="target", trees=TREES)
    record = json.loads(state.encoded)
    forest = record["learnt"]["slots"]["trees"]["forests"][0]
    tests = array_from_json(forest["tests"], "<u2", -1, 4).copy()
    tests[0, field] = value
    forest["tests"] = array_to_json(tests, "<u2")
    with pytest.raises(ModelFileError, match="damaged"):
        decode(json.dumps(record).encode(), "provider.json")


@pytest.mark.parametrize(
    ("slots", "message"),
    [
        ({"y": "label", "t": TREES | {"inputs": ["y"]}}, "reads 'y', which is no input slot"),
        ({"t": TREES}, "needs exactly one slot of the type label or target"),
        ({"y": "label", "s": {"type": "statistics", "input": "numbers"}}, "no slot of categories"),
        ({"y": "label", "f": {"type": "fold", "group": "numbers"}}, "a slot of one category"),
        ({"y": "label", "f": "fold", "g": "fold"}, "one set of folds"),
        ({"y": "label", "f": {"type": "fold", "count": 1}}, "count must be from 2"),
    ],
)
def test_mistakes_name_the_slot(slots, message):
    with pytest.raises(ConfigError, match=message):
        fitted(points(0, 40) | {"y": np.arange(40) % 2}, numbers=NUMBERS, **slots)


@pytest.mark.parametrize("target", ["label", "target"])
def test_trees_and_statistics_follow_the_weights(target):
    kinds, labels = np.arange(2400) // 2 % 6, np.arange(2400) % 2
    data = {"kind": kinds, "y": labels, "w": np.where(labels == kinds % 2, 90, 10)}
    data["w"][kinds == 5] = np.where(labels[kinds == 5], 100, 0)
    derived = {
        "means": {"type": "statistics", "input": "kind", "smoothing": 0.01},
        "trees": {"type": "trees", "inputs": ["kind"]},
    }
    state = fitted(data, kind="category", y=target, w="weight", **derived)
    assert slot_of(state, data, "w").mean() == pytest.approx(1)
    new, wanted = {"kind": np.arange(6)}, np.array([0.1, 0.9, 0.1, 0.9, 0.1, 1])
    means, scores = slot_of(state, new, "means")[:, 1], slot_of(state, new, "trees")[:, -1]
    if target == "label":
        assert means == pytest.approx(wanted - wanted.mean(), abs=1e-3)
        assert 1 / (1 + np.exp(-2 * scores)) == pytest.approx(wanted, abs=0.04)
    else:
        assert means / 2 == pytest.approx(wanted - wanted.mean(), abs=1e-3)
        assert 0.5 + scores / 2 == pytest.approx(wanted, abs=0.04)
