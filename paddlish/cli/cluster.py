"""`paddlish cluster`."""

import logging
import shlex
from pathlib import Path
from typing import Any

import click

from paddlish.cli.console import open_console
from paddlish.cli.flags import given_flags
from paddlish.cli.gflags import GflagsCommand
from paddlish.cli.train import train
from paddlish.training.options import FLAGS, MAX_RANKS_PER_HOST, JobOptions, OptionError

logger = logging.getLogger("paddlish")

_DEFAULT_CONF = "conf.py"
_EXAMPLES = """\b
Examples:
  paddlish cluster --hosts=a,b -- train --config=trainer_config.py --save_dir=/shared/output
  paddlish cluster --hosts=localhost:4 -- train --config=trainer_config.py
  paddlish cluster --conf=conf.py --max_restarts=3 -- train --config=trainer_config.py \\
    --save_dir=/shared/output --save_model_secs=600
"""


@click.command(cls=GflagsCommand, short_help="Train on several machines.", epilog=_EXAMPLES)
@click.option("--hosts", metavar="A,B", help="The hosts, each as [USER@]HOST[:RANKS].")
@click.option(
    "--conf", metavar="FILE", help="Take HOSTS from Paddle's file instead.  [default: conf.py]"
)
@click.option(
    "--ranks_per_host",
    type=click.IntRange(1, MAX_RANKS_PER_HOST),
    default=1,
    show_default=True,
    metavar="N",
    help="For a host that gives no number. Its ranks share its cores.",
)
@click.option(
    "--max_restarts",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    metavar="N",
    help="After a failure, resume from the last checkpoint, up to N times.",
)
@click.option("--mpiexec", default="mpiexec", metavar="COMMAND", help="It may have its own flags.")
@click.argument("args", nargs=-1, metavar="-- train [FLAGS]")
@click.pass_context
def cluster(
    ctx: click.Context,
    /,
    hosts: str | None,
    conf: str | None,
    ranks_per_host: int,
    max_restarts: int,
    mpiexec: str,
    args: tuple[str, ...],
) -> None:
    """Run `paddlish train --local=false` on some hosts, through mpiexec.

    Each host needs this Python and this working directory at the same paths, and must let SSH in
    without a password. MPI trusts its network: nothing is encrypted or authenticated.
    """
    from paddlish.distributed.hosts import hosts_from_conf, hosts_from_flag
    from paddlish.distributed.mpiexec import Launcher  # Both are too slow for --help.

    if hosts is not None and conf is not None:
        raise click.UsageError("give either --hosts or --conf")
    if hosts is None and conf is None and not Path(_DEFAULT_CONF).is_file():
        raise click.UsageError("name the hosts, as in --hosts=a,b, or a --conf file that has HOSTS")
    try:
        options = _job_options(ctx, args)
        program, *flags = _split_command(mpiexec)
        with open_console(0, 1):
            if hosts is not None:
                host_list = hosts_from_flag(hosts, ranks_per_host)
            else:
                host_list, unused = hosts_from_conf(Path(conf or _DEFAULT_CONF), ranks_per_host)
                if unused:
                    logger.info("These settings have no effect with MPI: %s", " ".join(unused))
            status = Launcher(program, flags, host_list).run(args, options, max_restarts)
    except OptionError as error:
        raise click.UsageError(str(error)) from error
    ctx.exit(status)


def _job_options(ctx: click.Context, args: tuple[str, ...]) -> JobOptions:
    """Validates the job's flags locally, before any host is started."""
    if args[:1] != ("train",):
        raise click.UsageError("end with the job, as in: -- train --config=trainer_config.py")
    job = train.make_context("train", list(args[1:]), ctx.parent)
    given = {name: value for name, value in given_flags(job).items() if name in FLAGS}
    flags: dict[str, Any] = {"local": False} | given
    options = JobOptions(**flags)
    if options.local:
        raise OptionError("a cluster's job cannot have --local=true")
    return options


def _split_command(command: str) -> list[str]:
    try:
        return shlex.split(command) or ["mpiexec"]
    except ValueError as error:
        raise OptionError(f"--mpiexec: {error}") from error
