"""Loops over vector lanes, and the loads and stores that respect the end of a row."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl, lower_constant
from numba.extending import lower_builtin, models, register_model, typeof_impl

from paddlish.jit import language
from paddlish.jit.cpu.intrinsic import INT, WORD, Code, Rule, Type, as_word, call_named, native
from paddlish.jit.cpu.vectors import Vector, shuffle, splat, suffix
from paddlish.jit.target import HAS_FAST_MASKS, LANES

TAIL_STORE = "store_tail."


class BlockType(types.Dummy):  # type: ignore[misc]
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"block{size}")


class LanesType(types.Type):  # type: ignore[misc]
    """A first column, and how many columns the loop has left from there."""

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"lanes{size}")


class LanesLoop(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, size: int) -> None:
        super().__init__(f"loop{size}", LanesType(size))


register_model(BlockType)(models.OpaqueModel)
typeof_impl.register(language.Block)(lambda block, _: BlockType(block.size))
lower_constant(BlockType)(lambda context, *_: context.get_dummy_value())


@register_model(LanesType)
class LanesModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, [("first", types.int64), ("left", types.int64)])


@register_model(LanesLoop)
class LanesLoopModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: LanesLoop) -> None:
        members = [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64)]
        super().__init__(manager, kind, members)


def _loop(count: Type, size: int) -> Rule:
    def emit(context: Any, builder: Any, stop: Code, *_: Code) -> Code:
        cursor = cgutils.alloca_once_value(builder, WORD(0))
        return cgutils.make_anonymous_struct(
            builder, [cursor, as_word(context, builder, stop, count)]
        )

    return LanesLoop(size), emit


@native(language.lanes)
def _(count: Type) -> Rule:
    return _loop(count, LANES)


@native(language.blocks)
def _(count: Type, block: Type) -> Rule:
    return _loop(count, block.size)


def _advance(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    cursor, stop = cgutils.unpack_tuple(builder, values[0])
    first = builder.load(cursor)
    size = WORD(signature.args[0].yield_type.size)
    builder.store(builder.add(first, size, flags=["nsw"]), cursor)
    result.set_valid(builder.icmp_signed("<", first, stop))
    result.yield_(cgutils.make_anonymous_struct(builder, [first, builder.sub(stop, first)]))


lower_builtin("iternext", LanesLoop)(iternext_impl(RefType.UNTRACKED)(_advance))


@native(operator.add, (LanesType, types.Integer))
def _(j: Type, shift: Type) -> Rule:
    if not (isinstance(j, LanesType) and isinstance(shift, types.Integer)):
        return None

    def emit(context: Any, builder: Any, lanes: Code, by: Code) -> Code:
        first = builder.add(builder.extract_value(lanes, 0), as_word(context, builder, by, shift))
        return builder.insert_value(lanes, first, 0)

    return j, emit


def _counting(size: int) -> Code:
    return ir.VectorType(INT, size)([INT(i) for i in range(size)])


def _mask(builder: Any, left: Code, size: int) -> Code:
    return builder.icmp_signed("<", _counting(size), splat(builder, builder.trunc(left, INT), size))


@native(language.inside)
def _(j: Type) -> Rule:
    return Vector(types.boolean, j.size), (
        lambda _, builder, lanes: _mask(builder, builder.extract_value(lanes, 1), j.size)
    )


@native(language.column_numbers)
def _(j: Type) -> Rule:
    def emit(_: Any, builder: Any, lanes: Code) -> Code:
        first = builder.trunc(builder.extract_value(lanes, 0), INT)
        return builder.add(splat(builder, first, j.size), _counting(j.size))

    return Vector(types.int32, j.size), emit


def load_whole(builder: Any, pointer: Code, vector: ir.VectorType) -> Code:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)


def store_whole(builder: Any, pointer: Code, value: Code) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)


def load(builder: Any, pointer: Code, vector: ir.VectorType, left: Code) -> Code:
    """Masked moves are slow on many processors, so only the end of a row takes them."""
    result = cgutils.alloca_once(builder, vector)
    is_whole = builder.icmp_signed(">=", left, WORD(vector.count))
    with builder.if_else(is_whole, likely=True) as (whole, tail):
        with whole:
            builder.store(load_whole(builder, pointer, vector), result)
        with tail:
            name = f"llvm.masked.load.{suffix(vector)}.p0"
            address = builder.bitcast(pointer, vector.as_pointer())
            mask = _mask(builder, left, vector.count)
            builder.store(
                call_named(builder, name, vector, address, INT(4), mask, vector(None)), result
            )
    return builder.load(result)


def store(builder: Any, pointer: Code, value: Code, left: Code) -> None:
    """Store the first `left` lanes, of which there is at least one."""
    vector = value.type
    is_whole = builder.icmp_signed(">=", left, WORD(vector.count))
    with builder.if_else(is_whole, likely=True) as (whole, tail):
        with whole:
            store_whole(builder, pointer, value)
        with tail:
            builder.call(_tail_store(builder.module, pointer.type, vector), [pointer, value, left])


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
    address, value, left = function.args
    if HAS_FAST_MASKS:
        arguments = (
            builder.bitcast(address, vector.as_pointer()),
            INT(4),
            _mask(builder, left, vector.count),
        )
        call_named(
            builder, f"llvm.masked.store.{suffix(vector)}.p0", ir.VoidType(), value, *arguments
        )
    # Otherwise a half, a quarter and so on, by the bits of the count. Rows are alike, so these
    # branches are predicted.
    while not HAS_FAST_MASKS and (half := value.type.count // 2):
        low, high = (shuffle(builder, value, value, range(at, at + half)) for at in (0, half))
        taken = builder.and_(left, WORD(half))
        is_taken = builder.icmp_signed("!=", taken, WORD(0))
        with builder.if_then(is_taken):
            store_whole(builder, address, low)
        address, value = builder.gep(address, [taken]), builder.select(is_taken, high, low)
    builder.ret_void()
    return function
