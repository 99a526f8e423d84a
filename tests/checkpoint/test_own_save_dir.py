"""A warm start from a model in its own `save_dir` can fail at any point, and be tried again."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from paddlish.errors import DataError
from paddlish.training.learner import Learner

RATE = "--config_args=rate=0.5"


@pytest.fixture
def project(project):
    """With an earlier run of three passes in `out`, and a copy of it in `unbroken`."""
    project.run("--num_passes=3")
    shutil.copytree(project.folder / "out", project.folder / "unbroken", symlinks=True)
    return project


@contextmanager
def failing_in_pass(pass_id):
    end_pass = Learner.end_pass

    def fail(self):
        if self._pass_id == pass_id:
            raise DataError("the provider broke")
        end_pass(self)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Learner, "end_pass", fail)
        yield


def contents(folder):
    """Each file's bytes and each link's target, apart from the hidden files."""
    paths = (x for x in folder.rglob("[!.]*") if x.is_symlink() or x.is_file())
    return {
        str(x.relative_to(folder)): os.readlink(x) if x.is_symlink() else x.read_bytes()
        for x in paths
    }


def unbroken(project, *flags):
    project.run(*(x.replace("out/", "unbroken/") for x in flags), "--save_dir=unbroken")
    return project.files("unbroken/latest")


@pytest.mark.parametrize("again", ["--noresume", "--resume", "--run_id=job"])
@pytest.mark.parametrize("name", ["best", "latest/", "pass-00001"])
def test_warm_start_that_fails_before_it_saves_is_rolled_back(project, name, again):
    before = contents(project.folder / "out")
    flags = f"--init_model_path=out/{name}", RATE
    with failing_in_pass(0):
        project.run(*flags, "--log_period=1", "--run_id=job", status=1)
    assert contents(project.folder / "out") == before

    assert "Warm start from" in project.run(*flags, again)
    assert project.files("out/latest") == unbroken(project, *flags)
    assert contents(project.folder / "out/earlier-001") == before
    assert ".start.json" not in project.listing()


@pytest.mark.parametrize("path", ["{}/out/best", "link/../out/best", "link/best", "current"])
def test_the_model_may_be_named_in_any_way(project, path):
    (project.folder / "link").symlink_to("out")
    (project.folder / "current").symlink_to("out/best")
    before = contents(project.folder / "out")
    with failing_in_pass(0):
        project.run(f"--init_model_path={path.format(project.folder)}", status=1)
    assert contents(project.folder / "out") == before


def test_the_earlier_run_can_be_resumed_instead(project):
    with failing_in_pass(0):
        project.run("--init_model_path=out/best", status=1)
    assert "Resuming from out/pass-00002" in project.run("--resume", "--num_passes=4")
    assert "Resuming from out/pass-00003" in project.run("--resume", "--init_model_path=out/best")


@pytest.mark.parametrize("again", ["--noresume", "--resume", "--run_id=job"])
@pytest.mark.parametrize("name", ["pass-00002", "best"])
def test_warm_start_that_fails_after_it_saves_finds_its_model_again(project, name, again):
    project.edit("config.py", '[get_config_arg("test", str, "5")]', "None")  # So no new `best`.
    flags = f"--init_model_path=out/{name}", "--num_passes=2", RATE
    earlier = project.files(f"out/{name}")
    for first in ("--noresume", "--run_id=job"):
        with failing_in_pass(1):
            project.run(*flags, first, status=1)
    project.run(*flags, again)
    assert project.files("out/latest") == unbroken(project, *flags)
    assert project.files(f"out/earlier-001/{name}") == earlier


def test_a_missing_model_is_looked_for_only_while_its_run_is_unfinished(project):
    flags = "--init_model_path=out/pass-00002", "--num_passes=2"
    with failing_in_pass(1):
        project.run(*flags, status=1)
    assert "no model folder" in project.run("--init_model_path=out/pass-00001", status=1)
    project.run("--resume", "--num_passes=2")
    assert "no model folder" in project.run(*flags, status=1)


def test_warm_start_at_a_later_pass_can_be_tried_again(project):
    flags = "--init_model_path=out/best", "--start_pass=2", RATE
    with failing_in_pass(2):
        project.run(*flags, "--max_to_keep=1", status=1)
    project.run(*flags)
    assert project.files("out/latest") == unbroken(project, *flags)


def test_kill_between_any_two_renames(project, monkeypatch):
    """A copy of `out` at some moment is what a kill at that moment would leave."""
    out, copies = project.folder / "out", []
    earlier, start = contents(out), "--init_model_path=out/pass-00002"

    def copying_first(rename):
        def copy_and_rename(source, target):
            copies.append(project.folder / f"killed-{len(copies)}")
            shutil.copytree(out, copies[-1], symlinks=True)
            return rename(source, target)

        return copy_and_rename

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        project.run(start, RATE, "--log_period=2")
    expected = project.files("out/pass-00000")
    assert len(copies) >= 7

    for copy in copies:
        shutil.rmtree(out)
        copy.rename(out)
        project.run(start, RATE)
        assert project.files("out/latest") == expected
        kept = contents(out)
        for path, data in earlier.items():
            if path.startswith(("pass-00002/_", "metrics")):
                assert kept[str(Path("earlier-001", path))] == data
