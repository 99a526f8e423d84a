"""The MPI communicator: a job's collectives, and its handling of failures.

Every operation is non-blocking underneath. So a rank that waits can yield its core, handle a
signal, and learn that another has failed.
"""

import os
import pickle
import time
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NoReturn, TypeVar

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from paddlish.errors import PaddlishError

_T = TypeVar("_T")
Array = NDArray[Any]

FAILURE, HEARTBEAT, SHUTDOWN = range(3)
"""The tags of the point-to-point messages on `mpi_comm`."""

MAX_MESSAGE_BYTES = 1 << 30
"""Larger arrays go in pieces, as Open MPI takes counts and offsets only below 2**31."""
_INLINE_BYTES = 128
"""A pickled item that is no larger, as most are, takes a single all_gather."""
_SPIN_SECONDS = 0.02
"""How long a wait spins, before it sleeps between polls and listens for failures."""
_SLEEP_SECONDS = 2e-3
_POLLS = 4
_REGROUP_SECONDS = 10.0


class PeerFailure(PaddlishError):
    """Another rank has failed, and will say why."""


class Communicator:
    def __init__(self) -> None:
        self.mpi_comm = MPI.COMM_WORLD.Dup()  # A provider may use MPI itself.
        self.rank, self.size = self.mpi_comm.rank, self.mpi_comm.size
        self.host = MPI.Get_processor_name()
        self.has_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        same_host = self.mpi_comm.Split_type(MPI.COMM_TYPE_SHARED)
        self.has_network = same_host.size < self.size
        same_host.Free()
        self.is_oversubscribed = False
        """Whether this host has more ranks than cores, so that polling would hold the others up."""
        self.sent = 0
        """Bytes sent to other ranks, assuming bandwidth-optimal collectives."""
        self.operations = 0
        self._collective_comm, self._spare_comm = self.mpi_comm.Dup(), self.mpi_comm.Dup()
        self._is_listening = True
        self._has_announced = False
        self._abandoned: list[Any] = []

    # Arrays

    def all_reduce(self, array: Array) -> None:
        self._count_traffic(2 * array.nbytes * (self.size - 1) // self.size)
        requests = [self._collective_comm.Iallreduce(MPI.IN_PLACE, x) for x in _pieces(array)]
        self.wait(requests, small=array.size < 4096)

    def all_reduce_async(self, array: Array, total: Array) -> list[MPI.Request]:
        self._count_traffic(2 * array.nbytes * (self.size - 1) // self.size)
        return list(map(self._collective_comm.Iallreduce, _pieces(array), _pieces(total)))

    def all_to_all_counts(self, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        """Send each rank its row of `counts`, and receive a row from each."""
        received = np.empty_like(counts)
        self._count_traffic(counts.nbytes)
        self.wait([self._collective_comm.Ialltoall(counts, received)], small=True)
        return received

    def all_to_all(
        self, rows: Array, send_counts: Array, recv_counts: Array, out: Array | None = None
    ) -> Array:
        """Send rank i the next `send_counts[i]` of `rows`, and receive `recv_counts[i]` from it."""
        received = _empty_rows(rows, recv_counts.sum()) if out is None else out
        sent_rows = len(rows) - int(send_counts[self.rank])
        self._count_traffic(sent_rows * _row_size(rows) * rows.itemsize)
        # No rank knows whether another has too much for a collective, so none is ever used.
        self._exchange(_split(rows, send_counts), _split(received, recv_counts))
        return received

    def all_gather_rows(self, rows: Array, counts: Array, out: Array | None = None) -> Array:
        """The rows of all ranks, which have `counts` each, concatenated."""
        gathered = _empty_rows(rows, counts.sum()) if out is None else out
        self._count_traffic(rows.nbytes * (self.size - 1))
        if _fit_one_message(rows, counts):
            target = [gathered, counts * _row_size(rows)]
            self.wait([self._collective_comm.Iallgatherv(rows, target)])
        else:
            self._exchange([rows] * self.size, _split(gathered, counts))
        return gathered

    def gather_rows(self, rows: Array, counts: Array) -> Array:
        """Like `all_gather_rows` on rank 0. The others get no rows."""
        gathered = _empty_rows(rows, 0 if self.rank else counts.sum())
        self._count_traffic(rows.nbytes if self.rank else 0)
        if _fit_one_message(rows, counts):
            target = None if self.rank else [gathered, counts * _row_size(rows)]
            self.wait([self._collective_comm.Igatherv(rows, target)])
        else:
            self._exchange([rows], [] if self.rank else _split(gathered, counts))
        return gathered

    def _exchange(self, sent: Sequence[Array], received: Sequence[Array]) -> None:
        """Send `sent[i]` to rank i, and fill `received[i]` from it."""
        comm = self._collective_comm
        self.wait(
            [
                start(piece, rank, 0)
                for start, arrays in ((comm.Irecv, received), (comm.Isend, sent))
                for rank, array in enumerate(arrays)
                for piece in _pieces(array)
            ]
        )

    # Objects

    def all_gather(self, item: _T) -> list[_T]:
        return self._gather_pickled(item, everywhere=True)

    def gather(self, item: _T) -> list[_T]:
        return self._gather_pickled(item, everywhere=False)

    def _gather_pickled(self, item: Any, *, everywhere: bool) -> list[Any]:
        data = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        header = (len(data).to_bytes(8, "little") + data[:_INLINE_BYTES]).ljust(8 + _INLINE_BYTES)
        headers = np.empty((self.size, len(header)), np.uint8)
        self._count_traffic(len(header) * (self.size - 1))
        self.wait(
            [self._collective_comm.Iallgather([header, MPI.BYTE], [headers, MPI.BYTE])], small=True
        )
        sizes, parts = headers.view("<i8")[:, 0], list(headers[:, 8:])
        if sizes.max() > _INLINE_BYTES:
            collective = self.all_gather_rows if everywhere else self.gather_rows
            parts = np.split(collective(np.frombuffer(data, np.uint8), sizes), sizes.cumsum()[:-1])
        return [pickle.loads(part.data) for part in parts] if everywhere or not self.rank else []

    # Waiting

    def wait(self, requests: Sequence[MPI.Request], *, small: bool = False) -> None:
        """Large messages move only while both ends poll, so only `small` ones may sleep long."""
        began = time.monotonic()
        try:
            while not any(MPI.Request.Testall(requests) for _ in range(_POLLS)):
                waited = time.monotonic() - began
                if (
                    waited > _SPIN_SECONDS
                    and self._is_listening
                    and self.mpi_comm.Iprobe(tag=FAILURE)
                ):
                    raise PeerFailure("another rank has failed")
                if self.is_oversubscribed or (small and waited > _SPIN_SECONDS):
                    time.sleep(min(waited / 4, _SLEEP_SECONDS if small else _SLEEP_SECONDS / 20))
                else:
                    os.sched_yield()
        except BaseException:
            self._abandoned.append(requests)  # They keep alive what MPI may still write to.
            raise

    def _count_traffic(self, sent: int) -> None:
        self.sent += sent
        self.operations += 1

    # Failures

    def announce_failure(self) -> None:
        """Make the other ranks raise `PeerFailure` from whatever they wait for."""
        if not self._has_announced:
            self._has_announced = True
            for rank in set(range(self.size)) - {self.rank}:
                self.mpi_comm.Isend(b"", rank, FAILURE).Free()

    def earlier_rank_failed(self) -> bool:
        return any(self.mpi_comm.Iprobe(rank, FAILURE) for rank in range(self.rank))

    def regroup(self) -> bool:
        """After a failure, switch to the spare communicator. Returns whether all ranks did."""
        self._collective_comm, self._is_listening = self._spare_comm, False
        arrived, deadline = self._collective_comm.Ibarrier(), time.monotonic() + _REGROUP_SECONDS
        while not arrived.Test():
            if time.monotonic() > deadline:
                return False
            time.sleep(_SLEEP_SECONDS)
        return True

    def abort(self, status: int) -> NoReturn:
        """End all ranks. The cause has been reported, and MPI's own message would only bury it."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        MPI.COMM_WORLD.Abort(status)
        time.sleep(_REGROUP_SECONDS)  # MPICH only asks its launcher.
        os._exit(status)


def _pieces(array: Array) -> list[Array]:
    """Views of a contiguous array that each fit in a message."""
    if array.nbytes <= MAX_MESSAGE_BYTES:
        return [array]
    flat, size = np.frombuffer(array.data, array.dtype), MAX_MESSAGE_BYTES // array.itemsize
    return [flat[start : start + size] for start in range(0, len(flat), size)]


def _fit_one_message(rows: Array, counts: Array) -> bool:
    return int(counts.sum()) * _row_size(rows) * rows.itemsize <= MAX_MESSAGE_BYTES


def _split(rows: Array, counts: Array) -> list[Array]:
    return [rows[start:stop] for start, stop in pairwise([0, *accumulate(counts.tolist())])]


def _empty_rows(rows: Array, count: int) -> Array:
    return np.empty((count, *rows.shape[1:]), rows.dtype)


def _row_size(rows: Array) -> int:
    return rows.shape[1] if rows.ndim > 1 else 1
