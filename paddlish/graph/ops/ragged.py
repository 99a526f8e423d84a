"""The structure of ragged batches: indices, spans, unique ids and sparse rows."""

from dataclasses import dataclass

from paddlish.graph.ir import Op


@dataclass(frozen=True)
class IndexOp(Op):
    """Computes indices or spans with the function called `kernel` in `kernels.cpu.ragged`.

    A name of the form `module.kernel` is found in that module of `kernels.cpu`.

    The kernel takes the outputs, the inputs and `constants`. To reject a batch it returns the index
    of the sample at fault plus one, and `error_message` is shown.
    """

    kernel: str
    constants: tuple[int, ...] = ()
    error_message: str = ""
    differentiable = False
    is_index_op = True


@dataclass(frozen=True)
class Unique(Op):
    """*ids -> the unique ids, then the inverse indices of each input. -1 counts as an id."""

    limit: int
    hash_ordered: bool = False
    """Whether to order them by a hash of the id, so that a row keeps going to the same thread."""
    is_index_op = True


@dataclass(frozen=True)
class Sparse(Op):
    """ids, [weights] -> sparse rows. Graph builders unpack it again, so it never runs."""
