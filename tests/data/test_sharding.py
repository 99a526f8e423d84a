"""A file list that is sharded over ranks."""

from contextlib import closing
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlish.data.loader import sharding
from paddlish.data.loader.data_loader import DataLoader
from paddlish.errors import DataError
from paddlish.graph.settings import DataSource
from paddlish.trainer.PyDataProvider2 import integer_value, provider


def weight(number):
    return number % 4


def batches_of(lengths, count, batch_size, folder, budget=2**30, **options):
    """Entry `i` has the numbers from `100 * i`. One rank reads all the shards."""

    @provider(input_types={"number": integer_value(10**4)}, should_shuffle=True, **options)
    def process(settings, entry):
        yield from ({"number": 100 * int(entry) + at} for at in range(lengths[int(entry)]))

    def read(shard, seed):
        return shard.read({}, batch_size, seed, 0)

    spec = DataSource(tuple(map(str, range(len(lengths)))), None, process)
    with closing(DataLoader(spec, ["number"], is_train=True, folders=[folder])) as loader:
        loader.budget = budget
        groups = sharding.read_shards(
            loader, read, batch_size, 1, count, range(count), lambda x: [x]
        )
        found = []
        for group in groups:
            numbers = group.samples.columns["number"].values[group.order].tolist()
            for start, stop, size in zip(group.bounds, group.bounds[1:], group.sizes, strict=False):
                found.append((numbers[start:stop], size))
                entry, at = divmod(numbers[start], 100)
                assert group.samples.origin(group.order[start]) == f"{entry}, sample {at + 1}"
        return found


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    lengths=st.lists(st.integers(0, 40), min_size=4, max_size=6).filter(lambda x: sum(x) > 8),
    count=st.integers(2, 4),
    batch_size=st.integers(1, 9),
    pool_size=st.sampled_from([-1, 5]),
    is_weighted=st.booleans(),
)
def test_batches_are_full_and_use_each_sample_once(
    tmp_path_factory, lengths, count, batch_size, pool_size, is_weighted
):
    options = {"pool_size": pool_size}
    if is_weighted:
        options["calc_batch_size"] = lambda sample: weight(sample[0]) + 1
    arguments = lengths, count, batch_size, tmp_path_factory.getbasetemp()
    found = batches_of(*arguments, **options)

    expected = [100 * entry + at for entry, length in enumerate(lengths) for at in range(length)]
    assert sorted(x for numbers, _ in found for x in numbers) == expected
    for numbers, size in found:
        assert size == sum(weight(x) + 1 if is_weighted else 1 for x in numbers)
        shard_ids = [x // 100 % count for x in numbers]
        assert shard_ids == sorted(shard_ids)
    assert all(batch_size <= size < batch_size + 1 + 3 * is_weighted for _, size in found[:-1])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharding, "_MAX_SAMPLES", 1)
        assert batches_of(*arguments, budget=4000, **options) == found


def test_no_samples_in_any_shard_is_an_error(tmp_path):
    with pytest.raises(DataError, match="gave no samples"):
        batches_of([0, 0], 2, 4, tmp_path)


def test_workers_keep_their_positions_in_interleaved_shards(tmp_path):
    @provider(input_types={"number": integer_value(10**5)}, should_shuffle=True, pool_size=50)
    def process(settings, entry):
        yield from ({"number": number} for number in range(int(entry), 40_000, 2))

    def read(shard, seed):
        return shard.read({}, 10, seed, 0)

    spec = DataSource(("0", "1"), None, process)
    with closing(
        DataLoader(spec, ["number"], is_train=True, folders=[tmp_path], workers=1)
    ) as loader:
        groups = sharding.read_shards(loader, read, 10, 1, 2, range(2), lambda x: [x])
        numbers = (
            x for group in groups for x in group.samples.columns["number"].values[group.order]
        )
        assert sorted(islice(numbers, 40_001)) == list(range(40_000))
