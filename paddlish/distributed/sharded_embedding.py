"""Exchanges embedding rows and their gradients between ranks.

Sharded tables use all_to_all, and replicated ones all_gather. Tables of one width go together.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.distributed.communicator import Communicator
from paddlish.engine.collectives import ShardedRead
from paddlish.engine.ops.gather_scatter import ROW_LOOKUP_WORK, row_work
from paddlish.engine.parameters import Gradient, ParameterStore
from paddlish.jit.language import BlockSize
from paddlish.kernels.cpu import elementwise, gather_scatter
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Buffer, Extent, View, aligned_zeros, words
from paddlish.runtime.tape import Tape

Keys = NDArray[np.int64]
"""For each row: its table's number in the upper 32 bits, and its id in the lower."""
_ID_BITS = 32


class _HostSizedRows:
    """Buffers whose height Python sets, in a host call that is given `sizes`."""

    def __init__(self) -> None:
        self._extent = Extent()
        self.sizes = View.of(words(0, 0))

    def record_resize(self, tape: Tape) -> None:
        tape.resize(self._extent, control_flow.add_height, self.sizes, False)

    def buffer(self, tape: Tape, width: int, dtype: Any) -> View:
        return Buffer(self._extent, width, np.dtype(dtype), tape.owner).view()


class _ReceivedRows:
    """The rows received from all ranks, with duplicates, and the unique ones among them."""

    def __init__(self, tape: Tape, stores: Mapping[str, ParameterStore]) -> None:
        self._stores = stores
        like = next(iter(stores.values())).values
        self._width, self._dtype = like.shape[1], like.dtype
        self._all, self._unique = _HostSizedRows(), _HostSizedRows()
        self._windows = np.zeros((len(stores), 2), np.int64)
        """Each table's start and count among the unique rows."""
        self.sizes = self._all.sizes, self._unique.sizes, View.of(self._windows)
        self.inverse = self._all.buffer(tape, 1, np.int32)
        self.ids = self._unique.buffer(tape, 1, np.int32)
        self.rows = self._unique.buffer(tape, self._width, self._dtype)
        self._keys = self._inverse = np.empty(0, np.int64)

    def deduplicate(self, keys: Keys, total: Keys, unique: Keys, windows: Keys) -> None:
        """Find the unique keys. Call it in a host call that is given `sizes`."""
        self._keys, self._inverse = np.unique(keys, return_inverse=True)
        total[1], unique[1] = len(keys), len(self._keys)
        edges = self._keys.searchsorted(np.arange(len(windows) + 1) << _ID_BITS)
        windows[:, 0], windows[:, 1] = edges[:-1], np.diff(edges)

    def record_ids(self, tape: Tape) -> None:
        """Record this after the host call of `deduplicate`."""

        def write(inverse: NDArray[Any], ids: NDArray[Any]) -> None:
            inverse[:, 0], ids[:, 0] = self._inverse, self._keys & (2**_ID_BITS - 1)

        self._all.record_resize(tape)
        self._unique.record_resize(tape)
        tape.call_host(write, self.inverse, self.ids)

    def record_reads(self, tape: Tape) -> None:
        for store, window in zip(self._stores.values(), self._windows, strict=True):
            store.read_rows(tape, self.rows.with_window(window), self.ids.with_window(window))

    def new_buffer(self, tape: Tape) -> View:
        """A buffer with a row for each received one."""
        return self._all.buffer(tape, self._width, self._dtype)

    def record_sums(self, tape: Tape, row_gradients: View) -> dict[str, Gradient]:
        """Sum the gradients of the received rows by unique id, in order of rank."""
        sums = self._unique.buffer(tape, self._width, self._dtype)
        tape.call(elementwise.fill, sums.flat(), 0.0)
        _record_scatter(tape, sums, row_gradients, self.inverse, unique=False)
        gradients = {}
        for (name, store), window in zip(self._stores.items(), self._windows, strict=True):
            ids, rows = self.ids.with_window(window), self.rows.with_window(window)
            gradients[name] = Gradient(sums.with_window(window), ids, rows)
            if not store.is_row_wise:
                gradients[name] = _record_dense(tape, store, gradients[name])
        return gradients


class ShardedLookup:
    """Lookups in sharded tables: all_to_all of the ids, then of the rows, then of the gradients."""

    def __init__(self, comm: Communicator, tape: Tape, reads: Mapping[str, ShardedRead]) -> None:
        self._comm, self._reads = comm, reads
        self._received = received = _ReceivedRows(
            tape, {x: read.store for x, read in reads.items()}
        )
        self._order = self._send_counts = self._recv_counts = np.empty(0, np.int64)
        """`_order` sorts the batch's ids, of all tables, by the rank that holds their rows."""
        tape.call_host(self._exchange_ids, *received.sizes, *(read.ids for read in reads.values()))
        received.record_ids(tape)
        received.record_reads(tape)
        outs = (read.out for read in reads.values())
        tape.call_host(self._exchange_rows, received.rows, received.inverse, *outs)

    def _exchange_ids(self, total: Keys, unique: Keys, windows: Keys, *ids: NDArray[Any]) -> None:
        world_size, all_ids = self._comm.size, np.concatenate(ids)[:, 0]
        rows, owner_ranks = np.divmod(all_ids, world_size)
        owner_ranks[all_ids < 0] = world_size  # No rank has a row for an id that is skipped.
        self._send_counts = np.bincount(owner_ranks, minlength=world_size)[:world_size]
        order = owner_ranks.astype(np.min_scalar_type(world_size)).argsort(kind="stable")
        self._order = order[: self._send_counts.sum()]
        self._recv_counts = self._comm.all_to_all_counts(self._send_counts)
        keys = _keys(rows, ids)[self._order]
        requested = self._comm.all_to_all(keys, self._send_counts, self._recv_counts)
        self._received.deduplicate(requested, total, unique, windows)

    def _exchange_rows(
        self, rows: NDArray[Any], inverse: NDArray[Any], *outs: NDArray[Any]
    ) -> None:
        fetched = self._comm.all_to_all(
            rows.take(inverse[:, 0], 0), self._recv_counts, self._send_counts
        )
        sources = np.full(sum(map(len, outs)), -1)
        sources[self._order] = np.arange(len(self._order))
        if len(fetched) < len(sources):
            fetched = np.concatenate([fetched, np.zeros((1, rows.shape[1]), rows.dtype)])
        start = 0
        for out in outs:
            fetched.take(sources[start : start + len(out)], 0, out, "wrap")
            start += len(out)

    def record_sums(self, tape: Tape, gradients: Mapping[str, Gradient]) -> dict[str, Gradient]:
        """The gradients of this rank's rows. Either all of the tables have one, or none has."""

        def send(row_gradients: NDArray[Any], *local: NDArray[Any]) -> None:
            self._comm.all_to_all(
                _concatenated(local).take(self._order, 0),
                self._send_counts,
                self._recv_counts,
                row_gradients,
            )

        if not gradients.keys() >= self._reads.keys():
            return {}
        row_gradients = self._received.new_buffer(tape)
        tape.call_host(send, row_gradients, *(gradients[name].values for name in self._reads))
        return self._received.record_sums(tape, row_gradients)


def record_replicated_sums(
    comm: Communicator,
    tape: Tape,
    stores: Mapping[str, ParameterStore],
    gradients: Mapping[str, Gradient],
) -> dict[str, Gradient]:
    """The gradients of replicated tables, summed over the rows that any rank has used."""
    received = _ReceivedRows(tape, stores)
    counts, used = np.zeros(comm.size, np.int64), np.empty(0, np.int64)

    def gather_ids(total: Keys, unique: Keys, windows: Keys, *ids: NDArray[Any]) -> None:
        nonlocal used
        all_ids = np.concatenate(ids)[:, 0]
        used = np.flatnonzero(all_ids >= 0)
        counts[:] = comm.all_to_all_counts(np.full(comm.size, len(used)))
        received.deduplicate(
            comm.all_gather_rows(_keys(all_ids, ids)[used], counts), total, unique, windows
        )

    def send(row_gradients: NDArray[Any], *local: NDArray[Any]) -> None:
        rows = _concatenated(local)
        comm.all_gather_rows(
            rows if len(rows) == len(used) else rows.take(used, 0), counts, row_gradients
        )

    tape.call_host(
        gather_ids, *received.sizes, *filter(None, (gradients[name].ids for name in stores))
    )
    received.record_ids(tape)
    received.record_reads(tape)
    row_gradients = received.new_buffer(tape)
    tape.call_host(send, row_gradients, *(gradients[name].values for name in stores))
    return received.record_sums(tape, row_gradients)


def _concatenated(tables: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return tables[0] if len(tables) == 1 else np.concatenate(tables)


def _keys(rows: NDArray[Any], tables: Sequence[NDArray[Any]]) -> Keys:
    numbers = np.arange(len(tables), dtype=np.int64) << _ID_BITS
    return numbers.repeat(list(map(len, tables))) | rows  # type: ignore[no-any-return]


def _record_scatter(
    tape: Tape, sums: View, row_gradients: View, index: Any, *, unique: bool
) -> None:
    block, work = (
        BlockSize.covering(min(sums.width, 32)),
        max(ROW_LOOKUP_WORK, row_work(sums.width)),
    )
    tape.call(
        gather_scatter.scatter,
        sums,
        row_gradients,
        index,
        unique,
        block,
        rows=row_gradients,
        work=work,
    )


def _record_dense(tape: Tape, store: ParameterStore, gradient: Gradient) -> Gradient:
    """Scatter row gradients into a dense one, for a table with dense updates."""
    dense = View.of(aligned_zeros(store.values.shape, store.values.dtype))
    tape.call(elementwise.fill, dense.flat(), 0.0)
    _record_scatter(tape, dense, gradient.values, gradient.ids, unique=True)
    return Gradient(dense)
