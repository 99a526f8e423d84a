"""Resume compatibility: a model's description in JSON, and how two descriptions differ."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from paddlish import __version__
from paddlish.checkpoint.fingerprints import code_checksum, fingerprints
from paddlish.checkpoint.io import verify
from paddlish.checkpoint.manifest import MANIFEST, Description, Manifest
from paddlish.config import DESCRIPTION
from paddlish.errors import PaddlishError
from paddlish.graph import Precision
from paddlish.graph.lowering import Network, lower
from paddlish.graph.lr_schedule import Schedule
from paddlish.graph.model import Layer, Model
from paddlish.layers.core.model_builder import LayerOutput

logger = logging.getLogger("paddlish")

_TUNABLE = ("learning_rate", "momentum", "l1_rate", "l2_rate", "clipping_threshold", "round_to")
_FINGERPRINT = "fingerprint"
_OPS = f"{_FINGERPRINT} of the ops in {__version__}"
_USER_CODE = f"{_FINGERPRINT} of the user's code"


class Change(NamedTuple):
    section: str
    key: str
    text: str

    def is_allowed(self, *, mid_pass: bool) -> bool:
        """Whether the saved state and position in the pass stay valid after this change."""
        if self.section in ("pass", "evaluator"):
            return not mid_pass
        return self.section == "schedule" or (self.section == "parameter" and self.key in _TUNABLE)


def describe(
    network: Network, schedule: Schedule, seed: int, prev_batch_state: bool, precision: Precision
) -> Description:
    model, settings = network.model, network.model.settings
    batching = {"batch_size": settings.batch_size, "seed": seed}
    optimizer_code = code_checksum([type(settings.optimizer)])
    description = {
        "input": {
            name: {"type": x.type.type.name, "sequence": x.type.seq_type.name, "dim": x.type.dim}
            for name, x in network.slots.items()
        },
        "layer": _layers(network),
        "parameter": {
            name: {x: getattr(each, x) for x in ("shape", "static", "sparse_update", *_TUNABLE)}
            | ({"sparsity_ratio": each.sparsity} if each.sparsity else {})
            for name, each in model.parameters.items()
        },
        "evaluator": {
            f"{number} {x.name}": {"function": x.function, "inputs": _names(x.inputs)}
            for number, x in enumerate(model.evaluators)
        },
        "model": {"": {"outputs": _names(model.outputs)}},
        "optimizer": {"": settings.optimizer.saved() | _user_code(optimizer_code)},
        "ModelAverage": {"": asdict(settings.averaging)} if settings.averaging else {},
        "schedule": {"": asdict(schedule)},
        "pass": {"": batching | {"prev_batch_state": prev_batch_state, "precision": precision}},
    }
    return json.loads(json.dumps(description))  # type: ignore[no-any-return]


def saved_description(folder: str, manifest: Manifest, current: Description) -> Description:
    """A checkpoint's description, in a form that can be compared with `current`.

    The version that saved it may have lowered a layer to other ops. So unless the fingerprints
    already agree, they are taken from what this version makes of its `model.yaml`. One that records
    no precision was trained in float32.
    """
    saved = manifest.model | {"pass": {"": {"precision": "float32"} | manifest.model["pass"][""]}}
    stored, now = saved["layer"], current["layer"]
    in_doubt = {x for x in stored if x in now and stored[x].get(_OPS) != now[x].get(_OPS)}
    if not in_doubt:
        return saved
    layers = {name: dict(entry) for name, entry in stored.items()}
    for name, (layer, ops) in _lowered_again(folder, manifest).items():
        if name in in_doubt and not (_is_plugins(layer) and _OPS in stored[name]):
            layers[name][_OPS] = ops
    return saved | {"layer": layers}


def _lowered_again(folder: str, manifest: Manifest) -> dict[str, tuple[Layer, int]]:
    from paddlish.config.description import read_description  # Most runs need not wait for PyYAML.

    if DESCRIPTION not in manifest.files:
        return {}
    try:
        verify(Path(folder, DESCRIPTION), manifest.files[DESCRIPTION])
        model, types = read_description(folder)
        found = fingerprints(lower(model, types))
    except PaddlishError as error:  # It may need a class that only the config defines.
        logger.info("The config is compared with %s alone: %s", Path(folder, MANIFEST), error)
        return {}
    return {name: (x, found[x].ops) for name, x in _by_name(model).items() if x in found}


def _is_plugins(layer: Layer) -> bool:
    """Whether a user's function made it. That may have been edited since the model was saved."""
    return isinstance(layer, LayerOutput) and bool(
        layer.builder_call and layer.builder_call.callers
    )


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
    found, described = fingerprints(network), dict[str, dict[str, Any]]()
    for name, layer in _by_name(network.model).items():
        described[name] = {
            "function": layer.function,
            "size": layer.size,
            "inputs": _names(layer.inputs),
            "activation": layer.activation.name if isinstance(layer, LayerOutput) else "linear",
        }
        if fingerprint := found.get(layer):  # It has none if its data layer is not fed.
            described[name] |= {_OPS: fingerprint.ops} | _user_code(fingerprint.user_code)
    return described


def _user_code(checksum: int | None) -> dict[str, int]:
    return {} if checksum is None else {_USER_CODE: checksum}


def _by_name(model: Model) -> dict[str, Layer]:
    layers: dict[str, Layer] = {}
    for layer in model.layers:
        name = layer.full_name
        while name in layers:  # A recurrent group's internal layers reuse their targets' names.
            name += "+"
        layers[name] = layer
    return layers


def _names(layers: list[Layer]) -> list[str]:
    return [layer.full_name for layer in layers]
