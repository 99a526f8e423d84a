"""The commands that write a file about a model: `export` and `report`."""

import os
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from paddlish.cli.console import open_console
from paddlish.cli.gflags import GflagsCommand
from paddlish.cli.output_file import output_file
from paddlish.cli.predict import model_options, open_model, plugin_option

_EXPORT_EXAMPLES = """\b
Examples:
  paddlish export --model=output/best --format=onnx --output=model.onnx
  paddlish export --model=output/best --format=npz --output=parameters.npz
  paddlish export --model=output/best --format=word2vec --output=- | gzip > vectors.txt.gz
"""
_REPORT_EXAMPLES = """\b
Examples:
  paddlish report output --test=test-split.csv
  paddlish report runs/lstm runs/cnn --output=comparison.html
"""
_FORMAT_OF_FLAG = {
    "layer": "onnx",
    "columns": "onnx",
    "labels": "onnx",
    "table": "word2vec",
    "dictionary": "word2vec",
}

_table_option = click.option("--table", default="", metavar="NAME", help="The table's parameter.")
_dictionary_option = click.option(
    "--dictionary",
    default="",
    metavar="FILE",
    help="Its words, one a line, in order of id.  [default: the model's vocabulary]",
)


@click.command(cls=GflagsCommand, short_help="Write a model for others.", epilog=_EXPORT_EXAMPLES)
@model_options
@click.option(
    "--format", "file_format", required=True, type=click.Choice(["onnx", "npz", "word2vec"])
)
@click.option("--output", required=True, metavar="FILE", help="The file to write, or - for stdout.")
@click.option(
    "--layer", multiple=True, metavar="NAME", help="Give this layer instead. May be repeated."
)
@click.option("--columns", is_flag=True, help="Take a table's own columns, and scale them inside.")
@_table_option
@_dictionary_option
def export(file_format: str, output: str, **flags: Any) -> None:
    """Write a model as an ONNX graph, its parameters as NumPy arrays, or a table as word vectors.

    The graph gives what `predict` reads, and needs the extra paddlish[onnx]. --layer, --labels and
    --columns go with onnx; --table and --dictionary with word2vec.
    """
    from paddlish.export import formats  # Too slow to import for --help.

    for name, wanted in _FORMAT_OF_FLAG.items():
        if flags[name] and file_format != wanted:
            raise click.UsageError(f"--{name} needs --format={wanted}")
    layers, columns, table, dictionary = map(flags.pop, ("layer", "columns", "table", "dictionary"))
    kind, inputs = formats.KINDS[file_format], [flags["model"], dictionary]
    with output_file(output, kind, inputs) as file, open_model(**flags) as model:
        if file_format == "onnx":
            formats.write_onnx(file, model, layers, columns)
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
@click.option(
    "--test",
    default="",
    metavar="FILE",
    help="Evaluate the model on this file, with a confusion matrix and ROC and calibration curves.",
)
@_table_option
@_dictionary_option
@plugin_option
def report(
    folders: tuple[str, ...],
    output: str,
    test: str,
    table: str,
    dictionary: str,
    plugins: tuple[str, ...],
) -> None:
    """Write one HTML page with the curves of every DIR, and the best model of the first.

    A DIR is the --save_dir of a run, which may still be training, or a saved model.
    """
    from paddlish.checkpoint.metrics_file import METRICS
    from paddlish.inference.saved_model import import_plugins
    from paddlish.report.page import REPORT, render_page  # Too slow to import for --help.

    inputs = [os.path.join(folder, METRICS) for folder in folders]  # A new run's is still empty.
    with output_file(output, REPORT, inputs) as file, open_console(0, 1, quiet=True):
        with redirect_stdout(sys.stderr):
            import_plugins(plugins)
        file.write(render_page(folders, table, dictionary, test).encode(errors="replace"))
    if output != "-":
        click.echo(f"Wrote {output}", err=True)
