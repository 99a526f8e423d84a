"""The native forms of the language's primitives on a card.

A thread's column is a vector of one lane, so its arithmetic is the CPU's own. The threads of a warp
meet before and after every store, and so see memory just as the lanes of a vector do.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, make_attribute_wrapper, register_model

from paddlish.jit import language
from paddlish.jit.cpu.intrinsic import INT, WORD, Code, Rule, Type, as_word, call_named, native
from paddlish.jit.cpu.lanes import LanesLoopModel, LanesType
from paddlish.jit.cpu.vectors import Vector, splat
from paddlish.jit.cpu.views import Fields, ViewModel
from paddlish.jit.cuda.retarget import AtSample, AtStep, meet_team, narrowed

EVERY_LANE = INT(-1)
_FROM_LANE, _BUTTERFLY = 0, 3


class CardView(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Type, ndim: int, group: int) -> None:
        self.dtype, self.ndim, self.group = dtype, ndim, group
        super().__init__(f"card{ndim}d({dtype}, {group})")


class GroupLoop(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, group: int) -> None:
        self.group = group
        super().__init__(f"group{group}", LanesType(1))


register_model(CardView)(ViewModel)
register_model(GroupLoop)(LanesLoopModel)
make_attribute_wrapper(CardView, "shape", "shape")


def special(builder: Any, register: str) -> Code:
    """One of the numbers that tell a thread where it is, such as `tid.x`."""
    return builder.zext(call_named(builder, f"llvm.nvvm.read.ptx.sreg.{register}", INT), WORD)


def pointer_to(builder: Any, address: Code, element: ir.Type) -> Code:
    """It is generic: told that it is global, NVVM 12.9 hangs on a kernel that swaps two arrays."""
    return builder.inttoptr(address, element.as_pointer())


def _meet(builder: Any, group: int) -> None:
    if group > 1:
        call_named(builder, "llvm.nvvm.bar.warp.sync", ir.VoidType(), EVERY_LANE)


def _indices(key: Type) -> list[Type]:
    return [types.unliteral(kind) for kind in key] if isinstance(key, types.BaseTuple) else [key]


def _item_type(view: Type, key: Type) -> Type:
    if not isinstance(view, CardView):
        return None
    indices = _indices(key)
    if isinstance(indices[-1], LanesType):
        return Vector(view.dtype, 1)
    ndim = view.ndim - sum(isinstance(kind, types.Integer) for kind in indices)
    return CardView(view.dtype, ndim, view.group) if ndim else view.dtype


def _select(context: Any, builder: Any, view: Code, key: Code, kind: Type) -> tuple[Fields, Code]:
    """What `view[key]` covers, and whether this thread's column lies before the loop's end."""
    data, shape, stride = Fields.of(builder, view)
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
            first, left = cgutils.unpack_tuple(builder, value)
            is_inside = builder.icmp_signed(">", left, WORD(0))
            # Others read the last column, since loads with no branch around them can overlap.
            last = builder.add(first, builder.sub(left, WORD(1)))
            first = builder.select(is_inside, first, last)
        else:
            first = as_word(context, builder, value, index)
        data = builder.gep(data, [builder.mul(first, step)])
    return Fields(data, kept + shape[len(keys) :], stride), is_inside


@native(operator.getitem, (CardView, types.Any))
def _(view: Type, key: Type) -> Rule:
    item = _item_type(view, key)

    def emit(context: Any, builder: Any, array: Code, index: Code) -> Code:
        found, is_inside = _select(context, builder, array, index, key)
        if isinstance(item, CardView):
            return found.view(builder)
        if not isinstance(item, Vector):
            return builder.load(found.data)
        zero = context.get_constant(view.dtype, 0)
        return splat(builder, builder.select(is_inside, builder.load(found.data), zero), 1)

    return None if item is None else (item, emit)


@native(operator.setitem, (CardView, types.Any, types.Any))
def _(view: Type, key: Type, value: Type) -> Rule:
    item = _item_type(view, key)

    def emit(context: Any, builder: Any, array: Code, index: Code, new: Code) -> None:
        found, is_inside = _select(context, builder, array, index, key)
        new = context.cast(builder, new, value, item)
        if isinstance(item, Vector):
            new = builder.extract_element(new, INT(0))
        _meet(builder, view.group)
        with builder.if_then(is_inside):
            builder.store(new, found.data)
        _meet(builder, view.group)

    return None if item is None or isinstance(item, CardView) else (types.none, emit)


@native(len, (CardView,))
def _(view: Type) -> Rule:
    if not isinstance(view, CardView):
        return None
    return types.int64, lambda _, builder, array: Fields.of(builder, array).shape[0]


@lower_builtin("iternext", GroupLoop)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Code:
    """Every thread of a group takes every step. The second axes deal out the steps."""
    group = WORD(signature.args[0].group)
    cursor, stop = cgutils.unpack_tuple(builder, values[0])
    first = builder.load(cursor)
    step = builder.mul(builder.mul(special(builder, "nctaid.y"), special(builder, "ntid.y")), group)
    builder.store(builder.add(first, step, flags=["nsw"]), cursor)
    mine = builder.add(first, builder.urem(special(builder, "tid.x"), group))
    lanes = cgutils.make_anonymous_struct(builder, [mine, builder.sub(stop, mine)])
    return cgutils.make_anonymous_struct(builder, [lanes, builder.icmp_signed("<", first, stop)])


def primitive(rule: Callable[..., Rule]) -> Callable[..., Any]:
    """A function that exists only in compiled code."""

    def stand_in() -> None:
        pass

    native(stand_in)(rule)
    return stand_in


def _loop(group: int) -> Callable[..., Any]:
    def rule(count: Type, block: Type = None) -> Rule:
        def emit(context: Any, builder: Any, stop: Code, *_: Code) -> Code:
            # One of the two is always 0.
            split = builder.add(special(builder, "ctaid.y"), special(builder, "tid.y"))
            first = builder.mul(split, WORD(group))
            members = (
                cgutils.alloca_once_value(builder, first),
                as_word(context, builder, stop, count),
            )
            return cgutils.make_anonymous_struct(builder, members)

        return GroupLoop(group), emit

    return primitive(rule)


def _shuffled(builder: Any, value: Code, mode: int, lane: int) -> Code:
    """The value of another lane: that one or, in a butterfly, the one that differs by its bits."""
    if value.type == ir.IntType(1):
        return builder.trunc(_shuffled(builder, builder.zext(value, INT), mode, lane), value.type)
    if value.type in (WORD, ir.DoubleType()):
        bits = builder.bitcast(value, WORD)
        low, high = (
            builder.zext(_shuffled(builder, builder.trunc(half, INT), mode, lane), WORD)
            for half in (bits, builder.lshr(bits, WORD(32)))
        )
        return builder.bitcast(builder.or_(low, builder.shl(high, WORD(32))), value.type)
    arguments = EVERY_LANE, INT(mode), builder.bitcast(value, INT), INT(lane), INT(31)
    pair = ir.LiteralStructType([INT, ir.IntType(1)])
    result = call_named(builder, "llvm.nvvm.shfl.sync.i32", pair, *arguments)
    return builder.bitcast(builder.extract_value(result, 0), value.type)


def _sum(builder: Any, a: Code, b: Code) -> Code:
    return builder.add(a, b) if isinstance(a.type, ir.IntType) else builder.fadd(a, b)


def _larger(builder: Any, a: Code, b: Code) -> Code:
    compare = builder.icmp_signed if isinstance(a.type, ir.IntType) else builder.fcmp_ordered
    return builder.select(compare(">", a, b), a, b)


def _reduction(group: int, combine: Callable[[Any, Code, Code], Code]) -> Callable[..., Any]:
    def rule(x: Type) -> Rule:
        def emit(_: Any, builder: Any, vector: Code) -> Code:
            value, distance = builder.extract_element(vector, INT(0)), group
            while distance := distance // 2:
                value = combine(builder, value, _shuffled(builder, value, _BUTTERFLY, distance))
            # A NaN or a fused multiply can leave the lanes at odds, and they must branch alike.
            return _shuffled(builder, value, _FROM_LANE, 0) if group > 1 else value

        return (x.dtype, emit) if isinstance(x, Vector) else (x, lambda _, builder, value: value)

    return primitive(rule)


def _of_library(single: str, double: str) -> Callable[..., Any]:
    """A function of NVIDIA's own library, which has no vector forms."""

    def rule(x: Type) -> Rule:
        dtype = x.dtype if isinstance(x, Vector) else x

        def emit(_: Any, builder: Any, value: Code) -> Code:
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


def _as_matrix(flat: Type, rows: Type, columns: Type) -> Rule:
    def emit(context: Any, builder: Any, array: Code, height: Code, width: Code) -> Code:
        shape = [as_word(context, builder, height, rows), as_word(context, builder, width, columns)]
        return Fields(Fields.of(builder, array).data, shape, shape[1]).view(builder)

    return CardView(flat.dtype, 2, flat.group), emit


def _narrowed(arguments: Type, part: Type, row: Type, sample: Type) -> Rule:
    marks = [getattr(kind, "instance_class", None) for kind in arguments]
    kinds = (
        x[0] if mark in (AtStep, AtSample) else x for x, mark in zip(arguments, marks, strict=True)
    )
    result = types.Tuple([part, *kinds])

    def emit(context: Any, builder: Any, given: Code, first: Code, step: Code, own: Code) -> Code:
        places = {
            AtStep: as_word(context, builder, step, row),
            AtSample: as_word(context, builder, own, sample),
        }
        values = [first]
        for value, mark in zip(cgutils.unpack_tuple(builder, given), marks, strict=True):
            if mark in places:
                whole = Fields.of(builder, builder.extract_value(value, 0))
                shape = [WORD(1), whole.shape[1]]
                value = Fields(whole.row(builder, places[mark]), shape, whole.stride).view(builder)
            values.append(value)
        return context.make_tuple(builder, result, values)

    return result, emit


def _meet_team() -> Rule:
    def emit(_: Any, builder: Any) -> None:
        call_named(builder, "llvm.nvvm.barrier0", ir.VoidType())

    return types.none, emit


def primitives(group: int) -> dict[Any, Any]:
    """Those that differ from the CPU's."""
    return {
        language.lanes: _loop(group),
        language.blocks: _loop(group),
        language.lane_sum: _reduction(group, _sum),
        language.lane_max: _reduction(group, _larger),
        language.any_lane: _reduction(group, lambda builder, a, b: builder.or_(a, b)),
        narrowed: primitive(_narrowed),
        meet_team: primitive(_meet_team),
        language.as_matrix: primitive(_as_matrix),
        language.sqrt: _of_library("__nv_sqrtf", "__nv_sqrt"),
        abs: _of_library("__nv_fabsf", "__nv_fabs"),
    }
