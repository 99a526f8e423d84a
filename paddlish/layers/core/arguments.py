"""Checks of the plain arguments that configs pass."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeVar, cast

from paddlish.errors import ConfigError

_T = TypeVar("_T")

LARGEST_SIZE = 2**31 - 2
LARGEST_NUMBER = 3.4e38
"""About the largest float32."""


def whole(value: Any, what: str, least: int = 1) -> int:
    """A count. A float such as `size / 2` gives, where Python 2 gave an int, will do."""
    if isinstance(value, Real) and not isinstance(value, bool):
        amount: Any = value
        if least <= amount <= LARGEST_SIZE and amount % 1 == 0:
            return int(amount)
        if amount > LARGEST_SIZE:
            raise ConfigError(f"{what} can be at most {LARGEST_SIZE}, got {value!r}")
    bound = "" if least == -LARGEST_SIZE else f" of at least {least}"
    is_quotient = isinstance(value, float) and value > least
    hint = "; Python 3 divides whole numbers with //" if is_quotient else ""
    raise ConfigError(f"{what} must be a whole number{bound}, got {value!r}{hint}")


def is_number(value: Any) -> bool:
    """Whether it is finite, even as a float32."""
    return isinstance(value, Real) and bool(-LARGEST_NUMBER < cast(float, value) < LARGEST_NUMBER)


def number(value: Any, what: str, least: float = -math.inf, below: float = math.inf) -> float:
    if is_number(value) and least <= value < below:
        return float(value)
    if isinstance(value, Real) and not is_number(value) and not isinstance(value, bool):
        raise ConfigError(f"{what} must be a finite number that fits in float32, got {value!r}")
    bounds = [f"of at least {least:g}"] * (least > -math.inf) + [f"below {below:g}"] * (
        below < math.inf
    )
    raise ConfigError(
        f"{what} must be a number{' ' * bool(bounds)}{' and '.join(bounds)}, got {value!r}"
    )


def optional_number(
    value: Any, what: str, least: float = -math.inf, below: float = math.inf
) -> float | None:
    return None if value is None else number(value, what, least, below)


def optional_seed(value: Any) -> int | None:
    return None if value is None else whole(value, "seed", least=0)


def choice(value: Any, what: str, options: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise ConfigError(f"{what} must be one of {', '.join(map(repr, options))}; got {value!r}")


def instance(value: Any, kind: type[_T], what: str, example: str) -> _T:
    if isinstance(value, kind):
        return value
    forgot_call = isinstance(value, type) and issubclass(value, kind)
    got = f"the class itself; write {value.__name__}()" if forgot_call else repr(value)
    raise ConfigError(f"{what} must be {example}, got {got}")


def listed(value: Any) -> list[Any]:
    """One item, or a list or tuple of them, as a list."""
    return list(value) if isinstance(value, list | tuple) else [value]
