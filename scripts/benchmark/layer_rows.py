"""The layers that layers.py times. baselines/torch/layers.py has a baseline of the same name."""

from types import SimpleNamespace as Sizes
from typing import NamedTuple

from paddlish.trainer_config_helpers import *

SIZES = {
    "Ordinary": Sizes(
        rows=256, n=256, classes=1000, batch=32, length=30, tags=24, images=8, channels=64, side=16
    ),
    "Narrow": Sizes(
        rows=4096, n=6, classes=5, batch=128, length=30, tags=5, images=32, channels=4, side=32
    ),
}
VOCABULARY = 20_000
LINEAR = LinearActivation()


class Input(NamedTuple):
    kind: str
    """`real` rows get a gradient; `bits` are dense labels; `ids` or a `set` lie below `limit`."""
    shape: tuple[int, ...]
    limit: int = 0


def inputs_at(s):
    """A row's arguments are named for their inputs. Digits tell apart two of one type."""
    return {
        "x": Input("real", (s.rows, s.n)),
        "number": Input("real", (s.rows, 1)),
        "few": Input("real", (s.rows, 5)),
        "pieces": Input("real", (s.rows, 5 * s.n)),
        "scores": Input("real", (s.rows, s.classes)),
        "target": Input("bits", (s.rows, s.n)),
        "bit": Input("bits", (s.rows, 1)),
        "label": Input("ids", (s.rows,), s.classes),
        "side": Input("ids", (s.rows,), 2),
        "word": Input("ids", (s.rows,), VOCABULARY),
        "bag": Input("set", (s.rows, 20), VOCABULARY),
        "filters": Input("real", (s.images, 9 * s.channels**2)),
        "energies": Input("real", (s.batch, s.length, 1)),
        "steps": Input("real", (s.batch, s.length, s.n)),
        "state": Input("real", (s.batch, s.n)),
        "words": Input("ids", (s.batch, s.length), VOCABULARY),
        "frames": Input("real", (s.batch, s.length, s.tags)),
        "tags": Input("ids", (s.batch, s.length), s.tags),
        "spelling": Input("ids", (s.batch, s.length // 3), s.tags - 1),
        "image": Input("real", (s.images, s.channels, s.side, s.side)),
    }


def activation(kind):
    return lambda s, x: addto_layer(x, kind())


def convolution(size, groups=lambda channels: 1, **options):
    return lambda s, image: img_conv_layer(
        image, size, s.channels, act=LINEAR, groups=groups(s.channels), **options
    )


def residual_block(s, image):
    maps = image
    for act in (ReluActivation(), LINEAR):
        maps = batch_norm_layer(convolution(3, padding=1, bias_attr=False)(s, maps), act)
    return addto_layer([image, maps], ReluActivation())


def softmax(x):
    return addto_layer(x, SoftmaxActivation())


def sigmoid(x):
    return addto_layer(x, SigmoidActivation())


def group(s, steps):
    def step(x):
        return fc_layer([x, memory("state", s.n)], s.n, name="state")

    return recurrent_group(step, steps)


def attention(s, steps, steps2, steps3):
    def step(query, values, keys):
        state = addto_layer([query, memory("context", s.n)])
        return addto_layer(simple_attention(values, keys, state), name="context")

    return recurrent_group(step, [steps, StaticInput(steps2, True), StaticInput(steps3, True)])


ROWS = {
    "fc": lambda s, x: fc_layer(x, s.n, ReluActivation()),
    "fc_to_1": lambda s, x: fc_layer(x, 1, LINEAR),
    "fc_sparse": lambda s, bag: fc_layer(bag, s.n, LINEAR),
    "selective_fc": lambda s, x, bag: selective_fc_layer(x, VOCABULARY, bag),
    "embedding": lambda s, word: embedding_layer(word, s.n),
    "embedding_bag": lambda s, words: pooling_layer(embedding_layer(words, s.n), AvgPooling()),
    "transposed_projection": lambda s, x: mixed_layer(s.n, trans_full_matrix_projection(x)),
    "dotmul_projection": lambda s, x: mixed_layer(input=dotmul_projection(x)),
    "scaling_projection": lambda s, x: mixed_layer(input=scaling_projection(x)),
    "dotmul_operator": lambda s, x, x2: mixed_layer(input=dotmul_operator(x, x2)),
    "addto": lambda s, x, x2: addto_layer([x, x2], bias_attr=True),
    "concat": lambda s, x, x2: concat_layer([x, x2]),
    "repeat": lambda s, x: repeat_layer(x, 3),
    "relu": activation(ReluActivation),
    "sigmoid": activation(SigmoidActivation),
    "tanh": activation(TanhActivation),
    "softrelu": activation(SoftReluActivation),
    "exp": activation(ExpActivation),
    "log": activation(LogActivation),
    "softmax": lambda s, scores: softmax(scores),
    "dropout": lambda s, x: dropout_layer(x, 0.5),
    "scaling": lambda s, x, number: scaling_layer(x, number),
    "power": lambda s, x, number: power_layer(x, number),
    "interpolation": lambda s, x, x2, number: interpolation_layer([x, x2], number),
    "sum_to_one_norm": lambda s, x: sum_to_one_norm_layer(x),
    "cos_sim": lambda s, x, x2: cos_sim(x, x2),
    "out_prod": lambda s, few, x: out_prod_layer(few, x),
    "linear_comb": lambda s, few, pieces: linear_comb_layer(few, pieces),
    "conv_shift": lambda s, x, few: conv_shift_layer(x, few),
    "tensor": lambda s, x, x2: tensor_layer(x, x2, 4),
    "sequence_max": lambda s, steps: pooling_layer(steps, MaxPooling()),
    "sequence_average": lambda s, steps: pooling_layer(steps, AvgPooling()),
    "sequence_softmax": lambda s, energies: addto_layer(energies, SequenceSoftmaxActivation()),
    "last_seq": lambda s, steps: last_seq(steps),
    "expand": lambda s, state, words: expand_layer(state, words),
    "seq_concat": lambda s, steps, steps2: seq_concat_layer(steps, steps2),
    "context": lambda s, steps: mixed_layer(input=context_projection(steps, 3)),
    "sequence_conv_pool": lambda s, steps: sequence_conv_pool(steps, 3, s.n),
    "rnn": lambda s, steps: recurrent_layer(fc_layer(steps, s.n, LINEAR)),
    "gru": lambda s, steps: simple_gru2(steps, s.n),
    "lstm": lambda s, steps: simple_lstm(steps, s.n),
    "recurrent_group": group,
    "attention": attention,
    "conv_3x3": convolution(3, padding=1),
    "conv_1x1": convolution(1),
    "conv_5x5": convolution(5, padding=2),
    "conv_7x7": convolution(7, padding=3),
    "conv_strided": convolution(3, padding=1, stride=2),
    "conv_grouped": convolution(3, lambda channels: 2, padding=1),
    "conv_depthwise": convolution(3, lambda channels: channels, padding=1),
    "conv_transposed": convolution(4, padding=1, stride=2, trans=True),
    "conv_operator": lambda s, image, filters: mixed_layer(
        input=conv_operator(image, filters, 3, s.channels, padding=1)
    ),
    "residual_block": residual_block,
    "max_pool": lambda s, image: img_pool_layer(image, 2, stride=2),
    "max_pool_3x3": lambda s, image: img_pool_layer(image, 3, padding=1),
    "average_pool": lambda s, image: img_pool_layer(image, 3, pool_type=AvgPooling(), stride=2),
    "spp": lambda s, image: spp_layer(image, pyramid_height=3),
    "maxout": lambda s, image: maxout_layer(image, 2),
    "bilinear_interp": lambda s, image: bilinear_interp_layer(image, 2 * s.side, 2 * s.side),
    "pad": lambda s, image: pad_layer(image, [1, 1], [1, 1], [1, 1]),
    "rotate": lambda s, image: rotate_layer(image, s.side, s.side),
    "block_expand": lambda s, image: block_expand_layer(image, 2, 2, 2, 2),
    "batch_norm": lambda s, x: batch_norm_layer(x, LINEAR),
    "batch_norm_image": lambda s, image: batch_norm_layer(image, LINEAR),
    "cmrnorm": lambda s, image: img_cmrnorm_layer(image, 3),
    "cross_channel_norm": lambda s, image: cross_channel_norm_layer(image),
    "cross_entropy": lambda s, scores, label: cross_entropy(softmax(scores), label),
    "square_error": lambda s, x, target: mse_cost(x, target),
    "multi_binary": lambda s, x, target: multi_binary_label_cross_entropy(sigmoid(x), target),
    "rank_cost": lambda s, number, number2, bit: rank_cost(number, number2, bit),
    "huber": lambda s, number, side: huber_cost(number, side),
    "crf": lambda s, frames, tags: crf_layer(frames, tags, s.tags),
    "ctc": lambda s, frames, spelling: ctc_layer(softmax(frames), spelling, s.tags),
    "nce": lambda s, x, word: nce_layer(x, word, VOCABULARY),
    "hsigmoid": lambda s, x, word: hsigmoid(x, word),
}
FORWARD_ROWS = {
    "fc_forward": ROWS["fc"],
    "conv_3x3_forward": ROWS["conv_3x3"],
    "conv_7x7_forward": ROWS["conv_7x7"],
    "conv_depthwise_forward": ROWS["conv_depthwise"],
    "maxid": lambda s, scores: maxid_layer(scores),
    "sampling_id": lambda s, scores: sampling_id_layer(softmax(scores)),
    "crf_decoding": lambda s, frames: crf_decoding_layer(frames, s.tags),
    "classification_error": lambda s, scores, label: classification_error_evaluator(scores, label),
    "precision_recall": lambda s, scores, label: precision_recall_evaluator(scores, label),
    "auc": lambda s, number, side: auc_evaluator(number, side),
    "column_sum": lambda s, x: column_sum_evaluator(x),
}
"""These are timed as testing runs them."""
