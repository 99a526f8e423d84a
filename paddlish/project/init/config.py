"""Writes a recipe as a YAML config for a person to read and edit."""

import json
import re
from collections.abc import Sequence
from typing import Any

from paddlish.config.yaml_arguments import escape_dollars
from paddlish.project.init.recipes.recipe import Recipe

_PLAIN_STRING = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|nan|inf)$)[A-Za-z]\w+", re.ASCII)


def config_text(recipe: Recipe, files: Sequence[str], samples: int) -> str:
    batch_size = 16 if samples < 5000 else 32 if samples < 100_000 else 256
    args = ""
    for name, value in recipe.args.items():
        if name == "slots":
            args += "    slots:\n" + "".join(f"      {x}: {_flow(y)}\n" for x, y in value.items())
        else:
            args += f"    {name}: {_flow(value)}\n"
    layers = "".join(f"  {line}\n" for line in recipe.layers)
    return f"""\
config_args: {{train: {files[0]}, test: {files[1]}}}

data:
  train_list: $train
  test_list: $test
  module: paddlish
  obj: {recipe.provider}
  args:
{args}
settings: {{batch_size: {batch_size}, learning_rate: {recipe.learning_rate}, learning_method: adam}}

# A data layer with no size takes it from the training data.
layers:
{layers}
outputs: cost
"""


def _flow(value: Any) -> str:
    """YAML in flow style, on one line. Strings are quoted wherever YAML could misread them."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN_STRING.fullmatch(value):
        return value
    quoted = json.dumps(escape_dollars(value), ensure_ascii=False)
    return "".join(x if x.isprintable() else f"\\U{ord(x):08x}" for x in quoted)
