"""The commands that write a file about a model: `export` and `report`."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import click

from paddlish.checkpoint.io import atomic_write
from paddlish.checkpoint.manifest import MANIFEST, read_manifest
from paddlish.cli.console import open_console
from paddlish.cli.gflags import GflagsCommand
from paddlish.cli.predict import model_options, open_model
from paddlish.training.options import OptionError

_EXPORT_EXAMPLES = """\b
Examples:
  paddlish export --model=output/best --format=onnx --output=model.onnx
  paddlish export --model=output/best --format=npz --output=parameters.npz
  paddlish export --model=output/best --format=word2vec --output=- | gzip > vectors.txt.gz
"""
_REPORT_EXAMPLES = """\b
Examples:
  paddlish report output
  paddlish report runs/lstm runs/cnn --output=comparison.html
"""
_FORMAT_OF_FLAG = {"layer": "onnx", "labels": "onnx", "table": "word2vec", "dictionary": "word2vec"}

_table_option = click.option("--table", default="", metavar="NAME", help="The table's parameter.")
_dictionary_option = click.option(
    "--dictionary",
    default="",
    metavar="FILE",
    help="Its words, one a line, in order of id.  [default: the model's vocabulary]",
)


@contextmanager
def _open_output(output: str, sources: Sequence[str]) -> Iterator[BinaryIO]:
    """Opens stdout, or a file that is replaced atomically. Refuses to overwrite an input."""
    if output == "-":
        yield sys.stdout.buffer
        return
    path = Path(output).resolve()
    manifest = read_manifest(str(path.parent)) if path.is_file() else None
    is_saved = manifest and path.name in (MANIFEST, *manifest.files)
    if is_saved or any(path == Path(source).resolve() for source in sources if source):
        raise click.UsageError(f"--output would overwrite {output}; name another file")
    with atomic_write(Path(output)) as file:
        yield file


@click.command(cls=GflagsCommand, short_help="Write a model for others.", epilog=_EXPORT_EXAMPLES)
@model_options
@click.option(
    "--format", "file_format", required=True, type=click.Choice(["onnx", "npz", "word2vec"])
)
@click.option("--output", required=True, metavar="FILE", help="The file to write, or - for stdout.")
@click.option(
    "--layer", multiple=True, metavar="NAME", help="Give this layer instead. May be repeated."
)
@_table_option
@_dictionary_option
def export(file_format: str, output: str, **flags: Any) -> None:
    """Write a model as an ONNX graph, its parameters as NumPy arrays, or a table as word vectors.

    The graph gives what `predict` reads, and needs the extra paddlish[onnx]. --layer and --labels
    go with onnx; --table and --dictionary with word2vec.
    """
    from paddlish.export import formats  # Too slow to import for --help.

    for name, wanted in _FORMAT_OF_FLAG.items():
        if flags[name] and file_format != wanted:
            raise click.UsageError(f"--{name} needs --format={wanted}")
    layers, table, dictionary = map(flags.pop, ("layer", "table", "dictionary"))
    sources = [flags["model"], flags["config"], flags["labels"], dictionary]
    with _open_output(output, sources) as file, open_model(**flags) as model:
        if file_format == "onnx":
            formats.write_onnx(file, model, layers)
        elif file_format == "npz":
            formats.write_npz(file, model.saved)
        else:
            formats.write_word2vec(file, model.saved, table, dictionary)


@click.command(cls=GflagsCommand, short_help="Make a page about runs.", epilog=_REPORT_EXAMPLES)
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path())
@click.option(
    "--output",
    default="report.html",
    show_default=True,
    metavar="FILE",
    help="The page to write, or - for stdout.",
)
@_table_option
@_dictionary_option
def report(folders: tuple[str, ...], output: str, table: str, dictionary: str) -> None:
    """Write one HTML page with the curves of every DIR, and the best model of the first.

    A DIR is the --save_dir of a run, which may still be training, or a saved model.
    """
    from paddlish.checkpoint.metrics_file import METRICS
    from paddlish.report.page import render_page  # Too slow to import for --help.

    sources = [*folders, *(os.path.join(folder, METRICS) for folder in folders), dictionary]
    with _open_output(output, sources) as file, open_console(0, 1, quiet=True):
        try:
            file.write(render_page(folders, table, dictionary).encode(errors="replace"))
        except OptionError as error:
            raise click.UsageError(str(error)) from error
    if output != "-":
        click.echo(f"Wrote {output}", err=True)
