"""The one module that imports numba.cuda: its compiler, and its simulator."""

import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from numba import cuda


def compile_kernel(
    entry: Callable[..., None],
    arguments: tuple[Any, ...],
    capability: tuple[int, int],
    threads: int,
) -> str:
    """Return the kernel's PTX. This needs no GPU, and creates no CUDA context."""
    # Device functions are compiled for the "current device", whatever was asked for.
    device = SimpleNamespace(compute_capability=capability)
    this_thread = threading.current_thread()

    def current_device() -> Any:
        return device if threading.current_thread() is this_thread else cuda.get_current_device()

    with patch("numba.cuda.dispatcher.get_current_device", current_device):
        return str(cuda.compile_ptx(entry, arguments, cc=capability, launch_bounds=threads)[0])


def type_of(constant: Any) -> Any:
    from numba.cuda.descriptor import cuda_target

    cuda_target.typing_context.refresh()
    return cuda_target.typing_context.resolve_value_type(constant)


def simulate(run_block: Callable[[int, int, int], None], grid: tuple[int, int, int]) -> None:
    """Call `run_block` with each block index of the grid, each from its own simulated thread."""

    from numba.cuda.simulator.api import jit

    def entry() -> None:
        run_block(cuda.blockIdx.x, cuda.blockIdx.y, cuda.blockIdx.z)

    jit(entry)[grid, 1]()
