"""The resume check compares what a model computes, whichever version saved the checkpoint."""

import json
from dataclasses import replace

import pytest

from paddlish.checkpoint import compatibility
from paddlish.checkpoint.fingerprints import code_checksum, fingerprints
from paddlish.config.description import describe, parse_description
from paddlish.config.loading import load_config
from paddlish.graph.lowering import lower
from paddlish.kernels.formulas import UnaryFormula
from paddlish.trainer import PyDataProvider2
from tests.conformance.test_cases import CASES

MINE = '''\
import numpy as np
import slopes
from paddlish.extend import *

FLOOR = 0.0

class LeakyActivation(BaseActivation):
    def value(self, x):
        """Leaks."""
        return where(x < FLOOR, slopes.sloped(x), x)

    def backward(self, dy, x):
        return where(x < FLOOR, slopes.sloped(dy), dy)

def shift_layer(input):
    def compute(x):
        shifted = fn.add(x, fn.constant(np.array([[1.0, 2.0, 3.0]])))
        return fn.sub(fn.tanh(shifted), x)

    return LayerBuilder("shift_layer", "shift", input).finish(3, compute)

class Negate(Op):
    x = RequiredInput()

@kernel
def negate(part, y, x):
    for i in thread_range(part, len(x)):
        for j in lanes(x.shape[1]):
            y[i, j] = -x[i, j]

@forward(Negate)
def negate_forward(emit, node, op):
    emit.call(negate, emit.write(node.outputs[0]), emit.read(node[op.x]))

@layer
def negate_layer(input):
    builder = LayerBuilder("negate_layer", "negated", input)
    return builder.finish(3, lambda x: fn.affine(apply(Negate(), [x], x.rows, 3), 2.0))
'''
SLOPES = "from paddlish.extend import inline\n@inline\ndef sloped(x):\n    return 0.5 * x\n"
LAYERS = """\
from mine import *
x = fc_layer(shift_layer(negate_layer(x)), 3, act=LeakyActivation(), name="leaky")
x = dropout_layer(x, 0.25, name="dropped")
"""
EDITS = {
    "a rate": ("config.py", "0.25", "0.5", "dropped"),
    "a constant array": ("mine.py", "2.0, 3.0", "2.0, 4.0", "shift"),
    "the wiring": ("mine.py", "fn.tanh(shifted), x", "x, fn.tanh(shifted)", "shift"),
    "a formula": ("mine.py", "sloped(x), x", "sloped(x), 2 * x", "leaky"),
    "a global": ("mine.py", "FLOOR = 0.0", "FLOOR = 1.0", "leaky"),
    "a helper": ("slopes.py", "0.5", "0.125", "leaky"),
    "a kernel": ("mine.py", "= -x[i, j]", "= x[i, j]", "negated"),
}


@pytest.fixture
def trained(project):
    project.write("mine.py", MINE)
    project.write("slopes.py", SLOPES)
    project.edit("config.py", "out = ", f"{LAYERS}out = ")
    project.run()
    return project


@pytest.fixture
def upgrade(monkeypatch):
    return lambda: monkeypatch.setattr(compatibility, "_OPS", "fingerprint of the ops in 9.0")


def differences(project):
    log = project.run("--resume", "--num_passes=2", status=1)
    return [line.strip() for line in log.splitlines() if line.startswith("  ")]


@pytest.mark.parametrize("is_upgraded", [False, True])
@pytest.mark.parametrize(("file", "old", "new", "layer"), EDITS.values(), ids=EDITS)
def test_an_edit_is_refused_and_its_layer_named(
    trained, upgrade, is_upgraded, file, old, new, layer
):
    if is_upgraded:
        upgrade()
    trained.edit(file, old, new)
    assert differences(trained) == [f"layer '{layer}' computes something else"]


def test_an_edit_to_a_layer_that_is_saved_by_name_is_refused(trained):
    trained.edit("mine.py", "3), 2.0)", "3), 3.0)")
    assert differences(trained) == ["layer 'negated' computes something else"]


def test_a_model_with_no_description_is_compared_too(project):
    project.edit("config.py", "out = ", "x = dropout_layer(x, 0.25, 'd')\nx.height = 1\nout = ")
    assert "no model.yaml" in project.run()
    project.edit("config.py", "0.25", "0.5")
    assert differences(project) == ["layer 'd' computes something else"]


def test_edits_that_compute_the_same_resume_after_an_upgrade(trained, upgrade):
    upgrade()
    trained.edit("mine.py", '"""Leaks."""', "# A leaky ReLU.\n\n")
    trained.edit("mine.py", "shifted", "moved")
    onnx = "    def onnx(self, g, x):\n        return g.LeakyRelu(x, alpha=0.5)\n"
    trained.edit("mine.py", "    def backward", f"{onnx}    def backward")
    trained.edit("config.py", "settings(", "\n\nsettings(")
    assert "with its training state" in trained.run("--resume", "--num_passes=2")


def test_another_lowering_of_our_layers_refuses_nothing(project, monkeypatch):
    project.run()
    lowered = compatibility.fingerprints
    monkeypatch.setattr(
        compatibility,
        "fingerprints",
        lambda network: {x: y._replace(ops=y.ops + 1) for x, y in lowered(network).items()},
    )
    assert "with its training state" in project.run("--resume", "--num_passes=2")


def test_the_checksum_of_code_is_the_one_that_checkpoints_hold():
    slope = 0.5

    class Leaky(UnaryFormula):
        def value(self, x):
            return max(x, slope * x)

        def backward(self, dy, x):
            return dy if x > 0 else slope * dy

    assert code_checksum([Leaky]) == 3625504882


@pytest.mark.parametrize(
    "path",
    [path for path in CASES if path.parent.name != "provider"],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_config_and_its_description_have_the_same_fingerprints(path):
    model = load_config(path.with_suffix(".py")).model
    inputs = json.loads(path.read_text())["inputs"]
    types = {name: getattr(PyDataProvider2, kind)(dim) for name, kind, dim in inputs}
    models = model, parse_description(describe(model, types), "model.yaml")[0]
    networks = [lower(replace(x, evaluators=[]), types) for x in models]
    own, described = ([(str(x), y) for x, y in fingerprints(z).items()] for z in networks)
    assert own == described
