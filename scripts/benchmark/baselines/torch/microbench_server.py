"""Times PyTorch's work for microbench.py, in a process of its own."""

from collections.abc import Callable, Iterable

import microbench
import timing
import torch
from baselines.running import keep_freed_memory


def serve(works_of: Callable[..., Iterable[timing.Work]]) -> None:
    """Reply with the fastest time of any variant of the work, at any of the thread counts."""

    def seconds_of(*request: object) -> float:
        *arguments, threads, seconds = request
        times = []
        for work in works_of(*arguments):
            for count in threads:
                torch.set_num_threads(count)
                times.append(timing.fastest(work, seconds))
        return min(times)

    keep_freed_memory()
    torch.set_flush_denormal(True)
    microbench.serve(seconds_of)
