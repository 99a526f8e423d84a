"""What a program and an optimizer pass between them: parameter storage and gradients."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from paddlish.runtime.buffers import View
from paddlish.runtime.tape import Call, Tape


class ParameterStore(Protocol):
    """The storage of one parameter, as a program reads it."""

    @property
    def values(self) -> NDArray[Any]: ...

    @property
    def is_row_wise(self) -> bool:
        """Whether `values` may be out of date, so that rows must come from `read_rows`."""

    def read_rows(self, tape: Tape, out: View, ids: View) -> None: ...


class Gradient(NamedTuple):
    """A parameter's gradient, summed over the batch. It is contiguous."""

    values: View
    ids: View | None = None
    """If set, `values` has just these rows of a table. They are unique, and -1 is no row."""
    rows: View | None = None
    """Those rows as the forward pass read them."""
    zero_call: Call | None = None
    """The call that zeroes `values`, which an update may take off the tape and do itself."""
    terms: View | None = None
    """The rows that were summed into `values`, which are quicker to check for NaN."""
    branch: int | None = None
    """The branch of a fork that computed it, whose thread is the best to go on with it."""


def by_branch(gradients: Mapping[str, Gradient]) -> list[list[str]]:
    """The names of those gradients that come from a fork, for each of its branches."""
    numbers = sorted({x.branch for x in gradients.values() if x.branch is not None})
    return [[name for name, x in gradients.items() if x.branch == number] for number in numbers]
