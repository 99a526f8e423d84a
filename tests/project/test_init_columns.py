"""The type that `init` gives each kind of column."""

import datetime
import random
import re
import shlex
import uuid

import pytest

import paddlish
from paddlish.errors import OptionError
from tests.command import run_command
from tests.project.tables import COUNT, train, type_of, write_csv

RNG = random.Random(0)
DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(RNG.randrange(300)) for _ in range(COUNT)]
FRACTIONS = [round(RNG.uniform(0, 100), 2) for _ in range(COUNT)]
SHUFFLED = RNG.sample(range(COUNT), COUNT)
WORDS = ["red", "green", "oak", "pine", "table", "chair", "lamp", "desk", "small", "large"]


def cycle(*values):
    return [values[n // 2 % len(values)] for n in range(COUNT)]


def table_with(folder, name, values, label=None):
    labels = label or ["ab"[n % 2] for n in range(COUNT)]
    return write_csv(folder / "data.csv", {name: values, "noise": FRACTIONS[::-1], "label": labels})


@pytest.mark.parametrize(
    ("name", "values", "wanted"),
    [
        ("x", ["." if n % 8 == 0 else x for n, x in enumerate(FRACTIONS)], "number"),
        ("weight", [f"{x} kg" for x in FRACTIONS], "number"),
        ("income", RNG.sample(range(1000, 90_000), COUNT), "number"),
        ("year", list(range(1800, 1800 + COUNT)), "number"),
        ("x", SHUFFLED, "number"),
        ("coupon", cycle("", "yes"), "category"),
        ("flag", cycle("", "1"), "category"),
        ("member", cycle("True", "false"), "category"),
        ("area", cycle("01001", "90210", "02134"), "category"),
        ("store_id", cycle(1, 2, 3), "category"),
        ("children", cycle(0, 1, 2, "3+"), "category"),
        ("day", DAYS, "date"),
        ("", DAYS, "date"),
        ("time_ms", [1_700_000_000_000 + 100 * n for n in range(COUNT)], "date"),
        ("title", [f"{RNG.choice(WORDS)}-{RNG.choice(WORDS)}-{n}" for n in range(COUNT)], "text"),
        ("point", [[x, 1.5] for x in FRACTIONS], "vector"),
        ("colours", ["|".join(RNG.sample(WORDS, 1 + n % 3)) for n in range(COUNT)], "categories"),
        ("Unnamed: 0", [3 * n for n in SHUFFLED], "skip: row numbers"),
        ("n", SHUFFLED, "skip: row numbers"),
        ("CustomerId", [15_000_000 + 37 * n for n in SHUFFLED], "skip: an id"),
        (
            "token",
            [uuid.UUID(int=RNG.getrandbits(128)) for _ in range(COUNT)],
            "skip: nearly every",
        ),
        ("source", cycle("1", "1.0"), "skip: constant"),
        ("note", cycle("", "NA"), "skip: empty"),
        ("", cycle("spare", *[""] * 20), "skip: unnamed"),
    ],
)
def test_types(tmp_path, name, values, wanted):
    project = paddlish.init(tmp_path / "new", table_with(tmp_path, name, values))
    key = name or "Unnamed: 0"
    assert f"{type_of(project, key)}: {project.notes.get(key)}".startswith(wanted)
    assert project.notes.get(key, "") in str(project)


@pytest.mark.parametrize(
    ("values", "value", "types"),
    [
        (cycle("03/04/2024", "05/06/2024", "11/01/2024"), "03/04/2024", ["date", "date"]),
        ([*FRACTIONS[1:], "<5"], "<5", ["number", "category"]),
        ([*FRACTIONS[1:], "12 kg"], "12 kg", ["number", "category"]),
        ([*FRACTIONS[1:], "7,25"], "7,25", ["number", "number"]),
        ([*DAYS[1:], "2024-13-45"], "2024-13-45", ["date"]),
    ],
)
def test_each_flag_that_a_refusal_offers_works(tmp_path, values, value, types):
    table_with(tmp_path, "my column", values)
    message = run_command(tmp_path, "init", "new", "--from=data.csv", status=1)
    assert f"line {values.index(value) + 2}, column 'my column'" in message
    assert repr(value) in message
    flags = re.findall(r"--column '[^']+'", message)
    for number, (flag, wanted) in enumerate(zip(flags, [*types, "skip"], strict=True)):
        output = run_command(
            tmp_path, "init", f"new{number}", "--from=data.csv", *shlex.split(flag)
        )
        assert re.search(rf"{wanted}: .*'my column'", output)
        train(tmp_path / f"new{number}", passes=1)


def test_a_stray_value_is_found_anywhere_in_a_long_column(tmp_path):
    values = [*(n / 7 for n in range(30_000)), "<5", 1.5]
    path = write_csv(tmp_path / "data.csv", {"x": values, "label": [n % 2 for n in range(30_002)]})
    with pytest.raises(paddlish.PaddlishError, match="line 30002, column 'x'"):
        paddlish.init(tmp_path / "new", path)


def test_ids_that_repeat_only_later_are_a_category(tmp_path):
    users = [f"u{n % 6000}" for n in range(18_000)]
    data = {"user": users, "x": [n / 7 for n in range(18_000)], "label": [0, 1] * 9000}
    assert type_of(paddlish.init(tmp_path / "new", data), "user") == "category"


@pytest.mark.parametrize(("labels", "is_exact"), [(cycle("x", "y", "x"), True), (None, False)])
def test_spellings_stay_apart_if_their_labels_differ(tmp_path, labels, is_exact):
    path = table_with(tmp_path, "plan", cycle("Basic", "basic", "plus"), labels)
    project = paddlish.init(tmp_path / "new", path)
    first, second = train(project.folder).predict(
        [{"plan": x, "noise": 1} for x in ("Basic", "basic")]
    )
    assert (first != second) == is_exact


def test_the_config_of_a_wide_table_is_short(tmp_path):
    data = {f"gene{n}": RNG.sample(FRACTIONS, 40) for n in range(500)}
    data |= {"id": range(40), "site": ["a", "b"] * 20, "label": ["x", "x", "y", "y"] * 10}
    project = paddlish.init(tmp_path / "new", write_csv(tmp_path / "data.csv", data))
    assert len(project.config.read_text()) < 2500
    assert "numbers 500" in run_command(
        project.folder, "train", "--config=config.yaml", "--num_passes=1"
    )


@pytest.mark.parametrize(
    "flags",
    [
        {"columns": {"noise": "numeric"}},
        {"columns": {"noise": "number:dmy"}},
        {"columns": {"noise": "number", 2: "category"}},
        {"label": "label", "columns": {"noise": "target"}},
        {"label": "label", "columns": {"label": "skip"}},
        {"task": "regression", "columns": {"label": "label"}},
        {"task": "text", "columns": {"noise": "number"}},
        {"split_by_time": "plan"},
        {"split_by_time": "noise", "split_by_group": "plan"},
    ],
)
def test_flags_that_cannot_be_followed_are_refused(tmp_path, flags):
    with pytest.raises(OptionError):
        paddlish.init(tmp_path / "new", table_with(tmp_path, "plan", cycle("a", "b")), **flags)
    assert not (tmp_path / "new").exists()


def test_words_are_no_weights(tmp_path):
    data = {"x": [i / 7 for i in range(60)], "isle": ["Dream", "Biscoe"] * 30, "y": [0, 1, 1] * 20}
    with pytest.raises(paddlish.PaddlishError, match="'isle'"):
        paddlish.init(tmp_path, data, label="y", weight="isle")
