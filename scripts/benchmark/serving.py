"""Times inference against onnxruntime on the exported model, with its preprocessing in Python."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnxruntime
import timing
from processes import HERE

import paddlish
from paddlish.export.formats import write_onnx
from paddlish.inference.formatting import tsv_lines

MODELS = {"mlp": "npz", "convnet": "npz", "bag": "txt", "cnn": "txt", "lstm": "txt", "table": "csv"}
COLUMNS = ["Slots, 1", "Slots, 256", "Raw, 1", "Raw, 256", "Pipe, 100", "File, 1,024"]
MANY, PIPED, LINES, TOKENS_PER_LINE, CLASSES = 256, 100, 1024, 30, 10
CATEGORIES = ["c1", "c2", "c3", "c4"]
NUMBERS = [f"x{number}" for number in range(8)]


def write_synthetic(path: Path) -> list:
    """Write a synthetic file to train on and to predict from, and return its raw samples."""
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=LINES)
    if path.suffix == ".npz":
        pixels = random.random((MANY, 28 * 28), np.float32)
        np.savez(path, pixels=pixels, label=labels[:MANY])
        return list(pixels)
    if path.suffix == ".txt":
        ids = random.zipf(1.2, (LINES, TOKENS_PER_LINE)) % 20_000
        texts = [" ".join(f"w{each}" for each in line) for line in ids]
        path.write_text("".join(f"{x}\t{text}\n" for x, text in zip(labels, texts, strict=True)))
        return texts
    columns = {key: [f"v{x}" for x in random.integers(500, size=LINES)] for key in CATEGORIES}
    columns |= {key: random.normal(size=LINES).round(4).tolist() for key in NUMBERS}
    with path.open("w", newline="") as file:
        rows = zip(*columns.values(), labels, strict=True)
        csv.writer(file).writerows([[*columns, "label"], *rows])
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class OnnxBaseline:
    """What a user of the export would write. It checks nothing."""

    def __init__(self, model: paddlish.TrainedModel, threads: int) -> None:
        write_onnx(file := io.BytesIO(), model)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(file.getvalue(), options)
        self._types, self._labels = model.inputs, model.labels or range(CLASSES)
        metadata = json.loads(self._session.get_modelmeta().custom_metadata_map["provider"])
        self._slots = metadata["learnt"]["slots"]
        self._ids = {
            slot: {name: number for number, name in enumerate(fitted.get("names", ()))}
            for slot, fitted in self._slots.items()
        }
        self._words = re.compile(r"\w+(?:'\w+)*|[!?]").findall

    def forward(self, samples: list[dict]) -> np.ndarray:
        feeds = {}
        for slot, input_type in self._types.items():
            values = [sample[slot] for sample in samples]
            if input_type.depth:
                feeds[f"{slot}.lengths"] = np.array(list(map(len, values)))
                values = list(chain.from_iterable(values))
            if input_type.is_sparse:
                values, weights = zip(*values, strict=True)
                feeds[f"{slot}.weights"] = np.array(weights, np.float32)
            feeds[slot] = np.array(values)
        return self._session.run(None, feeds)[0]

    def encode(self, raw: list) -> dict[str, np.ndarray]:
        if "pixels" in self._types:
            return {"pixels": np.array(raw)}
        if "words" in self._types:
            texts = [self._words(text.lower()) for text in raw]
            ids = map(self._ids["words"].get, chain.from_iterable(texts), repeat(0))
            if is_bag := self._types["words"].is_sparse:
                texts = [set(islice(ids, len(text))) for text in texts]
                ids = chain.from_iterable(texts)
            lengths = np.array(list(map(len, texts)))
            feeds = {"words": np.fromiter(ids, np.int64), "words.lengths": lengths}
            if is_bag:
                feeds["words.weights"] = (lengths.astype(np.float32) ** -0.5).repeat(lengths)
            return feeds
        x = np.array([[row[key] for key in NUMBERS] for row in raw], np.float64)
        x = (x - self._slots["x"]["mean"]) / self._slots["x"]["deviation"]
        ids = {
            key: np.array([self._ids[key].get(row[key], 0) for row in raw]) for key in CATEGORIES
        }
        return ids | {"x": x.astype(np.float32)}

    def predict(self, raw: list) -> list[dict]:
        (scores,) = self._session.run(None, self.encode(raw))
        best = zip(scores.argmax(1).tolist(), scores.max(1).tolist(), strict=True)
        return [{"label": self._labels[x], "probability": p} for x, p in best]

    def predict_stream(self, opener: Callable[[], BinaryIO], batch_size: int) -> str:
        file, results = io.TextIOWrapper(opener(), newline=""), []
        raw = csv.DictReader(file) if "x" in self._types else (x.partition("\t")[2] for x in file)
        while batch := list(islice(raw, batch_size)):
            results += [f"{x['label']}\t{x['probability']:.7g}\n" for x in self.predict(batch)]
        return "".join(results)

    def as_slots(self, raw: object) -> dict:
        """Dense rows are arrays, and ids are Python's own numbers."""
        feeds, sample = self.encode([raw]), {}
        for slot, input_type in self._types.items():
            x = feeds[slot]
            sample[slot] = x[0] if x.ndim == 2 else x.tolist() if input_type.depth else x.item()
            if input_type.is_sparse:
                sample[slot] = list(zip(x.tolist(), feeds[f"{slot}.weights"].tolist(), strict=True))
        return sample


class LineByLinePipe(io.RawIOBase):
    """A pipe whose lines arrive one at a time."""

    def __init__(self, lines: list[bytes]) -> None:
        self._lines = iter(lines)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer) -> int:
        line = next(self._lines, b"")
        buffer[: len(line)] = line
        return len(line)


def predict_stream(model: paddlish.TrainedModel, opener: Callable[[], BinaryIO]) -> str:
    """What `paddlish predict` does once it has started."""
    return "".join(map(tsv_lines, model.predict_stream(opener())))


def prepare(name: str, folder: Path) -> tuple[Path, Path, list]:
    """A saved model, its data file, and the raw samples in that."""
    path = folder / f"{name}.{MODELS[name]}"
    raw, arguments = write_synthetic(path), {"model": name, "path": path}
    config, save_dir = HERE / "workloads/served.py", folder / name
    result = paddlish.train(config, config_args=arguments, save_dir=save_dir, num_passes=1)
    return result.latest, path, raw


def work_pairs(
    model: paddlish.TrainedModel, baseline: OnnxBaseline, path: Path, raw: list
) -> Iterator:
    """The work of each side, for each of the columns."""
    slots = list(map(baseline.as_slots, raw[:MANY]))
    forward = partial(model.forward, raw=False)
    np.testing.assert_allclose(forward(slots)[0].values, baseline.forward(slots), atol=1e-4)
    for count in (1, MANY):
        yield partial(forward, slots[:count]), partial(baseline.forward, slots[:count])
    for count in (1, MANY):
        yield partial(model.predict, raw[:count]), partial(baseline.predict, raw[:count])
    if path.suffix != ".npz":
        text = path.read_bytes()
        lines = text.splitlines(keepends=True)[: PIPED + (path.suffix == ".csv")]
        pipe, file = lambda: io.BufferedReader(LineByLinePipe(lines)), partial(io.BytesIO, text)
        for opener, batch_size in ((pipe, 1), (file, MANY)):
            yield (
                partial(predict_stream, model, opener),
                partial(baseline.predict_stream, opener, batch_size),
            )


def compare(name: str, folder: Path, options) -> list[tuple[float, float] | None]:
    saved, path, raw = prepare(name, folder)
    times = []
    for threads in options.threads:
        model = paddlish.load(saved, threads=threads)
        ours, theirs = zip(*work_pairs(model, OnnxBaseline(model, threads), path, raw), strict=True)
        their_times = [timing.fastest(work, options.seconds) for work in theirs]
        del theirs  # The idle threads of a session spin.
        times.append([[timing.fastest(work, options.seconds) for work in ours], their_times])
    pairs = list(zip(*np.min(times, 0), strict=True))
    return pairs + [None] * (len(COLUMNS) - len(pairs))
