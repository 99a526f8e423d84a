"""What lives on the card: copies of NumPy arrays, and the blocks of a tape's buffers."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.runtime.buffers import Block, Buffer, Window, address_of
from paddlish.runtime.cuda.allocator import ALIGNMENT, Pool
from paddlish.runtime.cuda.stream import Stream

FOR_MODELS = "keep its layer on the CPU with ExtraAttr(device=-1), or make it smaller"
FOR_BATCHES = "lower batch_size or shorten the samples"


def root_of(array: NDArray[Any]) -> NDArray[Any]:
    """The array that holds this one's memory. All views of it share one copy on the card."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


@dataclass(eq=False)
class Mirror:
    """An array's place on the card, if it needs one, and which side has the latest numbers."""

    root: "weakref.ref[NDArray[Any]]"
    name: str = ""
    address: int = 0
    is_retained: bool = False
    """Whether it is copied only when the host asks. Others go to and fro with every run."""
    lives_on_card: bool = False
    """Whether every tape must look for it there."""
    host_is_ahead: bool = True
    card_is_ahead: bool = False


class Memory:
    def __init__(self, pool: Pool, stream: Stream) -> None:
        self.pool, self.stream = pool, stream
        self._mirrors: dict[int, Mirror] = {}
        self._unused: list[int] = []

    def mirror(self, array: NDArray[Any]) -> Mirror:
        root = root_of(array)
        if id(root) not in self._mirrors:
            self._mirrors[id(root)] = Mirror(
                weakref.ref(root), is_retained=not root.flags.writeable
            )
            weakref.finalize(root, _drop, self._mirrors, id(root), self._unused)
        return self._mirrors[id(root)]

    def take(self, size: int, user: str, remedy: str) -> int:
        self.stream.wait()
        while self._unused:
            self.pool.give_back(self._unused.pop() // ALIGNMENT * ALIGNMENT)
        return self.pool.take(size, user, remedy)

    def give_back(self, address: int) -> None:
        """Any thread may call this, even from a finaliser."""
        self._unused.append(address)

    def locate(self, array: NDArray[Any], user: str) -> int:
        """The array's address on the card.

        cuBLAS may choose its method by alignment, so that must not follow the host's by chance.
        """
        root, mirror = root_of(array), self.mirror(array)
        if not mirror.address:
            skip = (address_of(root) - address_of(array) // 16 * 16) % ALIGNMENT
            mirror.address = self.take(skip + root.nbytes, mirror.name or user, FOR_MODELS) + skip
        return mirror.address + address_of(array) - address_of(root)

    def send(self, mirror: Mirror) -> None:
        if mirror.host_is_ahead and (root := mirror.root()) is not None:
            self.stream.upload(mirror.address, root)
        mirror.host_is_ahead = False

    def fetch(self, mirrors: Iterable[Mirror] | None = None) -> None:
        for mirror in list(self._mirrors.values() if mirrors is None else mirrors):
            if mirror.card_is_ahead and (root := mirror.root()) is not None:
                self.stream.wait()
                self.stream.download(root, mirror.address)
            mirror.card_is_ahead = False


def _drop(mirrors: dict[int, Mirror], key: int, unused: list[int]) -> None:
    if address := mirrors.pop(key).address:
        unused.append(address)


@dataclass(eq=False)
class CardBlock(Block):
    """Its side on the host takes no memory, unless the host reads it."""

    memory: Memory
    pointers: dict[Buffer, Window]
    """Where the queue finds each buffer's address on the card."""
    address: int = 0
    is_fresh: bool = False
    """Whether the card has yet to get the contents of a pinned block."""
    _release: Any = field(default=None, repr=False)

    @property
    def host_row_bytes(self) -> int:
        return self.row_bytes if self.buffers[0].pinned else 0

    def allocate(self, rows: int, rows_to_page_in: int) -> None:
        self.fetch()
        if self._release:
            self._release()
        self.address, self.is_fresh = 0, True
        super().allocate(rows, 0)
        widest = max(self.buffers, key=lambda buffer: buffer.row_bytes)
        user = f"layer '{widest.owner}', for {rows:,} rows,"
        self.address = self.memory.take(rows * self.row_bytes + 8, user, FOR_BATCHES)
        self._release = weakref.finalize(self, self.memory.give_back, self.address)
        for buffer in self.buffers:
            self.pointers[buffer][0] = self.address

    def _contents(self) -> NDArray[Any] | None:
        """What must be the same on both sides. There is no address after memory has run out."""
        return self.buffers[0].data if self.address and self.buffers[0].pinned else None

    def send(self) -> None:
        if self.is_fresh and (data := self._contents()) is not None:
            self.memory.stream.upload(self.address, data)
        self.is_fresh = False

    def fetch(self) -> None:
        if not self.is_fresh and (data := self._contents()) is not None:
            self.memory.stream.wait()
            self.memory.stream.download(data, self.address)
