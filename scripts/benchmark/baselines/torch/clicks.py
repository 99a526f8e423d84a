"""The click model."""

import numpy as np
import torch
import torch.nn.functional as F
from baselines.torch.base import Baseline, labels, offsets, perceptron
from catalogue import ADAGRAD_EPSILON, ADAGRAD_RATE, Sizes
from samples import Columns
from torch import Tensor, from_numpy, nn


class Clicks(Baseline):
    """AdaGrad on the batch's unique rows is written out: it beats optim.Adagrad's sparse path."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.table = nn.Buffer(
            torch.empty(8 * sizes.rows, sizes.embedding).normal_(std=sizes.rows**-0.5)
        )
        self.squares = torch.full_like(self.table, ADAGRAD_EPSILON)
        self.net = perceptron(8 * sizes.embedding, sizes, 2)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, epsilon = ADAGRAD_RATE, ADAGRAD_EPSILON
        return torch.optim.Adagrad(
            self.parameters(), rate, initial_accumulator_value=epsilon, eps=0, fused=True
        )

    def head(self, ids: Tensor, values: Tensor, bag_lengths: np.ndarray) -> Tensor:
        bags = F.embedding_bag(ids, values, offsets(bag_lengths.ravel()), mode="sum")
        return self.net(bags.view(len(bag_lengths), -1))

    def forward(self, data: Columns, index: np.ndarray) -> tuple[Tensor, Tensor]:
        ids = from_numpy(data["ids"].joined(index))
        return self.head(ids, self.table, data["bag_lengths"][index]), labels(data, index)

    def train_step(
        self, data: Columns, index: np.ndarray, optimizer: torch.optim.Optimizer
    ) -> None:
        rows, slots = map(from_numpy, np.unique(data["ids"].joined(index), return_inverse=True))
        values = self.table.index_select(0, rows).requires_grad_()
        scores = self.head(slots, values, data["bag_lengths"][index])
        F.cross_entropy(scores, labels(data, index), reduction="sum").backward()
        self.step(optimizer, rows, values)

    def step(self, optimizer: torch.optim.Optimizer, rows: Tensor, values: Tensor) -> None:
        """Update the dense layers, and those `rows` of the table that `values` was read from."""
        optimizer.step()
        optimizer.zero_grad()
        with torch.no_grad():
            squares = self.squares.index_select(0, rows).addcmul_(values.grad, values.grad)
            self.squares.index_copy_(0, rows, squares)
            values.addcdiv_(values.grad, squares.sqrt_(), value=-ADAGRAD_RATE)
            self.table.index_copy_(0, rows, values)
