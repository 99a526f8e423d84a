"""What `check` says of columns that give the label away, and of targets."""

import json
import re

import numpy as np
import pytest

from tests.command import run_command

ROWS = 400
CONFIG = """\
from paddle.trainer_config_helpers import *

slots = {
    "numbers": {"type": "number", "column": ["noise", "number"]},
    "kinds": {"type": "category", "column": ["id", "kind"]},
    "y": %r,
}
define_py_data_sources2("train.csv", "test.csv", "paddlish", "csv", {"slots": slots})
settings(batch_size=8)
y = data_layer("y")
x = fc_layer([data_layer("numbers"), data_layer("kinds")], y.size, act=SoftmaxActivation())
outputs(%s(x, y))
"""
RANDOM = np.random.default_rng(0)
NOISE, CLASSES = RANDOM.random(ROWS), RANDOM.integers(0, 3, ROWS)
PRICES = np.exp(RANDOM.normal(12, 1, ROWS)).round()
RARE = np.arange(ROWS) % 50 == 0


def warnings(folder, slot_type, y, **columns):
    columns = {
        "noise": NOISE,
        "number": NOISE[::-1],
        "id": [f"u{i}" for i in range(ROWS)],
        "kind": np.arange(ROWS) // 100,
        "y": y,
    } | columns
    lines = [
        ",".join(columns),
        *(",".join(map(str, x)) for x in zip(*columns.values(), strict=True)),
    ]
    (folder / "train.csv").write_text("\n".join(lines))
    (folder / "test.csv").write_text(f"{lines[0]}\n0.5,0.5,u1,new,{y[0]}")
    cost = "mse_cost" if slot_type == "target" else "classification_cost"
    (folder / "config.py").write_text(CONFIG % (slot_type, cost))
    output = run_command(folder, "check", "--config=config.py", "--json")
    return "\n".join(json.loads(output[output.index("{") :])["warnings"])


@pytest.mark.parametrize(
    ("slot_type", "y", "columns", "expected"),
    [
        ("label", CLASSES, {}, []),
        ("label", RARE, {}, []),
        ("label", CLASSES, {"kind": np.array(["z", "x", "y"])[CLASSES]}, ["kind"]),
        ("label", CLASSES, {"number": CLASSES % 2 * 5 + CLASSES + NOISE}, ["number"]),
        ("label", CLASSES, {"kind": CLASSES == 1, "number": CLASSES + 1.5 * NOISE}, []),
        ("label", CLASSES, {"id": [f"{x}-{i // 4}" for i, x in enumerate(CLASSES)]}, []),
        ("target", PRICES, {}, []),
        ("target", PRICES, {"number": -np.log(PRICES)}, ["number"]),
        ("target", PRICES, {"number": PRICES * (1 + NOISE)}, []),
    ],
)
def test_a_column_that_gives_the_label_away_is_named(tmp_path, slot_type, y, columns, expected):
    found = warnings(tmp_path, slot_type, y, **columns)
    assert re.findall(r"column '(\w+)' alone predicts the label", found) == expected


def test_a_targets_scale_is_no_problem_but_an_unknown_category_is(tmp_path):
    assert warnings(tmp_path, "target", PRICES) == (
        "test data, slot 'kinds': 100% of the values of column 'kind' are not in the vocabulary"
    )


def test_a_users_own_provider_is_checked_by_slot(project):
    log = run_command(project.folder, "check", "--config=config.py", "--config_args=train=100")
    assert re.findall(r"Warning: (.*) alone predicts", log) == ["number 1 of slot 'x'"]
