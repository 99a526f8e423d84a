"""The commands that show a config without running it: `dump_config` and `make_diagram`."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import click

from paddlish.cli.flags import set_option
from paddlish.cli.output_file import output_file
from paddlish.errors import ConfigError, DataError
from paddlish.training.options import JobOptions

if TYPE_CHECKING:
    from paddlish.config.loading import Config
    from paddlish.graph.slots import InputType

_DUMP_EXAMPLES = """\b
Examples:
  paddlish dump_config trainer_config.py > trainer_config.yaml
  paddlish dump_config trainer_config.py hidden=256,is_predict=1
  paddlish dump_config config.yaml --set layers.hidden.size=256
"""
_DIAGRAM_EXAMPLES = """\b
Examples:
  paddlish make_diagram trainer_config.py model.dot
  paddlish make_diagram trainer_config.yaml - is_predict=1 | dot -Tsvg > model.svg
"""


def _load(config: str, args: str, overrides: tuple[str, ...]) -> "Config":
    from paddlish.config.loading import load_config  # Too slow to import for --help.
    from paddlish.config.overrides import Overrides

    with redirect_stdout(sys.stderr):  # What a config prints is no part of the result.
        return load_config(
            config, args, JobOptions().config_presets, overrides=Overrides(overrides)
        )


def _input_types(config: "Config") -> dict[str, "InputType"]:
    from paddlish.inference.saved_model import provider_types

    try:
        with redirect_stdout(sys.stderr):
            return provider_types(config, config.model.inputs)
    except DataError as error:
        raise ConfigError(
            "a layer that is not from a module's @layer function is written as its calls, which "
            f"depend on the input types. Those come from the provider, but {error}",
            str(config.path),
        ) from error


@click.command("dump_config", epilog=_DUMP_EXAMPLES)
@click.argument("config")
@click.argument("args", default="")
@click.option("--whole", is_flag=True, hidden=True, expose_value=False)  # Always in effect.
@set_option
def dump_config(config: str, args: str, overrides: tuple[str, ...]) -> None:
    """Print a config as YAML that trains to the same model.

    ARGS are written as for --config_args, and their values become part of the YAML.
    """
    from paddlish.config import yaml_writing

    loaded = _load(config, args, overrides)
    text = yaml_writing.dump_config(loaded.model, lambda: _input_types(loaded))
    click.echo(text.encode(), nl=False)


@click.command("make_diagram", epilog=_DIAGRAM_EXAMPLES)
@click.argument("config")
@click.argument("output", metavar="OUT.dot")
@click.argument("args", default="")
@set_option
def make_diagram(config: str, output: str, args: str, overrides: tuple[str, ...]) -> None:
    """Draw a config's layers, as Graphviz text.

    Recurrent groups are dashed clusters, memories are dashed edges, and outputs are bold. With -
    as OUT.dot the text goes to stdout. ARGS are written as for --config_args.
    """
    from paddlish.report.diagram import DIAGRAM, diagram_of, graphviz

    with output_file(output, DIAGRAM, [config]) as file:
        file.write(graphviz(diagram_of(_load(config, args, overrides).model)).encode())
