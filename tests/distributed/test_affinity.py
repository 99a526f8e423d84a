"""How the ranks of a host share its cores and its GPUs."""

import pytest

from paddlish.distributed.affinity import Seat

EIGHT = set(range(8))


@pytest.mark.parametrize(
    ("seats", "cores"),
    [
        ([("a", EIGHT, 99)] * 3 + [("b", EIGHT, 99)], [2, 2, 2, 8]),
        ([("a", {0, 1, 2}, 99), ("a", {3}, 99)], [3, 1]),
        ([("a", EIGHT, 4)] * 2, [2, 2]),
        ([("a", {0}, 99)] * 2, [0, 0]),
    ],
)
def test_cores_are_shared_out_unless_the_launcher_has_done_so(seats, cores):
    seats = [Seat(*seat, None) for seat in seats]
    assert [seat.cores_among(seats) for seat in seats] == cores


@pytest.mark.parametrize(
    ("visible", "numbers"),
    [([None] * 4, [0, 1, 0, 1]), (["2,3"] * 4, [0, 1, 0, 1]), (["0"] * 4, [0] * 4)],
)
def test_each_rank_takes_a_gpu_of_its_own(visible, numbers):
    seats = [Seat(host, EIGHT, 8, gpus) for host, gpus in zip("aabb", visible, strict=True)]
    assert [seat.gpus_taken_by(seats[:rank]) for rank, seat in enumerate(seats)] == numbers
