"""Times prediction against onnxruntime, and testing and beam search against PyTorch.

    pip install '.[bench]'
    python scripts/benchmark/inference.py [ROW...]

It prints Markdown tables. A cell is the peer's time over that of paddlish, and then the
microseconds of each: the fastest run at the better thread count.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import microbench
import numpy as np
import serving
import timing
from catalogue import WORKLOADS
from layers import random_values
from processes import HERE
from run import prepare_missing

from paddlish.config.arguments import format_config_args
from paddlish.config.loading import load_config
from paddlish.data.loader.data_loader import DataLoader
from paddlish.graph.lowering import lower
from paddlish.inference.predictor import Predictor
from paddlish.runtime.executor import Executor
from paddlish.runtime.options import EngineOptions
from paddlish.trainer.PyDataProvider2 import integer_value_sequence
from paddlish.training.evaluation import Tester

TEST_BATCHES = {"lr": 16, "emb": 16, "mlp": 16, "ctr": 16, "tagger": 4, "g2p": 4}
"""The others take one."""
SEARCHES = {
    "small": {"vocab": 70, "hidden": 128, "beam": 4, "length": 12},
    "large": {"vocab": 8000, "hidden": 256, "beam": 4, "length": 12},
}
SEARCH_BATCHES = (1, 32)


def config_of(name: str, arguments: dict):
    return load_config(str(HERE / f"workloads/{name}.py"), format_config_args(arguments))


def serve(name: str, baseline: microbench.Peer, options) -> list[tuple[float, float] | None]:
    with TemporaryDirectory() as folder:
        return serving.compare(name, Path(folder), options)


def test(name: str, baseline: microbench.Peer, options) -> list[tuple[float, float]]:
    """Each run starts afresh, as after a pass of training, and so prepacks the weights again."""
    data, batch_size = options.data.resolve(), WORKLOADS[name].sizes.batch_size
    prepare_missing([name], data)
    changes = {"test_samples": TEST_BATCHES.get(name, 1) * batch_size}
    config = config_of(name, {"data": data, **changes})
    model = config.model
    loader = DataLoader(model.test_data, model.inputs, is_train=False, folders=config.folders)
    network, values = lower(model, loader.types), random_values(model)
    batch_groups, ours = list(loader.read(network.slots, batch_size, 1, 0)), []

    def evaluate(tester: Tester) -> None:
        tester.start()
        for batches in batch_groups:
            tester.test(batches)

    for threads in options.threads:
        with Executor(EngineOptions(threads)) as executor:
            work = partial(evaluate, Tester(model, network, values, executor))
            ours.append(timing.fastest(work, options.seconds))
    theirs = baseline("testing", [name, str(data), changes], options.threads, options.seconds)
    return [(min(ours), theirs)]


def search(name: str, baseline: microbench.Peer, options) -> Iterator[tuple[float, float]]:
    sizes = SEARCHES[name]
    model = config_of("generator", sizes).model
    values, types = random_values(model), {"source": integer_value_sequence(sizes["vocab"])}
    (bias,) = (values[x] for x in values if x.startswith("_word@") and x.endswith("bias"))
    bias[0, 1] = -30  # No path ends early, as in the baseline.
    for count in SEARCH_BATCHES:
        ids = np.random.default_rng(0).integers(sizes["vocab"], size=(count, 1, sizes["length"]))
        predictors = (Predictor(model, values, types, threads=n) for n in options.threads)
        ours = [
            timing.fastest(partial(x.predict, ids.tolist()), options.seconds) for x in predictors
        ]
        yield min(ours), baseline("searching", [sizes, count], options.threads, options.seconds)


TABLES = {
    "predict": (serve, serving.MODELS, serving.COLUMNS),
    "test": (test, WORKLOADS, ["Testing"]),
    "search": (search, SEARCHES, [f"Batch of {count}" for count in SEARCH_BATCHES]),
}


def main() -> None:
    rows = [f"{table}_{name}" for table, (_, names, _) in TABLES.items() for name in names]
    options = microbench.read_options(__doc__, rows, seconds=0.05, data=Path("data/benchmark"))
    with microbench.peer(options.peer_python, "baselines.torch.inference") as baseline:
        for table, (compare, names, columns) in TABLES.items():
            if chosen := [name for name in names if f"{table}_{name}" in options.rows]:
                microbench.print_header("Model", columns)
            for name in chosen:
                microbench.print_row(name, compare(name, baseline, options))


if __name__ == "__main__":
    main()
