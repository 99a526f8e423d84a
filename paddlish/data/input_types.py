"""The twelve input types that a provider can declare, under all of their names."""

from numbers import Real

from paddlish.errors import DataError
from paddlish.graph.slots import DataType, InputType, SequenceType

_STEMS = ("dense_vector", "sparse_binary_vector", "sparse_vector", "integer_value")
_SUFFIXES = ("", "_sequence", "_sub_sequence")


def type_name(input_type: InputType) -> str:
    """The type as a provider spells it, such as `integer_value_sequence(100)`."""
    return f"{_STEMS[input_type.type]}{_SUFFIXES[input_type.seq_type]}({input_type.dim})"


def declare(dim: object, seq_type: int, data_type: int) -> InputType:
    """Build a type from a user's arguments. An integral float, as from `size / 2`, is valid."""
    if not isinstance(dim, Real) or dim % 1 != 0 or dim < 1:
        raise DataError(f"the dim of an input type must be a positive whole number, got {dim!r}")
    return InputType(int(float(dim)), SequenceType(seq_type), DataType(data_type))


def dense_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """Exactly `dim` numbers."""
    return declare(dim, seq_type, DataType.Dense)


def dense_vector_sequence(dim: int) -> InputType:
    """A list of dense vectors."""
    return dense_vector(dim, SequenceType.SEQUENCE)


def dense_vector_sub_sequence(dim: int) -> InputType:
    """A list of lists of dense vectors."""
    return dense_vector(dim, SequenceType.SUB_SEQUENCE)


def sparse_binary_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """The ids at which a vector of `dim` numbers is 1. Repeats add up."""
    return declare(dim, seq_type, DataType.SparseNonValue)


def sparse_binary_vector_sequence(dim: int) -> InputType:
    """A list of sparse binary vectors."""
    return sparse_binary_vector(dim, SequenceType.SEQUENCE)


def sparse_binary_vector_sub_sequence(dim: int) -> InputType:
    """A list of lists of sparse binary vectors."""
    return sparse_binary_vector(dim, SequenceType.SUB_SEQUENCE)


def sparse_vector(dim: int, seq_type: int = SequenceType.NO_SEQUENCE) -> InputType:
    """The `(id, number)` pairs of a vector of `dim` numbers. Repeats add up."""
    return declare(dim, seq_type, DataType.SparseValue)


def sparse_vector_sequence(dim: int) -> InputType:
    """A list of sparse vectors."""
    return sparse_vector(dim, SequenceType.SEQUENCE)


def sparse_vector_sub_sequence(dim: int) -> InputType:
    """A list of lists of sparse vectors."""
    return sparse_vector(dim, SequenceType.SUB_SEQUENCE)


def integer_value(
    dim: int | None = None,
    seq_type: int = SequenceType.NO_SEQUENCE,
    *,
    value_range: int | None = None,
) -> InputType:
    """One of `dim` ids, counted from 0. `value_range` is another name for `dim`."""
    if dim is not None and value_range is not None:
        raise DataError("give an input type either dim or value_range, not both")
    return declare(value_range if dim is None else dim, seq_type, DataType.Index)


def integer_value_sequence(dim: int | None = None, *, value_range: int | None = None) -> InputType:
    """A list of ids."""
    return integer_value(dim, SequenceType.SEQUENCE, value_range=value_range)


def integer_value_sub_sequence(
    dim: int | None = None, *, value_range: int | None = None
) -> InputType:
    """A list of lists of ids."""
    return integer_value(dim, SequenceType.SUB_SEQUENCE, value_range=value_range)


dense_slot = dense_vector
sparse_non_value_slot = sparse_binary_vector
sparse_value_slot = sparse_float_vector = sparse_vector
sparse_float_vector_sequence = sparse_vector_sequence
sparse_float_vector_sub_sequence = sparse_vector_sub_sequence
index_slot = integer_value
integer_sequence = integer_value_sequence
