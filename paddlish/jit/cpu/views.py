"""Strided array views as a Numba type: a pointer, a shape and a row stride, and nothing else.

Numba's own arrays count references and wrap negative indices, which costs compile time and speed.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_cast, make_attribute_wrapper, models, register_model

from paddlish.jit import language
from paddlish.jit.cpu import lanes
from paddlish.jit.cpu.lanes import LanesType
from paddlish.jit.cpu.lowering import (
    INT,
    WORD,
    IRValue,
    Lowering,
    Type,
    as_word,
    call_named,
    check_access,
    lowers,
)
from paddlish.jit.cpu.vectors import Vector
from paddlish.jit.declarations import member_accesses
from paddlish.jit.language import Access
from paddlish.jit.target import CHECKS_BOUNDS


class ViewType(types.Type):  # type: ignore[misc]
    def __init__(
        self, dtype: Type, ndim: int, stride: int | None = None, access: Access = Access.WRITE
    ) -> None:
        self.dtype = dtype
        self.ndim = ndim
        self.stride = stride if ndim == 2 else None
        self.access = access
        super().__init__(f"view{ndim}d({dtype}, {self.stride}, {access.name})")

    def unify(self, context: Any, other: Type) -> Type:
        """A variable that holds either of two arrays allows what both allow."""
        if not isinstance(other, ViewType):
            return None
        common = restricted(self, other.access)
        return common if common == restricted(other, self.access) else None


def restricted(ty: Type, access: Access) -> Type:
    """The type of a value whose arrays allow no more than `access`."""
    if isinstance(ty, ViewType):
        return ViewType(ty.dtype, ty.ndim, ty.stride, min(ty.access, access))
    if not isinstance(ty, types.BaseTuple):
        return ty
    cls = getattr(ty, "instance_class", tuple)
    members = list(map(restricted, ty, member_accesses(cls, len(ty), access)))
    return ty if members == list(ty) else types.BaseTuple.from_types(members, cls)


@lower_cast(ViewType, ViewType)  # type: ignore[untyped-decorator]
def _restrict(context: Any, builder: Any, given: Type, wanted: Type, view: IRValue) -> IRValue:
    return view


@register_model(ViewType)
class ViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, ty: ViewType) -> None:
        shape = types.UniTuple(types.int64, ty.ndim)
        members = [("data", types.CPointer(ty.dtype)), ("shape", shape), ("stride", types.int64)]
        super().__init__(manager, ty, members)


make_attribute_wrapper(ViewType, "shape", "shape")


class ViewFields(NamedTuple):
    """The members of a view, as LLVM values."""

    data: IRValue
    shape: list[IRValue]
    stride: IRValue
    """From one item of the first axis to the next, in elements."""

    @staticmethod
    def of(builder: Any, view: IRValue) -> "ViewFields":
        data, shape, stride = cgutils.unpack_tuple(builder, view)
        shape = cgutils.unpack_tuple(builder, shape)
        return ViewFields(data, shape, stride if len(shape) == 2 else WORD(1))

    def view(self, builder: Any) -> IRValue:
        shape = cgutils.pack_array(builder, self.shape)
        return cgutils.make_anonymous_struct(builder, [self.data, shape, self.stride])

    def row(self, builder: Any, index: IRValue) -> IRValue:
        return builder.gep(self.data, [builder.mul(index, self.stride)], inbounds=True)


def _indices(key: Type) -> list[Type]:
    return [types.unliteral(ty) for ty in key] if isinstance(key, types.BaseTuple) else [key]


def _item_type(view: Type, key: Type) -> Type:
    if not isinstance(view, ViewType) or len(indices := _indices(key)) > view.ndim:
        return None
    indices += [types.slice2_type] * (view.ndim - len(indices))
    is_slice = [ty == types.slice2_type for ty in indices]
    if isinstance(indices[-1], LanesType):
        return None if any(is_slice) else Vector(view.dtype, indices[-1].size)
    if not all(isinstance(ty, types.Integer) or ty == types.slice2_type for ty in indices):
        return None
    if is_slice == [True, False]:
        return None  # A column is not contiguous.
    ndim = sum(is_slice)
    return ViewType(view.dtype, ndim, view.stride, view.access) if ndim else view.dtype


def signed_min(builder: Any, a: IRValue, b: IRValue) -> IRValue:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def _select(
    context: Any, builder: Any, array: IRValue, view: Type, key: IRValue, key_type: Type
) -> tuple[ViewFields, IRValue]:
    """What `array[key]` covers and, if the key ends in lanes, how many columns remain."""
    data, shape, stride = ViewFields.of(builder, array)
    stride = stride if view.stride is None else WORD(view.stride)
    keys = cgutils.unpack_tuple(builder, key) if isinstance(key_type, types.BaseTuple) else [key]
    kept, remaining = [], None
    for index, value, size, step in zip(
        _indices(key_type), keys, shape, (stride, WORD(1)), strict=False
    ):
        if isinstance(index, types.SliceType):
            first, stop, _ = cgutils.unpack_tuple(builder, value)
            kept.append(builder.sub(signed_min(builder, stop, size), first))
        elif isinstance(index, LanesType):
            first, remaining = cgutils.unpack_tuple(builder, value)
            end = builder.add(first, signed_min(builder, remaining, WORD(index.size)))
            _check_bounds(context, builder, builder.sub(end, WORD(1)), size)
        else:
            first = as_word(context, builder, value, index)
            _check_bounds(context, builder, first, size)
        data = builder.gep(data, [builder.mul(first, step)])
    return ViewFields(data, kept + shape[len(keys) :], stride), remaining


def _check_bounds(context: Any, builder: Any, index: IRValue, size: IRValue) -> None:
    if CHECKS_BOUNDS:
        cgutils.do_boundscheck(context, builder, index, size)


@lowers(operator.getitem, (ViewType, types.Any))
def lower_getitem(view: Type, key: Type) -> Lowering:
    item = _item_type(view, key)

    def emit(context: Any, builder: Any, array: IRValue, index: IRValue) -> IRValue:
        selected, remaining = _select(context, builder, array, view, index, key)
        if isinstance(item, ViewType):
            return selected.view(builder)
        check_access(view, Access.READ)
        if isinstance(item, Vector):
            return lanes.load(builder, selected.data, context.get_value_type(item), remaining)
        return builder.load(selected.data)

    return None if item is None else (item, emit)


@lowers(operator.setitem, (ViewType, types.Any, types.Any))
def lower_setitem(view: Type, key: Type, value: Type) -> Lowering:
    item = _item_type(view, key)

    def emit(context: Any, builder: Any, array: IRValue, index: IRValue, new: IRValue) -> None:
        check_access(view, Access.WRITE)
        selected, remaining = _select(context, builder, array, view, index, key)
        new = context.cast(builder, new, value, item)
        if isinstance(item, Vector):
            lanes.store(builder, selected.data, new, remaining)
        else:
            builder.store(new, selected.data)

    return None if item is None or isinstance(item, ViewType) else (types.none, emit)


@lowers(len, (ViewType,))
def lower_len(view: Type) -> Lowering:
    if not isinstance(view, ViewType):
        return None
    return types.int64, lambda _, builder, array: ViewFields.of(builder, array).shape[0]


@lowers(language.as_matrix)
def lower_as_matrix(flat: Type, rows: Type, columns: Type) -> Lowering:
    def emit(
        context: Any, builder: Any, array: IRValue, height: IRValue, width: IRValue
    ) -> IRValue:
        shape = [as_word(context, builder, height, rows), as_word(context, builder, width, columns)]
        return ViewFields(ViewFields.of(builder, array).data, shape, shape[1]).view(builder)

    return ViewType(flat.dtype, 2, access=flat.access), emit


def prefetch_line(builder: Any, pointer: IRValue) -> None:
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    call_named(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT(0), INT(3), INT(1))


@lowers(language.prefetch)
def lower_prefetch(row: Type) -> Lowering:
    def emit(_: Any, builder: Any, array: IRValue) -> None:
        data, (count,), _ = ViewFields.of(builder, array)
        line = WORD(512 // row.dtype.bitwidth)
        with cgutils.for_range_slice(builder, WORD(0), count, line) as (index, _):
            prefetch_line(builder, builder.gep(data, [index]))

    return types.none, emit


def read_argument(
    context: Any,
    builder: Any,
    ty: Type,
    words: Iterator[IRValue],
    read_array: Callable[..., ViewFields],
) -> IRValue:
    """Unpack the next argument. `read_array(context, builder, ty, words)` reads a matrix."""
    if isinstance(ty, types.BaseTuple):
        members = [read_argument(context, builder, member, words, read_array) for member in ty]
        return context.make_tuple(builder, ty, members)
    if hasattr(ty, "ndim"):
        data, shape, stride = read_array(context, builder, ty, words)
        return ViewFields(data, shape if ty.ndim == 2 else [builder.mul(*shape)], stride).view(
            builder
        )
    if ty == types.float64:
        return builder.bitcast(next(words), ir.DoubleType())
    if ty == types.boolean:
        return builder.icmp_signed("!=", next(words), WORD(0))
    return next(words) if ty == types.int64 else context.get_dummy_value()
