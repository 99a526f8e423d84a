"""How the ranks of one host share its cores and its GPUs."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from paddlish.training.options import quota_cores, usable_cores


class Seat(NamedTuple):
    """What a rank may use. A launcher may have given each its own cores, or its own GPU."""

    host: str
    cores: set[int]
    quota: int
    visible_gpus: str | None

    @staticmethod
    def of_this_process(host: str) -> "Seat":
        return Seat(host, usable_cores(), quota_cores(), os.environ.get("CUDA_VISIBLE_DEVICES"))

    def cores_among(self, seats: Sequence["Seat"]) -> int:
        """How many whole cores fall to it, which may be none. It is one of `seats`."""
        nearby = [seat for seat in seats if seat.host == self.host]
        rivals = sum(bool(seat.cores & self.cores) for seat in nearby)
        return min(len(self.cores) // rivals, self.quota // len(nearby))

    def gpus_taken_by(self, seats: Sequence["Seat"]) -> int:
        """A lone visible GPU is its own: Slurm calls it 0 for every rank."""
        if self.visible_gpus and "," not in self.visible_gpus:
            return 0
        return sum((x.host, x.visible_gpus) == (self.host, self.visible_gpus) for x in seats)
