"""Arrays beyond what one MPI message can count. Run as a module, this is one of the ranks."""

import sys

import numpy as np

from tests.distributed import ranks

LIMIT = 64
"""Bytes. It stands in for the 2**31 elements of Open MPI."""


class LimitedComm:
    """An MPI communicator that takes no array above `LIMIT`, where the real one would fail."""

    def __init__(self, comm):
        self._comm = comm

    def __getattr__(self, name):
        def call(*arguments):
            buffers = [x[0] if isinstance(x, list) else x for x in arguments]
            assert name == "Iallgather" or max(getattr(x, "nbytes", 0) for x in buffers) <= LIMIT
            return getattr(self._comm, name)(*arguments)

        return call


def rows_of(rank, count):
    return 1000 * rank + np.arange(3 * count, dtype=np.float32).reshape(count, 3)


def exchange():
    from paddlish.distributed import communicator

    communicator.MAX_MESSAGE_BYTES = LIMIT
    comm = communicator.Communicator()
    comm._collective_comm = LimitedComm(comm._collective_comm)
    everyone, equal = range(comm.size), np.testing.assert_array_equal

    values, total = rows_of(comm.rank, 11), np.empty((11, 3), np.float32)
    comm.wait(comm.all_reduce_async(values, total))
    comm.all_reduce(values)
    equal([values, total], [sum(rows_of(rank, 11) for rank in everyone)] * 2)

    for counts in np.array([[1, 0, 2], [3, 3, 3], [0, 20, 1]]):
        own = rows_of(comm.rank, counts[comm.rank])
        expected = np.concatenate(list(map(rows_of, everyone, counts)))
        equal(comm.all_gather_rows(own, counts), expected)
        equal(comm.gather_rows(own, counts), expected[:0] if comm.rank else expected)

    counts = np.array([[1, 0, 1], [0, 9, 30], [1, 1, 0]])  # Only some ranks have much to move.
    sent = [np.split(rows_of(rank, sum(counts[rank])), counts[rank].cumsum()) for rank in everyone]
    found = comm.all_to_all(np.vstack(sent[comm.rank]), counts[comm.rank], counts[:, comm.rank])
    equal(found, np.vstack([parts[comm.rank] for parts in sent]))

    assert comm.all_gather("ab" * 99 * comm.rank) == ["ab" * 99 * rank for rank in everyone]


def test_large_arrays_go_in_pieces():
    command = "mpiexec", "-n", "3", sys.executable, "-m", "mpi4py", "-m", __name__
    assert ranks.finish(ranks.start(ranks.ROOT, *command)) == (0, "")


if __name__ == "__main__":
    exchange()
