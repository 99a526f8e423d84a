"""Core and GPU affinity: how the ranks of one host divide its cores and GPUs."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from paddlish.resources import quota_cores, usable_cores


class Affinity(NamedTuple):
    """What a rank may use. A launcher may have given each its own cores, or its own GPU."""

    host: str
    cores: set[int]
    quota: int
    visible_gpus: str | None

    @staticmethod
    def of_this_process(host: str) -> "Affinity":
        return Affinity(host, usable_cores(), quota_cores(), os.environ.get("CUDA_VISIBLE_DEVICES"))

    def cores_among(self, ranks: Sequence["Affinity"]) -> int:
        """How many cores this rank gets, which may be 0. `ranks` includes this one."""
        same_host = [rank for rank in ranks if rank.host == self.host]
        overlapping = sum(bool(rank.cores & self.cores) for rank in same_host)
        return min(len(self.cores) // overlapping, self.quota // len(same_host))

    def gpus_taken_by(self, ranks: Sequence["Affinity"]) -> int:
        """The GPUs that `ranks` use before this one. Slurm calls a lone GPU 0 on every rank."""
        if self.visible_gpus and "," not in self.visible_gpus:
            return 0
        return sum((x.host, x.visible_gpus) == (self.host, self.visible_gpus) for x in ranks)
