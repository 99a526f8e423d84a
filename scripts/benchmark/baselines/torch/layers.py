"""The PyTorch baselines of the rows in layer_rows.py.

Each takes the sizes, a source of parameters and its inputs. Sequences are [sample, step, column].
"""

from functools import cache
from types import SimpleNamespace as Sizes

import torch
import torch.nn.functional as F
from baselines.torch.microbench_server import serve
from torch import nn

VOCABULARY = 20_000
AUC_BINS = 1 << 16


class Weights:
    """Makes each parameter or module when a baseline first asks for it."""

    def __init__(self, layout):
        self.all, self._layout = [], layout
        self.new, self.module = cache(self._new), cache(self._module)

    def __call__(self, *shape, key=0):
        return self.new(shape, key)

    def _new(self, shape, _):
        values = torch.randn(shape) * (shape[-1] * (shape[1] if shape[2:] else 1)) ** -0.5
        self.all.append(with_layout(values, self._layout).requires_grad_())
        return self.all[-1]

    def _module(self, module_class, *sizes, **options):
        module = module_class(*sizes, **options)
        self.all += module.parameters()
        return module


def with_layout(x, layout):
    return x.contiguous(memory_format=layout) if x.ndim == 4 else x


def convolution(size, groups=lambda channels: 1, function=F.conv2d, **options):
    def baseline(s, w, x):
        count = groups(s.channels)
        filters = w(s.channels, s.channels // count, size, size)
        return function(x, filters, w(s.channels), groups=count, **options)

    return baseline


def conv_operator(s, w, x, filters):
    every = x.reshape(1, -1, s.side, s.side)
    return F.conv2d(every, filters.view(-1, s.channels, 3, 3), padding=1, groups=len(x))


def residual_block(s, w, x):
    def normalised(maps, key):
        n = s.channels
        maps = F.conv2d(maps, w(n, n, 3, 3, key=key), padding=1)
        return F.batch_norm(maps, None, None, w(n, key=key), w(n, key=-key), training=True)

    return normalised(normalised(x, 1).relu_(), 2).add_(x).relu_()


def recurrence(module_class):
    return lambda s, w, x: w.module(module_class, s.n, s.n, batch_first=True)(x)[0]


def context(s, w, x):
    padded = F.pad(x, (0, 0, 1, 1))
    return torch.cat([padded[:, :-2], x, padded[:, 2:]], 2)


def conv_shift(s, w, x, taps):
    windows = torch.cat([x[:, -2:], x, x[:, :2]], 1)
    return F.conv1d(windows[None], taps[:, None], groups=len(x))[0]


def attention(s, w, queries, values, keys):
    found = [torch.zeros(s.batch, s.n)]
    for query in queries.unbind(1):
        energies = (keys + F.linear(query + found[-1], w(s.n, s.n))[:, None]).tanh() @ w(s.n)
        found.append(torch.bmm(energies.softmax(1)[:, None], values)[:, 0])
    return torch.stack(found[1:], 1)


def crf(s, w, x, tags):
    """The forward algorithm on rescaled probabilities: a matmul for each step."""
    start, end, transitions = w(s.tags), w(s.tags, key=1), w(s.tags, s.tags)
    x = x.log_softmax(2)
    (first, *rest), weights, scales = x.exp().unbind(1), transitions.exp(), []
    alpha = first * start.exp()
    for emission in rest:
        scales.append(alpha.detach().sum(1, keepdim=True))
        alpha = alpha @ weights * (emission / scales[-1])
    total = (alpha @ end.exp()).log().sum() + torch.stack(scales).log().sum()
    gold = (
        start[tags[:, 0]].sum()
        + end[tags[:, -1]].sum()
        + transitions[tags[:, :-1], tags[:, 1:]].sum()
    )
    return total - gold - x.gather(2, tags[..., None]).sum()


def crf_decoding(s, w, x):
    (first, *rest), pointers = x.unbind(1), []
    best = first + w(s.tags)
    for scores in rest:
        top, source = (best[:, :, None] + w(s.tags, s.tags)).max(1)
        best = top + scores
        pointers.append(source)
    path = [(best + w(s.tags, key=1)).argmax(1, keepdim=True)]
    for pointer in reversed(pointers):
        path.append(pointer.gather(1, path[-1]))
    return torch.cat(path[::-1], 1)


def ctc(s, w, x, labels):
    lengths = (torch.full((s.batch,), each.shape[1]) for each in (x, labels))
    return F.ctc_loss(x.log_softmax(2).transpose(0, 1), labels, *lengths, s.tags - 1, "sum")


def sampled_logits(s, w, x, ids):
    rows, bias = (F.embedding(ids, w(VOCABULARY, n), sparse=True) for n in (s.n, 1))
    return torch.baddbmm(bias, rows, x[:, :, None])[..., 0]


def nce(s, w, x, word):
    ids = torch.cat([word[:, None], torch.randint(VOCABULARY, (len(x), 10))], 1)
    odds = F.logsigmoid(sampled_logits(s, w, x, ids)) - torch.tensor(10 / VOCABULARY).log()
    truth = (torch.arange(11) == 0).float().expand_as(odds)
    return F.binary_cross_entropy_with_logits(odds, truth, reduction="sum")


def hsigmoid(s, w, x, word):
    codes = (word + VOCABULARY)[:, None] >> torch.arange(VOCABULARY.bit_length())
    scores = sampled_logits(s, w, x, ((codes >> 1) - 1).clamp(0))
    branches, on_path = (codes & 1).float(), (codes > 1).float()
    return F.binary_cross_entropy_with_logits(scores, branches, on_path, reduction="sum")


def huber(s, w, x, side):
    margin = x[:, 0] * (2 * side - 1)
    return torch.where(margin < -1, -4 * margin, (1 - margin).relu().square()).sum()


def precision_recall(s, w, x, label):
    predicted = x.argmax(1)
    return [
        torch.bincount(ids, minlength=s.classes)
        for ids in (predicted, label, label[predicted == label])
    ]


def batch_norm(s, w, x):
    return w.module(nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d, x.shape[1])(x)


BASELINES = {
    "fc": lambda s, w, x: F.linear(x, w(s.n, s.n), w(s.n)).relu_(),
    "fc_to_1": lambda s, w, x: F.linear(x, w(1, s.n), w(1)),
    "fc_sparse": lambda s, w, ids: (
        F.embedding_bag(ids, w(VOCABULARY, s.n), mode="sum", sparse=True) + w(s.n)
    ),
    "selective_fc": lambda s, w, x, ids: sampled_logits(s, w, x, ids).tanh(),
    "embedding": lambda s, w, ids: F.embedding(ids, w(VOCABULARY, s.n), sparse=True),
    "embedding_bag": lambda s, w, ids: F.embedding_bag(ids, w(VOCABULARY, s.n), sparse=True),
    "transposed_projection": lambda s, w, x: F.linear(x, w(s.n, s.n)),
    "dotmul_projection": lambda s, w, x: x * w(s.n),
    "scaling_projection": lambda s, w, x: x * w(1),
    "dotmul_operator": lambda s, w, a, b: a * b,
    "addto": lambda s, w, a, b: (a + b).add_(w(s.n)),
    "concat": lambda s, w, a, b: torch.cat([a, b], 1),
    "repeat": lambda s, w, x: x.repeat(1, 3),
    "relu": lambda s, w, x: x.relu(),
    "sigmoid": lambda s, w, x: x.sigmoid(),
    "tanh": lambda s, w, x: x.tanh(),
    "softrelu": lambda s, w, x: F.softplus(x),
    "exp": lambda s, w, x: x.exp(),
    "log": lambda s, w, x: x.log(),
    "softmax": lambda s, w, x: x.softmax(1),
    "dropout": lambda s, w, x: F.dropout(x, 0.5),
    "scaling": lambda s, w, x, weight: x * weight,
    "power": lambda s, w, x, exponent: x**exponent,
    "interpolation": lambda s, w, a, b, weight: torch.lerp(b, a, weight),
    "sum_to_one_norm": lambda s, w, x: x / x.sum(1, keepdim=True),
    "cos_sim": lambda s, w, a, b: F.cosine_similarity(a, b),
    "out_prod": lambda s, w, a, b: torch.bmm(a[:, :, None], b[:, None]),
    "linear_comb": lambda s, w, a, b: torch.bmm(a[:, None], b.view(len(b), -1, s.n)),
    "conv_shift": conv_shift,
    "tensor": lambda s, w, a, b: torch.baddbmm(
        w(4, 1), F.linear(b, w(4 * s.n, s.n)).view(-1, 4, s.n), a[:, :, None]
    ),
    "sequence_max": lambda s, w, x: x.max(1).values,
    "sequence_average": lambda s, w, x: x.mean(1),
    "sequence_softmax": lambda s, w, x: x[..., 0].softmax(1),
    "last_seq": lambda s, w, x: x[:, -1].contiguous(),
    "expand": lambda s, w, x, _: x[:, None].expand(-1, s.length, -1).contiguous(),
    "seq_concat": lambda s, w, a, b: torch.cat([a, b], 1),
    "context": context,
    "sequence_conv_pool": lambda s, w, x: (
        F.linear(context(s, w, x), w(s.n, 3 * s.n), w(s.n)).max(1).values.tanh()
    ),
    "rnn": recurrence(nn.RNN),
    "gru": recurrence(nn.GRU),
    "lstm": recurrence(nn.LSTM),
    "recurrent_group": recurrence(nn.RNN),
    "attention": attention,
    "conv_3x3": convolution(3, padding=1),
    "conv_1x1": convolution(1),
    "conv_5x5": convolution(5, padding=2),
    "conv_7x7": convolution(7, padding=3),
    "conv_strided": convolution(3, padding=1, stride=2),
    "conv_grouped": convolution(3, lambda channels: 2, padding=1),
    "conv_depthwise": convolution(3, lambda channels: channels, padding=1),
    "conv_transposed": convolution(4, function=F.conv_transpose2d, padding=1, stride=2),
    "conv_operator": conv_operator,
    "residual_block": residual_block,
    "max_pool": lambda s, w, x: F.max_pool2d(x, 2),
    "max_pool_3x3": lambda s, w, x: F.max_pool2d(x, 3, 1, 1),
    "average_pool": lambda s, w, x: F.avg_pool2d(x, 3, 2, ceil_mode=True),
    "spp": lambda s, w, x: torch.cat(
        [F.max_pool2d(x, s.side >> k).flatten(1) for k in range(3)], 1
    ),
    "maxout": lambda s, w, x: x.unflatten(1, (-1, 2)).max(2).values,
    "bilinear_interp": lambda s, w, x: F.interpolate(x, None, 2, "bilinear", align_corners=True),
    "pad": lambda s, w, x: F.pad(x, (1,) * 6),
    "rotate": lambda s, w, x: x.rot90(-1, (2, 3)),
    "block_expand": lambda s, w, x: F.unfold(x, 2, stride=2).transpose(1, 2).contiguous(),
    "batch_norm": batch_norm,
    "batch_norm_image": batch_norm,
    "cmrnorm": lambda s, w, x: F.local_response_norm(x, 3, 0.0128),
    "cross_channel_norm": lambda s, w, x: F.normalize(x) * w(s.channels, 1, 1),
    "cross_entropy": lambda s, w, x, label: F.cross_entropy(x, label, reduction="sum"),
    "square_error": lambda s, w, x, target: F.mse_loss(x, target, reduction="sum"),
    "multi_binary": lambda s, w, x, y: F.binary_cross_entropy_with_logits(x, y, reduction="sum"),
    "rank_cost": lambda s, w, a, b, y: F.binary_cross_entropy_with_logits(
        a - b, y, reduction="sum"
    ),
    "huber": huber,
    "crf": crf,
    "ctc": ctc,
    "nce": nce,
    "hsigmoid": hsigmoid,
}
FORWARD_BASELINES = {
    "fc_forward": BASELINES["fc"],
    "conv_3x3_forward": BASELINES["conv_3x3"],
    "conv_7x7_forward": BASELINES["conv_7x7"],
    "conv_depthwise_forward": BASELINES["conv_depthwise"],
    "maxid": lambda s, w, x: x.max(1),
    "sampling_id": lambda s, w, x: torch.searchsorted(
        x.softmax(1).cumsum(1), torch.rand(len(x), 1)
    ),
    "crf_decoding": crf_decoding,
    "classification_error": lambda s, w, x, label: (x.argmax(1) != label).sum(),
    "precision_recall": precision_recall,
    "auc": lambda s, w, x, side: torch.bincount((x[:, 0] * AUC_BINS).long() * 2 + side),
    "column_sum": lambda s, w, x: x[:, -1].sum(),
}


def draw(kind, shape, limit, layout):
    if limit:
        return torch.randint(limit, shape)
    x = with_layout(torch.empty(shape).uniform_(0.05, 0.95), layout)
    return x.round() if kind == "bits" else x.requires_grad_()


def work_of(row, sizes, inputs, layout):
    weights, given = Weights(layout), [draw(*x, layout) for x in inputs]
    if row in FORWARD_BASELINES:
        return torch.no_grad()(lambda: FORWARD_BASELINES[row](sizes, weights, *given))

    def forward():
        return with_layout(BASELINES[row](sizes, weights, *given), layout)

    dy = torch.randn_like(forward())
    leaves = [x for x in given if x.requires_grad] + weights.all
    # A table's gradient has each row once, as an adaptive optimizer needs it.
    return lambda: [
        g.is_sparse and g.coalesce() for g in torch.autograd.grad(forward(), leaves, dy)
    ]


def works_of(row, sizes, inputs):
    """Images are timed in both NCHW and NHWC."""
    has_image = any(len(shape) == 4 for _, shape, _ in inputs)
    for layout in (torch.contiguous_format, torch.channels_last)[: 1 + has_image]:
        yield work_of(row, Sizes(**sizes), inputs, layout)


if __name__ == "__main__":
    serve(works_of)
