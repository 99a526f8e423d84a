import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlish.data.chunks import Chunk, Column
from paddlish.data.loader.batching import Batcher, group_in_order
from paddlish.data.shuffle.keys import exit_time_keys, shuffle_pool
from paddlish.errors import DataError
from paddlish.graph.slots import Slot
from paddlish.trainer.PyDataProvider2 import *
from tests.data.unpacking import batches_of, samples_of

NUMBER = {"n": integer_value(10**6)}
CACHED = {"cache": CacheType.CACHE_PASS_IN_MEM}
shuffled = pytest.mark.parametrize(
    "options", [{}, CACHED, {"pool_size": 50}, {"pool_size": 1}, {"min_pool_size": 0}], ids=str
)


def make_chunk(start, stop, weights=None):
    numbers = np.arange(start, stop)
    chosen = None if weights is None else np.array(weights[start:stop], np.int64)
    return Chunk({"n": Column(numbers.astype(np.int32))}, numbers, chosen)


def reference_batches(weights, batch_size, can_overfill):
    batches, batch, total = [], [], 0
    for n, weight in enumerate(weights):
        if batch and not can_overfill and total + weight > batch_size:
            batches, batch, total = [*batches, batch], [], 0
        batch, total = [*batch, n], total + weight
        if total >= batch_size:
            batches, batch, total = [*batches, batch], [], 0
    return [*batches, batch] if batch else batches


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    weights=st.lists(st.integers(0, 9), min_size=1, max_size=60),
    batch_size=st.integers(1, 12),
    can_overfill=st.booleans(),
    step=st.integers(1, 9),
    pool=st.integers(1, 20),
)
def test_weighted_batches_follow_the_rule_wherever_chunks_end(
    weights, batch_size, can_overfill, step, pool
):
    batcher = Batcher(batch_size, can_overfill, str)
    count = len(weights)
    single = make_chunk(0, count, weights)
    chunks = [make_chunk(n, min(n + step, count), weights) for n in range(0, count, step)]

    def stream(parts, pool):
        if not pool:
            return list(batcher.batch_groups(group_in_order(parts, batch_size)))
        buffers = shuffle_pool(parts, pool, batch_size, 10**9, np.random.default_rng(1))
        return list(batcher.batch_groups(buffers, exit_time_keys))

    expected = reference_batches(weights, batch_size, can_overfill)
    for groups in ([batcher.batch_all(single)], stream(chunks, 0)):
        assert batches_of(groups) == expected
        sizes = [size for group in groups for size in group.sizes]
        assert sizes == [sum(weights[n] for n in batch) for batch in expected]
    assert batches_of(stream(chunks, pool)) == batches_of(stream([single], pool))


@pytest.mark.parametrize(
    "options", [{"should_shuffle": False}, {"is_train": False}, {"never_shuffle": True}], ids=str
)
@pytest.mark.parametrize("more", [{}, CACHED, {"pool_size": 3}], ids=str)
def test_unshuffled_batches_cross_entries(make_loader, options, more):
    data = make_loader({"a": range(5), "b": [], "c": range(5, 100)}, NUMBER, **options, **more)
    assert data.known_size is None
    expected = [list(range(n, min(n + 7, 100))) for n in range(0, 100, 7)]
    assert batches_of(data.read({}, 7, 1, 0)) == expected
    assert data.known_size == 100


@shuffled
def test_shuffling_keeps_each_sample_intact_and_knows_its_origin(make_loader, options):
    def sample(n):
        return [n, [[[n, 0.5]] * (n % 3)] * (n % 2), [[n]] * (n % 4)]

    types = NUMBER | {"a": sparse_vector_sequence(999), "b": dense_vector_sequence(1)}
    data = {str(start): list(map(sample, range(start, start + 200))) for start in (0, 200, 400)}
    groups = list(make_loader(data, types, **options).read({}, 7, 1, 0))
    assert sorted(samples_of(groups)) == list(map(sample, range(600))) != samples_of(groups)
    assert list(map(len, batches_of(groups))) == [7] * 85 + [5]
    for group in groups:
        for position, n in enumerate(group.samples.columns["n"].values):
            assert group.samples.origin(position) == f"{n // 200 * 200}, sample {n % 200 + 1}"


@shuffled
def test_the_order_depends_on_seed_and_pass_alone(make_loader, options):
    def fresh():
        return make_loader({"a": range(150), "b": range(150, 300)}, NUMBER, **options)

    used = fresh()
    keys = [(1, 0), (1, 1), (2, 1)]
    orders = [samples_of(used.read({}, 8, *key, prefetch_next=True)) for key in keys]
    assert orders == [samples_of(fresh().read({}, 8, *key)) for key in keys]
    assert orders[0] != orders[1] != orders[2]


def test_a_pool_mixes_over_about_its_size(make_loader):
    order = np.array(samples_of(make_loader(range(5000), NUMBER, pool_size=100).read({}, 10, 1, 0)))
    early_by = order - np.arange(5000)
    assert 80 < early_by.std() < 120
    assert early_by.max() < 150


def test_a_pool_interleaves_entries_but_opens_only_so_many(make_loader):
    now_open, counts = set(), []

    def process(settings, entry):
        now_open.add(entry)
        counts.append(len(now_open))
        yield from [int(entry)] * 10
        now_open.remove(entry)

    entries = tuple(map(str, range(400)))
    order = samples_of(make_loader(process, NUMBER, entries, pool_size=20).read({}, 10, 1, 0))
    assert sorted(order) == sorted(list(range(400)) * 10)
    assert len(set(order[:50])) > 30
    assert max(counts) <= 128


def test_batch_groups_start_small_and_grow(make_loader):
    groups = list(make_loader(range(20_000), NUMBER, should_shuffle=False).read({}, 2, 1, 0))
    assert len(groups[0]) <= 4
    assert len(groups) < 25


@pytest.mark.parametrize("options", [{"should_shuffle": False}, {"pool_size": 100}], ids=str)
def test_an_endless_provider_streams(make_loader, options):
    endless = make_loader(lambda *_: itertools.count(), NUMBER, **options)
    assert len(batches_of(itertools.islice(endless.read({}, 4, 1, 0), 3))) >= 3
    assert endless.known_size is None


def test_the_cache_reads_once_and_is_checked_again_for_other_limits(make_loader):
    calls = []

    def process(settings, entry):
        calls.append(entry)
        return range(20)

    cached = make_loader(process, NUMBER, **CACHED)
    slot = Slot("n", NUMBER["n"])
    (first,), (second,) = (cached.read({"n": slot}, 4, 1, n, True) for n in range(2))
    assert first.samples.columns is second.samples.columns
    assert len(calls) == 1
    slot.narrow(10, "a table", may_skip=True)
    with pytest.raises(DataError, match="got id 10"):
        list(cached.read({"n": slot}, 4, 1, 2))


def test_calc_batch_size_sees_a_list_in_slot_order(make_loader):
    seen = []
    types = {"words": integer_value_sequence(9), "label": integer_value(2)}
    data = [{"label": 1, "words": [3, 4]}]
    weighted = make_loader(data, types, calc_batch_size=lambda sample: seen.append(sample) or 5)
    assert [group.sizes.tolist() for group in weighted.read({}, 4, 1, 0)] == [[5]]
    assert (seen, weighted.known_size) == ([[[3, 4], 1]], 5)


def test_a_batch_with_too_many_values_is_refused():
    steps = Column(np.zeros((7, 2), np.float32), (np.array([0, 1, 2, 4, 7]),))
    samples = Chunk({"x": steps}, np.arange(4))
    assert len(Batcher(2, True, str, value_limit=11).batch_all(samples)) == 2
    with pytest.raises(DataError, match=r"^2, slot 'x'.* 10 values"):
        Batcher(2, True, str, value_limit=10).batch_all(samples)
