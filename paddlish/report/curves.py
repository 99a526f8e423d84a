"""Learning curves: a chart for each metric, and a summary table of the runs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.metrics_file import metrics_in, read_records
from paddlish.report.markup import Markup, row, svg, table, tag

Points = NDArray[np.float64]
"""Rows of x and y."""

_COLOURS = 8
_MAX_POINTS, _MAX_MARKERS = 120, 40
_WIDTH, _HEIGHT = 560, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 548, 10, 252
_LOG_SCALE_RATIO = 100
"""The ratio of the largest value to the least, above which a chart has a log scale."""


class Run:
    def __init__(self, name: str, number: int, path: Path) -> None:
        self.name, self.style = name, f"run.c{number % _COLOURS}"
        self.lengths: dict[int, int] = {}
        """The batches of each pass that has ended."""
        self.step, self.seconds = 0, 0.0
        self._rows: dict[tuple[str, str], list[tuple[float, ...]]] = defaultdict(list)
        began = None
        for record in (record for record, _ in read_records(path) if record):
            position = record["pass_id"], record["batch"], record["step"]
            for metric, value in metrics_in(record).items():
                self._rows[metric, record["kind"]].append((*position, value))
            if record["kind"] == "pass":
                self.lengths[record["pass_id"]] = max(1, record["batch"])
            began = began or record["time"]
            self.step, self.seconds = record["step"], record["time"] - began

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(metric for metric, _ in self._rows))

    def points(self, metric: str, kind: str, by_pass: bool = False) -> Points:
        passes, batches, steps, values = np.reshape(self._rows.get((metric, kind), []), (-1, 4)).T
        if by_pass:  # A pass that is under way is taken to be as long as the one before.
            lengths = np.interp(passes, list(self.lengths), list(self.lengths.values()))
            steps = passes + np.minimum(batches / lengths, 1)
        return np.column_stack([steps, values])

    def training(self, metric: str, by_pass: bool) -> Points:
        return max((self.points(metric, kind, by_pass) for kind in ("pass", "batch")), key=len)


def summary(runs: Sequence[Run]) -> Markup:
    """Each run at its test with the least cost, or at its last pass if no run has a test."""
    is_tested = any(len(run.points("cost", "test")) for run in runs)
    metrics, rows = _metric_names(runs), []
    for run in runs:
        kind = "test" if is_tested else "pass"
        costs = run.points("cost", kind)
        step = costs[costs[:, 1].argmin() if is_tested else -1, 0] if len(costs) else None
        values = [dict(run.points(metric, kind).tolist()).get(step) for metric in metrics]
        fields = [
            f"{len(run.lengths):,}",
            f"{run.step:,}",
            str(timedelta(seconds=round(run.seconds))),
            "" if step is None else f"{step:,.0f}",
            *("" if value is None else f"{value:.4g}" for value in values),
        ]
        rows.append(row(run.style, tag("b.key", run.name), *fields))
    when = "Least test cost at batch" if is_tested else "Last full pass at batch"
    return table("runs", ["Run", "Passes", "Batches", "Time", when, *metrics], rows)


def charts(runs: Sequence[Run]) -> list[Markup]:
    by_pass = all(run.lengths for run in runs)
    return [_chart(metric, runs, by_pass) for metric in _metric_names(runs)]


def _metric_names(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(metric for run in runs for metric in run.metrics))


def _downsample(points: Points) -> Points:
    """The means of equal-sized groups of consecutive points."""
    if len(points) <= _MAX_POINTS:
        return points
    return np.array([part.mean(axis=0) for part in np.array_split(points, _MAX_POINTS)])


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers, from at most `low` to at least `high`."""
    if high - low <= 1e-6 * max(abs(low), abs(high), 1e-30):
        low, high = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10
    power = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(power * x for x in (1, 2, 5, 10, 20) if (high - low) / (power * x) <= 6)
    return [step * x for x in range(math.floor(low / step), math.ceil(high / step) + 1)]


class _Axes:
    def __init__(self, points: Points) -> None:
        low, high = float(points[:, 1].min()), float(points[:, 1].max())
        self.is_log = 0 < _LOG_SCALE_RATIO * low < high
        self._last = max(points[:, 0].max(), 1)
        self._xs = [x for x in _ticks(0, self._last) if x <= self._last]
        if self.is_log:
            first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
            step = math.ceil((last - first) / 6)
            self._ys = [float(y) for y in range(first, last + step, step)]
        else:
            self._ys = _ticks(low, high)

    def to_pixels(self, points: Points) -> list[list[float]]:
        x, y = points.T
        pixels = np.column_stack([self._to_x(x), self._to_y(np.log10(y) if self.is_log else y)])
        return pixels.tolist()  # type: ignore[no-any-return]

    def _to_x(self, x: Points | list[float]) -> Points:
        return np.interp(x, [0, self._last], [_LEFT, _RIGHT])

    def _to_y(self, y: Points | list[float]) -> Points:
        return np.interp(y, [self._ys[0], self._ys[-1]], [_BOTTOM, _TOP])

    def render(self) -> list[Markup]:
        parts = []
        for value, y in zip(self._ys, self._to_y(self._ys), strict=True):
            label = f"1e{value:.0f}" if self.is_log else f"{value:.5g}"
            parts.append(tag("line.grid", x1=_LEFT, x2=_RIGHT, y1=y, y2=y))
            parts.append(tag("text.tick", label, x=_LEFT - 8, y=y + 4, text_anchor="end"))
        for value, x in zip(self._xs, self._to_x(self._xs), strict=True):
            parts.append(tag("text.tick", f"{value:,.10g}", x=x, y=_BOTTOM + 20))
        return parts


def _chart(metric: str, runs: Sequence[Run], by_pass: bool) -> Markup:
    unit = "passes" if by_pass else "batches"
    pairs = [
        (
            _downsample(run.training(metric, by_pass)),
            _downsample(run.points(metric, "test", by_pass)),
        )
        for run in runs
    ]
    axes = _Axes(np.concatenate([points for pair in pairs for points in pair]))
    parts = axes.render()
    for run, (training, tests) in zip(runs, pairs, strict=True):
        style = "faint" if len(tests) else "firm"
        lines = _line(axes, training, style, f"{run.name}, training", unit)
        lines += _line(axes, tests, "firm", f"{run.name}, test", unit)
        parts.append(tag(f"g.{run.style}", *lines))
    caption = tag("figcaption", metric, tag("small", f"by {unit}" + ", log scale" * axes.is_log))
    return tag("figure.card", caption, svg("chart", metric, _WIDTH, _HEIGHT, *parts))


def _line(axes: _Axes, points: Points, style: str, name: str, unit: str) -> list[Markup]:
    if not len(points):
        return []
    pixels = axes.to_pixels(points)
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)
    parts = [tag(f"polyline.{style}", tag("title", name), points=path)]
    if len(points) <= (_MAX_MARKERS if style == "firm" else 1):
        for (x, y), (at, value) in zip(pixels, points, strict=True):
            title = tag("title", f"{name}: {value:.5g} after {at:,.7g} {unit}")
            parts.append(tag(f"circle.{style}", title, cx=x, cy=y, r=3))
    return parts
