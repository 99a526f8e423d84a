"""The classifiers of Fashion-MNIST."""

import numpy as np
import torch
from baselines.torch.base import Baseline, labels, perceptron
from catalogue import MOMENTUM_RATE, Sizes
from samples import Columns
from torch import Tensor, from_numpy, nn


class Perceptron(Baseline):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.rate = MOMENTUM_RATE / sizes.batch_size
        self.net = self.build(sizes)

    def build(self, sizes: Sizes) -> nn.Module:
        return perceptron(784, sizes, sizes.classes)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), self.rate, momentum=0.9, fused=True)

    def forward(self, data: Columns, index: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.net(from_numpy(data["pixels"][index])), labels(data, index)


class ConvNet(Perceptron):
    def build(self, sizes: Sizes) -> nn.Module:
        net = nn.Sequential(  # ReLU commutes with max pooling and is cheaper after it
            nn.Unflatten(1, (1, 28, 28)),
            nn.Conv2d(1, sizes.filters1, 5),
            nn.MaxPool2d(2),
            nn.ReLU(True),
            nn.Conv2d(sizes.filters1, sizes.filters2, 5),
            nn.MaxPool2d(2),
            nn.ReLU(True),
            nn.Flatten(),
            nn.Linear(16 * sizes.filters2, 10),
        )
        return net.to(memory_format=torch.channels_last)
