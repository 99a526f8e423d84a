"""What the PyTorch baselines share.

As in paddlish, costs are summed over the batch, weights start as N(0, 1/rows) and biases as 0.
"""

import numpy as np
import torch
import torch.nn.functional as F
from catalogue import ADAM_RATE, Sizes
from samples import Columns
from torch import Tensor, from_numpy, nn


def table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(rows, width).normal_(std=rows**-0.5))


def offsets(lengths: np.ndarray) -> Tensor:
    return from_numpy(lengths.cumsum() - lengths)


def labels(data: Columns, index: np.ndarray) -> Tensor:
    return from_numpy(data["label"][index]).long()


def perceptron(inputs: int, sizes: Sizes, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, sizes.hidden1),
        nn.ReLU(True),
        nn.Linear(sizes.hidden1, sizes.hidden2),
        nn.ReLU(True),
        nn.Linear(sizes.hidden2, outputs),
    )


class Baseline(nn.Module):
    """`forward(data, index)` gives a batch's scores and labels; label -1 marks padding."""

    def initialize(self) -> None:
        for module in self.modules():
            if isinstance(module, (nn.Linear, nn.RNNBase, nn.GRUCell, nn.Conv2d)):
                for name, value in module.named_parameters():
                    gain = 2 if isinstance(module, nn.Conv2d) else 1
                    nn.init.normal_(
                        value, std=0 if "bias" in name else (gain / value[0].numel()) ** 0.5
                    )

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), ADAM_RATE, fused=True)

    def cost(self, data: Columns, index: np.ndarray) -> Tensor:
        scores, label = self(data, index)
        return F.cross_entropy(scores, label, reduction="sum", ignore_index=-1)

    def errors(self, data: Columns, index: np.ndarray) -> Tensor:
        scores, label = self(data, index)
        return (scores.argmax(1) != label)[label >= 0]

    def train_step(
        self, data: Columns, index: np.ndarray, optimizer: torch.optim.Optimizer
    ) -> None:
        self.cost(data, index).backward()
        optimizer.step()
        optimizer.zero_grad()
