"""Assigns threads to the splits of a deterministic split-K reduction.

A long sum's splits follow from its shape, whatever the thread count, and a group of threads takes
each.
"""

from paddlish.jit.language import Part, inline, thread_range


@inline
def assign_splits(part: Part, splits: int) -> tuple[range, Part]:
    """The splits that this part works on, and its `Part` within the group that has them."""
    groups = max(1, min(splits, part.total))
    group = part.number * groups // part.total
    first = (part.total * group + groups - 1) // groups
    stop = (part.total * (group + 1) + groups - 1) // groups
    return thread_range(Part(group, groups), splits), Part(part.number - first, stop - first)


@inline
def assign_evenly(part: Part, count: int) -> tuple[range, Part]:
    """Like `assign_splits`, but all groups have the same numbers of items and of threads."""
    groups = min(part.total, count)
    while count % groups or part.total % groups:
        groups -= 1
    own = thread_range(Part(part.number % groups, groups), count)
    return own, Part(part.number // groups, part.total // groups)
