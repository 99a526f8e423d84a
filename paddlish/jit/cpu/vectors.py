"""SIMD vectors as a Numba type, with arithmetic that broadcasts scalars to them."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_cast, models, register_model

from paddlish.jit import language
from paddlish.jit.cpu.lowering import INT, WORD, IRValue, Lowering, Type, call_named, lowers
from paddlish.jit.target import TRIPLE

SCALARS = (types.Number, types.Boolean)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Type, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"{dtype}x{count}")

    def unify(self, context: Any, other: Type) -> Type:
        """Let `total = 0.0` start a sum of vectors."""
        return self if isinstance(other, SCALARS) else None


@register_model(Vector)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, ty: Vector) -> None:
        element = manager.lookup(ty.dtype).get_value_type()
        super().__init__(manager, ty, ir.VectorType(element, ty.count))


def splat(builder: Any, value: IRValue, count: int) -> IRValue:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT, count)(None))


def suffix(ty: ir.Type) -> str:
    """How LLVM spells a type in the name of an intrinsic."""
    if isinstance(ty, ir.VectorType):
        return f"v{ty.count}{ty.element.intrinsic_name}"
    return str(ty.intrinsic_name)


def _broadcast(context: Any, builder: Any, source: Type, target: Vector, value: IRValue) -> IRValue:
    return splat(builder, context.cast(builder, value, source, target.dtype), target.count)


for _scalar in SCALARS:
    lower_cast(_scalar, Vector)(_broadcast)


def _element(ty: Type) -> Type:
    return ty.dtype if isinstance(ty, Vector) else ty


def _common_type(a: Type, b: Type) -> Vector | None:
    """The vector type that both operands take. A float never silently becomes an integer."""
    vector, other = (a, b) if isinstance(a, Vector) else (b, a)
    if not isinstance(vector, Vector):
        return None
    truncates = isinstance(other, types.Float) and not isinstance(vector.dtype, types.Float)
    return vector if other == vector or (isinstance(other, SCALARS) and not truncates) else None


def _binary(
    function: Any, emit: Callable[[Any, bool, IRValue, IRValue], IRValue], *, compares: bool = False
) -> None:
    @lowers(
        function, (Vector, Vector), *((Vector, s) for s in SCALARS), *((s, Vector) for s in SCALARS)
    )
    def lower_binary(a: Type, b: Type) -> Lowering:
        ty = _common_type(a, b)
        if ty is None:
            return None
        is_float = isinstance(ty.dtype, types.Float)
        return Vector(types.boolean, ty.count) if compares else ty, (
            lambda context, builder, x, y: emit(
                builder, is_float, context.cast(builder, x, a, ty), context.cast(builder, y, b, ty)
            )
        )


def _arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def emit(builder: Any, is_float: bool, x: IRValue, y: IRValue) -> IRValue:
        if is_float:
            return getattr(builder, on_floats)(x, y, flags=["contract"])
        return getattr(builder, on_integers)(x, y)

    _binary(getattr(operator, name), emit)
    _binary(getattr(operator, "i" + name.rstrip("_")), emit)


def _comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, is_float: bool, x: IRValue, y: IRValue) -> IRValue:
        if not is_float:
            return builder.icmp_signed(symbol, x, y)
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, x, y)

    _binary(getattr(operator, name), emit, compares=True)


_arithmetic("add", "fadd", "add")
_arithmetic("sub", "fsub", "sub")
_arithmetic("mul", "fmul", "mul")
_arithmetic("truediv", "fdiv", "")
_arithmetic("and_", "", "and_")
_arithmetic("or_", "", "or_")
_arithmetic("xor", "", "xor")
_arithmetic("rshift", "", "lshr")  # A logical shift, as only hashes use it.
for _name, _symbol in zip(
    ("lt", "le", "gt", "ge", "eq", "ne"), ("<", "<=", ">", ">=", "==", "!="), strict=True
):
    _comparison(_name, _symbol)


def _intrinsic(name: str) -> Callable[..., IRValue]:
    return lambda _, builder, x: call_named(builder, f"llvm.{name}.{suffix(x.type)}", x.type, x)


@lowers(operator.neg, (Vector,))
def lower_neg(x: Type) -> Lowering:
    if not isinstance(x, Vector):
        return None

    def emit(_: Any, builder: Any, value: IRValue) -> IRValue:
        if builder.module.triple == TRIPLE:
            # LLVM would move the sign into a clamp, which then is no longer a minimum or maximum.
            value = _intrinsic("arithmetic.fence")(None, builder, value)
        # NVIDIA's compiler reads a dialect of LLVM that has no `fneg`.
        return builder.fsub(value.type(-0.0), value)

    return x, emit


@lowers(abs, (Vector,))
def lower_abs(x: Type) -> Lowering:
    return (x, _intrinsic("fabs")) if isinstance(x, Vector) else None


@lowers(language.sqrt)
def lower_sqrt(x: Type) -> Lowering:
    return (x, _intrinsic("sqrt")) if isinstance(_element(x), types.Float) else None


@lowers(language.where)
def lower_where(condition: Type, yes: Type, no: Type) -> Lowering:
    if isinstance(yes, Vector) or isinstance(no, Vector):
        ty = _common_type(yes, no)
    elif isinstance(condition, Vector):
        return None  # Two scalars give no precision: `splat` one of them.
    else:
        ty = max(yes, no, key=lambda scalar: (isinstance(scalar, types.Float), scalar.bitwidth))
    if ty is None:
        return None
    return ty, lambda context, builder, test, x, y: builder.select(
        test, context.cast(builder, x, yes, ty), context.cast(builder, y, no, ty)
    )


@lowers(language.splat)
def lower_splat(number: Type, like: Type) -> Lowering:
    ty = types.int32 if isinstance(number, types.Integer) else _element(like)
    if isinstance(like, Vector):
        ty = Vector(ty, like.count)
    return ty, lambda context, builder, value, _: context.cast(builder, value, number, ty)


@lowers(language.cast_like)
def lower_cast_like(x: Type, like: Type) -> Lowering:
    source, target = _element(x), _element(like)
    ty = Vector(target, x.count) if isinstance(x, Vector) else target

    def emit(context: Any, builder: Any, value: IRValue, _: IRValue) -> IRValue:
        if not isinstance(x, Vector) or source == target:
            return context.cast(builder, value, x, ty)
        if isinstance(source, types.Integer):
            instruction = builder.sitofp
        elif isinstance(target, types.Integer):
            instruction = builder.fptosi
        else:
            instruction = builder.fpext if source.bitwidth < target.bitwidth else builder.fptrunc
        return instruction(value, context.get_value_type(ty))

    return ty, emit


def _reduction(function: Any, combine: Callable[[Any, IRValue, IRValue], IRValue]) -> None:
    """A horizontal reduction: combine the halves of a vector until one lane is left."""

    @lowers(function)
    def lower_reduction(x: Type) -> Lowering:
        def emit(_: Any, builder: Any, value: IRValue) -> IRValue:
            if not isinstance(x, Vector):
                return value
            while half := value.type.count // 2:
                halves = (shuffle(builder, value, value, range(at, at + half)) for at in (0, half))
                value = combine(builder, *halves)
            return builder.extract_element(value, INT(0))

        return _element(x), emit


def shuffle(builder: Any, a: IRValue, b: IRValue, indices: Any) -> IRValue:
    return builder.shuffle_vector(a, b, ir.VectorType(INT, len(indices))([INT(i) for i in indices]))


def _is_integer(value: IRValue) -> bool:
    return isinstance(value.type.element, ir.IntType)


def _maximum(builder: Any, a: IRValue, b: IRValue) -> IRValue:
    compare = builder.icmp_signed if _is_integer(a) else builder.fcmp_ordered
    return builder.select(compare(">", a, b), a, b)


_reduction(
    language.lane_sum, lambda builder, a, b: (builder.add if _is_integer(a) else builder.fadd)(a, b)
)
_reduction(language.lane_max, _maximum)
_reduction(language.lane_any, lambda builder, a, b: builder.or_(a, b))


@lowers(language.lane_bitmask)
def lower_lane_bitmask(condition: Type) -> Lowering:
    return types.int64, lambda _, builder, test: builder.zext(
        builder.bitcast(test, ir.IntType(condition.count)), WORD
    )


@lowers(language.popcount)
def lower_popcount(bits: Type) -> Lowering:
    return types.int64, lambda _, builder, word: builder.ctpop(word)


@lowers(language.count_trailing_zeros)
def lower_count_trailing_zeros(bits: Type) -> Lowering:
    return types.int64, lambda _, builder, word: builder.cttz(word, ir.IntType(1)(1))


class _FloatBits:
    """Arithmetic on the representation of floats, or of vectors of them."""

    def __init__(self, context: Any, ty: Type) -> None:
        width = _element(ty).bitwidth
        self.mantissa_bits, self.bias = (23, 127) if width == 32 else (52, 1023)
        self.floats = context.get_value_type(ty)
        self.integers = ir.IntType(width)
        if isinstance(ty, Vector):
            self.integers = ir.VectorType(self.integers, ty.count)
        # Adding this rounds the fraction away, and leaves the integer part in the lowest bits.
        self.rounding_constant = self.floats(1.5 * 2.0**self.mantissa_bits)


@lowers(language.rint)
def lower_rint(x: Type) -> Lowering:
    def emit(context: Any, builder: Any, value: IRValue) -> IRValue:
        rounding_constant = _FloatBits(context, x).rounding_constant
        return builder.fsub(
            builder.fadd(value, rounding_constant, flags=["contract"]), rounding_constant
        )

    return x, emit


@lowers(language.power_of_two)
def lower_power_of_two(n: Type) -> Lowering:
    def emit(context: Any, builder: Any, value: IRValue) -> IRValue:
        bits = _FloatBits(context, n)
        integer = builder.bitcast(builder.fadd(value, bits.rounding_constant), bits.integers)
        exponent = builder.add(integer, bits.integers(bits.bias))
        return builder.bitcast(
            builder.shl(exponent, bits.integers(bits.mantissa_bits)), bits.floats
        )

    return n, emit


@lowers(language.binary_exponent)
def lower_binary_exponent(x: Type) -> Lowering:
    def emit(context: Any, builder: Any, value: IRValue) -> IRValue:
        bits = _FloatBits(context, x)
        field = builder.lshr(
            builder.bitcast(value, bits.integers), bits.integers(bits.mantissa_bits)
        )
        return builder.sitofp(builder.sub(field, bits.integers(bits.bias)), bits.floats)

    return x, emit
