"""The classifiers of IMDB reviews."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from baselines.torch.base import Baseline, labels, offsets, table
from catalogue import Sizes
from samples import Columns
from torch import Tensor, from_numpy, nn


class LogisticRegression(Baseline):
    """With only two columns, a gather and an index_add beat EmbeddingBag."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(2, sizes.vocab) * sizes.vocab**-0.5)
        self.bias = nn.Parameter(torch.zeros(2))

    def forward(self, data: Columns, index: np.ndarray) -> tuple[Tensor, Tensor]:
        ids = from_numpy(data["words"].joined(index))
        segment_ids = from_numpy(np.repeat(np.arange(len(index)), data["words"].lengths[index]))
        sums = torch.zeros(2, len(index)).index_add(
            1, segment_ids, self.weight.index_select(1, ids)
        )
        return sums.T + self.bias, labels(data, index)


class AverageEmbedding(Baseline):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.bag = nn.EmbeddingBag(
            sizes.vocab, sizes.embedding, mode="mean", _weight=table(sizes.vocab, sizes.embedding)
        )
        self.out = nn.Linear(sizes.embedding, 2)

    def forward(self, data: Columns, index: np.ndarray) -> tuple[Tensor, Tensor]:
        ids, lengths = from_numpy(data["words"].joined(index)), data["words"].lengths[index]
        return self.out(self.bag(ids, offsets(lengths))), labels(data, index)


class MatMulSegmentMax(torch.autograd.Function):
    """Only one window per review and filter has a gradient, so backward needs no GEMM."""

    @staticmethod
    def forward(ctx: Any, windows: Tensor, weight: Tensor, spans: list[int]) -> Tensor:
        images = [
            part[None, None].permute(0, 3, 1, 2) for part in (windows @ weight.T).split(spans)[::2]
        ]
        pooled = (F.adaptive_max_pool2d(image, 1, return_indices=True) for image in images)
        values, positions = zip(*pooled, strict=True)
        starts = torch.tensor([0, *accumulate(spans)][::2])
        ctx.save_for_backward(windows, weight, torch.cat(positions).flatten(1) + starts[:, None])
        return torch.cat(values).flatten(1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        windows, weight, positions = (saved.detach() for saved in ctx.saved_tensors)
        d_weight = F.embedding_bag(positions.T, windows, mode="sum", per_sample_weights=gradient.T)
        rows, order = positions.flatten().sort()
        starts = torch.searchsorted(rows, torch.arange(len(windows)))
        weights = gradient.flatten()[order]
        d_windows = F.embedding_bag(
            order % len(weight), weight, starts, mode="sum", per_sample_weights=weights
        )
        return d_windows, d_weight, None


class TextConvolution(Baseline):
    """Reviews are joined by rows of zeros, not padded. Bias and tanh commute with the maximum."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.table = table(sizes.vocab, sizes.embedding)
        self.window = nn.Linear(3 * sizes.embedding, sizes.hidden)
        self.out = nn.Linear(sizes.hidden, 2)

    def maxima(self, windows: Tensor, spans: list[int]) -> Tensor:
        """Maxima over every other span of rows; the spans between them are the gaps."""
        return MatMulSegmentMax.apply(windows, self.window.weight, spans)

    def forward(self, data: Columns, index: np.ndarray) -> tuple[Tensor, Tensor]:
        ids, lengths = (
            from_numpy(data["words"].joined(index)),
            data["words"].lengths[index].tolist(),
        )
        gap = torch.zeros(1, self.table.shape[1])
        reviews = self.table.index_select(0, ids).split(lengths)
        x = torch.cat([gap] + [part for review in reviews for part in (review, gap)])
        spans = [span for length in lengths for span in (length, 1)][:-1]
        maxima = self.maxima(torch.cat([x[:-2], x[1:-1], x[2:]], 1), spans)
        return self.out(torch.tanh(maxima + self.window.bias)), labels(data, index)


class PooledLSTM(Baseline):
    """The fused LSTM runs on blocks of steps, each holding only the reviews that reach it.

    This beats both padding, which wastes most steps, and PackedSequence, which is not fused.
    """

    BLOCK = 32
    FLOOR = -2  # Below any LSTM output.

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.table = table(sizes.vocab, sizes.embedding)
        self.lstm = nn.LSTM(sizes.embedding, sizes.hidden)
        self.out = nn.Linear(sizes.hidden, 2)

    def forward(self, data: Columns, index: np.ndarray) -> tuple[Tensor, Tensor]:
        index = data["words"].longest_first(index)
        ids, lengths = from_numpy(data["words"].padded(index)), data["words"].lengths[index]
        ended = from_numpy(np.arange(len(ids))[:, None] >= lengths)[..., None]
        blocks = [
            np.s_[t : t + self.BLOCK, : (lengths > t).sum()] for t in range(0, len(ids), self.BLOCK)
        ]
        block_ids = [ids[block].flatten() for block in blocks]
        embedded = self.table.index_select(0, torch.cat(block_ids)).split(
            [len(part) for part in block_ids]
        )
        h = c = torch.zeros(1, len(index), self.lstm.hidden_size)
        maxima = []
        for block, x in zip(blocks, embedded, strict=True):
            steps, alive = ids[block].shape
            y, (h, c) = self.lstm(x.view(steps, alive, -1), (h[:, :alive], c[:, :alive]))
            image = y.masked_fill(ended[block], self.FLOOR)[None].permute(0, 3, 1, 2)
            maximum = F.adaptive_max_pool2d(image, (1, alive))[0, :, 0].T  # Faster than max(0).
            maxima.append(F.pad(maximum, (0, 0, 0, len(index) - alive), value=self.FLOOR))
        return self.out(torch.stack(maxima).max(0).values), labels(data, index)


class StackedLSTM(Baseline):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.table = table(sizes.vocab, sizes.embedding)
        self.lstm = nn.LSTM(sizes.embedding, sizes.hidden, sizes.depth)
        self.out = nn.Linear(sizes.hidden, 2)

    def forward(self, data: Columns, index: np.ndarray) -> tuple[Tensor, Tensor]:
        _, (h, _) = self.lstm(F.embedding(from_numpy(data["words"][index].T), self.table))
        return self.out(h[-1]), labels(data, index)
