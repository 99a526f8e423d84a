"""What the preparation scripts share."""

import argparse
import random
import sys
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def command_line(description: str, name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("data", name), help="the folder to fill")
    return parser


def package_file(package: str, name: str) -> Path:
    """A data file of an installed package. None of the package's code runs."""
    remedy = f"run: {sys.executable} -m pip install --no-deps {package}"
    try:
        return existing(Path(metadata.distribution(package).locate_file(name)), remedy)
    except metadata.PackageNotFoundError:
        sys.exit(f"the data is in the package {package}; {remedy}")


def existing(path: Path, remedy: str) -> Path:
    if not path.exists():
        sys.exit(f"there is no {path}; {remedy}")
    return path


def split(items: Sequence[T], test_fraction: float) -> dict[str, list[T]]:
    """The parts "train" and "test", drawn at random but the same on every run."""
    shuffled = random.Random(0).sample(items, len(items))
    held_out = round(test_fraction * len(items))
    return {"train": shuffled[held_out:], "test": shuffled[:held_out]}


def write_lines(path: Path, lines: Iterable[str]) -> None:
    ended = [f"{line}\n" for line in lines]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(ended), "utf-8")
    print(f"Wrote {len(ended)} lines to {path}")


def write_labelled(folder: Path, samples: Sequence[tuple[str, str]]) -> None:
    """Writes `(label, text)` pairs for the text classifiers, with a fifth held out."""
    for name, part in split(samples, 0.2).items():
        lines = (f"{label}\t{' '.join(text.split())}" for label, text in part)
        write_lines(folder / f"{name}.tsv", lines)
