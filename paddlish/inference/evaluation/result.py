"""The result of an evaluation: plain data, which prints as tables."""

from collections.abc import Iterator, Sequence
from typing import Any

from paddlish.inference.formatting import tsv_label

_MAX_CLASS_ROWS = 50
_MAX_PRINTED_MATRIX = 20
_MAX_CELL, _MAX_INPUT = 60, 200

Table = list[list[str]]
"""The headings, and then the rows."""


class Evaluation(dict[str, Any]):
    """What `paddlish evaluate --json` writes. `print` shows what the command shows without it."""

    def __str__(self) -> str:
        return "\n\n".join(self._sections())

    @property
    def summary(self) -> str:
        return f"{self['samples']:,} samples; the baseline {self['baseline_model']}"

    def metrics_table(self) -> Table:
        rows = [["metric", "model", "95% interval", "baseline"]]
        for name, value in self["metrics"].items():
            interval = " to ".join(map(cell, self["intervals"][name]))
            rows.append([name, cell(value), interval, cell(self["baseline"].get(name))])
        return rows

    def classes_table(self) -> Table:
        """Of many classes, it has the commonest."""
        classes = self["classes"]
        if len(classes) > _MAX_CLASS_ROWS:
            classes = sorted(classes, key=lambda row: -row["support"])[:_MAX_CLASS_ROWS]
        return _of_records(classes)

    def _sections(self) -> Iterator[str]:
        if "outputs" in self:
            yield from (f"Output {name!r}\n{each}" for name, each in self["outputs"].items())
            return
        yield f"{self['task'].capitalize()} on {self.summary}."
        yield _aligned(self.metrics_table())
        if self.get("classes"):
            table = self.classes_table()
            left_out = len(self["classes"]) + 1 - len(table)
            yield _aligned(table) + f"\nand {left_out:,} more, in --json" * bool(left_out)
        matrix = self.get("confusion_matrix")
        if matrix and len(matrix["labels"]) <= _MAX_PRINTED_MATRIX:
            names = list(map(cell, matrix["labels"]))
            rows = [[x, *map(cell, row)] for x, row in zip(names, matrix["counts"], strict=True)]
            yield _aligned([["true \\ predicted", *names], *rows])
        if self.get("worst"):
            yield "The worst samples\n" + _aligned(_of_records(self["worst"]))
        if self.get("importance"):
            title = f"The rise in {self['loss']} when a column is shuffled"
            yield f"{title}\n" + _aligned(_of_records(self["importance"]))
        if self["warnings"]:
            yield "\n".join(self["warnings"])


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:#.4g}".rstrip(".")
    if value is None or isinstance(value, int):
        return "" if value is None else str(value)
    limit = _MAX_INPUT if isinstance(value, dict) else _MAX_CELL
    text = tsv_label(_plain(value)[: limit + 1])
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{key}={_plain(item)}" for key, item in value.items())
        return _plain(*value.values()) if len(value) == 1 else ", ".join(pairs)
    if isinstance(value, list):
        return " ".join(map(_plain, value))
    return f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)


def _of_records(records: Sequence[dict[str, Any]]) -> Table:
    keys = list(dict.fromkeys(key for record in records for key in record))
    return [keys, *([cell(record.get(key)) for key in keys] for record in records)]


def _aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
