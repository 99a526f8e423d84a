"""Times the commands that `init` prints on made-up data of up to a million rows, beside a peer.

Seconds are of the clock, and each side has all the cores. It needs Linux.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import paddlish

PEERS = {
    "table.csv": """
import lightgbm, pandas
x = pandas.read_csv("table.csv", dtype=dict.fromkeys(["shop", "item", "label"], "category"))
y = x.pop("label")
lightgbm.LGBMClassifier(verbose=-1).fit(x, y)
""",
    "texts.txt": """
import fasttext, os
options = {"epoch": 5, "lr": 0.5, "wordNgrams": 2, "bucket": 200_000, "dim": 50, "verbose": 0}
fasttext.train_supervised("texts.txt", thread=os.cpu_count(), **options).save_model("model")
""",
}


def write_table(path: Path, rows: int) -> None:
    """20 numbers, and two categories of 50 and 5,000 values."""
    random = np.random.default_rng(0)
    x, shops, items = random.normal(size=(rows, 20)), *random.integers(5000, size=(2, rows))
    logits = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2:6]).sum(1) + np.cos(shops % 50) + np.sin(items)
    table = np.column_stack([x, shops % 50, items, logits > random.logistic(size=rows)])
    header = ",".join([*(f"x{i}" for i in range(20)), "shop", "item", "label"])
    np.savetxt(path, table, "%.3f," * 20 + "s%d,i%d,c%d", header=header, comments="")


def write_texts(path: Path, rows: int) -> None:
    """Lines of 20 words by Zipf's law, of which a tenth depend on one of 5 classes."""
    random = np.random.default_rng(0)
    labels, ids = random.integers(5, size=(rows, 1)), random.zipf(1.2, (rows, 20)) % 100_000
    ids += (random.random(ids.shape) < 0.1) * (labels + 1) * 1000
    np.savetxt(path, np.hstack([labels, ids]), "__label__%d" + " w%x" * 20)


def run(folder: Path, *words: str) -> tuple[float, float]:
    """The seconds and the peak MiB of a Python process."""
    start = time.perf_counter()
    with (folder / "log").open("w") as log:
        child = subprocess.Popen([sys.executable, *words], cwd=folder, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit((folder / "log").read_text())
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In another process, as a child's peak memory starts at that of this one."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def prediction_seconds(path: Path, name: str) -> float:
    model = paddlish.load(path)
    row = {f"x{i}": 0.5 for i in range(20)} | {"shop": "s1", "item": "i1"}
    sample = row if name == "table.csv" else " ".join(f"w{i:x}" for i in range(20))
    return float(np.median(timeit.repeat(lambda: model.predict([sample]), number=1, repeat=500)))


def measure(folder: Path, name: str, effort: str) -> tuple[float, float, float]:
    """The seconds and peak MiB of all the commands, and the seconds of one prediction."""
    flags = f"--from={name}", f"--effort={effort}", "--json"
    costs = [run(folder, "-m", "paddlish", "init", effort, *flags)]
    commands = [shlex.split(x) for x in json.loads((folder / "log").read_text())["commands"][1:]]
    costs += [run(folder / effort, "-m", *words) for words in commands]
    path = folder / effort / commands[-1][2].removeprefix("--model=")
    seconds, mib = zip(*costs, strict=True)
    return sum(seconds), max(mib), apart(prediction_seconds, path, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--efforts", nargs="+", default=["fast", "balanced"])
    options = parser.parse_args()
    print("| Data | Rows | Trainer | Seconds | Peak MiB | One prediction, ms |")
    for name, write in ("table.csv", write_table), ("texts.txt", write_texts):
        for rows in options.rows:
            with tempfile.TemporaryDirectory() as scratch:
                apart(write, Path(scratch, name), rows)
                seconds, mib = run(Path(scratch), "-c", PEERS[name])
                print(f"| {name} | {rows:,} | peer | {seconds:.1f} | {mib:.0f} | |", flush=True)
                for effort in options.efforts:
                    seconds, mib, latency = measure(Path(scratch), name, effort)
                    cells = f"{seconds:.1f} | {mib:.0f} | {1000 * latency:.2f}"
                    print(f"| {name} | {rows:,} | {effort} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
