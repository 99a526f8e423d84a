"""What `settings` takes: optimizers, regularisation and averaging."""

from paddlish.graph.settings import Averaging, Optimizer
from paddlish.layers.core.arguments import number, optional_number, whole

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


def _share(value: float, what: str) -> float:
    return number(value, what, least=0, below=1)


def _epsilon(value: float) -> float:
    return number(value, "epsilon", least=0)


class BaseSGDOptimizer:
    """What every optimizer derives from. `g` is the gradient summed over the batch."""

    optimizer = Optimizer()
    momentum: float | None = None


class MomentumOptimizer(BaseSGDOptimizer):
    """v = momentum * v - rate * (g + l2 * w), then w += v. With no momentum it is plain SGD.

    With `sparse`, the velocity of an idle `sparse_update` row carries on as in dense training.
    """

    def __init__(self, momentum: float | None = None, sparse: bool = False) -> None:
        self.momentum = optional_number(momentum, "momentum", least=0) or 0.0
        self.optimizer = Optimizer("momentum", sparse_momentum=bool(sparse))


class AdaGradOptimizer(BaseSGDOptimizer):
    """Divides the rate by the root of the sum of all squared gradients."""

    optimizer = Optimizer("adagrad")


class DecayedAdaGradOptimizer(BaseSGDOptimizer):
    """Divides the rate by the root of a moving mean of squared gradients."""

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        self.optimizer = Optimizer("decayed_adagrad", _share(rho, "rho"), _epsilon(epsilon))


class RMSPropOptimizer(BaseSGDOptimizer):
    """Divides the rate by a moving standard deviation of the gradient."""

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        self.optimizer = Optimizer("rmsprop", _share(rho, "rho"), _epsilon(epsilon))


class AdaDeltaOptimizer(BaseSGDOptimizer):
    """Scales the rate by the size of recent steps over that of recent gradients."""

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        self.optimizer = Optimizer("adadelta", _share(rho, "rho"), _epsilon(epsilon))


class AdamOptimizer(BaseSGDOptimizer):
    """Steps by the gradient's moving mean over its moving root mean square. L2 is decoupled."""

    def __init__(self, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8) -> None:
        self.optimizer = Optimizer(
            "adam",
            epsilon=_epsilon(epsilon),
            beta1=_share(beta1, "beta1"),
            beta2=_share(beta2, "beta2"),
        )


class AdamaxOptimizer(BaseSGDOptimizer):
    """Steps by a moving mean of the gradient over a fading maximum of it. L2 is decoupled."""

    def __init__(self, beta1: float, beta2: float) -> None:
        self.optimizer = Optimizer(
            "adamax", beta1=_share(beta1, "beta1"), beta2=_share(beta2, "beta2")
        )


class BaseRegularization:
    """What `L2Regularization` derives from."""


class L2Regularization(BaseRegularization):
    """Decays every parameter, biases too, at this rate."""

    def __init__(self, rate: float) -> None:
        self.decay_rate = number(rate, "the rate of L2Regularization", least=0)


class ModelAverage:
    """Tests and saves the mean of the parameters over the last `average_window` of all batches.

    The window holds about `max_average_window` batches at most, or else about one pass.
    """

    def __init__(
        self,
        average_window: float,
        max_average_window: int | None = None,
        do_average_in_cpu: bool = False,
    ) -> None:
        window = number(average_window, "average_window")
        most = (
            None
            if max_average_window is None
            else whole(min(max_average_window, 2**30), "max_average_window")
        )
        self.averaging = Averaging(window, most) if window > 0 else None
