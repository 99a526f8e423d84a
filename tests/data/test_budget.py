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
WEIGHED = {"calc_batch_size": lambda sample: sample[0] % 5, "can_over_batch_size": False}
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
def within(source):
    def make(budget, *args, **options):
        made = source(*args, **options)
        made.budget = budget
        return made

    return make


def ragged(n):
    return [n, [[[n, 0.5]] * (n % 3)] * (n % 2), [[[n, 1, 2]] * (n % 3)] * (n % 4)]


def open_files():
    gc.collect()
    return len(os.listdir("/dev/fd"))


@modes
@pytest.mark.parametrize("weights", [{}, WEIGHED], ids=["counted", "weighed"])
def test_the_budget_changes_no_batch(within, options, weights):
    data = {str(start): list(map(ragged, range(start, start + 300))) for start in (0, 300)}

    def passes(budget):
        reader, seen = within(budget, data, RAGGED, **options, **weights), []
        for number in range(2):
            runs = list(reader.read({}, 7, 1, number, another_follows=number == 0))
            origins = [
                run.samples.origin(n)
                for run in runs
                for n in run.order[run.bounds[0] : run.bounds[-1]]
            ]
            sizes = [size for run in runs for size in run.sizes]
            seen.append((batches_of(runs), origins, sizes, reader.known_size))
        return seen

    expected = passes(10**9)
    assert sorted(itertools.chain(*expected[1][0])) == list(map(ragged, range(600)))
    # The last is less than one sample, so files are dealt again until each has a single key.
    for budget in (60_000, 6000, 100):
        assert passes(budget) == expected


@pytest.mark.parametrize("options", [{}, {"pool_size": 300}], ids=str)
@pytest.mark.parametrize("entries", ["a", "ab"])
def test_the_longer_chunks_of_a_large_budget_change_no_batch(within, options, entries):
    data = {entry: [[n] * 500 for n in range(2000)] for entry in entries}
    types = {"x": integer_value_sequence(10**6)}
    small, large = (within(budget, data, types, **options) for budget in (1 << 25, 1 << 30))
    assert batches_of(small.read({}, 50, 1, 0)) == batches_of(large.read({}, 50, 1, 0))


@pytest.mark.parametrize("options", [{"should_shuffle": False}, {"pool_size": 300}], ids=str)
def test_the_budget_does_not_move_another_providers_turn_in_a_stream(within, options):
    def turn(budget):
        """Providers may share module state, such as a random generator."""
        drawn = itertools.count()
        row, types = [1] * 500, {"x": integer_value_sequence(2)}
        stream = within(budget, lambda *_: (row for _ in drawn), types, **options)
        with closing(stream.read({}, 50, 1, 0)) as runs:
            done = 0
            while done < 100:
                done += len(next(runs))
            return samples_of(within(budget, lambda *_: [next(drawn)], NUMBER).read({}, 1, 1, 0))

    assert turn(1 << 25) == turn(1 << 30)


def test_a_stream_of_large_samples_comes_a_few_megabytes_at_a_time(source):
    rows = [np.ones(5000, np.float32)] * 2000
    runs = source(rows, {"x": dense_vector(5000)}, should_shuffle=False).read({}, 4, 1, 0)
    assert max(run.samples.count for run in runs) * rows[0].nbytes < 4 << 20


@pytest.mark.parametrize(
    ("options", "expected"), [({}, 226010480), ({"pool_size": 5000}, 2617045904)], ids=str
)
def test_the_order_is_that_which_saved_runs_resume_into(within, options, expected):
    data = {entry: [[n] * (n % 30) for n in range(20_000)] for entry in "abc"}
    reader, found = within(1 << 21, data, {"x": integer_value_sequence(10**6)}, **options), 0
    for run in reader.read({}, 50, 1, 1):
        for position in run.order[run.bounds[0] : run.bounds[-1]].tolist():
            found = crc32(run.samples.origin(position).encode(), found)
    assert found == expected


def test_a_shorter_pass_reads_nothing_of_the_longer_one_that_it_writes_over(within):
    counts = iter([3000, 2000, 1000])
    reader = within(20_000, lambda *_: range(next(counts)), NUMBER)
    for number, count in enumerate([3000, 2000, 1000]):
        assert sorted(samples_of(reader.read({}, 8, 1, number))) == list(range(count))


@modes
def test_files_that_go_around_the_cache_give_the_same_batches(within, monkeypatch, options):
    def passes(budget):
        reader = within(budget, list(map(ragged, range(900))), RAGGED, **options)
        return [batches_of(reader.read({}, 7, 1, number)) for number in range(2)]

    monkeypatch.setattr(spill_file, "available_memory", lambda: 0)
    monkeypatch.setattr(spill_file, "_LOOK_PERIOD", 10_000)  # A file starts in the cache.
    monkeypatch.setattr(spill_file, "_WINDOW_BYTES", 2 * mmap.PAGESIZE)
    assert passes(60_000) == passes(10**9)


@pytest.mark.skipif(not hasattr(os, "O_DIRECT"), reason="no file goes around the cache here")
@pytest.mark.parametrize("refused", ["the flag", "the writes"])
def test_files_stay_in_the_cache_if_they_cannot_go_around_it(within, monkeypatch, refused):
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
    monkeypatch.setattr(spill_file, "_LOOK_PERIOD", 1000)
    samples = list(map(ragged, range(100)))
    assert sorted(samples_of(within(4000, samples, RAGGED).read({}, 8, 1, 0))) == samples


def test_no_sample_is_lost_at_the_edge_of_the_budget(within):
    samples = [[n] for n in range(60)]
    for budget in range(1100, 1400, 4):  # Around the footprint of the first two chunks.
        reader = within(budget, samples, {"ids": integer_value_sequence(60)}, **CACHED)
        assert sorted(samples_of(reader.read({}, 8, 1, 0))) == samples


def test_the_next_pass_waits_until_the_one_before_has_been_let_go(source):
    second, calls = threading.Event(), itertools.count()

    def process(settings, entry):
        if next(calls):
            second.set()
        return range(20)

    runs = source(process, NUMBER).read({}, 4, 1, 0, another_follows=True)
    assert len(next(runs)) == 1
    assert not second.wait(0.05)
    assert len(next(runs)) == 4
    assert second.wait(10)


def test_every_order_is_equally_likely(source):
    reader = source(range(4), NUMBER, **CACHED)
    counts = Counter(tuple(samples_of(reader.read({}, 4, 1, n))) for n in range(2400))
    chi_square = sum((count - 100) ** 2 / 100 for count in counts.values())
    assert len(counts) == 24
    assert chi_square < 49.7  # Exceeded once in a thousand, with 23 degrees of freedom.


@pytest.mark.parametrize("options", [{}, CACHED], ids=str)
def test_samples_on_disk_are_shuffled_over_the_whole_pass(within, options):
    reader = within(50_000, range(20_000), NUMBER, **options)
    first, second = (np.array(samples_of(reader.read({}, 50, 1, n))) for n in range(2))
    # Each tenth of the pass takes 200 samples from each tenth of the data, give or take 13.
    crossings = Counter(zip(first // 2000, np.arange(20_000) // 2000, strict=True))
    assert len(crossings) == 100
    assert 150 < min(crossings.values()) <= max(crossings.values()) < 250
    assert len(set(itertools.pairwise(first)) & set(itertools.pairwise(second))) < 8


@pytest.mark.parametrize(
    "options", [{}, CACHED, {"pool_size": 8000}, MODES["cached in order"]], ids=str
)
@pytest.mark.parametrize("budgets_of_data", [0.45, 0.9, 3])
def test_reading_stays_within_the_budget(within, monkeypatch, options, budgets_of_data):
    for module in ("source", "tables"):  # tracemalloc sees only the heap.
        monkeypatch.setattr(f"paddlish.data.{module}.PassBuffer", bytearray)
    monkeypatch.setattr(spill_file, "_pages", lambda size: np.empty(size, np.uint8))
    budget, ids = 4 << 20, list(range(240))
    count = int(budgets_of_data * budget / 1000)
    types = {"ids": integer_value_sequence(240)}
    reader = within(budget, lambda *_: itertools.repeat(ids, count), types, **options)
    tracemalloc.start()
    try:
        for number in range(2):
            for run in reader.read({}, 16, 1, number, another_follows=number == 0):
                assert len(run)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert reader.known_size == count
    assert peak < 1.125 * budget + (1 << 20)  # Spare capacity, never touched, and one chunk's work.


@modes
def test_files_have_no_names_and_do_not_pile_up(within, spill, options):
    reader = within(4000, range(2000), NUMBER, **options)
    at_first, counts = open_files(), []
    for number in range(3):
        runs = reader.read({}, 8, 1, number)
        next(runs)
        assert open_files() > at_first
        assert os.listdir(spill) == []
        list(runs)
        counts.append(open_files())
    is_dealt = "pool_size" not in options and options.get("should_shuffle", True)
    assert counts == [at_first + ("cache" in options) + is_dealt] * 3


@modes
def test_a_full_disk_is_explained(within, spill, monkeypatch, options):
    def full(descriptor, data, start):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwritev", full)
        with pytest.raises(ResourceError) as caught:
            list(within(4000, range(2000), NUMBER, **options).read({}, 8, 1, 0))
    assert f"in {spill}: No space left on device. Set TMPDIR" in str(caught.value)


def test_short_writes_lose_nothing(within, monkeypatch):
    monkeypatch.setattr(
        os, "pwritev", lambda file, parts, at: os.pwrite(file, b"".join(parts)[:37], at)
    )
    samples = list(map(ragged, range(100)))
    assert sorted(samples_of(within(4000, samples, RAGGED).read({}, 8, 1, 0))) == samples


def test_a_missing_folder_matters_only_beyond_the_budget(within, spill, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(spill / "absent"))
    assert len(samples_of(within(10**6, range(2000), NUMBER).read({}, 8, 1, 0))) == 2000
    with pytest.raises(ResourceError, match="absent: No such file"):
        list(within(4000, range(2000), NUMBER).read({}, 8, 1, 0))
