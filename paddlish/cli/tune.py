"""`paddlish tune`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from paddlish.cli.console import open_console
from paddlish.cli.flags import click_options, given_flags
from paddlish.cli.gflags import GflagsCommand
from paddlish.errors import OptionError
from paddlish.search.options import TRAINING_FLAGS, SearchOptions
from paddlish.training.options import JobOptions

_EXAMPLES = """\b
Examples:
  paddlish tune --config=config.yaml --trials=40
  paddlish tune --config=config.yaml --seconds=300 --folds=5
  paddlish tune --config=trainer_config.py --num_passes=10 --search config_args.hidden=16..256
"""


@click.command(
    cls=GflagsCommand,
    params=[
        *(x for x in click_options(JobOptions) if x.name in TRAINING_FLAGS),
        *click_options(SearchOptions),
    ],
    short_help="Search for the settings that give the best model.",
    epilog=_EXAMPLES,
)
@click.option(
    "--search",
    multiple=True,
    metavar="PATH=RANGE",
    help="A path as in --set, and a range such as 1e-4..0.1 or [relu,gelu]. May be repeated.",
)
@click.pass_context
def tune(ctx: click.Context, /, **_: Any) -> None:
    """Train a config many times with other settings, and keep the best model.

    The ranges are those of --search, or else the config's search_space, or else around its own
    values. The same command continues a search that was stopped.
    """
    from paddlish.api import tune as run  # Too slow to import for --help.

    flags = given_flags(ctx)
    if "config" not in flags:
        raise click.UsageError("name a config, as in --config=config.yaml")
    try:
        with open_console(0, 1), redirect_stdout(sys.stderr):
            result = run(**flags)
    except OptionError as error:
        raise click.UsageError(str(error)) from error
    click.echo(result)
