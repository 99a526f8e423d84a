"""The page on adding a layer runs as written."""

import re
import tomllib
from importlib import import_module
from pathlib import Path

import onnx
import pytest

import paddlish
from paddlish.config.plugins import ENTRY_POINT_GROUP
from paddlish.extend import fn
from tests.command import run_command, working_in
from tests.export.onnx_running import assert_same, run, session_of

PAGE = (Path(__file__).parents[2] / "docs" / "adding-a-layer.md").read_text("utf-8")


def blocks(language):
    return "\n\n".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my_layers.py").write_text(blocks("python"))
    return tmp_path


def test_the_gradient_check_passes_and_can_fail(folder, monkeypatch):
    (folder / "wrong.py").write_text(blocks("python").replace("self.slope * dy, dy", "dy, dy"))
    monkeypatch.syspath_prepend(folder)
    with working_in(folder):
        import_module("my_layers").test_gradients()
        with pytest.raises(AssertionError, match="finite differences contradict the gradient"):
            import_module("wrong").test_gradients()


def test_the_config_trains_and_deploys(folder):
    (folder / "model.yaml").write_text(blocks("yaml"))
    (folder / "reviews.tsv").write_text("yes\tso good\nno\tso bad\n" * 40)
    (folder / "new.txt").write_text("bad\ngood\n")

    *_, predicted = (run_command(folder, *x.split()[1:]) for x in blocks("sh").splitlines())

    assert [line.split()[0] for line in predicted.splitlines()] == ["no", "yes"]
    with working_in(folder):
        model, samples = paddlish.load("model.zip", plugins=["my_layers"]), [[[1, 2]], [[3]]]
        results = run(session_of(onnx.load("model.onnx")), model.inputs, samples)
        assert_same(results, model.forward(samples, raw=False))


def test_the_entry_point_group_and_the_functions_are_the_real_ones():
    assert list(tomllib.loads(blocks("toml"))["project"]["entry-points"]) == [ENTRY_POINT_GROUP]
    table = PAGE[PAGE.index("| For | Functions |") : PAGE.index("Any activation")]
    assert set(re.findall(r"`([a-z_]+)[(`]", table)) - {"x", "w"} == set(fn.__all__)
