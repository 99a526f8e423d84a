"""The CRF and CTC."""

from typing import Any

from paddlish.jit.cuda.retarget import WARP
from paddlish.kernels.cpu.sequence import crf, ctc
from paddlish.kernels.cuda import reductions
from paddlish.runtime.buffers import Extent, View, words
from paddlish.runtime.cuda.overrides.registry import twin
from paddlish.runtime.cuda.recorder import Recorder, Walk

CTC_WORKSPACES = 256
CRF_PIECES = 128
CRF_NUMBERS = 1 << 22
"""The most that the pieces of a CRF's gradient may hold."""


@twin(crf.weight_gradient)
def _(
    r: Recorder,
    dw: View,
    add: bool,
    flows: View,
    beliefs: View,
    dy: View,
    spans: View,
    label: View,
    chain: crf.Chain,
    trail: crf.Trail,
) -> None:
    tags, dtype = dw.width, dw.buffer.dtype
    most = max(1, min(CRF_PIECES, CRF_NUMBERS // (tags * flows.width)))
    extent, window = Extent(most), words(0, 0)
    r.call(reductions.limit_pieces, window, spans.window, most)
    dws, own_flows = (
        r.scratch(extent, width, dtype).over(window)
        for width in ((crf.MOVES + tags) * tags, tags * flows.width)
    )
    given = flows, beliefs, dy, spans, label, chain, trail
    r.launch(Walk(window, tags), reductions.crf_pieces, dws, own_flows, *given)
    r.launch(
        Walk(columns=dws.width),
        reductions.sum_pieces,
        dw.reshaped(words(0, 1), dws.width),
        add,
        dws,
    )


@twin(ctc.cost)
def _(
    r: Recorder,
    y: View,
    slopes: Any,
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
    r.resize(extent, ctc.measure, spans, label_spans, CTC_WORKSPACES, WARP)
    room = r.scratch(extent, 1, y.buffer.dtype).flat()
    arguments = y, slopes, room, p, logits, spans, labels, label_spans, blank, CTC_WORKSPACES
    walk = Walk(spans.window, most=CTC_WORKSPACES)
    r.launch(walk, ctc.cost, *arguments, on_stop=r.original.on_stop)
