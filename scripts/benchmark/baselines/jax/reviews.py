"""The classifiers of IMDB reviews."""

import jax
import jax.numpy as jnp
import numpy as np
from baselines.jax.base import Baseline, Batch, Parameters, affine, dense, joined, weight
from jax import Array, lax
from samples import Columns


class LogisticRegression(Baseline):
    def parameters(self) -> Parameters:
        return dense(self.sizes.vocab, 2)

    def batch(self, data: Columns, index: np.ndarray) -> Batch:
        lengths = data["words"].lengths[index]
        return *joined(data["words"].joined(index), lengths, 2048), lengths, data["label"][index]

    def scores(self, p: Parameters, batch: Batch) -> Array:
        ids, bags, _, label = batch
        return jax.ops.segment_sum(p["w"][ids], bags, len(label), indices_are_sorted=True) + p["b"]


class AverageEmbedding(LogisticRegression):
    def parameters(self) -> Parameters:
        return {
            "table": weight(self.sizes.vocab, self.sizes.embedding),
            "out": dense(self.sizes.embedding, 2),
        }

    def scores(self, p: Parameters, batch: Batch) -> Array:
        ids, bags, lengths, label = batch
        sums = jax.ops.segment_sum(p["table"][ids], bags, len(label), indices_are_sorted=True)
        return affine(p["out"], sums / lengths[:, None])


class StackedLSTM(Baseline):
    def parameters(self) -> Parameters:
        sizes = self.sizes
        widths = [sizes.embedding] + [sizes.hidden] * (sizes.depth - 1)
        layers = [
            {**dense(width, 4 * sizes.hidden), "u": weight(sizes.hidden, 4 * sizes.hidden)}
            for width in widths
        ]
        return {
            "table": weight(sizes.vocab, sizes.embedding),
            "layers": layers,
            "out": dense(sizes.hidden, 2),
        }

    def batch(self, data: Columns, index: np.ndarray) -> Batch:
        return data["words"][index].T, data["label"][index]

    def scores(self, p: Parameters, batch: Batch) -> Array:
        states = p["table"][batch[0]]
        for layer in p["layers"]:
            states = lstm(layer, states)
        return affine(p["out"], states[-1])


def lstm(p: Parameters, x: Array) -> Array:
    def step(carry: tuple[Array, Array], gates: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = carry
        input_gate, forget_gate, output_gate, candidate = jnp.split(gates + h @ p["u"], 4, -1)
        c = jax.nn.sigmoid(forget_gate) * c + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
        h = jax.nn.sigmoid(output_gate) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((x.shape[1], len(p["u"])))
    return lax.scan(step, (zeros, zeros), affine(p, x))[1]
