"""The tagger and the encoder-decoder."""

import jax
import jax.numpy as jnp
import numpy as np
from baselines.jax.base import Baseline, Batch, Parameters, affine, dense, weight
from catalogue import LETTERS, PHONEMES, TAGS, Sizes
from jax import Array, lax
from samples import Columns


def gru_parameters(inputs: int, hidden: int) -> Parameters:
    return {**dense(inputs, 3 * hidden), "u": weight(hidden, 3 * hidden)}


def gru_cell(p: Parameters, h: Array, gates: Array) -> Array:
    """As in PyTorch, the reset gate applies after the recurrent matmul."""
    x_reset, x_update, x_new = jnp.split(gates, 3, -1)
    h_reset, h_update, h_new = jnp.split(h @ p["u"], 3, -1)
    new = jnp.tanh(x_new + jax.nn.sigmoid(x_reset + h_reset) * h_new)
    return new + jax.nn.sigmoid(x_update + h_update) * (h - new)


def encoder_parameters(vocab: int, sizes: Sizes) -> Parameters:
    ahead, back = (gru_parameters(sizes.embedding, sizes.hidden) for _ in range(2))
    return {"table": weight(vocab, sizes.embedding), "ahead": ahead, "back": back}


def encode(p: Parameters, ids: Array) -> Array:
    """Ids [step, sample], padded with -1, to states [step, sample, 2 * hidden]."""

    def run(gru: Parameters, reverse: bool) -> Array:
        def step(h: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            h = gru_cell(gru, h, inputs[0]) * inputs[1]
            return h, h

        zeros = jnp.zeros((ids.shape[1], len(gru["u"])))
        return lax.scan(step, zeros, (affine(gru, embedded), ids[..., None] >= 0), reverse=reverse)[
            1
        ]

    embedded = p["table"][ids]
    return jnp.concatenate([run(p["ahead"], False), run(p["back"], True)], -1)


class Tagger(Baseline):
    def parameters(self) -> Parameters:
        sizes = self.sizes
        return {
            "encoder": encoder_parameters(sizes.vocab, sizes),
            "out": dense(2 * sizes.hidden, TAGS),
            "crf": weight(TAGS + 2, TAGS),  # Start scores, end scores, transitions.
        }

    def batch(self, data: Columns, index: np.ndarray) -> Batch:
        return data["words"].padded(index, 8, -1), data["tags"].padded(index, 8, -1)

    def scores(self, p: Parameters, batch: Batch) -> Array:
        return affine(p["out"], encode(p["encoder"], batch[0]))

    def cost(self, p: Parameters, batch: Batch) -> Array:
        scores, tags, mask = self.scores(p, batch), batch[-1], batch[-1][..., None] >= 0
        start, end, transitions = p["crf"][0], p["crf"][1], p["crf"][2:]
        transition_weights = jnp.exp(transitions)

        def step(alpha: Array, inputs: tuple[Array, Array]) -> tuple[Array, None]:
            top = lax.stop_gradient(alpha.max(1, keepdims=True))
            return jnp.where(
                inputs[1],
                jnp.log(jnp.exp(alpha - top) @ transition_weights) + top + inputs[0],
                alpha,
            ), None

        alpha, _ = lax.scan(step, scores[0] + start, (scores[1:], mask[1:]))
        one_hot = jax.nn.one_hot(tags, TAGS)
        last = tags[mask[..., 0].sum(0) - 1, jnp.arange(tags.shape[1])]
        gold = ((one_hot * scores).sum() + (one_hot[:-1] @ transitions * one_hot[1:]).sum()) + (
            start[tags[0]] + end[last]
        ).sum()
        return jax.nn.logsumexp(alpha + end, 1).sum() - gold

    def predict(self, p: Parameters, batch: Batch) -> Array:
        scores, mask = self.scores(p, batch), batch[-1][..., None] >= 0

        def advance(best: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            paths = best[:, :, None] + p["crf"][2:]
            pointer = jnp.where(inputs[1], paths.argmax(1), jnp.arange(TAGS))
            return jnp.where(inputs[1], paths.max(1) + inputs[0], best), pointer

        def backtrack(tag: Array, pointer: Array) -> tuple[Array, Array]:
            return pointer[jnp.arange(len(tag)), tag], tag

        best, pointers = lax.scan(advance, scores[0] + p["crf"][0], (scores[1:], mask[1:]))
        first, rest = lax.scan(backtrack, (best + p["crf"][1]).argmax(1), pointers, reverse=True)
        return jnp.concatenate([first[None], rest])


class Pronouncer(Baseline):
    def parameters(self) -> Parameters:
        sizes = self.sizes
        return {
            "encoder": encoder_parameters(LETTERS, sizes),
            "table": weight(PHONEMES, sizes.embedding),
            "keys": weight(2 * sizes.hidden, sizes.hidden),
            "boot": dense(2 * sizes.hidden, sizes.hidden),
            "query": weight(sizes.hidden, sizes.hidden),
            "energy": weight(sizes.hidden, 1),
            "context": weight(2 * sizes.hidden, 3 * sizes.hidden),
            "cell": gru_parameters(sizes.embedding, sizes.hidden),
            "out": dense(sizes.hidden, PHONEMES),
        }

    def batch(self, data: Columns, index: np.ndarray) -> Batch:
        return tuple(data[name].padded(index, 2, -1) for name in ("letters", "previous", "label"))

    def scores(self, p: Parameters, batch: Batch) -> Array:
        letters, previous, _ = batch
        encoded = encode(p["encoder"], letters)
        by_word = encoded.swapaxes(0, 1)
        keys, mask = by_word @ p["keys"], jnp.where(letters.T >= 0, 0, -1e30)

        def step(state: Array, gates: Array) -> tuple[Array, Array]:
            energies = jnp.tanh(keys + (state @ p["query"])[:, None]) @ p["energy"][:, 0] + mask
            context = jnp.einsum("bt,bth->bh", jax.nn.softmax(energies, 1), by_word)
            state = gru_cell(p["cell"], state, gates + context @ p["context"])
            return state, state

        boot = jnp.tanh(affine(p["boot"], encoded[0]))
        return affine(p["out"], lax.scan(step, boot, affine(p["cell"], p["table"][previous]))[1])
