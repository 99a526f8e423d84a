"""CUDA intrinsics: the LLVM code of the kernel language's primitives on the GPU.

A thread's column is a vector of one lane, so it reuses the CPU's arithmetic. A warp synchronises
before and after every store, so its threads see memory just as the lanes of a SIMD vector do.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, make_attribute_wrapper, register_model

from paddlish.jit import language
from paddlish.jit.cpu.lanes import LanesLoopModel, LanesType
from paddlish.jit.cpu.lowering import (
    INT,
    WORD,
    IRValue,
    Lowering,
    Type,
    as_word,
    call_named,
    lowers,
)
from paddlish.jit.cpu.vectors import Vector, splat
from paddlish.jit.cpu.views import ViewFields, ViewModel
from paddlish.jit.cuda.retarget import AtSample, AtStep, slice_arguments, sync_threads

FULL_MASK = INT(-1)
_FROM_LANE, _BUTTERFLY = 0, 3


class DeviceView(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Type, ndim: int, group_size: int) -> None:
        self.dtype, self.ndim, self.group_size = dtype, ndim, group_size
        super().__init__(f"device{ndim}d({dtype}, {group_size})")


class GroupLoop(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, group_size: int) -> None:
        self.group_size = group_size
        super().__init__(f"group{group_size}", LanesType(1))


register_model(DeviceView)(ViewModel)
register_model(GroupLoop)(LanesLoopModel)
make_attribute_wrapper(DeviceView, "shape", "shape")


def special_register(builder: Any, register: str) -> IRValue:
    """Read a PTX special register, such as `tid.x`."""
    return builder.zext(call_named(builder, f"llvm.nvvm.read.ptx.sreg.{register}", INT), WORD)


def pointer_to(builder: Any, address: IRValue, element: ir.Type) -> IRValue:
    """A generic pointer. With global ones, NVVM 12.9 hangs on a kernel that swaps two arrays."""
    return builder.inttoptr(address, element.as_pointer())


def _sync_warp(builder: Any, group_size: int) -> None:
    if group_size > 1:
        call_named(builder, "llvm.nvvm.bar.warp.sync", ir.VoidType(), FULL_MASK)


def _indices(key: Type) -> list[Type]:
    return [types.unliteral(kind) for kind in key] if isinstance(key, types.BaseTuple) else [key]


def _item_type(view: Type, key: Type) -> Type:
    if not isinstance(view, DeviceView):
        return None
    indices = _indices(key)
    if isinstance(indices[-1], LanesType):
        return Vector(view.dtype, 1)
    ndim = view.ndim - sum(isinstance(kind, types.Integer) for kind in indices)
    return DeviceView(view.dtype, ndim, view.group_size) if ndim else view.dtype


def _select(
    context: Any, builder: Any, view: IRValue, key: IRValue, kind: Type
) -> tuple[ViewFields, IRValue]:
    """What `view[key]` covers, and whether this thread's column lies before the loop's end."""
    data, shape, stride = ViewFields.of(builder, view)
    keys = cgutils.unpack_tuple(builder, key) if isinstance(kind, types.BaseTuple) else [key]
    kept, is_inside = [], cgutils.true_bit
    for index, value, size, step in zip(
        _indices(kind), keys, shape, (stride, WORD(1)), strict=False
    ):
        if isinstance(index, types.SliceType):
            first, stop, _ = cgutils.unpack_tuple(builder, value)
            stop = builder.select(builder.icmp_signed("<", stop, size), stop, size)
            kept.append(builder.sub(stop, first))
        elif isinstance(index, LanesType):
            first, remaining = cgutils.unpack_tuple(builder, value)
            is_inside = builder.icmp_signed(">", remaining, WORD(0))
            # Masked lanes read the last column, since branch-free loads can overlap.
            last = builder.add(first, builder.sub(remaining, WORD(1)))
            first = builder.select(is_inside, first, last)
        else:
            first = as_word(context, builder, value, index)
        data = builder.gep(data, [builder.mul(first, step)])
    return ViewFields(data, kept + shape[len(keys) :], stride), is_inside


@lowers(operator.getitem, (DeviceView, types.Any))
def _getitem(view: Type, key: Type) -> Lowering:
    item = _item_type(view, key)

    def emit(context: Any, builder: Any, array: IRValue, index: IRValue) -> IRValue:
        found, is_inside = _select(context, builder, array, index, key)
        if isinstance(item, DeviceView):
            return found.view(builder)
        if not isinstance(item, Vector):
            return builder.load(found.data)
        zero = context.get_constant(view.dtype, 0)
        return splat(builder, builder.select(is_inside, builder.load(found.data), zero), 1)

    return None if item is None else (item, emit)


@lowers(operator.setitem, (DeviceView, types.Any, types.Any))
def _setitem(view: Type, key: Type, value: Type) -> Lowering:
    item = _item_type(view, key)

    def emit(context: Any, builder: Any, array: IRValue, index: IRValue, new: IRValue) -> None:
        found, is_inside = _select(context, builder, array, index, key)
        new = context.cast(builder, new, value, item)
        if isinstance(item, Vector):
            new = builder.extract_element(new, INT(0))
        _sync_warp(builder, view.group_size)
        with builder.if_then(is_inside):
            builder.store(new, found.data)
        _sync_warp(builder, view.group_size)

    return None if item is None or isinstance(item, DeviceView) else (types.none, emit)


@lowers(len, (DeviceView,))
def _len(view: Type) -> Lowering:
    if not isinstance(view, DeviceView):
        return None
    return types.int64, lambda _, builder, array: ViewFields.of(builder, array).shape[0]


@lower_builtin("iternext", GroupLoop)  # type: ignore[untyped-decorator]
def _next_iteration(context: Any, builder: Any, signature: Any, values: Any) -> IRValue:
    """All threads of a group run every iteration. The y axes of grid and block stride over them."""
    group_size = WORD(signature.args[0].group_size)
    cursor, stop = cgutils.unpack_tuple(builder, values[0])
    first = builder.load(cursor)
    step = builder.mul(
        builder.mul(special_register(builder, "nctaid.y"), special_register(builder, "ntid.y")),
        group_size,
    )
    builder.store(builder.add(first, step, flags=["nsw"]), cursor)
    column = builder.add(first, builder.urem(special_register(builder, "tid.x"), group_size))
    lanes = cgutils.make_anonymous_struct(builder, [column, builder.sub(stop, column)])
    return cgutils.make_anonymous_struct(builder, [lanes, builder.icmp_signed("<", first, stop)])


def primitive(rule: Callable[..., Lowering]) -> Callable[..., Any]:
    """Define an intrinsic: a function that exists only in compiled code."""

    def stub() -> None:
        pass

    lowers(stub)(rule)
    return stub


def _loop(group_size: int) -> Callable[..., Any]:
    def rule(count: Type, block: Type = None) -> Lowering:
        def emit(context: Any, builder: Any, stop: IRValue, *_: IRValue) -> IRValue:
            # One of the two is always 0.
            split = builder.add(
                special_register(builder, "ctaid.y"), special_register(builder, "tid.y")
            )
            first = builder.mul(split, WORD(group_size))
            members = (
                cgutils.alloca_once_value(builder, first),
                as_word(context, builder, stop, count),
            )
            return cgutils.make_anonymous_struct(builder, members)

        return GroupLoop(group_size), emit

    return primitive(rule)


def _shuffle(builder: Any, value: IRValue, mode: int, lane: int) -> IRValue:
    """A warp shuffle: the value of lane `lane` or, in butterfly mode, of this lane XOR `lane`."""
    if value.type == ir.IntType(1):
        return builder.trunc(_shuffle(builder, builder.zext(value, INT), mode, lane), value.type)
    if value.type in (WORD, ir.DoubleType()):
        bits = builder.bitcast(value, WORD)
        low, high = (
            builder.zext(_shuffle(builder, builder.trunc(half, INT), mode, lane), WORD)
            for half in (bits, builder.lshr(bits, WORD(32)))
        )
        return builder.bitcast(builder.or_(low, builder.shl(high, WORD(32))), value.type)
    arguments = FULL_MASK, INT(mode), builder.bitcast(value, INT), INT(lane), INT(31)
    pair = ir.LiteralStructType([INT, ir.IntType(1)])
    result = call_named(builder, "llvm.nvvm.shfl.sync.i32", pair, *arguments)
    return builder.bitcast(builder.extract_value(result, 0), value.type)


def _sum(builder: Any, a: IRValue, b: IRValue) -> IRValue:
    return builder.add(a, b) if isinstance(a.type, ir.IntType) else builder.fadd(a, b)


def _max(builder: Any, a: IRValue, b: IRValue) -> IRValue:
    compare = builder.icmp_signed if isinstance(a.type, ir.IntType) else builder.fcmp_ordered
    return builder.select(compare(">", a, b), a, b)


def _reduction(
    group_size: int, combine: Callable[[Any, IRValue, IRValue], IRValue]
) -> Callable[..., Any]:
    def rule(x: Type) -> Lowering:
        def emit(_: Any, builder: Any, vector: IRValue) -> IRValue:
            value, distance = builder.extract_element(vector, INT(0)), group_size
            while distance := distance // 2:
                value = combine(builder, value, _shuffle(builder, value, _BUTTERFLY, distance))
            # A NaN or an FMA can make the lanes disagree, and they must not diverge.
            return _shuffle(builder, value, _FROM_LANE, 0) if group_size > 1 else value

        return (x.dtype, emit) if isinstance(x, Vector) else (x, lambda _, builder, value: value)

    return primitive(rule)


def _libdevice(single: str, double: str) -> Callable[..., Any]:
    """A function of NVIDIA's libdevice, which has no vector forms."""

    def rule(x: Type) -> Lowering:
        dtype = x.dtype if isinstance(x, Vector) else x

        def emit(_: Any, builder: Any, value: IRValue) -> IRValue:
            if isinstance(x, Vector):
                value = builder.extract_element(value, INT(0))
            if isinstance(dtype, types.Integer):
                is_negative = builder.icmp_signed("<", value, value.type(0))
                value = builder.select(is_negative, builder.neg(value), value)
            else:
                name = single if dtype == types.float32 else double
                value = call_named(builder, name, value.type, value)
            return splat(builder, value, 1) if isinstance(x, Vector) else value

        return x, emit

    return primitive(rule)


def _as_matrix(flat: Type, rows: Type, columns: Type) -> Lowering:
    def emit(
        context: Any, builder: Any, array: IRValue, height: IRValue, width: IRValue
    ) -> IRValue:
        shape = [as_word(context, builder, height, rows), as_word(context, builder, width, columns)]
        return ViewFields(ViewFields.of(builder, array).data, shape, shape[1]).view(builder)

    return DeviceView(flat.dtype, 2, flat.group_size), emit


def _slice_arguments(arguments: Type, part: Type, row: Type, sample: Type) -> Lowering:
    marks = [getattr(kind, "instance_class", None) for kind in arguments]
    kinds = (
        x[0] if mark in (AtStep, AtSample) else x for x, mark in zip(arguments, marks, strict=True)
    )
    result = types.Tuple([part, *kinds])

    def emit(
        context: Any,
        builder: Any,
        packed: IRValue,
        first: IRValue,
        step: IRValue,
        sample_index: IRValue,
    ) -> IRValue:
        indices = {
            AtStep: as_word(context, builder, step, row),
            AtSample: as_word(context, builder, sample_index, sample),
        }
        values = [first]
        for value, mark in zip(cgutils.unpack_tuple(builder, packed), marks, strict=True):
            if mark in indices:
                matrix = ViewFields.of(builder, builder.extract_value(value, 0))
                shape = [WORD(1), matrix.shape[1]]
                value = ViewFields(matrix.row(builder, indices[mark]), shape, matrix.stride).view(
                    builder
                )
            values.append(value)
        return context.make_tuple(builder, result, values)

    return result, emit


def _sync_threads() -> Lowering:
    def emit(_: Any, builder: Any) -> None:
        call_named(builder, "llvm.nvvm.barrier0", ir.VoidType())

    return types.none, emit


def primitives(group_size: int) -> dict[Any, Any]:
    """The primitives whose GPU code differs from the CPU's."""
    return {
        language.lanes: _loop(group_size),
        language.blocks: _loop(group_size),
        language.lane_sum: _reduction(group_size, _sum),
        language.lane_max: _reduction(group_size, _max),
        language.lane_any: _reduction(group_size, lambda builder, a, b: builder.or_(a, b)),
        slice_arguments: primitive(_slice_arguments),
        sync_threads: primitive(_sync_threads),
        language.as_matrix: primitive(_as_matrix),
        language.sqrt: _libdevice("__nv_sqrtf", "__nv_sqrt"),
        abs: _libdevice("__nv_fabsf", "__nv_fabs"),
    }
