"""Writes the project: its config, and its data split in two."""

import shlex
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paddlish.data.faults import show
from paddlish.errors import DataError, PaddlishError
from paddlish.project.init.configs import config_text
from paddlish.project.init.datasets import Dataset, understand
from paddlish.project.init.inputs import UserFile
from paddlish.project.init.samples import sample_data

CONFIG = "config.yaml"
_SMALL = 2000
"""Below this many samples a fifth is held out, and from here a tenth."""
_TRAIN_FLAGS = "--save_dir=output --num_passes=30 --early_stopping=3 --max_to_keep=1"


@dataclass(frozen=True)
class _Split:
    train: int
    test: int
    unanswered: int
    classes: list[str]


def write_project(
    folder: str,
    file: UserFile | None = None,
    test: UserFile | None = None,
    task: str | None = None,
    label: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Gives an account of what it made. With no `file`, it makes up data for the `task`."""
    _require_free(Path(folder, CONFIG))
    with tempfile.TemporaryDirectory(prefix="paddlish-") as scratch:
        draft = Path(scratch)
        if file is None:
            file = UserFile(str(draft / "sample"))
            Path(file.path).write_text(sample_data(task or "text"), "utf-8")
        dataset = understand(file, task, label, columns or {})
        # The working directory is searched first, so these must not be a user's own names.
        names = f"train-split.{dataset.suffix}", f"test-split.{dataset.suffix}"
        split = _split(dataset, file, test, [draft / name for name in names])
        text = config_text(dataset.plan(split.train, split.classes), names, split.train)
        opening = "".join(f"# {command}\n" for command in _commands(names[1]))
        (draft / CONFIG).write_text(f"{opening}\n{text}", "utf-8")
        _publish(draft, Path(folder), [*names, CONFIG])

    return {
        "task": dataset.task,
        "folder": folder,
        "files": {"config": CONFIG, "train": names[0], "test": names[1]},
        "columns": dataset.columns,
        "classes": split.classes,
        "samples": {"train": split.train, "test": split.test, "unlabelled": split.unanswered},
        "commands": [f"cd {shlex.quote(folder)}", *_commands(names[1])],
    }


def as_text(account: Mapping[str, Any]) -> str:
    classes, samples = account["classes"], account["samples"]
    files = "{config}, {train} and {test}".format_map(account["files"])
    lines = [f"Wrote a {account['task']} project: {files}."]
    lines += [f"  {role}: {', '.join(map(repr, x))}" for role, x in account["columns"].items()]
    if classes:
        lines.append(f"  {len(classes)} classes: {show(classes)}")
    lines.append(f"  {samples['train']:,} samples to train on, and {samples['test']:,} to test on")
    if samples["unlabelled"]:
        lines.append(f"  {samples['unlabelled']:,} left out, as they have no label")
    return "\n".join([*lines, "Next:", *(f"  {command}" for command in account["commands"])])


def _commands(test: str) -> list[str]:
    return [
        f"paddlish check --config={CONFIG}",
        f"paddlish train --config={CONFIG} {_TRAIN_FLAGS}",
        f"paddlish predict --model=output/best {test}",
    ]


def _split(dataset: Dataset, file: UserFile, test: UserFile | None, paths: list[Path]) -> _Split:
    """Holds out every Nth sample of each class, and never a class's first."""
    period = 0 if test else 5 if sum(1 for _ in dataset.read(file)) < _SMALL else 10
    seen: set[str] = set()
    turns: Counter[str] = Counter()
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
                turns[stratum] += 1
                is_due = period and turns[stratum] % period == 0 and seen.issuperset(classes)
                side = int(bool(is_test or is_due))
                seen.update(classes)
                counts[side] += 1
                outputs[side].write(text)
    if not counts[1] or len(seen) == 1:
        problem = f"{counts[0]} sample(s) in {len(seen)} class(es) are too few to learn and test"
        raise DataError(f"{file.path}: {problem}. Is the right column the label? See --label.")
    return _Split(counts[0], counts[1], counts[-1], sorted(seen))


def _require_free(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise PaddlishError(f"{path} exists, and init overwrites nothing; name another folder")


def _publish(draft: Path, folder: Path, names: list[str]) -> None:
    """All the files, or none."""
    for name in names:
        _require_free(folder / name)
    folder.mkdir(parents=True, exist_ok=True)
    made = []
    try:
        for name in names:
            with open(draft / name, "rb") as source, open(folder / name, "xb") as target:
                made.append(folder / name)
                shutil.copyfileobj(source, target)
    except BaseException:
        for path in made:
            path.unlink()
        raise
