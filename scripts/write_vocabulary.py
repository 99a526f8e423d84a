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
from paddlish.layers import PRELUDE, layer_math, unsupported
from paddlish.trainer import PyDataProvider2

PAGE = Path(__file__).parents[1] / "docs" / "vocabulary.md"
WIDTH = 100

# The sections, in order. Any other module gets a heading from its own name, after these.
HEADINGS = {
    "paddlish.layers.dense": "Dense layers",
    "paddlish.layers.sequence": "Sequence layers",
    "paddlish.layers.image": "Image layers",
    "paddlish.layers.networks": "Networks",
    "paddlish.layers.costs": "Costs",
    "paddlish.layers.evaluators": "Evaluators",
    "paddlish.layers.activations": "Activations",
    "paddlish.layers.pooling_types": "Pooling types",
    "paddlish.layers.layer_math": "Layer math",
    "paddlish.layers.core.attributes": "Attributes",
    "paddlish.layers.settings": "Settings and optimizers",
}

INTRODUCTION = """\
# The vocabulary

Every name that a config or a data provider imports, by family. [YAML configs](yaml.md) use the
same functions and arguments. `scripts/write_vocabulary.py` writes this page from the docstrings.

A PyTorch name marks the nearest counterpart; its defaults and weight layout may differ. In formulas
`x` is a row of the input, `W` a weight and `b` a bias. These arguments recur:

| Argument | Meaning |
|---|---|
| `name` | The layer's name, and so its parameters': `_NAME.w0`, `_NAME.wbias` |
| `act` | An activation. None gives the layer's own default |
| `param_attr` | A `ParamAttr` for the weights, or a list with one for each input |
| `bias_attr` | True, False or a `ParamAttr`. None gives the layer's own default |
| `layer_attr` | An `ExtraAttr`, for dropout or error clipping |
"""


PYTHON_2 = ("cPickle", "xrange")


def config_names():
    names = {name: x for name, x in vars(trainer_config_helpers).items() if name[0] != "_"}
    for name in ("layer_math", *unsupported.REASONS):
        del names[name]
    math_names = {f"layer_math.{name}": getattr(layer_math, name) for name in layer_math.__all__}
    return names | PRELUDE | math_names


def provider_names():
    return {name: getattr(PyDataProvider2, name) for name in PyDataProvider2.__all__}


def format_default(default):
    if isinstance(default, Enum):
        return f"{type(default).__name__}.{default.name}"
    return default.__name__ if inspect.isfunction(default) else repr(default).replace("'", '"')


def signature(name, value):
    parts = []
    for key, x in inspect.signature(value).parameters.items():
        if x.kind is x.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {x.VAR_POSITIONAL: "*", x.VAR_KEYWORD: "**"}.get(x.kind, "")
        parts.append(
            stars + key + ("" if x.default is x.empty else f"={format_default(x.default)}")
        )
    text = f"{name}({', '.join(parts)})"
    return textwrap.fill(text, WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def as_markdown(docstring):
    """Arguments become a list. Outside code, a docstring's `*` and `<` are arithmetic."""
    text, _, arguments = inspect.cleandoc(docstring or "").partition("Args:\n")
    text += re.sub(r"^(\w+):", r"- `\1`:", textwrap.dedent(arguments), flags=re.MULTILINE)
    pieces = re.split(r"(`[^`]*`|\n\n(?:    .*\n?)+)", text)
    pieces[::2] = [re.sub(r"([*<])", r"\\\1", piece) for piece in pieces[::2]]
    return "".join(pieces)


def main_name(names, value):
    return value.__name__ if value.__name__ in names else names[0]


def entry(names, value):
    name = main_name(names, value)
    others = [other for other in names if other != name]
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


def section_of(module):
    """The module, or the folder of `paddlish.layers`, whose section lists this module's names."""
    folder = module.rpartition(".")[0]
    return folder if folder in HEADINGS else module


def heading_of(section):
    return HEADINGS.get(section) or section.rpartition(".")[2].replace("_", " ").capitalize()


def summary(module, members):
    """A list item for one module of a folder: its summary line and its names."""
    text = as_markdown(import_module(module).__doc__).partition("\n\n")[0].rstrip(".")
    names = ", ".join(f"`{main_name(names, value)}`" for value, names in members.items())
    return textwrap.fill(
        f"- {text}: {names}.", WIDTH, subsequent_indent="  ", break_on_hyphens=False
    )


def part(title, statement, names):
    modules, borrowed = defaultdict(lambda: defaultdict(list)), []
    for name, value in names.items():
        if getattr(value, "__module__", "").startswith("paddlish.") and name not in PYTHON_2:
            is_reference = name in ("LayerOutput", "LayerType")
            module = "paddlish.layers.dense.basic" if is_reference else value.__module__
            modules[module][value].append(name)
        else:
            borrowed.append(f"`{name}`")
    yield f"## {title}\n\n```python\n{statement}\n```"
    yield f"From the standard library: {', '.join(borrowed)}."
    if refused := [f"`{name}`" for name in unsupported.REASONS if "config" in statement]:
        yield textwrap.fill(f"Refused when called: {', '.join(refused)}.", WIDTH)

    sections = {section: {} for section in HEADINGS}
    for module in sorted(modules, key=lambda module: (not module.endswith(".basic"), module)):
        sections.setdefault(section_of(module), {})[module] = modules[module]
    sections = {section: contents for section, contents in sections.items() if contents}
    headings = map(heading_of, sections)
    yield " ·\n".join(f"[{text}](#{text.lower().replace(' ', '-')})" for text in headings)
    for section, contents in sections.items():
        yield f"### {heading_of(section)}\n\n{as_markdown(import_module(section).__doc__)}"
        if section not in contents:
            yield "\n".join(summary(module, members) for module, members in contents.items())
        for members in contents.values():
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
