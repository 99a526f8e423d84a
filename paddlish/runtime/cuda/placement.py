"""Device placement: a call runs on the GPU if it depends on a parameter.

Whatever depends on the batch alone stays on the host, which therefore knows every row count and
finds every bad id without synchronising.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import Any, TypeAlias

from paddlish.jit import cache
from paddlish.jit.abi import takes_part
from paddlish.jit.cuda.retarget import is_portable
from paddlish.jit.declarations import member_accesses, parameter_accesses
from paddlish.jit.language import Access, Kernel
from paddlish.kernels.cpu.sequence import beam_search
from paddlish.kernels.cuda.persistent_rnn import StepCalls
from paddlish.kernels.io import gather_batch
from paddlish.runtime.buffers import Buffer, View
from paddlish.runtime.cuda.memory import DeviceCopy, DeviceMemory
from paddlish.runtime.tape import Call, Tape
from paddlish.user_code import is_user_defined

MAX_STAGED_BYTES = 4096
"""A constant array up to this size is staged with each batch."""

HOST_KERNELS = {beam_search.extend}
"""The surviving beams determine the layout of every later step, so the host needs them anyway."""

Storage: TypeAlias = Buffer | DeviceCopy
"""The unit of placement: a tape's own buffer, or a NumPy array."""


def declared(kernel: Kernel, arguments: Iterable[Any]) -> Iterator[tuple[View, Access]]:
    """Each view among a kernel's arguments, and what the kernel may do with it."""
    accesses = parameter_accesses(kernel)[takes_part(kernel) :]
    for argument, access in zip(arguments, accesses, strict=False):
        yield from _views_in(argument, access or Access.WRITE)


def _views_in(value: Any, access: Access) -> Iterator[tuple[View, Access]]:
    if isinstance(value, View):
        yield value, access
    elif isinstance(value, StepCalls):
        yield from declared(value.call, value.arguments)
        yield from _views_in(value.rest, access)
    elif isinstance(value, tuple):
        for member in zip(value, member_accesses(type(value), len(value), access), strict=True):
            yield from _views_in(*member)


def views_with(call: Call, *accesses: Access) -> list[View]:
    return [view for view, access in declared(call.kernel, call.arguments) if access in accesses]


def accessed(call: Call) -> list[View]:
    return views_with(call, Access.READ, Access.WRITE, Access.CONTROL, Access.RESIZE)


def written(call: Call) -> list[View]:
    return views_with(call, Access.WRITE, Access.CONTROL, Access.RESIZE)


def check_declarations(call: Call) -> None:
    """Only the CPU's compiler does so."""
    cache.address(call.signature())


class Placement:
    def __init__(self, tape: Tape, memory: DeviceMemory, overrides: Container[Kernel]) -> None:
        self._memory, self._overrides = memory, overrides
        self._storages: dict[Buffer, Storage] = {}
        self._host_layers = tape.host_layers
        self._host_only: set[Storage] = set()
        for name, values in tape.parameters.items():
            device_copy = memory.device_copy(values)
            device_copy.name = f"parameter '{name}'"
            if name in tape.host_parameters:
                self._host_only.add(device_copy)
            else:
                device_copy.syncs_on_demand = device_copy.is_resident = True

        calls = [item for item in tape.code if isinstance(item, Call)]
        for call in calls:  # The package's own kernels are checked by its tests.
            if is_user_defined(call.kernel):
                check_declarations(call)
        self.calls: set[Call] = set()
        """The calls that run on the device."""
        self.on_device: set[Storage] = {
            storage
            for call in calls
            for storage in self._storages_of(call.views())
            if isinstance(storage, DeviceCopy) and storage.is_resident
        }
        candidates = {x: set(self._storages_of(accessed(x))) for x in calls if self._may_move(x)}
        self._users: dict[Buffer, list[Call]] = defaultdict(list)
        for call in calls:
            for view in (*accessed(call), *call.host_views):
                self._users[view.buffer].append(call)
        size = -1
        while size != len(self.calls):
            size = len(self.calls)
            for call, storages in candidates.items():
                if call not in self.calls and (
                    storages & self.on_device or self._feeds_the_device(call)
                ):
                    self.move(call)

    def storage(self, view: View) -> Storage:
        """Call this before the tape is allocated, while only NumPy arrays have data."""
        buffer = view.buffer
        if buffer not in self._storages:
            self._storages[buffer] = (
                buffer if buffer.data is None else self._memory.device_copy(buffer.data)
            )
        return self._storages[buffer]

    def _storages_of(self, views: Iterable[View]) -> Iterator[Storage]:
        return map(self.storage, views)

    def is_on_device(self, view: View) -> bool:
        return self.storage(view) in self.on_device

    def _may_move(self, call: Call) -> bool:
        if call.owner in self._host_layers or self._host_only & set(
            self._storages_of(accessed(call))
        ):
            return False
        if call.kernel.__module__ == gather_batch.__name__:  # They read all the samples of a pass.
            return False
        if call.kernel in self._overrides:
            return True
        steers_tape = call.jump or views_with(call, Access.CONTROL, Access.RESIZE)
        return not steers_tape and call.kernel not in HOST_KERNELS and is_portable(call.signature())

    def _feeds_the_device(self, call: Call) -> bool:
        """Whether it is float arithmetic, such as im2col, whose result only the device reads."""
        outputs = {view.buffer for view in written(call)}
        inputs = {view.buffer for view in accessed(call)} - outputs
        readers = {user for buffer in outputs for user in self._users[buffer]} - {call}
        is_arithmetic = any(map(_is_float_buffer, inputs)) and all(map(_is_float_buffer, outputs))
        return bool(is_arithmetic and call.rows and readers and readers <= self.calls)

    def move(self, call: Call) -> None:
        """Place a call on the device, with its outputs and the large arrays that it reads."""
        self.calls.add(call)
        for storage in self._storages_of(views_with(call, Access.WRITE)):
            self.on_device.add(storage)
            if isinstance(storage, DeviceCopy) and storage.syncs_on_demand:
                storage.is_resident = True
        self.on_device.update(self._storages_of(filter(_is_large_array, accessed(call))))


def _is_float_buffer(buffer: Buffer) -> bool:
    return buffer.data is None and buffer.dtype.kind == "f"


def _is_large_array(view: View) -> bool:
    data: Any = view.buffer.data
    return data is not None and data.nbytes > MAX_STAGED_BYTES
