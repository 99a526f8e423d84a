"""What a config declares: names, the order of inputs and outputs, and its mistakes."""

import re

import pytest

from paddlish.errors import ConfigError
from paddlish.layers.core.model_builder import building
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import Trial


@pytest.fixture
def builder():
    with building({}, __file__) as builder:
        settings(4)
        yield builder


def test_automatic_names(builder):
    x, w, t = data_layer("x", 4), data_layer("w", 1), data_layer("t", 4)
    layers = [
        fc_layer(fc_layer(x, 2), 2),
        fc_layer(x, 2, name="given"),
        p := fc_layer(x, 4, SoftmaxActivation()),
        embedding_layer(t, 2),
        dropout_layer(x, 0.5),
        addto_layer(x),
        concat_layer([x, x]),
        layer_math.exp(x),
        mixed_layer(input=identity_projection(x)),
        tensor_layer(x, x, 8 / 4),
        hsigmoid(x, t),
        classification_cost(p, t),
        regression_cost(x, x),
        mse_cost(x, x),
        convex_comb_layer(w, x),
        linear_comb_layer(w, x),
    ]
    sum_evaluator(x)
    assert [layer.name.strip("_") for layer in (*layers, *builder.evaluators)] == [
        *("fc_layer_1", "given", "fc_layer_2", "embedding_0", "dropout_0", "addto_0", "concat_0"),
        *("exp_0", "mixed_0", "tensor_layer_0", "hsigmoid_0", "cost_0", "mse_cost_0", "mse_cost_1"),
        *("linear_comb_layer_0", "linear_comb_layer_1"),
        *("classification_error_evaluator", "sum_evaluator_0"),
    ]


def test_operators_advance_the_counts_of_ordinary_layers(builder):
    x, w = data_layer("x", 4), data_layer("w", 1)
    total = (1 - x) * w - w
    total += x
    assert [layer.name.strip("_") for layer in builder.layers[2:]] == [
        *("slope_intercept_layer_0", "slope_intercept_layer_1", "scaling_layer_0"),
        *("slope_intercept_layer_2", "repeat_layer_0", "mixed_0", "mixed_1"),
    ]


def test_inputs_without_a_weight_still_take_their_number(builder):
    x = data_layer("x", 4)
    terms = [identity_projection(x), dotmul_operator(x, x), full_matrix_projection(x)]
    outputs(mixed_layer(input=terms, name="m", bias_attr=True))
    assert list(builder.finish().parameters) == ["_m.w2", "_m.wbias"]


def test_the_order_of_inputs_follows_a_walk_from_the_outputs(builder):
    a, b, c, d, e, f, g, _ = (data_layer(name, 1) for name in "abcdefgh")
    sum_evaluator(a)
    last = power_layer(c, b)
    first = interpolation_layer([scaling_layer(d, e), f], g)
    outputs(first, last)
    model = builder.finish()
    assert model.inputs == list("gedfcba")
    assert model.outputs == [first, last]


MISTAKES = [
    (lambda x, y, t: addto_layer([x, y]), "addto_layer.*equal sizes, got 4 and 6"),
    (lambda x, y, t: fc_layer(x, 2.5), "size of fc_layer.*whole number.*2.5.*with //"),
    (lambda x, y, t: fc_layer(x, 2, TanhActivation), r"write TanhActivation\(\)"),
    (lambda x, y, t: fc_layer(t, 2), "fc_layer.*gives ids.*embedding_layer"),
    (lambda x, y, t: fc_layer(x, 2, name="x"), "has the name of the data_layer"),
    (lambda x, y, t: fc_layer(x, 2, name="a@b"), "without '@'"),
    (lambda x, y, t: fc_layer([x, y], 2, param_attr=[None]), r"2 input\(s\) but 1 param_attr"),
    (lambda x, y, t: fc_layer([x, y], 2, param_attr=ParamAttr("w")), "6 x 2.*made it 4 x 2"),
    (lambda x, y, t: addto_layer(x, SoftmaxActivation(), None, None, DROP), "after a softmax"),
    (lambda x, y, t: mixed_layer(5, identity_projection(x)), "size 5.*has size 4"),
    (lambda x, y, t: mixed_layer(3, identity_projection(x, 2)), "up to 5.*has 4"),
    (lambda x, y, t: concat_layer([x, identity_projection(y)]), "but not both"),
    (lambda x, y, t: scaling_layer(x, y), "scaling_layer.*weight of size 1, got 6"),
    (lambda x, y, t: interpolation_layer([x], y), "two inputs, got 1"),
    (lambda x, y, t: cos_sim(x, y, size=2), "cos_sim.*size 8.*got 6"),
    (lambda x, y, t: linear_comb_layer(x, y), "4 pieces.*got size 6"),
    (lambda x, y, t: conv_shift_layer(x, y), "odd size, got 6"),
    (lambda x, y, t: eos_layer(x, 1), "eos_layer.*needs ids.*dense rows"),
    (lambda x, y, t: x + y, "equal sizes or a size of 1, got 4 and 6"),
    (lambda x, y, t: x * y, "needs a size of 1, got 4 and 6"),
    (lambda x, y, t: x - "1", "needs a number or a layer, got '1'"),
    (lambda x, y, t: selective_fc_layer(x, 5, y), "size 5, but its select has 6"),
    (lambda x, y, t: selective_fc_layer(x, 6, y), "needs sparse rows as its select"),
    (lambda x, y, t: selective_fc_layer(x, 6, y, layer_attr=DROP), "neither dropout"),
    (lambda x, y, t: mse_cost(x, y), "mse_cost.*size 4 for its label.*size 6"),
    (lambda x, y, t: mse_cost(x, t), "mse_cost.*as its label.*gives ids"),
    (lambda x, y, t: mse_cost(x, x, y), "weight of size 1, got 6"),
    (lambda x, y, t: classification_cost(x, t), "needs an input with SoftmaxActivation"),
    (lambda x, y, t: cross_entropy(x, y), "needs ids as its label"),
    (lambda x, y, t: huber_cost(x, t), "size 1, got 4"),
    (lambda x, y, t: rank_cost(x, y, t), "size 1, got 4 and 6"),
    (lambda x, y, t: hsigmoid(x, t, 1), "num_classes.*at least 2"),
    (lambda x, y, t: nce_layer(x, t, 3, neg_distribution=[1]), "3 classes.*1 entries"),
    (lambda x, y, t: nce_layer(x, t, 2, neg_distribution=[1, 1]), "sum to 1, got 2"),
    (lambda x, y, t: nce_layer(x, t, 2, SoftmaxActivation()), "cannot use SoftmaxActivation"),
    (lambda x, y, t: classification_error_evaluator(x, x, top_k=2), "top_k only for an id"),
    (lambda x, y, t: precision_recall_evaluator(x, t, 4), "4 classes, so 4 cannot"),
    (lambda x, y, t: evaluator_base(x, "mean"), "no type 'mean'"),
    (lambda x, y, t: evaluator_base(x, "sum", top_k=2), "'sum'.*top_k"),
    (lambda x, y, t: evaluator_base(x, "pnpair", t), "pnpair_evaluator needs info"),
    (lambda x, y, t: evaluator_base([x, x, x], "sum"), "cannot take 3 layers"),
]
DROP = ExtraAttr(drop_rate=0.5)


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_a_mistake_is_reported_before_the_first_batch(mistake, message):
    inputs = {"x": dense_vector(4), "y": dense_vector(6), "t": integer_value(3)}
    with pytest.raises(ConfigError, match=message):
        Trial(lambda x, y, t: mistake(x, y, t) or x, inputs)


@pytest.mark.parametrize("line", ["cos_sim(x, out)", "mse_cost(x, out)", "out * x"])
def test_a_mistake_names_its_line_and_both_sizes(project, line):
    project.edit(
        "config.py", 'if get_config_arg("is_predict"', f'{line}\nif get_config_arg("is_predict"'
    )
    number = (project.folder / "config.py").read_text().splitlines().index(line) + 1
    assert re.search(rf"config.py:{number}: .*\b(3\b.*\b2|2\b.*\b3)\b", project.run(status=1))


def test_layer_math_can_be_imported_as_a_module(project):
    imports = "from paddle.trainer_config_helpers.layer_math import square\n"
    project.edit("config.py", 'x = data_layer("x", 3)', f'{imports}x = square(data_layer("x", 3))')
    assert "Pass=0" in project.run()
