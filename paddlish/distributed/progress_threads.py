"""The heartbeat and MPI progress threads. Neither takes part in a collective."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mpi4py import MPI

from paddlish.distributed.communicator import HEARTBEAT, SHUTDOWN, Communicator

_BEAT_SECONDS = 0.5
_POLL_SECONDS = 2e-4


@contextmanager
def heartbeat(
    comm: Communicator, timeout: float, on_silence: Callable[[int], None]
) -> Iterator[None]:
    """Each rank listens for the one before it, as a launcher may never learn of a lost host."""
    mpi_comm, done = comm.mpi_comm, threading.Event()
    before, after = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size

    def receive_heartbeats() -> bool:
        count = 0
        for _ in range(2):  # The first probe may only make MPI fetch what has arrived.
            while mpi_comm.Iprobe(before, HEARTBEAT):
                mpi_comm.Recv(bytearray(), before, HEARTBEAT)
                count += 1
        return count > 0

    def beat() -> None:
        silent = 0  # In beats, so that the time for which a whole job is suspended is not counted.
        while not done.wait(_BEAT_SECONDS):
            mpi_comm.Isend(b"", after, HEARTBEAT).Free()
            silent = 0 if receive_heartbeats() else silent + 1
            if silent * _BEAT_SECONDS > timeout:
                on_silence(before)

    thread = threading.Thread(target=beat, name="paddlish heartbeat", daemon=True)
    if comm.has_threads and timeout:
        thread.start()
    yield  # After an exception the heartbeat continues, until the job is aborted.
    done.set()
    if thread.is_alive():
        thread.join()
    shutdown_requests = (
        mpi_comm.Isend(b"", after, SHUTDOWN),
        mpi_comm.Irecv(bytearray(), before, SHUTDOWN),
    )
    comm.wait(shutdown_requests, small=True)
    receive_heartbeats()  # MPI complains of messages that were never received.


class ProgressThread:
    """MPI moves data only while something calls it, so this polls it during the backward pass."""

    def __init__(self, comm: Communicator) -> None:
        self._mpi_comm: MPI.Comm = comm.mpi_comm
        self._busy = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="paddlish MPI progress", daemon=True)
        # In shared memory it is the cores that move the data, so nothing could overlap.
        if comm.has_threads and comm.has_network:
            self._thread.start()

    def start(self) -> None:
        self._busy.set()

    def stop(self) -> None:
        self._busy.clear()

    def close(self) -> None:
        self._closed = True
        self._busy.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while self._busy.wait() and not self._closed:
            self._mpi_comm.Iprobe(tag=SHUTDOWN)
            time.sleep(_POLL_SECONDS)
