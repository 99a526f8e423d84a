"""Texts: a linear model of a bag of words and word pairs."""

from typing import Any

from paddlish.project.init.recipes.recipe import (
    EARLY_STOPPING,
    Effort,
    Recipe,
    adam_settings,
    bag_learning_rate,
    bag_model,
    is_linear,
    label_slot,
    slot_for,
)
from paddlish.providers.schema.labels import Labels
from paddlish.providers.schema.schema import Schema

_MIN_SAMPLES_FOR_BIGRAMS = 2000
"""With fewer, most bigrams occur once."""


def is_labelled_lines(schema: Schema) -> bool:
    """Whether the project's files have a label and a text on each line, and nothing else."""
    is_one_text = schema.family == "text" and schema.features[0].type == "text"
    is_fasttext = schema.format == "text" and schema.task == "multilabel"
    return is_one_text and (schema.task == "classification" or is_fasttext)


def text_recipe(schema: Schema, labels: Labels, effort: Effort) -> Recipe:
    (text,) = schema.features
    words: dict[str, Any] = {"bag": True}
    if len(labels) >= _MIN_SAMPLES_FOR_BIGRAMS:
        words |= {"ngrams": 2, "buckets": 1 << (20 if is_linear(labels) else 18)}
    layers = bag_model("words", schema, labels)
    settings, reason = (
        adam_settings(len(labels), bag_learning_rate(schema, labels)),
        "a bag of words",
    )
    if not is_labelled_lines(schema):
        slots = {"words": slot_for(text, **words)} | label_slot(schema)
        return Recipe({"slots": slots}, layers, settings, reason, flags=EARLY_STOPPING)
    args: dict[str, Any] = {"words": words}
    if schema.task == "multilabel":
        args["label"] = {"multiple": True}
    if isinstance(text.key, str) and schema.format != "text":
        args |= {"column": text.key, "label_column": schema.label.key}
    return Recipe(args, layers, settings, reason, "text", EARLY_STOPPING)
