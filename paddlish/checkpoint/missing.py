"""What is really at, or near, a path that should have held a model."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from paddlish.checkpoint.manifest import MANIFEST

_MODEL_FILES = (MANIFEST, "path.txt", "done")
_LINKS = ("best", "latest")
_SHOWN = 5
_MAX_FOLDERS, _MAX_ENTRIES, _MAX_DEPTH = 50, 2000, 2
"""They bound the search, as the folder may be of any size."""


def _is_model(folder: str | Path) -> bool:
    return any(os.path.isfile(Path(folder, name)) for name in _MODEL_FILES)


def may_be_model(folder: str) -> bool:
    """A copy of just the parameter files counts."""
    return _is_model(folder) or any(
        re.search(r"\.w(\d+|bias)$", x.name) for x in _entries(Path(folder))
    )


def describe_absent(path: str) -> str:
    """For a path that is no folder."""
    given = Path(path)
    if os.path.isfile(given):
        return "it is a file, and this needs the folder that training saved"
    folder = next((x for x in given.parents if os.path.isdir(x)), Path())
    models = list(_models_under(folder))
    found = (
        f"{_name(folder)} has the models {_first(list(map(str, models)))}"
        if models
        else _contents(folder)
    )
    if os.path.islink(given):
        return f"it is a link to {os.readlink(given)}, which is gone, and {found}"
    if given.name == "best" and any(x.parent == given.parent for x in models):
        return f"only a run with test data makes it, and {found}"
    return found


def describe_other_folder(folder: str) -> str:
    """For a folder that is not a model."""
    if not (models := list(_models_under(Path(folder)))):
        return f"there is no model in {folder}: {_contents(Path(folder), 'it')}"
    if len(models) == 1:
        return f"{folder} holds one model; name it: {models[0]}"
    return f"{folder} holds several models; name one of them, such as {models[0]}"


def _models_under(root: Path) -> Iterator[Path]:
    """The nearest first, and of one run `best`, `latest` and then the newest."""
    pending = deque([(root, 0)])
    for _ in range(_MAX_FOLDERS):
        if not pending:
            return
        folder, depth = pending.popleft()
        names = sorted((x.name for x in _entries(folder) if os.path.isdir(x)), reverse=True)
        for name in sorted(names, key=lambda x: _LINKS.index(x) if x in _LINKS else len(_LINKS)):
            if _is_model(folder / name):
                yield folder / name
            elif depth < _MAX_DEPTH:
                pending.append((folder / name, depth + 1))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [x for x in islice(entries, _MAX_ENTRIES) if not x.name.startswith(".")]
    return []


def _contents(folder: Path, subject: str = "") -> str:
    if not os.access(folder, os.R_OK):
        return f"{subject or _name(folder)} cannot be read"
    if not (names := sorted(x.name for x in _entries(folder))):
        return f"{subject or _name(folder)} is empty"
    return f"{subject or _name(folder)} holds {_first(names)}"


def _name(folder: Path) -> str:
    return "the working directory" if folder == Path() else str(folder)


def _first(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN]) + f" and {len(names) - _SHOWN} more" * (len(names) > _SHOWN)
