"""Tagging: words, their endings and their shapes, into a bidirectional LSTM and a CRF."""

from paddlish.project.init.recipes.recipe import (
    EARLY_STOPPING,
    Effort,
    Recipe,
    adam_settings,
    data_layers,
    embedding,
    slot_for,
)
from paddlish.providers.schema.labels import Labels
from paddlish.providers.schema.schema import Schema
from paddlish.providers.values.tags import chunk_arguments

_MODEL = """\
tokens: {concat: [word_vectors, ending_vectors, shape_vectors], layer_attr: {drop_rate: 0.3}}
context: {bidirectional_lstm: tokens, size: 64, return_seq: true}
scores: {fc: context, size: tags.size, act: linear}
cost: {crf: scores, label: tags, param_attr: {name: transitions}}
decoded: {crf_decoding: scores, size: tags.size, label: tags, param_attr: {name: transitions}}
error: {sum_evaluator: decoded}
"""


def tagging_recipe(schema: Schema, labels: Labels, effort: Effort) -> Recipe:
    (tokens,) = schema.features
    slot = {"type": "category", "column": tokens.key, "sequence": True, **tokens.options}
    slots = {
        "words": slot | {"lowercase": True, "min_count": 2},
        "endings": slot | {"lowercase": True, "suffix": 3, "min_count": 2},
        "shapes": slot | {"shape": True, "min_count": 2},
        "tags": slot_for(schema.label),
    }
    layers = [
        *data_layers(list(slots)),
        embedding("word_vectors", "words", 48, 0.1),
        embedding("ending_vectors", "endings", 24, 0.1),
        embedding("shape_vectors", "shapes", 8, 0.1),
        *_MODEL.splitlines(),
    ]
    if chunks := chunk_arguments(labels.classes):
        arguments = ", ".join(f"{name}: {value}" for name, value in chunks.items())
        layers.append(f"chunk_f1: {{chunk_evaluator: decoded, label: tags, {arguments}}}")
    settings, reason = adam_settings(len(labels), 0.005), "a bidirectional LSTM with a CRF"
    return Recipe({"slots": slots}, layers, settings, reason, flags=EARLY_STOPPING)
