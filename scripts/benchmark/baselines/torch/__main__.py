"""Trains the PyTorch baseline of a workload."""

from collections.abc import Callable
from pathlib import Path

import torch
from baselines.batching import batches, load
from baselines.running import keep_freed_memory, read_arguments, run_passes
from baselines.torch.base import Baseline
from baselines.torch.clicks import Clicks
from baselines.torch.images import ConvNet, Perceptron
from baselines.torch.reviews import (
    AverageEmbedding,
    LogisticRegression,
    PooledLSTM,
    StackedLSTM,
    TextConvolution,
)
from baselines.torch.sequences import Pronouncer, Tagger
from catalogue import Sizes, sizes_of

BASELINES: dict[str, Callable[[Sizes], Baseline]] = {
    "lr": LogisticRegression,
    "emb": AverageEmbedding,
    "cnn": TextConvolution,
    "lstm": PooledLSTM,
    "lstm2": StackedLSTM,
    "mlp": Perceptron,
    "convnet": ConvNet,
    "ctr": Clicks,
    "tagger": Tagger,
    "g2p": Pronouncer,
}


def main() -> None:
    args = read_arguments(__doc__, BASELINES)
    keep_freed_memory()
    torch.set_flush_denormal(True)  # Before the worker threads start, so that they inherit it.
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    sizes = sizes_of(args.workload, args.sizes)
    train_data, test_data = (
        load(args.workload, args.data, part, sizes) for part in ("train", "test")
    )
    baseline = BASELINES[args.workload](sizes)
    baseline.initialize()
    optimizer = baseline.optimizer()
    if args.precision == "bfloat16":
        baseline.cost = torch.autocast("cpu")(baseline.cost)

    def train(number: int) -> None:
        for index in batches(train_data, sizes.batch_size, seed=number):
            baseline.train_step(train_data, index, optimizer)

    @torch.no_grad()
    def test() -> tuple[int, float]:
        indices = batches(test_data, sizes.batch_size)
        errors = torch.cat([baseline.errors(test_data, index) for index in indices])
        return sum(map(len, indices)), errors.float().mean().item()

    def save(folder: Path) -> None:
        torch.save(baseline.state_dict(), folder / "parameters.pt")

    run_passes(args, train, test, save)


if __name__ == "__main__":
    main()
