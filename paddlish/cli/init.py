"""`paddlish init`."""

import codecs
import json

import click

_TASKS = ("text", "tabular", "tagging", "click")
_ROLES = ("number", "category", "text", "label", "target", "skip")
_FILE = click.Path(exists=True, dir_okay=False)

_EXAMPLES = """\b
Examples:
  paddlish init reviews --from reviews.tsv
  paddlish init churn --from customers.csv --label churned --column zip=category
  paddlish init ner --from train.conll --test dev.conll
  paddlish init demo --task click
"""


@click.command(short_help="Write a project that trains as it is.", epilog=_EXAMPLES)
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@click.option("--from", "source", type=_FILE, help="Your data. Without it, data is made up.")
@click.option("--test", type=_FILE, help="Data to test on, in place of a held-out part.")
@click.option("--task", type=click.Choice(_TASKS), help="By default, what the file looks like.")
@click.option("--label", metavar="COLUMN", help="The column to predict, by name or from 1.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="COLUMN=TYPE",
    help=f"A column's type: {', '.join(_ROLES)}. May be repeated.",
)
@click.option("--header/--no-header", default=None, help="Whether the first row names the columns.")
@click.option("--encoding", default="utf-8", show_default=True, help="That of your files.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def init(
    folder: str,
    source: str | None,
    test: str | None,
    task: str | None,
    label: str | None,
    columns: tuple[str, ...],
    header: bool | None,
    encoding: str,
    as_json: bool,
) -> None:
    """Write a config and a split of your data into DIR, ready to train.

    The file may be TSV, CSV, JSON Lines, CoNLL, libsvm or in fastText's format, gzipped or not.
    Nothing is overwritten, and your file is only read.
    """
    from paddlish.project.init.inputs import UserFile  # Too slow to import for --help.
    from paddlish.project.init.project import as_text, write_project

    roles = dict(column.rpartition("=")[::2] for column in columns)
    if any(not name or role not in _ROLES for name, role in roles.items()):
        raise click.UsageError(f"--column is COLUMN=TYPE, with one of {', '.join(_ROLES)}")
    if test and not source:
        raise click.UsageError("--test needs --from")
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise click.UsageError(f"there is no encoding called '{encoding}'") from None
    file, test_file = (UserFile(x, encoding, header) if x else None for x in (source, test))
    summary = write_project(folder, file, test_file, task, label, roles)
    click.echo(json.dumps(summary, indent=1) if as_json else as_text(summary))
