"""Writes the project: its config, and a train/test split of the data."""

import shlex
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paddlish.errors import DataError, PaddlishError
from paddlish.messages import show
from paddlish.project.init.configs import config_text
from paddlish.project.init.datasets import Dataset, infer_dataset
from paddlish.project.init.inputs import UserFile
from paddlish.project.init.samples import synthetic_data

CONFIG = "config.yaml"
_SMALL_DATASET = 2000
"""Below this many samples a fifth is held out, and from here a tenth."""
_TRAIN_FLAGS = "--save_dir=output --num_passes=30 --early_stopping=3 --max_to_keep=1"


@dataclass(frozen=True)
class _Split:
    train: int
    test: int
    unlabelled: int
    classes: list[str]


def write_project(
    folder: str,
    file: UserFile | None = None,
    test: UserFile | None = None,
    task: str | None = None,
    label: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Returns a summary of what it wrote. With no `file`, it uses synthetic data for the `task`."""
    _require_absent(Path(folder, CONFIG))
    with tempfile.TemporaryDirectory(prefix="paddlish-") as scratch:
        staging = Path(scratch)
        if file is None:
            file = UserFile(str(staging / "sample"))
            Path(file.path).write_text(synthetic_data(task or "text"), "utf-8")
        dataset = infer_dataset(file, task, label, columns or {})
        # The working directory is searched first, so these must not be a user's own names.
        names = f"train-split.{dataset.suffix}", f"test-split.{dataset.suffix}"
        split = _split(dataset, file, test, [staging / name for name in names])
        text = config_text(dataset.plan(split.train, split.classes), names, split.train)
        header = "".join(f"# {command}\n" for command in _commands(names[1]))
        (staging / CONFIG).write_text(f"{header}\n{text}", "utf-8")
        _publish(staging, Path(folder), [*names, CONFIG])

    return {
        "task": dataset.task,
        "folder": folder,
        "files": {"config": CONFIG, "train": names[0], "test": names[1]},
        "columns": dataset.columns,
        "classes": split.classes,
        "samples": {"train": split.train, "test": split.test, "unlabelled": split.unlabelled},
        "commands": [f"cd {shlex.quote(folder)}", *_commands(names[1])],
    }


def as_text(summary: Mapping[str, Any]) -> str:
    classes, samples = summary["classes"], summary["samples"]
    files = "{config}, {train} and {test}".format_map(summary["files"])
    lines = [f"Wrote a {summary['task']} project: {files}."]
    lines += [f"  {role}: {', '.join(map(repr, x))}" for role, x in summary["columns"].items()]
    if classes:
        lines.append(f"  {len(classes)} classes: {show(classes)}")
    lines.append(f"  {samples['train']:,} samples to train on, and {samples['test']:,} to test on")
    if samples["unlabelled"]:
        lines.append(f"  {samples['unlabelled']:,} left out, as they have no label")
    return "\n".join([*lines, "Next:", *(f"  {command}" for command in summary["commands"])])


def _commands(test: str) -> list[str]:
    return [
        f"paddlish check --config={CONFIG}",
        f"paddlish train --config={CONFIG} {_TRAIN_FLAGS}",
        f"paddlish predict --model=output/best {test}",
    ]


def _split(dataset: Dataset, file: UserFile, test: UserFile | None, paths: list[Path]) -> _Split:
    """A stratified split: holds out every Nth sample of each class, and never a class's first."""
    period = 0 if test else 5 if sum(1 for _ in dataset.read(file)) < _SMALL_DATASET else 10
    seen: set[str] = set()
    stratum_counts: Counter[str] = Counter()
    counts = Counter[int]()
    with open(paths[0], "w", encoding="utf-8") as one, open(paths[1], "w", encoding="utf-8") as two:
        outputs = one, two
        for output in outputs:
            output.write(dataset.header)
        for is_test, source in enumerate(filter(None, [file, test])):
            for classes, text in dataset.read(source):
                if classes is None:
                    counts[-1] += 1
                    continue
                if is_test and not seen.issuperset(classes):
                    new = min(set(classes) - seen)
                    raise DataError(
                        f"{source.path} has the label {new!r}, but {file.path} does not"
                    )
                stratum = classes[0] if len(classes) == 1 else ""
                stratum_counts[stratum] += 1
                is_held_out = (
                    period and stratum_counts[stratum] % period == 0 and seen.issuperset(classes)
                )
                side = int(bool(is_test or is_held_out))
                seen.update(classes)
                counts[side] += 1
                outputs[side].write(text)
    if not counts[1] or len(seen) == 1:
        problem = f"{counts[0]} sample(s) in {len(seen)} class(es) are too few to learn and test"
        raise DataError(f"{file.path}: {problem}. Is the right column the label? See --label.")
    return _Split(counts[0], counts[1], counts[-1], sorted(seen))


def _require_absent(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise PaddlishError(f"{path} exists, and init overwrites nothing; name another folder")


def _publish(staging: Path, folder: Path, names: list[str]) -> None:
    """Copies all the files, or none."""
    for name in names:
        _require_absent(folder / name)
    folder.mkdir(parents=True, exist_ok=True)
    made = []
    try:
        for name in names:
            with open(staging / name, "rb") as source, open(folder / name, "xb") as target:
                made.append(folder / name)
                shutil.copyfileobj(source, target)
    except BaseException:
        for path in made:
            path.unlink()
        raise
