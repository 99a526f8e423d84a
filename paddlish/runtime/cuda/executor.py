"""A machine whose tapes run on the host and on one card together.

`placement` chooses a side for each call, `launches` spells out the card's with their `twins`, and
`lowering` turns those into calls that queue them. The host's own player then plays the result.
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
from paddlish.runtime.cuda.allocator import Pool
from paddlish.runtime.cuda.driver import Driver
from paddlish.runtime.cuda.lowering import Lowered
from paddlish.runtime.cuda.memory import Memory, Mirror
from paddlish.runtime.cuda.stream import Stream
from paddlish.runtime.executor import LinkedTape, Machine
from paddlish.runtime.options import EngineOptions, Gpu
from paddlish.runtime.tape import Call, Tape

logger = logging.getLogger("paddlish")


def find_driver(number: int) -> Driver:
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") in ("", "0"):
        return Driver(number)
    from paddlish.runtime.cuda.simulator import SimulatedDriver

    return SimulatedDriver(number)


class CardMachine(Machine):
    def __init__(self, options: EngineOptions, driver: Driver | None = None) -> None:
        self._gpu = gpu = options.gpu or Gpu()
        super().__init__(replace(options, threads=1, gpu=gpu))
        self.driver = driver or find_driver(gpu.number)
        self._lock = threading.RLock()
        self._logged: set[str] = set()
        self._resources = stack = ExitStack()
        self.driver.open()
        stack.callback(self.driver.close)
        try:
            pool = Pool(self.driver, gpu)
            stack.callback(pool.close)
            self.memory = Memory(pool, Stream(self.driver, pool, stack))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if not self._closed:
            # A card that has failed fails every later call too, and the first error says why.
            with suppress(DeviceError), self.using():
                self._resources.close()
        super().close()

    @contextmanager
    def using(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise RuntimeError("the machine has been closed")
            self.driver.enter()
            yield

    def link(self, tape: Tape) -> "CardTape":
        with self.using():
            lowered = Lowered(tape, self.memory)
            if self._gpu.log_placement:
                self._log_placement(tape, lowered)
            return CardTape(self, lowered, *self._prepare(lowered.tape))

    def retain(self, arrays: Iterable[NDArray[Any]]) -> None:
        for array in arrays:
            self.memory.mirror(array).is_retained = True

    def fetch(self, arrays: Iterable[NDArray[Any]] | None = None) -> None:
        with self.using():
            self.memory.fetch(None if arrays is None else map(self.memory.mirror, arrays))

    def release(self, arrays: Iterable[NDArray[Any]]) -> None:
        with self.using():
            mirrors = list(map(self.memory.mirror, arrays))
            self.memory.fetch(mirrors)
            for mirror in mirrors:
                mirror.host_is_ahead = True

    def _log_placement(self, tape: Tape, lowered: Lowered) -> None:
        card = f"GPU {self._gpu.number}"
        calls = [item for item in tape.code if isinstance(item, Call)]
        moved = {call.owner for call in calls if call in lowered.placement.calls}
        layers = [call.owner for call in calls if call.owner and not call.owner.startswith("(")]
        lines = [f"Layer {name}: {card if name in moved else 'CPU'}" for name in layers] + [
            f"Parameter {name}: {'CPU' if name in tape.host_parameters else card}"
            for name in tape.parameters
        ]
        for line in lines:
            if line not in self._logged:
                self._logged.add(line)
                logger.info("%s", line)


class CardTape(LinkedTape):
    """Whenever Python runs, the card has finished and has been asked whether anything failed."""

    def __init__(
        self,
        machine: CardMachine,
        lowered: Lowered,
        addresses: dict[Signature, int],
        play: Callable[[], int],
    ) -> None:
        super().__init__(lowered.tape, addresses, play)
        self._machine, self._lowered = machine, lowered
        self._memory, self._stream = machine.memory, machine.memory.stream
        self._pinned = [block for block in lowered.blocks if block.buffers[0].pinned]
        self._arrays: dict[Buffer, tuple[Any, Mirror]] = {}
        self._locate_arrays()

    def _locate_arrays(self) -> None:
        """An array may have been swapped for another since the last run."""
        for buffer, owner in self._lowered.arrays.items():
            data: Any = buffer.data
            if buffer not in self._arrays or self._arrays[buffer][0] is not data:
                self._lowered.pointers[buffer][0] = self._memory.locate(data, f"layer '{owner}'")
                self._arrays[buffer] = data, self._memory.mirror(data)

    def run(self) -> None:
        with self._machine.using():
            self._locate_arrays()
            passing = [mirror for _, mirror in self._arrays.values() if not mirror.is_retained]
            for mirror in passing:
                mirror.host_is_ahead = True
            self._resume()
            try:
                super().run()
                self._settle()
            finally:
                self._stream.take_fault()
                self._memory.fetch(passing)
                for block in self._pinned:
                    block.fetch()

    def run_timed(self) -> list[tuple[Call, float]]:
        self._stream.state[launch_queue.WAITS] = 1
        try:
            return super().run_timed()
        finally:
            self._stream.state[launch_queue.WAITS] = 0

    def _resume(self) -> None:
        """Give the card whatever Python has changed."""
        self._stream.state[launch_queue.EPOCH] += 1
        for block in self._pinned:
            block.send()
        for buffer, (_, mirror) in self._arrays.items():
            self._memory.send(mirror)
            mirror.card_is_ahead |= buffer in self._lowered.written

    def _settle(self) -> None:
        """Wait for the card. If a kernel has failed, go back to its batch and raise its error."""
        if fault := self._stream.take_fault():
            note, number, status = fault
            for cell, value in zip(self._lowered.noted, self._lowered.notes[note], strict=False):
                cell[0] = value
            call = self._lowered.fallible[number]
            if call.on_stop:
                call.on_stop(status)
            raise RuntimeError(f"kernel {call.kernel.__name__} of {call.owner} failed ({status})")

    def _attend(self, at: int, status: int) -> int:
        kernel = self._calls[at].kernel
        if kernel in (launch_queue.launch, launch_queue.multiply) and status == launch_queue.FULL:
            self._stream.enlarge()
            return at
        self._settle()
        if kernel is launch_queue.note:
            return at
        following = super()._attend(at, status)
        self._resume()
        return following
