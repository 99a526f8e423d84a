"""SIMD vectors as a Numba type, with arithmetic that mixes them with numbers."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_cast, models, register_model

from paddlish.jit import language
from paddlish.jit.cpu.intrinsic import INT, WORD, Code, Rule, Type, call_named, native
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
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def splat(builder: Any, value: Code, count: int) -> Code:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT, count)(None))


def suffix(kind: ir.Type) -> str:
    """How LLVM spells a type in the name of an intrinsic."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)


def _broadcast(context: Any, builder: Any, source: Type, target: Vector, value: Code) -> Code:
    return splat(builder, context.cast(builder, value, source, target.dtype), target.count)


for _scalar in SCALARS:
    lower_cast(_scalar, Vector)(_broadcast)


def _element(kind: Type) -> Type:
    return kind.dtype if isinstance(kind, Vector) else kind


def _common(a: Type, b: Type) -> Vector | None:
    """The vector type that both sides take. A float never silently becomes an integer."""
    vector, other = (a, b) if isinstance(a, Vector) else (b, a)
    if not isinstance(vector, Vector):
        return None
    truncates = isinstance(other, types.Float) and not isinstance(vector.dtype, types.Float)
    return vector if other == vector or (isinstance(other, SCALARS) and not truncates) else None


def _binary(
    function: Any, emit: Callable[[Any, bool, Code, Code], Code], *, compares: bool = False
) -> None:
    @native(
        function, (Vector, Vector), *((Vector, s) for s in SCALARS), *((s, Vector) for s in SCALARS)
    )
    def _(a: Type, b: Type) -> Rule:
        kind = _common(a, b)
        if kind is None:
            return None
        is_float = isinstance(kind.dtype, types.Float)
        return Vector(types.boolean, kind.count) if compares else kind, (
            lambda context, builder, x, y: emit(
                builder,
                is_float,
                context.cast(builder, x, a, kind),
                context.cast(builder, y, b, kind),
            )
        )


def _arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def emit(builder: Any, is_float: bool, x: Code, y: Code) -> Code:
        if is_float:
            return getattr(builder, on_floats)(x, y, flags=["contract"])
        return getattr(builder, on_integers)(x, y)

    _binary(getattr(operator, name), emit)
    _binary(getattr(operator, "i" + name.rstrip("_")), emit)


def _comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, is_float: bool, x: Code, y: Code) -> Code:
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
_arithmetic("rshift", "", "lshr")  # Zeros come in from the left: the users are hashes.
for _name, _symbol in zip(
    ("lt", "le", "gt", "ge", "eq", "ne"), ("<", "<=", ">", ">=", "==", "!="), strict=True
):
    _comparison(_name, _symbol)


def _intrinsic(name: str) -> Callable[..., Code]:
    return lambda _, builder, x: call_named(builder, f"llvm.{name}.{suffix(x.type)}", x.type, x)


@native(operator.neg, (Vector,))
def _(x: Type) -> Rule:
    if not isinstance(x, Vector):
        return None

    def emit(_: Any, builder: Any, value: Code) -> Code:
        if builder.module.triple == TRIPLE:
            # LLVM would move the sign into a clamp, which then is no longer a minimum or maximum.
            value = _intrinsic("arithmetic.fence")(None, builder, value)
        # NVIDIA's compiler reads a dialect of LLVM that has no `fneg`.
        return builder.fsub(value.type(-0.0), value)

    return x, emit


@native(abs, (Vector,))
def _(x: Type) -> Rule:
    return (x, _intrinsic("fabs")) if isinstance(x, Vector) else None


@native(language.sqrt)
def _(x: Type) -> Rule:
    return (x, _intrinsic("sqrt")) if isinstance(_element(x), types.Float) else None


@native(language.where)
def _(condition: Type, yes: Type, no: Type) -> Rule:
    if isinstance(yes, Vector) or isinstance(no, Vector):
        kind = _common(yes, no)
    elif isinstance(condition, Vector):
        return None  # Two bare numbers give no precision: `spread` one of them.
    else:
        kind = max(yes, no, key=lambda scalar: (isinstance(scalar, types.Float), scalar.bitwidth))
    if kind is None:
        return None
    return kind, lambda context, builder, test, x, y: builder.select(
        test, context.cast(builder, x, yes, kind), context.cast(builder, y, no, kind)
    )


@native(language.spread)
def _(number: Type, like: Type) -> Rule:
    kind = types.int32 if isinstance(number, types.Integer) else _element(like)
    if isinstance(like, Vector):
        kind = Vector(kind, like.count)
    return kind, lambda context, builder, value, _: context.cast(builder, value, number, kind)


@native(language.convert)
def _(x: Type, like: Type) -> Rule:
    source, target = _element(x), _element(like)
    kind = Vector(target, x.count) if isinstance(x, Vector) else target

    def emit(context: Any, builder: Any, value: Code, _: Code) -> Code:
        if not isinstance(x, Vector) or source == target:
            return context.cast(builder, value, x, kind)
        if isinstance(source, types.Integer):
            change = builder.sitofp
        elif isinstance(target, types.Integer):
            change = builder.fptosi
        else:
            change = builder.fpext if source.bitwidth < target.bitwidth else builder.fptrunc
        return change(value, context.get_value_type(kind))

    return kind, emit


def _reduction(function: Any, combine: Callable[[Any, Code, Code], Code]) -> None:
    """Fold the halves of a vector together until one lane is left."""

    @native(function)
    def _(x: Type) -> Rule:
        def emit(_: Any, builder: Any, value: Code) -> Code:
            if not isinstance(x, Vector):
                return value
            while half := value.type.count // 2:
                halves = (shuffle(builder, value, value, range(at, at + half)) for at in (0, half))
                value = combine(builder, *halves)
            return builder.extract_element(value, INT(0))

        return _element(x), emit


def shuffle(builder: Any, a: Code, b: Code, picks: Any) -> Code:
    return builder.shuffle_vector(a, b, ir.VectorType(INT, len(picks))([INT(i) for i in picks]))


def _is_integer(value: Code) -> bool:
    return isinstance(value.type.element, ir.IntType)


def _larger(builder: Any, a: Code, b: Code) -> Code:
    compare = builder.icmp_signed if _is_integer(a) else builder.fcmp_ordered
    return builder.select(compare(">", a, b), a, b)


_reduction(
    language.lane_sum, lambda builder, a, b: (builder.add if _is_integer(a) else builder.fadd)(a, b)
)
_reduction(language.lane_max, _larger)
_reduction(language.any_lane, lambda builder, a, b: builder.or_(a, b))


@native(language.lane_bits)
def _(condition: Type) -> Rule:
    return types.int64, lambda _, builder, test: builder.zext(
        builder.bitcast(test, ir.IntType(condition.count)), WORD
    )


@native(language.count_bits)
def _(bits: Type) -> Rule:
    return types.int64, lambda _, builder, word: builder.ctpop(word)


@native(language.lowest_bit)
def _(bits: Type) -> Rule:
    return types.int64, lambda _, builder, word: builder.cttz(word, ir.IntType(1)(1))


class _Bits:
    """Arithmetic on the representation of floats, or of vectors of them."""

    def __init__(self, context: Any, kind: Type) -> None:
        width = _element(kind).bitwidth
        self.fraction, self.bias = (23, 127) if width == 32 else (52, 1023)
        self.floats = context.get_value_type(kind)
        self.integers = ir.IntType(width)
        if isinstance(kind, Vector):
            self.integers = ir.VectorType(self.integers, kind.count)
        # Adding this pushes the fraction out, and leaves the whole part in the lowest bits.
        self.rounder = self.floats(1.5 * 2.0**self.fraction)


@native(language.nearest)
def _(x: Type) -> Rule:
    def emit(context: Any, builder: Any, value: Code) -> Code:
        rounder = _Bits(context, x).rounder
        return builder.fsub(builder.fadd(value, rounder, flags=["contract"]), rounder)

    return x, emit


@native(language.power_of_two)
def _(n: Type) -> Rule:
    def emit(context: Any, builder: Any, value: Code) -> Code:
        bits = _Bits(context, n)
        whole = builder.bitcast(builder.fadd(value, bits.rounder), bits.integers)
        exponent = builder.add(whole, bits.integers(bits.bias))
        return builder.bitcast(builder.shl(exponent, bits.integers(bits.fraction)), bits.floats)

    return n, emit


@native(language.binary_exponent)
def _(x: Type) -> Rule:
    def emit(context: Any, builder: Any, value: Code) -> Code:
        bits = _Bits(context, x)
        field = builder.lshr(builder.bitcast(value, bits.integers), bits.integers(bits.fraction))
        return builder.sitofp(builder.sub(field, bits.integers(bits.bias)), bits.floats)

    return x, emit
