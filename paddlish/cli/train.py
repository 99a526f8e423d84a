"""`paddlish train`: parses the flags into `JobOptions`, and hands those to `run_job`."""

import logging
import sys
from contextlib import nullcontext, redirect_stdout
from typing import Any

import click

from paddlish import __version__
from paddlish.cli.console import open_console
from paddlish.cli.flags import IGNORED_FLAGS, REFUSED_FLAGS, given_flags, train_options
from paddlish.cli.gflags import GflagsCommand
from paddlish.cli.importing import frozen_imports
from paddlish.config.arguments import parse_config_args
from paddlish.distributed.launchers import is_in_slurm_shell, launch, restart_with_fixed_hash_seed
from paddlish.errors import ConfigError
from paddlish.runtime.options import Tuning
from paddlish.training.options import FLAGS, JobOptions, OptionError

logger = logging.getLogger("paddlish")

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
    given = given_flags(ctx)
    for name, (accepted, reason) in REFUSED_FLAGS.items():
        if given.pop(name, accepted) != accepted:
            raise click.UsageError(reason)
    try:
        parse_config_args(flags["config_args"])
    except ConfigError as error:
        raise click.UsageError(f"--config_args: {error}") from error

    if as_json and flags["job"] not in ("train", "test"):
        raise click.UsageError("--json needs --job=train or --job=test")
    try:
        chosen = {name: value for name, value in given.items() if name in FLAGS}
        options = JobOptions(**chosen, tuning=ctx.find_object(Tuning) or Tuning())
        if not options.local:
            restart_with_fixed_hash_seed()
        elif (ranks := launch().size) > 1 and not is_in_slurm_shell():
            raise OptionError(
                f"this is one of {ranks} ranks, which would each train a model of their own; "
                "add --local=false to train one together"
            )
        with frozen_imports():
            from paddlish.config.loading import isolated_config
            from paddlish.distributed.init import init_process_group
            from paddlish.training.run import run_job

        events = sys.stdout if as_json else None
        with open_console(dot_period, options.log_period, events=events) as console:
            if launch().rank == 0:
                _log_ignored_flags(list(given), options)
            with (
                redirect_stdout(sys.stderr) if as_json else nullcontext(),
                isolated_config(options.config),
                init_process_group(options) as group,
            ):
                run_job(options, console, group)
    except OptionError as error:
        raise click.UsageError(str(error)) from error


def _log_ignored_flags(given: list[str], options: JobOptions) -> None:
    ignored = [
        f"--{name}"
        for name in given
        if name in IGNORED_FLAGS or (name in FLAGS and not options.uses(name))
    ]
    if ignored:
        logger.info(
            "These flags have no effect on paddlish's %s job: %s", options.job, " ".join(ignored)
        )
