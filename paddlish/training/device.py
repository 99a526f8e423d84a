"""Chooses the CPU or a GPU for a job, and makes its executor. It imports nothing heavy."""

import logging
from typing import TYPE_CHECKING

from paddlish.errors import DeviceError
from paddlish.graph import Precision
from paddlish.runtime.options import EngineOptions, GpuOptions
from paddlish.training.options import DeviceOptions

if TYPE_CHECKING:
    from paddlish.runtime.executor import Executor

logger = logging.getLogger("paddlish")


def find_gpu(options: DeviceOptions, threads: int) -> GpuOptions | None:
    """The requested GPU, once it is known to be usable; or None for the CPU."""
    if gpu := options.gpu():
        from paddlish.runtime.cuda.executor import find_driver

        try:
            driver = find_driver(gpu.device_id)
            driver.probe()
        except DeviceError as error:
            if not options.allow_soft_placement:
                raise DeviceError(
                    f"--use_gpu=true, but {error}. --allow_soft_placement would use the CPU instead"
                ) from None
            logger.warning("Running on the CPU, since %s", error)
        else:
            logger.info("Using GPU %d, %s", gpu.device_id, driver.name)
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


def log_precision(precision: Precision) -> None:
    if precision == "float32":
        return
    from paddlish.jit.target import HAS_BFLOAT16

    if HAS_BFLOAT16:
        logger.info("Large products round their factors to bfloat16")
    else:
        logger.warning(
            "This processor has no bfloat16 instructions (avx512_bf16), so nothing is gained: "
            "the same numbers are computed in float32, and --precision=float32 is faster"
        )


def new_executor(options: EngineOptions) -> "Executor":
    if options.gpu:
        from paddlish.runtime.cuda.executor import CudaExecutor

        return CudaExecutor(options)
    from paddlish.runtime.executor import Executor

    return Executor(options)
