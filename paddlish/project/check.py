"""`paddlish check`: a config's layers, slots, memory and first samples, as plain data."""

import random
from collections import defaultdict
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import numpy as np

from paddlish.config.loading import importing_from, load_config
from paddlish.data.chunks import Table
from paddlish.data.input_types import type_name
from paddlish.data.packed import Column
from paddlish.errors import ConfigError, DataError, ResourceError
from paddlish.graph.ir import walk
from paddlish.graph.lowering import Network
from paddlish.graph.model import Evaluator, Layer, Parameter
from paddlish.graph.slots import DataType, InputType
from paddlish.providers.features.vocabulary import UNKNOWN
from paddlish.providers.reader import Reader
from paddlish.resources import available_memory
from paddlish.training.jobs.context import Feed, Job
from paddlish.training.jobs.running import open_feed
from paddlish.training.logging.progress import Progress
from paddlish.training.memory_estimate import memory_needs, plan_memory
from paddlish.training.options import JobOptions

Report = dict[str, Any]

_COMMONEST = 5
_LARGE_NUMBER = 100
_ENOUGH = 20
"""Fewer samples than this show no pattern."""


def check_config(options: JobOptions, samples: int) -> Report:
    random.seed(options.seed)
    np.random.seed(options.seed)
    config = load_config(options.config, options.config_args, options.config_presets)
    model = config.model
    specs = {x: y for x, y in {"train": model.train_data, "test": model.test_data}.items() if y}
    if not specs or not model.inputs:
        raise ConfigError("the config names no data for its layers", str(config.path))
    errors: list[str] = []
    warnings: list[str] = []
    data, tables = {}, {}
    with importing_from(config.folders), ExitStack() as stack:
        feeds: dict[str, Feed] = {}
        for side, spec in specs.items():
            feeds[side] = feed = open_feed(spec, config, options, stack, is_train=side == "train")
            try:
                tables[side] = table = feed.source.head(feed.network.slots, options.seed, samples)
            except DataError as error:
                errors.append(str(error))
                continue
            reader = config.readers.reader(spec, model.train_data)
            types = feed.source.types
            slots = {x: _statistics(table.columns[x], types[x], reader, x) for x in types}
            data[side] = {"samples": len(table), "slots": slots}
            for name, figures in slots.items():
                doubts = _doubts(figures, types[name], len(table))
                warnings += [f"{side} data, slot {name!r}: {doubt}" for doubt in doubts]
        first = next(iter(feeds.values()))
        job = Job(options, config, Progress(), first, feeds.get("test"))
        needs = memory_needs(job)
        try:
            plan_memory(job)
        except ResourceError as error:
            errors.append(str(error))
    if len(tables) == 2 and (shared := _shared(tables["train"], tables["test"])) > 0.2:
        warnings.append(f"{shared:.0%} of the test samples are among the training samples")
    if "test" not in specs:
        warnings.append("there is no test data, so nothing will show overfitting")
    sample_bytes = next((x.footprint // len(x) for x in tables.values() if len(x)), None)
    return {
        "layers": _layers(first.network),
        "parameters": sum(each.size for each in model.parameters.values()),
        "slots": _slots(first.network),
        "memory": {
            "model_bytes": sum(need.at_once for need in needs.values()),
            "model_bytes_at_most": sum(map(sum, needs.values())),
            "bytes_per_sample": sample_bytes,
            "available_bytes": available_memory(),
        },
        "data": data,
        "errors": errors,
        "warnings": warnings,
    }


def _layers(network: Network) -> list[Report]:
    graph = network.graph()
    used = defaultdict[Any, dict[str, list[int]]](dict)
    for node in walk(value.node for value in graph.values.values()):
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
    users: list[Layer | Evaluator] = [*network.model.layers, *network.model.evaluators]
    return [
        {
            "name": name,
            "type": type_name(slot.type),
            "feeds": [
                user.full_name
                for user in users
                if any(each.name == name and not each.expand for each in user.inputs)
            ],
        }
        for name, slot in network.slots.items()
    ]


def _spread(values: Any) -> Report:
    mean = float(np.mean(values, dtype=np.float64))
    return {"min": values.min().item(), "mean": mean, "max": values.max().item()}


def _statistics(column: Column, kind: InputType, reader: Reader | None, slot: str) -> Report:
    figures: Report = {}
    if column.offsets and len(lengths := np.diff(column.offsets[0])):
        figures |= {"length": _spread(lengths), "empty": float(np.mean(lengths == 0))}
    values = column.values
    if not values.size:
        return figures
    if kind.type == DataType.Dense:
        constant = int((values == values[0]).all(axis=0).sum())
        return figures | {"values": _spread(values), "constant_columns": constant}
    if column.weights is not None:
        figures["values"] = _spread(column.weights)
    ids, counts = np.unique(values, return_counts=True)
    figures["ids"] = {"min": int(ids[0]), "max": int(ids[-1]), "distinct": len(ids)}
    names = dict(enumerate((reader and reader.label_names(slot)) or []))
    top = np.argsort(-counts, kind="stable")[:_COMMONEST]
    shares = zip(ids[top].tolist(), (counts[top] / len(values)).tolist(), strict=True)
    figures["commonest"] = {names.get(id, str(id)): share for id, share in shares}
    if names.get(0) == UNKNOWN and not kind.is_sparse:
        figures["unknown"] = float(np.mean(values == 0))
    return figures


def _doubts(figures: Report, kind: InputType, samples: int) -> list[str]:
    doubts = []
    if figures.get("empty", 0) > 0.05:
        doubts.append(f"{figures['empty']:.0%} of the samples are empty")
    if figures.get("unknown", 0) > 0.3:
        doubts.append(f"{figures['unknown']:.0%} of the values are not in the vocabulary")
    values, ids = figures.get("values"), figures.get("ids")
    if values and (largest := max(-values["min"], values["max"])) > _LARGE_NUMBER:
        doubts.append(
            f"numbers reach {largest:g}; as an input, they train better scaled to about 1"
        )
    if ids and ids["max"] >= kind.dim:
        doubts.append(f"ids reach {ids['max']}, but the type declares 0 to {kind.dim - 1}")
    if samples >= _ENOUGH:
        if figures.get("constant_columns") == kind.dim or (ids and ids["distinct"] == 1):
            doubts.append(f"the first {samples:,} samples all have one value; is the file sorted?")
        elif ids and (share := max(figures["commonest"].values())) > 0.95:
            doubts.append(f"one value makes up {share:.1%} of all")
    return doubts


def _shared(train: Table, test: Table) -> float:
    """The share of test samples that repeat one for training, beyond what small data explains."""
    known, tested = _fingerprints(train), _fingerprints(test)
    distinct = set(known)
    if not tested or len(distinct) < 0.9 * len(known):
        return 0
    return sum(each in distinct for each in tested) / len(tested)


def _fingerprints(table: Table) -> list[int]:
    by_slot = []
    for column in table.columns.values():
        bounds = np.arange(len(table) + 1)
        for level in column.offsets:
            bounds = level[bounds]
        arrays = [each for each in (column.values, column.weights) if each is not None]
        by_slot += [[hash(x[a:b].tobytes()) for a, b in pairwise(bounds.tolist())] for x in arrays]
    return list(map(hash, zip(*by_slot, strict=True)))
