"""Two-way split-K reductions: each thread sums the terms in its own cache, and only sums move.

The split is the same at any thread count, and so are the results. A GPU does not split.
"""

from typing import Any

from paddlish.engine.emitter import Emitter
from paddlish.graph.ir import Rows
from paddlish.jit.language import Kernel
from paddlish.kernels.cpu import elementwise
from paddlish.runtime.buffers import View
from paddlish.runtime.tape import WORK_PER_ELEMENT


def call_split_k(
    emit: Emitter, kernel: Kernel, y: View, partial: View, *operands: Any, **options: Any
) -> None:
    """Call a kernel that leaves its result in y + partial."""
    emit.call(kernel, y, partial, *operands, **options)
    emit.call(elementwise.copy, y, partial, True, work=4 * WORK_PER_ELEMENT * y.width)


def sum_columns(emit: Emitter, y: View, add: bool, x: View) -> None:
    """y[0] (+)= the sum of the rows of x."""
    if emit.options.gpu:
        emit.call(elementwise.column_sums, y, add, x, rows=x)
    else:
        partial = emit.scratch(Rows(count=1), y.width)
        call_split_k(emit, elementwise.column_sums_split_k, y, partial, add, x, rows=x)
