"""Times the collation of an uncached provider beside merely iterating it.

    python scripts/benchmark/collation.py

Each provider makes every sample anew, about as cheaply as Python can: it slices an array or a list,
or converts a slice. One that reads or computes anything makes collation matter less.

A provider may refill its array, so collation has to copy it. The floor is the time to iterate, and
to copy as many numbers a megabyte at a time with no check, over the time to iterate.
"""

import time
from collections import deque
from functools import partial

import numpy as np
import timing

from paddlish.data.collate.collator import CollateOptions, Collator
from paddlish.data.loader.sample_stream import SampleStream
from paddlish.graph.slots import Slot
from paddlish.trainer.PyDataProvider2 import (
    dense_vector,
    dense_vector_sequence,
    integer_value,
    integer_value_sequence,
    integer_value_sub_sequence,
    sparse_binary_vector,
    sparse_vector,
)

UNIQUE_SAMPLES = 257
IDS = 50_000
VALUES_PER_PASS = 4_000_000
rng = np.random.default_rng(0)


def floats(*shape):
    return rng.random((UNIQUE_SAMPLES, *shape), np.float32)


def ids(*shape):
    return rng.integers(IDS, size=(UNIQUE_SAMPLES, *shape))


def as_it_is(rows):
    return rows.__getitem__


def listed(rows):
    return lambda n: rows[n].tolist()


def scaled(width):
    pixels = rng.integers(256, size=(UNIQUE_SAMPLES, width), dtype=np.uint8)
    return lambda n: pixels[n] / np.float32(255)


def pairs(count):
    keys, weights = ids(count).tolist(), floats(count).tolist()
    return lambda n: list(zip(keys[n], weights[n], strict=True))


def parsed(count):
    lines = [" ".join(map(str, row)) for row in ids(count)]
    return lambda n: [int(word) for word in lines[n].split()]


CASES = [
    ("One id", integer_value(IDS), 1, ids().tolist().__getitem__),
    ("5 ids, a list", integer_value_sequence(IDS), 5, listed(ids(5))),
    ("200 ids, a list", integer_value_sequence(IDS), 200, listed(ids(200))),
    ("200 ids, an array's row", integer_value_sequence(IDS), 200, as_it_is(ids(200))),
    ("40 ids, parsed from text", sparse_binary_vector(IDS), 40, parsed(40)),
    ("6 lists of 12 ids", integer_value_sub_sequence(IDS), 72, listed(ids(6, 12))),
    ("30 pairs", sparse_vector(IDS), 60, pairs(30)),
    ("13 numbers, a list", dense_vector(13), 13, listed(floats(13))),
    ("784 numbers, a list", dense_vector(784), 784, listed(floats(784))),
    ("13 numbers, an array's row", dense_vector(13), 13, as_it_is(floats(13))),
    ("784 numbers, an array's row", dense_vector(784), 784, as_it_is(floats(784))),
    ("784 bytes, scaled", dense_vector(784), 784, scaled(784)),
    ("150,528 bytes, scaled", dense_vector(150_528), 150_528, scaled(150_528)),
    ("20 x 40 numbers, lists", dense_vector_sequence(40), 800, listed(floats(20, 40))),
    ("20 x 40 numbers, an array", dense_vector_sequence(40), 800, as_it_is(floats(20, 40))),
]


def tuples(make, count, _entry):
    for n in range(count):
        yield make(n % UNIQUE_SAMPLES), n % 10


def dicts(make, count, _entry):
    for n in range(count):
        yield {"x": make(n % UNIQUE_SAMPLES), "label": n % 10}


def iterate(process):
    deque(process(""), maxlen=0)


def collate(process, slots):
    deque(Collator(slots, SampleStream([""], process), CollateOptions()).chunks(), maxlen=0)


def seconds(*works):
    return timing.fastest_in_turn(*works, clock=time.thread_time)


def copying(sample):
    """The seconds a sample of a bulk copy."""
    block = np.array([sample] * max(1, (1 << 18) // sample.size))
    destination = np.empty(block.shape, np.float32 if block.dtype.kind == "f" else np.int32)
    (total,) = seconds(lambda: [np.copyto(destination, block) for _ in range(10)])
    return total / (10 * len(block))


def row(title, input_type, make, count):
    slots = [Slot("x", input_type, IDS), Slot("label", integer_value(10), 10)]
    times = [
        seconds(partial(iterate, process), partial(collate, process, slots))
        for process in (partial(form, make, count) for form in (tuples, dicts))
    ]
    ratios = " | ".join(f"{ours / bare:.2f}" for bare, ours in times)
    iterating, floor = times[0][0] / count, "-"
    if isinstance(sample := make(0), np.ndarray):
        floor = f"{1 + copying(sample) / iterating:.2f}"
    return f"| {title} | {iterating * 1e9:,.0f} | {ratios} | {floor} |"


def main():
    print("| Beside a label | Iterating, ns a sample | Tuples | Dicts | Floor |")
    print("|---|--:|--:|--:|--:|")
    for title, input_type, values, make in CASES:
        count = max(VALUES_PER_PASS // (values // 4 + 20), 1000)
        print(row(title, input_type, make, count), flush=True)


if __name__ == "__main__":
    main()
