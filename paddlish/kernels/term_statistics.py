"""The statistics of a sparse vector's ids by class, and what naive Bayes and NBSVM make of them."""

import math
from typing import NamedTuple

from paddlish.jit.language import Array, Out, kernel, lanes


class SparseRows(NamedTuple):
    ids: Array
    weights: Array
    offsets: Array


@kernel
def add_by_class(
    sums: Out, size: int, x: SparseRows, folds: Array, labels: Array, offsets: Array
) -> None:
    """sums[fold * size + id, class] += weight, for each of a row's classes `labels[offsets...]`."""
    for row in range(len(folds)):
        for label in range(offsets[row], offsets[row + 1]):
            for i in range(x.offsets[row], x.offsets[row + 1]):
                sums[folds[row] * size + x.ids[i], labels[label]] += x.weights[i]


@kernel
def add_products(y: Out, x: SparseRows, table: Array, folds: Array, fold: int) -> None:
    """y += x @ table, in the rows of one fold."""
    for row in range(len(y)):
        if folds[row] == fold:
            for i in range(x.offsets[row], x.offsets[row + 1]):
                for j in lanes(y.shape[1]):
                    y[row, j] += x.weights[i] * table[x.ids[i], j]


@kernel
def rescale(weights: Out, x: SparseRows, scales: Array, folds: Array) -> None:
    """weights = x's weights * scales[fold, id], and then each row gets a Euclidean length of 1."""
    for row in range(len(folds)):
        squares = 1e-30
        for i in range(x.offsets[row], x.offsets[row + 1]):
            weights[i] = x.weights[i] * scales[folds[row], x.ids[i]]
            squares += weights[i] * weights[i]
        factor = 1 / math.sqrt(squares)
        for i in range(x.offsets[row], x.offsets[row + 1]):
            weights[i] *= factor
