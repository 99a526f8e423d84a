"""`paddlish check`: reports a config's layers, slots, memory and first samples, as data or text."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from paddlish.config.loading import importing_from, load_config
from paddlish.config.overrides import Overrides
from paddlish.data.chunks import Column
from paddlish.data.input_types import type_name
from paddlish.errors import ConfigError, DataError, ResourceError
from paddlish.graph.ir import topological_sort
from paddlish.graph.lowering import Network
from paddlish.graph.model import Evaluator, Layer, Model, Parameter
from paddlish.graph.slots import DataType, InputType
from paddlish.layers.dense.numeric import Standardized
from paddlish.project.leakage import leaking_columns, overlap
from paddlish.providers.features.category import UNKNOWN, Category
from paddlish.providers.features.encoder import FeatureEncoder
from paddlish.providers.features.label import Label
from paddlish.resources import available_memory, format_size
from paddlish.training.dataset import Dataset, open_dataset
from paddlish.training.job import Job
from paddlish.training.logging.progress import Progress
from paddlish.training.memory_estimate import memory_needs, plan_memory
from paddlish.training.options import JobOptions

Report = dict[str, Any]

_TOP_IDS = _LEAKS_SHOWN = 5
_LARGE_NUMBER = 100
_MIN_SAMPLES = 20
"""With fewer samples than this, repeated values cause no warning."""


def check_config(options: JobOptions, samples: int) -> Report:
    random.seed(options.seed)
    np.random.seed(options.seed)
    presets, overrides = options.config_presets, Overrides(options.set)
    config = load_config(
        options.config, options.config_args, presets, overrides=overrides, sizes_only=True
    )
    model = config.model
    specs = {x: y for x, y in {"train": model.train_data, "test": model.test_data}.items() if y}
    if not specs or not model.inputs:
        raise ConfigError("the config names no data for its layers", str(config.path))
    errors: list[str] = []
    warnings: list[str] = []
    data, chunks, targets = {}, {}, _targets(model)
    with importing_from(config.folders), ExitStack() as stack:
        datasets: dict[str, Dataset] = {}
        for split, spec in specs.items():
            datasets[split] = dataset = open_dataset(
                spec, config, options, stack, is_train=split == "train"
            )
            try:
                chunks[split] = chunk = dataset.loader.head(
                    dataset.network.slots, options.seed, samples
                )
            except DataError as error:
                errors.append(str(error))
                continue
            reader = config.readers.reader(spec, model.train_data)
            types = dataset.loader.types
            encoders = reader.encoders if reader else {}
            slots = {x: _statistics(chunk.columns[x], types[x], encoders.get(x)) for x in types}
            data[split] = {"samples": len(chunk), "slots": slots}
            for name, stats in slots.items():
                if reader and name not in encoders:
                    continue  # A derived slot, such as the fold, may rightly be constant.
                problems = _slot_warnings(stats, types[name], len(chunk), name in targets)
                if unknown := dataset.loader.unknown_labels.get(name):
                    problems.append(unknown.describe())
                warnings += [f"{split} data, slot {name!r}: {problem}" for problem in problems]
            if split == "train" and (fed := [x for x in targets if x in types]):
                inputs = [x for x in types if x not in targets and (x in encoders or not reader)]
                warnings += _leak_warnings(leaking_columns(chunk, types, encoders, inputs, fed[0]))
        first = next(iter(datasets.values()))
        job = Job(options, config, Progress(), first, datasets.get("test"))
        needs = memory_needs(job)
        try:
            plan_memory(job)
        except ResourceError as error:
            errors.append(str(error))
    if len(chunks) == 2 and (repeated := overlap(chunks["train"], chunks["test"])) > 0.2:
        warnings.append(f"{repeated:.0%} of the test samples are among the training samples")
    if "test" not in specs:
        warnings.append("there is no test data, so nothing will show overfitting")
    sample_bytes = next((x.footprint // len(x) for x in chunks.values() if len(x)), None)
    return {
        "layers": _layers(first.network),
        "parameters": sum(each.size for each in model.parameters.values()),
        "slots": _slots(first.network),
        "memory": {
            "model_bytes": sum(need.upfront for need in needs.values()),
            "model_bytes_at_most": sum(map(sum, needs.values())),
            "bytes_per_sample": sample_bytes,
            "available_bytes": available_memory(),
        },
        "data": data,
        "errors": errors,
        "warnings": warnings,
    }


def _targets(model: Model) -> list[str]:
    """The data layers that costs read and no other layer computes with, labels before weights."""
    read = [x for layer in model.layers if layer.is_cost for x in layer.inputs[1:]]
    read = [x.inputs[0] if isinstance(x, Standardized) else x for x in read]
    computed_with = {
        x
        for layer in model.layers
        if not isinstance(layer, Standardized)
        for x in layer.inputs[: 1 if layer.is_cost or "crf" in layer.function else None]
    }
    return list(dict.fromkeys(x.name for x in read if not x.expand and x not in computed_with))


def _leak_warnings(columns: Sequence[str]) -> list[str]:
    warnings = [
        f"{name} alone predicts the label almost perfectly; "
        "leave it out if it is not known until the label is"
        for name in columns[:_LEAKS_SHOWN]
    ]
    if (more := len(columns) - _LEAKS_SHOWN) > 0:
        warnings.append(f"so do {more:,} more columns")
    return warnings


def _layers(network: Network) -> list[Report]:
    graph = network.graph()
    used = defaultdict[Any, dict[str, list[int]]](dict)
    for node in topological_sort(value.node for value in graph.values.values()):
        for each in (node, *(value.node for value in node.inputs if value)):
            if isinstance(parameter := getattr(each.op, "parameter", None), Parameter):
                used[node.owner][parameter.name] = list(parameter.shape)
    return [
        {
            "name": layer.full_name,
            "type": layer.function.removesuffix("_layer"),
            "size": layer.size,
            "inputs": [each.full_name for each in layer.inputs],
            "parameters": used[layer],
        }
        for layer in network.model.layers
    ]


def _slots(network: Network) -> list[Report]:
    consumers: list[Layer | Evaluator] = [*network.model.layers, *network.model.evaluators]
    return [
        {
            "name": name,
            "type": type_name(slot.type),
            "feeds": [
                consumer.full_name
                for consumer in consumers
                if any(each.name == name and not each.expand for each in consumer.inputs)
            ],
        }
        for name, slot in network.slots.items()
    ]


def _min_mean_max(values: Any) -> Report:
    mean = float(np.mean(values, dtype=np.float64))
    return {"min": values.min().item(), "mean": mean, "max": values.max().item()}


def _statistics(column: Column, input_type: InputType, encoder: FeatureEncoder | None) -> Report:
    stats: Report = {}
    if column.offsets and len(lengths := np.diff(column.offsets[0])):
        stats |= {"length": _min_mean_max(lengths), "empty": float(np.mean(lengths == 0))}
    values = column.values
    if isinstance(encoder, Label):  # The others are reported by name.
        values = values[values < input_type.dim]
    if not values.size:
        return stats
    if input_type.type == DataType.Dense:
        constant = int((values == values[0]).all(axis=0).sum())
        return stats | {"values": _min_mean_max(values), "constant_columns": constant}
    if column.weights is not None:
        stats["values"] = _min_mean_max(column.weights)
    ids, counts = np.unique(values, return_counts=True)
    stats["ids"] = {"min": int(ids[0]), "max": int(ids[-1]), "distinct": len(ids)}
    names = dict(enumerate((encoder and encoder.names) or []))
    top = np.argsort(-counts, kind="stable")[:_TOP_IDS]
    fractions = zip(ids[top].tolist(), (counts[top] / len(values)).tolist(), strict=True)
    stats["commonest"] = {names.get(id, str(id)): fraction for id, fraction in fractions}
    if names.get(0) == UNKNOWN and not input_type.is_sparse:
        stats["unknown"] = float(np.mean(values == 0))
    elif isinstance(encoder, Category) and len(encoder.keys) > 1 and names:
        by_column = values.reshape(-1, len(encoder.keys)).T
        stats["unknown_by_column"] = {
            str(key): share
            for key, ids in zip(encoder.keys, by_column, strict=True)
            if names[ids.min()] == f"{key}={UNKNOWN}"
            and (share := np.mean(ids == ids.min()).item())
        }
    return stats


def _slot_warnings(
    stats: Report, input_type: InputType, samples: int, is_target: bool
) -> list[str]:
    problems = []
    if stats.get("empty", 0) > 0.05 and not (is_target and input_type.is_sparse):
        problems.append(f"{stats['empty']:.0%} of the samples are empty")
    of_columns = {f" of column {x!r}": y for x, y in stats.get("unknown_by_column", {}).items()}
    for which, share in {"": stats.get("unknown", 0), **of_columns}.items():
        if share > 0.3:
            problems.append(f"{share:.0%} of the values{which} are not in the vocabulary")
    values, ids = stats.get("values"), stats.get("ids")
    if values and not is_target and (largest := max(-values["min"], values["max"])) > _LARGE_NUMBER:
        problems.append(f"numbers reach {largest:g}; they train better scaled to about 1")
    if ids and ids["max"] >= input_type.dim:
        problems.append(f"ids reach {ids['max']}, but the type declares 0 to {input_type.dim - 1}")
    if samples >= _MIN_SAMPLES:
        if stats.get("constant_columns") == input_type.dim or (ids and ids["distinct"] == 1):
            problems.append(
                f"the first {samples:,} samples all have one value; is the file sorted?"
            )
        elif ids and (fraction := max(stats["commonest"].values())) > 0.95:
            problems.append(f"one value makes up {fraction:.1%} of all")
    return problems


def as_text(report: Mapping[str, Any]) -> str:
    layers = [
        (
            x["name"],
            x["type"],
            f"{x['size']:,}",
            _format_shapes(x["parameters"]),
            ", ".join(x["inputs"]),
        )
        for x in report["layers"]
    ]
    slots = [(x["name"], x["type"], ", ".join(x["feeds"])) for x in report["slots"]]
    parts = [
        _format_table([("Layer", "Type", "Size", "Parameters", "Inputs"), *layers]),
        _format_table([("Slot", "Type", "Feeds"), *slots]),
        f"Parameters: {report['parameters']:,}\nMemory: {_format_memory(report['memory'])}",
    ]
    for split, data in report["data"].items():
        rows = [(f"  {name}", "; ".join(_format_stats(x))) for name, x in data["slots"].items()]
        parts.append(f"The first {data['samples']:,} {split} samples\n{_format_table(rows)}")
    problems = [f"Error: {x}" for x in report["errors"]]
    problems += [f"Warning: {x}" for x in report["warnings"]]
    return "\n\n".join([*parts, "\n".join(problems) or "No problems found."])


def _format_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _format_shapes(parameters: Mapping[str, list[int]]) -> str:
    return " + ".join(f"{height:,} x {width:,}" for height, width in parameters.values())


def _format_memory(memory: Mapping[str, Any]) -> str:
    least, most = format_size(memory["model_bytes"]), format_size(memory["model_bytes_at_most"])
    text = f"{least} for parameters, gradients and optimizer"
    if most != least:
        text += f", or {most} once every table row is used"
    if memory["bytes_per_sample"]:
        text += f"; {format_size(memory['bytes_per_sample'])} for each sample that is held"
    return f"{text}; {format_size(memory['available_bytes'])} available"


def _format_stats(stats: Mapping[str, Any]) -> Iterator[str]:
    for name in ("length", "values"):
        if summary := stats.get(name):
            yield f"{name} {summary['min']:g} to {summary['max']:g}, mean {summary['mean']:.3g}"
    if ids := stats.get("ids"):
        yield f"ids {ids['min']} to {ids['max']}, {ids['distinct']:,} distinct"
        yield ", ".join(f"{name!r} {fraction:.1%}" for name, fraction in stats["commonest"].items())
    for name in ("empty", "unknown"):
        if stats.get(name):
            yield f"{stats[name]:.1%} {name}"
    if stats.get("constant_columns"):
        yield f"{stats['constant_columns']} constant column(s)"
