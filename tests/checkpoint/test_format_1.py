"""A checkpoint of format 1, saved in the middle of pass 1. Never save it again: it must load."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.command import logged_metrics, read_parameter

SAVED = Path(__file__).with_name("format_1") / "pass-00001-001"


def test_its_test_cost_matches_its_parameters(project):
    (line,) = logged_metrics(project.run("--job=test", "--config=", f"--init_model_path={SAVED}"))
    weight, bias = (read_parameter(SAVED / name) for name in ("_out.w0", "_out.wbias"))
    odds = np.exp([[i % 2, i % 3, 1 - i % 5] for i in range(5)] @ weight.reshape(3, 2) + bias)
    costs = -np.log(odds[range(5), np.arange(5) % 2] / odds.sum(axis=1))
    assert line["AvgCost"] == pytest.approx(costs.mean(), rel=1e-5)


def test_it_resumes_into_the_unbroken_run(project):
    shutil.copytree(SAVED, project.folder / "out" / SAVED.name)
    unbroken = project.run(
        f"--config={SAVED / 'model.conf'}", "--num_passes=3", "--save_dir=unbroken"
    )
    log = project.run("--config=", "--num_passes=3", "--resume")
    assert "with its training state, after batch 4 of pass 1" in log
    # Another processor may round differently from the one that saved it.
    assert project.values("out/latest") == pytest.approx(
        project.values("unbroken/latest"), abs=1e-5
    )
    assert logged_metrics(log) == [
        pytest.approx(line, rel=1e-4) for line in logged_metrics(unbroken)[2:]
    ]


@pytest.mark.parametrize("method", ["adam", "momentum", "adagrad"])
def test_tables_resume_into_the_unbroken_run(project, method):
    """Saved in mid-pass too, with lazy, `sparse_update`, averaged and idle tables among them."""
    shutil.unpack_archive(SAVED.with_name("tables.zip"), project.folder)
    flags = f"--config_args=method={method}", "--num_passes=2"
    project.run(*flags, "--save_dir=unbroken")
    log = project.run(*flags, f"--save_dir={method}", "--resume")
    assert "with its training state, after batch 4 of pass 0" in log
    for name in ("_first.w0", "_second.w0", "_out.w0"):
        found, expected = (
            read_parameter(project.folder / run / "latest" / name) for run in (method, "unbroken")
        )
        np.testing.assert_allclose(found, expected, atol=1e-5)
