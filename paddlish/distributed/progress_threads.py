"""Threads that call MPI while the main one computes. Neither takes part in a collective."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mpi4py import MPI

from paddlish.distributed.communicator import FAREWELL, HEARTBEAT, World

_BEAT_SECONDS = 0.5
_PUMP_SECONDS = 2e-4


@contextmanager
def heartbeat(world: World, patience: float, on_silence: Callable[[int], None]) -> Iterator[None]:
    """Each rank listens for the one before it, as a launcher may never learn of a lost host."""
    comm, done = world.comm, threading.Event()
    before, after = (world.rank - 1) % world.size, (world.rank + 1) % world.size

    def has_heard() -> bool:
        count = 0
        for _ in range(2):  # The first look may only make MPI fetch what has come.
            while comm.Iprobe(before, HEARTBEAT):
                comm.Recv(bytearray(), before, HEARTBEAT)
                count += 1
        return count > 0

    def beat() -> None:
        silent = 0  # In beats, so that the time for which a whole job is suspended is not counted.
        while not done.wait(_BEAT_SECONDS):
            comm.Isend(b"", after, HEARTBEAT).Free()
            silent = 0 if has_heard() else silent + 1
            if silent * _BEAT_SECONDS > patience:
                on_silence(before)

    thread = threading.Thread(target=beat, name="paddlish heartbeat", daemon=True)
    if world.has_threads and patience:
        thread.start()
    yield  # After an exception it beats on, until the job is aborted.
    done.set()
    if thread.is_alive():
        thread.join()
    farewells = comm.Isend(b"", after, FAREWELL), comm.Irecv(bytearray(), before, FAREWELL)
    world.wait(farewells, small=True)
    has_heard()  # MPI complains of messages that nobody took.


class Pump:
    """MPI moves data only while something calls it. This does, during the backward pass."""

    def __init__(self, world: World) -> None:
        self._comm: MPI.Comm = world.comm
        self._busy = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="paddlish pump", daemon=True)
        # In shared memory it is the cores that move the data, so nothing could overlap.
        if world.has_threads and world.has_network:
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
            self._comm.Iprobe(tag=FAREWELL)
            time.sleep(_PUMP_SECONDS)
