"""Lowering of loops over SIMD lanes, with masked loads and stores for the tail of a row."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl, lower_constant
from numba.extending import lower_builtin, models, register_model, typeof_impl

from paddlish.jit import language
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
from paddlish.jit.cpu.vectors import Vector, shuffle, splat, suffix
from paddlish.jit.target import HAS_FAST_MASKS, LANES

TAIL_STORE = "store_tail."


class BlockSizeType(types.Dummy):  # type: ignore[misc]
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"block{size}")


class LanesType(types.Type):  # type: ignore[misc]
    """A first column, and how many columns of the loop remain from there."""

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"lanes{size}")


class LanesLoop(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, size: int) -> None:
        super().__init__(f"loop{size}", LanesType(size))


register_model(BlockSizeType)(models.OpaqueModel)
typeof_impl.register(language.BlockSize)(lambda block, _: BlockSizeType(block.size))
lower_constant(BlockSizeType)(lambda context, *_: context.get_dummy_value())


@register_model(LanesType)
class LanesModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, ty: LanesType) -> None:
        super().__init__(manager, ty, [("first", types.int64), ("remaining", types.int64)])


@register_model(LanesLoop)
class LanesLoopModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, ty: LanesLoop) -> None:
        members = [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64)]
        super().__init__(manager, ty, members)


def _loop(count: Type, size: int) -> Lowering:
    def emit(context: Any, builder: Any, stop: IRValue, *_: IRValue) -> IRValue:
        cursor = cgutils.alloca_once_value(builder, WORD(0))
        return cgutils.make_anonymous_struct(
            builder, [cursor, as_word(context, builder, stop, count)]
        )

    return LanesLoop(size), emit


@lowers(language.lanes)
def lower_lanes(count: Type) -> Lowering:
    return _loop(count, LANES)


@lowers(language.blocks)
def lower_blocks(count: Type, block: Type) -> Lowering:
    return _loop(count, block.size)


def _iternext(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    cursor, stop = cgutils.unpack_tuple(builder, values[0])
    first = builder.load(cursor)
    size = WORD(signature.args[0].yield_type.size)
    builder.store(builder.add(first, size, flags=["nsw"]), cursor)
    result.set_valid(builder.icmp_signed("<", first, stop))
    result.yield_(cgutils.make_anonymous_struct(builder, [first, builder.sub(stop, first)]))


lower_builtin("iternext", LanesLoop)(iternext_impl(RefType.UNTRACKED)(_iternext))


@lowers(operator.add, (LanesType, types.Integer))
def lower_lanes_add(j: Type, shift: Type) -> Lowering:
    if not (isinstance(j, LanesType) and isinstance(shift, types.Integer)):
        return None

    def emit(context: Any, builder: Any, lanes: IRValue, by: IRValue) -> IRValue:
        first = builder.add(builder.extract_value(lanes, 0), as_word(context, builder, by, shift))
        return builder.insert_value(lanes, first, 0)

    return j, emit


def _iota(size: int) -> IRValue:
    return ir.VectorType(INT, size)([INT(i) for i in range(size)])


def _mask(builder: Any, remaining: IRValue, size: int) -> IRValue:
    return builder.icmp_signed(
        "<", _iota(size), splat(builder, builder.trunc(remaining, INT), size)
    )


@lowers(language.lane_mask)
def lower_lane_mask(j: Type) -> Lowering:
    return Vector(types.boolean, j.size), (
        lambda _, builder, lanes: _mask(builder, builder.extract_value(lanes, 1), j.size)
    )


@lowers(language.lane_indices)
def lower_lane_indices(j: Type) -> Lowering:
    def emit(_: Any, builder: Any, lanes: IRValue) -> IRValue:
        first = builder.trunc(builder.extract_value(lanes, 0), INT)
        return builder.add(splat(builder, first, j.size), _iota(j.size))

    return Vector(types.int32, j.size), emit


def load_full(builder: Any, pointer: IRValue, vector: ir.VectorType) -> IRValue:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)


def store_full(builder: Any, pointer: IRValue, value: IRValue) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)


def load(builder: Any, pointer: IRValue, vector: ir.VectorType, remaining: IRValue) -> IRValue:
    """Masked moves are slow on many processors, so only the tail of a row uses them."""
    result = cgutils.alloca_once(builder, vector)
    is_full = builder.icmp_signed(">=", remaining, WORD(vector.count))
    with builder.if_else(is_full, likely=True) as (full, tail):
        with full:
            builder.store(load_full(builder, pointer, vector), result)
        with tail:
            name = f"llvm.masked.load.{suffix(vector)}.p0"
            address = builder.bitcast(pointer, vector.as_pointer())
            mask = _mask(builder, remaining, vector.count)
            builder.store(
                call_named(builder, name, vector, address, INT(4), mask, vector(None)), result
            )
    return builder.load(result)


def store(builder: Any, pointer: IRValue, value: IRValue, remaining: IRValue) -> None:
    """Store the first `remaining` lanes, of which there is at least one."""
    vector = value.type
    is_full = builder.icmp_signed(">=", remaining, WORD(vector.count))
    with builder.if_else(is_full, likely=True) as (full, tail):
        with full:
            store_full(builder, pointer, value)
        with tail:
            builder.call(
                _tail_store(builder.module, pointer.type, vector), [pointer, value, remaining]
            )


def _tail_store(module: ir.Module, pointer: ir.Type, vector: ir.VectorType) -> ir.Function:
    """A function that stores the first lanes of a vector, made once for each module."""
    prototype = ir.FunctionType(ir.VoidType(), [pointer, vector, WORD])
    function = cgutils.get_or_insert_function(module, prototype, TAIL_STORE + suffix(vector))
    if not function.is_declaration:
        return function
    function.linkage = "weak"  # So it is not inlined until the back end chooses.
    function.attributes.add("argmemonly")
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    address, value, remaining = function.args
    if HAS_FAST_MASKS:
        arguments = (
            builder.bitcast(address, vector.as_pointer()),
            INT(4),
            _mask(builder, remaining, vector.count),
        )
        call_named(
            builder, f"llvm.masked.store.{suffix(vector)}.p0", ir.VoidType(), value, *arguments
        )
    # Otherwise store a half, a quarter and so on, by the bits of the count. All rows have the same
    # tail, so these branches are well predicted.
    while not HAS_FAST_MASKS and (half := value.type.count // 2):
        low, high = (shuffle(builder, value, value, range(at, at + half)) for at in (0, half))
        taken = builder.and_(remaining, WORD(half))
        is_taken = builder.icmp_signed("!=", taken, WORD(0))
        with builder.if_then(is_taken):
            store_full(builder, address, low)
        address, value = builder.gep(address, [taken]), builder.select(is_taken, high, low)
    builder.ret_void()
    return function
