"""Lowers a tape to one of host calls only, which enqueue the device's work as they run."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from paddlish.errors import DeviceError
from paddlish.jit.abi import words_of
from paddlish.jit.cuda.binaries import KernelError
from paddlish.jit.cuda.retarget import BLOCK_WARPS, WARP, Variant, has_lanes, without_blocks
from paddlish.jit.declarations import returns_status
from paddlish.jit.language import Access
from paddlish.kernels.cpu import matmul
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Buffer, MemoryBlock, View, Window, address_of, words
from paddlish.runtime.cuda import launch_queue
from paddlish.runtime.cuda.launches import apply_overrides
from paddlish.runtime.cuda.memory import DeviceBlock, DeviceCopy, DeviceMemory
from paddlish.runtime.cuda.overrides import OVERRIDES
from paddlish.runtime.cuda.placement import Placement, Storage, accessed, views_with, written
from paddlish.runtime.cuda.recorder import LaunchConfig
from paddlish.runtime.memory_planner import allocate
from paddlish.runtime.tape import Call, Item, Label, Tape, flattened

SNAPSHOTS = 4096
"""How many batches may pass before the host checks whether a kernel has failed."""
MAX_SPLITS = 1024


class LayerError(DeviceError):
    """These layers need a kernel that cannot be built for the GPU. Nothing has been allocated."""

    def __init__(self, message: str, layers: list[str]) -> None:
        super().__init__(message)
        self.layers = layers


class LoweredTape:
    """The lowered tape, and what its executor must know of the device's side."""

    def __init__(self, source: Tape, memory: DeviceMemory) -> None:
        self.memory, self._queue = memory, memory.stream.queue
        self.placement = placement = Placement(source, memory, OVERRIDES)
        self.recorded = recorded = apply_overrides(source, placement, memory.stream.multiprocessors)
        self.tape = Tape(loops=source.loops, state=source.state)
        self.pointers: dict[Buffer, Window] = defaultdict(partial(words, 0))
        """Each buffer's device address, if it lives on the device."""
        self.arrays: dict[Buffer, str] = {}
        """Those of them that are NumPy arrays, each with a layer that uses it."""
        self.written: set[Buffer] = set()
        self.blocks: list[DeviceBlock] = []
        self.fallible: list[Call] = []
        """The launches that can report an error, by number."""

        calls = [item for item in recorded.code if isinstance(item, Call)]
        self._staged_copies: dict[Storage, Window] = {
            placement.storage(view): words(-1, 0, 0, 0)
            for call in recorded.launch_configs
            for view in accessed(call)
            if not placement.is_on_device(view)
        }
        self.control_words = _control_words(
            call for call in calls if call not in recorded.launch_configs
        )
        self.snapshots = np.zeros((SNAPSHOTS, max(len(self.control_words), 1)), np.int64)
        self._launches: dict[Call, tuple[Call, Variant, Window]] = {}
        self._has_snapshot = False
        for item in recorded.code:
            self._lower(item)
        self._load_kernels()
        self._merge_launches(allocate(self.tape, self._new_block, placement.on_device))

    def _load_kernels(self) -> None:
        launches = self._launches.values()
        try:
            functions = self.memory.stream.functions(variant for _, variant, _ in launches)
        except KernelError as error:
            owners = (call.owner for call, variant, _ in launches if variant == error.variant)
            raise LayerError(str(error), list(dict.fromkeys(owners))) from error
        for _, variant, config_words in launches:
            config_words[launch_queue.KERNEL_HANDLE] = functions[variant]

    def _new_block(self) -> MemoryBlock:
        self.blocks.append(DeviceBlock([], self.memory, self.pointers))
        return self.blocks[-1]

    def _lower(self, item: Item) -> None:
        if not isinstance(item, Call):
            self.tape.code.append(item)
            self._has_snapshot = False
            return
        self.tape.owner = item.owner
        for view in item.views():
            if self.placement.is_on_device(view) and isinstance(
                self.placement.storage(view), DeviceCopy
            ):
                self.arrays.setdefault(view.buffer, item.owner)
        if item not in self.recorded.launch_configs:
            self._lower_for_host(item)
            self._has_snapshot = False
            return
        self.written.update(view.buffer for view in written(item))
        if item.kernel is matmul.gemm:
            spec: matmul.GemmSpec
            c, _, a, b, spec = item.arguments
            flags = spec.a_transposed, spec.b_layout == matmul.TRANSPOSED, spec.has_addend
            self._enqueue(item, launch_queue.gemm, self._descriptors(item, [c, a, b]), *flags)
        else:
            self._launch(item, self.recorded.launch_configs[item])

    def _lower_for_host(self, call: Call) -> None:
        tape, is_on_device = self.tape, self.placement.is_on_device
        if call.kernel is control_flow.next_batch:
            tape.call(launch_queue.flush, self._queue)
        for storage in dict.fromkeys(map(self.placement.storage, written(call))):
            if storage in self._staged_copies:
                tape.call(launch_queue.invalidate, self._staged_copies[storage])
        if call.on_stop and (views := list(filter(is_on_device, call.host_views))):
            call = replace(call, on_stop=partial(self._call_on_host, call.on_stop, views))
        if wanted := list(filter(is_on_device, accessed(call))):
            tape.call_host(lambda *_: self._transfer(wanted, False), *wanted)
        if not (changed := list(filter(is_on_device, written(call)))):
            tape.code.append(call)
            return

        def upload() -> None:
            tape.call_host(lambda *_: self._transfer(changed, True), *changed)

        jumped, done = Label(), Label()
        tape.code.append(replace(call, jump=call.jump and jumped, overwrite=None))
        upload()
        if call.jump:
            tape.call(control_flow.always, jump=done)
            tape.place(jumped)
            upload()
            tape.call(control_flow.always, jump=call.jump)
            tape.place(done)

    def _call_on_host(self, on_stop: Callable[[int], None], views: list[View], status: int) -> None:
        """Call `on_stop` with `views` copied to the host and back, since it may write them."""
        self._transfer(views, False)
        on_stop(status)
        self._transfer(views, True)

    def _transfer(self, views: list[View], to_device: bool) -> None:
        for view in views:
            first, count = view.window[:2].tolist()
            if count and view.buffer.data is not None:
                start = view.offset + first * view.stride
                elements = view.buffer.data[start : start + (count - 1) * view.stride + view.width]
                address = int(self.pointers[view.buffer][0]) + start * elements.itemsize
                if to_device:
                    self.memory.stream.upload(address, elements)
                elif elements.flags.writeable:
                    self.memory.stream.download(elements, address)

    def _launch(self, call: Call, config: LaunchConfig) -> None:
        group_size = WARP if has_lanes(call.signature()) and not config.single_thread else 1
        config_words = np.zeros(launch_queue.LAUNCH_WORDS, np.int64)
        config_words[launch_queue.GROUP_SIZE] = group_size
        config_words[launch_queue.MAX_PARTS] = config.max_parts
        config_words[launch_queue.CALL_NUMBER] = -1
        config_words[launch_queue.WARPS] = BLOCK_WARPS if config.cooperative else 0
        config_words[launch_queue.ROWS_AT] = address_of(config.rows) + 8
        config_words[launch_queue.PARTS_PER_ROW] = max(
            1, round(config.parts_per_row * launch_queue.FIXED_POINT_ONE)
        )
        config_words[launch_queue.SPLITS] = min(-(-config.columns // WARP), MAX_SPLITS)
        if returns_status(call.kernel):
            config_words[launch_queue.CALL_NUMBER] = len(self.fallible)
            self.fallible.append(call)
            if not self._has_snapshot:
                addresses = words(*map(address_of, self.control_words))
                self.tape.call(
                    launch_queue.take_snapshot, self._queue.state, self.snapshots, addresses
                )
                self._has_snapshot = True
        variant = Variant(without_blocks(call.signature()), group_size, config.cooperative)
        descriptors = self._descriptors(call, flattened(tuple(call.arguments)))
        queued = self._enqueue(
            call, launch_queue.launch, config_words, descriptors, variant.word_count
        )
        self._launches[queued] = call, variant, config_words

    def _enqueue(self, call: Call, kernel: Any, *arguments: Any) -> Call:
        queued = self.tape.call(kernel, self._queue, *arguments, overwrite=call.overwrite)
        queued.host_views = tuple(call.views())
        return queued

    def _descriptors(self, call: Call, arguments: Iterable[Any]) -> Window:
        rows, read = [], accessed(call)
        for view in arguments:
            if not isinstance(view, View):
                rows += [
                    [launch_queue.WORD, word] + [0] * (launch_queue.DESCRIPTOR_WORDS - 2)
                    for word in words_of([view], [])
                ]
                continue
            buffer, copy = view.buffer, self._staged_copies.get(self.placement.storage(view))
            if copy is not None and view in read:
                kind, pointer, copy_at = launch_queue.STAGED, buffer.pointer, address_of(copy)
            else:
                kind, pointer, copy_at = launch_queue.RESIDENT, self.pointers[buffer], 0
            place = address_of(pointer), address_of(view.window), view.offset
            sizes = view.width, view.stride, buffer.dtype.itemsize, buffer.row_bytes
            rows.append([kind, *place, *sizes, address_of(buffer.extent.descriptor), copy_at])
        return np.array(rows, np.int64).reshape(-1, launch_queue.DESCRIPTOR_WORDS)

    def _merge_launches(self, blocks: dict[Buffer, MemoryBlock]) -> None:
        """Merge consecutive, independent launches of one kernel into one (horizontal fusion)."""

        def memories(views: list[View]) -> set[Any]:
            on_device = filter(self.placement.is_on_device, views)
            return {blocks.get(view.buffer) or self.placement.storage(view) for view in on_device}

        code: list[Item] = []
        last, reads, writes = None, set[Any](), set[Any]()
        for item in self.tape.code:
            if (
                not isinstance(item, Call)
                or item.jump
                or item.kernel in (launch_queue.gemm, launch_queue.take_snapshot)
            ):
                last = None
            elif item in self._launches:
                call, variant, config_words = self._launches[item]
                if call in self.recorded.copies and _is_in_place(call, blocks):
                    continue
                used, changed = memories(accessed(call)), memories(written(call))
                merges = variant == last and not (used & writes or changed & reads)
                config_words[launch_queue.MERGES] = merges
                reads, writes = (reads | used, writes | changed) if merges else (used, changed)
                last = variant
            code.append(item)
        self.tape.code = code


def _is_in_place(call: Call, blocks: dict[Buffer, MemoryBlock]) -> bool:
    y, x = call.arguments[:2]
    same_layout = (y.offset, y.stride, y.width) == (x.offset, x.stride, x.width)
    same_memory = blocks.get(y.buffer, y.buffer) is blocks.get(x.buffer, x.buffer)
    return y.window is x.window and same_layout and same_memory


def _control_words(calls: Iterable[Call]) -> list[Window]:
    """Each word that a fault rolls back. Not an extent's, whose capacity must match its memory."""
    arrays = (view.buffer.data for call in calls for view in views_with(call, Access.CONTROL))
    each = (word for data in arrays if data is not None for word in data.view(np.int64)[:, None])
    return list({address_of(word): word for word in each}.values())
