"""Parameter initialisation, for a new model or for a parameter that a saved one lacks."""

import numpy as np

from paddlish.checkpoint.shards import GlobalArray, pieces_to_fill
from paddlish.graph.model import Parameter

_CHUNK = 1 << 16  # Small enough to be scaled while still in cache.


def generator_for(seed: int, name: str) -> "np.random.Generator":
    """Keyed by name, so that adding a layer leaves the other parameters' values as they were."""
    return np.random.Generator(np.random.SFC64([seed, *name.encode()]))


def initialise(parameter: Parameter, seed: int, out: GlobalArray) -> None:
    """Fill `out`, which is C-contiguous. The values are float32 ones, whatever its type."""
    _fill_random(parameter, seed, out)
    if parameter.pretrained:
        parameter.pretrained(out)  # type: ignore[arg-type]  # A shard does all that it needs.


def _fill_random(parameter: Parameter, seed: int, out: GlobalArray) -> None:
    if parameter.spread == 0:
        out.fill(np.float32(parameter.mean))
        return
    generator = generator_for(seed, parameter.stream or parameter.name)
    if parameter.uniform:
        scale, shift = 2 * parameter.spread, parameter.mean - parameter.spread
    else:
        scale, shift = parameter.spread, parameter.mean
    draw = generator.random if parameter.uniform else generator.standard_normal
    for flat in map(np.ravel, pieces_to_fill(out)):
        for start in range(0, flat.size, _CHUNK):
            part = flat[start : start + _CHUNK]
            part[:] = draw(part.size, np.float32) * np.float32(scale) + np.float32(shift)
