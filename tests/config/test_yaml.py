"""YAML configs as people write them, and the commands that show a config."""

import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from paddlish.config.loading import load_config
from paddlish.config.yaml_writing import dump_config
from paddlish.errors import ConfigError
from tests.command import run_command

DOCS = (Path(__file__).parents[2] / "docs" / "yaml.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(.*?)```", DOCS, re.DOTALL)

READER = """\
from paddle.trainer.PyDataProvider2 import *

@provider(input_types={"words": integer_value_sequence(1000), "label": integer_value(2)})
def process(settings, entry):
    yield from ({"words": [i, i % 2], "label": i % 2} for i in range(40))
"""
HEAD = "settings: {batch_size: 2}\noutputs: y\nlayers:\n  x: {data: 3}\n"
PYTHON_HEAD = """\
from paddle.trainer_config_helpers import *
settings(batch_size=2)
x = data_layer("x", 3)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, args="", name="c.yaml"):
        Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
        return load_config(name, args).model

    return load


@pytest.fixture
def through_yaml(load):
    """The model of some Python, and that of its dump."""

    def both(body):
        model = load(PYTHON_HEAD + body, name="c.py")
        return model, load(dump_config(model))

    return both


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_loads_and_dumps(load, example):
    for args in ("", "is_predict=1"):
        text = dump_config(load(example, args))
        assert dump_config(load(text)) == text


def test_the_generator_of_the_docs_finds_the_trained_parameters(load):
    assert (
        load(EXAMPLES[2], "is_predict=1").parameters.keys() == load(EXAMPLES[2]).parameters.keys()
    )


def test_the_commands_of_the_docs_run(tmp_path):
    files = {"model.yaml": EXAMPLES[0], "reader.py": READER, "train.list": "a", "test.list": "b"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for command in re.search(r"```sh\n(.*?)```", DOCS, re.DOTALL)[1].splitlines():
        run_command(tmp_path, *shlex.split(command)[1:])

    saved = tmp_path / "output/pass-00000"
    assert (saved / "model.yaml").read_text().startswith(re.search(r"format: 1[^`]*", DOCS)[0])
    assert (saved / "model.yaml.yaml").read_text() == EXAMPLES[0]
    assert "vectors type=embedding size=64" in (tmp_path / "model.dot").read_text()
    flags = "--job=test", f"--init_model_path={saved}", "--config_args=hidden=16"
    assert "samples=40" in run_command(tmp_path, "train", *flags)


def test_yaml_says_what_python_does(load):
    python = """
from paddle.trainer_config_helpers import *
settings(2, 2e-3, learning_method=AdamOptimizer(beta2=0.5), regularization=L2Regularization(0.1),
         learning_rate_schedule="manual", learning_rate_args="2:1")
x = data_layer("no", 3)
y = fc_layer([x, x], 2, ReluActivation(), "1", [ParamAttr("w"), None], False)
outputs(pooling_layer(y, SquareRootNPooling()))
"""
    yaml = """
settings:
  batch_size: 2
  learning_rate: 2e-3
  learning_method: {adam: {beta2: .5}}
  regularization: {l2: 0.1}
  learning_rate_schedule: manual
  learning_rate_args: 2:1
layers:
  no: {data_layer: {size: 3}}
  1: {fc: [no, no], size: 2, act: ReluActivation, param_attr: [{name: w}, null], bias_attr: no}
  _y: {pooling: 1, pooling_type: square_root_n}
outputs: _y
"""
    assert dump_config(load(yaml)) == dump_config(load(python, name="c.py"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_alike(load, encoding):
    text = HEAD + "\n  y: {fc: x, size: 2, name: größe}\n"
    assert load(text.replace("\n", "\r\n").encode(encoding)).outputs[0].name == "größe"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y: {fc: x, sise: 2}", "no argument 'sise'; did you mean 'size'"),
        ("y: {fc: x}", "fc_layer needs size"),
        ("y: {embeding: x, size: 2}", "did you mean 'embedding'"),
        ("y: {fc: z, size: 2}", "no layer above this line has the key 'z'"),
        ("y: {fc: x, size: 0}", "size of fc_layer 'y' must be a whole number"),
        ("y: {fc: x, size: two}", "size of fc_layer must be a number"),
        ("y: {fc: x, size: 2, act: rellu}", "did you mean 'relu'"),
        ("y: {fc: x, size: 2, bias_attr: nope}", "must be a mapping, or true or false"),
        ("y: {fc: x, size: 2, layer_attr: {dropout: 0.1}}", "no argument 'dropout'"),
        ("y: {fc: x, input: x, size: 2}", "given its input twice"),
        ("y: {fc: x, size: 2, size: 3}", "'size' is already given"),
        ("x: {data: 4}", "'x' is already given at c.yaml:4"),
        ("y: fc", "'y' must be a call"),
        ("y: {fc: x, size: $n}", r"\$n has no value"),
        ("y: {fc: x, size: 2]", "invalid YAML"),
        ("y: !!python/object/apply:print [1]", "tags are not read"),
        ("y: &a {fc: *a}", "no value before this has the anchor"),
        ("y: {add: [1, 2]}", "arithmetic needs"),
        ("y: {recurrent_group: x, step: {takes: [], returns: x}}", "takes 0 layer"),
        ("y: {recurrent_group: x, step: {takes: t, returns: x}}", "across the edge"),
        ("y: " + "[" * 70 + "]" * 70, "nested more than 60"),
        pytest.param("y: " + "[" * 100_000, "(nested more than|nesting depth)", id="deep"),
    ],
)
def test_an_error_gives_its_line(load, line, message):
    with pytest.raises(ConfigError, match=rf"^c\.yaml:5: .*{message}"):
        load(f"{HEAD}  {line}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Nothing.\n", "c.yaml: the file is empty"),
        ("- a\n", "c.yaml:1: a YAML config must be a mapping"),
        ("layer: {}\n", "c.yaml:1: there is no section 'layer'; did you mean 'layers'"),
        ("layers: {x: {data: 3}}\noutputs: x\n", "c.yaml: the section 'settings' is missing"),
        ("a: 1\n---\nb: 2\n", "c.yaml:2: a second YAML document"),
        (b"a: \xff\n", "c.yaml: not UTF-8"),
    ],
)
def test_a_file_that_is_no_config_is_refused(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)


def test_a_layer_keeps_its_line_for_later_errors(load):
    model = load(HEAD + "  y:\n    fc: x\n    size: 2\n")
    assert [layer.place for layer in model.layers] == ["c.yaml:4", "c.yaml:5"]


@pytest.mark.parametrize("link", ["&a{0} [" + "*a{1}, " * 9 + "]", "$a{1}" * 9])
def test_exponential_expansion_is_refused_quickly(load, link):
    lines = [f"  a{i}: {link.format(i, i - 1)}\n" for i in range(1, 30)]
    start = time.process_time()
    with pytest.raises(ConfigError, match="more than"):
        load("config_args:\n  a0: &a0 lol\n" + "".join(lines))
    assert time.process_time() - start < 1


def test_config_args_are_values_and_never_syntax(load):
    text = f"""
config_args: {{n: 2, folder: data, test: $folder/b.list, extra: null}}
data:
  train_list: ${{folder}}/a.list
  test_list: $test
  module: m
  obj: $obj
  args: {{price: $$5, extra: $extra, n: $n}}
{HEAD}  y: {{fc: x, size: $n}}
"""
    model = load(text, "n=7,folder=007,obj={a: [")

    assert model.outputs[0].size == 7
    assert (model.train_data.files, model.test_data.files) == ("007/a.list", "007/b.list")
    assert model.train_data.obj == "{a: ["
    assert model.train_data.args == {"price": "$5", "extra": None, "n": 7}
    with pytest.raises(ConfigError, match=r"c\.yaml:2: .*n=big is not a valid int"):
        load(text, "n=big,obj=p")


def test_a_dump_keeps_plain_args_and_their_order(through_yaml):
    words = ["2e-3", "no", "null", "", "$x", "$$", "1_000", "<<", "a: b", " é\n", "2027-01-02", "*"]
    args = {"z": dict.fromkeys(words, words), "a": {2: 1e-9, "2": None, 0.5: [True, 10**30]}}
    args["if"] = {"if": "$a", "then": 1}
    _, dumped = through_yaml(f"define_py_data_sources2('a', None, 'm', 'p', {args!r})\noutputs(x)")
    assert repr(dumped.train_data.args) == repr(args)


@pytest.mark.parametrize(
    "body",
    [
        # Names are assigned when a block opens, and weights when it ends.
        (
            "with mixed_layer(size=2) as m:\n"
            "    default_initial_std(0.3)\n"
            "    m += full_matrix_projection(mixed_layer(4, full_matrix_projection(x)))\n"
            "outputs(m)"
        ),
        "a = fc_layer(x, 2)\ndefault_momentum(0.5)\noutputs(a)\noutputs(fc_layer(a, 2), x)",
        (
            "attr, xs = ParamAttr(), [x]\n"
            "for rate in (1, 2):\n"
            "    attr.learning_rate = rate\n"
            "    xs.append(fc_layer(xs, 3 / 1, param_attr=attr))\n"
            "outputs(xs)"
        ),
        (
            "def step(t):\n"
            "    m = memory(None, 3)\n"
            "    m.set_input(s := fc_layer([t, m], 3, name='x2'))\n"
            "    return s, 1 - t\n"
            "a, b = recurrent_group(step, x)\n"
            "outputs(fc_layer([b, a], 1, name='_mine'), fc_layer(a, 1, name='$b'))"
        ),
        (
            "Outputs('y')\nSettings(4, regularization=L2Regularization(0.1))\n"
            "fc_layer(x, 2, name='y')"
        ),
    ],
)
def test_a_dump_keeps_what_python_can_do(through_yaml, body):
    def facts(model):
        parameters = [vars(x) for x in model.parameters.values()]
        return [f"{x} {x.inputs}" for x in model.layers], str(model.outputs), parameters

    model, dumped = through_yaml(body)
    assert facts(dumped) == facts(model)
    assert dumped.settings == model.settings


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("define_py_data_sources2('a', None, 'm', 'p', {'seen': [{1}]})", r"args\['seen'\].* set"),
        ("define_py_data_sources2('a', None, None, lambda: 0)", "obj of define_py_data_sources2"),
        ("fc_layer(x, 2, name='y').num_filters = 2", "fc_layer 'y'.*changed"),
    ],
)
def test_a_dump_refuses_by_name_what_it_cannot_hold(through_yaml, body, message):
    with pytest.raises(ConfigError, match=rf"c\.py:4: YAML cannot hold {message}"):
        through_yaml(f"{body}\noutputs(x)")


def test_results_have_stdout_to_themselves_and_python_configs_need_no_yaml(tmp_path):
    config = PYTHON_HEAD + "import sys\nprint('yaml' in sys.modules)\noutputs(x)"
    (tmp_path / "c.py").write_text(config)

    def run(*args):
        command = [sys.executable, "-m", "paddlish", *args]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    expected = "settings:\n  batch_size: 2\nlayers:\n  x: {data: 3}\noutputs: x\n"
    assert run("dump_config", "c.py").stdout == expected
    assert run("make_diagram", "c.py", "-").stderr == "False\n"
