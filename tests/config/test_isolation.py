"""What a call that runs a config leaves in the program that made it."""

import importlib
import os
import random
import sys

import pytest

import paddlish
from paddlish.trainer.config_parser import parse_config
from tests.command import working_in
from tests.scratch_project import CONFIG, Project

UNTIDY = """\
import os, random, sys
os.chdir(os.path.dirname(__file__))
sys.path.append("lib")
import sizes
random.random()
"""


def train(project, save_dir=None):
    config = project.folder / "config.py"
    return paddlish.train(config, save_dir=save_dir or project.folder / "out", num_passes=1)


@pytest.mark.parametrize("call", ["train", "load", "parse_config"])
def test_what_a_config_changes_is_restored(project, call):
    def state():
        return os.getcwd(), list(sys.path), random.getstate(), "sizes" in sys.modules

    saved, config = train(project).latest, project.folder / "config.py"
    (project.folder / "lib").mkdir()
    project.write("lib/sizes.py", "")
    project.write("config.py", UNTIDY + CONFIG)
    before = state()
    if call == "train":
        assert train(project, "moved").latest == (project.folder / "moved/latest").resolve()
    elif call == "load":
        paddlish.load(saved, config=config)
    else:
        parse_config(config)
    assert state() == before


@pytest.mark.parametrize("module", ["reader", "readers.reader"])
def test_a_project_is_not_given_the_programs_module_of_the_same_name(tmp_path, monkeypatch, module):
    projects = []
    for name in "ab":
        (tmp_path / name / "readers").mkdir(parents=True)
        projects.append(each := Project(tmp_path / name))
        each.edit("config.py", '"reader"', repr(module))
        each.edit("reader.py", "int(count)", f"{len(projects)} * int(count)")
        (each.folder / "reader.py").rename(each.folder / f"{module.replace('.', '/')}.py")
    paddlish.install_aliases()
    monkeypatch.syspath_prepend(projects[0].folder)
    with working_in(tmp_path):
        own = importlib.import_module(module)
        assert [train(x).passes[0].samples for x in projects] == [22, 44]
        assert sys.modules[module] is own
    sys.modules.pop("readers", None)


def test_a_module_that_the_program_imported_from_the_project_is_the_one_used(project, monkeypatch):
    paddlish.install_aliases()
    monkeypatch.syspath_prepend(project.folder)
    with working_in(project.folder):
        importlib.import_module("reader").int = lambda count: 3
        assert train(project).passes[0].samples == 3


def test_a_projects_file_replaces_no_library_that_is_in_use(project):
    for name in ("numpy", "random", "paddlish"):
        project.write(f"{name}.py", "1 / 0")
    project.write("config.py", f"import numpy, random, paddlish\n{CONFIG}")
    assert train(project).passes[0].samples == 22
