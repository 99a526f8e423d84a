"""Deferred imports of slow modules, made once a command's flags are validated."""

import gc
import sys
from importlib import import_module


def import_and_freeze(module: str) -> None:
    """Import `module` with garbage collection off, then call `gc.freeze`.

    Module-level objects are never garbage, so later collections, including the one at exit, can
    skip them. The user's objects are created afterwards, and are collected as usual.
    """
    if module in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        import_module(module)
        gc.freeze()
    finally:
        gc.enable()
