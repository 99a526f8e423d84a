"""Keeps a project's modules, and what its code changes in the process, from outlasting a call."""

import inspect
import os
import random
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

import numpy as np

from paddlish.paths import project_folders

_NEVER_HIDDEN = sys.stdlib_module_names | {"__main__", "paddlish"}
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


@contextmanager
def project_state(config: Path) -> Iterator[None]:
    """Inside, the project's modules replace those of the same names that are already imported.

    Afterwards they are forgotten, and `sys.path`, the working directory and the global RNGs are as
    they were.
    """
    folders, working, path = project_folders(config), Path.cwd(), list(sys.path)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    hidden = _pop_modules({x for x in _top_level() if _is_shadowed(x, folders, config)})
    imported = _top_level()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        added = [x for x in sys.path if x not in path and not _is_installed(Path(x))]
        own = {folder.resolve() for folder in (*folders, *map(Path, added))}
        _pop_modules({name for name in _top_level() - imported if _is_module_in(own, name)})
        sys.modules.update(hidden)
        for entry in added:
            sys.path.remove(entry)
            sys.path_importer_cache.pop(entry, None)  # A relative one is tied to this directory.
        with suppress(OSError):  # It may be gone.
            os.chdir(working)


def _top_level() -> set[str]:
    return {name for name in list(sys.modules) if "." not in name} - _NEVER_HIDDEN


def _pop_modules(packages: Collection[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}


def _is_shadowed(name: str, folders: Sequence[Path], config: Path) -> bool:
    """Whether an import from `folders` would find another file than the one in `sys.modules`."""
    spec = _spec(name)
    if not spec or not (old := _location(spec)) or _is_installed(old):
        return False
    found = PathFinder.find_spec(name, list(map(str, folders)))
    if not found or not (new := _location(found)):
        return False
    is_mere_folder = spec.has_location and not found.has_location
    return not is_mere_folder and new.resolve() not in (old.resolve(), config.resolve())


def _is_module_in(folders: Collection[Path], name: str) -> bool:
    location = _location(spec) if (spec := _spec(name)) else None
    return location is not None and location.parent.resolve() in folders


def _spec(name: str) -> ModuleSpec | None:
    # An ordinary attribute lookup would run the code of a module that loads lazily.
    spec = inspect.getattr_static(sys.modules.get(name), "__spec__", None)
    return spec if isinstance(spec, ModuleSpec) else None


def _location(spec: ModuleSpec) -> Path | None:
    """A package's folder, or a module's file."""
    origin = spec.origin if spec.has_location else None
    location = next(iter(spec.submodule_search_locations or ()), origin)
    return Path(location) if location else None


def _is_installed(path: Path) -> bool:
    return not _INSTALL_FOLDERS.isdisjoint(path.parts)
