"""Recurrences and beam searches as ordinary graphs with cycles.

A loop lays its tokens out in time-major order, like PyTorch's `PackedSequence`: all first tokens,
then all second ones, and so on. The layers of a step treat those rows as their samples, and a
memory is a gather from the step before, so a step needs no special ops. The engine finds the nodes
that lie on a cycle through a memory and runs just those step by step, each time on a span of the
rows. All others run once, on every row.
"""

from paddlish.errors import ConfigError
from paddlish.graph import ops
from paddlish.graph.functional import ragged
from paddlish.graph.ir import (
    BeamSearch,
    Coverage,
    Kind,
    Loop,
    Node,
    Rows,
    Value,
    apply,
    topological_sort,
)
from paddlish.kernels.cpu import ragged as kernels


def loop_over(tokens: Rows, *, reverse: bool) -> Loop:
    """The loop that visits each sample's `tokens` in turn."""
    return tokens.cached(("loop", reverse), lambda: _build_loop(tokens, reverse))


def _build_loop(tokens: Rows, reverse: bool) -> Loop:
    outer = tokens.root.loop
    enclosing = [outer.steps, outer.step_ranges] if outer else [None, None]
    spans = ragged.sequence_spans(tokens)
    node = Node(ops.IndexOp(kernels.pack_sequences, (int(reverse),)), [spans, *enclosing])
    rows = Rows()
    order, sample_ids, previous_rows, boot_index = (
        node.add_output(rows, 1, Kind.IDS) for _ in range(4)
    )
    position = node.add_output(tokens, 1, Kind.IDS)
    steps = node.add_output(tokens, 2, Kind.IDS)  # There are no more steps than tokens.
    step_ranges = node.add_output(outer.tokens if outer else Rows(count=1), 2, Kind.IDS)
    order.coverage = position.coverage = Coverage.ONCE
    sample_ids.coverage = Coverage.MANY
    rows.height_source = order
    rows.loop = Loop(
        rows,
        tokens,
        spans,
        reverse,
        order,
        position,
        sample_ids,
        previous_rows,
        boot_index,
        steps,
        step_ranges,
    )
    return rows.loop


def to_time_major(loop: Loop, x: Value) -> Value:
    """A sequence on the loop's rows: one token at each step."""
    return ragged.gather(ragged.align(x, loop.tokens), loop.order)


def from_time_major(loop: Loop, y: Value) -> Value:
    """The steps' outputs as a sequence again; a nested one if each step gave a sequence."""
    return ragged.select_samples(y, loop.position)


def previous(
    loop: Loop | BeamSearch, width: int, boot: Value | None = None, first_id: int | None = None
) -> Value:
    """A memory: the value later passed to `set_source`, as it was one step earlier.

    `boot` is the initial state, with a row for each sample.
    """
    kind = Kind.DENSE if first_id is None and not (boot and boot.kind is Kind.IDS) else Kind.IDS
    inputs = [None, loop.previous, loop.boot_index, boot]
    return apply(ops.Delay(loop, first_id or 0), inputs, loop.rows, width, kind)


def previous_sequence(loop: Loop, boot: Value) -> Value:
    """Like `previous`, where each step of the source and each sample of `boot` is a sequence."""
    boot_spans = ragged.sequence_spans(boot.rows)
    spans = ragged.index_op(
        kernels.delayed_spans, [None, loop.previous, boot_spans, loop.sample_ids], loop.rows, 2
    )
    rows = ragged.child_rows(spans)
    boot_index = ragged.index_op(
        kernels.gather_span_rows, [spans, boot_spans, loop.boot_index], rows, 1
    )
    return apply(ops.Delay(loop), [None, None, boot_index, boot], rows, boot.width, boot.kind)


def set_source(memory: Value, source: Value) -> None:
    """Close the cycle: `memory` reads `source` one step later."""
    if (source.kind, source.width) != (memory.kind, memory.width):
        raise ConfigError(
            f"remembers {memory.kind.value} of size {memory.width}, "
            f"but {source.node.owner} gives {source.kind.value} of size {source.width}"
        )
    if (spans := memory.rows.spans) is None:
        memory.node[ops.Delay.source] = ragged.align(source, memory.rows, "a memory and its layer")
        return
    source_spans = ragged.sequence_spans(source.rows)
    _, previous_samples, *boot = spans.node.inputs  # The arguments that `previous_sequence` gave.
    if source.rows is not memory.rows:
        if spans.node in topological_sort([source_spans.node]):
            raise ConfigError(
                "remembers a sequence whose length is worked out from the memory's own"
            )
        spans.node.inputs = [source_spans, previous_samples, *boot]
    previous_rows = ragged.index_op(
        kernels.gather_span_rows, [spans, source_spans, previous_samples], memory.rows, 1
    )
    memory.node[ops.Delay.source], memory.node[ops.Delay.previous] = source, previous_rows


def beam_search(samples: Rows, state: ops.BeamState) -> BeamSearch:
    """A beam search for each of `samples`. `finalize` says how its hypotheses are extended."""
    node = Node(state, [None, ragged.sample_spans(samples)])
    rows = Rows()
    sample_ids, previous_rows, boot_index, token = (
        node.add_output(rows, 1, Kind.IDS) for _ in range(4)
    )
    sample_ids.coverage = Coverage.MANY
    rows.height_source = sample_ids
    rows.search = BeamSearch(rows, samples, sample_ids, previous_rows, boot_index, token)
    return rows.search


def finalize(
    search: BeamSearch, ids: Value, probabilities: Value, result_op: ops.BeamResult
) -> Value:
    """Extend hypotheses by `ids` at each step, and return each sample's best sequences.

    `extras["scores"]` has a row for each sample.
    """
    extended = apply(
        ops.BeamStep(), [search.sample_ids, ids, probabilities], search.samples, 0, Kind.IDS
    )
    search.sample_ids.node[ops.BeamState.step] = extended
    node = Node(result_op, [extended])
    results = node.add_output(
        ragged.child_rows(node.add_output(search.samples, 2, Kind.IDS)), 1, Kind.IDS
    )
    results.extras["scores"] = node.add_output(search.samples, result_op.count)
    return results
