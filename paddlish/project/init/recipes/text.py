"""Texts: linear SVMs and naive Bayes on TF-IDF features, in a blend fitted out of fold."""

from dataclasses import replace
from typing import Any

import numpy as np

from paddlish.project.init.recipes.recipe import (
    EARLY_STOPPING,
    REGRESSION_COST,
    Effort,
    Recipe,
    adam_settings,
    bag_learning_rate,
    bag_model,
    data_layers,
    is_linear,
    label_slot,
    slot_for,
    standard_target,
)
from paddlish.providers.schema.labels import Labels
from paddlish.providers.schema.schema import Schema

_MAX_FEATURES = {"fast": 1_000_000, "balanced": 1_000_000, "best": 2_000_000}
_MAX_WEIGHTS = {"fast": 8_000_000, "balanced": 16_000_000, "best": 64_000_000}
_MIN_FEATURES = 15_000
"""If a weight for each class leaves room for fewer, an embedding does better."""
_MAX_SCORES = 1 << 28
"""Naive Bayes gives every sample a score for each class, which the data's cache holds."""
_MAX_CHARACTERS_FOR_LETTERS = {"fast": 1e6, "balanced": 2e7, "best": 2e8}
_LONG_TEXT = 500
"""Characters. In longer texts runs of letters take ten times as long as words, and add little."""
_LARGE_CORPUS = 100_000
_EMBEDDING_SIZE = 64
_RATE = 0.3
"""SGD's step for each sample. With rows of length 1, 0.5 would just close a sample's margin."""
_ROUND_TO = 1 / 64
"""With rows of length 1, rounding moves a score by about 0.5% of the margin."""


def is_labelled_lines(schema: Schema) -> bool:
    """Whether the project's files have a label and a text on each line, and nothing else."""
    is_one_text = schema.family == "text" and schema.features[0].type == "text"
    is_fasttext = schema.format == "text" and schema.task == "multilabel"
    return is_one_text and (schema.task == "classification" or is_fasttext)


def text_recipe(schema: Schema, labels: Labels, effort: Effort) -> Recipe:
    (text,), outputs = schema.features, _outputs(labels)
    words: dict[str, Any] = {"type": "tfidf"}
    is_short = text.mean_length <= _LONG_TEXT or effort == "best"
    if is_short and text.mean_length * len(labels) <= _MAX_CHARACTERS_FOR_LETTERS[effort]:
        words["letters"] = [2, 5]
    features = "words and word pairs" if len(words) == 1 else "words, word pairs and letter runs"

    folds = 3 if outputs > 20 or len(labels) > _LARGE_CORPUS else 5
    folds *= 2 if effort == "best" else 1
    is_too_wide = (
        _MAX_WEIGHTS[effort] // (folds * outputs) < _MIN_FEATURES
        or len(labels) * outputs > _MAX_SCORES
    )
    if effort == "fast" or is_too_wide:
        width = outputs if is_linear(labels) else _EMBEDDING_SIZE
        recipe = _single_model(schema, labels, features)
    else:
        width, recipe = folds * outputs, _blend(schema, labels, features, folds)
    words["max_size"] = round(min(_MAX_WEIGHTS[effort] // width, _MAX_FEATURES[effort]), -3)

    if not is_labelled_lines(schema):
        slots = {"words": slot_for(text, **words)} | label_slot(schema) | recipe.args
        return replace(recipe, args={"slots": slots})
    args = text_provider_args(schema, words)
    return replace(
        recipe, args=args | ({"slots": recipe.args} if recipe.args else {}), provider="text"
    )


def text_provider_args(schema: Schema, words: dict[str, Any]) -> dict[str, Any]:
    """For labelled lines. `words` has the options of that slot."""
    args: dict[str, Any] = {"words": words}
    if schema.task == "multilabel":
        args["label"] = {"multiple": True}
    if isinstance(key := schema.features[0].key, str) and schema.format != "text":
        args |= {"column": key, "label_column": schema.label.key}
    return args


def _outputs(labels: Labels) -> int:
    return len(labels.classes) if labels.targets is None else labels.targets.shape[1]


def _single_model(schema: Schema, labels: Labels, features: str) -> Recipe:
    """A linear model, through an embedding if there are many classes."""
    settings = adam_settings(len(labels), bag_learning_rate(schema, labels))
    if len(labels) > _LARGE_CORPUS:
        settings |= {"num_passes": 2, "learning_rate_schedule": "linear_decay"}
    kind = "a linear model" if is_linear(labels) else "an embedding bag, for many classes,"
    layers = bag_model("words", schema, labels)
    return Recipe({}, layers, settings, f"{kind} on TF-IDF of {features}", flags=EARLY_STOPPING)


def _blend(schema: Schema, labels: Labels, features: str, folds: int) -> Recipe:
    """Its `args` are the derived slots."""
    passes = 6 if len(labels) <= _LARGE_CORPUS else 3
    settings: dict[str, Any] = {
        "num_passes": passes,
        "batch_size": 8 if len(labels) <= _LARGE_CORPUS else 32,
        "learning_rate": _RATE if len(labels) <= _LARGE_CORPUS else _RATE / 3,
        "learning_rate_schedule": "linear_decay",
    }
    # The blend has few weights, so it takes as many steps in all, however many samples there are.
    blend_rate = min(1500 / (passes * len(labels)), 0.1)
    slots: dict[str, Any] = {
        "fold": {"type": "fold", "count": folds},
        "terms": {"type": "reweighted", "input": "words"},
    }
    if schema.task == "regression":
        layers = [*data_layers([*slots]), *_regression(blend_rate)]
        models = "linear models"
        settings["learning_rate"] /= 3
    else:
        slots["bayes"] = {"type": "naive_bayes", "input": "words"}
        layers = [*data_layers([*slots, "label"]), *_classifier(schema, labels, blend_rate)]
        models = "linear SVMs and naive Bayes"
    reason = f"{folds} {models} on TF-IDF of {features}, calibrated on held-out folds"
    refits, flags = len(labels) <= _LARGE_CORPUS, {"saving_period": passes}
    return Recipe(slots, layers, settings, reason, flags=flags, refits=refits)


def _members(size: str, cost: str, round_to: float = 0) -> list[str]:
    rounding = f", round_to: {round_to}" if round_to else ""
    return [
        "# Each member leaves out one fold, on which the blend learns how far to trust it.",
        "members:",
        "  ensemble:",
        "    layers:",
        f"      scores: {{fc: terms, size: {size}, act: linear,",
        f"        param_attr: {{initial_std: 0{rounding}}},",
        "        bias_attr: {learning_rate: 0.02}, layer_attr: {error_clipping_threshold: 4}}",
        f"      loss: {{{cost}}}",
        "    returns: scores",
        "  fold: fold",
    ]


def _blend_layer(name: str, inputs: str, act: str, rate: float, start: float) -> list[str]:
    weights = f"{_rate(rate)}, initial_mean: {start}, gradient_clipping_threshold: 4"
    return [
        f"{name}: {{blend: {inputs}, act: {act}, bias_attr: {{{_rate(rate)}}},",
        f"  param_attr: {{{weights}}}}}",
    ]


def _rate(rate: float) -> str:
    return f"learning_rate: {_rounded(rate)}"


def _rounded(value: float) -> str:
    return np.format_float_positional(value, 1, fractional=False, trim="-")


def _classifier(schema: Schema, labels: Labels, rate: float) -> list[str]:
    members = _members("label.size", "hinge_cost: scores, label: label", _ROUND_TO)
    if schema.task != "multilabel":
        # As in Platt scaling: n samples cannot show an error rate below about 1 / n.
        smoothing = f"label_smoothing: {_rounded(1 / (len(labels) + 2))}"
        return [
            *members,
            *_blend_layer("probabilities", "[members, bayes]", "softmax", rate, 1),
            f"cost: {{classification_cost: probabilities, label: label, {smoothing}}}",
        ]
    threshold_rate = rate / 4 / max(len(labels.ids) / len(labels), 1)
    return [
        *members,
        *_blend_layer("probabilities", "[members, bayes]", "sigmoid", rate, 1),
        "cost: {multi_binary_label_cross_entropy: probabilities, label: label,",
        f"  threshold_attr: {{{_rate(threshold_rate)}}}}}",
        "f1: {f1_evaluator: probabilities, label: label}",
    ]


def _regression(rate: float) -> list[str]:
    return [
        *standard_target(is_bounded=True),
        *_members("standard.size", "mse_cost: scores, label: standard"),
        *_blend_layer("estimate", "members", "linear", rate / 4, 0),
        *REGRESSION_COST,
    ]
