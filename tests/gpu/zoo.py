"""Small models that together use every kernel, and the comparison of a GPU with the CPU.

A model's test compiles the kernels that no earlier model has, so give each only a dozen or two.
"""

from dataclasses import dataclass, field

import numpy as np

from paddlish.runtime.options import Tuning
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.gpu.devices import GpuTrial, saved
from tests.harness import Input, Trial, trainable
from tests.pretrained.checkpoints import shared_checkpoint

WIDE = 37
"""More than a warp, with a ragged end."""
SHORT = ([3, 0, 2], [1, 4])
LONG = ([70, 0, 3], [2, 5])
"""Long enough for a two-pass reduction, and then short enough for one pass."""
LINEAR, TANH, SOFTMAX = LinearActivation(), TanhActivation(), SoftmaxActivation()


@dataclass
class Model:
    build: object
    inputs: dict
    lengths: tuple = SHORT
    trains: bool = True
    options: dict = field(default_factory=dict)
    fix_sample: object = list
    """Turns a random sample into one that the model accepts."""


MODELS = {}


def model(lengths=SHORT, trains=True, options=None, fix_sample=list, **inputs):
    def register(build):
        wrapped = trainable(build, inputs) if trains else build
        MODELS[build.__name__] = Model(wrapped, inputs, lengths, trains, options or {}, fix_sample)
        return build

    return register


def small_step_settings(method=None, **others):
    settings(
        batch_size=3, learning_rate=0.01, learning_method=method or MomentumOptimizer(0.5), **others
    )


@model(x=dense_vector(5), label=integer_value(WIDE))
def classifier(x, label):
    small_step_settings(
        AdamOptimizer(), model_average=ModelAverage(0.5), regularization=L2Regularization(0.01)
    )
    hidden = fc_layer(x, WIDE, act=ReluActivation(), layer_attr=ExtraAttr(drop_rate=0.3))
    prediction = fc_layer(concat_layer([hidden, x]), WIDE, act=SOFTMAX)
    column_sum_evaluator(hidden)
    sum_evaluator(maxid_layer(prediction))
    sum_evaluator(eos_layer(sampling_id_layer(prediction), 2))
    classification_error_evaluator(prediction, label, top_k=5, name="top")
    return [classification_cost(prediction, label), prediction]


@model(x=dense_vector(5), fold=integer_value(3), label=integer_value(4))
def stacked(x, fold, label):
    small_step_settings()
    mean = ensemble(lambda: fc_layer(x, 4, act=LINEAR), fold=fold, label=label)
    return cross_entropy(blend_layer([mean, fc_layer(x, 4)], act=SOFTMAX), label)


@model(x=dense_vector(5), label=integer_value(WIDE))
def smoothed_labels(x, label):
    small_step_settings(AdamWOptimizer())
    hidden = layer_norm_layer(fc_layer(x, WIDE, act=GeluActivation()))
    return classification_cost(fc_layer(hidden, WIDE, act=SOFTMAX), label, label_smoothing=0.1)


@model(
    ([9, 3],),
    fix_sample=lambda sample: [[[2], *sample[0], [3]]],
    words=integer_value_sub_sequence(len(shared_checkpoint().tokens)),
)
def encoder_in_windows(words):
    small_step_settings()
    encoded = pretrained_encoder(words, shared_checkpoint().folder, "word", window=8)
    return sum_cost(fc_layer(encoded, 1, act=TANH))


@model(a=dense_vector(WIDE), b=dense_vector(WIDE))
def arithmetic(a, b):
    small_step_settings(RMSPropOptimizer(), gradient_clipping_threshold=1)
    weight, few = fc_layer(a, 1, act=SigmoidActivation()), fc_layer(b, 3)
    return [
        cos_sim(a, b),
        conv_shift_layer(a, few),
        interpolation_layer([a, b], weight),
        power_layer(addto_layer(a, act=SigmoidActivation()), weight),
        linear_comb_layer(few, fc_layer(a, 3 * 4), 4),
        out_prod_layer(few, few),
        sum_to_one_norm_layer(addto_layer(b, act=SoftReluActivation())),
        mixed_layer(3, input=trans_full_matrix_projection(a, 3)),
        mse_cost(a, b),
        concat_layer([fc_layer(a, 2), few]),
        mixed_layer(3, input=identity_projection(b, 2), act=TANH),
        sum_cost(fc_layer(trans_layer(trans_layer(few)), 2)),
    ]


@model(
    fix_sample=lambda sample: [*sample[:2], [0, 3, sample[1] % 2 + 4]],
    x=dense_vector(WIDE),
    label=integer_value(9),
    chosen=sparse_binary_vector(7),
)
def sampled_classes(x, label, chosen):
    small_step_settings(AdaDeltaOptimizer())
    picked = selective_fc_layer(x, 7, select=chosen, has_selected_colums=True, act=SOFTMAX)
    sum_evaluator(maxid_layer(picked))
    prediction = maxid_layer(fc_layer(x, 2))
    classification_error_evaluator(picked, prediction)
    return [
        hsigmoid(x, label),
        nce_layer(x, label, 9, num_neg_samples=2),
        cross_entropy(picked, prediction),
    ]


@model(LONG, words=integer_value_sequence(2), x=dense_vector_sequence(WIDE))
def pooling(words, x):
    small_step_settings(AdaGradOptimizer())
    scores = fc_layer(x, 1, act=SequenceSoftmaxActivation())
    return [
        pooling_layer(embedding_layer(words, WIDE), AvgPooling()),
        pooling_layer(embedding_layer(words, 3), MaxPooling()),
        pooling_layer(x, MaxPooling()),
        pooling_layer(scaling_layer(x, scores), SumPooling()),
        sequence_conv_pool(embedding_layer(words, 4), 3, 5),
        last_seq(x),
        seq_concat_layer(scores, scores),
        embedding_layer(last_seq(maxid_layer(x)), 2),
    ]


@model(bag=sparse_vector(6), id=integer_value(6))
def bags(bag, id):
    small_step_settings(DecayedAdaGradOptimizer())
    return [
        fc_layer(bag, 2),
        fc_layer(dropout_layer(bag, 0.3), 2),
        embedding_layer(bag, WIDE, combiner="sqrtn", max_norm=2.0),
    ]


def _tables(count, **attributes):
    def build(words):
        tables = (ParamAttr(**attributes) for _ in range(count))
        return pooling_layer(
            concat_layer([embedding_layer(words, 3, param_attr=x) for x in tables]), SumPooling()
        )

    return build


LAZY = {"tuning": Tuning(always_lazy=True)}


@model(SHORT * 2, options=LAZY, words=integer_value_sequence(9))
def lazy_tables(words):
    small_step_settings(AdamOptimizer(), model_average=ModelAverage(0.5, 2))
    return [_tables(1)(words), embedding_layer(words, WIDE)]


@model(options=LAZY, **{name: integer_value(9) for name in "abcde"})
def many_tables(**ids):
    small_step_settings(AdamaxOptimizer(0.9, 0.99))
    return concat_layer([embedding_layer(x, 4) for x in ids.values()])


@model(words=integer_value_sequence(9))
def sparse_updates(words):
    small_step_settings(AdaGradOptimizer(), regularization=L2Regularization(0.1))
    return _tables(1, sparse_update=True)(words)


@model(options={"carry_state": True}, x=dense_vector_sequence(3))
def recurrences(x):
    small_step_settings()
    return [lstmemory(fc_layer(x, 4 * 33)), grumemory(fc_layer(x, 3 * 32))]


@model(source=Input(dense_vector_sequence(3), own_lengths=True), word=integer_value_sequence(5))
def attention(source, word):
    small_step_settings()

    def step(source, word):
        before = memory("state", 3, boot_layer=start)
        return fc_layer([simple_attention(source, source, before), word], 3, name="state")

    start = fc_layer(first_seq(source), 3)
    return recurrent_group(step, [StaticInput(source, is_seq=True), embedding_layer(word, 2)])


@model(trains=False, topic=dense_vector(2))
def search(topic):
    def step(topic, word):
        state = fc_layer([topic, word, memory("state", 3)], 3, name="state")
        return fc_layer(state, WIDE, act=SOFTMAX)

    inputs = [StaticInput(topic), GeneratedInput(WIDE, "vectors", 2)]
    return beam_search(step, inputs, bos_id=0, eos_id=1, beam_size=2, max_length=3)


@model(x=dense_vector_sequence(WIDE), source=Input(dense_vector_sequence(3), own_lengths=True))
def multi_head_attention(x, source):
    small_step_settings()
    own = self_attention_layer(sinusoidal_position_layer(x), 1, causal=True, dropout_rate=0.3)
    return cross_attention_layer(position_embedding_layer(fc_layer(own, 4), 4), source, 2, 0.3)


@model(trains=False, source=dense_vector_sequence(2))
def cached_search(source):
    def step(source, word):
        decoded = transformer_decoder(word, source, num_layers=1, num_heads=2, max_length=3)
        return fc_layer(decoded, 5, act=SOFTMAX)

    inputs = [StaticInput(source, is_seq=True), GeneratedInput(5, "vectors", 4)]
    return beam_search(step, inputs, bos_id=0, eos_id=1, beam_size=2, max_length=3)


image_model = model(([1, 1], [1]), x=Input(dense_vector(2 * 4 * 5), 4, 5))


def pooled_maps(x):
    maps = img_conv_layer(x, 3, 8, padding=1, groups=2, act=LINEAR)
    return img_pool_layer(batch_norm_layer(maps), 3, stride=2)


@image_model
def convolution_block(x):
    small_step_settings()
    return pooled_maps(x)


@image_model
def convolutions(x):
    small_step_settings()
    pooled = pooled_maps(x)
    own = conv_operator(x, fc_layer(x, 2 * 2 * 2 * 2), 2, 2, stride=2)
    return [
        mixed_layer(input=own),
        img_cmrnorm_layer(pooled, 3),
        img_conv_layer(pooled, 2, 2, shared_biases=False),
        img_conv_layer(pooled, 2, 8, groups=8),
    ]


@image_model
def upsampling(x):
    small_step_settings()
    upsampled = img_conv_layer(pooled_maps(x), 2, 2, stride=2, trans=True, act=TANH)
    return [
        img_pool_layer(upsampled, 2, pool_type=AvgPooling()),
        cross_channel_norm_layer(upsampled),
        pad_layer(upsampled, pad_h=[1, 0]),
        crop_layer(upsampled, [1, 1], shape=[1, 2, 2, 2]),
        mixed_layer(input=slice_projection(upsampled, [(1, 2)])),
    ]


@model(x=dense_vector_sequence(3), tag=integer_value_sequence(WIDE))
def tagger(x, tag):
    small_step_settings()
    scores, transitions = fc_layer(x, WIDE, act=LINEAR), ParamAttr(name="moves")
    path = crf_decoding_layer(scores, WIDE, param_attr=transitions)
    chunk_evaluator(path, tag, "IOB", (WIDE - 1) // 2)
    sum_evaluator(crf_decoding_layer(scores, WIDE, tag, param_attr=transitions))
    return crf_layer(scores, tag, WIDE, param_attr=transitions)


@model(
    ([9, 0, 6], [7]),
    x=dense_vector_sequence(3),
    text=Input(integer_value_sequence(3), own_lengths=True),
)
def speech(x, text):
    small_step_settings()
    frames = fc_layer(x, 4, act=SOFTMAX)
    ctc_error_evaluator(frames, text)
    return ctc_layer(frames, text)


@model(([40, 0, 3],), x=dense_vector_sequence(3), grade=Input(dense_vector_sequence(1), raw=True))
def ranking(x, grade):
    small_step_settings()
    relevance = addto_layer(grade, act=AbsActivation())
    return lambda_cost(fc_layer(x, 1, act=LINEAR), relevance, NDCG_num=2)


def _wide_and_shallow(x):
    small_step_settings()
    return sum_cost(fc_layer(x, WIDE, act=ReluActivation()))


@model(x=dense_vector_sequence(3))
def slices_and_windows(x):
    small_step_settings()
    best = kmax_seq_score_layer(fc_layer(x, 1, act=LinearActivation()))
    return sum_cost(pooling_layer(seq_slice_layer(x, best, None), AvgPooling(), stride=2))


@model(
    lengths=([3, 1, 2], [1, 4]),
    fix_sample=lambda sample: [*sample[:3], [0], [len(sample[1])]],
    nested=Input(dense_vector_sub_sequence(3), own_lengths=True),
    x=dense_vector_sequence(3),
    label=integer_value(2),
    offset=integer_value_sequence(9),
    size=integer_value_sequence(9),
)
def parts_of_sequences(nested, x, label, offset, size):
    small_step_settings()
    scores = fc_layer(last_seq(nested, agg_level=AggregateLevel.EACH_SEQUENCE), 1, act=LINEAR)
    best = sub_nested_seq_layer(nested, kmax_seq_score_layer(scores))
    y = fc_layer([last_seq(best), last_seq(sub_seq_layer(x, offset, size))], 2, act=SOFTMAX)
    f1_evaluator(y, label)
    roc_auc_evaluator(y, label)
    return classification_cost(y, label)


@model(x=dense_vector(3), label=integer_value(4), tags=sparse_binary_vector(4))
def table(x, label, tags):
    small_step_settings()
    scaled = standardize_layer(x, [0.0, 1.0, 2.0], [1.0, 2.0, 3.0], bounds=[[-1.0, 1.0]] * 3)
    hidden = prelu_layer(fc_layer(piecewise_linear_layer(scaled, bins=4), 4, act=LINEAR))
    return [
        hinge_cost(hidden, label, class_weight=[1, 2, 3, 4]),
        binary_cross_entropy_with_logits(hidden, tags, pos_weight=[1, 2, 3, 4]),
        factorization_machine(hidden, 2),
    ]


@model(a=dense_vector(4), b=dense_vector(4), y=dense_vector(4), label=integer_value(2))
def distances_and_costs(a, b, y, label):
    small_step_settings()
    gated = gated_unit_layer(scale_shift_layer(clip_layer(a, -1, 1)), 4)
    chosen = multiplex_layer([label, gated, row_l2_norm_layer(b)])
    mae_evaluator(chosen, y)
    rmse_evaluator(chosen, y)
    return [
        smooth_l1_cost(chosen, y),
        huber_regression_cost(gated, y),
        huber_classification_cost(dot_prod_layer(gated, b), label),
        l2_distance_layer(gated, b),
    ]


@model(x=dense_vector_sequence(4))
def encoder(x):
    small_step_settings()
    encoded = transformer_encoder(row_conv_layer(x, 2), 1, 2, max_length=4)
    return dot_product_attention(encoded, x, first_seq(x))


LARGE_MODELS = {"large_batch": Model(_wide_and_shallow, {"x": dense_vector_sequence(2)}, ([7000],))}
"""For a GPU of real size. They would take the simulator too long."""


def results(trial, model):
    """The metrics of some steps, the parameters and state that they leave, and predictions."""
    drawn = (trial.samples(lengths, seed) for seed, lengths in enumerate(model.lengths))
    batches = trial.batches(*(list(map(model.fix_sample, samples)) for samples in drawn))
    found, tester = {}, trial.tester()
    if model.trains:
        learner = trial.learner()
        scores = learner.train(batches)
        learner.end_pass()
        found |= {"cost": scores.cost, **scores.arrays(), **saved(learner, trial)}
        found |= {name: x.copy() for name, x in (learner.state() | learner.rnn_state()).items()}
        tester = learner.tester(trial.network)
    tester.start()
    for _, outputs in tester.predict(batches.between(0, 1)):
        for output in outputs:
            arrays = {"values": output.values, "ids": output.ids, "scores": output.scores}
            found |= {(output.layer, k): x.copy() for k, x in arrays.items() if x is not None}
    return found


def compare(name, dtype, driver=None):
    model = (MODELS | LARGE_MODELS)[name]
    options = {"dtype": dtype, **model.options}
    with (
        Trial(model.build, model.inputs, **options) as cpu,
        GpuTrial(model.build, model.inputs, driver=driver, **options) as gpu,
    ):
        expected, found = results(cpu, model), results(gpu, model)
    assert found.keys() == expected.keys()
    # Only the order of sums differs. Adaptive optimizers divide one rounded number by another.
    tolerance = 1e-8 if dtype == np.float64 else 2e-4
    noise = np.finfo(dtype).eps  # All that a gradient holds where its terms cancel.
    for key, wanted in expected.items():
        assert np.isfinite(wanted).all(), key
        scale = np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(
            found[key], wanted, 0, tolerance * scale + noise, err_msg=str(key)
        )
