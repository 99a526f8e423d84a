"""What an evaluator expands into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from paddlish.graph.ir import Value


@dataclass(frozen=True, eq=False)
class Measure:
    """A tally that grows with each batch, and how the log shows it.

    Give `total` if sums will do, as they cost no Python. Otherwise give `watch`.
    """

    report: Callable[[Any], str]
    """From the tally to `name=value`. The tally is None if `watch` never returned one."""
    total: Sequence[Value] = ()
    """The tally is a float64 array: the sums of the columns of these, one value after another."""
    watched: Sequence[Value] = ()
    watch: Callable[..., Any] | None = None
    """Takes an array for each of `watched`, valid during the call. Results are joined by `+`."""
    gradients: bool = False
    """Whether `watch` sees gradients in place of values."""
    rebuild: Callable[..., Any] | None = None
    """For a tally that is no array: makes it again from the arrays that its `table()` gave."""
