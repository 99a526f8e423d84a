"""`paddlish completion`, and what Click's own completion lacks for `--name=value`."""

import glob
import os

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
    get_completion_class,
)

_EXAMPLES = """\b
Examples:
  eval "$(paddlish completion bash)"    # in ~/.bashrc
  eval "$(paddlish completion zsh)"     # in ~/.zshrc, after compinit
  paddlish completion fish > ~/.config/fish/completions/paddlish.fish
"""


@add_completion_class
class _Bash(BashComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        """Bash splits the `=` of `--job=test` into an argument of its own."""
        words, unfinished = super().get_completion_args()
        return [word for word in words if word != "="], unfinished


class _FlagValueComplete(ShellComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        """These shells replace all of `--job=te`, so each candidate has to repeat the flag."""
        candidates = super().get_completions(args, incomplete)
        flag, equals, value = incomplete.partition("=")
        if not (equals and flag.startswith("-")):
            return candidates
        values = [candidate.value for candidate in candidates]
        if any(candidate.type != "plain" for candidate in candidates):
            values = [x + "/" * os.path.isdir(x) for x in glob.glob(glob.escape(value) + "*")]
        return [CompletionItem(f"{flag}={each}") for each in sorted(values)]


@add_completion_class
class _Zsh(_FlagValueComplete, ZshComplete):
    pass


@add_completion_class
class _Fish(_FlagValueComplete, FishComplete):
    pass


@click.command(short_help="Print a script for tab completion.", epilog=_EXAMPLES)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, /, shell: str) -> None:
    """Print a script with which the shell completes commands, flags, choices and paths."""
    completer = get_completion_class(shell) or _Bash
    click.echo(completer(ctx.find_root().command, {}, "paddlish", "_PADDLISH_COMPLETE").source())
