import re
from contextlib import closing

import pytest

from paddlish.runtime import buffers
from paddlish.training import memory_estimate
from tests.scratch_project import Project

TABLE = """\
from paddle.trainer_config_helpers import *

define_py_data_sources2(["8"], None, "reader", "process")
settings(batch_size=4, learning_rate=0.1, learning_method=AdamOptimizer())
table = embedding_layer(data_layer("x", 1_000_000), 4, name="table", param_attr=ParamAttr({}))
outputs(sum_cost(pooling_layer(fc_layer(table, 1))))
"""
IDS = """\
from paddle.trainer.PyDataProvider2 import *

@provider(input_types=[integer_value_sequence(1_000_000)])
def process(settings, count):
    return [range(1000)] * int(count)
"""
MEGABYTE = 10**6


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def with_table(project, attribute=""):
    project.write("config.py", TABLE.format(attribute))
    project.write("reader.py", IDS)
    return project


def limit_memory(monkeypatch, size):
    for module in (memory_estimate, buffers):
        monkeypatch.setattr(module, "available_memory", lambda: size)


def test_the_budget_changes_no_byte_of_the_model(project):
    project.edit("reader.py", "should_shuffle=False", "cache=CacheType.CACHE_PASS_IN_MEM")
    flags = "--config_args=train=40000,test=10000", "--num_passes=2", "--log_period=100000"
    project.run(*flags)
    project.run(*flags, "--memory_budget=1M", "--save_dir=bounded")
    assert project.values("bounded/pass-00001") == project.values("out/pass-00001")


def test_a_killed_run_leaves_no_files(project, tmp_path_factory, monkeypatch):
    spill = tmp_path_factory.mktemp("spill")
    monkeypatch.setenv("TMPDIR", str(spill))
    project.edit("reader.py", "should_shuffle=False", "should_shuffle=True")
    flags = "--config_args=train=40000", "--memory_budget=1M", "--num_passes=999"
    with project.start(*flags) as run, closing(run.stderr):
        assert any("Batch=" in line for line in run.stderr)
        run.kill()
    assert list(spill.iterdir()) == []


@pytest.mark.parametrize("size", ["512", "lots", "-1G", "0"])
def test_a_budget_that_is_no_size_is_refused(project, size):
    assert f"such as 2G; got '{size}'" in project.run(f"--memory_budget={size}", status=2)


def test_a_model_that_no_machine_holds_is_refused_with_its_layer(project):
    project.edit(
        "config.py", "fc_layer(x,", "fc_layer(fc_layer(fc_layer(x, 1e6), 2e9, name='huge'),"
    )
    error = project.run(status=1)
    assert re.search(r"config.py:\d+: the model needs 16,000,0[\d,]+ bytes", error)
    assert "'_huge.w0' of fc_layer 'huge' is 1,000,000 x 2,000,000,000" in error


def test_a_dense_parameter_counts_with_its_state_and_gradient(project, monkeypatch):
    limit_memory(monkeypatch, 60 * MEGABYTE)
    error = with_table(project, "l1_rate=0.1").run(status=1)
    assert "of embedding_layer 'table' is 1,000,000 x 4, and takes 64,000,000 bytes" in error


def test_a_lazy_table_counts_its_values_and_warns_of_its_state(project, monkeypatch):
    limit_memory(monkeypatch, 20 * MEGABYTE)
    assert "the model will need 48,000,080 bytes" in with_table(project).run()
    limit_memory(monkeypatch, 15 * MEGABYTE)
    assert "and takes 16,000,000 bytes" in project.run(status=1)


def test_a_batch_is_judged_by_its_real_rows(project, monkeypatch):
    """The widest buffer is 4,000 rows of 2,000 numbers; with its spare rows it would be 48 MB."""
    project.edit("config.py", "batch_size=4", "batch_size=4000")
    project.edit("config.py", "fc_layer(x,", "fc_layer(fc_layer(x, 2000, name='wide'),")
    limit_memory(monkeypatch, 30 * MEGABYTE)
    error = project.run("--config_args=train=4000", status=1)
    assert re.search(r"for 4,000 rows, but only 30,000,000 .* Layer 'wide' takes", error)
    needed = int(re.search(r"a batch needs ([\d,]+)", error)[1].replace(",", ""))
    assert needed % (32 * MEGABYTE) < MEGABYTE
    limit_memory(monkeypatch, needed)
    assert "Pass=0" in project.run("--config_args=train=4000")
