"""Bucketed all_reduce of dense gradients, overlapped with the backward pass."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from paddlish.distributed.communicator import Communicator
from paddlish.distributed.progress_threads import ProgressThread
from paddlish.kernels.cpu import elementwise
from paddlish.runtime.buffers import CACHE_LINE, Buffer, Extent, View
from paddlish.runtime.tape import Tape

BUCKET_BYTES = 1 << 20
"""A bucket is sent once it holds this much, so that network latency counts for little."""


@dataclass
class _Bucket:
    gradients: dict[str, View] = field(default_factory=dict)
    size: int = 0


class GradientBuckets:
    def __init__(self, comm: Communicator, progress_thread: ProgressThread) -> None:
        self._comm, self._progress_thread = comm, progress_thread
        self._filling = _Bucket()
        self._flats: list[View] = []
        self._totals: list[NDArray[Any]] = []
        self._requests: list[MPI.Request] = []
        self.sums: dict[str, View] = {}
        """Where each gradient's sum is, after `record_finish`."""

    def __contains__(self, name: str) -> bool:
        return name in self.sums or name in self._filling.gradients

    def record_add(self, tape: Tape, name: str, gradient: View) -> None:
        self._filling.gradients[name] = gradient
        self._filling.size += _padded_size(gradient)
        if self._filling.size * gradient.buffer.dtype.itemsize >= BUCKET_BYTES:
            self.record_send(tape)

    def record_send(self, tape: Tape) -> None:
        bucket, self._filling = self._filling, _Bucket()
        if not bucket.gradients:
            return
        dtype = next(iter(bucket.gradients.values())).buffer.dtype
        flat = Buffer(Extent(1), bucket.size, dtype, tape.owner, persistent=True).view()
        offset = 0
        for name, gradient in bucket.gradients.items():
            self.sums[name] = flat.reshaped(gradient.window, gradient.width, offset)
            tape.call(elementwise.copy, self.sums[name], gradient, False)
            offset += _padded_size(gradient)
        self._flats.append(flat)
        self._totals.append(np.empty((1, bucket.size), dtype))
        tape.call_host(partial(self._start, self._totals[-1]), flat)

    def record_finish(self, tape: Tape) -> None:
        if self._flats:
            tape.call_host(self._finish, *self._flats)

    def _start(self, total: NDArray[Any], flat: NDArray[Any]) -> None:
        self._requests += self._comm.all_reduce_async(flat, total)
        MPI.Request.Testall(self._requests)
        self._progress_thread.start()

    def _finish(self, *flats: NDArray[Any]) -> None:
        self._progress_thread.stop()
        self._comm.wait(self._requests)
        self._requests = []
        for flat, total in zip(flats, self._totals, strict=True):
            flat[:] = total


def _padded_size(gradient: View) -> int:
    """Each gradient begins on a cache line. The padding stays zero."""
    return -(-int(gradient.window[1]) * gradient.width // CACHE_LINE) * CACHE_LINE
