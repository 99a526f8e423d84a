"""Decision trees over binned features: growing one from gradient histograms, and applying many.

A node sends a row to its first child if `low <= bins[row, feature] <= high`, and else to the next
node. Bin 0 is a missing value, so that one test covers a threshold with missing values on either
side, and a single category. A leaf is its own first child, and accepts every bin.
"""

from typing import NamedTuple

from paddlish.jit.language import (
    Array,
    BlockSize,
    Mutable,
    Out,
    Real,
    blocks,
    inline,
    kernel,
    lane_indices,
    lane_sum,
    lanes,
    splat,
    stack_array,
    subroutine,
    where,
)
from paddlish.jit.target import LANES
from paddlish.kernels.rng import stream_key, uniform

MAX_BIN = 255
FEATURE, LOW, HIGH, CHILD = range(4)
"""The columns of `nodes`."""
_START, _STOP, _NODE, _DEPTH, _BEST_FEATURE, _BEST_LOW, _BEST_HIGH = range(7)
LEAF_FIELDS = 7
ROW_BLOCK = 8 * LANES
"""Rows that go down a tree together."""
_ROWS = BlockSize(ROW_BLOCK)
_NODES_PER_WALK = 12
"""A block of rows passes this many nodes in the time that one row takes to walk to its leaf."""
_EMPTY = 1e-6
"""A bin with less than this fraction of its node's hessian holds only rounding error."""


class TreeOptions(NamedTuple):
    max_leaves: int
    max_depth: int
    min_leaf_rows: float
    l2: float
    learning_rate: float
    row_fraction: float
    thresholds: int
    """How many to try for each feature of a node, evenly spaced from a random start."""


class TrainingRows(NamedTuple):
    bins: Array
    """[rows, features], as uint8."""
    gradients: Array
    hessians: Array
    """Both [rows, outputs]."""
    statistics: Array
    """[rows, width]: what histograms add up. A hessian, and then the gradients or a sketch."""


class Workspace(NamedTuple):
    features: Array
    """Those that this tree may use."""
    first_bins: Array
    """Where each of them starts in a histogram, and then the histogram's length."""
    is_category: Array
    order: Out
    spare: Out
    """Row numbers: grouped by leaf, and room to partition them."""
    histograms: Out
    """[max_leaves, bins * width]."""
    leaves: Out
    gains: Out


@kernel
def grow_tree(
    nodes: Out,
    values: Out,
    data: TrainingRows,
    work: Mutable[Workspace],
    options: TreeOptions,
    seed: Array,
    width: BlockSize,
) -> int:
    """Grow one tree, always splitting the leaf that gains most. Returns its number of nodes."""
    key, count = stream_key(seed[0], seed[1], 0), 0
    for row in range(len(data.gradients)):
        work.order[count] = row
        count += uniform(key, row) < options.row_fraction
    leaves, total = work.leaves, 1
    _open_leaf(nodes, leaves[0], 0, count, 0, 0)
    _fill_histogram(0, data, work, width)
    _find_split(0, work, options, stream_key(key, 0, 1), width)
    while total < options.max_leaves:
        best = 0
        for leaf in range(1, total):
            if work.gains[leaf] > work.gains[best]:
                best = leaf
        if not work.gains[best] > 0:
            break
        _split_leaf(nodes, best, total, data.bins, work)
        total += 1
        if total == options.max_leaves:
            break
        # The smaller child is summed, and the larger is what is left of the parent.
        if leaves[best, _DEPTH] < options.max_depth:
            _fill_histogram(total - 1, data, work, width)
            larger, smaller = work.histograms[best], work.histograms[total - 1]
            for j in lanes(work.first_bins[len(work.features)] * _size(width, larger)):
                larger[j] = larger[j] - smaller[j]
        _find_split(best, work, options, stream_key(key, total, 1), width)
        _find_split(total - 1, work, options, stream_key(key, total, 2), width)
    for leaf in range(total):
        rows = work.order[leaves[leaf, _START] : leaves[leaf, _STOP]]
        _newton_step(values[leaves[leaf, _NODE]], rows, data, options)
    return 2 * total - 1


@inline
def _size(width: BlockSize, like: Array) -> int:
    """As a constant, so that no load or store needs a mask."""
    return len(stack_array(like, width))


@inline
def _open_leaf(nodes: Array, leaf: Array, start: int, stop: int, node: int, depth: int) -> None:
    leaf[_START], leaf[_STOP], leaf[_NODE], leaf[_DEPTH] = start, stop, node, depth
    nodes[node, FEATURE], nodes[node, LOW], nodes[node, HIGH] = 0, 0, MAX_BIN
    nodes[node, CHILD] = node


@subroutine
def _split_leaf(nodes: Out, parent: int, new: int, bins: Array, work: Mutable[Workspace]) -> None:
    """The larger child takes the parent's place among the leaves, and the smaller is `new`."""
    leaf = work.leaves[parent]
    start, stop, node, depth = leaf[_START], leaf[_STOP], leaf[_NODE], leaf[_DEPTH] + 1
    feature, low, high = leaf[_BEST_FEATURE], leaf[_BEST_LOW], leaf[_BEST_HIGH]
    middle, others = start + 0, 0
    for at in range(start, stop):
        row = work.order[at]
        is_first = (bins[row, feature] >= low) & (bins[row, feature] <= high)
        work.order[middle] = work.spare[others] = row
        middle, others = middle + is_first, others + 1 - is_first
    for at in range(others):
        work.order[middle + at] = work.spare[at]
    child = 2 * new - 1
    nodes[node, FEATURE], nodes[node, LOW], nodes[node, HIGH] = feature, low, high
    nodes[node, CHILD] = child
    first = new if middle - start < others else parent
    _open_leaf(nodes, work.leaves[first], start, middle, child, depth)
    _open_leaf(nodes, work.leaves[new + parent - first], middle, stop, child + 1, depth)


@subroutine
def _fill_histogram(
    leaf: int, data: TrainingRows, work: Mutable[Workspace], width: BlockSize
) -> None:
    histogram, features, first_bins = work.histograms[leaf], work.features, work.first_bins
    size = _size(width, histogram)
    for j in lanes(first_bins[len(features)] * size):
        histogram[j] = 0
    for at in range(work.leaves[leaf, _START], work.leaves[leaf, _STOP]):
        row = work.order[at]
        bins = data.bins[row]
        for j in blocks(size, width):
            statistics = data.statistics[row, j]
            for i in range(len(features)):
                histogram[j + (first_bins[i] + bins[features[i]]) * size] += statistics


@subroutine
def _find_split(
    leaf: int, work: Mutable[Workspace], options: TreeOptions, key: int, width: BlockSize
) -> None:
    """Note the leaf's best split and its gain, which is 0 if it has none."""
    found, histogram = work.leaves[leaf], work.histograms[leaf]
    size, count = _size(width, histogram), found[_STOP] - found[_START]
    work.gains[leaf] = 0
    if found[_DEPTH] >= options.max_depth or count < 2 * options.min_leaf_rows:
        return
    for j in blocks(size, width):
        is_hessian, total = lane_indices(j) == 0, histogram[j]
        for at in range(1, work.first_bins[1]):
            total += histogram[j + at * size]
        hessian = lane_sum(where(is_hessian, total, 0.0))
        # Rows are not counted: each is taken to have the leaf's mean hessian.
        least = hessian * (options.min_leaf_rows - 0.01) / count
        unsplit = lane_sum(where(is_hessian, 0.0, total * total)) / (hessian + options.l2)
        best = unsplit
        for i in range(len(work.features)):
            sums = histogram[work.first_bins[i] * size : work.first_bins[i + 1] * size]
            low, high = 1, len(sums) // size - 1
            while high > 0 and sums[high * size] < _EMPTY * hessian:
                high -= 1
            while low < high and sums[low * size] < _EMPTY * hessian:
                low += 1
            has_missing, is_category = sums[0] >= _EMPTY * hessian, work.is_category[i]
            # With values missing, the last threshold parts them from all the others.
            stop = high + (has_missing | (is_category != 0))
            step = 1.0 if is_category else max((stop - low) / options.thresholds, 1.0)
            position, below = low + uniform(key, i) * step, splat(0.0, total)
            # One more lies at a random row, and so is mostly beside a common value such as zero.
            mass = uniform(key, len(work.features) + i) * (hessian - sums[0])
            for last in range(low, stop):
                if position >= stop and mass < 0:
                    break
                if is_category:
                    below = splat(0.0, total)
                below += sums[j + last * size]
                has_row = 0 <= mass < sums[last * size]
                mass -= sums[last * size]
                if position < last + 1:
                    position += step
                elif not has_row:
                    continue
                for with_missing in range(1 + (has_missing & (is_category == 0))):
                    first = below + sums[j] if with_missing else below
                    score = _score(first, total - first, is_hessian, least, options.l2)
                    if score > best:
                        best, found[_BEST_FEATURE] = score, work.features[i]
                        found[_BEST_LOW] = last if is_category else 1 - with_missing
                        found[_BEST_HIGH] = last if is_category or last < high else MAX_BIN
        work.gains[leaf] = best - unsplit


@inline
def _score(first: Real, second: Real, is_hessian: Real, least: float, l2: float) -> float:
    """The sum over both children of |gradient|^2 / (hessian + l2), or 0 if one is too small."""
    one, other = lane_sum(where(is_hessian, first, 0.0)), lane_sum(where(is_hessian, second, 0.0))
    terms = first * first * (other + l2) + second * second * (one + l2)
    score: float = lane_sum(where(is_hessian, 0.0, terms)) / ((one + l2) * (other + l2))
    return score if min(one, other) >= least else 0.0


@inline
def _newton_step(value: Array, rows: Array, data: TrainingRows, options: TreeOptions) -> None:
    for j in lanes(len(value)):
        gradient, hessian = splat(0.0, value[j]), splat(options.l2, value[j])
        for at in range(len(rows)):
            gradient += data.gradients[rows[at], j]
            hessian += data.hessians[rows[at], j]
        value[j] = -options.learning_rate * gradient / hessian


@kernel
def bin_numbers(bins: Out, numbers: Array, edges: Array) -> None:
    """bins[row, j] = 1 + how many of edges[j] lie below numbers[row, j], or 0 for NaN.

    Each row of `edges` is sorted and has MAX_BIN numbers, of which the last is infinite.
    """
    for row in range(len(numbers)):
        for j in range(len(edges)):
            x, below = numbers[row, j], 0
            for shift in range(8):
                step = 128 >> shift
                below += step * (edges[j, below + step - 1] < x)
            bins[row, j] = (below + 1) * (x == x)


@inline
def _leaves_by_walking(at: Out, count: int, columns: Array, tree: Array) -> None:
    for i in range(count):
        at[i] = 0
    moved = 1
    while moved:
        moved = 0
        for i in range(count):
            node = tree[at[i]]
            level = columns[node[FEATURE], i]
            child = node[CHILD] + ((level < node[LOW]) | (level > node[HIGH]))
            moved |= child ^ at[i]
            at[i] = child


@inline
def _leaves_by_sweeping(at: Out, columns: Array, tree: Array) -> None:
    """All rows meet each node in turn, in vectors of bytes. A node's children come after it."""
    for j in blocks(ROW_BLOCK, _ROWS):
        reached = columns[0, j] & 0
        for number in range(len(tree)):
            node = tree[number]
            # Bytes wrap around and compare as signed, so this is one test of both bounds.
            is_outside = columns[node[FEATURE], j] + (128 - node[LOW]) > (
                node[HIGH] - node[LOW] - 128
            )
            child = where(is_outside, (reached & 0) + (node[CHILD] + 1), node[CHILD])
            reached = where(reached == number, child, reached)
        at[j] = reached


@inline
def _add_leaves(scores: Out, values: Array, at: Array) -> None:
    if scores.shape[1] == 1:
        for i in range(len(scores)):
            scores[i, 0] += values[at[i], 0]
        return
    for output in range(scores.shape[1]):
        for i in range(len(scores)):
            scores[i, output] += values[at[i], output]


@kernel
def add_trees(scores: Out, columns: Array, nodes: Array, values: Array, roots: Array) -> None:
    """scores[row] += the value of the row's leaf in each tree.

    `columns` are the transposed bins, padded to a multiple of ROW_BLOCK. A tree's nodes go from its
    root to the next of `roots`.
    """
    walked, swept = stack_array(roots, _ROWS), stack_array(columns, _ROWS)
    for start in range(0, len(scores), ROW_BLOCK):
        block, own = scores[start : start + ROW_BLOCK], columns[:, start:]
        for number in range(len(roots) - 1):
            tree, leaves = nodes[roots[number] : roots[number + 1]], values[roots[number] :]
            if len(tree) <= min(256, _NODES_PER_WALK * len(block)):
                _leaves_by_sweeping(swept, own, tree)
                _add_leaves(block, leaves, swept)
            else:
                _leaves_by_walking(walked, len(block), own, tree)
                _add_leaves(block, leaves, walked)
