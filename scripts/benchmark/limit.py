"""A roofline model: the least time that a pass of each workload could take here, as written.

That is the longer of two times: its multiply-adds at the rate of a large GEMM, and its traffic with
tables at the bandwidth of memory. A trainer that skips work can take less.

    python scripts/benchmark/limit.py DATA THREADS WORKLOAD...
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import samples
import timing
from catalogue import PHONEMES, TAGS, WORKLOADS, Sizes

FORWARD_AND_BACKWARD, NO_INPUT_GRADIENT = 3, 2
"""How many matmuls a weight takes part in."""
LOOKUP, ADAM, ADAGRAD = 3, 7, 5
"""How many times a number is read or written: for a lookup with its gradient, and for an update."""


class Work(NamedTuple):
    multiply_adds: int = 0
    numbers_moved: int = 0


def work_of(workload: str, data: samples.Columns, s: Sizes) -> Work:
    count = len(next(iter(data.values())))
    batches = -(-count // s.batch_size)

    def lengths(name: str) -> np.ndarray:
        return np.array([np.size(row) for row in data[name]])

    def recurrence(gates: int, inputs: int) -> int:
        return FORWARD_AND_BACKWARD * gates * s.hidden * (inputs + s.hidden)

    words = lengths("words").sum() if "words" in data else 0
    match workload:
        case "lr" | "emb":
            return Work(
                0, vars(s).get("embedding", 2) * (LOOKUP * words + ADAM * s.vocab * batches)
            )
        case "cnn":
            return Work(words * FORWARD_AND_BACKWARD * 3 * s.embedding * s.hidden)
        case "lstm" | "lstm2":
            above = (vars(s).get("depth", 1) - 1) * recurrence(4, s.hidden)
            return Work(words * (recurrence(4, s.embedding) + above))
        case "mlp":
            above = FORWARD_AND_BACKWARD * s.hidden2 * (s.hidden1 + s.classes)
            return Work(count * (NO_INPUT_GRADIENT * 784 * s.hidden1 + above))
        case "convnet":
            first, second = 24 * 24 * 25 * s.filters1, 8 * 8 * 25 * s.filters1 * s.filters2
            return Work(
                count
                * (NO_INPUT_GRADIENT * first + FORWARD_AND_BACKWARD * (second + 160 * s.filters2))
            )
        case "ctr":
            ids = sum(lengths(name).sum() for name in samples.FIELDS)
            weights = len(samples.FIELDS) * s.embedding * s.hidden1 + s.hidden2 * (s.hidden1 + 2)
            return Work(
                count * FORWARD_AND_BACKWARD * weights, ids * s.embedding * (LOOKUP + ADAGRAD)
            )
        case "tagger":
            scoring = FORWARD_AND_BACKWARD * TAGS * (2 * s.hidden + TAGS)
            return Work(words * (2 * recurrence(3, s.embedding) + scoring))
    letters, phonemes = lengths("letters"), lengths("label")
    encoding = 2 * recurrence(3, s.embedding) + FORWARD_AND_BACKWARD * 2 * s.hidden**2
    decoding = recurrence(3, 2 * s.hidden + s.embedding) + FORWARD_AND_BACKWARD * s.hidden * (
        s.hidden + PHONEMES
    )
    attending = FORWARD_AND_BACKWARD * 3 * s.hidden * (letters @ phonemes)
    return Work(letters.sum() * encoding + phonemes.sum() * decoding + attending)


def rates(threads: int) -> Work:
    """What the machine does in a second. NumPy's matmul takes the threads that it is given."""
    square = np.ones((3072, 3072), np.float32)
    gemm_seconds = timing.fastest(lambda: square @ square)
    arrays = np.ones((threads, 2, 2**26 // threads), np.float32)
    with ThreadPoolExecutor(threads) as pool:

        def add() -> None:
            list(pool.map(lambda pair: np.add(*pair, out=pair[0]), arrays))

        add_seconds = timing.fastest(add, seconds=0.3)
    return Work(round(len(square) ** 3 / gemm_seconds), round(1.5 * arrays.size / add_seconds))


def main(data: str, threads: str, *workloads: str) -> None:
    peak, seconds = rates(int(threads)), {}
    for name in workloads:
        workload = WORKLOADS[name]
        columns = workload.read(workload.path(Path(data), "train"), "train", workload.sizes)
        seconds[name] = max(np.divide(work_of(name, columns, workload.sizes), peak))
    result = {"gflops": 2e-9 * peak.multiply_adds, "gbytes": 4e-9 * peak.numbers_moved}
    print(json.dumps(result | {"seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
