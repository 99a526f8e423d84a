"""A layer of public functions is saved as their calls, which compute the same with no user code."""

import numpy as np
import pytest

from paddlish.config.description import describe, parse_description
from paddlish.errors import ConfigError, ModelFileError
from paddlish.extend import Kind, LayerBuilder, fn, layer
from paddlish.extend.testing import check_gradients
from paddlish.graph.lowering import lower
from paddlish.inference.predictor import Predictor
from paddlish.trainer.PyDataProvider2 import (
    dense_vector,
    dense_vector_sequence,
    integer_value,
    integer_value_sequence,
    sparse_binary_vector,
    sparse_vector_sequence,
)
from paddlish.trainer_config_helpers import (
    BReluActivation,
    ExtraAttr,
    GeneratedInput,
    ParamAttr,
    ReluActivation,
    SoftmaxActivation,
    StaticInput,
    beam_search,
    fc_layer,
    img_pool_layer,
    memory,
    recurrent_group,
    sum_cost,
)
from tests.harness import Input, Trial, predict

ROWS, SEQUENCES = dense_vector(4), dense_vector_sequence(4)


def own(compute, size, *inputs, shape=None):
    """A layer with no decorator. With a `shape`, `compute` first gets a weight."""
    builder = LayerBuilder("own", None, *inputs)
    if shape is None:
        return builder.finish(size, compute)
    w = builder.create_weight(0, shape, None)
    return builder.finish(size, lambda *xs: compute(fn.weight(w), *xs))


@layer
def dense_layer(input, size, name=None, act=None, param_attr=None, layer_attr=None):
    builder = LayerBuilder("dense_layer", name)
    weights = builder.create_weights(
        [(x.size, size) for x in builder.add_input_list(input)], param_attr
    )

    def project(x, w):
        return fn.lookup(fn.weight(w), x) if x.kind is Kind.IDS else fn.matmul(x, fn.weight(w))

    bias = builder.create_bias(None, size, default=True)
    return builder.finish(
        size, lambda *xs: fn.add(*map(project, xs, weights)), bias=bias, act=act, attr=layer_attr
    )


def positive(x):
    return fn.affine(fn.square(x), 1, 0.5)


COMPUTES = {
    "elementwise": (
        lambda w, x: fn.add(
            *(f(x) for f in (fn.abs, fn.exp, fn.relu, fn.sigmoid, fn.softplus, fn.tanh)),
            fn.div(fn.log(positive(x)), fn.sqrt(positive(x))),
            fn.pow(positive(x), fn.sub(x, fn.row_sum(x))),
            None,
        ),
        4,
        {"x": ROWS},
    ),
    "activation": (lambda w, x: BReluActivation().apply(fn.softmax(x)), 4, {"x": SEQUENCES}),
    "views": (
        lambda w, x: fn.concat(
            [
                fn.matmul(fn.slice_columns(x, 1, 2), fn.reshape(w, 2, 3, offset=4)),
                fn.matmul(fn.check_dense(x, 4, role="$x"), fn.transpose(w), transposed=True),
                fn.reshape(w, 1, 2),
            ]
        ),
        9,
        {"x": SEQUENCES},
    ),
    "constants": (
        lambda w, x: fn.add(
            fn.matmul(fn.mul(x, fn.constant([1e-8, -2, 1 / 3, 4])), fn.constant(np.eye(4)[::-1])),
            fn.to_float(fn.constant(np.int32(3), x.rows)),
            fn.constant(np.float32(0.1)),
        ),
        4,
        {"x": SEQUENCES},
    ),
    "attention": (
        lambda w, x: fn.pool(fn.mul(x, fn.sequence_softmax(fn.row_sum(fn.matmul(x, w)))), "sum"),
        4,
        {"x": SEQUENCES},
    ),
    "sequences": (
        lambda w, x: fn.add(
            fn.expand(fn.add(fn.first(x), fn.last(x), fn.pool(x, "max"), fn.pool(x, "mean")), x),
            fn.context(fn.dropout(x, 0.25), -1, 1),
        ),
        4,
        {"x": SEQUENCES},
    ),
    "labels": (
        lambda w, x, y: fn.add(
            fn.mul(fn.dense_label(y, x), fn.lookup(w, fn.check_ids_below(y, 4, "the classes"))),
            fn.cross_entropy(fn.softmax(x), y),
        ),
        4,
        {"x": ROWS, "y": integer_value(4)},
    ),
}


def saved_again(build, inputs):
    """The text of `model.yaml`, after checking that it predicts what the config does."""
    with Trial(build, inputs, dtype=np.float32) as trial:
        types = {name: x.type for name, x in trial.inputs.items()}
        text = describe(trial.model, types)
        model, _ = parse_description(text, "model.yaml")
        samples, names = trial.samples([3, 1, 4]), [x.name for x in model.outputs]
        found, expected = (
            Predictor(each, trial.values, types).predict(samples, names)
            for each in (model, trial.model)
        )
    np.testing.assert_equal(found, expected)
    assert {name: vars(x) for name, x in model.parameters.items()} == {
        name: vars(x) for name, x in trial.model.parameters.items()
    }
    assert __name__ not in text
    assert sorted(describe(model, types).splitlines()) == sorted(text.splitlines())
    return text


@pytest.mark.parametrize(("compute", "size", "inputs"), COMPUTES.values(), ids=COMPUTES)
def test_public_functions_are_saved_and_have_gradients(compute, size, inputs):
    def build(**layers):
        return own(compute, size, *layers.values(), shape=(4, 4))

    saved_again(build, inputs)
    check_gradients(build, **inputs)


def test_each_call_makes_parameters_of_its_own():
    def build(x):
        builder = LayerBuilder("twice", "y", x)
        made = [builder.create_weights([(4, 4)])[0] for _ in range(2)]
        made += [builder.create_bias(True, 4, default=True) for _ in range(2)]
        assert [each.name for each in made] == ["_y.w0", "_y.w1", "_y.wbias", "_y.wbias2"]
        with pytest.raises(ConfigError, match="two weights called 'bias'"):
            builder.create_weight("bias", (1, 4))
        return builder.finish(4, lambda x: fn.add(x, *map(fn.weight, made[2:])))

    saved_again(build, {"x": ROWS})


def test_what_has_no_gradient_is_saved():
    def compute(x):
        ids, values = fn.topk(x, 2)
        return fn.add(fn.to_float(ids), fn.detach(values))

    saved_again(lambda x: own(compute, 2, x), {"x": ROWS})
    (y,) = predict(lambda x: own(compute, 2, x), [[[5, 7, 6, 0]]], x=ROWS)
    assert y.tolist() == [[8, 8]]


def test_sequence_functions_give_what_they_say():
    def compute(x):
        pooled = [fn.pool(x, method) for method in ("sum", "mean", "sqrtn", "max")]
        each = fn.concat([*pooled, fn.first(x), fn.last(x)])
        return fn.concat([fn.expand(each, x), fn.context(x, -1, 3)])

    samples = [[[[1], [2], [9], [4]]], [[[5]]]]
    (y,) = predict(lambda x: own(compute, 9, x), samples, x=dense_vector_sequence(1))

    assert y[0].tolist() == [16, 4, 8, 9, 1, 4, 0, 1, 2]
    assert y[4].tolist() == [5, 5, 5, 5, 5, 5, 0, 5, 0]


@pytest.mark.parametrize(
    "input_type",
    [ROWS, integer_value_sequence(4), sparse_binary_vector(4), sparse_vector_sequence(4)],
)
def test_the_branch_for_the_inputs_type_is_saved(input_type):
    def build(x):
        attr = ParamAttr(name="shared", l2_rate=0.1, initial_std=0.3)
        extra = ExtraAttr(drop_rate=0.3, seed=7)
        first = dense_layer(x, 4, "first", ReluActivation(), attr, extra)
        return dense_layer([first, x], 4, act=SoftmaxActivation(), param_attr=attr)

    saved_again(build, {"x": input_type})


def test_a_trace_refuses_inputs_of_another_type():
    text = saved_again(lambda x: dense_layer(x, 2), {"x": ROWS})
    model, types = parse_description(text.replace("dense_vector", "integer_value"), "model.yaml")

    with pytest.raises(ConfigError, match="was traced for dense rows, but gets ids"):
        lower(model, types)


def test_in_a_recurrent_group():
    def step(token):
        return dense_layer([token, memory("state", 3)], 3, name="state")

    saved_again(lambda x: recurrent_group(step, x), {"x": SEQUENCES})


def test_in_a_beam_search():
    def step(source, token):
        state = dense_layer([source, token, memory("state", 3)], 3, name="state")
        return dense_layer(state, 5, act=SoftmaxActivation())

    def build(x):
        inputs = [StaticInput(x), GeneratedInput(5, "table", 2)]
        return beam_search(step, inputs, bos_id=0, eos_id=1, beam_size=2, max_length=4)

    saved_again(build, {"x": ROWS})


def test_a_decorated_function_may_mix_its_own_layers_with_others():
    @layer
    def block(x, depth, step):
        builder = LayerBuilder("block", None)
        w = builder.create_weight(0, (1, 4), None)
        builder.add_inputs(block(x, depth - 1, step) if depth else recurrent_group(step, x))
        scale = fn.weight(w)  # Made before `compute` runs.
        return builder.finish(4, lambda y: fn.mul(y, scale)) + x

    saved_again(lambda x: block(x, 2, lambda token: fc_layer(token, 4)), {"x": SEQUENCES})


def test_an_image_keeps_the_shape_that_its_layer_gave_it():
    def build(x):
        image = own(lambda x: fn.concat([x, x]), 8, x)
        image.num_filters, image.height, image.width = 1, 4, 2
        return img_pool_layer(image, 2, stride=2)

    saved_again(build, {"x": Input(ROWS, height=2, width=2)})


def test_each_dropout_of_a_layer_has_its_own_mask():
    def build(x):
        shifted = fc_layer(x, 64)
        return sum_cost(
            own(lambda x: fn.abs(fn.sub(fn.dropout(x, 0.5), fn.dropout(x, 0.5))), 64, shifted)
        )

    with Trial(build, {"x": ROWS}) as trial:
        assert trial.differentiator().cost(trial.batches(trial.samples([1]))) > 0


def changed_in_place(x):
    y = fn.relu(x)
    y.extras["state"] = x
    return y


@pytest.mark.parametrize(
    ("compute", "reason"),
    [
        (lambda x: fn.add(x, fn.constant(np.random.default_rng().random())), "each time"),
        (changed_in_place, "changes a value in place"),
    ],
)
def test_what_a_trace_would_get_wrong_is_not_saved(compute, reason):
    with pytest.raises(ConfigError, match=f"YAML cannot hold own '__own_0__'.*{reason}"):
        saved_again(lambda x: own(compute, 4, x), {"x": ROWS})


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda w, x: fn.slice_columns(x, 1, 4), "cannot take 4 columns from column 1 of 4"),
        (lambda w, x: fn.matmul(x, fn.reshape(w, 4, 4, 1)), "cannot take 4 x 4 values"),
        (lambda w, x: fn.matmul(x, x), "needs a weight or a constant"),
        (lambda w, x: fn.lookup(w, fn.constant(np.int32(9), x.rows)), "needs ids below 4"),
        (lambda w, x: fn.expand(fn.constant([1, 2, 3, 4]), x), "a row for each sample"),
        (lambda w, x: fn.constant(np.eye(4), x.rows), "one row to broadcast"),
        (lambda w, x: fn.pool(x, "median"), "must be one of 'sum', 'mean'"),
        (lambda w, x: fn.dropout(x, 1), "dropout rate"),
        (lambda w, x: fn.row_sum(x), "has size 4, but its compute gives rows of 1"),
        (lambda w, x: None, "needs its compute to return a value"),
        (lambda w, x: x * 2, r"failed in its compute:\nTypeError.*\n  at .*test_traced_layers"),
    ],
)
def test_a_mistake_in_compute_names_the_layer(compute, message):
    with pytest.raises(
        ConfigError, match=rf"test_traced_layers.py:\d+: own '__own_0__'.*{message}"
    ):
        Trial(lambda x: own(compute, 4, x, shape=(4, 4)), {"x": SEQUENCES})


# As written. Every later version must read it.
DESCRIPTION = """\
format: 1
input_types:
  x: {dense_vector: 3}
settings: {batch_size: 2}
layers:
  x: {data: 3}
  y:
    traced: [x]
    function: gate_layer
    size: 2
    weights: [{index: 0, shape: [1, 2]}]
    formulas: [relu]
    compute:
      takes: {x0: dense rows}
      calls:
        v0: {slice_columns: {x: x0, start: 1, width: 2}}
        v1: {weight: {parameter: {name: _y.w0}}}
        v2: {add: {terms: [v0, v1]}}
        v3: {unary: {formula: {formula: 0}, x: v2}}
      returns: v3
outputs: y
"""


def run_description(text):
    model, types = parse_description(text, "model.yaml")
    values = {"_y.w0": np.array([[10, -10]], np.float32)}
    return Predictor(model, values, types).predict([[[1, 2, 3]]], ["y"])[0].values.tolist()


def test_the_saved_form_is_read():
    assert run_description(DESCRIPTION) == [[12, 0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("slice_columns", "segment_max", "not a public function"),
        ("start: 1", "start: 2", "cannot take 2 columns"),
        ("start: 1", "begin: 1", "has no argument 'begin'"),
        ("start: 1", "start: 0.5", "must be a whole number"),
        ("{name: _y.w0}", "{name: other}", "no parameter 'other'"),
        ("{formula: 0}", "{text: relu}", "needs a UnaryFormula"),
        ("[relu]", "[softmax]", "that defines value"),
        ("[v0, v1]", "[v0, v9]", "v9"),
        ("[1, 2]", "[1, -2]", "a shape of gate_layer 'y' must be"),
    ],
)
def test_a_damaged_trace_is_refused(old, new, message):
    with pytest.raises((ConfigError, ModelFileError), match=f"(?s)^model.yaml:\\d+: .*{message}"):
        run_description(DESCRIPTION.replace(old, new))
