"""Writes the project: its config, and a train/test split of the data."""

import codecs
import os
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from paddlish.errors import OptionError, PaddlishError
from paddlish.project.init import split
from paddlish.project.init.config import config_text
from paddlish.project.init.outcomes import Outcomes, read_outcomes, read_test_labels
from paddlish.project.init.recipes.choose import check_effort, choose_recipe
from paddlish.project.init.recipes.encoder import ENCODER_HINT, suggests_encoder
from paddlish.project.init.recipes.recipe import Effort, Recipe
from paddlish.project.init.samples import synthetic_data
from paddlish.project.init.split_files import expected_from, layout_options, write_parts
from paddlish.project.init.summary import Project
from paddlish.providers.columns import Key
from paddlish.providers.formats.table import Layout
from paddlish.providers.schema.infer import Source, infer_schema
from paddlish.providers.schema.labels import Labels
from paddlish.providers.schema.schema import Overrides, Schema
from paddlish.providers.values.categories import SpellingIndex

CONFIG = "config.yaml"


def init(
    folder: str | os.PathLike[str],
    data: Any = None,
    *,
    test: Any = None,
    task: str | None = None,
    effort: Effort = "balanced",
    encoder: bool | str | os.PathLike[str] = False,
    label: Key | None = None,
    weight: Key | None = None,
    columns: Mapping[Key, str] | None = None,
    split_by_time: Key | None = None,
    split_by_group: Key | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> Project:
    """Do what `paddlish init` does. Each of its flags is a keyword.

    `data` and `test` are paths, or tables in memory such as data frames. With no `data`, some is
    made up for the `task`. `columns` maps columns to types, as in `{"day": "date:dmy"}`.
    `encoder` is a pretrained model's name or folder, or True for the default one.
    """
    check_effort(effort)
    overrides = Overrides(task, label, columns or {}, split_by_time, split_by_group, weight)
    if sum(x is not None for x in (test, split_by_time, split_by_group)) > 1:
        raise OptionError("give just one of --test, --split_by_time and --split_by_group")
    if data is None and test is not None:
        raise OptionError("--test needs --from")
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise OptionError(f"there is no encoding called {encoding!r}") from None
    _require_absent(Path(folder, CONFIG))
    with tempfile.TemporaryDirectory(prefix="paddlish-") as scratch:
        staging = Path(scratch)
        if data is None:
            data = staging / "sample"
            data.write_text(synthetic_data(task or "text"), encoding)
        source = Source(data, Layout(encoding=encoding, header=header))
        project = _write(os.fspath(folder), staging, source, test, overrides, effort, encoder)
        _publish(staging, Path(folder), [project.files[x] for x in ("train", "test", "config")])
    return project


def _write(
    folder: str,
    staging: Path,
    source: Source,
    test: Any,
    overrides: Overrides,
    effort: Effort,
    encoder: bool | str | os.PathLike[str],
) -> Project:
    schema = infer_schema(source, overrides)
    outcomes = read_outcomes(source, schema)
    schema, labels = outcomes.refine(schema), outcomes.labels
    if test is None:
        is_held_out, method = _hold_out(source, schema, outcomes)
        parts = {"train": ~is_held_out, "test": is_held_out}
        files = write_parts(staging, source, schema, labels, parts)
        train_labels, test_labels = labels.select(~is_held_out), labels.select(is_held_out)
        unlabelled = labels.unlabelled
    else:
        other = Source(test, source.layout, expected_from(schema, labels))
        train_labels, test_labels = labels, read_test_labels(other, schema, labels.classes)
        files = write_parts(staging, source, schema, labels, {"train": None})
        files |= write_parts(staging, other, schema, test_labels, {"test": None})
        unlabelled = labels.unlabelled + test_labels.unlabelled
        method = "your test data"

    recipe = choose_recipe(source, schema, train_labels, effort, encoder)
    recipe = replace(recipe, args=layout_options(schema, staging / files["train"]) | recipe.args)
    commands = _commands(recipe, files["test"], recipe.refits and test is None)
    text = config_text(recipe, [files["train"], files["test"]])
    (staging / CONFIG).write_text("".join(f"# {x}\n" for x in commands) + f"\n{text}", "utf-8")

    by_type: dict[str, list[Key]] = {}
    for column in sorted(schema.columns, key=lambda column: column.type):
        by_type.setdefault(column.type, []).append(column.key)
    notes = {x.key: x.note or "as asked" for x in schema.columns if x.note or x.type == "skip"}
    if labels.has_total or test_labels.has_total:
        notes[schema.label.key] = "the row with its total is left out"
    return Project(
        task="text" if encoder and schema.task != "tagging" else schema.family,
        objective=schema.task,
        folder=folder,
        files={"config": CONFIG, **files},
        columns=by_type,
        notes=notes,
        classes=sorted(train_labels.classes),
        new_classes=_new_classes(train_labels, test_labels),
        split=method,
        recipe=recipe.reason,
        samples={"train": len(train_labels), "test": len(test_labels), "unlabelled": unlabelled},
        commands=[f"cd {shlex.quote(folder)}", *commands],
        hint=ENCODER_HINT if not encoder and suggests_encoder(schema, train_labels) else "",
    )


def _commands(recipe: Recipe, test_file: str, refits: bool) -> list[str]:
    flags = "".join(f" --{name}={value}" for name, value in recipe.flags.items())
    train = f"paddlish train --config={CONFIG} {{}} --max_to_keep=1{flags}"
    metric = recipe.metric and f" --metric={recipe.metric}"
    commands = [f"paddlish check --config={CONFIG}", train.format(f"--save_dir=output{metric}")]
    commands.append(f"paddlish evaluate --model=output/best {test_file}")
    if refits:
        commands.append(train.format("--config_args=all_rows=true --save_dir=final"))
    model = "final/latest" if refits else "output/best"
    return [*commands, f"paddlish predict --model={model} {test_file}"]


def _hold_out(source: Source, schema: Schema, outcomes: Outcomes) -> tuple[split.Mask, str]:
    labels = outcomes.labels
    if schema.time and outcomes.times is not None:
        is_held_out = split.time_split(labels, outcomes.times)
        method = f"the latest by {schema.time.key!r}"
        problem = f"--split_by_time needs several times, but {schema.time.key!r} has one"
    elif outcomes.groups is not None:
        is_held_out = split.group_split(labels, outcomes.groups)
        method = f"whole groups of {'equal rows' if schema.group is None else repr(schema.group)}"
        problem = f"--split_by_group needs several groups, but {schema.group!r} has one"
    else:
        is_held_out, method = split.stratified_split(labels), "a stratified sample"
        problem = f"{len(labels)} sample(s) are too few to learn and test"
    if is_held_out.any():
        if len(classes := labels.select(~is_held_out).classes) != 1:
            return is_held_out, method
        problem = f"holding out {method} leaves only the class {classes[0]!r} to train on"
    with source.open() as table:
        raise table.error(None, problem)


def _new_classes(train: Labels, test: Labels) -> dict[str, int]:
    known, counts = SpellingIndex(train.classes), np.bincount(test.ids).tolist()
    pairs = zip(test.classes, counts, strict=False)
    return {name: count for name, count in pairs if count and known.find(name) < 0}


def _require_absent(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise PaddlishError(f"{path} exists, and init overwrites nothing; name another folder")


def _publish(staging: Path, folder: Path, names: list[str]) -> None:
    """Copies all the files, or none."""
    for name in names:
        _require_absent(folder / name)
    folder.mkdir(parents=True, exist_ok=True)
    made = []
    try:
        for name in names:
            with open(staging / name, "rb") as source, open(folder / name, "xb") as target:
                made.append(folder / name)
                shutil.copyfileobj(source, target)
    except BaseException:
        for path in made:
            path.unlink()
        raise
