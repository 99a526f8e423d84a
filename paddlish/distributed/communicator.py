"""The ranks of a job, and all that they do together through MPI.

Every operation is non-blocking underneath. So a rank that waits can give up its core, handle a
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

FAILURE, HEARTBEAT, FAREWELL = range(3)
"""The tags of the only messages that go from one rank to another."""

_SLOT = 128
"""Bytes. An item that is no larger, as most are, is shared in a single operation."""
_EAGER_SECONDS = 0.02
"""How long a wait polls at full speed, before it naps and listens for failures."""
_NAP_SECONDS = 2e-3
_POLLS = 4
_REGROUP_SECONDS = 10.0


class PeerFailure(PaddlishError):
    """Another rank has failed, and will say why."""


class World:
    def __init__(self) -> None:
        self.comm = MPI.COMM_WORLD.Dup()  # A provider may use MPI for ends of its own.
        self.rank, self.size = self.comm.rank, self.comm.size
        self.host = MPI.Get_processor_name()
        self.has_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        nearby = self.comm.Split_type(MPI.COMM_TYPE_SHARED)
        self.has_network = nearby.size < self.size
        nearby.Free()
        self.is_crowded = False
        """Whether this host has more ranks than cores, so that polling would hold the others up."""
        self.sent = 0
        """Bytes for other ranks, as the leanest algorithm for each operation sends them."""
        self.operations = 0
        self._team, self._spare = self.comm.Dup(), self.comm.Dup()
        self._is_listening = True
        self._has_announced = False
        self._abandoned: list[Any] = []

    # Numbers

    def sum(self, array: Array) -> None:
        self._count(2 * array.nbytes * (self.size - 1) // self.size)
        self.wait([self._team.Iallreduce(MPI.IN_PLACE, array)], small=array.size < 4096)

    def start_sum(self, array: Array, total: Array) -> MPI.Request:
        self._count(2 * array.nbytes * (self.size - 1) // self.size)
        return self._team.Iallreduce(array, total)

    def swap_counts(self, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        """Give each rank its row of `counts`, and take a row from each."""
        theirs = np.empty_like(counts)
        self._count(counts.nbytes)
        self.wait([self._team.Ialltoall(counts, theirs)], small=True)
        return theirs

    def swap(self, rows: Array, giving: Array, taking: Array, out: Array | None = None) -> Array:
        """Give each rank its count of `rows` in turn, and take `taking` rows from each."""
        taken = _room_for(rows, taking.sum()) if out is None else out
        width = _row_size(rows)
        self._count((len(rows) - int(giving[self.rank])) * width * rows.itemsize)
        self.wait([self._team.Ialltoallv([rows, giving * width], [taken, taking * width])])
        return taken

    def pool(self, rows: Array, counts: Array, out: Array | None = None) -> Array:
        """The rows of all ranks, which have `counts` each, end to end."""
        pooled = _room_for(rows, counts.sum()) if out is None else out
        self._count(rows.nbytes * (self.size - 1))
        self.wait([self._team.Iallgatherv(rows, [pooled, counts * _row_size(rows)])])
        return pooled

    def gather(self, rows: Array, counts: Array) -> Array:
        """Like `pool` on rank 0. The others get no rows."""
        gathered = _room_for(rows, 0 if self.rank else counts.sum())
        target = None if self.rank else [gathered, counts * _row_size(rows)]
        self._count(rows.nbytes if self.rank else 0)
        self.wait([self._team.Igatherv(rows, target)])
        return gathered

    # Objects

    def share(self, item: _T) -> list[_T]:
        return self._pickled(item, everywhere=True)

    def collect(self, item: _T) -> list[_T]:
        return self._pickled(item, everywhere=False)

    def _pickled(self, item: Any, *, everywhere: bool) -> list[Any]:
        data = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        slot = (len(data).to_bytes(8, "little") + data[:_SLOT]).ljust(8 + _SLOT)
        slots = np.empty((self.size, len(slot)), np.uint8)
        self._count(len(slot) * (self.size - 1))
        self.wait([self._team.Iallgather([slot, MPI.BYTE], [slots, MPI.BYTE])], small=True)
        sizes, parts = slots.view("<i8")[:, 0], list(slots[:, 8:])
        if sizes.max() > _SLOT:
            move = self.pool if everywhere else self.gather
            parts = np.split(move(np.frombuffer(data, np.uint8), sizes), sizes.cumsum()[:-1])
        return [pickle.loads(part.data) for part in parts] if everywhere or not self.rank else []

    # Waiting

    def wait(self, requests: Sequence[MPI.Request], *, small: bool = False) -> None:
        """Large messages move only while both ends poll, so just `small` ones allow long naps."""
        began = time.monotonic()
        try:
            while not any(MPI.Request.Testall(requests) for _ in range(_POLLS)):
                waited = time.monotonic() - began
                if waited > _EAGER_SECONDS and self._is_listening and self.comm.Iprobe(tag=FAILURE):
                    raise PeerFailure("another rank has failed")
                if self.is_crowded or (small and waited > _EAGER_SECONDS):
                    time.sleep(min(waited / 4, _NAP_SECONDS if small else _NAP_SECONDS / 20))
                else:
                    os.sched_yield()
        except BaseException:
            self._abandoned.append(requests)  # They keep alive what MPI may still write to.
            raise

    def _count(self, sent: int) -> None:
        self.sent += sent
        self.operations += 1

    # Failures

    def announce_failure(self) -> None:
        """Make the other ranks leave whatever they wait for."""
        if not self._has_announced:
            self._has_announced = True
            for rank in set(range(self.size)) - {self.rank}:
                self.comm.Isend(b"", rank, FAILURE).Free()

    def earlier_rank_failed(self) -> bool:
        return any(self.comm.Iprobe(rank, FAILURE) for rank in range(self.rank))

    def regroup(self) -> bool:
        """After a failure, leave half-done operations behind. Says if all ranks came in time."""
        self._team, self._is_listening = self._spare, False
        arrived, deadline = self._team.Ibarrier(), time.monotonic() + _REGROUP_SECONDS
        while not arrived.Test():
            if time.monotonic() > deadline:
                return False
            time.sleep(_NAP_SECONDS)
        return True

    def abort(self, status: int) -> NoReturn:
        """End all ranks. The cause has been reported, and MPI's own words would only bury it."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        MPI.COMM_WORLD.Abort(status)
        time.sleep(_REGROUP_SECONDS)  # MPICH only asks its launcher.
        os._exit(status)


def _room_for(rows: Array, count: int) -> Array:
    return np.empty((count, *rows.shape[1:]), rows.dtype)


def _row_size(rows: Array) -> int:
    return rows.shape[1] if rows.ndim > 1 else 1
