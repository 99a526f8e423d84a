"""The device allocator: `cuMemAlloc` on demand, or first fit in an arena reserved up front."""

import bisect

from paddlish.errors import ResourceError
from paddlish.resources import format_size
from paddlish.runtime.cuda.driver import Driver
from paddlish.runtime.options import GpuOptions

ALIGNMENT = 256
ARENA_FRACTION = 0.9
"""Of the free memory, when no fraction is given. Kernels and cuBLAS need some for themselves."""


class Allocator:
    def __init__(self, driver: Driver, gpu: GpuOptions) -> None:
        self._driver, self._gpu = driver, gpu
        free, total = driver.memory()
        self._limit = total if gpu.memory_fraction is None else int(total * gpu.memory_fraction)
        self._sizes: dict[int, int] = {}
        self._arena = 0
        self._free_list: list[tuple[int, int]] = []
        """The free list: the start and end of each unused range of the arena, in address order."""
        if not gpu.allow_growth:
            self._limit = self._limit if gpu.memory_fraction else int(free * ARENA_FRACTION)
            self._arena = driver.allocate(max(self._limit, ALIGNMENT))
            if not self._arena:
                raise ResourceError(
                    f"cannot reserve {format_size(self._limit)} on GPU {gpu.device_id}, which has "
                    f"{format_size(free)} free; lower --gpu_memory_fraction"
                )
            self._free_list.append((self._arena, self._arena + self._limit))

    def allocate(self, size: int, user: str, remedy: str) -> int:
        """`user` and `remedy` go into the out-of-memory error."""
        size = -(-max(size, 1) // ALIGNMENT) * ALIGNMENT
        left = self._limit - sum(self._sizes.values())
        if size > left or not (address := self._find(size)):
            if not self._arena:
                left = min(left, self._driver.memory()[0])
            fraction = self._gpu.memory_fraction
            cap = "" if fraction is None else f" under --gpu_memory_fraction={fraction:g}"
            raise ResourceError(
                f"GPU {self._gpu.device_id} is out of memory: {user} needs {format_size(size)} "
                f"({size:,} bytes), and {format_size(left)} are left{cap}; {remedy}"
            )
        self._sizes[address] = size
        return address

    def _find(self, size: int) -> int:
        if not self._arena:
            return self._driver.allocate(size)
        for at, (start, end) in enumerate(self._free_list):
            if start + size <= end:
                self._free_list[at] = start + size, end
                return start
        return 0

    def free(self, address: int) -> None:
        """The device must have finished using it. Adjacent free ranges are coalesced."""
        end = address + self._sizes.pop(address)
        if not self._arena:
            self._driver("cuMemFree", address)
            return
        bisect.insort(self._free_list, (address, end))
        ranges, self._free_list = self._free_list, []
        for start, stop in ranges:
            is_adjacent = self._free_list and self._free_list[-1][1] == start
            self._free_list.append((self._free_list.pop()[0] if is_adjacent else start, stop))

    def close(self) -> None:
        for address in [self._arena] if self._arena else self._sizes:
            self._driver("cuMemFree", address)
