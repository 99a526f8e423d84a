"""Collated samples back as plain lists, written without the code under test."""

import numpy as np


def unpack(column, position, level=0):
    if level < len(column.offsets):
        start, stop = column.offsets[level][position : position + 2]
        return [unpack(column, item, level + 1) for item in range(start, stop)]
    value = column.values[position].tolist()
    return value if column.weights is None else [value, column.weights[position].item()]


def check_layout(samples):
    for column in samples.columns.values():
        assert column.values.dtype == (np.float32 if column.values.ndim == 2 else np.int32)
        count = samples.count
        for bounds in column.offsets:
            assert (bounds.dtype, len(bounds), bounds[0]) == (np.int64, count + 1, 0)
            count = bounds[-1]
        assert len(column.values) == count
        arrays = [column.values, *column.offsets]
        if column.weights is not None:
            assert (column.weights.dtype, len(column.weights)) == (np.float32, count)
            arrays.append(column.weights)
        assert all(array.flags.carray for array in arrays)


def sample_at(samples, position):
    return [unpack(column, position) for column in samples.columns.values()]


def as_lists(samples):
    check_layout(samples)
    return [sample_at(samples, position) for position in range(samples.count)]


def batches_of(groups):
    """Every batch as a list of samples. A sample of one slot is given as its value."""
    batches = []
    for group in groups:
        check_layout(group.samples)
        assert len(group) == len(group.bounds) - 1 > 0
        for array in (group.order, group.bounds, group.sizes):
            assert (array.dtype, array.flags.carray) == (np.int64, True)
        for k in range(len(group)):
            rows = [
                sample_at(group.samples, n)
                for n in group.order[group.bounds[k] : group.bounds[k + 1]]
            ]
            assert rows
            batches.append([row[0] if len(row) == 1 else row for row in rows])
    return batches


def samples_of(groups):
    return [sample for batch in batches_of(groups) for sample in batch]
