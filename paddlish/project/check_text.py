"""The report of `paddlish check`, for a person."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from paddlish.resources import show_size


def as_text(report: Mapping[str, Any]) -> str:
    layers = [
        (x["name"], x["type"], f"{x['size']:,}", _shapes(x["parameters"]), ", ".join(x["inputs"]))
        for x in report["layers"]
    ]
    slots = [(x["name"], x["type"], ", ".join(x["feeds"])) for x in report["slots"]]
    parts = [
        _table([("Layer", "Type", "Size", "Parameters", "Inputs"), *layers]),
        _table([("Slot", "Type", "Feeds"), *slots]),
        f"Parameters: {report['parameters']:,}\nMemory: {_memory(report['memory'])}",
    ]
    for side, data in report["data"].items():
        rows = [(f"  {name}", "; ".join(_figures(x))) for name, x in data["slots"].items()]
        parts.append(f"The first {data['samples']:,} {side} samples\n{_table(rows)}")
    problems = [f"Error: {x}" for x in report["errors"]]
    problems += [f"Warning: {x}" for x in report["warnings"]]
    return "\n\n".join([*parts, "\n".join(problems) or "No problems found."])


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _shapes(parameters: Mapping[str, list[int]]) -> str:
    return " + ".join(f"{height:,} x {width:,}" for height, width in parameters.values())


def _memory(memory: Mapping[str, Any]) -> str:
    least, most = show_size(memory["model_bytes"]), show_size(memory["model_bytes_at_most"])
    text = f"{least} for parameters, gradients and optimizer"
    if most != least:
        text += f", or {most} once every table row is used"
    if memory["bytes_per_sample"]:
        text += f"; {show_size(memory['bytes_per_sample'])} for each sample that is held"
    return f"{text}; {show_size(memory['available_bytes'])} available"


def _figures(figures: Mapping[str, Any]) -> Iterator[str]:
    for name in ("length", "values"):
        if spread := figures.get(name):
            yield f"{name} {spread['min']:g} to {spread['max']:g}, mean {spread['mean']:.3g}"
    if ids := figures.get("ids"):
        yield f"ids {ids['min']} to {ids['max']}, {ids['distinct']:,} distinct"
        yield ", ".join(f"{name!r} {share:.1%}" for name, share in figures["commonest"].items())
    for name in ("empty", "unknown"):
        if figures.get(name):
            yield f"{figures[name]:.1%} {name}"
    if figures.get("constant_columns"):
        yield f"{figures['constant_columns']} constant column(s)"
