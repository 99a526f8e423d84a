"""Recurrences as ordinary graphs.

A loop lays its tokens out in order of time: all first tokens, then all second ones, and so on. The
layers of a step treat those rows as their samples, and a memory is a gather from the step before.
So the step is not special. The engine finds the nodes that lie on a cycle through a memory and runs
just those step by step, each time on a span of the rows. All others run once, on every row.
"""

from paddlish.errors import ConfigError
from paddlish.graph.ir import Coverage, Kind, Loop, Node, Rows, Search, Value, apply, walk
from paddlish.graph.ops import core as ops
from paddlish.graph.ops import ragged


def loop_over(tokens: Rows, *, reverse: bool) -> Loop:
    """The loop that visits each sample's `tokens` in turn."""
    return tokens.derive(("loop", reverse), lambda: _schedule(tokens, reverse))


def _schedule(tokens: Rows, reverse: bool) -> Loop:
    outer = tokens.root.loop
    enclosing = [outer.steps, outer.rounds] if outer else [None, None]
    node = Node(
        ops.Arrange("schedule", (int(reverse),)), [ragged.sequence_spans(tokens), *enclosing]
    )
    rows = Rows()
    order, owner, previous, starter = (node.add_output(rows, 1, Kind.IDS) for _ in range(4))
    position = node.add_output(tokens, 1, Kind.IDS)
    steps = node.add_output(tokens, 2, Kind.IDS)  # There are no more steps than tokens.
    rounds = node.add_output(outer.tokens if outer else Rows(count=1), 2, Kind.IDS)
    order.coverage = position.coverage = Coverage.ONCE
    owner.coverage = Coverage.MANY
    rows.origin = order
    rows.loop = Loop(
        rows,
        tokens,
        node.input(0),
        reverse,
        order,
        position,
        owner,
        previous,
        starter,
        steps,
        rounds,
    )
    return rows.loop


def enter(loop: Loop, x: Value) -> Value:
    """A sequence, a token to each step."""
    return ragged.gather(ragged.align(x, loop.tokens), loop.order)


def leave(loop: Loop, y: Value) -> Value:
    """What every step gave, as a sequence again; a nested one if each step gave a sequence."""
    return ragged.select_samples(y, loop.position)


def recall(
    loop: Loop | Search, width: int, boot: Value | None = None, first_id: int | None = None
) -> Value:
    """What `tie` will name, as it was one step earlier. `boot` has a row for each sample."""
    kind = Kind.REAL if first_id is None and not (boot and boot.kind is Kind.IDS) else Kind.IDS
    inputs = [None, loop.previous, loop.starter, boot]
    return apply(ops.Recall(loop, first_id or 0), inputs, loop.rows, width, kind)


def recall_sequence(loop: Loop, boot: Value) -> Value:
    """Like `recall`, where each step of the source and each sample of `boot` is a sequence."""
    boot_spans = ragged.sequence_spans(boot.rows)
    spans = ragged.arrange(
        "recalled_spans", [None, loop.previous, boot_spans, loop.owner], loop.rows, 2
    )
    rows = ragged.children(spans)
    starter = ragged.arrange("selected_rows", [spans, boot_spans, loop.starter], rows, 1)
    return apply(ops.Recall(loop), [None, None, starter, boot], rows, boot.width, boot.kind)


def tie(memory: Value, source: Value) -> None:
    if (source.kind, source.width) != (memory.kind, memory.width):
        raise ConfigError(
            f"remembers {memory.kind.value} of size {memory.width}, "
            f"but {source.node.owner} gives {source.kind.value} of size {source.width}"
        )
    if (spans := memory.rows.spans) is None:
        memory.node.inputs[0] = ragged.align(source, memory.rows, "a memory and its layer")
        return
    source_spans = ragged.sequence_spans(source.rows)
    if source.rows is not memory.rows:
        if spans.node in walk([source_spans.node]):
            raise ConfigError(
                "remembers a sequence whose length is worked out from the memory's own"
            )
        spans.node.inputs[0] = source_spans
    previous = ragged.arrange(
        "selected_rows", [spans, source_spans, spans.node.input(1)], memory.rows, 1
    )
    memory.node.inputs[:2] = source, previous


def search(samples: Rows, paths: ops.Paths) -> Search:
    """A beam search for each of `samples`. `conclude` says how its paths grow."""
    node = Node(paths, [None, ragged.sample_spans(samples)])
    rows = Rows()
    owner, previous, starter, token = (node.add_output(rows, 1, Kind.IDS) for _ in range(4))
    owner.coverage = Coverage.MANY
    rows.origin = owner
    rows.search = Search(rows, samples, owner, previous, starter, token)
    return rows.search


def conclude(search: Search, ids: Value, probabilities: Value, found: ops.Found) -> Value:
    """The id sequence of each sample's results. `extras["scores"]` has a row for each sample."""
    extended = apply(ops.Extend(), [search.owner, ids, probabilities], search.samples, 0, Kind.IDS)
    search.owner.node.inputs[0] = extended
    node = Node(found, [extended])
    results = node.add_output(
        ragged.children(node.add_output(search.samples, 2, Kind.IDS)), 1, Kind.IDS
    )
    results.extras["scores"] = node.add_output(search.samples, found.count)
    return results
