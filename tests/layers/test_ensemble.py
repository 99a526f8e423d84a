"""`ensemble` and `blend_layer`: who learns from which rows, and who answers for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddlish
from paddlish.config.yaml_reading import run_yaml
from paddlish.config.yaml_writing import dump_config
from paddlish.errors import ConfigError
from paddlish.extend import LayerBuilder, fn
from paddlish.layers.core.model_builder import building
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.export.onnx_running import Exported
from tests.gpu.devices import GpuTrial
from tests.harness import Trial, check_gradients
from tests.scratch_project import Project

LABELS = {"id": integer_value(3), "set": sparse_binary_vector(3), "numbers": dense_vector(3)}
INPUTS = {"x": dense_vector(4), "fold": integer_value(4), "label": integer_value(3)}


def scores(x):
    return fc_layer(fc_layer(x, 5), 3, LinearActivation(), name="scores")


def members(x, fold, label, count=None):
    return ensemble(lambda: scores(x), count, fold, label, name="all")


def stacked(x, fold, label):
    other = fc_layer(x, 3, LinearActivation())
    blend = blend_layer([members(x, fold, label), other], SoftmaxActivation(), name="blend")
    return classification_cost(blend, label)


def tagger(x, fold, label):
    def step():
        hidden = fc_layer(lstmemory_group(fc_layer(x, 8), size=2, name="lstm"), 3)
        crf_layer(hidden, label, size=3)
        return hidden

    return ensemble(step, fold=fold, name="all")


SEQUENCES = INPUTS | {"x": dense_vector_sequence(4), "label": integer_value_sequence(3)}


def in_folds(trial, folds):
    samples = trial.samples([3] * len(folds))
    return [[x, fold, label] for (x, _, label), fold in zip(samples, folds, strict=True)]


def gradients(trial, folds):
    return trial.differentiator().gradients(trial.batches(in_folds(trial, folds)))


def own_scores(trial, index, x):
    def weights(layer):
        return (trial.values[f"_all.{index}.{layer}.{part}"] for part in ("w0", "wbias"))

    (w, b), (v, c) = weights("__fc_layer_0__"), weights("scores")
    return np.tanh(np.float32(x) @ w + b) @ v + c


@pytest.mark.parametrize(
    ("build", "inputs"),
    [
        *[(stacked, INPUTS), (tagger, SEQUENCES), (members, SEQUENCES)],
        *[(members, INPUTS | {"label": label}) for label in LABELS.values()],
    ],
)
def test_a_member_gets_no_gradient_from_its_own_fold(build, inputs):
    with Trial(build, inputs) as trial:
        for fold in range(4):
            found = gradients(trial, [fold] * 6)
            for index in range(3):
                own = [x.any() for name, x in found.items() if name.startswith(f"_all.{index}.")]
                assert set(own) == {index != fold}


def test_a_row_is_answered_by_the_members_that_held_it_out_and_a_new_row_by_all():
    with Trial(lambda **inputs: members(**inputs, count=6), INPUTS) as trial:
        samples = in_folds(trial, [0, 1, 2, 3])
        (found,) = trial.predict(samples)
        each = np.array([own_scores(trial, i, [x for x, *_ in samples]) for i in range(6)])
    expected = [each[fold::3, fold].mean(0) for fold in range(3)] + [each[:, 3].mean(0)]
    assert_allclose(found, expected)


@pytest.mark.parametrize("kind", LABELS)
def test_without_folds_members_are_averaged_and_each_has_the_cost_for_the_label(kind):
    inputs = INPUTS | {"label": LABELS[kind]}
    with Trial(lambda x, fold, label: members(x, None, label, 2), inputs) as trial:
        samples = trial.samples([1] * 5)
        each = np.array([own_scores(trial, i, [x for x, *_ in samples]) for i in range(2)])
        assert_allclose(trial.predict(samples)[0], each.mean(0))
        cost = trial.differentiator().cost(trial.batches(samples))
    labels = [label for *_, label in samples]
    if kind == "numbers":
        expected = (each - labels) ** 2
    elif kind == "id":
        expected = np.log(np.exp(each).sum(2)) - each[:, range(5), labels]
    else:
        expected = np.logaddexp(0, each) - each * [np.isin(range(3), ids) for ids in labels]
    assert cost == pytest.approx(expected.sum())


def test_the_blend_starts_as_the_mean_and_weighs_each_input():
    inputs = {"a": dense_vector(3), "b": dense_vector(3)}
    with Trial(lambda a, b: blend_layer([a, b], name="m"), inputs) as trial:
        assert {(x.mean, x.spread) for x in trial.model.parameters.values()} == {(0, 0)}
        samples = trial.samples([1, 1])
        weighted = np.exp(trial.values["_m.w0"][0]) @ np.array(samples) / 2
        assert_allclose(trial.predict(samples)[0], weighted + trial.values["_m.wbias"])
    check_gradients(lambda a, b: blend_layer([a, b], SoftmaxActivation()), **inputs)


@pytest.mark.parametrize(("build", "inputs"), [(stacked, INPUTS), (members, SEQUENCES)])
def test_the_gpu_agrees(build, inputs):
    with Trial(build, inputs) as cpu, GpuTrial(build, inputs) as gpu:
        found, expected = (gradients(trial, [0, 3, 1, 2, 2]) for trial in (gpu, cpu))
    for name, gradient in expected.items():
        assert_allclose(found[name], gradient, rtol=1e-5, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("inputs", [INPUTS, SEQUENCES])
def test_onnxruntime_agrees(inputs):
    exported = Exported(lambda **layers: blend_layer(members(**layers)), **inputs)
    samples = in_folds(exported.trial, [0, 3, 1, 2, 3])
    exported.check(samples)


def doubled(x):
    return LayerBuilder("doubled", None, x).finish(x.size, lambda x: fn.add(x, x))


@pytest.mark.parametrize(
    ("build", "inputs"),
    [
        (stacked, INPUTS),
        (tagger, SEQUENCES),
        (lambda x, fold, label: ensemble(lambda: doubled(scores(x)), 3, fold, label), INPUTS),
    ],
)
def test_yaml_holds_the_step_once(build, inputs):
    with Trial(build, inputs) as trial:
        text = dump_config(trial.model, lambda: inputs)
    assert text.count("{fc: ") == 2 + (build is stacked)


def test_a_key_in_a_yaml_step_does_not_reach_the_next_member():
    with building({}, "config.yaml") as builder:
        run_yaml("""
            settings: {batch_size: 2}
            layers:
              x: {data: , size: 3}
              label: {data: , size: 3}
              all:
                ensemble: {layers: {x: {fc: x, size: 3, act: linear}}, returns: x}
                count: 2
                label: label
            outputs: all
        """)
        layers = {x.name: x for x in builder.finish().layers}
    assert layers["all.0.x"].inputs == layers["all.1.x"].inputs == [layers["x"]]


def test_a_resumed_ensemble_has_the_same_bytes_and_predicts_without_a_label(tmp_path):
    project = Project(tmp_path)
    project.edit("reader.py", '"label": integer', '"fold": integer_value(4), "label": integer')
    project.edit("reader.py", '"label": i % 2', '"fold": i % 3, "label": i % 2')
    start = (tmp_path / "config.py").read_text().partition("out = ")[0]
    rest = """
label = data_layer("label", 2)
step = lambda: fc_layer(dropout_layer(x, 0.2), 2, LinearActivation())
mean = ensemble(step, fold=data_layer("fold", 4), label=label)
outputs(classification_cost(blend_layer(mean, SoftmaxActivation()), label))
"""
    project.write("config.py", start + rest)
    project.run("--num_passes=9", "--save_dir=whole")
    project.run("--num_passes=4")
    project.run("--num_passes=9", "--resume")
    assert project.files("out/latest") == project.files("whole/latest")
    model = paddlish.load(tmp_path / "out/latest")
    answers = model.predict([{"x": [i, 0, 0], "fold": 3} for i in (0, 1)])
    assert [answer["label"] for answer in answers] == [0, 1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x, fold, label: members(x, fold, label, 4), "multiple of its 3 folds"),
        (lambda x, fold, label: members(x, None, label), "needs a count or a fold"),
        (lambda x, fold, label: members(x, fold, None), "needs a label, or a step that makes"),
        (lambda x, fold, label: members(x, x, label), "its fold"),
        (lambda x, fold, label: ensemble(lambda: fc_layer(x, 3), 2, None, label), "linear scores"),
        (lambda x, fold, label: ensemble(lambda: sum_cost(x), 2), "and not a cost"),
        (lambda **inputs: ensemble(lambda: members(**inputs), 2), "or another ensemble"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ConfigError, match=message):
        Trial(build, INPUTS)
