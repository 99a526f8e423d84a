"""`--set` does what an edit of the config would, and the saved model remembers it."""

import json
import pickle

import numpy as np
import pytest

import paddlish
from paddlish.config.loading import load_config
from paddlish.config.overrides import Overrides, format_overrides
from paddlish.config.yaml_writing import dump_config
from paddlish.errors import OptionError
from tests.command import logged_metrics, run_command, working_in

YAML = """\
config_args: {width: 4}
data: {train_list: [a], test_list: [b], module: reader, obj: process, args: {words: {n: 1}}}
settings: {batch_size: 4, learning_method: {adam: {beta2: 0.9}}, regularization: {l2: 0.5}}
default_initial_std: 0.25
layers:
  x: {data: 3}
  label: {data: 2}
  hidden: {fc: x, size: $width, act: relu, param_attr: [{initial_std: 0.1}]}
  _fc_0: {fc: hidden, size: 6}
  both: {mixed: [{full_matrix_projection: _fc_0}], size: 5}
  net:
    ensemble:
      layers:
        inner: {fc: both, size: 7}
        _fc_1: {fc: inner, size: label.size, act: linear}
      returns: _fc_1
    count: 2
    label: label
outputs: net
"""
PYTHON = """\
from paddle.trainer_config_helpers import *

define_py_data_sources2(["a"], ["b"], "reader", "process", {"words": {"n": 1}})
settings(4, learning_method=AdamOptimizer(beta2=0.9), regularization=L2Regularization(0.5))
default_initial_std(0.25)
x, label = data_layer("x", 3), data_layer("label", 2)
width = get_config_arg("width", int, 4)
hidden = fc_layer(x, width, ReluActivation(), "hidden", [ParamAttr(initial_std=0.1)])
both = mixed_layer(5, [full_matrix_projection(fc_layer(hidden, 6))], "both")

def member():
    return fc_layer(fc_layer(both, 7, name="inner"), label.size, LinearActivation())

outputs(ensemble(member, 2, label=label, name="net"))
"""
EDITS = {
    "settings.batch_size=8": ("batch_size: 4", "batch_size: 8"),
    "settings.learning_rate=2e-3": ("batch_size: 4", "batch_size: 4, learning_rate: 2e-3"),
    "settings.learning_method=rmsprop": ("{adam: {beta2: 0.9}}", "rmsprop"),
    "settings.learning_method.beta1=0.5": ("beta2: 0.9", "beta2: 0.9, beta1: 0.5"),
    "settings.learning_method.adam.beta2=0.5": ("beta2: 0.9", "beta2: 0.5"),
    "settings.regularization.l2=0.1": ("l2: 0.5", "l2: 0.1"),
    "settings.regularization=null": (", regularization: {l2: 0.5}", ""),
    "default_initial_std=2": ("initial_std: 0.25", "initial_std: 2"),
    "config_args.width=9": ("width: 4", "width: 9"),
    "layers.hidden.size=label.size": ("$width", "2"),
    "layers.hidden.act=gelu": ("relu", "gelu"),
    "layers.hidden.layer_attr.drop_rate=0.5": ("relu", "relu, layer_attr: {drop_rate: 0.5}"),
    "layers.hidden.param_attr.0.l2_rate=1": ("initial_std: 0.1", "initial_std: 0.1, l2_rate: 1"),
    "layers._fc_0.input=[x, hidden]": ("fc: hidden", "fc: [x, hidden]"),
    "layers._fc_1.bias_attr=false": ("linear", "linear, bias_attr: false"),
    "layers.both.input.0.param_attr.name=w": (": _fc_0}", ": _fc_0, param_attr: {name: w}}"),
    "layers.inner.size=3": ("size: 7", "size: 3"),
    "layers.net.step.layers.inner.size=3": ("size: 7", "size: 3"),
    "layers.net.count=3": ("count: 2", "count: 3"),
    "data.test_list=[c, d]": ("[b]", "[c, d]"),
    "data.args.words.n=2": ("n: 1", "n: 2"),
    "data.args.more.deep=true": ("{n: 1}", "{n: 1}, more: {deep: true}"),
}


def load(folder, name, text, *overrides):
    (folder / name).write_text(text)
    return load_config(folder / name, overrides=Overrides(overrides))


def summary(model):
    layers = [(x.name, x.size, repr(x.activation), str(x.inputs)) for x in model.layers]
    attributes = sorted(str(x.arguments["layer_attr"].arguments) for x in with_attr(model))
    parameters = {name: vars(x) for name, x in model.parameters.items()}
    data = model.test_data.files, model.test_data.args
    return layers, attributes, parameters, model.settings, data


def with_attr(model):
    return [call for call in model.calls if "layer_attr" in call.arguments]


@pytest.mark.parametrize("override", EDITS)
@pytest.mark.parametrize(("name", "text"), [("c.yaml", YAML), ("c.py", PYTHON)], ids=["yaml", "py"])
def test_it_gives_the_model_of_the_edited_config(tmp_path, name, text, override):
    edited = summary(load(tmp_path, "edited.yaml", YAML.replace(*EDITS[override])).model)
    assert edited != summary(load(tmp_path, name, text).model)
    config = load(tmp_path, name, text, override)
    assert summary(config.model) == edited
    assert config.overrides.applied == [override]
    assert summary(load(tmp_path, "dump.yaml", dump_config(config.model)).model) == edited


@pytest.mark.parametrize(
    ("override", "problem"),
    [
        ("layers.hiden.size=3", "no layer 'hiden'; did you mean 'hidden'?"),
        ("layers.hidden.sise=3", "fc_layer has no argument 'sise'; did you mean 'size'?"),
        ("layers.hidden=3", "name one of its arguments, as in layers.hidden.size"),
        ("hidden.size=3", "as in layers.hidden.size"),
        ("setings.batch_size=3", "no section 'setings'; did you mean 'settings'?"),
        ("config_args.widht=3", "never asks for the argument 'widht'; did you mean 'width'?"),
        ("layers.hidden.size=big", "size of fc_layer must be a number, got 'big'"),
        ("layers.hidden.size.x=1", "size of fc_layer has no 'x': it is 4"),
        ("layers.hidden.param_attr.1.name=w", "a list of 1 here; give an index from 0"),
        ("layers.hidden.act=[", "invalid YAML"),
        ("layers.both.step.layers.inner.size=1", "'both' has no step with that layer"),
        ("settings.learning_method.beta1=2", "beta1"),
    ],
)
def test_a_mistake_names_its_path(tmp_path, override, problem):
    with pytest.raises(paddlish.PaddlishError) as caught:
        load(tmp_path, "c.yaml", YAML, override)
    assert str(caught.value).startswith(f"--set {override.partition('=')[0]}: ")
    assert problem in str(caught.value)


def test_a_users_function_is_set_once(tmp_path):
    text = PYTHON.replace(
        "def member",
        "from paddlish.extend import layer\n"
        "@layer\n"
        "def double(input, size, name):\n"
        "    return fc_layer(input, 2 * size, name=name)\n"
        "both = double(both, 3, 'wide')\n"
        "def member",
    )
    model = load(tmp_path, "c.py", text, "layers.wide.size=10").model
    assert model.parameters["_wide.w0"].shape == (5, 20)


def test_python_values_keep_their_types(tmp_path):
    values = {"a": "1", "b": "null", "c": np.float32(0.5), "d": [1e-5, None], "e": "x: é\n😀"}
    overrides = format_overrides({f"data.args.{key}": x for key, x in values.items()})
    args = load(tmp_path, "c.py", PYTHON, *overrides).model.train_data.args
    assert args == {"words": {"n": 1}, **values}
    with pytest.raises(OptionError, match="must be plain data"):
        format_overrides({"layers.hidden.act": object()})


def test_a_wrong_flag_is_a_usage_error(project):
    assert "--set takes PATH=VALUE" in project.run("--set", "settings.batch_size", status=2)
    both = "--config_args=rate=1", "--set=config_args.rate=2"
    assert "rate is in --config_args" in project.run(*both, status=2)


SET = "--set", "settings.learning_rate=0.5", "--set=layers.out.bias_attr.initial_std=1"
RELU = "--set=layers.hidden.act=relu"


def test_a_resumed_run_keeps_them(project):
    project.run(*SET, "--save_dir=whole", "--num_passes=3")
    project.run(*SET)
    assert "--set settings.learning_rate=0.5" in project.run("--resume", "--num_passes=2")
    project.run("--start_pass=2")
    assert project.files("out/pass-00002") == project.files("whole/pass-00002")

    log = project.run("--resume", "--num_passes=4", "--set=settings.learning_rate=0.25")
    assert "was 0.5, and is now 0.25" in log
    manifest = json.loads((project.folder / "out/latest/checkpoint.json").read_text())
    assert manifest["overrides"] == [SET[2][6:], "settings.learning_rate=0.25"]


def test_whatever_loads_the_model_with_a_config_keeps_its_layers(project):
    project.edit("config.py", "fc_layer(x, 2", "fc_layer(fc_layer(x, 4, name='hidden'), 2")
    trained = logged_metrics(project.run(RELU, "--set=data.test_list=['7']"))[-1]
    test = "train", "--job=test", "--init_model_path=out/best"
    (own,) = logged_metrics(run_command(project.folder, *test))
    assert (own["samples"], own["AvgCost"]) == (7, trained["cost"])
    for more, samples in (("--config_args=test=7", 7), ("--config=config.py", 5)):
        (other,) = logged_metrics(run_command(project.folder, *test, more))
        assert (other["samples"], other["AvgCost"] == trained["cost"]) == (samples, samples == 7)

    with working_in(project.folder):
        saved, again = paddlish.load("out/best"), paddlish.load("out/best", config="config.py")
        expected = saved.predict([[[1, 2, 3]]])
        assert saved.forward([[[1, 2, 3]], [[-1, -2, -3]]], layers="hidden")[0].values.min() == 0
        assert again.predict([[[1, 2, 3]]]) == expected
        assert pickle.loads(pickle.dumps(again)).predict([[[1, 2, 3]]]) == expected


def test_python_and_the_other_commands_take_them(project):
    project.run("--config_args=rate=0.5")
    with working_in(project.folder):
        paddlish.train(
            "config.py", set={"settings.learning_rate": 0.5}, num_passes=1, save_dir="py"
        )
    assert project.files("py/latest") == project.files("out/latest")
    wider = "--set", "layers.out.size=11"
    assert "size: 11" in run_command(
        project.folder, "dump_config", "config.py", "is_predict=1", *wider
    )
    assert "--set layers.x.sise" in run_command(
        project.folder, "check", "--config=config.py", "--set=layers.x.sise=1", status=1
    )
