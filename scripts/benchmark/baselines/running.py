"""A baseline's command line and its loop over passes."""

import argparse
import ctypes
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from catalogue import parse_sizes


def read_arguments(description: str, workloads: Iterable[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workload", choices=list(workloads))
    parser.add_argument(
        "--data", type=Path, required=True, help="the folder that prepare.py filled"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--sizes", type=parse_sizes, default={}, help="as name=value,...")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--save_dir", type=Path, help="where to save after the first pass")
    return parser.parse_args()


def keep_freed_memory() -> None:
    """Stop glibc from unmapping large tensors, which would be faulted in again on every batch."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)


def run_passes(
    args: argparse.Namespace,
    train: Callable[[int], None],
    test: Callable[[], tuple[int, float]],
    save: Callable[[Path], None],
) -> None:
    """Log like the trainer, so that run.py times every framework in the same way."""
    for number in range(args.passes):
        start = time.perf_counter()
        train(number)
        print(f"Pass={number} seconds={time.perf_counter() - start:.3f}", flush=True)
        count, error = test()
        if number == 0 and args.save_dir:
            save(args.save_dir)
        print(f"Test samples={count} error={error:.4f}", flush=True)
