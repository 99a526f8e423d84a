"""The ways to pool a sequence or a window of an image."""

from paddlish.errors import ConfigError

__all__ = [
    "AvgPooling",
    "BasePoolingType",
    "CudnnAvgInclPadPooling",
    "CudnnAvgPooling",
    "CudnnMaxPooling",
    "MaxPooling",
    "MaxWithMaskPooling",
    "SquareRootNPooling",
    "SumPooling",
]


class BasePoolingType:
    """What every pooling type derives from."""


class MaxPooling(BasePoolingType):
    """The maximum; the earliest of equal values wins.

    With `output_max_index`, sequence pooling gives the argmax: a position in the sequence.
    """

    def __init__(self, output_max_index: bool | None = None) -> None:
        self.output_max_index = output_max_index


class AvgPooling(BasePoolingType):
    """The sum, divided by the count (`average`), by 1 (`sum`) or by its root (`squarerootn`)."""

    STRATEGY_AVG = "average"
    STRATEGY_SUM = "sum"
    STRATEGY_SQROOTN = "squarerootn"

    def __init__(self, strategy: str = STRATEGY_AVG) -> None:
        known = (self.STRATEGY_AVG, self.STRATEGY_SUM, self.STRATEGY_SQROOTN)
        if strategy not in known:
            raise ConfigError(
                f"AvgPooling's strategy must be one of {', '.join(known)}, got {strategy!r}"
            )
        self.strategy = strategy


class SumPooling(AvgPooling):
    """The sum."""

    def __init__(self) -> None:
        super().__init__(self.STRATEGY_SUM)


class SquareRootNPooling(AvgPooling):
    """The sum, divided by the square root of the count."""

    def __init__(self) -> None:
        super().__init__(self.STRATEGY_SQROOTN)


class CudnnMaxPooling(MaxPooling):
    """The same as `MaxPooling`."""

    def __init__(self) -> None:
        super().__init__()


class CudnnAvgPooling(AvgPooling):
    """The same as `AvgPooling`."""

    def __init__(self) -> None:
        super().__init__()


class CudnnAvgInclPadPooling(CudnnAvgPooling):
    """In an image, the sum divided by the whole window, as with `exclude_mode=False`."""


class MaxWithMaskPooling(CudnnMaxPooling):
    """The same as `MaxPooling`. No layer can read its mask."""
