"""`paddlish init`."""

import dataclasses
import json
from typing import Any

import click

from paddlish.errors import OptionError

_TASKS = ("classification", "multilabel", "regression", "tagging", "text", "tabular", "click")
_DEFAULT_ENCODER = "default"
_FILE = click.Path(exists=True, dir_okay=False)

_EXAMPLES = """\b
Examples:
  paddlish init reviews --from reviews.tsv
  paddlish init reviews --from reviews.tsv --encoder
  paddlish init churn --from customers.csv --label churned --column zip=category
  paddlish init sales --from sales.parquet --task regression --split_by_time day
  paddlish init ner --from train.conll --test dev.conll
  paddlish init demo --task click
"""


@click.command(short_help="Write a project that trains as it is.", epilog=_EXAMPLES)
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@click.option("--from", "data", type=_FILE, help="Your data. Without it, data is made up.")
@click.option("--test", type=_FILE, help="Data to test on, in place of a held-out part.")
@click.option("--task", type=click.Choice(_TASKS), help="By default, what the file looks like.")
@click.option(
    "--effort",
    type=click.Choice(["fast", "balanced", "best"]),
    default="balanced",
    show_default=True,
    help="How much training time to spend on a better model.",
)
@click.option(
    "--encoder",
    is_flag=False,
    flag_value=_DEFAULT_ENCODER,
    metavar="[NAME]",
    help="Fine-tune a pretrained encoder on the text: a model on the Hugging Face Hub or in a "
    "folder, or by default a small one. It is downloaded. Put it after DIR.",
)
@click.option("--label", metavar="COLUMN", help="The column to predict, by name or from 1.")
@click.option("--weight", metavar="COLUMN", help="The column that says how much each row counts.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="COLUMN=TYPE",
    help="A column's type: number, category, text, date, vector, categories, tokens, label, "
    "labels, target, tags or skip. May be repeated.",
)
@click.option("--split_by_time", metavar="COLUMN", help="Hold out the latest rows by this column.")
@click.option("--split_by_group", metavar="COLUMN", help="Hold out whole groups of this column.")
@click.option("--header/--no-header", default=None, help="Whether the first row names the columns.")
@click.option("--encoding", default="utf-8", show_default=True, help="That of your files.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def init(columns: tuple[str, ...], as_json: bool, encoder: str | None, **flags: Any) -> None:
    """Write a config and a split of your data into DIR, ready to train.

    The file may be CSV, TSV, JSON Lines, Parquet, Arrow, NumPy, CoNLL, libsvm or in fastText's
    format. Nothing is overwritten, and your file is only read.
    """
    from paddlish.project.init import project  # Too slow to import for --help.

    types: dict[str | int, str] = {}
    for column in columns:
        name, _, column_type = column.rpartition("=")
        if not name:
            raise click.UsageError(f"--column is COLUMN=TYPE, got {column!r}")
        if types.setdefault(name, column_type) != column_type:
            raise click.UsageError(f"--column gives two types to the column {name!r}")
    try:
        chosen = False if encoder is None else encoder == _DEFAULT_ENCODER or encoder
        made = project.init(columns=types, encoder=chosen, **flags)
    except OptionError as error:
        raise click.UsageError(str(error)) from None
    click.echo(json.dumps(dataclasses.asdict(made), indent=1) if as_json else str(made))
