"""What `settings` takes: optimizers, weight decay and parameter averaging."""

from paddlish.graph.settings import Averaging, Optimizer
from paddlish.layers.core.arguments import float_arg, int_arg, optional_float_arg

__all__ = [
    "AdaDeltaOptimizer",
    "AdaGradOptimizer",
    "AdamOptimizer",
    "AdamaxOptimizer",
    "BaseRegularization",
    "BaseSGDOptimizer",
    "DecayedAdaGradOptimizer",
    "L2Regularization",
    "ModelAverage",
    "MomentumOptimizer",
    "RMSPropOptimizer",
]


def _fraction(value: float, what: str) -> float:
    return float_arg(value, what, minimum=0, below=1)


def _epsilon(value: float) -> float:
    return float_arg(value, "epsilon", minimum=0)


class BaseSGDOptimizer:
    """What every optimizer derives from. `g` is the gradient summed over the batch."""

    optimizer = Optimizer()
    momentum: float | None = None


class MomentumOptimizer(BaseSGDOptimizer):
    """v = momentum * v - rate * (g + l2 * w), then w += v. With no momentum it is plain SGD.

    With `sparse`, the velocity of an idle `sparse_update` row carries on as in dense training.

    PyTorch: `optim.SGD`.
    """

    def __init__(self, momentum: float | None = None, sparse: bool = False) -> None:
        self.momentum = optional_float_arg(momentum, "momentum", minimum=0) or 0.0
        self.optimizer = Optimizer("momentum", sparse_momentum=bool(sparse))


class AdaGradOptimizer(BaseSGDOptimizer):
    """Divides the rate by the root of the sum of all squared gradients.

    PyTorch: `optim.Adagrad`.
    """

    optimizer = Optimizer("adagrad")


class DecayedAdaGradOptimizer(BaseSGDOptimizer):
    """Divides the rate by the root of a moving mean of squared gradients.

    PyTorch: `optim.RMSprop`.
    """

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        self.optimizer = Optimizer("decayed_adagrad", _fraction(rho, "rho"), _epsilon(epsilon))


class RMSPropOptimizer(BaseSGDOptimizer):
    """Divides the rate by a moving standard deviation of the gradient.

    PyTorch: `optim.RMSprop(centered=True)`.
    """

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        self.optimizer = Optimizer("rmsprop", _fraction(rho, "rho"), _epsilon(epsilon))


class AdaDeltaOptimizer(BaseSGDOptimizer):
    """Scales the rate by the size of recent steps over that of recent gradients.

    PyTorch: `optim.Adadelta`.
    """

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        self.optimizer = Optimizer("adadelta", _fraction(rho, "rho"), _epsilon(epsilon))


class AdamOptimizer(BaseSGDOptimizer):
    """Steps by the gradient's moving mean over its moving root mean square. L2 is decoupled.

    PyTorch: `optim.Adam`, or `optim.AdamW` with `L2Regularization`.
    """

    def __init__(self, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8) -> None:
        self.optimizer = Optimizer(
            "adam",
            epsilon=_epsilon(epsilon),
            beta1=_fraction(beta1, "beta1"),
            beta2=_fraction(beta2, "beta2"),
        )


class AdamaxOptimizer(BaseSGDOptimizer):
    """Steps by a moving mean of the gradient over a decaying maximum of it. L2 is decoupled.

    PyTorch: `optim.Adamax`, whose weight decay is not decoupled.
    """

    def __init__(self, beta1: float, beta2: float) -> None:
        self.optimizer = Optimizer(
            "adamax", beta1=_fraction(beta1, "beta1"), beta2=_fraction(beta2, "beta2")
        )


class BaseRegularization:
    """What `L2Regularization` derives from."""


class L2Regularization(BaseRegularization):
    """Weight decay of every parameter, biases too, at this rate."""

    def __init__(self, rate: float) -> None:
        self.decay_rate = float_arg(rate, "the rate of L2Regularization", minimum=0)


class ModelAverage:
    """Tests and saves the mean of the parameters over the last `average_window` of all batches.

    The window holds about `max_average_window` batches at most, or else about one pass.

    Polyak averaging. PyTorch: `optim.swa_utils.AveragedModel`.
    """

    def __init__(
        self,
        average_window: float,
        max_average_window: int | None = None,
        do_average_in_cpu: bool = False,
    ) -> None:
        window = float_arg(average_window, "average_window")
        max_window = (
            None
            if max_average_window is None
            else int_arg(min(max_average_window, 2**30), "max_average_window")
        )
        self.averaging = Averaging(window, max_window) if window > 0 else None
