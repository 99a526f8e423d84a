"""The command group, and the mapping of exceptions to messages and exit statuses."""

import json
import os
import signal
import sys
import time
from typing import Any

import click

from paddlish import __version__
from paddlish.cli.check import check
from paddlish.cli.cluster import cluster
from paddlish.cli.completion import completion
from paddlish.cli.evaluate import evaluate
from paddlish.cli.export import export, report
from paddlish.cli.gflags import FlagFileError
from paddlish.cli.init import init
from paddlish.cli.inspect import dump_config, make_diagram
from paddlish.cli.predict import merge_model, predict
from paddlish.cli.run import run, usage
from paddlish.cli.serve import serve
from paddlish.cli.train import train
from paddlish.cli.tune import tune
from paddlish.distributed.launchers import abandon_job, launch
from paddlish.errors import PaddlishError, describe_error
from paddlish.spelling import nearest
from paddlish.training.signals import SIGNALLED, Stopped

_EXAMPLES = """\b
Examples:
  paddlish init reviews --from reviews.tsv
  paddlish train --config=trainer_config.py --save_dir=output --num_passes=10
  cat new.txt | paddlish predict --model=output/best
  paddlish train --help
"""


class _Group(click.Group):
    """Prints a short message in place of a traceback, unless the cause is a bug in paddlish."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise
            except KeyboardInterrupt as stop:
                click.echo("Interrupted.", err=True)
                ctx.exit(SIGNALLED + (stop.number if isinstance(stop, Stopped) else signal.SIGINT))
            except (PaddlishError, OSError, MemoryError) as error:
                click.echo(f"Error: {describe_error(error)}", err=True)
                ctx.exit(1)
            except click.UsageError as error:
                _drop_far_suggestions(error)
                if ctx.invoked_subcommand != train.name:
                    raise
                if isinstance(error, FlagFileError):
                    abandon_job(error.message)
                if launch().rank == 0:
                    raise
                time.sleep(1)  # Lets rank 0 print the error before the launcher kills it.
                ctx.exit(error.exit_code)
        except BrokenPipeError:
            _discard_output()
            ctx.exit(SIGNALLED + signal.SIGPIPE)


def _drop_far_suggestions(error: Any) -> None:
    """Click offers any option or command that shares some letters with an unknown one."""
    if offered := getattr(error, "possibilities", None):
        typed = getattr(error, "option_name", None) or error.command_name
        error.possibilities = list(filter(None, [nearest(typed, offered)]))


def _discard_output() -> None:
    """Python flushes both streams at exit, which would report the broken pipe again."""
    with open(os.devnull, "w") as null:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(null.fileno(), stream.fileno())


@click.group(
    "paddlish",
    cls=_Group,
    commands=[
        init,
        check,
        train,
        tune,
        cluster,
        evaluate,
        predict,
        serve,
        merge_model,
        export,
        report,
        dump_config,
        make_diagram,
        run,
        usage,
        completion,
    ],
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="paddlish", message="%(prog)s %(version)s")
def main() -> None:
    """Run PaddlePaddle v1 configs and data providers."""


@main.command(epilog="\b\nExamples:\n  paddlish version\n  paddlish version --json")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def version(as_json: bool) -> None:
    """Print the versions of paddlish and of what it runs on."""
    import platform
    from importlib import metadata  # Both are slow to import, and only this command needs them.

    versions = {"python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in ("numpy", "numba", "llvmlite")}
    if as_json:
        click.echo(json.dumps({"paddlish": __version__, **versions}))
        return
    click.echo(f"paddlish {__version__}, running with")
    for name, number in versions.items():
        click.echo(f"    {name}: {number}")
