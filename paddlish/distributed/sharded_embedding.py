"""The rows of tables on their way between ranks. All tables of one width travel together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.distributed.communicator import World
from paddlish.engine.collectives import Read
from paddlish.engine.emitter import Store
from paddlish.engine.ops.gather_scatter import LOOKUP, row_work
from paddlish.engine.program import Gradient
from paddlish.jit.language import Block
from paddlish.kernels.cpu import elementwise, gather_scatter
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Buffer, Extent, View, aligned_zeros, words
from paddlish.runtime.tape import Tape

Keys = NDArray[np.int64]
"""For each row: its table's number in the upper 32 bits, and its id in the lower."""
_ID_BITS = 32


class _Height:
    """Buffers whose height Python sets, in a host call that is given `cells`."""

    def __init__(self) -> None:
        self._extent = Extent()
        self.cells = View.of(words(0, 0))

    def record_resize(self, tape: Tape) -> None:
        tape.resize(self._extent, control_flow.add_height, self.cells, False)

    def buffer(self, tape: Tape, width: int, dtype: Any) -> View:
        return Buffer(self._extent, width, np.dtype(dtype), tape.owner).view()


class _Arrivals:
    """Rows that have come from all ranks, some several times, and the distinct ones among them."""

    def __init__(self, tape: Tape, stores: Mapping[str, Store]) -> None:
        self._stores = stores
        like = next(iter(stores.values())).values
        self._width, self._dtype = like.shape[1], like.dtype
        self._all, self._distinct = _Height(), _Height()
        self._windows = np.zeros((len(stores), 2), np.int64)
        """Each table's stretch of the distinct rows."""
        self.cells = self._all.cells, self._distinct.cells, View.of(self._windows)
        self.places = self._all.buffer(tape, 1, np.int32)
        self.ids = self._distinct.buffer(tape, 1, np.int32)
        self.rows = self._distinct.buffer(tape, self._width, self._dtype)
        self._keys = self._places = np.empty(0, np.int64)

    def note(self, keys: Keys, total: Keys, distinct: Keys, windows: Keys) -> None:
        """In a host call that is given `cells`."""
        self._keys, self._places = np.unique(keys, return_inverse=True)
        total[1], distinct[1] = len(keys), len(self._keys)
        edges = self._keys.searchsorted(np.arange(len(windows) + 1) << _ID_BITS)
        windows[:, 0], windows[:, 1] = edges[:-1], np.diff(edges)

    def record_ids(self, tape: Tape) -> None:
        """Follows the call of `note`."""

        def write(places: NDArray[Any], ids: NDArray[Any]) -> None:
            places[:, 0], ids[:, 0] = self._places, self._keys & (2**_ID_BITS - 1)

        self._all.record_resize(tape)
        self._distinct.record_resize(tape)
        tape.host(write, self.places, self.ids)

    def record_reads(self, tape: Tape) -> None:
        for store, window in zip(self._stores.values(), self._windows, strict=True):
            store.read_rows(tape, self.rows.over(window), self.ids.over(window))

    def new_buffer(self, tape: Tape) -> View:
        """A row for each arrival."""
        return self._all.buffer(tape, self._width, self._dtype)

    def record_sums(self, tape: Tape, terms: View) -> dict[str, Gradient]:
        """Add up a gradient row for each arrival, in order of rank."""
        sums = self._distinct.buffer(tape, self._width, self._dtype)
        tape.call(elementwise.fill, sums.flat(), 0.0)
        _record_scatter(tape, sums, terms, self.places, distinct=False)
        gradients = {}
        for (name, store), window in zip(self._stores.items(), self._windows, strict=True):
            ids, rows = self.ids.over(window), self.rows.over(window)
            gradients[name] = Gradient(sums.over(window), ids, rows)
            if not store.by_rows:
                gradients[name] = _record_dense(tape, store, gradients[name])
        return gradients


class ShardedRows:
    """Ids go to the ranks that hold their rows, the rows come back, and their gradients follow."""

    def __init__(self, world: World, tape: Tape, reads: Mapping[str, Read]) -> None:
        self._world, self._reads = world, reads
        self._arrivals = arrivals = _Arrivals(tape, {x: read.store for x, read in reads.items()})
        self._order = self._giving = self._taking = np.empty(0, np.int64)
        """Of the batch's rows, table after table: those that are asked for, by their holder."""
        tape.host(self._ask, *arrivals.cells, *(read.ids for read in reads.values()))
        arrivals.record_ids(tape)
        arrivals.record_reads(tape)
        outs = (read.out for read in reads.values())
        tape.host(self._answer, arrivals.rows, arrivals.places, *outs)

    def _ask(self, total: Keys, distinct: Keys, windows: Keys, *ids: NDArray[Any]) -> None:
        ranks, joined = self._world.size, np.concatenate(ids)[:, 0]
        rows, holders = np.divmod(joined, ranks)
        holders[joined < 0] = ranks  # No rank has a row for an id that is skipped.
        self._giving = np.bincount(holders, minlength=ranks)[:ranks]
        order = holders.astype(np.min_scalar_type(ranks)).argsort(kind="stable")
        self._order = order[: self._giving.sum()]
        self._taking = self._world.swap_counts(self._giving)
        keys = _keys(rows, ids)[self._order]
        asked = self._world.swap(keys, self._giving, self._taking)
        self._arrivals.note(asked, total, distinct, windows)

    def _answer(self, rows: NDArray[Any], places: NDArray[Any], *outs: NDArray[Any]) -> None:
        fetched = self._world.swap(rows.take(places[:, 0], 0), self._taking, self._giving)
        sources = np.full(sum(map(len, outs)), -1)
        sources[self._order] = np.arange(len(self._order))
        if len(fetched) < len(sources):
            fetched = np.concatenate([fetched, np.zeros((1, rows.shape[1]), rows.dtype)])
        start = 0
        for out in outs:
            fetched.take(sources[start : start + len(out)], 0, out, "wrap")
            start += len(out)

    def record_sums(self, tape: Tape, gradients: Mapping[str, Gradient]) -> dict[str, Gradient]:
        """Those of this rank's rows. Either all of the tables have a gradient, or none has."""

        def send(terms: NDArray[Any], *own: NDArray[Any]) -> None:
            self._world.swap(_joined(own).take(self._order, 0), self._giving, self._taking, terms)

        if not gradients.keys() >= self._reads.keys():
            return {}
        terms = self._arrivals.new_buffer(tape)
        tape.host(send, terms, *(gradients[name].values for name in self._reads))
        return self._arrivals.record_sums(tape, terms)


def record_replicated_sums(
    world: World, tape: Tape, stores: Mapping[str, Store], gradients: Mapping[str, Gradient]
) -> dict[str, Gradient]:
    """For tables that every rank holds, and updates alike: the rows that any rank has used."""
    arrivals = _Arrivals(tape, stores)
    counts, used = np.zeros(world.size, np.int64), np.empty(0, np.int64)

    def tell(total: Keys, distinct: Keys, windows: Keys, *ids: NDArray[Any]) -> None:
        nonlocal used
        joined = np.concatenate(ids)[:, 0]
        used = np.flatnonzero(joined >= 0)
        counts[:] = world.swap_counts(np.full(world.size, len(used)))
        arrivals.note(world.pool(_keys(joined, ids)[used], counts), total, distinct, windows)

    def send(terms: NDArray[Any], *own: NDArray[Any]) -> None:
        rows = _joined(own)
        world.pool(rows if len(rows) == len(used) else rows.take(used, 0), counts, terms)

    tape.host(tell, *arrivals.cells, *filter(None, (gradients[name].ids for name in stores)))
    arrivals.record_ids(tape)
    arrivals.record_reads(tape)
    terms = arrivals.new_buffer(tape)
    tape.host(send, terms, *(gradients[name].values for name in stores))
    return arrivals.record_sums(tape, terms)


def _joined(tables: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return tables[0] if len(tables) == 1 else np.concatenate(tables)


def _keys(rows: NDArray[Any], tables: Sequence[NDArray[Any]]) -> Keys:
    numbers = np.arange(len(tables), dtype=np.int64) << _ID_BITS
    return numbers.repeat(list(map(len, tables))) | rows  # type: ignore[no-any-return]


def _record_scatter(tape: Tape, sums: View, terms: View, index: Any, *, distinct: bool) -> None:
    block, work = Block.covering(min(sums.width, 32)), max(LOOKUP, row_work(sums.width))
    tape.call(gather_scatter.scatter, sums, terms, index, distinct, block, rows=terms, work=work)


def _record_dense(tape: Tape, store: Store, gradient: Gradient) -> Gradient:
    """For a table whose every row takes every step."""
    dense = View.of(aligned_zeros(store.values.shape, store.values.dtype))
    tape.call(elementwise.fill, dense.flat(), 0.0)
    _record_scatter(tape, dense, gradient.values, gradient.ids, distinct=True)
    return Gradient(dense)
