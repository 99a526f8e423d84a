"""Writes a recipe as a YAML config for a person to read and edit."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from paddlish.config.yaml_arguments import escape_dollars
from paddlish.project.init.recipes.recipe import Argument, Recipe

_WIDTH = 88
_PLAIN_STRING = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|nan|inf)$)[A-Za-z]\w+", re.ASCII)


def config_text(recipe: Recipe, files: Sequence[str]) -> str:
    args = ""
    for name, value in recipe.args.items():
        if name == "slots":
            args += "    slots:\n" + "".join(f"      {x}: {_flow(y)}\n" for x, y in value.items())
        else:
            args += f"    {name}: {_flow(value)}\n"
    layers = "".join(f"  {line}\n" for line in recipe.layers)
    own = "".join(f",\n  {name}: {_flow(x)}" for name, x in recipe.config_args.items())
    return f"""\
config_args: {{train: {files[0]}, test: {files[1]}, all_rows: false{own}}}

data:
  train_list: {{if: $all_rows, then: [$train, $test], else: $train}}
  test_list: {{if: $all_rows, then: null, else: $test}}
  module: paddlish
  obj: {recipe.provider}
  args:
{args}
settings: {_wrapped(recipe.settings)}

# A data layer with no size takes it from the training data.
layers:
{layers}
outputs: cost
"""


def _wrapped(mapping: Mapping[str, Any]) -> str:
    """In flow style, with as many entries on each line as fit."""
    lines = [""]
    for entry in (f"{key}: {_flow(value)}," for key, value in mapping.items()):
        if lines[-1] and len(lines[-1] + entry) > _WIDTH:
            lines.append("")
        lines[-1] += f" {entry}"
    return "{" + "\n ".join(lines)[1:-1] + "}"


def _flow(value: Any) -> str:
    """YAML in flow style, on one line. Strings are quoted wherever YAML could misread them."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, Argument):
        return f"${value.name}"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN_STRING.fullmatch(value):
        return value
    quoted = json.dumps(escape_dollars(value), ensure_ascii=False)
    return "".join(x if x.isprintable() else f"\\U{ord(x):08x}" for x in quoted)
