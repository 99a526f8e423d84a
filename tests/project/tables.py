"""Small tables for the tests of `init`."""

import csv
import json
from pathlib import Path

import paddlish

COUNT = 200


def write_csv(path, columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def write_jsonl(path, columns):
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return write_lines(path, map(json.dumps, rows))


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def type_of(project, key):
    return next(name for name, keys in project.columns.items() if key in keys)


def train(folder, passes=10):
    config, output = Path(folder, "config.yaml"), Path(folder, "output")
    return paddlish.load(paddlish.train(config, save_dir=output, num_passes=passes).latest)
