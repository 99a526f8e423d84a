"""Users' layers and costs, from a module or an entry point to a deployed model."""

import json
import sys

import numpy as np
import onnx
import pytest

import paddlish
from paddlish.errors import MissingPluginError, OptionError
from tests.command import logged_metrics, run_command, working_in
from tests.export.onnx_running import assert_same, run, session_of

MINE = """\
from paddlish.extend import *

@layer
def gate_layer(input, scale=1.0, name=None):
    builder = LayerBuilder("gate_layer", name, input)
    w = builder.create_weight(0, (input.size, input.size), None)
    return builder.finish(
        input.size, lambda x: fn.mul(fn.affine(x, scale), fn.sigmoid(fn.matmul(x, fn.weight(w))))
    )

def twice_layer(input):
    return LayerBuilder("twice_layer", None, input).finish(input.size, lambda x: fn.add(x, x))

class LeakyActivation(BaseActivation):
    slope: float = 0.5

    def value(self, x):
        return where(x < 0, self.slope * x, x)

    def backward(self, dy, x):
        return where(x < 0, self.slope * dy, dy)

    def onnx(self, g, x):
        return g.LeakyRelu(x, alpha=self.slope)

class Negate(Op):
    x = RequiredInput()

    def onnx(self, g, x):
        return g.Neg(x)

@kernel
def negate(part, y, add, x):
    for i in thread_range(part, len(x)):
        for j in lanes(x.shape[1]):
            y[i, j] = y[i, j] - x[i, j] if add else -x[i, j]

@forward(Negate)
def negate_forward(emit, node, op):
    emit.call(negate, emit.write(node.outputs[0]), False, emit.read(node[op.x]))

@backward(Negate)
def negate_backward(emit, grads, node, op):
    emit.call(negate, *grads.output_buffer(node[op.x]), grads.of(node.outputs[0]))

@layer
def negate_layer(input, other, times=1.0, act=None, name=None):
    builder = LayerBuilder("negate_layer", name, input, other)
    def compute(x, y):
        return fn.add(apply(Negate(), [x], x.rows, x.width), fn.affine(y, times))
    return builder.finish(input.size, compute, act=act)

def leaky_layer(input):
    builder = LayerBuilder("leaky_layer", None, input)
    return builder.finish(input.size, lambda x: fn.unary(LeakyActivation(0.25), x))
"""
SAMPLES = [[[0, 1, -3]], [[1, -2, 1]]]
OWN_CODE = {
    "activation": "fc_layer(x, 3, name='own', act=LeakyActivation(0.125))",
    "formula": "leaky_layer(x)",
    "op": "negate_layer(gate_layer(x), x, 3.0, ReluActivation(), name='own')",
}
YAML = """\
data: {train_list: ["22"], test_list: ["5"], module: reader, obj: process}
settings: {batch_size: 4, learning_rate: 0.1}
layers:
  x: {data: 3}
  gated: {mine.gate: x, scale: 2}
  both: {mine.negate: gated, other: x, act: {mine.leaky: 0.25}}
  out: {fc: both, size: 2, act: softmax}
  cost: {classification_cost: out, label: {data: 2, name: label}}
outputs: cost
"""


@pytest.fixture
def with_layer(project):
    """Puts an expression of `x` before the classifier."""
    project.write("mine.py", MINE)
    return lambda code: project.edit(
        "config.py", "out = ", f"from mine import *\nx = {code}\nout = "
    )


def command(project, words, **options):
    return run_command(project.folder, *words.split(), **options)


def outputs_of(project, model="out/latest", **options):
    with working_in(project.folder):
        return paddlish.load(model, **options).forward(SAMPLES)


def assert_deploys(project, flags="", **options):
    """Merged and exported, it gives what its config does."""
    expected = outputs_of(project, config="config.py")
    (project.folder / "config.py").unlink()
    if not flags:
        (project.folder / "mine.py").unlink()
    command(project, f"merge_model --model=out/latest --output=model.zip {flags}")
    command(project, f"export --model=model.zip --format=onnx --output=model.onnx {flags}")
    command(project, f"report out {flags}")

    np.testing.assert_equal(outputs_of(project, "model.zip", **options), expected)
    session = session_of(onnx.load(project.folder / "model.onnx"))
    with working_in(project.folder):
        types = paddlish.load("model.zip", **options).inputs
    assert_same(run(session, types, SAMPLES), expected)
    assert "layers and" in (project.folder / "report.html").read_text("utf-8")


def install(project, monkeypatch, *modules):
    """As pip would, each with an entry point."""
    site = project.folder / "site-packages"
    (info := site / "plugin-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    entries = "".join(f"{name} = {name}\n" for name in modules)
    (info / "entry_points.txt").write_text(f"[paddlish.plugins]\n{entries}")
    for name in modules:
        (site / f"{name}.py").write_text(MINE)
    monkeypatch.syspath_prepend(site)


@pytest.mark.parametrize("code", ["gate_layer(x, 2)", "twice_layer(x)"])
def test_a_layer_of_public_functions_deploys_with_no_user_code(project, with_layer, code):
    with_layer(code)
    project.run()
    assert_deploys(project)


@pytest.mark.parametrize("code", OWN_CODE.values(), ids=OWN_CODE)
def test_a_layer_with_its_own_code_deploys_with_its_plugin(project, with_layer, code):
    with_layer(code)
    project.run()
    assert_deploys(project, "--plugin=mine", plugins="mine.py")


@pytest.mark.parametrize("kind", ["activation", "op"])
def test_a_model_file_never_imports_its_plugin(project, with_layer, monkeypatch, kind):
    with_layer(OWN_CODE[kind])
    project.run()
    project.write("mine.py", "raise AssertionError('imported')")
    monkeypatch.syspath_prepend(project.folder)

    with pytest.raises(MissingPluginError, match=r"layer 'own' needs \w+ from the plugin mine;.*"):
        outputs_of(project)
    assert "--plugin=mine" in command(project, "predict --model=out/latest", status=1)
    assert "leaves the model out" in command(project, "report out")


def test_a_plugin_that_is_imported_or_installed_is_found(project, with_layer, monkeypatch):
    with_layer(OWN_CODE["op"])
    project.run()
    expected = outputs_of(project, config="config.py")
    with working_in(project.folder):
        sys.path.insert(0, str(project.folder))
        __import__("mine")
        np.testing.assert_equal(outputs_of(project), expected)

    (project.folder / "mine.py").unlink()
    install(project, monkeypatch, "mine")
    np.testing.assert_equal(outputs_of(project), expected)


def test_code_in_the_config_itself_needs_the_config(project):
    project.edit("config.py", "out = ", f"{MINE}\nx = {OWN_CODE['op']}\nout = ")
    project.run()

    with pytest.raises(MissingPluginError, match="its config defines; name it with --config"):
        outputs_of(project)
    (project.folder / "reader.py").unlink()
    assert outputs_of(project, config="config.py")[0].values.shape == (2, 2)


def test_a_run_with_code_in_its_config_resumes(project):
    project.edit("config.py", "out = ", f"{MINE}\nx = leaky_layer({OWN_CODE['op']})\nout = ")
    project.run()
    project.run("--resume", "--num_passes=2")

    project.edit("config.py", "LeakyActivation(0.25)", "LeakyActivation(0.75)")
    assert "leaky_layer" in project.run("--resume", "--num_passes=3", status=1)


def test_an_edited_helper_of_a_formula_is_compiled_again(project, with_layer):
    sloped = MINE.replace("self.slope * x, x", "sloped(x), x")
    project.write("mine.py", f"from slopes import sloped\n{sloped}")
    with_layer("leaky_layer(x)")
    costs = set()
    for slope in (0.1, 0.875):
        helper = f"@inline\ndef sloped(x):\n    return {slope} * x\n"
        project.write("slopes.py", f"from paddlish.extend import inline\n{helper}")
        costs.add(logged_metrics(project.run(f"--save_dir={slope}"))[0]["AvgCost"])
    assert len(costs) == 2


def test_two_plugins_may_use_one_name(project, with_layer):
    project.write("other.py", MINE.replace("self.slope * x, x", "self.slope * x, x + x"))
    with_layer("__import__('other').leaky_layer(leaky_layer(x))")
    project.edit("config.py", "out = ", "x = addto_layer(x, name='both')\nout = ")
    project.run()

    with working_in(project.folder):
        model = paddlish.load("out/latest", plugins=["mine", "other"])
        assert model.predict([[[1, -16, 0]]], layers="both") == [{"values": [2, -1, 0]}]


def test_a_users_optimizer_is_not_needed_to_predict(project):
    project.write(
        "mine.py",
        "from paddle.trainer_config_helpers import *\nclass Heavy(MomentumOptimizer): pass",
    )
    project.edit("config.py", "settings(", "import mine\nsettings(learning_method=mine.Heavy(0.9),")
    project.run()
    (project.folder / "mine.py").unlink()

    assert outputs_of(project)[0].values.shape == (2, 2)


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        ("absent", "there is no module absent"),
        ("absent.py", "there is no file absent.py"),
        ("broken", "importing the plugin broken failed:\nModuleNotFoundError"),
        ("json.py", "has the name of .*json.*, which is imported already"),
    ],
)
def test_a_plugin_that_cannot_be_imported(project, plugin, message):
    project.write("broken.py", "import absent")
    project.write("json.py", "")
    with pytest.raises(OptionError, match=message):
        outputs_of(project, plugins=[plugin])


def parameters_of(project, config):
    project.run(f"--config={config}", f"--save_dir={config}.out")
    return {k: v for k, v in project.files(f"{config}.out/latest").items() if k.startswith("_")}


def test_yaml_names_a_module_or_an_installed_plugin(project, monkeypatch):
    project.write("mine.py", MINE)
    project.write("beside.yaml", YAML)
    expected = parameters_of(project, "beside.yaml")

    (project.folder / "mine.py").unlink()
    install(project, monkeypatch, "installed")
    project.write("installed.yaml", YAML.replace("mine.", ""))
    assert parameters_of(project, "installed.yaml") == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mine.gate", "absent.gate", "there is no module absent"),
        ("mine.gate", "mine.gates", "has no 'gates' that can stand here; there are 'gate_layer'"),
        ("mine.gate", "mine.twice", "has no 'twice' that can stand here"),
        ("mine.gate", "gate", "installed plugins have 'gate'; write a.gate_layer or b.gate_layer"),
        ("scale: 2", "scael: 2", "gate_layer has no argument 'scael'; did you mean 'scale'"),
        ("scale: 2", "scale: x", "scale of gate_layer must be a number"),
    ],
)
def test_a_mistake_in_yaml_has_its_line(project, monkeypatch, old, new, message):
    project.write("mine.py", MINE)
    install(project, monkeypatch, "a", "b")
    project.write("model.yaml", YAML.replace(old, new))

    printed = command(project, "dump_config model.yaml", status=1)
    assert "model.yaml:5: " in printed
    assert message in printed


def test_dump_config_names_what_is_decorated_and_traces_the_rest(project, with_layer):
    with_layer(f"twice_layer(leaky_layer({OWN_CODE['op']}))")
    dumped = command(project, "dump_config config.py")
    project.write("dumped.yaml", dumped)

    assert "{mine.gate_layer: x}" in dumped
    assert "function: twice_layer" in dumped
    assert parameters_of(project, "dumped.yaml") == parameters_of(project, "config.py")


COST_CONFIG = """\
from paddle.trainer_config_helpers import *
from paddlish.extend import LayerBuilder, fn

def own_cost(label, input):
    builder = LayerBuilder("own_cost", None, label, input)
    return builder.finish_cost(lambda y, x: fn.square(fn.sub({}, fn.dense_label(y, x))))

define_py_data_sources2("reviews.tsv", "reviews.tsv", "paddlish", "text")
settings(batch_size=4, learning_rate=0.1, learning_method=AdamOptimizer())
words = pooling_layer(embedding_layer(data_layer("words"), 4))
outputs(own_cost(data_layer("label"), fc_layer(words, 2, act={}())))
"""


@pytest.mark.parametrize(
    ("of_x", "act", "quantity"),
    [("x", "SoftmaxActivation", "probability"), ("fn.softmax(x)", "LinearActivation", "score")],
)
def test_a_model_with_a_users_cost_predicts_named_labels(project, of_x, act, quantity):
    project.write("reviews.tsv", "yes\tso good\nno\tso bad\n" * 20)
    project.write("new.txt", "bad\ngood\n")
    project.write("config.py", COST_CONFIG.format(of_x, act))
    project.run()
    assert "samples=40 AvgCost=0.0" in project.run("--job=test", "--init_model_path=out/latest")

    lines = command(project, "predict --model=out/latest --json new.txt").splitlines()
    results = list(map(json.loads, lines))
    assert [x["label"] for x in results] == ["no", "yes"]
    assert list(results[0]) == ["label", quantity]


def test_a_model_with_no_description_loads_and_merges_with_its_config(project, with_layer):
    """As earlier versions saved it. The label's type is unknown, so the cost cannot be traced."""
    with_layer("gate_layer(x)")
    cost = (
        "LayerBuilder('own_cost', None, out, data_layer('label', 2)).finish_cost(fn.cross_entropy)"
    )
    project.edit("config.py", 'classification_cost(out, data_layer("label", 2))', cost)
    project.run()
    expected = outputs_of(project)
    for name in ("out/latest/model.yaml", "out/latest/checkpoint.json", "reader.py"):
        (project.folder / name).unlink()

    flags = "--config=config.py --input_types=x=dense_vector"
    command(project, f"merge_model --model=out/latest --output=model.zip {flags}")
    np.testing.assert_equal(outputs_of(project, "model.zip"), expected)
