"""A NaN or an infinity stops training before its update, with the cause; none is ever saved."""

import numpy as np
import pytest

from paddlish.data.input_types import (
    dense_vector,
    dense_vector_sequence,
    integer_value,
    sparse_binary_vector,
)
from paddlish.trainer_config_helpers import *
from paddlish.training.nan_check import DivergenceError
from tests.harness import FORCED, Trial

LINEAR = {"act": LinearActivation(), "bias_attr": False}


def failure(trial, *batches):
    learner = trial.learner()
    learner.start_pass(3)
    with pytest.raises(DivergenceError) as caught:
        learner.train(trial.batches(*batches))
    return str(caught.value)


def regression(x, id):
    settings(batch_size=2, learning_rate=0.01, learning_method=AdamOptimizer())
    hidden = fc_layer([x, embedding_layer(id, 4)], 70, name="hidden", **LINEAR)
    return sum_cost(fc_layer(hidden, 3, act=SquareActivation(), name="square"))


@pytest.mark.parametrize("options", [{}, FORCED])
def test_bad_batch_leaves_no_trace_and_its_sample_is_named(options):
    inputs = {"x": dense_vector(2), "id": integer_value(5)}
    good, bad = [[[1, 2], 0], [[0, 1], 3]], [[[1, 1], 1], [[3, -1e30], 2]]
    with (
        Trial(regression, inputs, dtype=np.float32, **options) as trial,
        Trial(regression, inputs, dtype=np.float32, **options) as replica,
    ):
        message = failure(trial, good, good, bad, good)
        replica.learner().train(replica.batches(good, good))
        for name, values in trial.values.items():
            assert np.array_equal(values, replica.values[name])
    origin = trial.batches(good, good, bad).samples.origin(5)
    assert "the cost is not finite in pass 3, batch 3" in message
    assert "first layer to give inf is fc_layer 'square' (" in message
    assert f"data_layer 'x' is fed -1e+30 by {origin}, so scale the inputs" in message


def test_logarithm_of_a_negative_number_is_traced_to_its_sequence():
    def build(x):
        logs = addto_layer(x, act=LogActivation(), name="logs")
        return sum_cost(fc_layer(last_seq(logs), 1))

    batch = [[[[1.0], [2.0]]], [[]], [[[3.0], [-1.0]]], [[[4.0]]]]
    with Trial(build, {"x": dense_vector_sequence(1)}) as trial:
        message = failure(trial, batch)
        assert "first layer to give nan is addto_layer 'logs'" in message
        assert f"for {trial.batches(batch).samples.origin(2)}. It takes a logarithm" in message


def test_first_layer_in_a_recurrence_is_the_first_in_time():
    def build(x):
        def step(token):
            early = addto_layer([token, memory("late", 1)], name="early")
            return addto_layer(early, act=ExpActivation(), name="late")

        return sum_cost(fc_layer(last_seq(recurrent_group(step, x, name="loop")), 1, **LINEAR))

    with Trial(build, {"x": dense_vector_sequence(1)}, dtype=np.float32) as trial:
        message = failure(trial, [[[[1.0]]], [[[1.0]] * 6]])
    assert "first layer to give inf is addto_layer 'late@loop'" in message
    assert "No update has been made yet" in message


def test_overflow_that_needs_the_state_of_earlier_batches_is_traced():
    def build(x):
        def step(token):
            early = addto_layer([token, memory("late", 1)], name="early")
            return addto_layer(early, act=ExpActivation(), name="late")

        return sum_cost(fc_layer(last_seq(recurrent_group(step, x, name="loop")), 1, **LINEAR))

    batches = [[[[-9.0]]], [[[1.0]]]], [[[[-9.0]]], [[[1.0]]]], [[[[-99.0]]], [[[60.0]]]]
    with Trial(build, {"x": dense_vector_sequence(1)}, dtype=np.float32, carry_state=True) as trial:
        message = failure(trial, *batches)
        assert "batch 3" in message
        assert "first layer to give inf is addto_layer 'late@loop'" in message
        assert f"for {trial.batches(*batches).samples.origin(5)}." in message


def test_gradient_that_alone_overflows_is_traced_to_its_layer():
    def build(x):
        hidden = fc_layer(x, 1, name="hidden", **LINEAR)
        steep = slope_intercept_layer(hidden, slope=1e30, name="steep")
        return sum_cost(slope_intercept_layer(steep, slope=1e30, name="steeper"))

    with Trial(build, {"x": dense_vector(1)}, dtype=np.float32) as trial:
        message = failure(trial, [[[0.0]]])
    assert "the gradient of parameter '_hidden.w0' is not finite" in message
    assert "values are finite, but slope_intercept_layer 'steep' (" in message


def test_large_tables_gradient_that_overflows_only_as_a_sum_is_caught():
    def build(words):
        settings(batch_size=4, learning_rate=1e-30)
        return sum_cost(slope_intercept_layer(fc_layer(words, 1, name="bag", **LINEAR), slope=1e38))

    with Trial(build, {"words": sparse_binary_vector(20_000)}, dtype=np.float32) as trial:
        trial.values["_bag.w0"][:] = 0
        message = failure(trial, [[[7]]] * 4)
        assert "the gradient of parameter '_bag.w0' is not finite" in message
        assert not trial.values["_bag.w0"].any()


def test_diverged_run_is_resumed_at_a_lower_rate(project):
    project.edit("config.py", "SoftmaxActivation", "LinearActivation")
    project.edit(
        "config.py", 'classification_cost(out, data_layer("label", 2))', "mse_cost(out, y)"
    )
    project.edit("config.py", "x = data", 'y = data_layer("label", 2)\nx = data')
    project.edit("reader.py", "integer_value", "dense_vector")
    project.edit("reader.py", '"label": i % 2', '"label": [0, 1]')
    log = project.run("--num_passes=9", "--config_args=rate=20", status=1)
    assert "diverged; lower the learning_rate" in log
    assert np.isfinite(project.values("out/latest")).all()
    assert "Resuming from" in project.run("--resume", "--num_passes=9", "--config_args=rate=1e-3")


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (4, "parameter '_out.w0' is no longer finite, so the model was not saved"),
        (8, "An earlier update overflowed parameter '_out.w0'"),
    ],
)
def test_update_that_overflows_is_never_saved(project, samples, message):
    project.edit("config.py", "act=", "param_attr=ParamAttr(initial_std=0), act=")
    project.edit("reader.py", "i % 3", "100 * (i % 3)")
    assert message in project.run(f"--config_args=rate=1e38,train={samples}", status=1)
    assert project.listing() in ([".lock"], [".lock", "metrics.jsonl"])


def test_optimizer_state_that_overflows_is_never_saved(project):
    project.edit("config.py", "batch_size=4,", "batch_size=4, learning_method=AdaGradOptimizer(),")
    project.edit("config.py", "Softmax", "Linear")
    project.edit("config.py", 'classification_cost(out, data_layer("label", 2))', "sum_cost(out)")
    project.edit("reader.py", "i % 3", "1e25")
    assert "_out.w0/dense/a' is no longer finite" in project.run(status=1)
    assert project.listing() == [".lock", "metrics.jsonl"]
