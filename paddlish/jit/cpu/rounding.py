"""What the lowerings of low-precision products share: their types, and calls on each register."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.imputils import lower_constant
from numba.extending import models, register_model, typeof_impl

from paddlish.jit import language
from paddlish.jit.cpu.lowering import IRValue, Type, call_named
from paddlish.jit.cpu.vectors import shuffle
from paddlish.jit.target import LANES

MultiplyAdd = Callable[[IRValue, IRValue, IRValue], IRValue]
"""A function of (a, b, total) that adds some of the terms of a * b to the total."""


class RoundingType(types.Dummy):  # type: ignore[misc]
    def __init__(self, rounding: language.Bfloat16 | language.Int8) -> None:
        self.native, self.is_int8 = rounding.native, isinstance(rounding, language.Int8)
        super().__init__(repr(rounding))


register_model(RoundingType)(models.OpaqueModel)
lower_constant(RoundingType)(lambda context, *_: context.get_dummy_value())
for _constant in (language.Bfloat16, language.Int8):
    typeof_impl.register(_constant)(lambda rounding, _: RoundingType(rounding))


def is_native(rounding: Type) -> bool:
    return isinstance(rounding, RoundingType) and rounding.native


def pieces_of(builder: Any, x: IRValue) -> list[IRValue]:
    """The parts of a vector that each fill a register."""
    return [shuffle(builder, x, x, range(at, at + LANES)) for at in range(0, x.type.count, LANES)]


def joined(builder: Any, pieces: list[IRValue]) -> IRValue:
    while len(pieces) > 1:
        indices = range(2 * pieces[0].type.count)
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(builder, low, high, indices) for low, high in pairs]
    return pieces[0]


def by_register(builder: Any, name: str, *operands: IRValue) -> IRValue:
    """Call an intrinsic, whose result is like its first operand, on each register of vectors."""
    terms = zip(*(pieces_of(builder, x) for x in operands), strict=True)
    return joined(builder, [call_named(builder, name, x[0].type, *x) for x in terms])
