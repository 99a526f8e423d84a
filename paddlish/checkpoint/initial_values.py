"""Parameter initialisation, for a new model or for a parameter that a saved one lacks."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.checkpoint.shards import GlobalArray, pieces_to_fill
from paddlish.graph.model import Parameter
from paddlish.jit.call import BoundKernel
from paddlish.kernels.rng import fill_random

_CHUNK = 1 << 16  # Small enough to be scaled while still in cache.
_LARGE = 1 << 22
"""From this size on, a kernel that is ten times as fast as NumPy is worth compiling."""
_NEARLY_ZERO = 1e-30


def generator_for(seed: int, name: str) -> "np.random.Generator":
    """Keyed by name, so that adding a layer leaves the other parameters' values as they were."""
    return np.random.Generator(np.random.SFC64([seed, *name.encode()]))


def initialise(parameter: Parameter, seed: int, out: GlobalArray, threads: int = 1) -> None:
    """Fill `out`, which is C-contiguous. The values are float32 ones, whatever its type."""
    _fill_random(parameter, seed, out, threads)
    if parameter.pretrained:
        parameter.pretrained(out)  # type: ignore[arg-type]  # A shard does all that it needs.


def _fill_random(parameter: Parameter, seed: int, out: GlobalArray, threads: int) -> None:
    if parameter.spread == 0:
        out.fill(np.float32(parameter.mean))
        return
    generator = generator_for(seed, parameter.stream or parameter.name)
    if parameter.uniform:
        scale, shift = 2 * parameter.spread, parameter.mean - parameter.spread
    else:
        scale, shift = parameter.spread, parameter.mean
    if out.size >= _LARGE:
        spec = int(generator.integers(2**63)), bool(parameter.uniform), float(scale), float(shift)
        _fill_by_kernel(out, spec, threads)
        return
    draw = generator.random if parameter.uniform else generator.standard_normal
    for flat in map(np.ravel, pieces_to_fill(out)):
        for start in range(0, flat.size, _CHUNK):
            part = flat[start : start + _CHUNK]
            part[:] = draw(part.size, np.float32) * np.float32(scale) + np.float32(shift)


def _fill_by_kernel(out: GlobalArray, spec: tuple[Any, ...], threads: int) -> None:
    """Threads share the page faults, which can take longer than the numbers."""
    done = 0
    with ThreadPoolExecutor(threads, "paddlish initialise") as pool:
        for piece in pieces_to_fill(out):
            values = piece if piece.dtype == np.float32 else np.empty(piece.shape, np.float32)
            flat, step = values.reshape(-1), _LARGE // 4
            fills = [
                BoundKernel(fill_random, flat[start : start + step], done + start, *spec)
                for start in range(0, flat.size, step)
            ]
            list(pool.map(BoundKernel.__call__, fills))
            if values is not piece:
                piece[...] = values
            done += piece.size


def prune(parameter: Parameter, values: NDArray[Any]) -> None:
    """Zero all but the largest magnitudes. Of equal ones, the first are kept."""
    flat = values.reshape(-1)
    order = np.argsort(-np.abs(flat), kind="stable")
    kept, pruned = np.split(order, [int(round(flat.size * (1 - parameter.sparsity), 6))])
    flat[pruned] = 0
    # A zero gets no gradient, so one that is kept starts just above it.
    flat[kept[flat[kept] == 0]] = _NEARLY_ZERO
