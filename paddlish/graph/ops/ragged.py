"""The structure of ragged batches: indices, spans, unique ids and sparse rows."""

from dataclasses import dataclass

from paddlish.graph.ir import Op, OptionalInput, RequiredInput, VariadicInput
from paddlish.jit.language import Kernel


@dataclass(frozen=True)
class IndexOp(Op):
    """Computes indices or spans with a kernel, such as those of `kernels.cpu.ragged`.

    The kernel takes the outputs, `arguments` and `constants`. To reject a batch it returns the
    index of the sample at fault plus one, and `error_message` is shown.
    """

    arguments = VariadicInput()

    kernel: Kernel
    constants: tuple[int, ...] = ()
    error_message: str = ""
    differentiable = False
    is_index_op = True


@dataclass(frozen=True)
class Unique(Op):
    """The unique ids, then the inverse indices of each input. -1 counts as an id."""

    ids = VariadicInput()

    limit: int
    hash_ordered: bool = False
    """Whether to order them by a hash of the id, so that a row keeps going to the same thread."""
    is_index_op = True


@dataclass(frozen=True)
class Sparse(Op):
    """Sparse rows. Graph builders unpack it again, so it never runs."""

    ids = RequiredInput()
    weights = OptionalInput()
