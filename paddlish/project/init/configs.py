"""The models that `init` writes, as YAML for a person to read and edit."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from paddlish.config.yaml_arguments import escape_dollars
from paddlish.project.init.columns import ColumnProfile

_MAX_LINEAR_CLASSES = 16
"""Above this, a weight for each class and token takes more memory than an embedding."""
_MIN_SAMPLES_FOR_BIGRAMS = 2000
"""With fewer, most bigrams occur once."""
_CLASSIFIER = """\
  label: {data: }
  probabilities: {fc: %s, size: label.size, act: softmax%s}
  cost: {classification_cost: probabilities, label: label}
"""
_ZERO_INIT = ", param_attr: {initial_std: 0}"


@dataclass(frozen=True)
class Plan:
    provider: str
    args: str
    layers: str
    learning_rate: float = 0.01


def _flow_yaml(value: Any) -> str:
    """YAML in flow style, on one line. Strings are quoted wherever YAML could misread them."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow_yaml, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"(?!(?i:true|false|null|yes|no|on|off|nan|inf)$)[A-Za-z]\w+", value, re.ASCII):
        return value
    quoted = json.dumps(escape_dollars(value), ensure_ascii=False)
    return "".join(x if x.isprintable() else f"\\U{ord(x):08x}" for x in quoted)


def config_text(plan: Plan, files: tuple[str, str], samples: int) -> str:
    batch_size = 16 if samples < 5000 else 32 if samples < 100_000 else 256
    return f"""\
config_args: {{train: {files[0]}, test: {files[1]}}}

data:
  train_list: $train
  test_list: $test
  module: paddlish
  obj: {plan.provider}
  args:
{plan.args}
settings: {{batch_size: {batch_size}, learning_rate: {plan.learning_rate}, learning_method: adam}}

# A data layer with no size takes it from the training data.
layers:
{plan.layers}
outputs: cost
"""


def text_plan(samples: int, classes: int, multiple: bool, column: str | None = None) -> Plan:
    words: dict[str, Any] = {"bag": True}
    if samples >= _MIN_SAMPLES_FOR_BIGRAMS:
        words |= {"ngrams": 2, "buckets": 1 << (20 if classes <= _MAX_LINEAR_CLASSES else 18)}
    args = f"    words: {_flow_yaml(words)}\n" + "    label: {multiple: true}\n" * multiple
    if column:
        args += f"    column: {_flow_yaml(column)}\n"
    return Plan("text", args, _bag_classifier("words", classes, multiple))


def sparse_plan(classes: int, is_regression: bool) -> Plan:
    if not is_regression:
        return Plan(
            "libsvm", "    label: {type: label}\n", _bag_classifier("features", classes, False)
        )
    layers = f"""\
  features: {{data: }}
  label: {{data: }}
  estimate: {{fc: features, size: 1, act: linear{_ZERO_INIT}}}
  cost: {{mse_cost: estimate, label: label}}
"""
    return Plan("libsvm", "    label: {type: target}\n", layers)


def _bag_classifier(slot: str, classes: int, multiple: bool) -> str:
    layers, head = f"  {slot}: {{data: }}\n", _CLASSIFIER % (slot, _ZERO_INIT)
    if classes > _MAX_LINEAR_CLASSES:
        layers += f"  summary: {{embedding: {slot}, size: 64, param_attr: {{initial_std: 0.01}}}}\n"
        head = _CLASSIFIER % ("summary", "")
    if multiple:
        head = head.replace("softmax", "sigmoid")
        head = head.replace("classification_cost", "multi_binary_label_cross_entropy")
    return layers + head


def tabular_plan(roles: Mapping[ColumnProfile, str], provider: str, is_clicks: bool) -> Plan:
    slots: dict[str, dict[str, Any]] = {}
    if numeric := [each.key for each, role in roles.items() if role == "number"]:
        slots["numbers"] = {"type": "number", "column": numeric}
    layers, features = ["  numbers: {data: }\n"] * len(slots), list(slots)
    for column, role in roles.items():
        if role not in ("category", "text"):
            continue
        stem = re.sub(r"[^a-z0-9]+", "_", str(column.key).lower()).strip("_")[:40]
        name = (
            f"in_{stem}" if stem and f"in_{stem}" not in slots else f"column_{column.position + 1}"
        )
        slots[name] = {"type": role, "column": column.key}
        slots[name] |= {"bag": True} if role == "text" else {}
        # Rare values share the unknown id, so its embedding is trained for unseen values.
        slots[name] |= (
            {"hash": 1 << 20} if column.is_high_cardinality and role != "text" else {"min_count": 2}
        )
        features.append(f"vector_{name}")
        size = 16 if role == "text" else 8
        layers.append(f"  {name}: {{data: }}\n")
        table = f"embedding: {name}, size: {size}, param_attr: {{initial_std: 0.01}}"
        layers.append(f"  {features[-1]}: {{{table}}}\n")
    layers.append(f"  features: {{concat: [{', '.join(features)}]}}\n")
    layers.append("  hidden: {fc: features, size: 64, act: relu}\n")

    target, role = next(item for item in roles.items() if item[1] in ("label", "target"))
    slots[role] = {"type": role, "column": target.key}
    layers.append(_CLASSIFIER % ("hidden", "") if role == "label" else _regression(target))
    layers.append("  auc: {auc_evaluator: probabilities, label: label}\n" * is_clicks)
    decimal_marks = {each.decimal for each, role in roles.items() if role in ("number", "target")}
    args = "    header: false\n" * isinstance(target.key, int) + '    decimal: ","\n' * (
        "," in decimal_marks
    )
    args += "    slots:\n" + "".join(
        f"      {x}: {_flow_yaml(spec)}\n" for x, spec in slots.items()
    )
    return Plan(provider, args, "".join(layers), learning_rate=0.003)


def _regression(target: ColumnProfile) -> str:
    mean, deviation = target.mean_and_deviation()
    return f"""\
  target: {{data: }}
  # The network learns in deviations from the mean, and answers in the column's own units.
  standard: {{fc: hidden, size: 1, act: linear}}
  estimate: {{slope_intercept: standard, slope: {deviation:.6g}, intercept: {mean:.8g}}}
  cost: {{mse_cost: estimate, label: target}}
"""


def tagging_plan(word: int, tag: int, chunks: dict[str, Any] | None) -> Plan:
    args = f"""\
    slots:
      words: {{type: category, column: {word}, lowercase: true, min_count: 2}}
      endings: {{type: category, column: {word}, lowercase: true, suffix: 3, min_count: 2}}
      shapes: {{type: category, column: {word}, shape: true, min_count: 2}}
      tags: {{type: label, column: {tag}}}
"""
    layers = """\
  words: {data: }
  endings: {data: }
  shapes: {data: }
  tags: {data: }
  word_vectors: {embedding: words, size: 48, param_attr: {initial_std: 0.1}}
  ending_vectors: {embedding: endings, size: 24, param_attr: {initial_std: 0.1}}
  shape_vectors: {embedding: shapes, size: 8, param_attr: {initial_std: 0.1}}
  tokens: {concat: [word_vectors, ending_vectors, shape_vectors], layer_attr: {drop_rate: 0.3}}
  context: {bidirectional_lstm: tokens, size: 64, return_seq: true}
  scores: {fc: context, size: tags.size, act: linear}
  cost: {crf: scores, label: tags, param_attr: {name: transitions}}
  decoded: {crf_decoding: scores, size: tags.size, label: tags, param_attr: {name: transitions}}
  error: {sum_evaluator: decoded}
"""
    if chunks:
        scheme = _flow_yaml(chunks)[1:-1]
        layers += f"  chunk_f1: {{chunk_evaluator: decoded, label: tags, {scheme}}}\n"
    return Plan("conll", args, layers, learning_rate=0.005)
