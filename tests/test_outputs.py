"""Every writer of a file that the user names replaces its own earlier output, and nothing else."""

import gc
import io
import os
import shutil
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from tests.command import run_command
from tests.scratch_project import Project

CONFIG = """\
from paddle.trainer_config_helpers import *

define_py_data_sources2("data.tsv", get_config_arg("test", str, "data.tsv"), "paddlish", "text")
settings(batch_size=4, learning_rate=0.1)
words = data_layer("words")
rows = pooling_layer(embedding_layer(words, 3, param_attr=ParamAttr(name="vectors")))
out = fc_layer(rows, 2, act=SoftmaxActivation(), param_attr=ParamAttr(name="w"), bias_attr=False)
outputs(classification_cost(out, data_layer("label")))
if to := get_config_arg("to", str, ""):
    seqtext_printer_evaluator(words, to, delimited=get_config_arg("spaces", bool, True))
"""
DATA = "0\tso very bad\n1\tso very good\n" * 4
NAME = "rank-00000"
TEST = "train --config=config.py --job=test --init_model_path=out/latest"
WRITERS = {
    "report": "report out --output={}",
    "onnx": "export --model=out/latest --format=onnx --output={}",
    "npz": "export --model=out/latest --format=npz --output={}",
    "word2vec": "export --model=out/latest --format=word2vec --output={}",
    "merged": "merge_model --model=out/latest --output={}",
    "diagram": "make_diagram config.py {}",
    "printer": TEST + " --config_args=to={}",
    "predictions": TEST + " --predict_output_dir=.",
}
NAMED = [name for name in WRITERS if "{}" in WRITERS[name]]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("outputs"))
    project.write("config.py", CONFIG)
    project.write("data.tsv", DATA)
    project.run()
    return project.folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy", symlinks=True)


def write(folder, writer, path=NAME, more="", status=0):
    return run_command(folder, *f"{WRITERS[writer].format(path)}{more}".split(), status=status)


def contents(folder):
    gc.collect()  # A printer's unfinished file goes with its model.
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def users_files(folder):
    """Among them, one in the format of each output."""
    arrays, zipped = io.BytesIO(), io.BytesIO()
    np.savez(arrays, x=np.ones((2, 2), np.float32))
    with zipfile.ZipFile(zipped, "w") as archive:
        for file in (folder / "out/latest").iterdir():
            archive.write(file, file.name)
    return [
        b"x,y\n1,2\n",
        b"22\n5\n",
        DATA.encode(),
        b'<!doctype html><html lang="en"><meta charset="utf-8">\n<title>Mine</title>\n',
        b"digraph model {\n  node [shape=box];\n  a -> b;\n}\n",
        b"2 2\nthe 0.418 0.24968\nof -0.41242 0.1217\n",
        b"2 2\nthe 1 0\nof 0 1\n",
        onnx.ModelProto(ir_version=8, producer_name="pytorch").SerializeToString(),
        arrays.getvalue(),
        zipped.getvalue(),
    ]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_of_the_users_is_refused(folder, writer):
    for content in users_files(folder):
        (folder / NAME).write_bytes(content)
        message = write(folder, writer, status=2)
        assert f"{NAME} exists and is no " in message
        assert "name another file, or delete it first" in message
        assert (folder / NAME).read_bytes() == content


@pytest.mark.parametrize("writer", WRITERS)
def test_links_do_not_lead_past_the_refusal(folder, writer):
    for link, target in ((os.symlink, "config.py"), (os.link, "out/pass-00000/vectors")):
        link(folder / target, folder / NAME)
        before = contents(folder)
        write(folder, writer, status=2)
        assert contents(folder) == before
        (folder / NAME).unlink()


@pytest.mark.parametrize("writer", WRITERS)
def test_an_output_replaces_an_empty_file_and_its_own_kind_alone(folder, writer):
    target = folder / "target"
    target.touch(0o600)
    (folder / NAME).symlink_to("target")
    write(folder, writer)
    first, inode = target.read_bytes(), target.stat().st_ino
    write(folder, writer)
    assert first
    assert target.stat().st_ino != inode
    for other in WRITERS.keys() - {writer}:
        write(folder, other, status=2)
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (first, 0o600)


def test_an_npz_of_the_first_release_is_replaced(folder):
    np.savez(folder / "old.npz", **{"_out.w0": np.ones((3, 2), np.float32)})
    write(folder, "npz", "old.npz")
    with np.load(folder / "old.npz") as arrays:
        assert list(arrays) == ["vectors", "w"]


def test_an_input_is_refused_even_if_it_looks_like_the_output(folder):
    write(folder, "merged")
    before = contents(folder)
    assert "is an input" in write(folder, "merged", f"./{NAME}", f" --model={NAME}", status=2)
    assert "is an input" in write(folder, "printer", "data.tsv", ",spaces=0", status=2)
    assert contents(folder) == before


@pytest.mark.parametrize("writer", WRITERS)
def test_a_failed_write_leaves_the_earlier_output(folder, writer, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    write(folder, writer)
    before, inode = contents(folder), (folder / NAME).stat().st_ino
    monkeypatch.setattr(os, "fsync", fail)
    assert f"cannot write {NAME}: No space left" in write(folder, writer, status=1)
    assert (contents(folder), (folder / NAME).stat().st_ino) == (before, inode)


@pytest.mark.parametrize("writer", NAMED)
def test_a_pipe_and_a_descriptor_get_the_bytes_of_a_file(folder, writer):
    write(folder, writer)
    wanted = (folder / NAME).read_bytes()

    reading, writing = os.pipe()
    with open(reading, "rb") as pipe, ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read)
        with open(writing, "wb"):
            write(folder, writer, f"/dev/fd/{writing}")
            gc.collect()
        assert received.result(60) == wanted

    with (folder / "log").open("ab", buffering=0) as log:
        log.write(b"earlier\n")
        write(folder, writer, f"/dev/fd/{log.fileno()}")
    assert (folder / "log").read_bytes() == b"earlier\n" + wanted
