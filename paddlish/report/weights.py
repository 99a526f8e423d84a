"""A model's values: statistics of each parameter, and a map of an embedding table."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.parameter_file import Array
from paddlish.export.embeddings import Table
from paddlish.report.markup import Markup, row, shortened, svg, table, tag

_CHUNK, _SAMPLE, _BINS, _BARS_HEIGHT = 1 << 20, 1 << 16, 24, 24
_MOST_ROWS, _MOST_LABELS = 1000, 130
_WIDTH, _HEIGHT, _MARGIN = 1160, 460, 24
_LETTER, _LINE = 6.6, 13


def statistics(values: Mapping[str, Array]) -> Markup:
    headings = ["Parameter", "Shape", "Mean", "Deviation", "Least", "Greatest", "Spread"]
    return table("parameters", headings, map(_parameter, values, values.values()))


def _parameter(name: str, matrix: Array) -> Markup:
    flat = matrix.ravel()
    mean, low, high = flat.mean(dtype=np.float64), float(flat.min()), float(flat.max())
    chunks = (flat[start : start + _CHUNK] - mean for start in range(0, flat.size, _CHUNK))
    deviation = np.sqrt(sum(np.square(chunk).sum() for chunk in chunks) / flat.size)
    figures = (f"{figure:.3g}" for figure in (mean, deviation, low, high))
    shape = " \N{MULTIPLICATION SIGN} ".join(f"{size:,}" for size in matrix.shape)
    return row("parameter", tag("code", name), shape, *figures, _histogram(flat, low, high))


def _histogram(flat: Array, low: float, high: float) -> Markup:
    sample = flat if flat.size <= _SAMPLE else np.random.default_rng(0).choice(flat, _SAMPLE)
    counts, _ = np.histogram((sample.astype(np.float64) - low) / (high - low or 1), _BINS, (0, 1))
    heights = np.ceil(_BARS_HEIGHT * np.sqrt(counts / counts.max()))
    bars = "".join(f"M{3 * x + 1} {_BARS_HEIGHT}v-{y:.0f}" for x, y in enumerate(heights))
    return svg("bars", "A histogram", 3 * _BINS, _BARS_HEIGHT, tag("path", d=bars))


def principal_components(rows: Array) -> tuple[NDArray[np.float64], float]:
    """Each row along the first two, and the share of the variance that those hold."""
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    points = np.zeros((len(rows), 2))
    points[:, : len(sizes)] = (left * sizes)[:, :2]
    points *= np.where(points.max(axis=0) < -points.min(axis=0), -1, 1)  # An SVD's signs vary.
    return points, float(np.sum(sizes[:2] ** 2) / (np.sum(sizes**2) or 1))


def word_map(table: Table) -> Markup:
    if table.words:  # A vocabulary begins with its commonest words.
        ids, which = np.arange(min(len(table.words), _MOST_ROWS)), "first"
    else:  # Most rows of a hashed table are as they began.
        lengths = np.einsum("ij,ij->i", table.values, table.values)
        ids, which = np.argsort(-lengths)[:_MOST_ROWS], "longest"
    points, share = principal_components(table.values[ids])
    spans = np.ptp(points, axis=0)
    unit = (points - points.min(axis=0)) / np.where(spans > 1e-9 * spans[0], spans, np.inf)
    placed = _MARGIN + unit * (np.array([_WIDTH, _HEIGHT]) - 2 * _MARGIN)
    words = [table.words[row] if table.words else f"#{row}" for row in ids]

    shades = np.digitize(points[:, 0], points[:, 0].std() * np.array([-1.5, -0.5, 0.5, 1.5]))
    dots = [
        tag(f"circle.s{shade}", tag("title", shortened(word, 80)), cx=x, cy=y, r=2.6)
        for word, shade, (x, y) in zip(words, shades, placed, strict=True)
    ]
    outermost_first = np.argsort(-np.hypot(*points.T))
    labels = _labels([words[i] for i in outermost_first], placed[outermost_first])
    note = (
        f"the {which} {len(ids):,} of {len(table.values):,} rows, on two principal components "
        f"that hold {share:.0%} of their variance"
    )
    caption = tag("figcaption", tag("code", table.name), tag("small", note))
    return tag("figure.card", caption, svg("words", table.name, _WIDTH, _HEIGHT, *dots, *labels))


def _labels(words: list[str], placed: NDArray[np.float64]) -> list[Markup]:
    """Each word that has room above its dot, in turn."""
    taken, labels = np.empty((0, 3)), list[Markup]()
    for word, (x, y) in zip((shortened(word, 20) for word in words), placed, strict=True):
        half = _LETTER * len(word) / 2 + 3
        x = min(max(x, half), _WIDTH - half)
        overlaps = (abs(taken[:, 0] - x) < taken[:, 2] + half) & (abs(taken[:, 1] - y) < _LINE)
        if len(labels) < _MOST_LABELS and not overlaps.any():
            taken = np.vstack([taken, [x, y, half]])
            labels.append(tag("text", word, x=x, y=y - 6))
    return labels
