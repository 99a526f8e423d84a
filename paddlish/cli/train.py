"""`paddlish train`."""

import logging
import sys
from contextlib import nullcontext, redirect_stdout
from functools import partial
from typing import Any, TextIO

import click
from click.core import ParameterSource

from paddlish import __version__
from paddlish.cli.console import open_console
from paddlish.cli.flags import IGNORED_FLAGS, REFUSED_FLAGS, train_options
from paddlish.cli.gflags import GflagsCommand
from paddlish.cli.importing import import_and_freeze
from paddlish.config.arguments import parse_config_args
from paddlish.distributed.launchers import is_in_slurm_shell, launch, restart_with_fixed_hash_seed
from paddlish.errors import ConfigError
from paddlish.runtime.options import Tuning
from paddlish.training.job_flags import CLUSTER_FLAGS, JOB_FLAGS
from paddlish.training.logging.events import Event
from paddlish.training.options import JobOptions, OptionError

logger = logging.getLogger("paddlish")

_GPU_FLAGS = ("gpu_id", "allow_growth", "gpu_memory_fraction")

_EXAMPLES = """\b
Examples:
  paddlish train --config=trainer_config.py --save_dir=output --num_passes=10
  paddlish train --config=trainer_config.py --save_dir=output --num_passes=20 \\
    --resume --save_model_secs=600 --max_to_keep=5 --early_stopping=3
  paddlish train --config=trainer_config.py --job=test \\
    --init_model_path=output/pass-00009 --config_args=is_predict=1 \\
    --predict_output_dir=.
  paddlish train --job=test --init_model_path=output/best --json | jq .cost
  paddlish train --config=trainer_config.py --job=time
"""


@click.command(
    cls=GflagsCommand,
    params=train_options(),
    short_help="Train, test or time the model of a config.",
    epilog=_EXAMPLES,
)
@click.option(
    "--dot_period",
    type=click.IntRange(min=0),
    default=1,
    show_default=True,
    metavar="N",
    help="Print a dot every N batches; a terminal gets a bar instead. 0 shows neither.",
)
@click.option("--json", "as_json", is_flag=True, help="Also print the metrics, as JSON Lines.")
@click.option("--flagfile", metavar="FILE", expose_value=False, help="Read flags, one a line.")
@click.version_option(__version__, prog_name="paddlish", message="%(prog)s %(version)s")
@click.pass_context
def train(ctx: click.Context, /, dot_period: int, as_json: bool, **flags: Any) -> None:
    """Train, test or time the model of a config, or check its gradients.

    Flags are Paddle's, in gflags' spellings: --name=value, --name value, -name=value, and --name
    or --noname for a boolean. The log goes to stderr.
    """
    given = {
        name: value
        for name, value in flags.items()
        if ctx.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    for name, (accepted, reason) in REFUSED_FLAGS.items():
        if given.pop(name, accepted) != accepted:
            raise click.UsageError(reason)
    try:
        parse_config_args(flags["config_args"])
    except ConfigError as error:
        raise click.UsageError(f"--config_args: {error}") from error

    if as_json and flags["job"] not in ("train", "test"):
        raise click.UsageError("--json needs --job=train or --job=test")
    printer = partial(_print_event, sys.stdout) if as_json else None
    try:
        chosen = {name: value for name, value in given.items() if name in JOB_FLAGS}
        options = JobOptions(**chosen, tuning=ctx.find_object(Tuning) or Tuning())
        if not options.local:
            restart_with_fixed_hash_seed()
        elif (ranks := launch().size) > 1 and not is_in_slurm_shell():
            raise OptionError(
                f"this is one of {ranks} ranks, which would each train a model of their own; "
                "add --local=false to train one together"
            )
        with open_console(dot_period, options.log_period) as console:
            if launch().rank == 0:
                _log_ignored_flags(list(given), options)
            import_and_freeze("paddlish.training.api")
            from paddlish.training.api import run  # Too slow to import for --help.

            with redirect_stdout(sys.stderr) if as_json else nullcontext():
                run(options, printer, console)
    except OptionError as error:
        raise click.UsageError(str(error)) from error


def _print_event(stream: TextIO, event: Event) -> None:
    click.echo(event.as_json(), stream)


def _log_ignored_flags(given: list[str], options: JobOptions) -> None:
    job, unused = options.job, {*IGNORED_FLAGS, *(() if options.use_gpu else _GPU_FLAGS)}
    unused.update(CLUSTER_FLAGS if options.local else ())
    ignored = [f"--{name}" for name in given if name in unused or job not in JOB_FLAGS[name].jobs]
    if ignored:
        logger.info("These flags have no effect on paddlish's %s job: %s", job, " ".join(ignored))
