"""An evaluation's tables, its confusion matrix, and its ROC and calibration curves."""

from collections.abc import Iterator, Sequence
from typing import Any

from paddlish.inference.evaluation.result import Evaluation, Table, cell
from paddlish.report.markup import Markup, row, shortened, svg, table, tag

_LEFT, _TOP, _SIDE = 56, 10, 300
_TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1)
_MAX_LABEL = 18
_LETTER_WIDTH = 7
_MIN_CELL, _MAX_CELL, _MATRIX_SIDE = 14, 72, 320
_CELL_FOR_COUNT = 26
"""A smaller cell shows its count only when pointed at."""


def sections(result: Evaluation, subject: str) -> Iterator[Markup]:
    if "outputs" in result:
        for name, each in result["outputs"].items():
            yield from sections(each, f"{name} of {subject}")
        return
    yield tag("h2", "Evaluation", tag("small", f"{subject}: {result.summary}"))
    yield from (tag("p.warning", text) for text in result["warnings"])
    cards = [_table(result.metrics_table())]
    if result.get("classes"):
        cards.append(_table(result.classes_table()))
    if matrix := result.get("confusion_matrix"):
        cards.append(_confusion_matrix(list(map(str, matrix["labels"])), matrix["counts"]))
    if result.get("roc_curves"):
        cards.append(_roc(result["roc_curves"]))
    if result.get("calibration_curve"):
        cards.append(_calibration(result["calibration_curve"]))
    yield tag("div.charts", *cards)


def _table(rows: Table) -> Markup:
    return tag("div.card", table("figures", rows[0], (row("figure", *x) for x in rows[1:])))


def _figure(title: str, note: str, *parts: Markup) -> Markup:
    return tag("figure.card", tag("figcaption", title, tag("small", note)), *parts)


def _confusion_matrix(labels: list[str], counts: list[list[int]]) -> Markup:
    names = [shortened(label, _MAX_LABEL) for label in labels]
    margin = _LETTER_WIDTH * max(map(len, names)) + 12
    size = min(max(_MATRIX_SIDE / len(labels), _MIN_CELL), _MAX_CELL)
    parts = []
    for i, (name, counts_of_label) in enumerate(zip(names, counts, strict=True)):
        top = margin + i * size
        middle = top + size / 2 + 4
        parts.append(tag("text.tick", name, x=margin - 8, y=middle, text_anchor="end"))
        turned = f"translate({middle:.1f} {margin - 8}) rotate(-90)"
        parts.append(tag("text.tick.column", name, transform=turned))
        for j, count in enumerate(counts_of_label):
            if not count:
                continue
            left, share = margin + j * size, count / sum(counts_of_label)
            title = tag("title", f"true {labels[i]}, predicted {labels[j]}: {count:,}")
            box = {"x": left, "y": top, "width": size, "height": size}
            style = "c0" if i == j else "c1"
            parts.append(tag(f"rect.{style}", title, **box, opacity=f"{0.08 + 0.6 * share:.2f}"))
            if size >= max(_CELL_FOR_COUNT, _LETTER_WIDTH * len(str(count))):
                parts.append(tag("text.count", str(count), x=left + size / 2, y=middle))
    side = size * len(labels)
    parts.append(tag("rect.grid", x=margin, y=margin, width=side, height=side))
    drawing = svg("chart.matrix", "Confusion matrix", margin + side + 1, margin + side + 1, *parts)
    return _figure("Confusion matrix", "rows are true, and columns predicted", drawing)


def _roc(curves: list[dict[str, Any]]) -> Markup:
    lines, keys = [], []
    for number, curve in enumerate(curves):
        name = str(curve["label"])
        lines.append(tag(f"g.run.c{number}", _line(curve["points"], name)))
        keys.append(tag(f"b.key.c{number}", shortened(name, _MAX_LABEL)))
    drawing = _unit_square("ROC", "false positive rate", "true positive rate", lines)
    return _figure("ROC", "each class against the rest", drawing, tag("p.legend", *keys))


def _calibration(bins: list[dict[str, Any]]) -> Markup:
    points = [(each["probability"], each["frequency"]) for each in bins]
    parts = [_line(points, "calibration")]
    for (p, frequency), each in zip(points, bins, strict=True):
        title = f"{each['count']:,} answers at {cell(p)}, of which {frequency:.1%} came true"
        x, y = _to_pixels(p, frequency)
        parts.append(tag("circle", tag("title", title), cx=x, cy=y, r=4))
    lines = [tag("g.c0", *parts)]
    drawing = _unit_square("Calibration", "predicted probability", "share that came true", lines)
    return _figure("Calibration", "true probabilities lie on the diagonal", drawing)


def _to_pixels(x: float, y: float) -> tuple[float, float]:
    return _LEFT + x * _SIDE, _TOP + (1 - y) * _SIDE


def _line(points: Sequence[Sequence[float]], name: str) -> Markup:
    path = " ".join("{:.1f},{:.1f}".format(*_to_pixels(*point)) for point in points)
    return tag("polyline", tag("title", name), points=path)


def _unit_square(title: str, across: str, up: str, lines: list[Markup]) -> Markup:
    right, bottom = _to_pixels(1, 0)
    parts = [tag("line.diagonal", x1=_LEFT, y1=bottom, x2=right, y2=_TOP)]
    for tick in _TICKS:
        x, y = _to_pixels(tick, tick)
        parts.append(tag("line.grid", x1=_LEFT, x2=right, y1=y, y2=y))
        parts.append(tag("text.tick", f"{tick:g}", x=_LEFT - 8, y=y + 4, text_anchor="end"))
        parts.append(tag("text.tick", f"{tick:g}", x=x, y=bottom + 18))
    parts.append(tag("text.tick", across, x=_LEFT + _SIDE / 2, y=bottom + 36))
    parts.append(tag("text.tick", up, transform=f"translate(14 {_TOP + _SIDE // 2}) rotate(-90)"))
    return svg("chart.square", title, right + 12, bottom + 42, *parts, *lines)
