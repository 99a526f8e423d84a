"""Resume compatibility: a model's description in JSON, and how two descriptions differ."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paddlish.checkpoint.manifest import Description
from paddlish.graph.ir import Op, topological_sort
from paddlish.graph.lowering import Network
from paddlish.graph.model import Layer, Parameter
from paddlish.kernels.formulas import ElementwiseFormula
from paddlish.layers.core.model_builder import LayerOutput

_TUNABLE = ("learning_rate", "momentum", "l1_rate", "l2_rate", "clipping_threshold")
_FINGERPRINT = "fingerprint"


class Change(NamedTuple):
    section: str
    key: str
    text: str

    def is_allowed(self, *, mid_pass: bool) -> bool:
        """Whether the saved state and position in the pass stay valid after this change."""
        if self.section in ("pass", "evaluator"):
            return not mid_pass
        return self.section == "schedule" or (self.section == "parameter" and self.key in _TUNABLE)


def describe(network: Network, seed: int, prev_batch_state: bool) -> Description:
    model, settings = network.model, network.model.settings
    batching = {"batch_size": settings.batch_size, "seed": seed}
    description = {
        "input": {
            name: {"type": x.type.type.name, "sequence": x.type.seq_type.name, "dim": x.type.dim}
            for name, x in network.slots.items()
        },
        "layer": _layers(network),
        "parameter": {
            name: {x: getattr(each, x) for x in ("shape", "static", "sparse_update", *_TUNABLE)}
            for name, each in model.parameters.items()
        },
        "evaluator": {
            f"{number} {x.name}": {"function": x.function, "inputs": _names(x.inputs)}
            for number, x in enumerate(model.evaluators)
        },
        "model": {"": {"outputs": _names(model.outputs)}},
        "optimizer": {"": settings.optimizer.saved()},
        "ModelAverage": {"": asdict(settings.averaging)} if settings.averaging else {},
        "schedule": {"": asdict(settings.schedule)},
        "pass": {"": batching | {"prev_batch_state": prev_batch_state}},
    }
    return json.loads(json.dumps(description))  # type: ignore[no-any-return]


def with_seeding(description: Description, data_workers: int) -> Description:
    """Record how the global RNGs are seeded, for a provider that uses them: workers change it."""
    seeding = "by entry (--data_workers)" if data_workers else "by pass (no --data_workers)"
    entries = description["pass"][""] | {"the seeding of the provider's random numbers": seeding}
    return description | {"pass": {"": entries}}


def changes(saved: Description, current: Description) -> Iterator[Change]:
    """Sections and keys that only one side has are skipped, as versions may differ in them."""
    for section in (section for section in current if section in saved):
        before, now = saved[section], current[section]
        for name in before | now:
            subject = f"{section} '{name}'" if name else f"the {section}"
            if name in before and name in now:
                yield from _changed_keys(section, subject, before[name], now[name])
            else:
                yield Change(section, "", f"{subject} is {'new' if name in now else 'gone'}")


def _changed_keys(
    section: str, subject: str, before: dict[str, Any], now: dict[str, Any]
) -> Iterator[Change]:
    keys = [key for key in now if before.get(key, now[key]) != now[key]]
    plain = [key for key in keys if not key.startswith(_FINGERPRINT)]
    for key in plain:
        yield Change(section, key, f"{subject}: {key} was {before[key]}, and is now {now[key]}")
    if keys and not plain:
        yield Change(section, keys[0], f"{subject} computes something else")


def _layers(network: Network) -> dict[str, dict[str, Any]]:
    signatures = defaultdict(list)
    for node in topological_sort(value.node for value in network.graph().values.values()):
        signatures[node.owner].append(_op_signature(node.op))
    described: dict[str, dict[str, Any]] = {}
    for layer in network.model.layers:
        name = layer.full_name
        while name in described:  # A recurrent group's internal layers reuse their targets' names.
            name += "+"
        described[name] = {
            "function": layer.function,
            "size": layer.size,
            "inputs": _names(layer.inputs),
            "activation": layer.activation.name if isinstance(layer, LayerOutput) else "linear",
            _fingerprint_key(): zlib.crc32(repr(sorted(signatures[layer])).encode()),
        }
    return described


def _names(layers: list[Layer]) -> list[str]:
    return [layer.full_name for layer in layers]


def _op_signature(op: Op) -> str:
    """An op's type and fields. They reveal layer arguments such as pooling type or dropout rate."""
    return repr([type(op).__name__, *(_plain(getattr(op, field.name)) for field in fields(op))])


def _plain(value: object) -> object:
    match value:
        case int() | float() | str():
            return value
        case tuple():
            return list(map(_plain, value))
        case ElementwiseFormula():
            return [value.name, *(value.constants or ())]
        case Parameter():
            return value.name
        case np.ndarray():
            return zlib.crc32(value.tobytes())
    return None


@cache
def _fingerprint_key() -> str:
    """Another version may lower a layer to other ops, so the key has a hash of that code."""
    package, code = Path(__file__).parents[1], zlib.crc32(Path(__file__).read_bytes())
    for path in sorted([*package.glob("graph/**/*.py"), *package.glob("layers/**/*.py")]):
        code = zlib.crc32(path.read_bytes(), code)
    return f"{_FINGERPRINT} {code:08x}"
