"""Control-flow kernels of a tape: jumps, dynamic shapes, and loops over batches and time steps.

A kernel that returns non-zero makes the tape jump or stop. A window is (first row, row count).
"""

import math
from typing import NamedTuple

from paddlish.jit.language import Array, Control, Height, Mutable, Shape, inline, kernel
from paddlish.kernels.cpu.extents import set_height
from paddlish.kernels.cpu.ragged import span_length


@kernel
def always() -> int:
    return 1


@kernel
def stop_if(flag: Array) -> int:
    return flag[0]  # type: ignore[no-any-return]


@kernel
def unless(flag: Array) -> int:
    return 0 if flag[0] else 1


@kernel
def set_height_from_spans(extent: Height, spans: Array) -> int:
    """Set the extent's height to the end of the last span."""
    return set_height(extent, spans[len(spans) - 1, 1] if len(spans) else 0)


@kernel
def add_height(extent: Height, window: Array, add: bool) -> int:
    """Set the extent's height to the window's or, with `add`, increase it by that."""
    return set_height(extent, window[1] + (extent[1] if add else 0))


@kernel
def next_batch(window: Control, cursor: Control, step: Control, bounds: Array) -> int:
    """Move `window` to the next batch's range of the sample order. Returns 1 after the last."""
    cursor[0] += 1
    if cursor[0] + 1 >= len(bounds):
        return 1
    step[0] += 1
    window[0] = bounds[cursor[0]]
    window[1] = bounds[cursor[0] + 1] - window[0]
    return 0


@kernel
def scale_window(scaled: Control, window: Array, factor: int) -> None:
    scaled[0], scaled[1] = window[0] * factor, window[1] * factor


@kernel
def cover_spans(window: Control, spans: Array) -> None:
    """Set `window` to the rows that these consecutive spans cover."""
    count = len(spans)
    window[0] = spans[0, 0] if count else 0
    window[1] = spans[count - 1, 1] - window[0] if count else 0


# A sample range is the samples that one thread takes through a loop: its index, and their span.
THREAD_INDEX, FIRST_SAMPLE, STOP_SAMPLE, SAMPLE_RANGE_WORDS = range(4)


class LoopSamples(NamedTuple):
    bounds: Control
    """Where each thread's samples begin, and then where the last end."""
    spans: Array
    work: float
    """Picoseconds for each token."""


@inline
def _fill_threads(loop: LoopSamples, limit: float, thread: int, load: float) -> tuple[int, float]:
    """Fill one thread after another up to `limit`. Returns the last, and its load.

    A step costs about a token more than its tokens, and the longest sample decides the steps.
    """
    bounds, longest = loop.bounds, 0
    for other in range(len(bounds)):
        bounds[other] = 0 if other <= thread and other + 1 < len(bounds) else len(loop.spans)
    for i in range(len(loop.spans)):
        length = span_length(loop.spans, i)
        load += loop.work * (length + max(length - longest, 0))
        longest = max(longest, length)
        if load > limit:
            thread, load, longest = thread + 1, loop.work * 2 * length, length
            if thread + 1 < len(bounds):
                bounds[thread] = i
    return thread, load


@inline
def _fits(first: LoopSamples, second: LoopSamples, limit: float) -> bool:
    thread, load = _fill_threads(first, limit, 0, 0.0)
    return _fill_threads(second, limit, thread, load)[0] + 1 < len(first.bounds)


@inline
def _total_and_largest(loop: LoopSamples) -> tuple[float, float]:
    total = longest = 0
    for i in range(len(loop.spans)):
        length = span_length(loop.spans, i)
        total, longest = total + length, max(longest, length)
    return total * loop.work, longest * loop.work


@kernel
def divide_samples(
    first: Mutable[LoopSamples], second: Mutable[LoopSamples], step_work_per_thread: int
) -> int:
    """Divide the samples of two loops into a range for each thread, so that the slowest is quick.

    Returns 1, with all given to the first thread, if more threads could split each kernel.
    """
    threads, samples = len(first.bounds) - 1, len(first.spans) + len(second.spans)
    by_kernel = min(threads, len(first.spans) * first.work / step_work_per_thread)
    if samples // 2 < max(2, int(by_kernel)):
        _fits(first, second, math.inf)
        return 1
    (a, a_largest), (b, b_largest) = _total_and_largest(first), _total_and_largest(second)
    largest = max(a_largest, b_largest)
    low = max((a + b) / threads, 2 * largest)
    high = low + 3 * largest
    for _ in range(5):
        middle = (low + high) / 2
        low, high = (low, middle) if _fits(first, second, middle) else (middle, high)
    _fits(first, second, high)
    return 0


@kernel
def start_loop(
    cursor: Control,
    sample_range: Control,
    limits: Array,
    bounds: Array,
    spans: Shape,
    backward: bool,
) -> None:
    """Put `cursor`, a window on one step, before the first of the steps in `limits`."""
    cursor[0] = limits[0] + limits[1] if backward else limits[0] - 1
    thread = sample_range[THREAD_INDEX]
    sample_range[FIRST_SAMPLE] = bounds[thread]
    sample_range[STOP_SAMPLE] = min(bounds[thread + 1], len(spans))


@inline
def _lower_bound(sample: int, segment_ids: Array, low: int, high: int) -> int:
    """Binary search for the first row in [low, high) whose segment id is `sample` or more."""
    while low < high and segment_ids[low, 0] < sample:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if segment_ids[middle, 0] < sample else (low, middle)
    return low


@kernel
def next_step(
    window: Control,
    cursor: Control,
    sample_range: Array,
    limits: Array,
    steps: Array,
    segment_ids: Array,
    backward: bool,
) -> int:
    """Move `window` to the thread's rows in the next step that has any. Returns 1 at the end."""
    while sample_range[FIRST_SAMPLE] < sample_range[STOP_SAMPLE]:
        step = cursor[0] = cursor[0] - 1 if backward else cursor[0] + 1
        if not limits[0] <= step < limits[0] + limits[1]:
            break
        first = _lower_bound(
            sample_range[FIRST_SAMPLE], segment_ids, steps[step, 0], steps[step, 1]
        )
        stop = _lower_bound(sample_range[STOP_SAMPLE], segment_ids, first, steps[step, 1])
        if first < stop:
            window[0], window[1] = first, stop - first
            return 0
    return 1
