"""PyTorch's side of duels.py."""

from collections.abc import Callable, Iterable

import duels
import torch
from twins.running import keep_freed_memory


def serve(works_of: Callable[..., Iterable[duels.Work]]) -> None:
    """Answer with the fastest run of any form of the work, at any of the thread counts."""

    def seconds_of(*question: object) -> float:
        *subject, threads, seconds = question
        times = []
        for work in works_of(*subject):
            for count in threads:
                torch.set_num_threads(count)
                times.append(duels.fastest(work, seconds))
        return min(times)

    keep_freed_memory()
    torch.set_flush_denormal(True)
    duels.serve(seconds_of)
