"""Overrides of the CRF's weight gradient and the CTC loss."""

from typing import Any

from paddlish.jit.cuda.retarget import WARP
from paddlish.kernels.cpu.sequence import crf, ctc
from paddlish.kernels.cuda import reductions
from paddlish.runtime.buffers import Extent, View, words
from paddlish.runtime.cuda.overrides.registry import override
from paddlish.runtime.cuda.recorder import LaunchConfig, Recorder

CTC_WORKSPACES = 256
CRF_MAX_PARTIALS = 128
CRF_MAX_ELEMENTS = 1 << 22
"""The most elements that the partial sums of a CRF's gradient may hold."""


@override(crf.weight_gradient)
def crf_weight_gradient_override(
    recorder: Recorder,
    dw: View,
    add: bool,
    counts: View,
    marginals: View,
    dy: View,
    spans: View,
    label: View,
    params: crf.CrfParameters,
    state: crf.ForwardState,
) -> None:
    tags, dtype = dw.width, dw.buffer.dtype
    limit = max(1, min(CRF_MAX_PARTIALS, CRF_MAX_ELEMENTS // (tags * counts.width)))
    extent, window = Extent(limit), words(0, 0)
    recorder.call(reductions.limit_partials, window, spans.window, limit)
    dws, partial_counts = (
        recorder.scratch(extent, width, dtype).with_window(window)
        for width in ((crf.TRANSITIONS + tags) * tags, tags * counts.width)
    )
    arguments = counts, marginals, dy, spans, label, params, state
    recorder.launch(
        LaunchConfig(window, tags),
        reductions.crf_partial_gradients,
        dws,
        partial_counts,
        *arguments,
    )
    recorder.launch(
        LaunchConfig(columns=dws.width),
        reductions.partial_sums,
        dw.reshaped(words(0, 1), dws.width),
        add,
        dws,
    )


@override(ctc.cost)
def ctc_cost_override(
    recorder: Recorder,
    y: View,
    dp: Any,
    workspaces: View,
    p: View,
    logits: Any,
    spans: View,
    labels: View,
    label_spans: View,
    blank: int,
    threads: int,
) -> None:
    extent = Extent()
    recorder.resize(extent, ctc.size_workspaces, spans, label_spans, CTC_WORKSPACES, WARP)
    scratch = recorder.scratch(extent, 1, y.buffer.dtype).flat()
    arguments = y, dp, scratch, p, logits, spans, labels, label_spans, blank, CTC_WORKSPACES
    config = LaunchConfig(spans.window, max_parts=CTC_WORKSPACES)
    recorder.launch(config, ctc.cost, *arguments, on_stop=recorder.original.on_stop)
