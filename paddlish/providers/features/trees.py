"""The slot type `trees`: the out-of-fold scores of gradient-boosted trees, as in stacking."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paddlish.data.chunks import Column
from paddlish.data.input_types import declare
from paddlish.graph.slots import DataType, InputType
from paddlish.kernels.trees import CHILD, FEATURE, HIGH, MAX_BIN, TreeOptions
from paddlish.providers.features.binning import Binner, fit_bins
from paddlish.providers.features.boosting import Forest, Problem, fit_forests
from paddlish.providers.features.derived import (
    DerivedEncoder,
    Folds,
    TrainingData,
    array_from_json,
    array_to_json,
)
from paddlish.providers.options import require_positive

logger = logging.getLogger("paddlish")

_MAX_LEAVES = 1024
_MAX_FEATURES = 1 << 16
"""A node has 16 bits for its feature."""
_MAX_VALUES = 600_000
"""In the leaves of one forest. With many classes, this limits the rounds."""
_THRESHOLDS = 2
"""Trying a few at random, as extremely randomized trees do, gave 2% less error on 22 tables."""


@dataclass(kw_only=True)
class Trees(DerivedEncoder):
    """A logit for each class, or the standardized target, from trees over the slots `inputs`.

    A training row is scored by the forest that did not see its fold, and any other by all.
    """

    inputs: list[str] = field(default_factory=list)
    rounds: int = 2000
    """The most trees in each forest. Boosting stops sooner when held-out rows gain no more."""
    leaves: int = 32
    learning_rate: float = 0.06

    def __post_init__(self) -> None:
        require_positive(self, "rounds")
        if not self.inputs:
            raise ValueError("it needs inputs, a list of slots")
        if not 2 <= self.leaves <= _MAX_LEAVES:
            raise ValueError(f"leaves must be from 2 to {_MAX_LEAVES}, got {self.leaves}")
        if not 0 < self.learning_rate <= 1:
            raise ValueError(
                f"learning_rate must be above 0 and at most 1, got {self.learning_rate}"
            )

    @property
    def sources(self) -> list[str]:
        return self.inputs

    @property
    def type(self) -> InputType:
        return declare(len(self.baseline) + self.is_binary, 0, DataType.Dense)

    def fit(self, data: TrainingData) -> dict[str, Any]:
        binner = Binner(bins := fit_bins(data, self.inputs))
        if not 0 < len(binner.is_category) <= _MAX_FEATURES:
            raise ValueError(
                f"trees take 1 to {_MAX_FEATURES} columns, got {len(binner.is_category)}"
            )
        targets, loss = data.targets()
        binned = binner.bins(data.columns, len(targets))
        problem = Problem(binned, binner.is_category, targets, loss, data.weights)
        options = TreeOptions(
            max_leaves=self.leaves,
            max_depth=self.leaves.bit_length() + 2,
            min_leaf_rows=2.0,
            l2=1.0,
            learning_rate=float(self.learning_rate),
            row_fraction=0.8,
            thresholds=_THRESHOLDS,
        )
        rounds = min(
            self.rounds,
            max(_MAX_VALUES // (self.leaves * targets.shape[1]), 1)
            if targets.shape[1] > 1
            else self.rounds,
        )
        forests = fit_forests(problem, data.folds, data.fold_count, options, rounds)
        if rounds > 1:
            sizes = len(forests), len(forests[0].roots) - 1, len(targets)
            logger.info("Boosted %d forests of %d trees on %d samples", *sizes)
        return {
            "bins": bins,
            "baseline": problem.baseline().tolist(),
            "is_binary": targets.shape[1] < data.types[data.target].dim,
            "forests": list(map(_forest_to_json, forests)),
        }

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.binner, self.is_binary = Binner(state["bins"]), bool(state["is_binary"])
        self.baseline = np.array(state["baseline"], np.float32).ravel()
        sizes = len(self.binner.is_category), len(self.baseline)
        self.forests = [_forest_from_json(each, *sizes) for each in state["forests"]]

    def derive(self, columns: Mapping[str, Column], folds: Folds) -> Column:
        bins, count = self.binner.bins(columns, len(folds)), len(self.forests)
        scores = np.zeros((len(folds), len(self.baseline)), np.float32)
        if (folds == count).all():
            for forest in self.forests:
                forest.add_to(scores, bins)
            scores /= count
        else:
            for fold, forest in enumerate(self.forests):
                own = scores[rows := np.flatnonzero(folds == fold)]
                forest.add_to(own, bins[rows])
                scores[rows] = own
        scores += self.baseline
        return Column(scores * np.array([-0.5, 0.5], np.float32) if self.is_binary else scores)


def _forest_to_json(forest: Forest) -> dict[str, str]:
    """Only the tests of inner nodes, and the values of leaves."""
    is_inner = forest.nodes[:, CHILD] != _own_numbers(forest.roots)
    return {
        "sizes": array_to_json(np.diff(forest.roots), "<u2"),
        "is_inner": array_to_json(np.packbits(is_inner), "u1"),
        "tests": array_to_json(forest.nodes[is_inner], "<u2"),
        "values": array_to_json(forest.values[~is_inner], "<f4"),
    }


def _forest_from_json(state: Mapping[str, str], features: int, outputs: int) -> Forest:
    """The kernels trust a forest, so every node must lead forwards, within its own tree."""
    sizes = array_from_json(state["sizes"], "<u2").astype(np.int64)
    roots = np.append(0, sizes.cumsum())
    is_inner = np.unpackbits(array_from_json(state["is_inner"], "u1"))[: roots[-1]].view(bool)
    if len(is_inner) != roots[-1] or not sizes.all():
        raise ValueError("the trees are damaged")
    own, inner = _own_numbers(roots), np.flatnonzero(is_inner)
    tests = array_from_json(state["tests"], "<u2", len(inner), 4)
    is_forward = (tests[:, CHILD] > own[inner]) & (tests[:, CHILD] < sizes.repeat(sizes)[inner] - 1)
    if not (is_forward & (tests[:, FEATURE] < features)).all() or not features:
        raise ValueError("the trees are damaged")
    nodes, values = np.zeros((len(own), 4), np.uint16), np.zeros((len(own), outputs), np.float32)
    nodes[:, HIGH], nodes[:, CHILD] = MAX_BIN, own
    nodes.view(np.uint64)[inner] = tests.view(np.uint64)
    values[~is_inner] = array_from_json(state["values"], "<f4", -1, outputs)
    return Forest(nodes, values, roots)


def _own_numbers(roots: Any) -> Any:
    """Each node's number within its tree."""
    return np.arange(roots[-1]) - roots[:-1].repeat(np.diff(roots))
