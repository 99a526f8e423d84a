"""The commands that use a trained model: `predict` and `merge_model`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any, TypeVar

import click

from paddlish.cli.console import open_console
from paddlish.cli.flags import click_options
from paddlish.cli.gflags import GflagsCommand
from paddlish.cli.importing import frozen_imports
from paddlish.cli.output_file import output_file
from paddlish.training.options import (
    MAX_SEED,
    MAX_THREADS,
    DeviceOptions,
    OptionError,
    available_cores,
)

if TYPE_CHECKING:
    from paddlish.inference.api import TrainedModel

_F = TypeVar("_F", bound=Callable[..., Any])

_PREDICT_EXAMPLES = """\b
Examples:
  cat new.txt | paddlish predict --model=output/best
  paddlish predict --model=model.zip --top_k=3 --json new.csv
  echo 'Ana left Lima.' | paddlish predict --model=tagger/best --spans --json
  echo '{"words": [12, 7, 40]}' | paddlish predict --model=output/best --layer=hidden
  paddlish predict --model=output/best --config=seq2seq.py --config_args=is_generating=1 in.jsonl
"""
_MERGE_EXAMPLES = """\b
Examples:
  paddlish merge_model --model=output/best --output=model.zip
  paddlish merge_model --model=output/best --output=small.zip --quantize --compare=test.csv
  paddlish merge_model --model=old/pass-00009 --config=trainer_config.py --output=model.zip
"""


plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="MODULE",
    help="Import this module or file, for a layer with code of its own. May be repeated.",
)


def model_options(command: _F) -> _F:
    """The flags that `open_model` takes. The second spellings are Paddle's."""
    options = [
        click.option(
            "--model",
            "--model_dir",
            required=True,
            metavar="PATH",
            help="A model's folder, or a file from merge_model.",
        ),
        click.option(
            "--config",
            "--config_file",
            default="",
            metavar="FILE",
            help="Use this config's layers: to generate, or for a model that Paddle saved.",
        ),
        click.option("--config_args", default="", metavar="K=V,K=V", help="For get_config_arg."),
        click.option(
            "--input_types",
            default="",
            metavar="SLOT=TYPE,...",
            help="With --config, if neither the model nor the provider can say.",
        ),
        click.option("--labels", metavar="FILE", help="Class names, one a line, in order of id."),
        plugin_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def input_options(command: _F) -> _F:
    """The flags of a command that runs a model on a file. It gets `--input` as `raw`."""
    options: list[Callable[[_F], _F]] = [
        click.option(
            "--input",
            "raw",
            type=click.Choice(["raw", "slots"]),
            callback=lambda _, __, value: None if value is None else value == "raw",
            help="Columns as in training, or JSON Lines of slots.  [default: by the first line]",
        ),
        click.option(
            "--encoding",
            metavar="NAME",
            help="Of the input.  [default: that of the training data if raw, and else utf-8]",
        ),
        runtime_options,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def runtime_options(command: _F) -> _F:
    """The flags of a command that runs a model."""
    options = [
        click.option(
            "--trainer_count",
            "threads",
            type=click.IntRange(1, MAX_THREADS),
            default=available_cores,
            metavar="N",
            help="Threads.  [default: the cores available]",
        ),
        click.option(
            "--seed",
            type=click.IntRange(1, MAX_SEED),
            default=1,
            metavar="N",
            help="Seeds any layer that samples.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def input_name(file: str) -> str:
    return "standard input" if file == "-" else file


@contextmanager
def open_model(
    model: str, input_types: str, labels: str | None, **load_options: Any
) -> Iterator["TrainedModel"]:
    """Loads the model. Within the context, only warnings are logged and stdout goes to stderr."""
    with frozen_imports():
        from paddlish.inference.api import load
        from paddlish.inference.saved_model import read_names

    types = dict(item.rpartition("=")[::2] for item in input_types.split(",") if item)
    names = None if labels is None else read_names(labels)
    quiet = not load_options.get("log_device_placement")
    with open_console(0, 1, quiet=quiet), redirect_stdout(sys.stderr):
        try:
            yield load(model, input_types=types, labels=names, **load_options)
        except OptionError as error:
            raise click.UsageError(str(error)) from error


@click.command(
    cls=GflagsCommand,
    params=click_options(DeviceOptions),
    short_help="Predict from new samples.",
    epilog=_PREDICT_EXAMPLES,
)
@click.argument("file", default="-", type=click.Path(allow_dash=True, readable=False))
@model_options
@click.option("--top_k", type=click.IntRange(min=1), metavar="K", help="Give the K likeliest.")
@click.option(
    "--layer",
    "layers",
    multiple=True,
    metavar="NAME",
    help="Give this layer's values instead. May be repeated.",
)
@click.option("--json", "as_json", is_flag=True, help="Write JSON Lines instead of TSV.")
@click.option("--tokens", is_flag=True, help="Add a tagger's tokens.")
@click.option("--spans", is_flag=True, help="Add the entities that a tagger's tags mark.")
@input_options
def predict(
    file: str,
    top_k: int | None,
    layers: tuple[str, ...],
    as_json: bool,
    tokens: bool,
    spans: bool,
    raw: bool | None,
    encoding: str | None,
    **model_flags: Any,
) -> None:
    """Write a line for each sample of FILE, or of standard input, as soon as it has arrived.

    A model that was trained with a built-in provider reads any file that has its columns, with
    labels or without. Any model reads JSON Lines that have a key for each data layer.
    """
    with frozen_imports():
        from paddlish.inference.formatting import json_lines, tsv_lines

    as_lines, output = json_lines if as_json else tsv_lines, sys.stdout.buffer
    stream: Any
    with click.open_file(file, "rb") as stream, open_model(**model_flags) as model:
        for results in model.predict_stream(
            stream,
            input_name(file),
            top_k=top_k,
            layers=layers,
            raw=raw,
            encoding=encoding,
            tokens=tokens,
            spans=spans,
        ):
            output.write(as_lines(results).encode())
            output.flush()


@click.command(
    "merge_model", cls=GflagsCommand, short_help="Make one file of a model.", epilog=_MERGE_EXAMPLES
)
@model_options
@click.option(
    "--output",
    "--model_file",
    required=True,
    metavar="FILE",
    help="The file to write, or - for stdout.",
)
@click.option("--quantize", is_flag=True, help="Store large parameters in int8, to predict faster.")
@click.option(
    "--compare",
    type=click.Path(allow_dash=True, readable=False),
    metavar="FILE",
    help="With --quantize, report how much the answers for these samples change.",
)
def merge_model(output: str, quantize: bool, compare: str | None, **model_flags: Any) -> None:
    """Write a model's layers, parameters, vocabulary and labels as one ZIP file.

    It has no code and no training state, and `predict` needs nothing else.
    """
    from paddlish.inference.archive import MERGED_MODEL  # Too slow to import for --help.
    from paddlish.providers.formats.files import from_stream

    if compare is not None and not quantize:
        raise click.UsageError("--compare needs --quantize")
    with (
        output_file(output, MERGED_MODEL, [model_flags["model"]]) as file,
        open_model(threads=available_cores(), **model_flags) as model,
    ):
        if compare is not None:
            stream: Any
            with click.open_file(compare, "rb") as stream:
                print(model.quantization_changes(from_stream(stream, input_name(compare))))
        (model.saved.quantized if quantize else model.saved).merge(file)
