"""The click model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from baselines.batching import round_up
from baselines.jax.base import (
    Baseline,
    Batch,
    Parameters,
    cross_entropy,
    joined,
    perceptron,
    perceptron_parameters,
    weight,
)
from catalogue import ADAGRAD_EPSILON, ADAGRAD_RATE, Sizes
from jax import Array, lax
from samples import Columns


class Clicks(Baseline):
    """AdaGrad touches only the rows that the batch names."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.optimizer = optax.adagrad(ADAGRAD_RATE, ADAGRAD_EPSILON, eps=0)

    def parameters(self) -> Parameters:
        sizes = self.sizes
        table = weight(8 * sizes.rows, sizes.embedding, gain=8)
        return {"table": table, "net": perceptron_parameters(8 * sizes.embedding, sizes, 2)}

    def batch(self, data: Columns, index: np.ndarray) -> Batch:
        rows, slots = np.unique(data["ids"].joined(index), return_inverse=True)
        beyond = np.full(round_up(len(rows), 512) - len(rows), 8 * self.sizes.rows)
        bags = joined(slots, data["bag_lengths"][index].ravel(), 1024)
        return np.concatenate([rows, beyond], dtype=np.int32), *bags, data["label"][index]

    def head(self, net: Parameters, values: Array, batch: Batch) -> Array:
        _, slots, bags, label = batch
        sums = jax.ops.segment_sum(values[slots], bags, 8 * len(label), indices_are_sorted=True)
        return perceptron(net, sums.reshape(len(label), -1))

    def scores(self, p: Parameters, batch: Batch) -> Array:
        return self.head(p["net"], p["table"][batch[0]], batch)

    def state(self, p: Parameters) -> Any:
        return self.optimizer.init(p["net"]), jnp.full_like(p["table"], ADAGRAD_EPSILON)

    def train_step(self, p: Parameters, state: Any, batch: Batch) -> tuple[Parameters, Any]:
        def cost(net: Parameters, values: Array) -> Array:
            return cross_entropy(self.head(net, values, batch), batch[-1])

        rows, (net_state, squares) = batch[0], state
        d_net, d_values = jax.grad(cost, (0, 1))(p["net"], p["table"][rows])
        updates, net_state = self.optimizer.update(d_net, net_state)
        squares = squares.at[rows].add(d_values**2)
        table = p["table"].at[rows].add(-ADAGRAD_RATE * d_values * lax.rsqrt(squares[rows]))
        return {"table": table, "net": optax.apply_updates(p["net"], updates)}, (net_state, squares)
