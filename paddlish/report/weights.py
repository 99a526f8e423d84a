"""Statistics of each parameter, and a PCA scatter plot of an embedding table."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.parameter_file import Array
from paddlish.export.embeddings import EmbeddingTable
from paddlish.report.markup import Markup, row, shortened, svg, table, tag

_CHUNK, _SAMPLE, _BINS, _BARS_HEIGHT = 1 << 20, 1 << 16, 24, 24
_MAX_ROWS, _MAX_LABELS = 1000, 130
_WIDTH, _HEIGHT, _MARGIN = 1160, 460, 24
_CHAR_WIDTH, _LINE_HEIGHT = 6.6, 13


def statistics(values: Mapping[str, Array]) -> Markup:
    headings = ["Parameter", "Shape", "Mean", "Deviation", "Least", "Greatest", "Spread"]
    return table("parameters", headings, map(_parameter, values, values.values()))


def _parameter(name: str, matrix: Array) -> Markup:
    flat = matrix.ravel()
    mean, low, high = flat.mean(dtype=np.float64), float(flat.min()), float(flat.max())
    chunks = (flat[start : start + _CHUNK] - mean for start in range(0, flat.size, _CHUNK))
    deviation = np.sqrt(sum(np.square(chunk).sum() for chunk in chunks) / flat.size)
    stats = (f"{stat:.3g}" for stat in (mean, deviation, low, high))
    shape = " \N{MULTIPLICATION SIGN} ".join(f"{size:,}" for size in matrix.shape)
    return row("parameter", tag("code", name), shape, *stats, _histogram(flat, low, high))


def _histogram(flat: Array, low: float, high: float) -> Markup:
    sample = flat if flat.size <= _SAMPLE else np.random.default_rng(0).choice(flat, _SAMPLE)
    counts, _ = np.histogram((sample.astype(np.float64) - low) / (high - low or 1), _BINS, (0, 1))
    heights = np.ceil(_BARS_HEIGHT * np.sqrt(counts / counts.max()))
    bars = "".join(f"M{3 * x + 1} {_BARS_HEIGHT}v-{y:.0f}" for x, y in enumerate(heights))
    return svg("bars", "A histogram", 3 * _BINS, _BARS_HEIGHT, tag("path", d=bars))


def principal_components(rows: Array) -> tuple[NDArray[np.float64], float]:
    """Each row's first two principal components, and their explained variance ratio."""
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    left, singular_values, _ = np.linalg.svd(centred, full_matrices=False)
    points = np.zeros((len(rows), 2))
    points[:, : len(singular_values)] = (left * singular_values)[:, :2]
    points *= np.where(points.max(axis=0) < -points.min(axis=0), -1, 1)  # An SVD's signs vary.
    return points, float(np.sum(singular_values[:2] ** 2) / (np.sum(singular_values**2) or 1))


def embedding_plot(table: EmbeddingTable) -> Markup:
    if table.tokens:  # A vocabulary begins with its most frequent tokens.
        ids, which = np.arange(min(len(table.tokens), _MAX_ROWS)), "first"
    else:  # Most rows of a hashed table keep their initial values.
        squared_norms = np.einsum("ij,ij->i", table.values, table.values)
        ids, which = np.argsort(-squared_norms)[:_MAX_ROWS], "longest"
    points, explained = principal_components(table.values[ids])
    ranges = np.ptp(points, axis=0)
    unit = (points - points.min(axis=0)) / np.where(ranges > 1e-9 * ranges[0], ranges, np.inf)
    pixels = _MARGIN + unit * (np.array([_WIDTH, _HEIGHT]) - 2 * _MARGIN)
    tokens = [table.tokens[row] if table.tokens else f"#{row}" for row in ids]

    shades = np.digitize(points[:, 0], points[:, 0].std() * np.array([-1.5, -0.5, 0.5, 1.5]))
    dots = [
        tag(f"circle.s{shade}", tag("title", shortened(token, 80)), cx=x, cy=y, r=2.6)
        for token, shade, (x, y) in zip(tokens, shades, pixels, strict=True)
    ]
    outermost_first = np.argsort(-np.hypot(*points.T))
    labels = _labels([tokens[i] for i in outermost_first], pixels[outermost_first])
    note = (
        f"the {which} {len(ids):,} of {len(table.values):,} rows, on two principal components "
        f"that hold {explained:.0%} of their variance"
    )
    caption = tag("figcaption", tag("code", table.name), tag("small", note))
    return tag("figure.card", caption, svg("words", table.name, _WIDTH, _HEIGHT, *dots, *labels))


def _labels(tokens: list[str], pixels: NDArray[np.float64]) -> list[Markup]:
    """Greedily labels each token that has room above its dot."""
    taken, labels = np.empty((0, 3)), list[Markup]()
    for token, (x, y) in zip((shortened(token, 20) for token in tokens), pixels, strict=True):
        half = _CHAR_WIDTH * len(token) / 2 + 3
        x = min(max(x, half), _WIDTH - half)
        overlaps = (abs(taken[:, 0] - x) < taken[:, 2] + half) & (
            abs(taken[:, 1] - y) < _LINE_HEIGHT
        )
        if len(labels) < _MAX_LABELS and not overlaps.any():
            taken = np.vstack([taken, [x, y, half]])
            labels.append(tag("text", token, x=x, y=y - 6))
    return labels
