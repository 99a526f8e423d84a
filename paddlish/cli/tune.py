"""`paddlish tune`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from paddlish.cli.console import open_console
from paddlish.cli.flags import click_options, given_flags
from paddlish.cli.gflags import GflagsCommand
from paddlish.cli.importing import frozen_imports
from paddlish.errors import OptionError
from paddlish.search.options import TRAINING_FLAGS, SearchOptions, split_flags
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
def tune(ctx: click.Context, /, search: tuple[str, ...], **_: Any) -> None:
    """Train a config many times with other settings, and keep the best model.

    The ranges are those of --search, or else the config's search_space, or else around its own
    values. The same command continues a search that was stopped.
    """
    flags = {name: x for name, x in given_flags(ctx).items() if name != "search"}
    if "config" not in flags:
        raise click.UsageError("name a config, as in --config=config.yaml")
    try:
        options, training = split_flags(flags)
        with frozen_imports():
            from paddlish.config.given_data import GivenData
            from paddlish.search.run import run_search

        with open_console(0, 1), redirect_stdout(sys.stderr):
            result = run_search(options, training, search, GivenData())
    except OptionError as error:
        raise click.UsageError(str(error)) from error
    click.echo(result)
