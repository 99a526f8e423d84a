"""The GPU that the tests use: a real one if there is any, and else the simulator."""

import functools
from dataclasses import replace

import numpy as np

from paddlish.errors import DeviceError
from paddlish.runtime.cuda.driver import Driver
from paddlish.runtime.cuda.executor import CudaExecutor
from paddlish.runtime.cuda.simulator import SimulatedDriver
from paddlish.runtime.options import GpuOptions
from tests.harness import Trial


@functools.cache
def has_real_gpu():
    try:
        Driver(0)
    except DeviceError:
        return False
    return True


def any_driver():
    return Driver(0) if has_real_gpu() else SimulatedDriver(0)


class GpuTrial(Trial):
    """A `Trial` on a GPU. Call the executor's `sync_to_host()` before reading `values`."""

    def __init__(self, build, inputs, *, driver=None, gpu=None, **options):
        super().__init__(build, inputs, **options)
        self.executor.close()
        chosen = replace(self.executor.options, gpu=gpu or GpuOptions())
        self.executor = CudaExecutor(chosen, driver or any_driver())


def saved(learner, trial):
    """Each parameter as a saved model would hold it."""
    return {
        name: np.concatenate([chunk.copy() for chunk in learner.saved_values(name)])
        for name in trial.values
    }
