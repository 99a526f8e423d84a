"""Calls that run a config, from inside one another and from several threads."""

import asyncio
import multiprocessing
import os
import random
import shutil
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import paddlish
from paddlish.data import global_state
from paddlish.data.loader import prefetch
from paddlish.trainer.config_parser import parse_config
from tests.scratch_project import CONFIG, Project

# Both projects call their module `reader`. The student's samples are random, and `probe.call` is
# told of each place that its code reaches.
STUDENT_PROVIDER = """\
import random
import numpy as np
from paddle.trainer.PyDataProvider2 import *
import probe

probe.call("import")

def hook(settings, **_):
    probe.call("hook")
    settings.shift = random.random()

@provider(input_types={"x": dense_vector(3), "label": integer_value(2)}, init_hook=hook)
def process(settings, count):
    for i in range(int(count)):
        if i == 9:
            probe.call("provider")
        yield {"x": [random.random(), np.random.random(), settings.shift], "label": i % 2}
    import reader
    assert reader.hook is hook
"""


class Student(Project):
    def __init__(self, folder, probe):
        super().__init__(folder)
        self.write("config.py", f"import probe\n{CONFIG}probe.call('config')\n")
        self.write("reader.py", STUDENT_PROVIDER)
        self._probe = probe

    def train(self, actions=None, **flags):
        """The saved parameters, with each of `actions` called at its place."""
        self._probe.call = lambda place: (actions or {}).get(place, int)()
        out = self.folder / f"out{len(self.listing('.'))}"
        paddlish.train(
            self.folder / "config.py",
            save_dir=out,
            num_passes=2,
            log_period=2,
            callback=lambda _: self._probe.call("callback") and None,
            **flags,
        )
        return self.values(out / "latest")


class Teacher(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.edit("reader.py", "\n\n@", "\nimport random\nrandom.seed(5)\n\n@")
        self.config = folder / "config.py"
        self._saved = paddlish.train(self.config, save_dir=folder / "out", num_passes=1)
        self._answer = paddlish.load(self._saved.latest).predict([[[1, 0, 1]]])

    def load(self):
        model = paddlish.load(self._saved.latest, config=self.config)
        assert model.predict([[[1, 0, 1]]]) == self._answer

    def parse(self):
        assert parse_config(self.config).model_config.input_layer_names == ["x", "label"]

    def train(self, **flags):
        out = self.folder / f"out-{os.getpid()}-{threading.get_ident()}"
        result = paddlish.train(self.config, save_dir=out, num_passes=1, **flags)
        assert result.events == self._saved.events
        shutil.rmtree(out)

    def train_with_workers(self):
        self.train(data_workers=1)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return Teacher(tmp_path_factory.mktemp("teacher"))


@pytest.fixture
def student(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "probe", probe := types.ModuleType("probe"))
    return Student(tmp_path, probe)


@pytest.fixture
def impatient(monkeypatch):
    for name in ("_POLL_SECONDS", "_THREAD_WAIT_SECONDS", "_OTHER_WAIT_SECONDS"):
        monkeypatch.setattr(global_state, name, 0.005)


PLACES = ["config", "import", "hook", "provider", "callback"]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("call", ["load", "parse", "train"])
def test_a_call_inside_a_run_changes_neither(student, teacher, place, call):
    assert student.train({place: getattr(teacher, call)}) == student.train()


@pytest.mark.parametrize("call", ["load", "train_with_workers"])
def test_a_call_inside_a_data_worker_changes_neither(student, teacher, call):
    taught = student.train({"provider": getattr(teacher, call)}, data_workers=1)
    assert taught == student.train(data_workers=1)


def in_pool(call):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(call).result()


def in_event_loop(call):
    asyncio.run(asyncio.to_thread(call))


def in_forked_child(call):
    child = multiprocessing.get_context("fork").Process(target=call, daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0


@pytest.mark.parametrize("place", ["hook", "provider", "callback"])
@pytest.mark.parametrize("elsewhere", [in_pool, in_event_loop])
def test_a_run_may_wait_for_a_call_on_another_thread(student, teacher, impatient, place, elsewhere):
    assert student.train({place: lambda: elsewhere(teacher.load)}) == student.train()


def test_a_child_that_is_forked_beside_a_run_can_train(student, teacher):
    inside, may_end = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(student.train, {"provider": lambda: inside.set() or may_end.wait(30)})
        try:
            assert inside.wait(30)
            in_forked_child(teacher.train)
        finally:
            may_end.set()
    assert run.result() == student.train()


def test_runs_on_two_threads_give_what_they_give_alone(student, teacher):
    with ThreadPoolExecutor(2) as pool:
        run = pool.submit(student.train, {"provider": teacher.load})
        pool.submit(teacher.train).result()
    assert run.result() == student.train()


def test_a_callback_does_not_draw_the_numbers_of_a_provider_that_reads_ahead(student):
    drawn = []

    def draw():
        time.sleep(0.002)
        drawn.append(random.random())

    assert (
        student.train({"provider": lambda: time.sleep(0.02), "callback": draw}) == student.train()
    )
    assert len(set(drawn)) == len(drawn) > 2


def test_a_provider_may_poll_for_what_the_callback_does(student, impatient):
    calls, reads = [], []

    def poll():
        reads.append(None)
        while len(reads) == 2 and len(calls) < 2:
            time.sleep(0.001)

    assert student.train({"provider": poll, "callback": lambda: calls.append(0)}) == student.train()


def test_a_provider_that_is_stuck_does_not_hold_up_the_next_run(student, teacher, monkeypatch):
    monkeypatch.setattr(prefetch, "_CLOSE_TIMEOUT", 0.01)
    student.edit("reader.py", "random.random(), np.random.random()", "0, 0")
    reads, stuck, may_end = [], threading.Event(), threading.Event()

    def block():
        reads.append(None)
        if len(reads) == 2:
            stuck.set()
            may_end.wait(30)

    try:
        with pytest.raises(ZeroDivisionError):
            student.train({"provider": block, "callback": lambda: stuck.wait(30) / 0})
        teacher.train()
        assert len(reads) == 2
    finally:
        may_end.set()


def test_a_run_leaves_no_thread_behind(student):
    threads = set()
    student.train({"provider": lambda: threads.add(threading.current_thread())})
    (thread,) = threads
    thread.join(10)
    assert not thread.is_alive()
