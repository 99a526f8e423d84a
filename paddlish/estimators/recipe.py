"""Trains the model of `init` on a table in memory, with no project and no copy of the data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from paddlish.api import train
from paddlish.errors import DataError
from paddlish.messages import show
from paddlish.project.init.config import config_text
from paddlish.project.init.outcomes import read_outcomes
from paddlish.project.init.recipes.choose import check_effort, choose_recipe
from paddlish.project.init.recipes.recipe import Effort
from paddlish.project.init.split import group_split, stratified_split
from paddlish.providers.columns import take
from paddlish.providers.schema.infer import Source, infer_schema
from paddlish.providers.schema.schema import Overrides


def train_recipe(
    table: Mapping[str, Any],
    overrides: Overrides,
    effort: Effort,
    encoder: bool | str | os.PathLike[str],
    folder: Path,
    **flags: Any,
) -> Any:
    """The saved model. Rows are held out only for a recipe that stops early."""
    check_effort(effort)
    source = Source(table)
    schema = infer_schema(source, overrides)
    outcomes = read_outcomes(source, schema)
    if outcomes.labels.unlabelled:
        row = int(outcomes.labels.is_labelled.argmin())
        label = show(take(table[str(schema.label.key)], [row])[0])
        raise DataError(f"row {row + 1} has the label {label}, which is read as missing; rename it")
    recipe = choose_recipe(source, outcomes.refine(schema), outcomes.labels, effort, encoder)
    (config := folder / "config.yaml").write_text(config_text(recipe, ["none", "none"]), "utf-8")
    flags = recipe.flags | flags | {"save_dir": folder / "output", "max_to_keep": 1}
    labels, groups = outcomes.labels, outcomes.groups
    is_held_out = np.zeros(len(labels), bool)
    if "early_stopping" in flags:
        is_held_out = stratified_split(labels) if groups is None else group_split(labels, groups)
    if not is_held_out.any():
        flags |= {"early_stopping": 0, "saving_period": recipe.settings["num_passes"]}
        return train(config, train_data=table, test_data=[], **flags).latest
    training, test = (
        {key: take(cells, np.flatnonzero(part)) for key, cells in table.items()}
        for part in (~is_held_out, is_held_out)
    )
    return train(config, train_data=training, test_data=test, metric=recipe.metric, **flags).best
