"""Activation functions."""

from typing import ClassVar

__all__ = [
    "AbsActivation",
    "BReluActivation",
    "BaseActivation",
    "ExpActivation",
    "IdentityActivation",
    "LinearActivation",
    "LogActivation",
    "ReluActivation",
    "STanhActivation",
    "SequenceSoftmaxActivation",
    "SigmoidActivation",
    "SoftReluActivation",
    "SoftmaxActivation",
    "SquareActivation",
    "TanhActivation",
]


class BaseActivation:
    """What every activation derives from."""

    name: ClassVar[str] = "linear"

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class IdentityActivation(BaseActivation):
    """y = x.

    PyTorch: `nn.Identity`.
    """

    name = "linear"


class SigmoidActivation(BaseActivation):
    """y = 1 / (1 + exp(-x)), with x clamped to [-40, 13]."""

    name = "sigmoid"


class TanhActivation(BaseActivation):
    """y = tanh(x)."""

    name = "tanh"


class STanhActivation(BaseActivation):
    """y = 1.7159 * tanh(2x / 3).

    LeCun's scaled tanh.
    """

    name = "stanh"


class ReluActivation(BaseActivation):
    """y = max(x, 0)."""

    name = "relu"


class BReluActivation(BaseActivation):
    """y = x, clamped to [0, 24].

    Bounded ReLU. PyTorch: `nn.Hardtanh(0, 24)`.
    """

    name = "brelu"


class SoftReluActivation(BaseActivation):
    """y = ln(1 + exp(x)), with x clamped to [-40, 40].

    PyTorch: `nn.Softplus`.
    """

    name = "softrelu"


class AbsActivation(BaseActivation):
    """y = abs(x)."""

    name = "abs"


class SquareActivation(BaseActivation):
    """y = x * x."""

    name = "square"


class ExpActivation(BaseActivation):
    """y = exp(x)."""

    name = "exp"


class LogActivation(BaseActivation):
    """y = ln(x)."""

    name = "log"


class SoftmaxActivation(BaseActivation):
    """The softmax of each row."""

    name = "softmax"


class SequenceSoftmaxActivation(BaseActivation):
    """For a layer of size 1: the softmax over the rows of each sample."""

    name = "sequence_softmax"


LinearActivation = IdentityActivation
