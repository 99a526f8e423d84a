"""Times the default model of a data file through the command line and Python, on one thread.

    python scripts/benchmark/interfaces.py FILE [--samples=100000] [FLAG OF init ...]

It trains once, and then predicts and evaluates 100 of the file's samples, and many, which repeat
them. A CSV file is also given as Parquet and as a data frame. A command's time includes its start.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import pandas
import timing

import paddlish

FEW = 100


def command(folder: Path, *words: object) -> None:
    line = [sys.executable, "-m", "paddlish", *map(str, words)]
    done = subprocess.run(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if done.returncode:
        sys.exit(done.stderr.decode())


def forms(source: Path, folder: Path, count: int) -> Iterator[tuple[str, Any]]:
    """`count` samples in each form."""
    path = folder / f"{count}{source.suffix}"
    end = "\n\n" if source.suffix == ".conll" else "\n"
    samples = source.read_text("utf-8").strip().split(end)
    header = [samples.pop(0)] if source.suffix in (".csv", ".tsv") else []
    path.write_text(end.join([*header, *islice(cycle(samples), count), ""]), "utf-8")
    yield source.suffix[1:], path
    if source.suffix == ".csv":
        frame = pandas.read_csv(path)
        frame.to_parquet(path.with_suffix(".parquet"))
        yield "parquet", path.with_suffix(".parquet")
        yield "frame", frame


def seconds(work: timing.Work) -> str:
    return f"{min(timing.timed(work) for _ in range(2)):.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=lambda name: Path(name).resolve())
    parser.add_argument("--samples", type=int, default=100_000, help="default: %(default)s")
    options, init_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run, path = partial(command, folder), folder / "output" / "latest"
        init = timing.timed(partial(run, "init", "project", "--from", options.file, *init_flags))
        flags = "--config=project/config.yaml", "--save_dir=output", "--trainer_count=1"
        print(f"init {init:.3g} s, train {timing.timed(partial(run, 'train', *flags)):.3g} s\n")
        model = paddlish.load(path)
        print("| Samples | As | `predict` | In Python | `evaluate` | In Python |")
        print("|--:|---|--:|--:|--:|--:|")
        for count in (FEW, options.samples):
            for form, data in forms(options.file, folder, count):
                cells = []
                for job in ("predict", "evaluate"):
                    words = job, f"--model={path}", "--trainer_count=1", data
                    cells.append(seconds(partial(run, *words)) if isinstance(data, Path) else "")
                    cells.append(seconds(partial(getattr(model, job), data)))
                print(f"| {count:,} | {form} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
