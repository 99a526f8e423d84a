"""What the JAX baselines share.

As in paddlish, costs are summed over the batch, weights start as N(0, 1/rows) and biases as 0.
"""

from abc import ABC, abstractmethod
from typing import Any

import jax
import numpy as np
import optax
from baselines.batching import round_up
from catalogue import ADAM_RATE, Sizes
from jax import Array
from samples import Columns

Parameters = dict[str, Any]

Batch = tuple[Any, ...]  # Its last entry is the labels, where -1 marks padding.

RANDOM = np.random.default_rng(0)


def weight(*shape: int, gain: float = 1) -> np.ndarray:
    values = RANDOM.standard_normal(shape, np.float32)
    values *= np.float32((gain / np.prod(shape[:-1])) ** 0.5)
    return values


def dense(inputs: int, outputs: int) -> Parameters:
    return {"w": weight(inputs, outputs), "b": np.zeros(outputs, np.float32)}


def affine(p: Parameters, x: Array) -> Array:
    return x @ p["w"] + p["b"]


def perceptron_parameters(inputs: int, sizes: Sizes, outputs: int) -> Parameters:
    return {
        "first": dense(inputs, sizes.hidden1),
        "second": dense(sizes.hidden1, sizes.hidden2),
        "out": dense(sizes.hidden2, outputs),
    }


def perceptron(p: Parameters, x: Array) -> Array:
    return affine(p["out"], jax.nn.relu(affine(p["second"], jax.nn.relu(affine(p["first"], x)))))


def cross_entropy(scores: Array, label: Array) -> Array:
    return -(jax.nn.log_softmax(scores) * jax.nn.one_hot(label, scores.shape[-1])).sum()


def joined(ids: np.ndarray, lengths: np.ndarray, multiple: int) -> tuple[np.ndarray, np.ndarray]:
    """Ids and the bag of each, padded to few distinct shapes with ids that belong to no bag."""
    padding = round_up(len(ids), multiple) - len(ids)
    bags = np.repeat(np.arange(len(lengths) + 1, dtype=np.int32), np.append(lengths, padding))
    return np.concatenate([ids, np.zeros(padding, np.int32)], dtype=np.int32), bags


class Baseline(ABC):
    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self.optimizer = optax.adam(ADAM_RATE)

    @abstractmethod
    def parameters(self) -> Parameters: ...

    @abstractmethod
    def batch(self, data: Columns, index: np.ndarray) -> Batch: ...

    @abstractmethod
    def scores(self, p: Parameters, batch: Batch) -> Array: ...

    def cost(self, p: Parameters, batch: Batch) -> Array:
        return cross_entropy(self.scores(p, batch), batch[-1])

    def predict(self, p: Parameters, batch: Batch) -> Array:
        return self.scores(p, batch).argmax(-1)

    def state(self, p: Parameters) -> Any:
        return self.optimizer.init(p)

    def train_step(self, p: Parameters, state: Any, batch: Batch) -> tuple[Parameters, Any]:
        updates, state = self.optimizer.update(jax.grad(self.cost)(p, batch), state)
        return optax.apply_updates(p, updates), state
