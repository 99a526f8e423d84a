"""Where the relative paths of a config are looked for: beside it, and in the working directory."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path


class CommandLinePath(str):
    """A path from `--config_args`, which is looked for in the working directory first."""

    __slots__ = ()


def is_yaml(config: str | Path) -> bool:
    return Path(config).suffix.lower() in (".yaml", ".yml")


def beside_first(config: str | Path) -> tuple[Path, ...]:
    return tuple(dict.fromkeys([Path(config).absolute().parent, Path.cwd()]))


def project_folders(config: str | Path) -> tuple[Path, ...]:
    """Where to look for a config's modules and files. A Python config keeps Paddle's order."""
    return beside_first(config)[:: 1 if is_yaml(config) else -1]


def search_order(path: object, folders: Sequence[Path]) -> Sequence[Path]:
    if isinstance(path, CommandLinePath):
        return tuple(dict.fromkeys([Path.cwd(), *folders]))
    return folders


def find_file(path: str | os.PathLike[str], folders: Sequence[Path]) -> Path:
    """`path` in the first of `folders` that has it; unchanged if that is the working directory."""
    found = next((x for x in search_order(path, folders) if os.path.exists(x / path)), Path.cwd())
    return Path(path) if found == Path.cwd() else found / path


def find_matches(pattern: str, folders: Sequence[Path]) -> list[str]:
    """The file of that name, or else the pattern's matches, in the first folder that has any."""
    for folder in search_order(pattern, folders):
        base = "" if folder == Path.cwd() else str(folder)
        if os.path.exists(path := os.path.join(base, pattern)):
            return [str(path)]
        if matches := glob.glob(os.path.join(glob.escape(base), pattern)):
            return sorted(matches)
    return [str(pattern)]


def find_entry(entry: str, folders: Sequence[Path]) -> str:
    """`find_file` for text that need not be a path, and so may just resemble a folder's name."""
    if len(folders) == 1 or not isinstance(entry, str | os.PathLike) or not str(entry).strip("./"):
        return entry
    found = find_file(entry, folders)
    is_path = os.path.isfile(found) or os.path.exists(entry)
    return str(found) if is_path and found != Path(entry) else entry
