"""A table gives the same task, model and answers in every format and spelling."""

import csv
import datetime
import json
import random

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import paddlish
from tests.command import run_command

WORDS = ["late", "parcel", "broken", "refund", "kettle", "please", "thanks", "never", "again"]
TOPICS = ["billing", "delivery", "fault"]
FEATURES = {
    "size": ("number", lambda rng: rng.choice([None, *[round(rng.gauss(50, 20), 2)] * 9])),
    "visits": ("number", lambda rng: rng.randrange(40)),
    "plan": ("category", lambda rng: rng.choice(["monthly", "yearly", "family", None])),
    "member": ("category", lambda rng: rng.random() < 0.4),
    "store_id": ("category", lambda rng: rng.randint(1, 6)),
    "zip": ("category", lambda rng: rng.choice([1001, 2134, 90210])),
    "day": ("date", lambda rng: datetime.date(2024, 1, 1) + datetime.timedelta(rng.randrange(300))),
    "remark": ("text", lambda rng: " ".join(rng.choices(WORDS, k=6))),
    "position": ("vector", lambda rng: [round(rng.random(), 2) for _ in range(3)]),
    "colours": ("categories", lambda rng: rng.sample(["red", "tan", "blue"], rng.randint(1, 2))),
}
LABELS = {
    "classification": ("label", lambda rng: rng.randrange(3)),
    "regression": ("target", lambda rng: round(rng.uniform(1000, 9000), 1)),
    "multilabel": ("labels", lambda rng: rng.sample(TOPICS, rng.randint(1, 2))),
}


def random_table(task, seed):
    rng = random.Random(f"{task} {seed}")
    kinds = {name: FEATURES[name] for name in rng.sample(list(FEATURES), 7)}
    kinds["outcome"] = LABELS[task]
    rows = [{name: make(rng) for name, (_, make) in kinds.items()} for _ in range(80)]
    return rows, {name: column_type for name, (column_type, _) in kinds.items()}


def plain(name, value):
    return json.dumps(value) if isinstance(value, list | bool) else value


def as_a_german_spreadsheet(name, value):
    if isinstance(value, list):
        return "|".join(map(str, value))
    if isinstance(value, datetime.date):
        return value.strftime("%d.%m.%Y")
    if isinstance(value, float):
        return str(value).replace(".", ",")
    return str(value).upper() if isinstance(value, bool) else value


def as_a_database_dump(name, value):
    if isinstance(value, list):
        return "{" + ",".join(map(str, value)) + "}"
    if name == "zip":
        return f"{value:05}"
    if isinstance(value, datetime.date):
        return f"{value} 00:00:00"
    return value.title() if name == "plan" and value else "\\N" if value is None else value


def delimited(spell, delimiter, encoding="utf-8", line_end="\n"):
    def write(path, rows):
        with open(path, "w", encoding=encoding, newline="") as file:
            writer = csv.writer(file, delimiter=delimiter, lineterminator=line_end)
            writer.writerow(rows[0])
            writer.writerows([spell(*item) for item in row.items()] for row in rows)

    return write


def as_pandas_saves_it(path, rows):
    frame = pd.DataFrame(rows, index=random.Random(0).sample(range(500), len(rows)))
    frame.astype(dict.fromkeys(frame.select_dtypes("int").columns, float)).to_csv(path)


def json_lines(path, rows):
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))


FILES = {
    "plain.csv": delimited(plain, ","),
    "spreadsheet.csv": delimited(as_a_german_spreadsheet, ";", "utf-8-sig", "\r\n"),
    "dump.tsv": delimited(as_a_database_dump, "\t"),
    "pandas.csv": as_pandas_saves_it,
    "lines.jsonl": json_lines,
    "table.parquet": lambda path, rows: pa.parquet.write_table(pa.Table.from_pylist(rows), path),
    "table.arrow": lambda path, rows: pa.feather.write_feather(pa.Table.from_pylist(rows), path),
}
IN_MEMORY = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.Table.from_pylist,
    "columns": lambda rows: {name: [row[name] for row in rows] for name in rows[0]},
}


def assert_same(answers, wanted, source):
    assert len(answers) == len(wanted), source
    for answer, expected in zip(answers, wanted, strict=True):
        assert answer.keys() == expected.keys(), source
        for key, value in expected.items():
            if key == "label":
                assert float(answer[key]) == float(value), source
            elif key == "labels":
                assert answer[key] == value, source
            else:
                assert answer[key] == pytest.approx(value, rel=1e-4), source


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("task", LABELS)
def test_every_format_gives_the_same_project_and_answers(tmp_path, task, seed):
    rows, types = random_table(task, seed)
    wanted = None
    for source in [*FILES, *IN_MEMORY]:
        folder = tmp_path / f"from-{source}"
        if source in FILES:
            FILES[source](tmp_path / source, rows)
            summary = json.loads(
                run_command(tmp_path, "init", folder.name, "--from", source, "--json")
            )
        else:
            summary = vars(paddlish.init(folder, IN_MEMORY[source](rows)))
        found = {
            x: kind for kind, keys in summary["columns"].items() for x in keys if kind != "skip"
        }
        assert (summary["objective"], found) == (task, types), source

        # Equal answers from separately trained models show that their features were equal.
        latest = paddlish.train(
            folder / "config.yaml", save_dir=folder / "out", num_passes=1
        ).latest
        if source in FILES:
            lines = run_command(tmp_path, "predict", f"--model={latest}", "--json", source)
            answers = [json.loads(line) for line in lines.splitlines() if line.startswith("{")]
        else:
            answers = paddlish.load(latest).predict(IN_MEMORY[source](rows))
        wanted = wanted or answers
        assert len(wanted) == len(rows)
        assert_same(answers, wanted, source)
        assert_same(
            paddlish.load(latest).predict(pd.DataFrame(rows)), wanted, f"{source}, on a frame"
        )
