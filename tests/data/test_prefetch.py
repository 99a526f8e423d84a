import itertools
import random
import sys
import threading
import time

import numpy as np
import pytest

from paddlish.data.loader.prefetch import Prefetcher
from paddlish.errors import DataError
from paddlish.jit.cpu.compile_thread import compile_thread
from paddlish.trainer.PyDataProvider2 import *
from tests.data.unpacking import samples_of

NUMBER = {"n": integer_value(10**6)}


def test_a_stream_reads_ahead_within_bounds_and_stops_when_closed(make_loader):
    ahead, ended, count = threading.Event(), threading.Event(), itertools.count()

    def process(settings, entry):
        try:
            for n in count:
                if n == 100:
                    ahead.set()
                yield n
        finally:
            ended.set()

    interval = sys.getswitchinterval()
    groups = make_loader(process, NUMBER, should_shuffle=False).read({}, 4, 1, 0)
    next(groups)
    assert ahead.wait(10)
    time.sleep(0.05)
    groups.close()
    assert ended.wait(10)
    assert next(count) < 1000
    assert sys.getswitchinterval() == pytest.approx(interval, abs=2e-6)


def test_compiling_beside_a_provider_leaves_pythons_switch_interval_as_it_was():
    began, may_end = threading.Event(), threading.Event()

    def produce(_):
        began.set()
        yield may_end.wait(10)

    interval = sys.getswitchinterval()
    with compile_thread():
        prefetcher = Prefetcher(produce, 0, 1)
        assert began.wait(10)
    may_end.set()
    assert list(prefetcher) == [True]
    assert sys.getswitchinterval() == pytest.approx(interval, abs=2e-6)


def test_the_next_pass_is_prefetched_only_when_one_follows(make_loader):
    calls, second = [], threading.Event()

    def process(settings, entry):
        calls.append(entry)
        if len(calls) == 2:
            second.set()
        return [len(calls)]

    data = make_loader(process, NUMBER)
    assert samples_of(data.read({}, 4, 1, 0, prefetch_next=True)) == [1]
    assert second.wait(10)
    assert samples_of(data.read({}, 4, 1, 1)) == [2]
    data.close()
    assert len(calls) == 2


def test_an_error_in_the_next_pass_waits_for_that_pass(make_loader):
    passes = iter([[1], [None]])
    data = make_loader(lambda *_: next(passes), NUMBER)
    assert samples_of(data.read({}, 4, 1, 0, prefetch_next=True)) == [1]
    with pytest.raises(DataError, match="got None"):
        list(data.read({}, 4, 1, 1))


def test_close_cancels_a_prefetch(make_loader):
    started, ended = threading.Event(), threading.Event()

    def endless():
        started.set()
        try:
            yield from itertools.repeat(1)
        finally:
            ended.set()

    passes = iter([[1], endless()])
    data = make_loader(lambda *_: next(passes), NUMBER)
    list(data.read({}, 4, 1, 0, prefetch_next=True))
    assert started.wait(10)
    data.close()
    assert ended.wait(10)


@pytest.mark.parametrize("options", [{}, {"pool_size": 20}], ids=str)
def test_providers_that_share_state_take_turns_in_a_fixed_order(make_loader, options):
    def read_all(pause):
        shared = itertools.count()

        def process(settings, entry):
            return itertools.islice(shared, 600)

        train, test = (
            make_loader(process, NUMBER, **options),
            make_loader(process, NUMBER, is_train=False),
        )
        seen = []
        for number in range(2):
            for batches in train.read({}, 4, 1, number, prefetch_next=number == 0):
                time.sleep(pause)
                seen += samples_of([batches]) + samples_of(test.read({}, 4, 1, number))
        return seen

    assert read_all(0) == read_all(0.005)


@pytest.mark.parametrize("draw", [random.random, np.random.random])
def test_global_random_numbers_are_seeded_by_pass_and_kept_apart(make_loader, draw):
    def process(settings, entry):
        return (int(draw() * 10**6) for _ in range(600))

    train = make_loader(process, NUMBER, should_shuffle=False)
    test = make_loader(process, NUMBER, is_train=False)
    alone = samples_of(train.read({}, 4, 1, 0))
    interrupted = []
    for batches in train.read({}, 4, 1, 0):
        interrupted += samples_of([batches])
        assert samples_of(test.read({}, 4, 1, 0)) != alone
    assert interrupted == alone != samples_of(train.read({}, 4, 1, 1))


def test_a_cache_holds_the_same_samples_whichever_pass_fills_it(make_loader):
    def cached(pass_id):
        data = make_loader(lambda *_: [random.randrange(10**6)], NUMBER, cache=1)
        return samples_of(data.read({}, 4, 1, pass_id))

    assert cached(0) == cached(3)
