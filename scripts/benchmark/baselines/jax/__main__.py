"""Trains the JAX baseline of a workload."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from baselines.batching import batches, load
from baselines.jax.base import Baseline, Batch, Parameters
from baselines.jax.clicks import Clicks
from baselines.jax.images import ConvNet, Perceptron
from baselines.jax.reviews import AverageEmbedding, LogisticRegression, StackedLSTM
from baselines.jax.sequences import Pronouncer, Tagger
from baselines.running import keep_freed_memory, read_arguments, run_passes
from catalogue import Sizes, sizes_of
from jax import lax
from samples import Columns

Order = list[np.ndarray]  # The sample indices of each batch of a pass.

Pass = Callable[[Parameters, Any, Order], tuple[Parameters, Any]]

BASELINES: dict[str, Callable[[Sizes], Baseline]] = {
    "lr": LogisticRegression,
    "emb": AverageEmbedding,
    "lstm2": StackedLSTM,
    "mlp": Perceptron,
    "convnet": ConvNet,
    "ctr": Clicks,
    "tagger": Tagger,
    "g2p": Pronouncer,
}


def stepped_pass(
    baseline: Baseline, data: Columns, orders: list[Order], p: Parameters, state: Any
) -> Pass:
    """One call for each batch. Every shape is compiled now, so that no pass meets a new one."""

    def shapes(batch: Batch) -> tuple[tuple[int, ...], ...]:
        return tuple(part.shape for part in batch)

    every = (baseline.batch(data, index) for order in orders for index in order)
    examples = {shapes(batch): batch for batch in every}
    train_step = jax.jit(baseline.train_step, donate_argnums=(0, 1))
    steps = {key: train_step.lower(p, state, batch).compile() for key, batch in examples.items()}

    def run(p: Parameters, state: Any, order: Order) -> tuple[Parameters, Any]:
        for index in order:
            batch = baseline.batch(data, index)
            p, state = steps[shapes(batch)](p, state, batch)
        return p, state

    return run


def scanned_pass(baseline: Baseline, data: Columns) -> Pass:
    """The whole pass as one compiled loop, for tiny steps on batches of a single shape."""

    @jax.jit
    def run(p: Parameters, state: Any, data: Columns, order: Any) -> tuple[Parameters, Any]:
        def step(carry: Any, index: Any) -> tuple[Any, None]:
            return baseline.train_step(*carry, baseline.batch(data, index)), None

        return lax.scan(step, (p, state), order)[0]

    on_device = jax.device_put(data)
    return lambda p, state, order: run(p, state, on_device, np.stack(order))


def main() -> None:
    args = read_arguments(__doc__, BASELINES)
    keep_freed_memory()
    # XLA sizes its thread pool by the cores that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-args.threads :])
    jax.config.update("jax_compilation_cache_dir", str(args.data / "jax-cache"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    sizes = sizes_of(args.workload, args.sizes)
    train_data, test_data = (
        load(args.workload, args.data, part, sizes) for part in ("train", "test")
    )
    baseline = BASELINES[args.workload](sizes)
    p = jax.device_put(baseline.parameters())
    state = baseline.state(p)
    orders = [batches(train_data, sizes.batch_size, seed=number) for number in range(args.passes)]
    scannable = args.workload == "mlp" and len(orders[0][-1]) == sizes.batch_size
    one_pass = (
        scanned_pass(baseline, train_data)
        if scannable
        else stepped_pass(baseline, train_data, orders, p, state)
    )
    predict = jax.jit(baseline.predict)

    def train(number: int) -> None:
        nonlocal p, state
        p, state = jax.block_until_ready(one_pass(p, state, orders[number]))

    def test() -> tuple[int, float]:
        indices = batches(test_data, sizes.batch_size)
        tests = [baseline.batch(test_data, index) for index in indices]
        errors = [(np.asarray(predict(p, batch)) != batch[-1])[batch[-1] >= 0] for batch in tests]
        return sum(map(len, indices)), float(np.concatenate(errors).mean())

    def save(folder: Path) -> None:
        np.savez(folder / "parameters.npz", *jax.tree.leaves(p))

    run_passes(args, train, test, save)


if __name__ == "__main__":
    main()
