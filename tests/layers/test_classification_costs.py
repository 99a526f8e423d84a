"""Label smoothing, class and sample weights, and the costs of raw scores, against NumPy."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import paddlish
from paddlish.errors import ConfigError, DataError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.command import run_command
from tests.export.onnx_running import run
from tests.gpu.devices import GpuTrial
from tests.harness import UNREWRITTEN, Trial, check_gradients, predict

CLASSES = 19
RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(0, 3, (5, CLASSES)).astype(np.float32).astype(float)
IDS, SAMPLE_WEIGHTS = [0, 18, 3, 3, 7], np.array([1, 0.5, 0, 2, 1])
CLASS_WEIGHTS = RANDOM.uniform(0.5, 3, CLASSES)
ONE_HOT = np.eye(CLASSES)[IDS]


def cost_and_gradient(cost, label_type, labels, act=None, z=Z, trial_class=Trial, **options):
    """The cost of each row of scores `z`, and the gradient of their sum."""

    def build(row, label, weight):
        scores = embedding_layer(row, z.shape[1], param_attr=ParamAttr("z"))
        return cost(addto_layer(scores, act), label, weight=weight)

    inputs = {"row": integer_value(len(z)), "label": label_type, "weight": dense_vector(1)}
    samples = [[i, x, [w]] for i, (x, w) in enumerate(zip(labels, SAMPLE_WEIGHTS, strict=True))]
    with trial_class(build, inputs, **options) as trial:
        trial.values["z"][...] = z
        gradient = trial.differentiator().gradients(trial.batches(samples))["z"]
        return trial.predict(samples)[0][:, 0], gradient


def check(found, terms, gradient):
    assert_allclose(found[0], SAMPLE_WEIGHTS * terms.sum(1), 1e-6, 1e-7)
    assert_allclose(found[1], SAMPLE_WEIGHTS[:, None] * gradient, 1e-5, 1e-7)


@pytest.mark.parametrize(
    "options", [{}, UNREWRITTEN, {"trial_class": GpuTrial}], ids=["fused", "plain", "gpu"]
)
@pytest.mark.parametrize(("smoothing", "is_weighted"), [(0.2, False), (0, True), (0.2, True)])
@pytest.mark.parametrize("function", [classification_cost, cross_entropy])
def test_smoothing_and_weights_of_a_softmax(function, smoothing, is_weighted, options):
    def cost(p, label, weight):
        by_class = CLASS_WEIGHTS.tolist() if is_weighted else None
        return function(p, label, weight=weight, label_smoothing=smoothing, class_weight=by_class)

    p = np.exp(Z) / np.exp(Z).sum(1, keepdims=True)
    t = ((1 - smoothing) * ONE_HOT + smoothing / CLASSES) * (CLASS_WEIGHTS if is_weighted else 1)
    found = cost_and_gradient(cost, integer_value(CLASSES), IDS, SoftmaxActivation(), **options)
    check(found, -t * np.log(p), p * t.sum(1, keepdims=True) - t)


SETS = [[1, 4], [], [2, 2], [0, 18, 5], [7]]
SOFT = RANDOM.integers(0, 5, Z.shape) / 4
TARGETS = {
    "sets": (sparse_binary_vector, SETS, np.array([np.isin(range(CLASSES), x) for x in SETS]) * 1),
    "ids": (integer_value, IDS, ONE_HOT),
    "rows": (dense_vector, SOFT.tolist(), SOFT),
}


@pytest.mark.parametrize("trial_class", [Trial, GpuTrial])
@pytest.mark.parametrize(("smoothing", "positive"), [(0, None), (0.1, CLASS_WEIGHTS.tolist())])
@pytest.mark.parametrize("target", TARGETS)
def test_binary_cross_entropy_with_logits(target, smoothing, positive, trial_class):
    def cost(x, label, weight):
        return binary_cross_entropy_with_logits(x, label, weight, positive, smoothing)

    input_type, labels, t = TARGETS[target]
    z = Z * [[1], [200], [1], [1], [1]]
    t, log_p, log_q = t + smoothing * (0.5 - t), -np.logaddexp(0, -z), -np.logaddexp(0, z)
    on, off = t * (positive or 1), 1 - t
    found = cost_and_gradient(cost, input_type(CLASSES), labels, z=z, trial_class=trial_class)
    check(found, -on * log_p - off * log_q, off * np.exp(log_p) - on * np.exp(log_q))


@pytest.mark.parametrize("trial_class", [Trial, GpuTrial])
@pytest.mark.parametrize("power", [1, 2])
def test_hinge_cost(power, trial_class):
    def cost(x, label, weight):
        return hinge_cost(x, label, power == 2, weight, CLASS_WEIGHTS.tolist())

    sign, scale = 2 * ONE_HOT - 1, CLASS_WEIGHTS[IDS, None]
    hinge = np.maximum(0, 1 - sign * Z)
    found = cost_and_gradient(cost, integer_value(CLASSES), IDS, trial_class=trial_class)
    check(found, scale * hinge**power, -scale * sign * (2 * hinge if power == 2 else hinge > 0))


def test_one_score_takes_the_ids_0_and_1():
    logistic, hinge = predict(
        lambda x, t: [binary_cross_entropy_with_logits(x, t), hinge_cost(x, t)],
        [[[0.5], 0], [[0.5], 1]],
        x=dense_vector(1),
        t=integer_value(2),
    )
    assert_allclose(logistic[:, 0], np.logaddexp(0, [0.5, -0.5]), 1e-6)
    assert_allclose(hinge[:, 0], [1.5**2, 0.5**2])


def test_gradients_on_sequences():
    def build(x, label):
        options = {"class_weight": [1, 2, 0.5]}
        p, scores = fc_layer(x, 3, SoftmaxActivation()), fc_layer(x, 3, LinearActivation())
        return [
            classification_cost(p, label, label_smoothing=0.1, **options),
            cross_entropy(last_seq(p), last_seq(label), label_smoothing=0.1),
            cross_entropy(p, label, **options),
            hinge_cost(scores, label, **options),
            binary_cross_entropy_with_logits(scores, label, pos_weight=[1, 2, 3]),
        ]

    check_gradients(build, x=dense_vector_sequence(4), label=integer_value_sequence(3))


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        (lambda x, t: binary_cross_entropy_with_logits(fc_layer(x, 2), t), "LinearActivation"),
        (lambda x, t: hinge_cost(x, t, class_weight=[1]), r"for each of 2 class\(es\), got 1"),
        (lambda x, t: cross_entropy(x, t, label_smoothing=1), "label_smoothing"),
        (lambda x, t: binary_cross_entropy_with_logits(x, t, pos_weight=[0, 1]), "above 0"),
    ],
)
def test_bad_arguments_are_refused(cost, message):
    with pytest.raises(ConfigError, match=message):
        Trial(cost, {"x": dense_vector(2), "t": integer_value(2)})


def test_a_target_beyond_0_and_1_is_refused():
    def build(x, t):
        return binary_cross_entropy_with_logits(x, t)

    with pytest.raises(DataError, match="needs labels from 0 to 1"):
        predict(build, [[[0, 0], [1, -1]]], x=dense_vector(2), t=dense_vector(2))


def test_models_predict_labels_from_logits_and_from_scores(tmp_path):
    (tmp_path / "c.yaml").write_text("""
settings: {batch_size: 2}
layers:
  x: {data: 3}
  tags: {data: 3}
  label: {data: 3}
  logits: {addto: x}
  scores: {addto: x}
  a: {binary_cross_entropy_with_logits: logits, label: tags, pos_weight: [1, 2, 3]}
  b: {hinge_cost: scores, label: label}
outputs: [a, b]
""")
    types = {"x": dense_vector(3), "tags": sparse_binary_vector(3), "label": integer_value(3)}
    model = paddlish.load(tmp_path, config=tmp_path / "c.yaml", input_types=types)
    x = [0.25, -1.0, 2.0]
    p = 1 / (1 + np.exp(-np.array(x)))
    assert model.predict([{"x": x}]) == [
        {
            "logits": {"labels": [2, 0], "probabilities": pytest.approx([p[2], p[0]])},
            "scores": {"label": 2, "score": 2.0},
        }
    ]


def test_a_trained_model_exports_the_probabilities_of_its_logits(project):
    project.edit("config.py", "SoftmaxActivation", "LinearActivation")
    project.edit("config.py", "classification_cost", "binary_cross_entropy_with_logits")
    project.run()
    run_command(project.folder, "export", "--model=out/best", "--format=onnx", "--output=m.onnx")
    session = onnxruntime.InferenceSession(project.folder / "m.onnx")
    found = run(session, {"x": dense_vector(3)}, [[[0.25, -1, 2]]])
    logits = [0.25, -1, 2, 1] @ np.reshape(project.values("out/best"), (4, 2))
    assert_allclose(found["out"][0], 1 / (1 + np.exp(-logits)), 1e-5)
