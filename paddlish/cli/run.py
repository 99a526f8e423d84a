"""`paddlish run`, and the `usage` that Paddle's scripts call."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from paddlish.config.aliases import ALIAS_PATH
from paddlish.training.signals import SIGNALLED

_EXAMPLES = """\b
Examples:
  paddlish run ./train.sh
  paddlish run python predict.py
"""
_PASS_THROUGH = {"ignore_unknown_options": True, "allow_interspersed_args": False}


@click.command(
    short_help="Run a Paddle project's own script.",
    epilog=_EXAMPLES,
    context_settings=_PASS_THROUGH,
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.pass_context
def run(ctx: click.Context, command: tuple[str, ...]) -> None:
    """Run COMMAND with `paddle` on its path, and with `paddle` and `py_paddle` importable.

    Its `python` is the one that runs paddlish. Nothing is installed.
    """
    with tempfile.TemporaryDirectory(prefix="paddlish-") as folder:
        # A script may set PYTHONPATH anew, so each command adds the aliases again.
        aliases = f"export PYTHONPATH={shlex.quote(str(ALIAS_PATH))}${{PYTHONPATH:+:$PYTHONPATH}}"
        for name, words in {"paddle": "-P -m paddlish", "python": "", "python3": ""}.items():
            script = f'#!/bin/sh\n{aliases}\nexec {shlex.quote(sys.executable)} {words} "$@"\n'
            Path(folder, name).write_text(script)
            Path(folder, name).chmod(0o700)
        path = os.pathsep.join([folder, os.environ.get("PATH", os.defpath)])
        shell = ["/bin/sh", "-c", f'{aliases}; exec "$@"', "paddlish run", *command]
        with subprocess.Popen(shell, env=os.environ | {"PATH": path}) as child:
            # A terminal sends Ctrl-C to the command too, which decides what to do about it.
            interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
            terminate = signal.signal(signal.SIGTERM, lambda number, _: child.send_signal(number))
            status = child.wait()
            signal.signal(signal.SIGINT, interrupt)
            signal.signal(signal.SIGTERM, terminate)
    ctx.exit(status if status >= 0 else SIGNALLED - status)


@click.command(hidden=True, add_help_option=False, context_settings=_PASS_THROUGH)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def usage(arguments: tuple[str, ...]) -> None:
    """Paddle sent statistics of a run with this. Here it does nothing."""
