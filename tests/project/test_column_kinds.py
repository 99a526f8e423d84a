"""Dates, markers and vectors decide the answer, from `init` to a prediction."""

import datetime
import random

import pytest

import paddlish


def day(rng):
    date = datetime.date(2024, 1, 1) + datetime.timedelta(rng.randrange(300))
    return {"x": f"{date:%d/%m/%Y}"}, date.weekday() > 4


def money(rng):
    amount = rng.uniform(0, 4000)
    return {"x": "." if rng.random() < 0.1 else f"${amount:,.2f}"}, amount > 2000


def five_minutes(rng):
    x = rng.gauss(0, 1)
    return {"time_ms": 1_700_000_000_000 + rng.randrange(300_000), "x": x}, x > 0


def vector(rng):
    x = [rng.uniform(-1, 1) for _ in range(4)]
    return {"x": str(x)}, x[0] > 0


@pytest.mark.parametrize(
    ("sample", "low", "high"),
    [
        (day, "2024-12-04", datetime.date(2024, 12, 7)),
        (money, "$400", 3600),
        (five_minutes, -1, 1),
        (vector, [-0.8, 0, 0, 0], "[0.8 0. 0. 0.]"),
    ],
)
def test_the_column_decides(tmp_path, sample, low, high):
    rng = random.Random(0)
    samples = [sample(rng) for _ in range(1000)]
    rows = [row | {"noise": rng.random(), "label": ("low", "high")[y]} for row, y in samples]
    paddlish.init(tmp_path / "project", rows, effort="fast")
    paddlish.train(tmp_path / "project/config.yaml", save_dir=tmp_path / "out", num_passes=20)
    model = paddlish.load(tmp_path / "out/latest")
    answers = model.predict([rows[0] | {"x": x} for x in (low, high)])
    assert [answer["label"] for answer in answers] == ["low", "high"]
