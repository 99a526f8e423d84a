"""The slow imports that a command makes once its flags are known to be good."""

import gc
import sys
from importlib import import_module


def import_for_good(module: str) -> None:
    """What modules define is never garbage, so collections may pass it over, the one at exit too.

    The user's own objects come later, and are collected as ever.
    """
    if module in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        import_module(module)
        gc.freeze()
    finally:
        gc.enable()
