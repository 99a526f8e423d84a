"""Fits one encoder to columns, with no file or format in between."""

import json

import numpy as np

from paddlish.providers.columns import take
from paddlish.providers.strings import Strings


def fitted(cls, *columns, group=10**9, **options):
    """The encoder as it comes back from its saved state. It sees `group` rows at a time."""
    options["column"] = list("abcdefgh"[: len(columns)])
    encoder, count = cls(**options), len(columns[0])
    for start in range(0, count, group):
        rows = range(start, min(start + group, count))
        encoder.partial_fit([encoder.split(take(cells, rows)) for cells in columns])
    state = json.loads(json.dumps(encoder.fitted_state(), allow_nan=False))
    (encoder := cls(**options)).load_state(state)
    return encoder


def encoded(encoder, *columns):
    """The features, once the scanner's text and the fast path have given the same."""
    values = encoder.encode(list(map(encoder.split, columns))).values
    if all(isinstance(cell, str) for cells in columns for cell in cells):
        scanned = [encoder.split(Strings.of(cells)) for cells in columns]
        np.testing.assert_allclose(encoder.encode(scanned).values, values, rtol=1e-6)
    for row in range(min(len(values), 20)):
        try:
            fast = encoder.encode_fast(
                {k: [x[row]] for k, x in zip("abcdefgh", columns, strict=False)}
            )
        except (ValueError, TypeError):
            continue
        np.testing.assert_allclose(fast[0], values[row], rtol=1e-6, atol=1e-7)
    return values
