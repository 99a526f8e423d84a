"""The classifiers of Fashion-MNIST."""

import jax
import numpy as np
import optax
from baselines.jax.base import (
    Baseline,
    Batch,
    Parameters,
    affine,
    dense,
    perceptron,
    perceptron_parameters,
    weight,
)
from catalogue import MOMENTUM_RATE, Sizes
from jax import Array, lax
from samples import Columns


class Perceptron(Baseline):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.optimizer = optax.sgd(MOMENTUM_RATE / sizes.batch_size, momentum=0.9)

    def parameters(self) -> Parameters:
        return perceptron_parameters(784, self.sizes, self.sizes.classes)

    def batch(self, data: Columns, index: np.ndarray) -> Batch:
        return data["pixels"][index], data["label"][index]

    def scores(self, p: Parameters, batch: Batch) -> Array:
        return perceptron(p, batch[0])


class ConvNet(Perceptron):
    def parameters(self) -> Parameters:
        sizes = self.sizes
        blocks = [
            {"w": weight(5, 5, channels, filters, gain=2), "b": np.zeros(filters, np.float32)}
            for channels, filters in ((1, sizes.filters1), (sizes.filters1, sizes.filters2))
        ]
        return {"blocks": blocks, "out": dense(16 * sizes.filters2, 10)}

    def scores(self, p: Parameters, batch: Batch) -> Array:
        x = batch[0].reshape(-1, 28, 28, 1)
        for block in p["blocks"]:
            x = lax.conv_general_dilated(
                x, block["w"], (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            count, side, _, filters = x.shape
            x = x.reshape(count, side // 2, 2, side // 2, 2, filters).max((2, 4))
            x = jax.nn.relu(x + block["b"])
        return affine(p["out"], x.reshape(len(x), -1))
