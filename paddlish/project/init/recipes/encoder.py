"""`--encoder`: fine-tunes a pretrained encoder on one text, a pair of texts, or words to tag."""

import math
import os
from dataclasses import dataclass
from typing import Any

from paddlish.errors import OptionError
from paddlish.jit.target import HAS_BFLOAT16
from paddlish.messages import show
from paddlish.pretrained.architecture import Architecture, read_architecture
from paddlish.pretrained.files import open_model
from paddlish.pretrained.tokenizer import SubwordTokenizer, load_tokenizer, read_tokenizer
from paddlish.pretrained.weights import Weights
from paddlish.project.init.recipes.recipe import (
    Argument,
    Effort,
    Recipe,
    data_layers,
    embedding,
    head,
    label_slot,
    slot_for,
    weighted,
)
from paddlish.project.init.recipes.tagging import tagging_metric
from paddlish.project.init.recipes.text import is_labelled_lines, text_provider_args
from paddlish.providers.columns import take, to_list
from paddlish.providers.features.pretrained_text import plain_texts
from paddlish.providers.schema.infer import Source
from paddlish.providers.schema.labels import Labels
from paddlish.providers.schema.schema import Schema

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
ENGLISH_DEEPER = "sentence-transformers/all-MiniLM-L12-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

ENCODER_HINT = (
    "with this little text, init --encoder is often far more accurate. "
    "It downloads a pretrained model, and trains for longer"
)

_SAMPLED_ROWS = 500
_MIN_WHOLE_WORDS = 0.45
"""The share of longer words that are one token of the English vocabulary, if a text is English."""
_BATCH_VALUES = 16 * 256 * 6 * 384
"""A batch's tokens times the model's layers and size. Training then takes about 1 GB for them."""
_SMALL_DATA = 2000
_MOST_HELPED = 10_000
"""With fewer samples than this, a model that starts from nothing is far behind."""

_TAGGER = """\
scores: {fc: [encoder, shape_vectors], size: tags.size, act: linear,
  param_attr: {initial_std: 0.02, learning_rate: 10}, bias_attr: {learning_rate: 10}}
cost: {crf: scores, label: tags,
  param_attr: &crf {name: transitions, initial_std: 0, learning_rate: 200, l2_rate: 0}}
decoded: {crf_decoding: scores, size: tags.size, label: tags, param_attr: *crf}
"""


@dataclass(frozen=True)
class Encoder:
    name: str
    """On the Hub, or an absolute path."""
    architecture: Architecture
    mean_tokens: float
    """Of a sample of the data, as it will be cut."""
    note: str = ""


def suggests_encoder(schema: Schema, labels: Labels) -> bool:
    return _has_only_texts(schema) and len(labels) < _MOST_HELPED


def choose_encoder(name: str | None, source: Source, schema: Schema, effort: Effort) -> Encoder:
    """Downloads it, so that a model which cannot be used is refused before anything is written."""
    _require_texts(schema)
    texts, note = _sample(source, schema), ""
    if name is None:
        name = ENGLISH_DEEPER if effort == "best" else ENGLISH
        if not _is_english(texts, load_tokenizer(read_tokenizer(open_model(name)))):
            name, note = MULTILINGUAL, " (the text does not look English)"
    files = open_model(name)
    architecture, tokenizer = read_architecture(files), load_tokenizer(read_tokenizer(files))
    Weights(lambda: files, architecture.first_position).download()
    limit = math.inf if schema.task == "tagging" else architecture.max_length
    lengths = [min(len(ids) + 2, limit) for ids in tokenizer.encode(texts)]
    name = name if files.repository else os.path.abspath(name)
    return Encoder(name, architecture, sum(lengths) / len(lengths), note)


def _has_only_texts(schema: Schema) -> bool:
    return len(schema.features) == len(schema.of_type("text", "tokens")) in (1, 2)


def _require_texts(schema: Schema) -> None:
    if _has_only_texts(schema):
        return
    texts = [x.key for x in schema.of_type("text", "tokens")]
    others = [x.key for x in schema.features if x.key not in texts]
    found = f"the texts {show(texts)}" if texts else "no text"
    raise OptionError(
        f"--encoder reads one text or a pair, and nothing else, but the data has {found}"
        f"{f' and the inputs {show(others)}' * bool(others)}; give --column COLUMN=skip or "
        "--column COLUMN=text for each, or --task text for the wordiest column alone"
    )


def _sample(source: Source, schema: Schema) -> list[str]:
    """The texts of some rows, spread over the first block of them."""
    keys = [column.key for column in schema.features]
    with source.open() as table:
        rows = next(x for x in table.rows(keys) if len(x.lines))
        chosen = range(0, len(rows.lines), math.ceil(len(rows.lines) / _SAMPLED_ROWS))
        columns = [plain_texts(to_list(take(rows.cells[key], chosen))) for key in keys]
    return list(map(" ".join, zip(*columns, strict=True)))


def _is_english(texts: list[str], english: SubwordTokenizer) -> bool:
    """Short words tell nothing, as an English vocabulary has most of those of other languages."""
    words = [x for text in texts for x in text[:2000].split() if len(x) > 3 and x[:4].isalpha()]
    tokens = english.encode([word.rstrip(".,;:!?") for word in words])
    whole = sum(len(ids) == 1 and ids[0] != english.unknown for ids in tokens)
    return whole >= _MIN_WHOLE_WORDS * len(words)


def encoder_recipe(schema: Schema, labels: Labels, effort: Effort, encoder: Encoder) -> Recipe:
    spec, keys = encoder.architecture, [column.key for column in schema.features]
    settings = _settings(schema, labels, effort, encoder)
    frozen = spec.num_layers // 2 if effort == "fast" else 0
    is_tagger = schema.task == "tagging"
    pooling = "word" if is_tagger else _pooling(spec)
    options = f"pooling: {pooling}" + f", frozen_layers: {frozen}" * bool(frozen)
    layers = [
        *data_layers(["words"]),
        f"encoder: {{pretrained_encoder: words, name_or_folder: $encoder, {options}}}",
    ]
    words: dict[str, Any] = {"type": "text", "tokenizer": Argument("encoder")}
    provider, metric = "table", ""
    if is_tagger:
        column = {"column": keys[0], "sequence": True, **schema.features[0].options}
        shapes = {"type": "category", **column, "shape": True, "min_count": 2}
        slots = {"words": words | column, "shapes": shapes, "tags": slot_for(schema.label)}
        args: dict[str, Any] = {"slots": slots}
        metric, evaluator = tagging_metric(labels)
        layers += data_layers(["shapes", "tags"])
        layers += ["# Many encoders ignore capitals, which the shape of a word keeps."]
        layers += [embedding("shape_vectors", "shapes", 16, 1), *_TAGGER.splitlines(), evaluator]
    else:
        layers += _head(schema, labels)
        if is_labelled_lines(schema):
            provider, args = "text", text_provider_args(schema, {"tokenizer": words["tokenizer"]})
        else:
            words["column"] = keys if len(keys) > 1 else keys[0]
            args = {"slots": {"words": words} | label_slot(schema)}
    passes = settings["num_passes"]
    recipe = Recipe(
        args,
        layers,
        settings,
        f"{encoder.name}{encoder.note}, fine-tuned{' on pairs of texts' * (len(keys) > 1)}"
        f"{f' above its lowest {frozen} layers' * bool(frozen)} for {passes} pass(es)",
        provider,
        # The rate falls to 0, so the last pass is the best, though its test cost is seldom least.
        flags={"saving_period": passes} | ({"precision": "bfloat16"} if HAS_BFLOAT16 else {}),
        metric=metric,
        refits=len(labels) < (_SMALL_DATA if is_tagger else _MOST_HELPED) or effort == "best",
        config_args={"encoder": encoder.name},
    )
    return weighted(recipe, schema.weight) if schema.weight else recipe


def _pooling(spec: Architecture) -> str:
    """The mean, unless the model was trained to put a sentence's meaning in its first token."""
    return "first" if {"type": "pooling", "mode": "first"} in spec.sentence_modules else "mean"


def _head(schema: Schema, labels: Labels) -> list[str]:
    """The new layer starts from nothing, so it learns faster than the encoder."""
    start = 0.0
    if schema.task == "multilabel" and labels.targets is None:
        # From even odds, the first steps would go to learning that most labels are absent.
        share = (len(labels.ids) + 1) / (len(labels) * len(labels.classes) + 2)
        start = round(math.log(share / (1 - share)), 1)
    attrs = (
        "\n    param_attr: {initial_std: 0.02, learning_rate: 10},"
        f"\n    bias_attr: {{initial_mean: {start}, initial_std: 0, learning_rate: 10}}"
    )
    return head("encoder", schema, labels, f",{attrs}")


def _settings(schema: Schema, labels: Labels, effort: Effort, encoder: Encoder) -> dict[str, Any]:
    """Little data needs many passes, or runs differ widely (Mosbach and others, 2021)."""
    spec, count = encoder.architecture, len(labels)
    fitting = _BATCH_VALUES / (encoder.mean_tokens * spec.num_layers * spec.size)
    batch_size = min(16 if count < _SMALL_DATA else 32, 2 ** int(math.log2(max(fitting, 1))))
    passes = 200 / math.sqrt(count)
    if schema.task in ("tagging", "multilabel") or len(labels.classes) > 10:
        passes *= 1.5
    passes *= {"fast": 0.7, "balanced": 1, "best": 1.5}[effort]
    # Wider and deeper models take smaller steps: BERT's 12 layers of 768 get 3.5e-5.
    rate = 1e-4 * 384 / spec.size * math.sqrt(6 / spec.num_layers * min(1, batch_size / 16))
    rate *= 2 if schema.task == "tagging" else 1
    return {
        "num_passes": min(max(round(passes), 1 if count > 100_000 or effort == "fast" else 2), 20),
        "batch_size": batch_size,
        "learning_rate": float(f"{min(rate, 1e-3):.2g}"),
        "learning_method": "adamw",
        "learning_rate_schedule": "linear_decay",
        "warmup_ratio": 0.1,
    }
