"""Every layer of the dense and the sequence families against finite differences."""

import pytest

from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import Input, check_gradients

ROWS, TOKENS, NESTED = dense_vector(5), dense_vector_sequence(5), dense_vector_sub_sequence(5)
IDS = integer_value_sequence(6)
INNER = AggregateLevel.EACH_SEQUENCE


def shared():
    return ParamAttr(name="shared")


def softmax(x, size=6):
    return fc_layer(x, size, SoftmaxActivation())


CASES = {
    "fc": (lambda x, y: fc_layer([x, y], 19), {"x": TOKENS, "y": dense_vector_sequence(21)}),
    "fc of one column": (lambda x: fc_layer(fc_layer(x, 1), 1), {"x": TOKENS}),
    "fc deeper than a block": (
        lambda x: fc_layer(x, 140, LinearActivation()),
        {"x": dense_vector(790)},
    ),
    "fc of sparse rows": (
        lambda x, y: fc_layer([x, y], 35),
        {"x": sparse_binary_vector_sequence(7), "y": sparse_vector_sequence(6)},
    ),
    "shared and transposed weights": (
        lambda x: mixed_layer(
            5,
            trans_full_matrix_projection(fc_layer(x, 3, param_attr=shared()), param_attr=shared()),
        ),
        {"x": ROWS},
    ),
    "transposed weight of sparse rows": (
        lambda x: mixed_layer(3, trans_full_matrix_projection(x)),
        {"x": sparse_vector(9)},
    ),
    "embedding": (lambda w: embedding_layer(w, 20), {"w": IDS}),
    "embedding tied to a projection": (
        lambda w: mixed_layer(
            6,
            trans_full_matrix_projection(
                embedding_layer(w, 3, param_attr=shared()), param_attr=shared()
            ),
        ),
        {"w": IDS},
    ),
    "addto": (
        lambda x, y: addto_layer([x, y, x], TanhActivation(), bias_attr=True),
        {"x": TOKENS, "y": TOKENS},
    ),
    "concat": (lambda x, y: concat_layer([x, y, x]), {"x": TOKENS, "y": dense_vector_sequence(1)}),
    "concat of projections": (
        lambda x: concat_layer(
            [identity_projection(x), trans_full_matrix_projection(x, 3)], bias_attr=True
        ),
        {"x": ROWS},
    ),
    "dropout": (lambda x: dropout_layer(x, 0.4), {"x": TOKENS}),
    "sparse dropout": (
        lambda x: embedding_layer(dropout_layer(x, 0.4), 3),
        {"x": sparse_binary_vector_sequence(9)},
    ),
    "mixed": (
        lambda x, y: mixed_layer(
            3,
            [
                identity_projection(x, offset=1),
                scaling_projection(y),
                dotmul_operator(y, fc_layer(x, 3), scale=2),
            ],
        ),
        {"x": ROWS, "y": dense_vector(3)},
    ),
    "context": (lambda x: mixed_layer(input=context_projection(x, 4)), {"x": TOKENS}),
    "context off centre": (
        lambda x: mixed_layer(input=context_projection(x, 2, 1, False)),
        {"x": NESTED},
    ),
    "convolution over token ids": (
        lambda w: sequence_conv_pool(embedding_layer(w, 18), 3, 35),
        {"w": IDS},
    ),
    "convolution over rows": (
        lambda x: sequence_conv_pool(x, 2, 4, fc_act=ReluActivation()),
        {"x": TOKENS},
    ),
    "convolution with learned padding": (
        lambda w: sequence_conv_pool(embedding_layer(w, 3), 3, 4, context_proj_param_attr=True),
        {"w": IDS},
    ),
    "convolution averaged": (
        lambda w: sequence_conv_pool(embedding_layer(w, 3), 3, 4, pool_type=AvgPooling()),
        {"w": IDS},
    ),
    "maximum of a matmul": (lambda x: pooling_layer(fc_layer(x, 4)), {"x": TOKENS}),
    "ends": (lambda x: [first_seq(x), last_seq(x), last_seq(x, agg_level=INNER)], {"x": NESTED}),
    "strides": (lambda x: [first_seq(x, stride=2), last_seq(x, stride=3)], {"x": TOKENS}),
    "expand": (
        lambda x, y: fc_layer([expand_layer(x, y, bias_attr=True), y], 3),
        {"x": ROWS, "y": NESTED},
    ),
    "expand inner": (
        lambda x, y: fc_layer(expand_layer(x, y, expand_level=ExpandLevel.FROM_SEQUENCE), 3),
        {"x": TOKENS, "y": NESTED},
    ),
    "seq_concat": (
        lambda x, y: seq_concat_layer(x, y, bias_attr=True),
        {"x": NESTED, "y": Input(TOKENS, own_lengths=True)},
    ),
    "seq_reshape": (
        lambda x: seq_reshape_layer(x, 2, TanhActivation(), bias_attr=True),
        {"x": dense_vector_sequence(6)},
    ),
    "sequence softmax": (lambda x: fc_layer(x, 1, SequenceSoftmaxActivation()), {"x": TOKENS}),
    "recurrent": (lambda x: recurrent_layer(x, reverse=True), {"x": TOKENS}),
    "lstm": (lambda x: simple_lstm(x, 9), {"x": TOKENS}),
    "lstm of full SIMD blocks": (lambda x: simple_lstm(x, 64), {"x": TOKENS}),
    "lstm with no bias": (
        lambda x: lstmemory(x, bias_attr=False, act=ReluActivation()),
        {"x": dense_vector_sequence(20)},
    ),
    "stacked lstm": (
        lambda w: pooling_layer(simple_lstm(simple_lstm(embedding_layer(w, 3), 4), 2)),
        {"w": IDS},
    ),
    "bidirectional lstm": (lambda w: bidirectional_lstm(embedding_layer(w, 3), 2), {"w": IDS}),
    "bidirectional gru": (lambda x: bidirectional_gru(x, 9, return_seq=True), {"x": NESTED}),
    "classification": (
        lambda x, w: classification_cost(softmax(x, 19), w),
        {"x": TOKENS, "w": IDS},
    ),
    "weighted cross entropy": (
        lambda x, w, weight: cross_entropy(
            fc_layer(x, 6, SigmoidActivation()), w, coeff=0.5, weight=weight
        ),
        {"x": TOKENS, "w": IDS, "weight": Input(dense_vector_sequence(1), raw=True)},
    ),
    "softmax read twice": (
        lambda x, w: [classification_cost(p := softmax(x), w), p],
        {"x": TOKENS, "w": IDS},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_layer(name):
    build, inputs = CASES[name]
    check_gradients(build, **inputs)


@pytest.mark.parametrize("pooling", [MaxPooling, AvgPooling, SumPooling, SquareRootNPooling])
def test_pooling(pooling):
    def build(x, w):
        pooled = (
            pooling_layer(x, pooling(), bias_attr=True),
            pooling_layer(x, pooling(), agg_level=INNER),
        )
        return [*pooled, pooling_layer(embedding_layer(w, 37), pooling())]

    check_gradients(build, x=NESTED, w=IDS)
