"""`paddlish check`."""

import json
import sys
from contextlib import redirect_stdout

import click

from paddlish.cli.console import open_console
from paddlish.cli.flags import set_option
from paddlish.cli.gflags import GflagsCommand
from paddlish.training.options import JobOptions

_EXAMPLES = """\b
Examples:
  paddlish check --config=config.yaml
  paddlish check --config=trainer_config.py --config_args=hidden=256 --samples=50000
  paddlish check --config=config.yaml --json | jq .memory
"""


@click.command(cls=GflagsCommand, short_help="Describe a config and its data.", epilog=_EXAMPLES)
@click.option("--config", required=True, metavar="FILE", help="The config.")
@click.option("--config_args", default="", metavar="K=V,K=V", help="Values for get_config_arg.")
@set_option
@click.option(
    "--samples",
    type=click.IntRange(min=1),
    default=10_000,
    show_default=True,
    metavar="N",
    help="How many samples to look at, of the training data and of the test data.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def check(
    ctx: click.Context,
    /,
    config: str,
    config_args: str,
    overrides: tuple[str, ...],
    samples: int,
    as_json: bool,
) -> None:
    """Print a config's layers, slots and memory, and what is in its first samples.

    Nothing is trained or written. The status is 1 if there is an error that would stop training,
    and 0 if there are only warnings.
    """
    from paddlish.project.check import as_text, check_config  # Too slow to import for --help.

    options = JobOptions(config=config, config_args=config_args, set=overrides)
    with open_console(0, options.log_period), redirect_stdout(sys.stderr):
        report = check_config(options, samples)
    click.echo(json.dumps(report, indent=1) if as_json else as_text(report))
    ctx.exit(int(bool(report["errors"])))
