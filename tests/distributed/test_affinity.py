"""How the ranks of a host divide its cores and GPUs."""

import pytest

from paddlish.distributed.affinity import Affinity

EIGHT = set(range(8))


@pytest.mark.parametrize(
    ("affinities", "cores"),
    [
        ([("a", EIGHT, 99)] * 3 + [("b", EIGHT, 99)], [2, 2, 2, 8]),
        ([("a", {0, 1, 2}, 99), ("a", {3}, 99)], [3, 1]),
        ([("a", EIGHT, 4)] * 2, [2, 2]),
        ([("a", {0}, 99)] * 2, [0, 0]),
    ],
)
def test_cores_are_divided_unless_the_launcher_has_done_so(affinities, cores):
    affinities = [Affinity(*affinity, None) for affinity in affinities]
    assert [affinity.cores_among(affinities) for affinity in affinities] == cores


@pytest.mark.parametrize(
    ("visible", "numbers"),
    [([None] * 4, [0, 1, 0, 1]), (["2,3"] * 4, [0, 1, 0, 1]), (["0"] * 4, [0] * 4)],
)
def test_each_rank_takes_a_gpu_of_its_own(visible, numbers):
    affinities = [
        Affinity(host, EIGHT, 8, gpus) for host, gpus in zip("aabb", visible, strict=True)
    ]
    assert [
        affinity.gpus_taken_by(affinities[:rank]) for rank, affinity in enumerate(affinities)
    ] == numbers
