"""Times the built-in readers beside pandas, which it needs, on synthetic files.

    python scripts/benchmark/readers.py

The readers also scale the numbers and look up each category's id. pandas leaves categories as text,
which is several times faster than its own `dtype="category"`. For texts, Python goes on to split
them into tokens and to look those up. For NumPy's files, NumPy loads, scales and casts.
"""

import csv
import io
import re
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import timing

from paddlish.providers.formats.files import open_data_file
from paddlish.providers.registry import make_reader

NUMBERS = {"x": {"type": "number", "column": "*"}, "y": "label"}
rng = np.random.default_rng(0)


def labelled(values):
    return pd.DataFrame(values).add_prefix("x").assign(y=rng.integers(2, size=len(values)))


def floats(rows, columns):
    return rng.normal(size=(rows, columns)).round(4)


def with_categories(frame, columns, unique, spelling="k{}"):
    names = np.array([spelling.format(n) for n in range(unique)], object)
    return frame.assign(**{f"c{n}": rng.choice(names, len(frame)) for n in range(columns)})


def slots_of(frame):
    return NUMBERS | {name: "category" for name in frame if name.startswith("c")}


def table(frame, compression=None, **saving):
    frame.to_csv(file := io.BytesIO(), index=False, compression=compression, **saving)
    load = partial(pd.read_csv, sep=saving.get("sep", ","), compression=compression)
    return file.getvalue(), "csv", {"slots": slots_of(frame)}, load


def sentences(rows, words, spelling="w{}"):
    names = np.array([spelling.format(n) + ",.   "[n % 5].strip() for n in range(50_000)], object)
    return list(map(" ".join, names[rng.zipf(1.2, (rows, words)) % len(names)]))


def texts(rows, length, spelling="w{}", **options):
    """With `options` the file is for the provider `text`, and otherwise a CSV file."""
    frame = pd.DataFrame({"y": rng.integers(2, size=rows), "t": sentences(rows, length, spelling)})
    find_words = re.compile(r"\w+(?:'\w+)*|[!?]").findall
    ids = {word: n for n, word in enumerate(set(find_words(" ".join(frame.t).lower())))}

    def look_up(path, **reading):
        values = map(str.lower, pd.read_csv(path, **reading).iloc[:, 1].tolist())
        return [list(map(ids.get, find_words(value))) for value in values]

    if options:
        text = frame.to_csv(index=False, header=False, sep="\t").encode()
        return text, "text", options, partial(look_up, sep="\t", header=None)
    slots = {"t": "text", "y": "label"}
    return frame.to_csv(index=False).encode(), "csv", {"slots": slots}, look_up


def images(count, dtype):
    def load(path):
        with np.load(path) as arrays:
            return arrays["pixels"].astype(np.float32), arrays["label"]

    pixels = rng.integers(256, size=(count, 28, 28)).astype(dtype)
    np.savez(file := io.BytesIO(), pixels=pixels, label=rng.integers(10, size=count))
    return file.getvalue(), "numpy", {}, load


def matrix(rows, columns):
    def load(path):
        x = np.load(path)[:, 1:]
        return ((x - mean) / deviation).astype(np.float32)

    values = np.column_stack([rng.integers(2, size=rows), floats(rows, columns)])
    mean, deviation = values[:, 1:].mean(0), values[:, 1:].std(0)
    np.save(file := io.BytesIO(), values)
    return file.getvalue(), "numpy", {"slots": NUMBERS | {"y": {"type": "id", "column": 1}}}, load


def tagged(count):
    def look_up(path):
        frame = pd.read_csv(path, sep=" ", header=None)
        return [pd.factorize(frame[column]) for column in (0, 2)]

    lines = (
        "".join(f"{x} NN {'OB'[len(x) % 2]}\n" for x in each.split())
        for each in sentences(count, 20)
    )
    return "\n".join(lines).encode(), "conll", {}, look_up


def json_lines(frame):
    columns = [name for name in frame if name.startswith("x")]
    slots = slots_of(frame) | {"x": {"type": "number", "column": columns}}
    text = frame.to_json(orient="records", lines=True).encode()
    return text, "jsonl", {"slots": slots}, partial(pd.read_json, lines=True)


def libsvm(rows, pairs):
    """pandas has no libsvm reader, but can read rows that all have as many pairs."""

    def as_table(path):
        return pd.read_csv(io.BytesIO(path.read_bytes().replace(b":", b" ")), sep=" ", header=None)

    lines = (
        f"{n % 2} {' '.join(f'{70 * id + 1}:{x}' for id, x in enumerate(row))}\n"
        for n, row in enumerate(floats(rows, pairs).tolist())
    )
    return "".join(lines).encode(), "libsvm", {}, as_table


def cases():
    yield "CSV, 12 numbers", table(labelled(floats(100_000, 12)))
    yield "CSV, 2 numbers", table(labelled(floats(400_000, 2)))
    yield "CSV, 784 pixels", table(labelled(rng.integers(256, size=(3000, 784))))
    yield "CSV, 30 numbers of 17 digits", table(labelled(rng.normal(size=(20_000, 30)) * 1e-4))
    gaps = labelled(np.where(rng.random((60_000, 12)) < 0.1, np.nan, floats(60_000, 12)))
    yield "CSV, gaps and 4 categories", table(with_categories(gaps, 4, 1000), na_rep="NA")
    few = labelled(floats(50_000, 3))
    yield "CSV, 20 categories of 20,000", table(with_categories(few, 20, 20_000, "{:07x}g"))
    quoted = with_categories(few, 5, 300, 'The "Elms", no. {}')
    yield "CSV, quotes and commas in cells", table(quoted, quoting=csv.QUOTE_NONNUMERIC)
    mixed = with_categories(labelled(floats(50_000, 12)), 4, 1000)
    yield "TSV with CRLF", table(mixed, sep="\t", lineterminator="\r\n")
    yield "CSV, gzipped", table(mixed, "gzip")
    yield "CSV, 5 categories in Cyrillic", table(with_categories(few, 5, 300, "город {}"))
    yield "CSV, 10,000 numbers", table(labelled(floats(100, 10_000)))
    yield "CSV, 100 rows", table(mixed[:100])
    yield "CSV, 1,000 rows", table(mixed[:1000])
    yield "CSV, texts of 200 words", texts(2000, 200)
    yield "CSV, texts in Cyrillic", texts(2000, 200, "Слово{}")
    yield "Text, 12 words", texts(30_000, 12, words={})
    yield "Text, 200 words as bags", texts(2000, 200, words={"bag": True})
    yield "CoNLL", tagged(10_000)
    yield "NumPy, 784 bytes", images(20_000, np.uint8)
    yield "NumPy, 784 numbers", images(10_000, np.float32)
    yield "NumPy, a table of 12 numbers", matrix(200_000, 12)
    yield "NumPy, a table of 784 numbers", matrix(4000, 784)
    yield "libsvm, 12 pairs", libsvm(80_000, 12)
    yield "libsvm, 300 pairs", libsvm(3000, 300)
    yield "JSON Lines", json_lines(with_categories(gaps, 4, 50)[:20_000])


def read_all(reader, path):
    with open_data_file(str(path)) as file:
        deque(reader.blocks(file, list(reader.types)), maxlen=0)


def row(title, case, path):
    text, name, options, baseline = case
    path.write_bytes(text)
    reader = make_reader(name, options)
    reset = partial(reader.load_state, reader.fit([str(path)]))
    works = partial(read_all, reader, path), partial(baseline, path)
    ours, theirs = timing.fastest_in_turn(*works, clock=time.process_time, setup=reset)
    return f"| {title} | {len(text) / ours / 1e6:.0f} | {ours / theirs:.2f} |"


def main():
    print("| File | MB a second | Against the baseline |")
    print("|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for title, case in cases():
            print(row(title, case, Path(folder, "rows")), flush=True)


if __name__ == "__main__":
    main()
