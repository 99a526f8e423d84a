"""A Click command that reads its flags as gflags does."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from paddlish.spelling import nearest


class FlagFileError(click.UsageError):
    """Unlike other usage errors, this may happen on only one host of a cluster."""


class GflagsCommand(click.Command):
    """Accepts `-name`, `--name value`, `--noname`, dashes for underscores, and `--flagfile`.

    A boolean flag is declared as an option with a value of type `click.BOOL`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for option in self.params:
            if option.metavar in ("FILE", "DIR", "PATH") and option.type is click.STRING:
                option.type = click.Path(readable=False)  # Only enables path completion.

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # Shell completion passes incomplete arguments.
            args = list(self._canonical(ctx, args))
        return super().parse_args(ctx, args)

    def _canonical(
        self, ctx: click.Context, args: Sequence[str], open_files: tuple[Path, ...] = ()
    ) -> Iterator[str]:
        """Rewrites each flag as `--name=value`."""
        options = {
            spelling.lstrip("-"): option
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
            for spelling in option.opts
        }
        booleans = {name for name, option in options.items() if option.type is click.BOOL}
        remaining = iter(args)
        has_positionals = any(isinstance(each, click.Argument) for each in self.params)
        for arg in remaining:
            if has_positionals and (arg in ("-", "--") or not arg.startswith("-")):
                yield from [arg, *remaining] if arg == "--" else [arg]
                continue
            if not arg.startswith("-"):
                raise click.UsageError(
                    f"unexpected word '{arg}'; a flag is written --name=value, "
                    "and a boolean one never takes its value after a space",
                    ctx,
                )
            written, equals, value = arg.removeprefix("-").removeprefix("-").partition("=")
            name = written.replace("-", "_")
            if name not in options:
                negated = name.removeprefix("no").removeprefix("_")
                if equals or not name.startswith("no") or negated not in booleans:
                    raise click.UsageError(_describe_unknown(written, list(options)), ctx)
                yield f"--{negated}=false"
            elif options[name].is_flag:
                yield max(options[name].opts, key=len)
            elif name in booleans:
                if equals and not value:
                    raise click.UsageError(f"--{name}= needs true or false", ctx)
                yield f"--{name}={value or 'true'}"
            else:
                value = value if equals else _next_value(ctx, name, remaining)
                if name == "flagfile":
                    yield from self._from_file(ctx, Path(value), open_files)
                else:
                    yield f"--{name}={value}"

    def _from_file(
        self, ctx: click.Context, path: Path, open_files: tuple[Path, ...]
    ) -> Iterator[str]:
        if path.resolve() in open_files:
            raise click.UsageError(f"the flag file {path} includes itself", ctx)
        try:
            text = path.read_text("utf-8-sig", "surrogateescape")
        except OSError as error:
            message = f"cannot read the flag file {path}: {error.strerror}"
            raise FlagFileError(message, ctx) from error
        lines = [line.strip() for line in text.splitlines()]
        flags = [line for line in lines if line and not line.startswith("#")]
        yield from self._canonical(ctx, flags, (*open_files, path.resolve()))


def _next_value(ctx: click.Context, name: str, remaining: Iterator[str]) -> str:
    value = next(remaining, None)
    if value is None or value.startswith("--"):
        raise click.UsageError(f"--{name} needs a value", ctx)
    return value


def _describe_unknown(written: str, names: Sequence[str]) -> str:
    message = f"unknown command line flag '{written}'"
    if guess := nearest(written, names):
        return f"{message}; did you mean --{guess}?"
    return message
