"""Tagging: words, their parts and their shapes, into bidirectional recurrent layers and a CRF."""

from math import ceil
from typing import Any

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

_LSTM = """\
tokens: {concat: [word_vectors, ending_vectors, shape_vectors], layer_attr: {drop_rate: 0.3}}
context: {bidirectional_lstm: tokens, size: 64, return_seq: true}
scores: {fc: context, size: tags.size, act: linear}
cost: {crf: scores, label: tags, param_attr: {name: transitions}}
decoded: {crf_decoding: scores, size: tags.size, label: tags, param_attr: {name: transitions}}
"""
_ENSEMBLE = """\
scores:
  ensemble:
    layers:
      word: &table {embedding: words, size: SIZE, param_attr: {initial_std: 0.03}}
      shape: {<<: *table, embedding: shapes, param_attr: {initial_std: 0.3}}
      # Hiding a word, some of its parts or all of it teaches the model to tag new words.
      some_words: {dropout: word, dropout_rate: 0.4, noise_shape: [null, null, 1]}
      parts: {<<: *table, embedding: {dropout: subwords, dropout_rate: 0.25}}
      spelling: {dropout: {addto: [some_words, parts]}, dropout_rate: 0.1,
        noise_shape: [null, null, 1], upscale_in_train: true}
      token: {dropout: {addto: [spelling, shape]}, dropout_rate: 0.2, upscale_in_train: true}
      context: {bidirectional_gru: token, size: SIZE, return_seq: true}
      window: {mixed: {context_projection: token, context_len: 3, padding_attr: false}}
      hidden: {fc: [context, window], size: 96, act: gelu}
      kept: {dropout: hidden, dropout_rate: 0.2, upscale_in_train: true}
      emissions: {fc: kept, size: tags.size, act: linear}
      member_cost: {crf: emissions, label: tags,
        param_attr: &crf {name: transitions, initial_std: 0, learning_rate: 8, l2_rate: 0}}
    returns: emissions
  count: COUNT
cost: {crf: scores, label: tags, param_attr: *crf}
decoded: {crf_decoding: scores, size: tags.size, label: tags, param_attr: *crf}
"""
_SMALL_CORPUS = 50_000
"""Tokens. With fewer, more members and a second run on the held-out sentences cost little."""
_MIN_STEPS = 300


def tagging_recipe(schema: Schema, labels: Labels, effort: Effort) -> Recipe:
    (tokens,) = schema.features
    slot = {"type": "category", "column": tokens.key, "sequence": True, **tokens.options}
    common = {"shapes": slot | {"shape": True, "min_count": 2}, "tags": slot_for(schema.label)}
    metric, evaluator = tagging_metric(labels)
    if effort == "fast":
        slots = {
            "words": slot | {"lowercase": True, "min_count": 2},
            "endings": slot | {"lowercase": True, "suffix": 3, "min_count": 2},
            **common,
        }
        layers = [
            *data_layers(list(slots)),
            embedding("word_vectors", "words", 48, 0.1),
            embedding("ending_vectors", "endings", 24, 0.1),
            embedding("shape_vectors", "shapes", 8, 0.1),
            *_LSTM.splitlines(),
            evaluator,
        ]
        settings, reason = adam_settings(len(labels), 0.005), "one bidirectional LSTM with a CRF"
        return Recipe({"slots": slots}, layers, settings, reason, flags=EARLY_STOPPING)

    slots = {
        "words": slot | {"lowercase": True, "max_size": 200_000},
        "subwords": {"type": "subwords", "column": tokens.key, **tokens.options},
        **common,
    }
    is_small, is_best = len(labels.ids) < _SMALL_CORPUS, effort == "best"
    count = (3 if is_small else 2) * (2 if is_best else 1)
    model = _ENSEMBLE.replace("SIZE", "96" if is_best else "64").replace("COUNT", str(count))
    return Recipe(
        {"slots": slots},
        [*data_layers(list(slots)), *model.splitlines(), evaluator],
        _settings(labels, is_best),
        f"{count} bidirectional GRUs with a CRF, which read the letters of words that are new",
        metric=metric,
        refits=is_small or is_best,
    )


def tagging_metric(labels: Labels) -> tuple[str, str]:
    """As `--metric` names it, and its evaluator."""
    if not (chunks := chunk_arguments(labels.classes)):
        return "min:error", "error: {sum_evaluator: decoded}"
    arguments = ", ".join(f"{name}: {value}" for name, value in chunks.items())
    return "chunk_f1", f"chunk_f1: {{chunk_evaluator: decoded, label: tags, {arguments}}}"


def _settings(labels: Labels, is_best: bool) -> dict[str, Any]:
    tokens = len(labels.ids)
    # A sample may be a short query or a whole document, so batches are sized by their tokens.
    batch_tokens = min(max(tokens // 300, 300), 2000)
    batch_size = min(max(batch_tokens * len(labels) // tokens, 1), ceil(len(labels) / 8))
    passes = (12 if tokens < 1_000_000 else 6) * (1.5 if is_best else 1)
    return {
        "num_passes": ceil(max(passes, min(_MIN_STEPS * batch_size / len(labels), 40))),
        "batch_size": batch_size,
        "learning_rate": 0.01,
        # A large epsilon keeps a rare word's tiny gradient from becoming a full step.
        "learning_method": {"adamw": {"weight_decay": 0.05, "epsilon": 0.01}},
        "learning_rate_schedule": "linear_decay",
        "warmup_ratio": 0.05,
    }
