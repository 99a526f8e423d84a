"""Tables: a blend of boosted trees, networks and linear models, each trained on folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from paddlish.project.init.recipes.recipe import (
    EARLY_STOPPING,
    REGRESSION_COST,
    Effort,
    Recipe,
    adam_settings,
    bag_learning_rate,
    bag_model,
    data_layers,
    embedding,
    head,
    is_linear,
    standard_target,
    weighted,
)
from paddlish.project.init.recipes.table_slots import MAX_IDS, Input, provider_options, table_inputs
from paddlish.providers.schema.labels import Labels
from paddlish.providers.schema.schema import Schema


@dataclass(frozen=True)
class _Budget:
    folds: int
    width: int
    """Of each hidden layer."""
    passes: int
    min_steps: int
    """A small table gets more passes, up to `_MAX_PASSES` times as many."""
    products: float
    """The most rows times weights that a network goes through. A large table gets fewer passes."""
    tree_work: float
    """The most rows times columns times rounds."""
    tree_rate: float
    max_refit_rows: int
    max_shallow_rows: int
    """Up to here, a third hidden layer costs time and gains nothing."""


_BUDGETS = {
    "balanced": _Budget(5, 128, 30, 1200, 2e11, 4e9, 0.06, 10_000, 6000),
    "best": _Budget(10, 256, 60, 2400, 2e12, 2e10, 0.03, 200_000, 0),
}
_MAX_PASSES = 3
_BATCH_SIZES = {200: 16, 1000: 32, 4000: 64, 40_000: 128, 200_000: 256, math.inf: 512}
"""Each is for fewer rows than its key."""
_MAX_TREE_OUTPUTS = 50
_MAX_TREE_ROWS, _MAX_TREE_COLUMNS, _MAX_TREE_INPUTS = 1_000_000, 256, 50_000
_MAX_PIECES = 400
_MAX_DIRECT_IDS = 1000
"""More ids than this reach a network through a narrow embedding."""
_EMBEDDING_SIZE = 16
_FAST_SAMPLES = 3_000_000
"""The most that all the passes of a fast run may hold."""
_LONG_PASS = 50_000
"""A pass of this many rows is worth saving."""


def table_recipe(schema: Schema, labels: Labels, effort: Effort) -> Recipe:
    inputs = table_inputs(schema)
    is_huge = any(x.size > 2 * MAX_IDS for x in inputs)
    if effort == "fast" or is_huge:
        why = "as --effort=fast asks" if effort == "fast" else "as there are millions of features"
        recipe = _one_model(schema, labels, inputs, why)
    else:
        recipe = _blend(schema, labels, inputs, _BUDGETS[effort])
    return weighted(recipe, schema.weight) if schema.weight else recipe


def _one_model(schema: Schema, labels: Labels, inputs: Sequence[Input], why: str) -> Recipe:
    if [x.name for x in inputs] == ["features"]:
        model, rate = "one linear model", bag_learning_rate(schema, labels)
        layers = bag_model("features", schema, labels)
    else:
        model, rate = "one small network", 0.003
        layers = data_layers([x.name for x in inputs])
        layers += [_embedded(x, 32) for x in inputs if not x.is_dense]
        names = [x.name if x.is_dense else f"embedded_{x.name}" for x in inputs]
        layers.append(f"hidden: {{fc: {_listed(names)}, size: 64, act: relu}}")
        layers += head("hidden", schema, labels)
    settings = adam_settings(len(labels), rate)
    if (passes := max(_FAST_SAMPLES // len(labels), 2)) < settings["num_passes"]:
        settings |= {"num_passes": passes, "learning_rate_schedule": "cosine"}
    args = provider_options(schema, inputs, {})
    return Recipe(args, layers, settings, f"{model}, {why}", flags=EARLY_STOPPING)


def _blend(schema: Schema, labels: Labels, inputs: Sequence[Input], budget: _Budget) -> Recipe:
    rows, is_regression = len(labels), labels.targets is not None
    derived = _fold_slots(schema, inputs, min(budget.folds, max(rows, 2)))
    derived |= _tree_slots(schema, labels, inputs, budget)
    layers = data_layers([*(x.name for x in inputs), "fold", *["trees"] * ("trees" in derived)])
    layers += standard_target(is_bounded=True) if is_regression else data_layers(["label"])

    dense = {x.name: x.size for x in inputs if x.is_dense}
    if (bins := min(_MAX_PIECES // dense.get("numbers", _MAX_PIECES) // 4 * 4, 16)) > 0:
        layers.append(f"pieces: {{piecewise_linear: numbers, bins: {bins}}}")
        dense["pieces"] = bins * dense["numbers"]
    sparse = [x for x in inputs if not x.is_dense]
    models = {"trees": "boosted trees"} if "trees" in derived else {}
    models["networks"] = f"{derived['fold']['count']} networks"
    depth = 2 if rows <= budget.max_shallow_rows else 3
    layers += _ensemble("networks", schema, *_network(list(dense), sparse, budget.width, depth))
    if is_linear(labels):
        models["linear"] = "linear models"
        layers += _ensemble("linear", schema, *_linear(list(dense), sparse))
    layers += _blended_head(schema, list(models))

    first_layer = sum(dense.values()) + min(sum(x.size for x in sparse), _MAX_DIRECT_IDS // 4)
    weights = budget.width * (first_layer + (depth - 1) * budget.width + len(labels.classes))
    settings = _settings(rows, weights, budget)
    return Recipe(
        provider_options(schema, inputs, derived),
        layers,
        settings,
        _reason(list(models.values()), "trees" in derived),
        flags={"saving_period": settings["num_passes"]} if rows < _LONG_PASS else {},
        refits=rows <= budget.max_refit_rows,
    )


def _reason(models: list[str], has_trees: bool) -> str:
    *first, last = models
    listed = f"{', '.join(first)} and {last}" if first else last
    if has_trees:
        return f"{listed}, blended on held-out folds, as no one kind wins on every table"
    return f"{listed}, calibrated on held-out folds; trees do not suit data of this shape"


def _fold_slots(schema: Schema, inputs: Sequence[Input], count: int) -> dict[str, dict[str, Any]]:
    if schema.group is None:
        # In a table of counts, one fold's "yes" row must not be scored by the other's "no" row.
        same = {"same": [x.name for x in inputs]} if schema.is_aggregated else {}
        return {"fold": {"type": "fold", "count": count, **same}}
    return {
        "groups": {"type": "category", "column": schema.group},
        "fold": {"type": "fold", "count": count, "group": "groups"},
    }


def _tree_slots(
    schema: Schema, labels: Labels, inputs: Sequence[Input], budget: _Budget
) -> dict[str, dict[str, Any]]:
    """Only trees read the target statistics: a network can tell a fold's labels from them."""
    outputs = len(labels.classes) if labels.targets is None else labels.targets.shape[1]
    columns = sum(
        x.size if x.is_dense else 3 * len(x.columns) if x.name == "categories" else min(x.size, 256)
        for x in inputs
    )
    if outputs > _MAX_TREE_OUTPUTS or columns > _MAX_TREE_INPUTS or schema.label.is_multi_hot:
        return {}
    slots: dict[str, dict[str, Any]] = {}
    if schema.of_type("category"):
        slots["statistics"] = {"type": "statistics", "input": "categories"}
    trees: dict[str, Any] = {"type": "trees", "inputs": [*(x.name for x in inputs), *slots]}
    cells = min(len(labels), _MAX_TREE_ROWS) * (min(columns, _MAX_TREE_COLUMNS) + 2 * outputs)
    full = round(120 / budget.tree_rate)
    rounds = min(max(int(budget.tree_work / cells) // 50 * 50, 100), full)
    # Fewer rounds make up for it with larger steps and trees.
    trees["rounds"] = rounds
    trees["learning_rate"] = round(budget.tree_rate * math.sqrt(full / rounds), 2)
    if len(labels) >= _LONG_PASS:
        trees["leaves"] = 64 if rounds == full else 128
    return slots | {"trees": trees}


def _network(
    dense: list[str], sparse: Sequence[Input], width: int, depth: int
) -> tuple[list[str], list[str]]:
    """Its layers, and those that give its scores."""
    large = [x for x in sparse if x.size > _MAX_DIRECT_IDS or x.is_one_id]
    names = [*dense, *(f"embedded_{x.name}" if x in large else x.name for x in sparse)]
    layers, source = [_embedded(x, _EMBEDDING_SIZE) for x in large], _listed(names)
    for name in ("first", "second", "third")[:depth]:
        layers.append(f"{name}: {{fc: {source}, size: {width}, act: relu}}")
        source = name
    return layers, [source]


def _linear(dense: list[str], sparse: Sequence[Input]) -> tuple[list[str], list[str]]:
    """A single id has no weights of its own in an fc_layer, so it is embedded first."""
    layers = [_embedded(x, _EMBEDDING_SIZE) for x in sparse if x.is_one_id]
    return layers, [*dense, *(f"embedded_{x.name}" if x.is_one_id else x.name for x in sparse)]


def _ensemble(name: str, schema: Schema, hidden: list[str], sources: list[str]) -> list[str]:
    label = "standard" if schema.task == "regression" else "label"
    zeros = "param_attr: {initial_std: 0}"
    scores = f"{{fc: {_listed(sources)}, size: {label}.size, act: linear, {zeros}}}"
    options = ["  fold: fold", f"  label: {label}"]
    if schema.label.is_multi_hot:  # An ensemble takes a dense label for a regression's.
        loss = "loss: {binary_cross_entropy_with_logits: scores, label: label}"
        hidden, scores, options = [*hidden, f"scores: {scores}", loss], "scores", options[:1]
    if not hidden:
        return [f"{name}:", f"  ensemble: {{returns: {scores}}}", *options]
    layers = [f"      {line}" for line in hidden]
    return [f"{name}:", "  ensemble:", "    layers:", *layers, f"    returns: {scores}", *options]


def _blended_head(schema: Schema, models: list[str]) -> list[str]:
    blend = f"blend: {_listed(models)}, param_attr: {{learning_rate: 10, l2_rate: 0}}"
    if schema.task == "regression":
        return [f"estimate: {{{blend}}}", *REGRESSION_COST]
    if schema.task == "multilabel":
        return [
            f"logits: {{{blend}}}",
            "cost: {binary_cross_entropy_with_logits: logits, label: label}",
            "f1: {f1_evaluator: {addto: logits, act: sigmoid}, label: label}",
        ]
    return [
        f"probabilities: {{{blend}, act: softmax}}",
        "cost: {classification_cost: probabilities, label: label}",
        *["auc: {roc_auc_evaluator: probabilities, label: label}"] * (schema.family == "click"),
    ]


def _settings(rows: int, weights: int, budget: _Budget) -> dict[str, Any]:
    batch_size = next(size for limit, size in _BATCH_SIZES.items() if rows < limit)
    passes = max(budget.passes, budget.min_steps // math.ceil(rows / batch_size))
    affordable = max(int(budget.products / rows / weights), 2)
    # The more rows there are, the less the weights need holding back.
    decay = float(f"{min(math.sqrt(6000 / rows), 0.8):.2g}")
    return {
        "num_passes": min(passes, _MAX_PASSES * budget.passes, affordable),
        "batch_size": batch_size,
        "learning_rate": 0.01,
        "learning_rate_schedule": "cosine",
        "warmup_ratio": 0.1,
        "learning_method": {"adamw": {"weight_decay": decay}},
    }


def _embedded(slot: Input, size: int) -> str:
    return embedding(f"embedded_{slot.name}", slot.name, size, 0.1)


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"
