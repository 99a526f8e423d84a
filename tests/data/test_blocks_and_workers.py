import contextlib
import os
import re
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from paddlish.data.loader.data_loader import DataLoader
from paddlish.errors import DataError
from paddlish.graph.settings import DataSource
from paddlish.graph.slots import Slot
from paddlish.trainer.PyDataProvider2 import *

TYPES = {"words": integer_value_sequence(10), "x": dense_vector(1)}
SLOTS = {"words": Slot("words", TYPES["words"], 10, "the table"), "x": Slot("x", TYPES["x"])}


def passes(process, entries, workers=0, **options):
    spec = DataSource(tuple(entries), None, provider(TYPES, **options)(process))
    loader = DataLoader(spec, list(TYPES), is_train=True, folders=[Path.cwd()], workers=workers)
    with contextlib.closing(loader):
        groups = (
            group for n in range(2) for group in loader.read(SLOTS, 7, 1, n, prefetch_next=True)
        )
        return [batch for group in groups for batch in batches(group)]


def batches(group):
    words, x = group.samples.columns["words"], group.samples.columns["x"]
    (at,) = words.offsets
    samples = [(words.values[at[n] : at[n + 1]].tolist(), x.values[n, 0]) for n in group.order]
    return [samples[a:b] for a, b in itertools.pairwise(group.bounds)]


def samples(settings, entry):
    words = []
    for n in range(int(entry)):
        words[:] = range(n % 5)
        yield {"words": words, "x": map(lambda x: x + int(entry), [n / 8])}  # noqa: C417


def blocks(settings, entry):
    for rows in np.array_split(np.arange(int(entry)), 3):
        ids = np.array([id for n in rows for id in range(n % 5)], np.int64)
        words = Column(ids, (np.append(0, np.cumsum(rows % 5)),))
        yield Block({"words": words, "x": rows / 8 + int(entry)})


ENTRIES = ["300", "0", "5", "2000", "40", "41", "42", "43", "44"]
ORDERS = [{}, {"should_shuffle": False}, {"pool_size": 50}, {"cache": CacheType.CACHE_PASS_IN_MEM}]


@pytest.mark.parametrize("options", ORDERS)
def test_workers_give_the_same_batches(options, monkeypatch):
    monkeypatch.setattr("paddlish.data.loader.workers._SPOOL_BYTES", 100)
    monkeypatch.setattr("paddlish.data.loader.workers._MAX_BACKLOG_BYTES", 1000)
    assert passes(samples, ENTRIES, 3, **options) == passes(samples, ENTRIES, **options)


@pytest.mark.parametrize("workers", [0, 2])
def test_blocks_give_the_batches_that_samples_do(workers):
    assert passes(blocks, ENTRIES, workers, bulk=True) == passes(samples, ENTRIES)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"words": Column([1, 2, 10], ([0, 1, 3],))}, "a, line 9, slot 'words'.*got id 10"),
        ({"words": Column([1, 2.5], ([0, 1, 2],))}, "line 9.*whole number"),
        ({"words": Column([1, 2], ([0, 3, 2],))}, "offsets that do not rise"),
        ({"words": Column([1, 2], ([0, 1, 5],))}, "offsets that do not rise"),
        ({"words": [1, 2]}, "got 0 arrays of offsets; expected 1"),
        ({"x": [np.nan, 1]}, "line 4, slot 'x'.*finite"),
        ({"x": [1, 2, 3]}, "differ in their number of samples"),
        ({"x": np.eye(2)}, "vector of length 1"),
    ],
)
def test_every_value_of_a_block_is_checked(columns, message):
    block = Block({"words": Column([1, 2], ([0, 1, 2],)), "x": [1, 2]} | columns, lines=[4, 9])
    with pytest.raises(DataError, match=message):
        passes(lambda settings, entry: [block], ["a"], bulk=True)


@pytest.mark.parametrize(
    "error_source",
    [lambda: 1 / 0, lambda: ([10], 1), lambda: ([1],), lambda: ((x for x in [1]), 1), sys.exit],
)
def test_workers_give_the_same_errors(error_source):
    def process(settings, entry):
        yield from [([1], 1)] * 100
        yield error_source() if entry == "b" else ([], 0)

    messages = []
    for workers in (0, 2):
        with pytest.raises(DataError, match="b, sample 101") as error:
            passes(process, "abc", workers)
        messages.append(re.sub(r"<gen.*?>", "", str(error.value)))
    assert messages[0] == messages[1]


def test_entries_are_read_in_parallel(tmp_path):
    def process(settings, entry):
        yield from [([1] * 100, 1)] * 2000  # More than a pipe holds
        (tmp_path / entry).touch()
        deadline = time.monotonic() + 20
        while not (tmp_path / "b").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert (tmp_path / "b").exists()

    assert passes(process, "ab", 2, should_shuffle=False)


def test_random_numbers_do_not_depend_on_how_workers_take_turns():
    def process(settings, entry):
        return (([], np.random.random()) for _ in range(100))

    batches = passes(process, "abcde", 1, pool_size=50)
    assert batches == passes(process, "abcde", 3, pool_size=50)
    assert len({x for batch in batches for _, x in batch}) == 1000


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(DataError, match="a: its data worker died"):
        passes(lambda settings, entry: os._exit(3), "a", 1)


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_trainer(project, number):
    stuck = "import os, time; os.write(2, b'worker %d\\n' % os.getpid()); time.sleep(40)"
    project.edit("reader.py", "    for i in", f"    {stuck}\n    for i in")
    with project.start("--data_workers=2") as trainer:
        pid = next(int(line.split()[1]) for line in trainer.stderr if line.startswith("worker"))
        os.kill(pid, signal.SIGINT)  # A terminal sends it to all of them.
        trainer.send_signal(number)
        trainer.wait(20)
        log = trainer.stderr.read()
    assert trainer.returncode == (130 if number == signal.SIGINT else -number)
    assert "Traceback" not in log
    deadline = time.monotonic() + 5
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not is_running(pid)
