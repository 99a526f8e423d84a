"""Checks that a table costs the time of the rows in use, and the memory of its values and state.

    python scripts/benchmark/large_tables.py [rows] [peer] [memory]

It needs Linux; `peer` needs PyTorch, and `memory` needs 8 GB of memory and 10 GB in $TMPDIR.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from catalogue import WORKLOADS
from processes import (
    FrameworkError,
    Run,
    Trial,
    interpreter,
    paddlish_command,
    peer_versions,
    watch,
)

from paddlish.kernels.optim.lazy import PERIOD

WIDTH = 16
IDS, BAG, BATCH, STEPS = 100_000, 8, 512, 128
EXPONENTS = {"Zipf": 1.1, "uniform": 0}
HUGE_ROWS = 50_000_000
HUGE_CHECKPOINT = 10 * 10**9


def write_bags(data: Path, rows: int, exponent: float) -> None:
    """The same ids for any `rows`, spread evenly over them, as data for the workload `emb`."""
    random = np.random.default_rng(0)
    weights = np.arange(1.0, IDS + 1) ** -exponent
    ids = random.choice(IDS, (BATCH * STEPS, BAG), p=random.permutation(weights / weights.sum()))
    columns = {
        "words": ids.ravel() * (rows // IDS),
        "words_lengths": np.full(len(ids), BAG),
        "label": ids[:, 0] % 2,
    }
    for part in ("train", "test"):
        path = WORKLOADS["emb"].path(data, part)
        path.parent.mkdir(exist_ok=True)
        np.savez(path, **columns)


def train(framework: str, rows: int, ids: str, passes: int, options: argparse.Namespace) -> Run:
    sizes = {
        "vocab": rows,
        "embedding": WIDTH,
        "batch_size": BATCH,
        "train_samples": BATCH * STEPS,
        "test_samples": BATCH,
    }
    with tempfile.TemporaryDirectory() as data:
        write_bags(Path(data), rows, EXPONENTS[ids])
        trial = Trial("emb", Path(data), sizes, passes, options.peer_python)
        run = trial.run(framework, options.threads)
    if run.is_disturbed:
        print(f"Other processes kept {run.other_load:.2f} cores busy beside {framework}")
    return run


def mean_pass(rows: int, ids: str, options: argparse.Namespace) -> float:
    """Over a whole period of the lazy optimizer, so that it catches up all rows exactly once."""
    timed = PERIOD // STEPS
    run = train("paddlish", rows, ids, 2 + timed, options)  # The second pass includes a save.
    return statistics.fmean(run.passes[-timed:])


def verdict(summary: str, ratio: float, target: str, is_met: bool) -> bool:
    print(f"{summary}: {ratio:.2f} times; {'meets' if is_met else 'MISSES'} {target}", flush=True)
    return is_met


def check_rows(options: argparse.Namespace) -> bool:
    small, large = (mean_pass(rows, options.ids, options) for rows in (IDS, 5_000_000))
    summary = f"A pass takes {large:.4f} s with 5 million rows, and {small:.4f} s with 100,000"
    return verdict(summary, large / small, "at most 1.5", large / small <= 1.5)


def check_peer(options: argparse.Namespace) -> bool:
    version = peer_versions(options.peer_python, ["torch"])["torch"]
    ours = mean_pass(1_000_000, options.ids, options)
    theirs = train("torch", 1_000_000, options.ids, 3, options).pass_seconds
    summary = f"With 1 million rows it takes {ours:.4f} s, and in PyTorch {version} {theirs:.2f} s"
    return verdict(summary, theirs / ours, "at least 20", theirs / ours >= 20)


def check_memory(options: argparse.Namespace) -> bool:
    needed = 2 * 4 * HUGE_ROWS * WIDTH
    with tempfile.TemporaryDirectory() as folder:
        if shutil.disk_usage(folder).free < HUGE_CHECKPOINT:
            sys.exit(f"{folder} has no room for {HUGE_CHECKPOINT / 1e9:.0f} GB; set TMPDIR")
        flags = {"config_args": f"rows={HUGE_ROWS}", "trainer_count": options.threads}
        process = watch(paddlish_command("huge_table", **flags, num_passes=1, save_dir=folder))
        saved = sum(path.stat().st_size for path in Path(folder, "latest").rglob("*"))
    peak = process.peak_mib * 2**20
    summary = (
        f"50 million rows train and save {saved / 1e9:.2f} GB in {process.seconds:.0f} s, "
        f"with a peak of {peak / 1e9:.2f} GB for {needed / 1e9:.2f} GB of values and state"
    )
    return verdict(summary, peak / needed, "at most 1.2", peak <= 1.2 * needed and saved >= needed)


def main() -> None:
    checks = {"rows": check_rows, "peer": check_peer, "memory": check_memory}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checks", nargs="*", default=list(checks), help="default: all")
    parser.add_argument("--ids", choices=EXPONENTS, default="Zipf", help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--peer_python", type=interpreter, default=sys.executable)
    options = parser.parse_args()
    if unknown := set(options.checks) - set(checks):
        parser.error(f"there is no check {', '.join(sorted(unknown))}")
    try:
        results = [checks[name](options) for name in options.checks]
    except FrameworkError as error:
        sys.exit(str(error))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
