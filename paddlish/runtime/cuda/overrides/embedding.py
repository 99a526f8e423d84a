"""Lookups, pooling and the history of lazy tables."""

from collections.abc import Callable
from typing import Any

from paddlish.kernels.cpu import gather_scatter
from paddlish.kernels.cpu.sequence import segment_max
from paddlish.kernels.cuda import reductions, scatter, walking
from paddlish.kernels.optim import lazy
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Extent, View, words
from paddlish.runtime.cuda.overrides.registry import keep, twin
from paddlish.runtime.cuda.recorder import Recorder, Walk
from paddlish.runtime.tape import Label

keep(gather_scatter.recall, "y")
keep(lazy.read_rows, "out")


@twin(gather_scatter.gather)
def _(r: Recorder, y: View, base: View, has_base: bool, x: View, index: View, block: Any) -> None:
    r.launch_original(Walk(y.window, columns=x.width))


def _chunks(r: Recorder, spans: View, power: float, dtype: Any) -> tuple[View, View, View, View]:
    extent = Extent()
    r.resize(extent, reductions.count_chunks, spans)
    chunks, owners, scales = r.scratch(extent, 2), r.scratch(extent, 1), r.scratch(extent, 1, dtype)
    outer = r.scratch(r.extent_of(spans.window), 2)
    r.call(reductions.cut_spans, chunks, owners, scales, outer, spans, power)
    return chunks, owners, scales, outer


def _unless_short(r: Recorder, y: View, spans: View, record_long: Callable[[], None]) -> None:
    """Short spans take the CPU's walk, in one launch."""
    short, done = Label(), Label()
    r.call(reductions.are_short, spans, jump=short)
    record_long()
    r.call(control_flow.always, jump=done)
    r.place(short)
    r.launch_original(Walk.by_columns(y))
    r.place(done)


@twin(gather_scatter.bag)
def _(
    r: Recorder, y: View, x: View, spans: View, index: Any, weights: Any, power: float, block: Any
) -> None:
    def record_long() -> None:
        chunks, _, scales, outer = _chunks(r, spans, power, y.buffer.dtype)
        partial = r.scratch(chunks.buffer.extent, y.width, y.buffer.dtype)
        r.launch(
            Walk.by_columns(partial),
            gather_scatter.bag,
            partial,
            x,
            chunks,
            index,
            weights,
            0.0,
            block,
        )
        r.launch(
            Walk.by_columns(y), gather_scatter.bag, y, partial, outer, None, scales, 0.0, block
        )

    _unless_short(r, y, spans, record_long)


@twin(segment_max.max_pool)
def _(r: Recorder, y: View, winners: View, x: View, spans: View, index: Any) -> None:
    def record_long() -> None:
        chunks, _, _, outer = _chunks(r, spans, 0.0, y.buffer.dtype)
        best, inner = (
            r.scratch(chunks.buffer.extent, y.width, z.buffer.dtype) for z in (y, winners)
        )
        r.launch(Walk.by_columns(best), segment_max.max_pool, best, inner, x, chunks, index)
        r.launch(Walk.by_columns(y), segment_max.max_pool, y, winners, best, outer, None)
        r.launch(Walk.by_numbers(y), reductions.follow_winners, winners, inner)

    _unless_short(r, y, spans, record_long)


@twin(segment_max.max_pool_gradient)
def _(r: Recorder, dx: View, dy: View, winners: View, index: Any) -> None:
    r.launch(Walk.by_numbers(dy), reductions.add_to_winners, dx, dy, winners, index)


def _add_sorted(
    r: Recorder, dx: View, dy: View, index: View, spans: Any, scales: Any, weights: Any
) -> None:
    extent, counts = Extent(), [words(0, 0) for _ in range(3)]
    r.resize(extent, scatter.count_entries, index, spans)
    entries, places = r.scratch(extent, 2), r.scratch(r.extent_of(dx.window), 1).flat()
    chunks, later = (r.scratch(extent, scatter.CHUNK_WORDS).over(at) for at in counts[:2])
    r.call(scatter.sort, entries, chunks, counts[0], later, *counts[1:], places, index, spans)
    partial = r.scratch(r.extent_of(counts[2]), dx.width, dx.buffer.dtype)
    walk = Walk(chunks.window, columns=dx.width)
    r.launch(walk, scatter.add_chunks, dx, partial, dy, chunks, entries, scales, weights)
    walk = Walk(later.window, columns=dx.width)
    r.launch(walk, scatter.add_chunks, dx, partial, partial, later, None, None, None)


@twin(gather_scatter.scatter)
def _(r: Recorder, dx: View, dy: View, index: View, distinct: bool, block: Any) -> None:
    if distinct:
        r.launch_original(Walk(dy.window, columns=dx.width))
    else:
        _add_sorted(r, dx, dy, index, None, None, None)


@twin(gather_scatter.bag_gradient)
def _(
    r: Recorder, dx: View, dy: View, spans: View, index: Any, weights: Any, power: float, block: Any
) -> None:
    if index is None:
        chunks, owners, scales, _ = _chunks(r, spans, power, dx.buffer.dtype)
        walk = Walk(chunks.window, columns=dx.width)
        r.launch(walk, reductions.spread_chunks, dx, dy, chunks, owners, scales, weights)
    else:
        scales = r.scratch(r.extent_of(spans.window), 1, dx.buffer.dtype)
        r.call(scatter.span_scales, scales, spans, power)
        _add_sorted(r, dx, dy, index, spans, scales, weights)


# Tables. The host counts the steps, and the card keeps their history.


@twin(lazy.record_step)
def _(r: Recorder, past: lazy.Past, coasting: float, unbias_b: bool) -> None:
    r.launch(Walk(per_row=lazy.BLOCK), lazy.extend_history, past, coasting, unbias_b)
    r.call(lazy.count_step, past.time, past.fades, jump=r.original.jump)


@twin(lazy.restart_history)
def _(r: Recorder, past: lazy.Past) -> None:
    r.call(walking.clear, past.time)
    r.launch(Walk(), lazy.begin_passages, past, 0)
