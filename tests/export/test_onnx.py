"""Small models give in onnxruntime what they give here."""

import numpy as np
import pytest

from paddlish.errors import ConfigError, ResourceError
from paddlish.export.onnx import model as models
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.export.onnx_running import Exported, arrays_of
from tests.harness import BATCHES, Input

ROW, ROWS, NESTED = dense_vector(6), dense_vector_sequence(6), dense_vector_sub_sequence(6)
TOKENS, BAG, WEIGHTED = integer_value_sequence(9), sparse_binary_vector(9), sparse_vector(9)
IMAGE = Input(dense_vector(4 * 7 * 6), height=7, width=6)


def tables(x):
    return [
        embedding_layer(x, 4, combiner=combiner, max_norm=limit)
        for combiner in (None, "sum", "mean", "sqrtn")
        for limit in (None, 1.0)
    ]


def poolings(x, **level):
    pooling_types = MaxPooling(), MaxPooling(True), AvgPooling(), SumPooling(), SquareRootNPooling()
    ends = [first_seq(x, **level), last_seq(x, **level)]
    return [pooling_layer(x, pooling_type, **level) for pooling_type in pooling_types] + ends


def contexts(x):
    return [
        mixed_layer(input=context_projection(x, count, start, padding))
        for count, start, padding in [(3, None, False), (4, -3, True), (2, 1, True)]
    ]


def group(x, boot):
    def step(token, fixed):
        before = memory("state", 6, boot_layer=boot)
        state = fc_layer([token, before, fixed], 6, name="state")
        return [state, addto_layer([memory("echo", 6), fc_layer(token, 6, name="echo")])]

    return recurrent_group(step, [x, StaticInput(boot)], reverse=True)


def conv(x, size, filters=6, **options):
    return img_conv_layer(x, size, filters, num_channels=4, act=TanhActivation(), **options)


def pools(x):
    return [
        img_pool_layer(x, 3, None, 4, pooling_type, stride, padding, ceil_mode=ceil)
        for pooling_type in (MaxPooling(), AvgPooling())
        for stride, padding, ceil in [(2, 0, True), (2, 1, False), (4, 2, True)]
    ]


def case(build, **inputs):
    return build, inputs


MODELS = {
    "dropout": case(lambda x: dropout_layer(fc_layer(x, 3), 0.3), x=ROW),
    "maxid": case(lambda x: maxid_layer(fc_layer(x, 5)), x=ROWS),
    "joins": case(lambda a, b: [concat_layer([a, b]), addto_layer([a, b])], a=ROWS, b=ROWS),
    "projections": case(
        lambda x: mixed_layer(
            4, [trans_full_matrix_projection(x), identity_projection(x, offset=1)], bias_attr=True
        ),
        x=ROW,
    ),
    "products": case(
        lambda a, b: [
            cos_sim(fc_layer(a, 3), b, size=2),
            out_prod_layer(a, b),
            tensor_layer(a, b, 2),
            linear_comb_layer(fc_layer(a, 2), b),
        ],
        a=ROW,
        b=ROW,
    ),
    "one id": case(lambda x: embedding_layer(x, 4), x=integer_value(9)),
    "tables of tokens": case(tables, x=TOKENS),
    "tables of bags": case(tables, x=BAG),
    "tables of weighted bags": case(tables, x=WEIGHTED),
    "sparse rows": case(lambda a, b: fc_layer([a, b], 3), a=BAG, b=WEIGHTED),
    "sparse sequences": case(lambda x: simple_gru(x, 3), x=sparse_vector_sequence(9)),
    "poolings": case(poolings, x=ROWS),
    "nested poolings": case(lambda x: poolings(x) + poolings(x, agg_level="seq"), x=NESTED),
    "contexts": case(contexts, x=ROWS),
    "expand": case(lambda a, b: expand_layer(a, b), a=ROW, b=ROWS),
    "attention weights": case(lambda x: fc_layer(x, 1, act=SequenceSoftmaxActivation()), x=ROWS),
    "reshaped": case(
        lambda a, b: seq_reshape_layer(seq_concat_layer(a, b), 3),
        a=ROWS,
        b=Input(ROWS, own_lengths=True),
    ),
    "lstm": case(lambda x: bidirectional_lstm(x, 3, return_seq=True), x=ROWS),
    "odd lstm": case(
        lambda x: lstmemory(
            fc_layer(x, 8), act=ReluActivation(), state_act=SigmoidActivation(), bias_attr=False
        ),
        x=ROWS,
    ),
    "stacked gru": case(lambda x: simple_gru2(grumemory(x, reverse=True), 4), x=ROWS),
    "plain recurrence": case(lambda x: recurrent_layer(x), x=NESTED),
    "cells in groups": case(
        lambda x: [lstmemory_group(fc_layer(x, 8), 2), gru_group(x, 2)], x=ROWS
    ),
    "crf decoding": case(
        lambda x: crf_decoding_layer(x, 6, param_attr=ParamAttr(initial_std=2)), x=ROWS
    ),
    "nested crf decoding": case(lambda x: crf_decoding_layer(x, 6), x=NESTED),
    "sparse dropout": case(
        lambda a, b: [fc_layer(dropout_layer(x, 0.3), 3) for x in (a, b)], a=BAG, b=WEIGHTED
    ),
    "group": case(group, x=ROWS, boot=ROW),
    "convolutions": case(
        lambda x: [
            conv(x, 3, padding=1, shared_biases=False),
            conv(x, 2, stride=3, filter_size_y=3, stride_y=2, groups=2),
            conv(x, 3, 4, groups=4, padding=1),
            conv(x, 3, stride=2, padding=1, groups=2, trans=True),
        ],
        x=IMAGE,
    ),
    "image poolings": case(pools, x=IMAGE),
    "other image layers": case(
        lambda x: [
            batch_norm_layer(conv(x, 3)),
            batch_norm_layer(fc_layer(x, 3), bias_attr=False),
            img_cmrnorm_layer(conv(x, 3), 3),
            maxout_layer(conv(x, 3), 2),
            spp_layer(conv(x, 3), pyramid_height=2),
            bilinear_interp_layer(conv(x, 3), 7, 5),
            pad_layer(conv(x, 3), [1, 0], [0, 1], [2, 1]),
        ],
        x=IMAGE,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_onnxruntime_agrees(name):
    build, inputs = MODELS[name]
    exported = Exported(build, **inputs)
    for lengths in BATCHES:
        exported.check(exported.trial.samples(lengths))


def test_the_id_minus_one_reads_zeros_and_is_not_counted():
    Exported(tables, x=TOKENS).check([[[-1, 8, -1, 2]], [[-1]], [[]], [[8]]])


def test_cells_stay_exact_over_long_sequences():
    exported = Exported(lambda x: [simple_lstm(x, 4), simple_gru(x, 4)], x=ROWS)
    exported.check(exported.trial.samples([500, 1, 77]))


def test_a_crf_finds_the_same_path_through_long_sequences_and_ties():
    exported = Exported(lambda x: crf_decoding_layer(x, 6), x=ROWS)
    exported.check([[1000 + np.array(x)] for (x,) in exported.trial.samples([2000, 1, 77])])
    # The scores of the transitions are lost in rounding, so the last four tags are level.
    exported.check([[[[0, 0, 1e12, 1e12, 1e12, 1e12]] * 3]])


def test_only_the_inputs_that_are_needed_are_asked_for():
    session = Exported(lambda unused, x: fc_layer(x, 2, name="y"), unused=ROW, x=WEIGHTED).session
    assert [(x.name, x.shape) for x in session.get_inputs() + session.get_outputs()] == [
        ("x.lengths", ["batch"]),
        ("x", ["x.rows"]),
        ("x.weights", ["x.rows"]),
        ("y", ["batch", 2]),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": [1, 2]}, "a is not as long as the other inputs say"),
        ({"b.lengths": [3]}, "b.lengths is not as long as the other inputs say"),
        ({"a.lengths": [4, -1]}, "a.lengths has a negative length"),
        ({"b.lengths": [1, 2]}, "needs its inputs to have the same length"),
        ({"a": [1, 2, 9]}, "out of data bounds"),
    ],
)
def test_the_runtime_refuses_inputs_that_do_not_fit(change, message):
    exported = Exported(
        lambda a, b: addto_layer([embedding_layer(x, 2) for x in (a, b)]), a=TOKENS, b=TOKENS
    )
    arrays = arrays_of("a", TOKENS, [[1, 2], [3]]) | arrays_of("b", TOKENS, [[1, 2], [3]])
    with pytest.raises(Exception, match=message):
        exported.session.run(None, arrays | {name: np.array(x) for name, x in change.items()})


def attending(x):
    def step(token, sequence):
        state = memory("state", 6)
        return fc_layer(
            [token, simple_attention(sequence, sequence, state, name="odd")], 6, name="state"
        )

    return recurrent_group(step, [x, StaticInput(x, is_seq=True)])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: sampling_id_layer(x, name="odd"), "sampling_id_layer 'odd' cannot"),
        (lambda x: batch_norm_layer(x, name="odd", use_global_stats=False), "'odd'.*mixes"),
        (attending, "'odd_.*whole sequences"),
    ],
)
def test_anything_else_is_refused_by_layer_name(build, message):
    with pytest.raises(ConfigError, match=message):
        Exported(build, x=ROWS)


def test_a_model_too_large_for_one_file_is_refused(monkeypatch):
    monkeypatch.setattr(models, "LARGEST_FILE", 1000)
    with pytest.raises(ResourceError, match="at most 2 GiB"):
        Exported(lambda x: fc_layer(x, 3), x=ROW)
