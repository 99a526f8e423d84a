"""Kernels that steer a tape: heights, the windows of loops, and the way through the batches."""

from paddlish.jit.language import Array, Part, inline, kernel
from paddlish.kernels.cpu.gather_scatter import share_spans


@kernel
def always() -> int:
    return 1


@kernel
def stop_if(flag: Array) -> int:
    return flag[0]  # type: ignore[no-any-return]


@kernel
def unless(flag: Array) -> int:
    return 0 if flag[0] else 1


@inline
def set_height(extent: Array, count: int) -> int:
    """Returns 1 if the extent's buffers must grow first."""
    extent[1] = count
    return 1 if count > extent[2] else 0


@kernel
def measure_spans(extent: Array, spans: Array) -> int:
    return set_height(extent, spans[len(spans) - 1, 1] if len(spans) else 0)


@kernel
def add_height(extent: Array, window: Array, add: bool) -> int:
    """Give the extent the window's height or, with `add`, that much more."""
    return set_height(extent, window[1] + (extent[1] if add else 0))


@kernel
def next_batch(window: Array, cursor: Array, step: Array, bounds: Array) -> int:
    """Move `window` to the next batch's part of the order. Returns 1 after the last."""
    cursor[0] += 1
    if cursor[0] + 1 >= len(bounds):
        return 1
    step[0] += 1
    window[0] = bounds[cursor[0]]
    window[1] = bounds[cursor[0] + 1] - window[0]
    return 0


@kernel
def scale_window(scaled: Array, window: Array, factor: int) -> None:
    scaled[0], scaled[1] = window[0] * factor, window[1] * factor


@kernel
def narrow(window: Array, spans: Array) -> None:
    """The window that covers these consecutive spans."""
    count = len(spans)
    window[0] = spans[0, 0] if count else 0
    window[1] = spans[count - 1, 1] - window[0] if count else 0


# A track is the samples that one thread takes through a loop: its number, and their span.
TRACK, FIRST_SAMPLE, STOP_SAMPLE, TRACK_WORDS = range(4)


@kernel
def count_tracks(tracks: Array, spans: Array, threads: int) -> int:
    """Returns 1 if there are too few samples to share out, so that threads share each kernel."""
    tracks[0] = max(1, min(threads, len(spans) // 2))
    return 1 if tracks[0] == 1 else 0


@kernel
def start_loop(
    cursor: Array, track: Array, limits: Array, tracks: Array, spans: Array, backward: bool
) -> None:
    """Put `cursor`, a window on one step, before the first of the steps in `limits`."""
    cursor[0] = limits[0] + limits[1] if backward else limits[0] - 1
    mine = (
        share_spans(Part(track[TRACK], tracks[0]), spans) if track[TRACK] < tracks[0] else range(0)
    )
    track[FIRST_SAMPLE], track[STOP_SAMPLE] = mine.start, mine.stop


@inline
def _first_from(sample: int, owner: Array, low: int, high: int) -> int:
    """The first of these rows whose owner is `sample` or later."""
    while low < high and owner[low, 0] < sample:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if owner[middle, 0] < sample else (low, middle)
    return low


@kernel
def next_step(
    window: Array,
    cursor: Array,
    track: Array,
    limits: Array,
    steps: Array,
    owner: Array,
    backward: bool,
) -> int:
    """Move `window` to the track's rows in the next step that has any. Returns 1 after the last."""
    while track[FIRST_SAMPLE] < track[STOP_SAMPLE]:
        step = cursor[0] = cursor[0] - 1 if backward else cursor[0] + 1
        if not limits[0] <= step < limits[0] + limits[1]:
            break
        first = _first_from(track[FIRST_SAMPLE], owner, steps[step, 0], steps[step, 1])
        stop = _first_from(track[STOP_SAMPLE], owner, first, steps[step, 1])
        if first < stop:
            window[0], window[1] = first, stop - first
            return 0
    return 1
