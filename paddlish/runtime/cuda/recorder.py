"""Launch configurations, and the tape on which an override records its launches."""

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
"""The elements of a flat array that one warp takes."""
UNLIMITED = 2**31


@dataclass(frozen=True)
class LaunchConfig:
    """There are `parts_per_row` parts for each of `rows`, up to what fills the GPU."""

    rows: Window = field(default_factory=lambda: words(0, 1))
    parts_per_row: float = 1
    columns: int = 0
    """The width of the `lanes` loops, if columns are independent: warps can then split a part."""
    single_thread: bool = False
    """Whether a part is one thread, even in a kernel with lanes."""
    cooperative: bool = False
    """Whether a part is an entire thread block."""
    max_parts: int = UNLIMITED

    @staticmethod
    def of(call: Call) -> "LaunchConfig":
        """The default, which is correct for any kernel."""
        if call.rows is None:
            return LaunchConfig()
        return LaunchConfig(
            call.rows.window, call.rows.width / FLAT_PART if call.rows.ndim == 1 else 1
        )

    @staticmethod
    def by_columns(view: View) -> "LaunchConfig":
        return LaunchConfig(view.window, columns=view.width)

    @staticmethod
    def by_elements(view: View) -> "LaunchConfig":
        return LaunchConfig(view.window, view.width)


class Recorder(Tape):
    """A tape on which `call` records a host call, and `launch` a device launch."""

    def __init__(self) -> None:
        super().__init__()
        self.launch_configs: dict[Call, LaunchConfig] = {}
        self.copies: set[Call] = set()
        """The copies that can be dropped if their `overwrite` pair ends up sharing memory."""
        self.original: Call
        """The call that is being overridden."""

    def launch(self, config: LaunchConfig, kernel: Kernel, *arguments: Any, **options: Any) -> Call:
        self.call(kernel, *arguments, **options)
        call: Any = self.code[-1]
        self.launch_configs[call] = config
        return call  # type: ignore[no-any-return]

    def launch_original(self, config: LaunchConfig) -> None:
        self.code.append(self.original)
        self.launch_configs[self.original] = config

    def copy(self, y: View, x: View, **options: Any) -> Call:
        return self.launch(LaunchConfig.by_columns(y), elementwise.copy, y, x, False, **options)

    def scratch(self, extent: Extent, width: int, dtype: DTypeLike = np.int32) -> View:
        return Buffer(extent, width, np.dtype(dtype), self.owner).view()

    def extent_of(self, window: Window) -> Extent:
        """A new extent with as many rows as `window` has at this point of the tape."""
        extent = Extent()
        self.resize(extent, control_flow.add_height, window, False)
        return extent
