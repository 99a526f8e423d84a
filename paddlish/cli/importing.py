"""Imports that are too slow for `--help`, and so wait until a command's flags are validated."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def frozen_imports() -> Iterator[None]:
    """Turn garbage collection off for a block of imports, and then call `gc.freeze`.

    Module-level objects are never garbage, so later collections, including the one at exit, can
    skip them. The user's objects are created afterwards, and are collected as usual.
    """
    was_enabled, modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
        if len(sys.modules) > modules:
            gc.freeze()
    finally:
        if was_enabled:
            gc.enable()
