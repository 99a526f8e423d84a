"""The CUDA executor, whose tapes run on the host and one GPU together.

`placement` assigns each call to the host or the device, `launches` expands the device's calls by
their `overrides`, and `lowering` turns those into host calls that enqueue them. The CPU's
interpreter then runs the result.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from paddlish.errors import DeviceError
from paddlish.jit.abi import Signature
from paddlish.runtime.buffers import Buffer
from paddlish.runtime.cuda import launch_queue
from paddlish.runtime.cuda.allocator import Allocator
from paddlish.runtime.cuda.driver import Driver
from paddlish.runtime.cuda.lowering import LayerError, LoweredTape
from paddlish.runtime.cuda.memory import DeviceCopy, DeviceMemory
from paddlish.runtime.cuda.stream import Stream
from paddlish.runtime.executor import Executor, LinkedTape
from paddlish.runtime.options import EngineOptions, GpuOptions
from paddlish.runtime.tape import Call, Tape

logger = logging.getLogger("paddlish")


def find_driver(number: int) -> Driver:
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") in ("", "0"):
        return Driver(number)
    from paddlish.runtime.cuda.simulator import SimulatedDriver

    return SimulatedDriver(number)


class CudaExecutor(Executor):
    def __init__(self, options: EngineOptions, driver: Driver | None = None) -> None:
        self._gpu = gpu = options.gpu or GpuOptions()
        super().__init__(replace(options, threads=1, gpu=gpu))
        self.driver = driver or find_driver(gpu.device_id)
        self._lock = threading.RLock()
        self._is_inherited = False
        self._logged: set[str] = set()
        self._failed_layers: set[str] = set()
        self._resources = stack = ExitStack()
        self.driver.open()
        stack.callback(self.driver.close)
        try:
            allocator = Allocator(self.driver, gpu)
            stack.callback(allocator.close)
            self.memory = DeviceMemory(allocator, Stream(self.driver, allocator, stack))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if not self._closed:
            # CUDA errors are sticky: every later call fails too, and the first error says why.
            with suppress(DeviceError), self.device_context():
                self._resources.close()
        super().close()

    def after_fork(self) -> None:
        super().after_fork()
        self._lock, self._is_inherited = threading.RLock(), True

    @contextmanager
    def device_context(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise RuntimeError("the executor has been closed")
            if self._is_inherited:
                raise DeviceError(
                    "CUDA cannot be used in a child that was forked after the model was loaded; "
                    "load it in the child, or use multiprocessing's 'spawn' start method"
                )
            self.driver.make_current()
            yield

    def link(self, tape: Tape) -> "CudaTape":
        with self.device_context():
            lowered = self._lower(tape)
            if self._gpu.log_placement:
                self._log_placement(tape, lowered)
            return CudaTape(self, lowered, *self._prepare(lowered.tape))

    def _lower(self, tape: Tape) -> LoweredTape:
        while True:
            try:
                return LoweredTape(
                    replace(tape, host_layers=tape.host_layers | self._failed_layers), self.memory
                )
            except LayerError as error:
                if not self._gpu.soft_placement:
                    raise DeviceError(
                        f"in layer '{error.layers[0]}', {error}. "
                        "--allow_soft_placement would run the layer on the CPU"
                    ) from None
                logger.warning("Running %s on the CPU, since %s", ", ".join(error.layers), error)
                self._failed_layers.update(error.layers)

    def keep_on_device(self, arrays: Iterable[NDArray[Any]]) -> None:
        for array in arrays:
            self.memory.device_copy(array).syncs_on_demand = True

    def sync_to_host(self, arrays: Iterable[NDArray[Any]] | None = None) -> None:
        with self.device_context():
            self.memory.sync_to_host(
                None if arrays is None else map(self.memory.device_copy, arrays)
            )

    def acquire_for_write(self, arrays: Iterable[NDArray[Any]]) -> None:
        with self.device_context():
            device_copies = list(map(self.memory.device_copy, arrays))
            self.memory.sync_to_host(device_copies)
            for device_copy in device_copies:
                device_copy.host_is_newer = True

    def _log_placement(self, tape: Tape, lowered: LoweredTape) -> None:
        device = f"GPU {self._gpu.device_id}"
        calls = [item for item in tape.code if isinstance(item, Call)]
        device_layers = {call.owner for call in calls if call in lowered.placement.calls}
        layers = [call.owner for call in calls if call.owner and not call.owner.startswith("(")]
        lines = [
            f"Layer {name}: {device if name in device_layers else 'CPU'}" for name in layers
        ] + [
            f"Parameter {name}: {'CPU' if name in tape.host_parameters else device}"
            for name in tape.parameters
        ]
        for line in lines:
            if line not in self._logged:
                self._logged.add(line)
                logger.info("%s", line)


class CudaTape(LinkedTape):
    """Whenever control returns to Python, the device is synchronised and checked for faults."""

    def __init__(
        self,
        executor: CudaExecutor,
        lowered: LoweredTape,
        addresses: dict[Signature, int],
        interpret: Callable[[], int],
    ) -> None:
        super().__init__(lowered.tape, addresses, interpret)
        self._executor, self._lowered = executor, lowered
        self._memory, self._stream = executor.memory, executor.memory.stream
        self._pinned = [block for block in lowered.blocks if block.buffers[0].persistent]
        self._arrays: dict[Buffer, tuple[Any, DeviceCopy]] = {}
        self._locate_arrays()

    def _locate_arrays(self) -> None:
        """An array may have been swapped for another since the tape last ran."""
        for buffer, owner in self._lowered.arrays.items():
            data: Any = buffer.data
            if buffer not in self._arrays or self._arrays[buffer][0] is not data:
                self._lowered.pointers[buffer][0] = self._memory.locate(data, f"layer '{owner}'")
                self._arrays[buffer] = data, self._memory.device_copy(data)

    def run(self) -> None:
        with self._executor.device_context():
            self._locate_arrays()
            transient = [
                device_copy
                for _, device_copy in self._arrays.values()
                if not device_copy.syncs_on_demand
            ]
            for device_copy in transient:
                device_copy.host_is_newer = True
            self._upload_changes()
            try:
                super().run()
                self._synchronize()
            finally:
                self._stream.take_fault()
                self._memory.sync_to_host(transient)
                for block in self._pinned:
                    block.sync_to_host()

    def run_timed(self) -> list[tuple[Call, float]]:
        self._stream.state[launch_queue.SYNCHRONOUS] = 1
        try:
            return super().run_timed()
        finally:
            self._stream.state[launch_queue.SYNCHRONOUS] = 0

    def _upload_changes(self) -> None:
        """Upload whatever Python has changed."""
        self._stream.state[launch_queue.GENERATION] += 1
        for block in self._pinned:
            block.sync_to_device()
        for buffer, (_, device_copy) in self._arrays.items():
            self._memory.sync_to_device(device_copy)
            device_copy.device_is_newer |= buffer in self._lowered.written

    def _synchronize(self) -> None:
        """Wait for the device. If a kernel failed, roll back to its batch and raise its error."""
        if fault := self._stream.take_fault():
            snapshot, number, status = fault
            for word, value in zip(
                self._lowered.control_words, self._lowered.snapshots[snapshot], strict=False
            ):
                word[0] = value
            call = self._lowered.fallible[number]
            if call.on_stop:
                call.on_stop(status)
            raise RuntimeError(f"kernel {call.kernel.__name__} of {call.owner} failed ({status})")

    def _handle_stop(self, at: int, status: int) -> int:
        kernel = self._calls[at].kernel
        if kernel in (launch_queue.launch, launch_queue.gemm) and status == launch_queue.FULL:
            self._stream.enlarge()
            return at
        self._synchronize()
        if kernel is launch_queue.take_snapshot:
            return at
        following = super()._handle_stop(at, status)
        self._upload_changes()
        return following
