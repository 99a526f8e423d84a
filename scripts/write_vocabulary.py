"""Writes docs/vocabulary.md from the signatures and docstrings of the two star imports.

Usage: python scripts/write_vocabulary.py
"""

import inspect
import re
import sys
import textwrap
from collections import defaultdict
from enum import Enum
from importlib import import_module
from pathlib import Path

from paddlish import trainer_config_helpers
from paddlish.layers import PRELUDE, layer_math
from paddlish.trainer import PyDataProvider2

PAGE = Path(__file__).parents[1] / "docs" / "vocabulary.md"
WIDTH = 100

INTRODUCTION = """\
# The vocabulary

Every name that a config or a data provider imports, by family. [YAML configs](yaml.md) use the
same functions and arguments. `scripts/write_vocabulary.py` writes this page from the docstrings.

In formulas `x` is a row of the input, `W` a weight and `b` a bias. These arguments recur:

| Argument | Meaning |
|---|---|
| `name` | The layer's name, and so its parameters': `_NAME.w0`, `_NAME.wbias` |
| `act` | An activation. None gives the layer's own default |
| `param_attr` | A `ParamAttr` for the weights, or a list with one for each input |
| `bias_attr` | True, False or a `ParamAttr`. None gives the layer's own default |
| `layer_attr` | An `ExtraAttr`, for dropout or error clipping |
"""


def config_names():
    names = {name: x for name, x in vars(trainer_config_helpers).items() if name[0] != "_"}
    del names["layer_math"]
    maths = {f"layer_math.{name}": getattr(layer_math, name) for name in layer_math.__all__}
    return names | PRELUDE | maths


def provider_names():
    return {name: getattr(PyDataProvider2, name) for name in PyDataProvider2.__all__}


def spelt(default):
    if isinstance(default, Enum):
        return f"{type(default).__name__}.{default.name}"
    return default.__name__ if inspect.isfunction(default) else repr(default).replace("'", '"')


def signature(name, value):
    parts = []
    for key, x in inspect.signature(value).parameters.items():
        if x.kind is x.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {x.VAR_POSITIONAL: "*", x.VAR_KEYWORD: "**"}.get(x.kind, "")
        parts.append(stars + key + ("" if x.default is x.empty else f"={spelt(x.default)}"))
    text = f"{name}({', '.join(parts)})"
    return textwrap.fill(text, WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def as_markdown(docstring):
    """Arguments become a list. Outside code, a docstring's `*` and `<` are arithmetic."""
    text, _, arguments = inspect.cleandoc(docstring or "").partition("Args:\n")
    text += re.sub(r"^(\w+):", r"- `\1`:", textwrap.dedent(arguments), flags=re.MULTILINE)
    pieces = re.split(r"(`[^`]*`|\n\n(?:    .*\n?)+)", text)
    pieces[::2] = [re.sub(r"([*<])", r"\\\1", piece) for piece in pieces[::2]]
    return "".join(pieces)


def entry(names, value):
    name, *others = sorted(names, key=lambda name: name != value.__name__)
    constants = [f"`{name}.{key}`" for key in vars(value) if key.isupper() and key[0] != "_"]
    is_made_by_users = name != "LayerOutput" and (
        not constants or inspect.isfunction(value.__init__)
    )
    parts = [f"#### {name}"]
    if is_made_by_users and not isinstance(value, type(Enum)):
        parts.append(f"```python\n{signature(name, value)}\n```")
    parts.append(as_markdown(value.__doc__))
    if constants:
        parts.append(textwrap.fill(f"Constants: {', '.join(constants)}.", WIDTH))
    if others:
        parts.append(f"Also called {', '.join(f'`{other}`' for other in others)}.")
    return "\n\n".join(filter(None, parts))


def part(title, statement, names):
    families, borrowed = defaultdict(lambda: defaultdict(list)), []
    for name, value in names.items():
        if getattr(value, "__module__", "").startswith("paddlish."):
            module = "paddlish.layers.dense.basic" if name == "LayerOutput" else value.__module__
            families[module][value].append(name)
        else:
            borrowed.append(f"`{name}`")
    yield f"## {title}\n\n```python\n{statement}\n```"
    yield f"From the standard library: {', '.join(borrowed)}."
    index = {}
    for module, members in sorted(families.items()):
        heading = module.rpartition(".")[2].replace("_", " ").capitalize()
        index[heading] = import_module(module).__doc__, members
    links = (f"[{heading}](#{heading.lower().replace(' ', '-')})" for heading in index)
    yield " ·\n".join(links)
    for heading, (docstring, members) in index.items():
        yield f"### {heading}\n\n{as_markdown(docstring)}"
        yield from (entry(names, value) for value, names in members.items())


def page():
    configs = part("For configs", "from paddle.trainer_config_helpers import *", config_names())
    providers = part(
        "For providers", "from paddle.trainer.PyDataProvider2 import *", provider_names()
    )
    return "\n\n".join([INTRODUCTION.rstrip(), *configs, *providers]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    print(f"Wrote {PAGE}", file=sys.stderr)
