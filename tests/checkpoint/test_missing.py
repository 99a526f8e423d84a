"""An error about a missing model says what is there."""

import shutil

import pytest

from tests.command import run_command

COMMANDS = {
    "predict": ("predict", "--model={}"),
    "predict with a config": ("predict", "--model={}", "--config=config.py"),
    "test": ("train", "--job=test", "--init_model_path={}"),
    "warm start": ("train", "--config=config.py", "--init_model_path={}"),
}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_each_command_describes_the_path(project, command):
    def error(path):
        return run_command(project.folder, *(x.format(path) for x in command), status=1)

    assert "the working directory holds config.py, reader.py" in error("output/best").replace(
        "__pycache__, ", ""
    )
    assert "test data" not in error("output/best")

    project.run("--save_dir=runs/one", "--num_passes=2")
    assert "runs has the models runs/one/best, runs/one/latest, runs/one/pass-00001" in error(
        "runs/best"
    )
    assert "runs holds several models; name one of them, such as runs/one/best" in error("runs")
    (project.folder / "runs/one/best").unlink()
    assert "only a run with test data makes it, and runs/one has" in error("runs/one/best")
    shutil.rmtree(project.folder / "runs/one/pass-00001")
    assert "a link to pass-00001, which is gone" in error("runs/one/latest")
    assert "holds one model; name it: runs/one/pass-00000" in error("runs/one")

    (project.folder / "data").mkdir()
    assert "there is no model in data: it is empty" in error("data")
    project.write("data/a.csv", "")
    assert "there is no model in data: it holds a.csv" in error("data")
