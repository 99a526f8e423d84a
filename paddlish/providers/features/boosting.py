"""Gradient-boosted trees over binned features, one booster for each fold of the rows."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paddlish.jit.call import BoundKernel
from paddlish.jit.language import BlockSize
from paddlish.kernels import trees as kernels
from paddlish.kernels.trees import TrainingRows, TreeOptions, Workspace
from paddlish.providers.features.derived import Floats, Loss
from paddlish.resources import core_count

_FEATURE_FRACTION = 0.8
_MAX_FEATURES_PER_TREE = 256
"""This bounds a tree's time and its histograms' memory on a very wide table."""
_SKETCH_SIZE = 7
"""With more outputs than this, splits are chosen by a random projection of the gradients."""
_ROUNDS_PER_CHECK = 10
_TOLERANCE = 1e-3
"""A loss within this fraction of the lowest is no progress."""
_OVERSHOOT = 1.3
"""The mean of several boosters overfits later than each does alone."""
_MIN_CELLS_FOR_THREADS = 50_000


class Forest(NamedTuple):
    """Trees whose values add up. Each numbers its own nodes from 0."""

    nodes: NDArray[np.uint16]
    values: Floats
    roots: NDArray[np.int64]
    """Where each tree starts, and then the number of nodes."""

    def add_to(self, scores: Floats, bins: NDArray[np.uint8]) -> None:
        BoundKernel(kernels.add_trees, scores, _columns_of(bins), *self)()


def _columns_of(bins: NDArray[np.uint8]) -> NDArray[np.uint8]:
    columns = np.zeros((bins.shape[1], len(bins) + -len(bins) % kernels.ROW_BLOCK), np.uint8)
    columns[:, : len(bins)] = bins.T
    return columns


@dataclass(frozen=True)
class Problem:
    bins: NDArray[np.uint8]
    is_category: NDArray[np.bool_]
    targets: Floats
    """[rows, outputs]: numbers of about unit variance, or else 0 and 1."""
    loss: Loss
    weights: Floats | None = None
    """[rows, 1], with a mean of about 1."""

    def baseline(self) -> Any:
        """The best constant scores."""
        weights = np.ones((len(self.targets), 1)) if self.weights is None else self.weights
        sums, total = (weights * self.targets).sum(0, np.float64), weights.sum(dtype=np.float64)
        if self.loss == "squared":
            return (sums / (total or 1)).astype(np.float32)
        p = (sums + 0.5) / (total + 1)
        return np.log(p if self.loss == "softmax" else p / (1 - p), dtype=np.float32)

    def means(self, scores: Floats) -> Any:
        """What the scores predict for the targets."""
        if self.loss == "squared":
            return scores
        if self.loss == "logistic":
            return 0.5 + 0.5 * np.tanh(0.5 * scores)
        powers = np.exp(scores.clip(-40, 40))
        return powers / (powers @ np.ones((scores.shape[1], 1), np.float32))

    def losses(self, scores: Floats, targets: Floats) -> Any:
        if self.loss == "squared":
            return np.square(scores - targets)
        if self.loss == "logistic":
            return np.logaddexp(0, scores) - targets * scores
        return -targets * np.log(self.means(scores))


class _Booster:
    """Trains on the rows outside one fold, and keeps the scores of those inside it."""

    def __init__(
        self, problem: Problem, held_out: NDArray[np.bool_], options: TreeOptions, seed: int
    ) -> None:
        self._problem, self._random = problem, np.random.default_rng(seed)
        order, self._count = np.argsort(held_out, kind="stable"), int((~held_out).sum())
        bins, self._targets = problem.bins[order], problem.targets[order]
        self._weights = None if problem.weights is None else problem.weights[order]
        self._scores = np.tile(problem.baseline(), (len(order), 1))
        self._sizes = bins.max(0).astype(np.int64) + 1
        outputs, leaves = self._targets.shape[1], options.max_leaves
        width = 1 << min(outputs, _SKETCH_SIZE).bit_length()
        used = min(math.ceil(_FEATURE_FRACTION * bins.shape[1]), _MAX_FEATURES_PER_TREE)
        gradients, hessians = np.ones((2, self._count, outputs), np.float32)
        self._data = TrainingRows(
            bins, gradients, hessians, np.zeros((self._count, width), np.float32)
        )
        self._data.statistics[:, 0] = 1
        self._work = Workspace(
            np.zeros(used, np.int64),
            np.zeros(used + 1, np.int64),
            np.zeros(used, np.int64),
            np.empty(self._count + 1, np.int32),
            np.empty(self._count + 1, np.int32),
            np.empty((leaves, np.sort(self._sizes)[-used:].sum() * width), np.float32),
            np.empty((leaves, kernels.LEAF_FIELDS), np.int64),
            np.empty(leaves),
        )
        nodes = np.zeros((2 * leaves, 4), np.uint16)
        self._tree = Forest(nodes, np.zeros((2 * leaves, outputs), np.float32), np.array([0, 0]))
        self._seed = np.array([seed, 0])
        self._grow = BoundKernel(
            kernels.grow_tree,
            *self._tree[:2],
            self._data,
            self._work,
            options,
            self._seed,
            BlockSize(width),
        )
        self._apply = BoundKernel(kernels.add_trees, self._scores, _columns_of(bins), *self._tree)
        self._trees: list[tuple[Any, Any]] = []

    def boost(self, rounds: int) -> float:
        """Add that many trees. Returns the total loss of the held-out rows."""
        for _ in range(rounds):
            self._differentiate()
            self._sample_features()
            self._seed[1] += 1
            self._tree.values[...] = 0
            size = self._tree.roots[1] = self._grow()
            self._apply()
            self._trees.append((self._tree.nodes[:size].copy(), self._tree.values[:size].copy()))
        losses = self._problem.losses(self._scores[self._count :], self._targets[self._count :])
        if self._weights is not None:
            losses *= self._weights[self._count :]
        return float(losses.sum())

    def forest(self, rounds: int) -> Forest:
        nodes, values = zip(*self._trees[:rounds], strict=True)
        return Forest(np.vstack(nodes), np.vstack(values), np.cumsum([0, *map(len, nodes)]))

    def _differentiate(self) -> None:
        _, gradients, hessians, statistics = self._data
        means, outputs = self._problem.means(self._scores[: self._count]), gradients.shape[1]
        np.subtract(means, self._targets[: self._count], out=gradients)
        if is_curved := self._problem.loss != "squared":
            np.maximum(means - means * means, 1e-6, out=hessians)
        if self._weights is not None:
            gradients *= (weights := self._weights[: self._count])
            np.multiply(hessians if is_curved else 1, weights, out=hessians)
        if is_curved or self._weights is not None:
            statistics[:, 0] = (
                hessians[:, 0] if outputs == 1 else np.einsum("ij->i", hessians) / outputs
            )
        if outputs > _SKETCH_SIZE:
            gradients = gradients @ self._random.standard_normal(
                (outputs, _SKETCH_SIZE), np.float32
            )
        statistics[:, 1 : 1 + outputs] = gradients

    def _sample_features(self) -> None:
        features, first_bins, is_category = self._work[:3]
        features[:] = self._random.permutation(len(self._sizes))[: len(features)]
        self._sizes[features].cumsum(out=first_bins[1:])
        is_category[:] = self._problem.is_category[features]


def fit_forests(
    problem: Problem, folds: NDArray[Any], count: int, options: TreeOptions, max_rounds: int
) -> list[Forest]:
    """For each of `count` folds, a forest that never saw its rows.

    They stop together, by their total loss on those rows, which is less noisy than each one's.
    """
    boosters = [_Booster(problem, folds == fold, options, fold) for fold in range(count)]
    is_large = problem.bins.size >= _MIN_CELLS_FOR_THREADS
    losses: list[float] = []
    with ThreadPoolExecutor(core_count()) as pool:
        each = pool.map if is_large else map
        for done in range(0, max_rounds, _ROUNDS_PER_CHECK):
            rounds = min(_ROUNDS_PER_CHECK, max_rounds - done)
            losses.append(sum(each(_Booster.boost, boosters, [rounds] * count)))
            last_progress = np.argmax(np.array(losses) <= min(losses) * (1 + _TOLERANCE)) + 1
            if len(losses) >= 1.2 * last_progress + 3:
                break
    rounds = round((int(np.argmin(losses)) + 1) * _OVERSHOOT * _ROUNDS_PER_CHECK)
    return [booster.forest(rounds) for booster in boosters]
