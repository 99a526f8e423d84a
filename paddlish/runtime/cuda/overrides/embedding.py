"""Overrides of gather, scatter-add, segment pooling and the lazy optimizer's history."""

from collections.abc import Callable
from typing import Any

from paddlish.jit.cuda.retarget import DEVICE_FUNCTIONS, unbalanced_span_range
from paddlish.jit.language import Formula
from paddlish.kernels.cpu import embedding_bag, gather_scatter
from paddlish.kernels.cpu.sequence import segment_max
from paddlish.kernels.cuda import reductions, scatter
from paddlish.kernels.optim import lazy
from paddlish.kernels.optim.step import Method
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Extent, View, words
from paddlish.runtime.cuda.overrides.registry import launch_as_is, override
from paddlish.runtime.cuda.recorder import LaunchConfig, Recorder
from paddlish.runtime.tape import Label

DEVICE_FUNCTIONS[gather_scatter.thread_spans] = unbalanced_span_range

launch_as_is(gather_scatter.delay, "y")
launch_as_is(lazy.read_rows, "out")


@override(gather_scatter.gather)
def gather_override(
    recorder: Recorder, y: View, base: View, has_base: bool, x: View, index: View, block: Any
) -> None:
    recorder.launch_original(LaunchConfig(y.window, columns=x.width))


def _tiles(
    recorder: Recorder, spans: View, power: float, dtype: Any
) -> tuple[View, View, View, View]:
    extent = Extent()
    recorder.resize(extent, reductions.count_tiles, spans)
    tiles, segment_ids, scales = (
        recorder.scratch(extent, 2),
        recorder.scratch(extent, 1),
        recorder.scratch(extent, 1, dtype),
    )
    outer = recorder.scratch(recorder.extent_of(spans.window), 2)
    recorder.call(reductions.tile_spans, tiles, segment_ids, scales, outer, spans, power)
    return tiles, segment_ids, scales, outer


def _two_pass_unless_short(
    recorder: Recorder, y: View, spans: View, record_long: Callable[[], None]
) -> None:
    """Record both paths: the two-pass reduction, and one launch of the original for short spans."""
    short, done = Label(), Label()
    recorder.call(reductions.spans_are_short, spans, jump=short)
    record_long()
    recorder.call(control_flow.always, jump=done)
    recorder.place(short)
    recorder.launch_original(LaunchConfig.by_columns(y))
    recorder.place(done)


@override(embedding_bag.bag)
def embedding_bag_override(
    recorder: Recorder,
    y: View,
    x: View,
    spans: View,
    index: Any,
    weights: Any,
    power: float,
    block: Any,
) -> None:
    def record_long() -> None:
        tiles, _, scales, outer = _tiles(recorder, spans, power, y.buffer.dtype)
        partial = recorder.scratch(tiles.buffer.extent, y.width, y.buffer.dtype)
        recorder.launch(
            LaunchConfig.by_columns(partial),
            embedding_bag.bag,
            partial,
            x,
            tiles,
            index,
            weights,
            0.0,
            block,
        )
        recorder.launch(
            LaunchConfig.by_columns(y),
            embedding_bag.bag,
            y,
            partial,
            outer,
            None,
            scales,
            0.0,
            block,
        )

    _two_pass_unless_short(recorder, y, spans, record_long)


@override(segment_max.segment_max)
def segment_max_override(
    recorder: Recorder, y: View, argmax: View, x: View, spans: View, index: Any
) -> None:
    def record_long() -> None:
        tiles, _, _, outer = _tiles(recorder, spans, 0.0, y.buffer.dtype)
        best, inner = (
            recorder.scratch(tiles.buffer.extent, y.width, z.buffer.dtype) for z in (y, argmax)
        )
        recorder.launch(
            LaunchConfig.by_columns(best), segment_max.segment_max, best, inner, x, tiles, index
        )
        recorder.launch(
            LaunchConfig.by_columns(y), segment_max.segment_max, y, argmax, best, outer, None
        )
        recorder.launch(LaunchConfig.by_elements(y), reductions.resolve_argmax, argmax, inner)

    _two_pass_unless_short(recorder, y, spans, record_long)


@override(segment_max.segment_max_gradient)
def segment_max_gradient_override(
    recorder: Recorder, dx: View, dy: View, argmax: View, index: Any
) -> None:
    recorder.launch(
        LaunchConfig.by_elements(dy), reductions.scatter_to_argmax, dx, dy, argmax, index
    )


def _add_sorted(
    recorder: Recorder, dx: View, dy: View, index: View, spans: Any, scales: Any, weights: Any
) -> None:
    extent, counts = Extent(), [words(0, 0) for _ in range(3)]
    recorder.resize(extent, scatter.count_entries, index, spans)
    entries, offsets = (
        recorder.scratch(extent, 2),
        recorder.scratch(recorder.extent_of(dx.window), 1).flat(),
    )
    tiles, second_pass = (
        recorder.scratch(extent, scatter.TILE_WORDS).with_window(at) for at in counts[:2]
    )
    recorder.call(
        scatter.sort, entries, tiles, counts[0], second_pass, *counts[1:], offsets, index, spans
    )
    partial = recorder.scratch(recorder.extent_of(counts[2]), dx.width, dx.buffer.dtype)
    config = LaunchConfig(tiles.window, columns=dx.width)
    recorder.launch(config, scatter.add_tiles, dx, partial, dy, tiles, entries, scales, weights)
    config = LaunchConfig(second_pass.window, columns=dx.width)
    recorder.launch(config, scatter.add_tiles, dx, partial, partial, second_pass, None, None, None)


@override(gather_scatter.scatter)
def scatter_add_override(
    recorder: Recorder, dx: View, dy: View, index: View, unique: bool, block: Any
) -> None:
    if unique:
        recorder.launch_original(LaunchConfig(dy.window, columns=dx.width))
    else:
        _add_sorted(recorder, dx, dy, index, None, None, None)


@override(embedding_bag.bag_gradient)
def embedding_bag_gradient_override(
    recorder: Recorder,
    dx: View,
    dy: View,
    spans: View,
    index: Any,
    weights: Any,
    power: float,
    block: Any,
) -> None:
    if index is None:
        tiles, segment_ids, scales, _ = _tiles(recorder, spans, power, dx.buffer.dtype)
        config = LaunchConfig(tiles.window, columns=dx.width)
        recorder.launch(
            config, reductions.segment_sum_gradient, dx, dy, tiles, segment_ids, scales, weights
        )
    else:
        scales = recorder.scratch(recorder.extent_of(spans.window), 1, dx.buffer.dtype)
        recorder.call(scatter.span_scales, scales, spans, power)
        _add_sorted(recorder, dx, dy, index, spans, scales, weights)


# Lazy optimizer. The host counts the steps, and the device keeps their history.


@override(lazy.record_step)
def record_step_override(
    recorder: Recorder, history: lazy.History, method: Method, idle_step: Formula
) -> None:
    recorder.launch(
        LaunchConfig(parts_per_row=lazy.BLOCK), lazy.extend_history, history, method, idle_step
    )
    recorder.call(lazy.count_step, history.time, history.decay_powers, jump=recorder.original.jump)


@override(lazy.restart_history)
def restart_history_override(recorder: Recorder, history: lazy.History) -> None:
    recorder.call(reductions.zero_counters, history.time)
    recorder.launch(LaunchConfig(), lazy.begin_transitions, history, 0)
