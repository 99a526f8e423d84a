"""The scripts use the package's internals, so each has a tiny run here, with no baseline."""

import importlib
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from tests.command import working_in

SCRIPTS = Path(__file__).parents[1] / "scripts"
BENCHMARK = SCRIPTS / "benchmark"
PROGRAMS = [
    path
    for path in sorted(SCRIPTS.rglob("*.py"))
    if '__name__ == "__main__"' in path.read_text() and "baselines" not in path.parts
]
RATIO = re.compile(r"\| \d+\.\d\d \|$")

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")


def baseline(*request):
    return 1.0


@pytest.fixture
def script(monkeypatch):
    """Imports a script as Python would start it, and afterwards forgets it."""
    monkeypatch.setitem(sys.modules, "pandas", Mock())

    def load(name, folder=BENCHMARK):
        sys.path.insert(0, str(folder))
        return importlib.import_module(name)

    with working_in(SCRIPTS):
        yield load


@pytest.fixture
def options(tmp_path):
    """Those of a benchmark, whose data has only eight reviews."""
    (tmp_path / "imdb").mkdir()
    reviews = {"words": np.arange(24), "words_lengths": np.full(8, 3), "label": np.arange(8) % 2}
    for part in ("train", "test"):
        np.savez(tmp_path / "imdb" / part, **reviews)
    return SimpleNamespace(threads=[1], seconds=0, data=tmp_path)


def are_times(pairs):
    return np.min(list(pairs)) > 0


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: str(path.relative_to(SCRIPTS)))
def test_a_script_imports(script, path):
    assert Path(script(path.stem, path.parent).__file__) == path


def test_the_timing_loop_drops_its_warm_up_and_keeps_each_minimum(script):
    rounds = iter([(0, 0), (5, 9), (3, 8), (4, 6), (7, 7), (0, 0)])
    assert script("timing").best_of(rounds.__next__).tolist() == [3, 6]


def test_works_take_turns_and_their_setup_is_not_timed(script):
    spent = []
    setup, first, second = (lambda cost=cost: spent.append(cost) for cost in (100, 1, 2))
    times = script("timing").fastest_in_turn(first, second, clock=lambda: sum(spent), setup=setup)
    assert times.tolist() == [1, 2]
    assert spent == [100, 1, 100, 2] * 5


def test_a_pass_is_timed_without_its_test(script):
    log = [(1, "Pass=0"), (2, "Test samples=4"), (5, "Pass=1"), (9, "Test samples=4")]
    assert script("processes").pass_times(log) == [3]


def test_training_is_timed_by_its_log(script, options):
    sizes = {"train_samples": 8, "test_samples": 8, "vocab": 24}
    run = script("processes").Trial("lr", options.data, sizes, passes=3).run("paddlish", 1)
    assert len(run.passes) == 2
    assert 0 <= run.test_error <= 1


def test_the_simulation_of_more_cores_divides_the_work(script, options):
    simulation = script("critical_path")
    options.sizes = {"train_samples": 16, "batch_size": 8, "vocab": 24, "hidden": 256}
    one, four = simulation.profiles_of("lstm", options, [1, 4])
    assert simulation.total(one) == simulation.total(one, simulation.WORK) > 0
    assert simulation.total(four, simulation.UNSPLIT) < simulation.total(four)
    assert any("fork of gemm" in name for name in four)


def test_a_clusters_passes_are_timed_by_the_logs_own_clock(script, project):
    log = project.run("--num_passes=3")
    cluster = script("cluster")
    assert len(cluster.pass_times(cluster.stamped(log))) == 2


def test_every_workloads_config_loads(script, options):
    for name in script("catalogue").WORKLOADS:
        assert script("inference").config_of(name, {"data": options.data}).model.parameters


def test_every_layers_row_builds(script):
    layers = script("layers")
    for row in layers.ROWS | layers.FORWARD_ROWS:
        for sizes in layers.SIZES.values():
            assert layers.network_of(row, sizes, layers.inputs_of(row, sizes)).graph().values


@pytest.mark.parametrize("row", ["fc", "fc_forward"])
def test_a_layer_is_timed(script, options, row):
    layers = script("layers")
    assert are_times(layers.compare(row, layers.SIZES["Narrow"], baseline, options))


@pytest.mark.parametrize(
    ("table", "row"), [("predict", "table"), ("test", "lr"), ("search", "small")]
)
def test_inference_is_timed(script, options, table, row):
    compare, _, columns = script("inference").TABLES[table]
    pairs = list(compare(row, baseline, options))
    assert len(pairs) == len(columns)
    assert are_times(pairs)


def test_collation_is_timed(script):
    collation = script("collation")
    row = collation.row("", collation.dense_vector(3), collation.as_it_is(collation.floats(3)), 10)
    assert RATIO.search(row)


def test_a_reader_is_timed(script, tmp_path):
    readers = script("readers")
    assert RATIO.search(readers.row("", readers.matrix(10, 3), tmp_path / "rows"))


def test_checkpoints_are_timed(script, tmp_path):
    assert are_times(script("checkpoints").measure(tmp_path / "run", 100))


def test_the_memory_check_follows_a_run(script, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    run = script("check_memory", SCRIPTS).train("ids", 1, size=10_000, budget=1 << 20, passes=2)
    assert run.status == 0, run.log
    assert len(run.costs) == len(run.memory) == 2


def test_the_fuzzer_judges_samples_and_configs(script):
    fuzzer = script("check_bad_input", SCRIPTS)
    for number, expected in ((0, "samples"), (3, "configs")):
        group, trial = fuzzer.trial_of(number)
        assert group == expected
        assert fuzzer.judge(trial) in fuzzer.GOOD_OUTCOMES
