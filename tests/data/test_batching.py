import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlish.data.chunks import Table
from paddlish.data.loader.batching import Batcher, in_turn
from paddlish.data.packed import Column
from paddlish.data.shuffle.keys import departure_keys, draws
from paddlish.errors import DataError
from paddlish.graph.slots import Slot
from paddlish.trainer.PyDataProvider2 import *
from tests.data.unpacking import batches_of, samples_of

NUMBER = {"n": integer_value(10**6)}
CACHED = {"cache": CacheType.CACHE_PASS_IN_MEM}
shuffled = pytest.mark.parametrize(
    "options", [{}, CACHED, {"pool_size": 50}, {"pool_size": 1}, {"min_pool_size": 0}], ids=str
)


def table(start, stop, weights=None):
    numbers = np.arange(start, stop)
    chosen = None if weights is None else np.array(weights[start:stop], np.int64)
    return Table({"n": Column(numbers.astype(np.int32))}, numbers, chosen)


def plainly_cut(weights, batch_size, can_overfill):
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
    whole = table(0, count, weights)
    chunks = [table(n, min(n + step, count), weights) for n in range(0, count, step)]

    def stream(parts, pool):
        if not pool:
            return list(batcher.runs(in_turn(parts, batch_size)))
        piles = draws(parts, pool, batch_size, 10**9, np.random.default_rng(1))
        return list(batcher.runs(piles, departure_keys))

    expected = plainly_cut(weights, batch_size, can_overfill)
    for runs in ([batcher.whole(whole)], stream(chunks, 0)):
        assert batches_of(runs) == expected
        sizes = [size for run in runs for size in run.sizes]
        assert sizes == [sum(weights[n] for n in batch) for batch in expected]
    assert batches_of(stream(chunks, pool)) == batches_of(stream([whole], pool))


@pytest.mark.parametrize(
    "options", [{"should_shuffle": False}, {"is_train": False}, {"never_shuffle": True}], ids=str
)
@pytest.mark.parametrize("more", [{}, CACHED, {"pool_size": 3}], ids=str)
def test_unshuffled_batches_run_across_entries(source, options, more):
    data = source({"a": range(5), "b": [], "c": range(5, 100)}, NUMBER, **options, **more)
    assert data.known_size is None
    expected = [list(range(n, min(n + 7, 100))) for n in range(0, 100, 7)]
    assert batches_of(data.read({}, 7, 1, 0)) == expected
    assert data.known_size == 100


@shuffled
def test_shuffling_keeps_each_sample_whole_and_knows_its_origin(source, options):
    def sample(n):
        return [n, [[[n, 0.5]] * (n % 3)] * (n % 2), [[n]] * (n % 4)]

    types = NUMBER | {"a": sparse_vector_sequence(999), "b": dense_vector_sequence(1)}
    data = {str(start): list(map(sample, range(start, start + 200))) for start in (0, 200, 400)}
    runs = list(source(data, types, **options).read({}, 7, 1, 0))
    assert sorted(samples_of(runs)) == list(map(sample, range(600))) != samples_of(runs)
    assert list(map(len, batches_of(runs))) == [7] * 85 + [5]
    for run in runs:
        for position, n in enumerate(run.samples.columns["n"].values):
            assert run.samples.origin(position) == f"{n // 200 * 200}, sample {n % 200 + 1}"


@shuffled
def test_the_order_depends_on_seed_and_pass_alone(source, options):
    def fresh():
        return source({"a": range(150), "b": range(150, 300)}, NUMBER, **options)

    used = fresh()
    keys = [(1, 0), (1, 1), (2, 1)]
    orders = [samples_of(used.read({}, 8, *key, another_follows=True)) for key in keys]
    assert orders == [samples_of(fresh().read({}, 8, *key)) for key in keys]
    assert orders[0] != orders[1] != orders[2]


def test_a_pool_mixes_over_about_its_size(source):
    order = np.array(samples_of(source(range(5000), NUMBER, pool_size=100).read({}, 10, 1, 0)))
    early_by = order - np.arange(5000)
    assert 80 < early_by.std() < 120
    assert early_by.max() < 150


def test_a_pool_mixes_entries_but_opens_only_so_many(source):
    now_open, counts = set(), []

    def process(settings, entry):
        now_open.add(entry)
        counts.append(len(now_open))
        yield from [int(entry)] * 10
        now_open.remove(entry)

    entries = tuple(map(str, range(400)))
    order = samples_of(source(process, NUMBER, entries, pool_size=20).read({}, 10, 1, 0))
    assert sorted(order) == sorted(list(range(400)) * 10)
    assert len(set(order[:50])) > 30
    assert max(counts) <= 128


def test_runs_start_short_and_grow_long(source):
    runs = list(source(range(20_000), NUMBER, should_shuffle=False).read({}, 2, 1, 0))
    assert len(runs[0]) <= 4
    assert len(runs) < 25


@pytest.mark.parametrize("options", [{"should_shuffle": False}, {"pool_size": 100}], ids=str)
def test_an_endless_provider_streams(source, options):
    endless = source(lambda *_: itertools.count(), NUMBER, **options)
    assert len(batches_of(itertools.islice(endless.read({}, 4, 1, 0), 3))) >= 3
    assert endless.known_size is None


def test_the_cache_reads_once_and_is_checked_again_for_other_limits(source):
    calls = []

    def process(settings, entry):
        calls.append(entry)
        return range(20)

    cached = source(process, NUMBER, **CACHED)
    slot = Slot("n", NUMBER["n"])
    (first,), (second,) = (cached.read({"n": slot}, 4, 1, n, True) for n in range(2))
    assert first.samples.columns is second.samples.columns
    assert len(calls) == 1
    slot.narrow(10, "a table", may_skip=True)
    with pytest.raises(DataError, match="got id 10"):
        list(cached.read({"n": slot}, 4, 1, 2))


def test_calc_batch_size_sees_a_list_in_slot_order(source):
    seen = []
    types = {"words": integer_value_sequence(9), "label": integer_value(2)}
    data = [{"label": 1, "words": [3, 4]}]
    weighed = source(data, types, calc_batch_size=lambda sample: seen.append(sample) or 5)
    assert [run.sizes.tolist() for run in weighed.read({}, 4, 1, 0)] == [[5]]
    assert (seen, weighed.known_size) == ([[[3, 4], 1]], 5)


def test_a_batch_with_too_many_values_is_refused():
    steps = Column(np.zeros((7, 2), np.float32), (np.array([0, 1, 2, 4, 7]),))
    samples = Table({"x": steps}, np.arange(4))
    assert len(Batcher(2, True, str, value_limit=11).whole(samples)) == 2
    with pytest.raises(DataError, match=r"^2, slot 'x'.* 10 values"):
        Batcher(2, True, str, value_limit=10).whole(samples)
