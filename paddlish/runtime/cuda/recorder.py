"""How a launch is cut into parts, and what a twin uses to record launches in place of a call."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from paddlish.jit.language import Kernel
from paddlish.kernels.cpu import elementwise
from paddlish.runtime import control_flow
from paddlish.runtime.buffers import Buffer, Extent, View, Window, words
from paddlish.runtime.tape import Call, Tape

FLAT_PART = 64
"""The numbers of a flat array that one warp takes."""
UNLIMITED = 2**31


@dataclass(frozen=True)
class Walk:
    """There is a part for each of `rows`, times `per_row`, up to what fills the card."""

    rows: Window = field(default_factory=lambda: words(0, 1))
    per_row: float = 1
    columns: int = 0
    """The width of the `lanes` loops, if no column depends on another: warps can share a part."""
    alone: bool = False
    """Whether a part is one thread, even in a kernel with lanes."""
    team: bool = False
    """Whether a part is a whole block of warps."""
    most: int = UNLIMITED

    @staticmethod
    def of(call: Call) -> "Walk":
        """One that suits any kernel."""
        if call.rows is None:
            return Walk()
        return Walk(call.rows.window, call.rows.width / FLAT_PART if call.rows.ndim == 1 else 1)

    @staticmethod
    def by_columns(view: View) -> "Walk":
        return Walk(view.window, columns=view.width)

    @staticmethod
    def by_numbers(view: View) -> "Walk":
        return Walk(view.window, view.width)


class Recorder(Tape):
    """A tape on which `call` is for the host, and `launch` for the card."""

    def __init__(self) -> None:
        super().__init__()
        self.walks: dict[Call, Walk] = {}
        self.copies: set[Call] = set()
        """Those with nothing to do if their `overwrite` turns out to be one memory."""
        self.original: Call
        """The call that a twin is standing in for."""

    def launch(self, walk: Walk, kernel: Kernel, *arguments: Any, **options: Any) -> Call:
        self.call(kernel, *arguments, **options)
        call: Any = self.code[-1]
        self.walks[call] = walk
        return call  # type: ignore[no-any-return]

    def launch_original(self, walk: Walk) -> None:
        self.code.append(self.original)
        self.walks[self.original] = walk

    def copy(self, y: View, x: View, **options: Any) -> Call:
        return self.launch(Walk.by_columns(y), elementwise.copy, y, x, False, **options)

    def scratch(self, extent: Extent, width: int, dtype: DTypeLike = np.int32) -> View:
        return Buffer(extent, width, np.dtype(dtype), self.owner).view()

    def extent_of(self, window: Window) -> Extent:
        """A new extent that is as high as a window is at this point of the tape."""
        extent = Extent()
        self.resize(extent, control_flow.add_height, window, False)
        return extent
