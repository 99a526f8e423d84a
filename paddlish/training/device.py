"""Chooses the CPU or a GPU for a job, and makes its executor. It imports nothing heavy."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from paddlish.errors import DeviceError, OptionError
from paddlish.runtime.options import EngineOptions, GpuOptions

if TYPE_CHECKING:
    from paddlish.runtime.executor import Executor

logger = logging.getLogger("paddlish")


@dataclass(frozen=True, kw_only=True)
class DeviceOptions:
    """Each field is the flag of the same name."""

    use_gpu: bool = False
    gpu_id: int = 0
    allow_soft_placement: bool = False
    log_device_placement: bool = False
    allow_growth: bool = True
    gpu_memory_fraction: float = 1.0

    def __post_init__(self) -> None:
        if self.use_gpu and self.gpu_id < 0:
            raise OptionError(f"--gpu_id must be at least 0; got {self.gpu_id}")
        if not 0 < (fraction := self.gpu_memory_fraction) <= 1:
            raise OptionError(f"--gpu_memory_fraction is above 0 and at most 1; got {fraction}")

    def gpu(self) -> GpuOptions | None:
        """The requested GPU, whether or not it exists."""
        if not self.use_gpu:
            return None
        fraction = None if self.gpu_memory_fraction == 1 else self.gpu_memory_fraction
        return GpuOptions(self.gpu_id, self.allow_growth, fraction, self.log_device_placement)


def find_gpu(options: DeviceOptions, threads: int) -> GpuOptions | None:
    """The requested GPU, once it is known to be usable; or None for the CPU."""
    if gpu := options.gpu():
        from paddlish.runtime.cuda.executor import find_driver

        try:
            name = find_driver(gpu.device_id).name
        except DeviceError as error:
            if not options.allow_soft_placement:
                raise DeviceError(
                    f"--use_gpu=true, but {error}. --allow_soft_placement would use the CPU instead"
                ) from None
            logger.warning("Running on the CPU, since %s", error)
        else:
            logger.info("Using GPU %d, %s", gpu.device_id, name)
            if threads > 1:
                logger.info(
                    "A process drives one GPU, so --trainer_count=%d is taken as 1; "
                    "the cluster mode uses several",
                    threads,
                )
            return gpu
    if options.log_device_placement:
        logger.info("Every layer and parameter is on the CPU")
    return None


def new_executor(options: EngineOptions) -> "Executor":
    if options.gpu:
        from paddlish.runtime.cuda.executor import CudaExecutor

        return CudaExecutor(options)
    from paddlish.runtime.executor import Executor

    return Executor(options)
