"""Takes each task through `paddlish init` and the commands that it prints, beside the peers.

A ratio is an error over that of the task's best peer, and a family's is the geometric mean. Seconds
are of CPU. The peers' results are kept in the data folder, so they are fitted once.
"""

import argparse
import json
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any, NamedTuple

from errors import NAMES, error
from peers import PEERS
from tasks import TASKS, Files, files_of


class Result(NamedTuple):
    error: float
    seconds: float


def paddlish(folder: Path, *words: str) -> list[str]:
    command = [sys.executable, "-m", "paddlish", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
    return done.stdout.splitlines()


def guesses_of_paddlish(files: Files, init_flags: list[str], seed: int) -> list[Any]:
    """Only `predict` sees the test file, which has no labels."""
    kind, label = files.task.kind, files.task.label
    with tempfile.TemporaryDirectory() as scratch:
        folder, flags = Path(scratch), [f"--label={label}"] if label else []
        flags += f"--from={files.train}", *init_flags, "--json"
        summary = json.loads("".join(paddlish(folder, "init", ".", *flags)))
        commands = [shlex.split(x)[1:] for x in summary["commands"] if x.startswith("paddlish ")]
        for words in commands:
            if words[0] == "train":
                paddlish(folder, *words, f"--seed={seed}")
        model = next(x for words in commands[::-1] for x in words if x.startswith("--model="))
        is_ranked = kind in ("binary", "multiclass")
        flags = [model, "--json", *["--top_k=1000"] * is_ranked, str(files.test)]
        answers = list(map(json.loads, paddlish(folder, "predict", *flags)))
    if is_ranked:
        return [{str(x["label"]): x["probability"] for x in each["top"]} for each in answers]
    return [each[{"regression": "value", "text": "label"}.get(kind, "labels")] for each in answers]


def measure(files: Files, init_flags: list[str], seeds: int) -> Result:
    def seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = seconds()
    guesses = [guesses_of_paddlish(files, init_flags, seed) for seed in range(1, seeds + 1)]
    errors = [error(files.task.kind, files.answers, each) for each in guesses]
    return Result(mean(errors), (seconds() - start) / seeds)


def measure_peers(files: Files) -> dict[str, Result]:
    path = files.train.with_name("peers.json")
    results = json.loads(path.read_text()) if path.exists() else {}
    for peer in PEERS[files.task.family]:
        if peer.__name__ not in results:
            start = time.process_time()
            guesses = peer(files)
            seconds = time.process_time() - start
            results[peer.__name__] = error(files.task.kind, files.answers, guesses), seconds
            path.write_text(json.dumps(results))
    return {name: Result(*result) for name, result in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"names, or {', '.join(PEERS)}; by default all")
    parser.add_argument("--data", type=Path, default=Path("data/quality"))
    parser.add_argument("--effort", default="balanced")
    parser.add_argument("--encoder", action="store_true", help="for texts and tagging")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.tasks) - {*TASKS, *PEERS}:
        parser.error(f"there is no task {min(unknown)}")
    init_flags = [f"--effort={options.effort}", *["--encoder"] * options.encoder]
    ratios: dict[tuple[str, str], list[Result]] = defaultdict(list)
    print("| Task | Error | paddlish | Peers | Ratio |\n|---|---|--:|---|--:|")
    for name, task in TASKS.items():
        if options.tasks and not {name, task.family} & set(options.tasks):
            continue
        files = files_of(task, options.data / name)
        peers, ours = measure_peers(files), measure(files, init_flags, options.seeds)
        best = min(result.error for result in peers.values())
        for who, result in {"paddlish": ours, **peers}.items():
            ratios[task.family, who].append(Result(result.error / best, result.seconds))
        theirs = ", ".join(f"{who} {result.error:.4g}" for who, result in peers.items())
        cells = name, NAMES[task.kind], f"{ours.error:.4g}", theirs, f"{ours.error / best:.2f}"
        print(f"| {' | '.join(cells)} |", flush=True)
    print("\n| Family | Trainer | Ratio | Worst | Seconds |\n|---|---|--:|--:|--:|")
    for (family, who), results in ratios.items():
        each, seconds = zip(*results, strict=True)
        cells = (
            family,
            who,
            f"{geometric_mean(each):.3f}",
            f"{max(each):.2f}",
            f"{sum(seconds):.0f}",
        )
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
