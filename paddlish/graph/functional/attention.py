"""Attention and positions, over whole sequences or one step of a beam search at a time."""

from dataclasses import replace

from paddlish.errors import ConfigError
from paddlish.graph import ops
from paddlish.graph.functional import asserts, embedding, loops, ragged
from paddlish.graph.ir import BeamSearch, Kind, Node, Rows, Value, apply
from paddlish.kernels.cpu import ragged as ragged_kernels
from paddlish.kernels.cpu.sequence import positions as kernels


def attend(op: ops.Attention, q: Value, k: Value, v: Value, key_spans: Value) -> Value:
    """Each sample's rows of `q` attend to its span of `k` and `v`."""
    samples = q.rows.root
    ids = samples.cached(
        "numbers", lambda: ragged.index_op(ragged_kernels.row_numbers, [], samples, 1)
    )
    return apply(op, [q, k, v, ragged.sample_spans(q.rows), key_spans, ids], q.rows, q.width)


def self_attend(op: ops.Attention, q: Value, k: Value, v: Value) -> Value:
    """A sequence attends to itself. In a beam search, a step attends to the steps so far."""
    if search := q.rows.search:
        if not op.causal:
            raise ConfigError("cannot see later tokens in a beam_search, so it needs causal=True")
        op, k, v = replace(op, causal=False), history(search, k), history(search, v)
    return attend(op, q, k, v, ragged.sequence_spans(k.rows))


def source_and_spans(source: Value) -> tuple[Value, Value]:
    """The rows to make keys and values of, and each sample's span of them.

    A beam search would copy a static input for each hypothesis at each step. They share it instead.
    """
    spans, search = ragged.sequence_spans(source.rows), source.rows.root.search
    if search and isinstance(op := source.op, ops.Gather):
        outer = source.node[op.x]
        if outer.rows.parent is search.samples and source.node[op.index] is (
            ragged.select_sequences(outer.rows, search.sample_ids)
        ):
            return outer, ragged.gather(ragged.inner_spans(outer.rows), search.sample_ids)
    return source, spans


def history(search: BeamSearch, x: Value) -> Value:
    """For each hypothesis, the sequence of what `x` was at each of its steps: a key-value cache.

    It is a memory of itself, reordered with the beams, and extended by the current row of `x`.
    """

    def indices() -> list[Value]:
        spans = ragged.index_op(kernels.history_spans, [positions(search.rows)], search.rows, 2)
        node = Node(ops.IndexOp(kernels.history_rows), [spans, search.previous])
        rows = ragged.child_rows(spans)
        return [node.add_output(rows, 1, Kind.IDS) for _ in range(2)]

    earlier, newest = search.rows.cached("history", indices)
    y = apply(ops.Delay(search), [None, earlier, newest, x], earlier.rows, x.width)
    y.node[ops.Delay.source] = y
    return y


def positions(rows: Rows) -> Value:
    """Each token's position in its sample, from 0. In a beam search, the number of the step."""

    def make() -> Value:
        if not rows.search:
            spans = ragged.sequence_spans(rows)
            return ragged.index_op(ragged_kernels.segment_positions, [spans], rows, 1)
        step = loops.previous(rows.search, 1, first_id=0)
        loops.set_source(step, ragged.index_op(kernels.next_positions, [step], rows, 1))
        return step

    return rows.cached("positions", make)


def learned_positions(
    table: Value,
    rows: Rows,
    remedy: str = "raise that, shorten the sequence, or use sinusoidal positions",
) -> Value:
    """The table's row for each position. A longer sequence is an error."""
    limit = table.rows.count or 0
    if rows.search:
        state = rows.search.sample_ids.op
        if isinstance(state, ops.BeamState) and state.max_length > limit:
            raise ConfigError(
                f"has {limit} positions, but its beam_search has a max_length of {state.max_length}"
            )
        return ragged.gather(table, positions(rows))
    message = f"got a sequence of more than its max_length of {limit} tokens; {remedy}"
    spans = ragged.sequence_spans(rows)
    check = ragged.index_op(
        kernels.assert_max_length, [spans], spans.rows, 0, limit, error_message=message
    )
    ids = asserts.with_dependency(check, positions(rows))
    ids.id_range = limit
    return embedding.embedding(table, ids)


def sinusoidal_positions(rows: Rows, width: int) -> Value:
    """Outside a beam search, each position's row is computed once for the batch."""
    if rows.search:
        return apply(ops.Sinusoids(), [positions(rows)], rows, width)
    unique, inverse = embedding.unique_below([positions(rows)], ragged_kernels.MAX_ROWS)
    return ragged.gather(apply(ops.Sinusoids(), [unique], unique.rows, width), inverse)
