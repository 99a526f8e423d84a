"""Users' optimizers: they train as their formulas say, and what they leave out is the safe path."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from paddlish.errors import ConfigError
from paddlish.extend import CatchUp
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.command import read_parameter, run_command
from tests.harness import Trial
from tests.optim.examples import AMSGradWOptimizer, NesterovOptimizer, SignOptimizer
from tests.optim.tables import (
    DENSE,
    INPUTS,
    LAZY,
    ROWS,
    WIDTH,
    draws,
    gradients,
    table_model,
    train,
)

PAGE = Path(__file__).parents[2] / "docs" / "adding-an-optimizer.md"
LION, USE_OF_LION, WITH_A_RULE = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)
RATE = 0.01


def from_the_page(name):
    namespace = {"__name__": "own_optimizers"}
    exec(LION + WITH_A_RULE, namespace)
    return namespace[name]


def sign_descent(w, gradients):
    return w - RATE * sum(np.sign(g) for _, g in gradients)


def nesterov(w, gradients):
    """In Sutskever's form, with w as the point that it looks ahead to."""
    v = 0
    for _, g in gradients:
        previous, v = v, 0.9 * v - RATE * g
        w = w - 0.9 * previous + 1.9 * v
    return w


def amsgradw(w, gradients):
    m = u = largest = 0
    for t, g in gradients:
        m, u = 0.9 * m + 0.1 * g, 0.99 * u + 0.01 * g**2
        largest = np.maximum(largest, u)
        root = np.sqrt(largest) / np.sqrt(1 - 0.99**t) + 1e-8
        w = w * (1 - RATE * 0.1) - RATE / (1 - 0.9**t) * m / root
    return w


def lion(w, gradients):
    m = 0
    for _, g in gradients:
        w = w * (1 - RATE * 0.2) - RATE * np.sign(0.9 * m + 0.1 * g)
        m = 0.99 * m + 0.01 * g
    return w


@pytest.mark.parametrize(
    ("optimizer", "reference"),
    [
        (SignOptimizer(), sign_descent),
        (NesterovOptimizer(), nesterov),
        (AMSGradWOptimizer(), amsgradw),
        (from_the_page("LionOptimizer")(weight_decay=0.2), lion),
    ],
    ids=["sign", "nesterov", "amsgradw", "lion"],
)
def test_a_dense_layer_and_a_table_with_idle_rows_follow_the_reference(
    optimizer, reference, caplog
):
    def build(token, gradient, one_hot):
        settings(batch_size=1, learning_rate=RATE, learning_method=optimizer)
        rows = (
            embedding_layer(token, WIDTH, param_attr=ParamAttr(name="table")),
            mixed_layer(WIDTH, full_matrix_projection(one_hot, param_attr=ParamAttr(name="dense"))),
        )
        return sum_cost(mixed_layer(input=[dotmul_operator(row, gradient) for row in rows]))

    steps, inputs = draws(60), INPUTS | {"one_hot": dense_vector(ROWS)}
    with Trial(build, inputs, **LAZY) as trial, caplog.at_level("INFO", "paddlish"):
        expected = {name: reference(w, gradients(steps)) for name, w in trial.values.items()}
        trial.learner().train(trial.batches(*([[i, g, np.eye(ROWS)[i]]] for i, g in steps)))
    for name in ("table", "dense"):
        np.testing.assert_allclose(trial.values[name], expected[name], rtol=0, atol=1e-12)
    assert f"since idle rows have no closed form under {optimizer.name}" in caplog.text


@pytest.mark.parametrize(("l2", "mode"), [(0, "lazy"), (0.1, "dense")])
def test_the_pages_catch_up_rule_gives_dense_results(l2, mode):
    optimizer = from_the_page("MaxNormalizedOptimizer")()
    build = table_model({"l2_rate": l2}, learning_rate=RATE, learning_method=optimizer)
    _, found, found_mode = train(build, steps := draws(60), **LAZY)
    assert found_mode == mode
    np.testing.assert_allclose(found, train(build, steps, **DENSE)[1], rtol=0, atol=1e-12)


def test_a_name_and_rules_are_inherited_only_with_their_update():
    class Tuned(AdaGradOptimizer):
        epsilon = 0.1

    class Mixin:
        update = NesterovOptimizer.update

    class Mixed(Mixin, AdaGradOptimizer):
        pass

    class Heavy(AdamOptimizer):
        uses_momentum = True

    def summary(cls):
        return cls.name, cls().defines("catch_up"), cls().defines("sparse_scale")

    assert summary(Tuned) == ("adagrad", True, True)
    assert summary(Mixed) == ("mixed", False, False)
    assert summary(Heavy) == ("heavy", False, False)


def test_sparse_update_is_refused_without_a_rule():
    build = table_model({"sparse_update": True}, learning_method=AMSGradWOptimizer())
    with pytest.raises(
        ConfigError, match="'table' has sparse_update, but AMSGradWOptimizer has no"
    ):
        train(build, draws(1))


def plain_update(self, w, g, moments, step):
    return g, 1.0, moments


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"step": plain_update}, "Faulty has no update method"),
        ({"update": plain_update, "moment_count": 5}, "moment_count must be from 0 to 4, got 5"),
        ({"update": lambda self, w, g, *_: w - g}, "must return a direction, a scale and a tuple"),
        ({"update": SignOptimizer.update, "moment_count": 1}, "a tuple of 1 moment"),
        ({"update": NesterovOptimizer.update, "momentum": 0.9}, r"(?s)IndexError.*0 moment"),
        ({"update": lambda self, w, g, *_: (max(g, 0), 1.0, ())}, "`where` and not `if`"),
        ({"update": lambda self, *_: self.kind, "kind": "text"}, "no attribute 'kind'"),
        ({"update": plain_update, "catch_up": lambda *_: CatchUp((0.9,))}, "a decay for each of 0"),
    ],
)
def test_a_faulty_record_is_refused_by_the_config(members, message):
    faulty = type("Faulty", (BaseSGDOptimizer,), members)
    with pytest.raises(ConfigError, match=message):
        Trial(table_model(learning_method=faulty()), INPUTS)


@pytest.fixture
def lion_project(project):
    project.write("own_optimizers.py", LION)
    project.edit("config.py", 'x = data_layer("x", 3)', f'{USE_OF_LION}\nx = data_layer("x", 3)')
    project.edit("config.py", "batch_size=128", "batch_size=4")
    return project


def test_one_beside_the_config_resumes_exactly(lion_project):
    lion_project.run("--num_passes=2", "--save_dir=unbroken")
    lion_project.run()
    assert "with its training state" in lion_project.run("--num_passes=2", "--resume")
    assert lion_project.files("out/pass-00001") == lion_project.files("unbroken/pass-00001")
    manifest = json.loads((lion_project.folder / "out/pass-00001/checkpoint.json").read_text())
    assert manifest["model"]["optimizer"][""]["method"] == "lion"

    lion_project.edit("config.py", "weight_decay=0.1", "weight_decay=0.3")
    log = lion_project.run("--num_passes=3", "--resume", status=1)
    assert "the optimizer: weight_decay was 0.1, and is now 0.3" in log


def test_its_model_predicts_without_it(lion_project):
    lion_project.run()
    folder = lion_project.folder
    for name in ("own_optimizers.py", "config.py", "reader.py"):
        (folder / name).unlink()
    lion_project.write("samples.jsonl", '{"x": [1, 0, 0]}\n')
    command = "predict --model=out/pass-00000 --layer=out --json samples.jsonl"
    answer = json.loads(run_command(folder, *command.split()))
    weights, bias = (
        read_parameter(folder / "out/pass-00000" / x) for x in ("_out.w0", "_out.wbias")
    )
    odds = np.exp(weights[:2] + bias)
    assert answer["values"] == pytest.approx(odds / odds.sum(), rel=1e-5)


def test_a_yaml_config_names_it_by_its_module(lion_project):
    lion_project.run("--save_dir=python")
    text = run_command(lion_project.folder, "dump_config", "config.py")
    assert "own_optimizers.LionOptimizer" in text
    lion_project.write("config.yaml", text)
    lion_project.run("--config=config.yaml")
    assert lion_project.values("out/pass-00000") == lion_project.values("python/pass-00000")
