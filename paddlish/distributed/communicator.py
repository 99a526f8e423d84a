"""The MPI communicator: a job's collectives, and its handling of failures.

Every operation is non-blocking underneath. So a rank that waits can yield its core, handle a
signal, and learn that another has failed.
"""

import os
import pickle
import time
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from paddlish.errors import PaddlishError

_T = TypeVar("_T")
Array = NDArray[Any]

FAILURE, HEARTBEAT, SHUTDOWN = range(3)
"""The tags of the only point-to-point messages."""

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
        self.wait([self._collective_comm.Iallreduce(MPI.IN_PLACE, array)], small=array.size < 4096)

    def all_reduce_async(self, array: Array, total: Array) -> MPI.Request:
        self._count_traffic(2 * array.nbytes * (self.size - 1) // self.size)
        return self._collective_comm.Iallreduce(array, total)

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
        width = _row_size(rows)
        self._count_traffic((len(rows) - int(send_counts[self.rank])) * width * rows.itemsize)
        self.wait(
            [
                self._collective_comm.Ialltoallv(
                    [rows, send_counts * width], [received, recv_counts * width]
                )
            ]
        )
        return received

    def all_gather_rows(self, rows: Array, counts: Array, out: Array | None = None) -> Array:
        """The rows of all ranks, which have `counts` each, concatenated."""
        gathered = _empty_rows(rows, counts.sum()) if out is None else out
        self._count_traffic(rows.nbytes * (self.size - 1))
        self.wait([self._collective_comm.Iallgatherv(rows, [gathered, counts * _row_size(rows)])])
        return gathered

    def gather_rows(self, rows: Array, counts: Array) -> Array:
        """Like `all_gather_rows` on rank 0. The others get no rows."""
        gathered = _empty_rows(rows, 0 if self.rank else counts.sum())
        target = None if self.rank else [gathered, counts * _row_size(rows)]
        self._count_traffic(rows.nbytes if self.rank else 0)
        self.wait([self._collective_comm.Igatherv(rows, target)])
        return gathered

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


def _empty_rows(rows: Array, count: int) -> Array:
    return np.empty((count, *rows.shape[1:]), rows.dtype)


def _row_size(rows: Array) -> int:
    return rows.shape[1] if rows.ndim > 1 else 1
