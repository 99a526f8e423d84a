"""Picks the recipe for the kind of data."""

import os
from typing import get_args

from paddlish.errors import OptionError
from paddlish.messages import choices
from paddlish.project.init.recipes.encoder import choose_encoder, encoder_recipe
from paddlish.project.init.recipes.recipe import Effort, Recipe
from paddlish.project.init.recipes.table import table_recipe
from paddlish.project.init.recipes.tagging import tagging_recipe
from paddlish.project.init.recipes.text import text_recipe
from paddlish.providers.schema.infer import Source
from paddlish.providers.schema.labels import Labels
from paddlish.providers.schema.schema import Schema

_RECIPES = {
    "tabular": table_recipe,
    "click": table_recipe,
    "text": text_recipe,
    "tagging": tagging_recipe,
}


def check_effort(effort: Effort) -> None:
    if effort not in get_args(Effort):
        raise OptionError(f"there is no effort {effort!r}; {choices(effort, get_args(Effort))}")


def choose_recipe(
    source: Source,
    schema: Schema,
    labels: Labels,
    effort: Effort,
    encoder: bool | str | os.PathLike[str],
) -> Recipe:
    """`labels` are those of the rows to train on."""
    if encoder is False or encoder is None:
        return _RECIPES[schema.family](schema, labels, effort)
    name = None if encoder is True else os.fspath(encoder)
    return encoder_recipe(schema, labels, effort, choose_encoder(name, source, schema, effort))
