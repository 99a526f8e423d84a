"""The unique ids of a batch, and each id's position among them (the inverse indices).

One thread fills a hash table. Where the ids are many for their range, all threads fill a bitmap.
"""

from paddlish.jit.language import (
    Array,
    BlockSize,
    Control,
    Out,
    Part,
    count_trailing_zeros,
    inline,
    kernel,
    lanes,
    popcount,
    stack_array,
    thread_range,
    where,
)

HASH_ENTRIES_PER_ID = 8
"""Space for a hash table whose size is a power of two, with a load factor of at most 1/4."""


@inline
def _hash_table_size(hash_table: Array, limit: int) -> int:
    count = 1
    while 2 * count <= len(hash_table) and count <= limit:
        count *= 2
    return count


@kernel
def clear_hash_table(hash_table: Out, total: Control, limit: int) -> None:
    total[1] = 0
    for j in lanes(_hash_table_size(hash_table, limit) if len(hash_table) else 0):
        hash_table[j] = 0


@kernel
def unique_ids(
    inverse: Out, unique: Out, total: Control, ids: Array, hash_table: Out, limit: int
) -> None:
    """Append the new ids to the `total[1]` in `unique`, in order of appearance.

    `inverse` gets each id's position in `unique`. `hash_table` holds those positions plus one, with
    linear probing. Its size follows the batch and not `limit`, so it stays in the cache however
    large the ids are.
    """
    count, mask = total[1], _hash_table_size(hash_table, limit) - 1
    is_direct = mask >= limit
    for i in range(len(ids)):
        key = ids[i, 0]
        at = key + 1 if is_direct else (key * 0x9E3779B1 >> 20) & mask
        # No branch on whether the id is new, which cannot be predicted: an empty entry matches it.
        unique[count, 0] = key
        number = where(hash_table[at] == 0, count, hash_table[at] - 1)
        while not is_direct and unique[number, 0] != key:
            at = (at + 1) & mask
            number = where(hash_table[at] == 0, count, hash_table[at] - 1)
        count += number == count
        hash_table[at], inverse[i, 0] = number + 1, number
    total[1] = count


BUCKETS = BlockSize(64)
GROUP = 16
"""Consecutive ids that stay together, since their `last_seen` steps fill one cache line."""


@inline
def _bucket(key: int) -> int:
    return (key >> 4) * 37 & 63


@kernel
def order_by_hash(ordered: Out, new_index: Out, ids: Array) -> None:
    """Counting sort of unique ids by `_bucket`, which spreads frequent ids to stable positions."""
    starts = stack_array(ids, BUCKETS)
    for bucket in range(len(starts)):
        starts[bucket] = 0
    for i in range(len(ids)):
        starts[_bucket(ids[i, 0])] += 1
    total = 0
    for bucket in range(len(starts)):
        starts[bucket], total = total, total + starts[bucket]
    for i in range(len(ids)):
        bucket = _bucket(ids[i, 0])
        new_index[i, 0] = starts[bucket]
        ordered[starts[bucket], 0] = ids[i, 0]
        starts[bucket] += 1


# The bitmap has a word for each group of ids, after one for -1. Each thread marks its own copy.

MIN_IDS_PER_GROUP = 4
MAX_BITMAPS = 16


def group_count(limit: int) -> int:
    return 1 + -(-limit // GROUP)


@kernel
def are_ids_few(window: Array, groups: int) -> int:
    return 1 if window[1] < MIN_IDS_PER_GROUP * groups else 0


@kernel
def mark_ids(part: Part, bitmaps: Out, ids: Array) -> None:
    if part.number < len(bitmaps):
        bitmap = bitmaps[part.number]
        for i in thread_range(Part(part.number, min(part.total, len(bitmaps))), len(ids)):
            key = ids[i, 0]
            bitmap[(key >> 4) + 1] |= 1 << (key & 15)


@inline
def _first_group(bucket: int) -> int:
    """The inverse of `_bucket`. Every 64th group after it is in the same bucket."""
    return (bucket * 45 + 1) & 63


@kernel
def rank_groups(ranks: Out, bitmaps: Out, total: Control) -> None:
    """Merge and clear the bitmaps. A group's rank is its marks, and how many ids come before it."""
    for j in lanes(bitmaps.shape[1]):
        marks = bitmaps[0, j]
        for other in range(1, len(bitmaps)):
            marks |= bitmaps[other, j]
            bitmaps[other, j] = 0
        bitmaps[0, j] = marks
    count = 0
    for bucket in range(64):
        group = _first_group(bucket)
        while group < len(ranks):
            ranks[group, 0], ranks[group, 1] = bitmaps[0, group], count
            count += popcount(bitmaps[0, group] + 0)
            bitmaps[0, group] = 0
            group += 64
    total[1] = count


@kernel
def list_marked(part: Part, unique: Out, ranks: Array) -> None:
    for bucket in thread_range(part, 64):
        group = _first_group(bucket)
        while group < len(ranks):
            marks, at = ranks[group, 0] + 0, ranks[group, 1] + 0
            while marks:
                unique[at, 0] = (group - 1) * GROUP + count_trailing_zeros(marks)
                marks, at = marks & (marks - 1), at + 1
            group += 64


@kernel
def rank_ids(part: Part, inverse: Out, ids: Array, ranks: Array) -> None:
    for i in thread_range(part, len(ids)):
        key = ids[i, 0]
        rank = ranks[(key >> 4) + 1]
        inverse[i, 0] = rank[1] + popcount(rank[0] & ((1 << (key & 15)) - 1))
