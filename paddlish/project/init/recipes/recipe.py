"""What a recipe gives, and the parts that recipes share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from paddlish.providers.schema.labels import Labels
from paddlish.providers.schema.schema import Column, Schema

Effort = Literal["fast", "balanced", "best"]

_MAX_LINEAR_CLASSES = 16
"""Above this, a weight for each class and token takes more memory than an embedding."""
_SLOTS: dict[str, dict[str, Any]] = {
    "vector": {"type": "number"},
    "categories": {"type": "category", "multiple": True},
    "tokens": {"type": "text"},
    "labels": {"type": "label", "multiple": True},
    "tags": {"type": "label", "sequence": True},
}
"""The column types that are not slot types of the same name."""


@dataclass(frozen=True)
class Recipe:
    args: dict[str, Any]
    """The provider's options."""
    layers: list[str]
    """Lines of YAML. The layer called `cost` is trained."""
    settings: dict[str, Any]
    """The arguments of `settings`, with `num_passes`."""
    reason: str
    """What the model is, and why it suits the data, in a line."""
    provider: str = "table"
    flags: dict[str, Any] = field(default_factory=dict)
    """More flags for `paddlish train`."""
    metric: str = ""
    """What chooses the best pass, if the test cost does not."""
    refits: bool = False
    """Whether it pays to train a second time, on the held-out rows too."""
    config_args: dict[str, str] = field(default_factory=dict)
    """The defaults of its own config arguments."""


@dataclass(frozen=True)
class Argument:
    """Stands for a config argument among a recipe's options."""

    name: str


EARLY_STOPPING = {"early_stopping": 3}


def adam_settings(samples: int, learning_rate: float) -> dict[str, Any]:
    """For a run that `EARLY_STOPPING` ends."""
    return {
        "num_passes": 30,
        "batch_size": 16 if samples < 5000 else 32 if samples < 100_000 else 256,
        "learning_rate": learning_rate,
        "learning_method": "adam",
    }


def slot_for(column: Column, **options: Any) -> dict[str, Any]:
    slot_type = "target" if column.is_multi_hot else column.type
    slot = _SLOTS.get(slot_type, {"type": slot_type})
    return {"type": slot["type"], "column": column.key, **slot, **options, **column.options}


def label_slot(schema: Schema) -> dict[str, Any]:
    return {"target" if schema.task == "regression" else "label": slot_for(schema.label)}


def is_linear(labels: Labels) -> bool:
    return len(labels.classes) <= _MAX_LINEAR_CLASSES


def bag_learning_rate(schema: Schema, labels: Labels) -> float:
    """Each sigmoid must pass a threshold alone, which takes larger weights than a softmax needs."""
    return 0.03 if schema.task == "multilabel" and is_linear(labels) else 0.01


def bag_model(slot: str, schema: Schema, labels: Labels) -> list[str]:
    """A linear model of one sparse slot, through an embedding if there are many classes."""
    if is_linear(labels):
        return [
            f"{slot}: {{data: }}",
            *head(slot, schema, labels, ", param_attr: {initial_std: 0}"),
        ]
    return [f"{slot}: {{data: }}", embedding("summary", slot, 64), *head("summary", schema, labels)]


def embedding(name: str, slot: str, size: int, deviation: float = 0.01) -> str:
    return f"{name}: {{embedding: {slot}, size: {size}, param_attr: {{initial_std: {deviation}}}}}"


def head(source: str, schema: Schema, labels: Labels, more: str = "") -> list[str]:
    """The output layer and the cost. `more` has further arguments of the output layer."""
    if labels.targets is not None:
        estimate = f"estimate: {{fc: {source}, size: target.size, act: linear{more}}}"
        return [*standard_target(is_bounded=False), estimate, *REGRESSION_COST]
    is_multilabel = schema.task == "multilabel"
    activation = "sigmoid" if is_multilabel else "softmax"
    cost = "multi_binary_label_cross_entropy" if is_multilabel else "classification_cost"
    return [
        "label: {data: }",
        f"probabilities: {{fc: {source}, size: label.size, act: {activation}{more}}}",
        f"cost: {{{cost}: probabilities, label: label}}",
        *["f1: {f1_evaluator: probabilities, label: label}"] * is_multilabel,
        *["auc: {roc_auc_evaluator: probabilities, label: label}"] * (schema.family == "click"),
    ]


def standard_target(is_bounded: bool) -> list[str]:
    return [
        "target: {data: }",
        "# The model learns in deviations from the mean, and answers in the column's own units.",
        f"standard: {{standardize: target{', bounds: true' * is_bounded}}}",
    ]


REGRESSION_COST = [
    "cost: {mse_cost: estimate, label: standard}",
    "rmse: {rmse_evaluator: estimate, label: standard}",
]


def weighted(recipe: Recipe, weight: Column) -> Recipe:
    """Gives the rows' weights to each cost, evaluator and ensemble: whatever takes the label."""
    layers = data_layers(["weight"])
    for line in recipe.layers:
        layers.append(re.sub(r", label: \w+", r"\g<0>, weight: weight", line))
        layers += ["  weight: weight"] * line.startswith("  label: ")
    slots = {"weight": slot_for(weight)} | recipe.args["slots"]
    return replace(recipe, layers=layers, args=recipe.args | {"slots": slots})


def data_layers(slots: Sequence[str]) -> list[str]:
    return [f"{slot}: {{data: }}" for slot in slots]
