"""The card's memory, taken as it is needed or all at the start."""

import bisect

from paddlish.errors import ResourceError
from paddlish.resources import show_size
from paddlish.runtime.cuda.driver import Driver
from paddlish.runtime.options import Gpu

ALIGNMENT = 256
RESERVED_SHARE = 0.9
"""Of the free memory, when no fraction is given. Kernels and cuBLAS need some for themselves."""


class Pool:
    def __init__(self, driver: Driver, gpu: Gpu) -> None:
        self._driver, self._gpu = driver, gpu
        free, total = driver.memory()
        self._limit = total if gpu.memory_fraction is None else int(total * gpu.memory_fraction)
        self._sizes: dict[int, int] = {}
        self._reserve = 0
        self._gaps: list[tuple[int, int]] = []
        """The start and the end of each unused stretch of the reserve, in order."""
        if not gpu.allow_growth:
            self._limit = self._limit if gpu.memory_fraction else int(free * RESERVED_SHARE)
            self._reserve = driver.allocate(max(self._limit, ALIGNMENT))
            if not self._reserve:
                raise ResourceError(
                    f"cannot reserve {show_size(self._limit)} on GPU {gpu.number}, which has "
                    f"{show_size(free)} free; lower --gpu_memory_fraction"
                )
            self._gaps.append((self._reserve, self._reserve + self._limit))

    def take(self, size: int, user: str, remedy: str) -> int:
        size = -(-max(size, 1) // ALIGNMENT) * ALIGNMENT
        left = self._limit - sum(self._sizes.values())
        if size > left or not (address := self._find(size)):
            if not self._reserve:
                left = min(left, self._driver.memory()[0])
            fraction = self._gpu.memory_fraction
            cap = "" if fraction is None else f" under --gpu_memory_fraction={fraction:g}"
            raise ResourceError(
                f"GPU {self._gpu.number} is out of memory: {user} needs {show_size(size)} "
                f"({size:,} bytes), and {show_size(left)} are left{cap}; {remedy}"
            )
        self._sizes[address] = size
        return address

    def _find(self, size: int) -> int:
        if not self._reserve:
            return self._driver.allocate(size)
        for at, (start, end) in enumerate(self._gaps):
            if start + size <= end:
                self._gaps[at] = start + size, end
                return start
        return 0

    def give_back(self, address: int) -> None:
        """The card must have finished with it."""
        end = address + self._sizes.pop(address)
        if not self._reserve:
            self._driver("cuMemFree", address)
            return
        bisect.insort(self._gaps, (address, end))
        gaps, self._gaps = self._gaps, []
        for start, stop in gaps:
            touches = self._gaps and self._gaps[-1][1] == start
            self._gaps.append((self._gaps.pop()[0] if touches else start, stop))

    def close(self) -> None:
        for address in [self._reserve] if self._reserve else self._sizes:
            self._driver("cuMemFree", address)
