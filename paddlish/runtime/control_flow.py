"""Control-flow kernels of a tape: jumps, dynamic shapes, and loops over batches and time steps.

A kernel that returns non-zero makes the tape jump or stop. A window is (first row, row count).
"""

from paddlish.jit.language import Array, Control, Height, Part, Shape, inline, kernel
from paddlish.kernels.cpu.extents import set_height
from paddlish.kernels.cpu.gather_scatter import thread_spans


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


@kernel
def count_loop_threads(thread_count: Control, spans: Shape, threads: int) -> int:
    """Returns 1 if there are too few samples to divide, so that threads split each kernel."""
    thread_count[0] = max(1, min(threads, len(spans) // 2))
    return 1 if thread_count[0] == 1 else 0


@kernel
def start_loop(
    cursor: Control,
    sample_range: Control,
    limits: Array,
    thread_count: Array,
    spans: Array,
    backward: bool,
) -> None:
    """Put `cursor`, a window on one step, before the first of the steps in `limits`."""
    cursor[0] = limits[0] + limits[1] if backward else limits[0] - 1
    samples = (
        thread_spans(Part(sample_range[THREAD_INDEX], thread_count[0]), spans)
        if sample_range[THREAD_INDEX] < thread_count[0]
        else range(0)
    )
    sample_range[FIRST_SAMPLE], sample_range[STOP_SAMPLE] = samples.start, samples.stop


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
