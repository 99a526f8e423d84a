"""The command `evaluate`."""

import json
from typing import Any

import click

from paddlish.cli.flags import click_options
from paddlish.cli.gflags import GflagsCommand
from paddlish.cli.predict import input_name, input_options, model_options, open_model
from paddlish.training.options import DeviceOptions

_EXAMPLES = """\b
Examples:
  paddlish evaluate --model=output/best test-split.csv
  paddlish evaluate --model=output/best --worst=10 --importance test-split.csv
  paddlish evaluate --model=model.zip --json slots.jsonl
"""


@click.command(
    cls=GflagsCommand,
    params=click_options(DeviceOptions),
    short_help="Score a model on labelled samples.",
    epilog=_EXAMPLES,
)
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@model_options
@click.option(
    "--worst",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="List the N samples with the highest loss.",
)
@click.option("--importance", is_flag=True, help="Rank the columns by permutation importance.")
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object instead of tables.")
@input_options
def evaluate(
    file: str,
    worst: int,
    importance: bool,
    as_json: bool,
    raw: bool | None,
    encoding: str | None,
    **model_flags: Any,
) -> None:
    """Print a model's metrics on FILE, each with a 95% interval and beside a trivial baseline.

    FILE, or - for standard input, is what `predict` reads, with the labels.
    """
    from paddlish.providers.formats.files import from_stream  # Too slow to import for --help.

    with click.open_file(file, "rb") as stream, open_model(**model_flags) as model:
        data = from_stream(stream, input_name(file))
        result = model.evaluate(
            data, worst=worst, importance=importance, raw=raw, encoding=encoding
        )
    click.echo((json.dumps(result) if as_json else str(result)).encode(errors="replace"))
