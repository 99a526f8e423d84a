"""Runs the `paddlish` command in this process, and reads what it writes."""

import contextlib
import importlib
import re
import struct
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from paddlish.cli.main import main

NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
# The parameter format is restated here so that the tests do not trust the product's own reader.
HEADER = struct.Struct("<iIQ")


@contextlib.contextmanager
def working_in(folder):
    """Work in `folder`, and afterwards forget the modules that were imported from it."""
    path, modules = list(sys.path), set(sys.modules)
    importlib.invalidate_caches()
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - modules:
            file = getattr(sys.modules[name], "__file__", None)
            if file and Path(folder, file).is_relative_to(folder):
                del sys.modules[name]


def run_command(folder, *args, tuning=None, status=0):
    """Returns everything printed, once the exit status is as expected."""
    with working_in(folder):
        result = CliRunner().invoke(main, args, obj=tuning, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def logged_metrics(log, marker=r"\bPass=\d|\bTest samples="):
    """The `name=number` pairs of each line that has `marker`."""
    pair = re.compile(rf"([^\s=]+)=({NUMBER.pattern})")
    lines = re.findall(rf"(?:{marker}).*", log)
    return [{name: float(number) for name, number in pair.findall(line)} for line in lines]


def write_parameter(path, values):
    values = np.asarray(values, "<f4")
    path.write_bytes(HEADER.pack(0, 4, values.size) + values.tobytes())


def read_parameter(path):
    raw = path.read_bytes()
    values = np.frombuffer(raw, "<f4", offset=HEADER.size)
    assert HEADER.unpack_from(raw) == (0, 4, values.size)
    return values
