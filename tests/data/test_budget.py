import errno
import fcntl
import gc
import itertools
import mmap
import os
import threading
import tracemalloc
from collections import Counter
from contextlib import closing
from zlib import crc32

import numpy as np
import pytest

from paddlish.data.shuffle import spill_file
from paddlish.errors import ResourceError
from paddlish.trainer.PyDataProvider2 import *
from tests.data.unpacking import batches_of, samples_of

NUMBER = {"n": integer_value(10**6)}
RAGGED = NUMBER | {"a": sparse_vector_sequence(9999), "b": dense_vector_sub_sequence(3)}
CACHED = {"cache": CacheType.CACHE_PASS_IN_MEM}
WEIGHTED = {"calc_batch_size": lambda sample: sample[0] % 5, "can_over_batch_size": False}
MODES = {
    "shuffled": {},
    "cached": CACHED,
    "cached in order": CACHED | {"should_shuffle": False},
    "pool": {"pool_size": 300},
    "pool larger than the pass": {"pool_size": 10**9},
}
modes = pytest.mark.parametrize("options", MODES.values(), ids=MODES)


@pytest.fixture(autouse=True)
def spill(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def budgeted_loader(make_loader):
    def make(budget, *args, **options):
        made = make_loader(*args, **options)
        made.budget = budget
        return made

    return make


def ragged(n):
    return [n, [[[n, 0.5]] * (n % 3)] * (n % 2), [[[n, 1, 2]] * (n % 3)] * (n % 4)]


def open_files():
    gc.collect()
    return len(os.listdir("/dev/fd"))


@modes
@pytest.mark.parametrize("weights", [{}, WEIGHTED], ids=["counted", "weighed"])
def test_the_budget_changes_no_batch(budgeted_loader, options, weights):
    data = {str(start): list(map(ragged, range(start, start + 300))) for start in (0, 300)}

    def passes(budget):
        loader, seen = budgeted_loader(budget, data, RAGGED, **options, **weights), []
        for number in range(2):
            groups = list(loader.read({}, 7, 1, number, prefetch_next=number == 0))
            origins = [
                group.samples.origin(n)
                for group in groups
                for n in group.order[group.bounds[0] : group.bounds[-1]]
            ]
            sizes = [size for group in groups for size in group.sizes]
            seen.append((batches_of(groups), origins, sizes, loader.known_size))
        return seen

    expected = passes(10**9)
    assert sorted(itertools.chain(*expected[1][0])) == list(map(ragged, range(600)))
    # The last is less than one sample, so buckets are split again until each has a single key.
    for budget in (60_000, 6000, 100):
        assert passes(budget) == expected


@pytest.mark.parametrize("options", [{}, {"pool_size": 300}], ids=str)
@pytest.mark.parametrize("entries", ["a", "ab"])
def test_the_longer_chunks_of_a_large_budget_change_no_batch(budgeted_loader, options, entries):
    data = {entry: [[n] * 500 for n in range(2000)] for entry in entries}
    types = {"x": integer_value_sequence(10**6)}
    small, large = (
        budgeted_loader(budget, data, types, **options) for budget in (1 << 25, 1 << 30)
    )
    assert batches_of(small.read({}, 50, 1, 0)) == batches_of(large.read({}, 50, 1, 0))


@pytest.mark.parametrize("options", [{"should_shuffle": False}, {"pool_size": 300}], ids=str)
def test_the_budget_does_not_move_another_providers_turn_in_a_stream(budgeted_loader, options):
    def turn(budget):
        """Providers may share module state, such as a random generator."""
        drawn = itertools.count()
        row, types = [1] * 500, {"x": integer_value_sequence(2)}
        stream = budgeted_loader(budget, lambda *_: (row for _ in drawn), types, **options)
        with closing(stream.read({}, 50, 1, 0)) as groups:
            done = 0
            while done < 100:
                done += len(next(groups))
            return samples_of(
                budgeted_loader(budget, lambda *_: [next(drawn)], NUMBER).read({}, 1, 1, 0)
            )

    assert turn(1 << 25) == turn(1 << 30)


def test_a_stream_of_large_samples_comes_a_few_megabytes_at_a_time(make_loader):
    rows = [np.ones(5000, np.float32)] * 2000
    groups = make_loader(rows, {"x": dense_vector(5000)}, should_shuffle=False).read({}, 4, 1, 0)
    assert max(group.samples.count for group in groups) * rows[0].nbytes < 4 << 20


@pytest.mark.parametrize(
    ("options", "expected"), [({}, 226010480), ({"pool_size": 5000}, 2617045904)], ids=str
)
def test_the_order_is_that_which_saved_runs_resume_into(budgeted_loader, options, expected):
    data = {entry: [[n] * (n % 30) for n in range(20_000)] for entry in "abc"}
    loader = budgeted_loader(1 << 21, data, {"x": integer_value_sequence(10**6)}, **options)
    found = 0
    for group in loader.read({}, 50, 1, 1):
        for position in group.order[group.bounds[0] : group.bounds[-1]].tolist():
            found = crc32(group.samples.origin(position).encode(), found)
    assert found == expected


def test_a_shorter_pass_reads_nothing_of_the_longer_one_that_it_writes_over(budgeted_loader):
    counts = iter([3000, 2000, 1000])
    loader = budgeted_loader(20_000, lambda *_: range(next(counts)), NUMBER)
    for number, count in enumerate([3000, 2000, 1000]):
        assert sorted(samples_of(loader.read({}, 8, 1, number))) == list(range(count))


@modes
def test_direct_io_gives_the_same_batches(budgeted_loader, monkeypatch, options):
    def passes(budget):
        loader = budgeted_loader(budget, list(map(ragged, range(900))), RAGGED, **options)
        return [batches_of(loader.read({}, 7, 1, number)) for number in range(2)]

    monkeypatch.setattr(spill_file, "available_memory", lambda: 0)
    monkeypatch.setattr(spill_file, "_MEMORY_CHECK_BYTES", 10_000)  # A file starts buffered.
    monkeypatch.setattr(spill_file, "_BOUNCE_BUFFER_BYTES", 2 * mmap.PAGESIZE)
    assert passes(60_000) == passes(10**9)


@pytest.mark.skipif(not hasattr(os, "O_DIRECT"), reason="no direct I/O here")
@pytest.mark.parametrize("refused", ["the flag", "the writes"])
def test_files_stay_buffered_if_direct_io_is_refused(budgeted_loader, monkeypatch, refused):
    control, write = fcntl.fcntl, os.pwritev

    def refuse(step, flags):
        if step == refused and flags & os.O_DIRECT:
            raise OSError(errno.EINVAL, "Invalid argument")

    def set_flags(file, command, flags):
        refuse("the flag", flags)
        return control(file, command, flags)

    def write_parts(file, parts, at):
        refuse("the writes", control(file, fcntl.F_GETFL))
        return write(file, parts, at)

    monkeypatch.setattr(fcntl, "fcntl", set_flags)
    monkeypatch.setattr(os, "pwritev", write_parts)
    monkeypatch.setattr(spill_file, "available_memory", lambda: 0)
    monkeypatch.setattr(spill_file, "_MEMORY_CHECK_BYTES", 1000)
    samples = list(map(ragged, range(100)))
    assert sorted(samples_of(budgeted_loader(4000, samples, RAGGED).read({}, 8, 1, 0))) == samples


def test_no_sample_is_lost_at_the_edge_of_the_budget(budgeted_loader):
    samples = [[n] for n in range(60)]
    for budget in range(1100, 1400, 4):  # Around the footprint of the first two chunks.
        loader = budgeted_loader(budget, samples, {"ids": integer_value_sequence(60)}, **CACHED)
        assert sorted(samples_of(loader.read({}, 8, 1, 0))) == samples


def test_the_next_pass_is_prefetched_only_after_the_previous_one_is_released(make_loader):
    second, calls = threading.Event(), itertools.count()

    def process(settings, entry):
        if next(calls):
            second.set()
        return range(20)

    groups = make_loader(process, NUMBER).read({}, 4, 1, 0, prefetch_next=True)
    assert len(next(groups)) == 1
    assert not second.wait(0.05)
    assert len(next(groups)) == 4
    assert second.wait(10)


def test_every_order_is_equally_likely(make_loader):
    loader = make_loader(range(4), NUMBER, **CACHED)
    counts = Counter(tuple(samples_of(loader.read({}, 4, 1, n))) for n in range(2400))
    chi_square = sum((count - 100) ** 2 / 100 for count in counts.values())
    assert len(counts) == 24
    assert chi_square < 49.7  # Exceeded once in a thousand, with 23 degrees of freedom.


@pytest.mark.parametrize("options", [{}, CACHED], ids=str)
def test_samples_on_disk_are_shuffled_over_the_whole_pass(budgeted_loader, options):
    loader = budgeted_loader(50_000, range(20_000), NUMBER, **options)
    first, second = (np.array(samples_of(loader.read({}, 50, 1, n))) for n in range(2))
    # Each tenth of the pass takes 200 samples from each tenth of the data, give or take 13.
    crossings = Counter(zip(first // 2000, np.arange(20_000) // 2000, strict=True))
    assert len(crossings) == 100
    assert 150 < min(crossings.values()) <= max(crossings.values()) < 250
    assert len(set(itertools.pairwise(first)) & set(itertools.pairwise(second))) < 8


@pytest.mark.parametrize(
    "options", [{}, CACHED, {"pool_size": 8000}, MODES["cached in order"]], ids=str
)
@pytest.mark.parametrize("budgets_of_data", [0.45, 0.9, 3])
def test_reading_stays_within_the_budget(budgeted_loader, monkeypatch, options, budgets_of_data):
    # tracemalloc sees only the heap.
    monkeypatch.setattr("paddlish.data.chunks.PassBuffer", bytearray)
    monkeypatch.setattr(spill_file, "_pages", lambda size: np.empty(size, np.uint8))
    budget, ids = 4 << 20, list(range(240))
    count = int(budgets_of_data * budget / 1000)
    types = {"ids": integer_value_sequence(240)}
    loader = budgeted_loader(budget, lambda *_: itertools.repeat(ids, count), types, **options)
    tracemalloc.start()
    try:
        for number in range(2):
            for group in loader.read({}, 16, 1, number, prefetch_next=number == 0):
                assert len(group)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert loader.known_size == count
    assert peak < 1.125 * budget + (1 << 20)  # Spare capacity, never touched, and one chunk's work.


@modes
def test_files_have_no_names_and_do_not_pile_up(budgeted_loader, spill, options):
    loader = budgeted_loader(4000, range(2000), NUMBER, **options)
    at_first, counts = open_files(), []
    for number in range(3):
        groups = loader.read({}, 8, 1, number)
        next(groups)
        assert open_files() > at_first
        assert os.listdir(spill) == []
        list(groups)
        counts.append(open_files())
    is_partitioned = "pool_size" not in options and options.get("should_shuffle", True)
    assert counts == [at_first + ("cache" in options) + is_partitioned] * 3


@modes
def test_a_full_disk_is_explained(budgeted_loader, spill, monkeypatch, options):
    def full(descriptor, data, start):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwritev", full)
        with pytest.raises(ResourceError) as caught:
            list(budgeted_loader(4000, range(2000), NUMBER, **options).read({}, 8, 1, 0))
    assert f"in {spill}: No space left on device. Set TMPDIR" in str(caught.value)


def test_short_writes_lose_nothing(budgeted_loader, monkeypatch):
    monkeypatch.setattr(
        os, "pwritev", lambda file, parts, at: os.pwrite(file, b"".join(parts)[:37], at)
    )
    samples = list(map(ragged, range(100)))
    assert sorted(samples_of(budgeted_loader(4000, samples, RAGGED).read({}, 8, 1, 0))) == samples


def test_a_missing_folder_matters_only_beyond_the_budget(budgeted_loader, spill, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(spill / "absent"))
    assert len(samples_of(budgeted_loader(10**6, range(2000), NUMBER).read({}, 8, 1, 0))) == 2000
    with pytest.raises(ResourceError, match="absent: No such file"):
        list(budgeted_loader(4000, range(2000), NUMBER).read({}, 8, 1, 0))
