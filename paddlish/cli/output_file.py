"""Opens the file that a command is told to write."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

import click

from paddlish.errors import OptionError

if TYPE_CHECKING:
    from paddlish.outputs import OutputKind


@contextmanager
def output_file(path: str, kind: "OutputKind", inputs: Iterable[str]) -> Iterator[BinaryIO]:
    """`open_output`, with `-` for stdout. An `OptionError` in the block is a usage error."""
    from paddlish.outputs import open_output  # Too slow to import for --help.

    try:
        with open_output(sys.stdout.buffer if path == "-" else path, kind, inputs) as file:
            yield file
    except OptionError as error:
        raise click.UsageError(str(error)) from error
