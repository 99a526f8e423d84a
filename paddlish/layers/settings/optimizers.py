"""What `settings` takes: optimizers, weight decay and parameter averaging."""

# An optimizer is one class here, and nothing else names it: see docs/adding-an-optimizer.md.

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from paddlish.graph.optimizer import CatchUp, Optimizer
from paddlish.graph.settings import Averaging
from paddlish.jit.language import Real, inline, sqrt, where
from paddlish.kernels import libm
from paddlish.kernels.optim.catch_up import (
    CaughtUp,
    MissedSteps,
    Transition,
    apply_transition,
    geometric_transition,
)
from paddlish.kernels.optim.step import Hyperparameters, Moments, Step, Update
from paddlish.layers.core.arguments import float_arg, int_arg, optional_float_arg

MAX_ADAM_VARIATION = 0.006
"""The most that sqrt(u) may vary while a row is idle, for a catch-up that is exact in float32."""


def _fraction(value: float, what: str) -> float:
    return float_arg(value, what, minimum=0, below=1)


def _epsilon(value: float) -> float:
    return float_arg(value, "epsilon", minimum=0)


class BaseSGDOptimizer(Optimizer):
    """What every optimizer derives from. `g` is the gradient summed over the batch.

    See [adding an optimizer](adding-an-optimizer.md).
    """


class MomentumOptimizer(BaseSGDOptimizer):
    """v = momentum * v - rate * (g + l2 * w), then w += v. With no momentum it is plain SGD.

    With `sparse`, the velocity of an idle `sparse_update` row carries on as in dense training.

    PyTorch: `optim.SGD`.
    """

    def __init__(self, momentum: float | None = None, sparse: bool = False) -> None:
        self.momentum: float | None = optional_float_arg(momentum, "momentum", minimum=0) or 0.0
        self.sparse_momentum = bool(sparse)

    def parameter_defaults(self) -> dict[str, float]:
        return {} if self.momentum is None else {"momentum": self.momentum}

    def update(self, w: Real, g: Real, moments: Moments, step: Step) -> Update:
        return g, 1.0, ()

    def sparse_scale(self, moments: Moments) -> Real:
        return 1.0

    def catch_up(self, hyper: Hyperparameters, is_constant_rate: bool) -> CatchUp | str:
        return CatchUp((), handles_l2=True)


@inline
def _inverse_root(x: Real, epsilon: float) -> Real:
    return 1 / sqrt(x + epsilon)


class AdaGradOptimizer(BaseSGDOptimizer):
    """Divides the rate by the root of the sum of all squared gradients.

    PyTorch: `optim.Adagrad`.
    """

    moment_count = 1
    epsilon = 1e-6

    def update(self, w: Real, g: Real, moments: Moments, step: Step) -> Update:
        total = moments[0] + g * g
        return g, _inverse_root(total, self.epsilon), (total,)

    def sparse_scale(self, moments: Moments) -> Real:
        return _inverse_root(moments[0], self.epsilon)

    def catch_up(self, hyper: Hyperparameters, is_constant_rate: bool) -> CatchUp | str:
        rule = CatchUp((1.0,), update=AdaGradOptimizer._update_lazy_row)
        if not hyper.l2:
            return rule
        if hyper.momentum or not is_constant_rate:
            return "under AdaGrad with L2 and a momentum or a schedule"
        return replace(rule, handles_l2=True, missed_steps=AdaGradOptimizer._missed_l2_steps)

    def _update_lazy_row(self, w: Real, g: Real, moments: Moments, step: Step) -> Update:
        """`abs` keeps g * g from fusing with the sum, which would change a seed's results."""
        total = moments[0] + abs(g * g)
        return g, _inverse_root(total, self.epsilon), (total,)

    def _missed_l2_steps(
        self, w: Real, v: Real, moments: Moments, missed: MissedSteps, hyper: Hyperparameters
    ) -> CaughtUp:
        """Each element loses its own fixed fraction at every step."""
        decay = libm.at_most(missed.lr * hyper.l2 * _inverse_root(moments[0], self.epsilon), 1.0)
        exponent = missed.steps * libm.at_least(libm.log1p(-decay), libm.EXP_LOW)
        half = libm.tanh(-0.5 * exponent)
        total_decay = 2 * half / (1 + half)  # 1 - exp(exponent), with no cancellation.
        summed = w * where(decay > 0, (1 - decay) * total_decay / decay, missed.steps)
        return w * libm.exp(exponent), v, summed


@inline
def _mean_square_weights(rho: float, step: Step) -> tuple[float, float]:
    """The weights of a moving mean and of a new squared gradient. The first is the whole mean."""
    return rho**step.elapsed, 1.0 if step.is_first else 1 - rho


class DecayedAdaGradOptimizer(BaseSGDOptimizer):
    """Divides the rate by the root of a moving mean of squared gradients.

    PyTorch: `optim.RMSprop`.
    """

    name = "decayed_adagrad"
    moment_count = 1

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        self.rho, self.epsilon = _fraction(rho, "rho"), _epsilon(epsilon)

    def step_constants(self, step: Step) -> tuple[float, float]:
        return _mean_square_weights(self.rho, step)

    def update(self, w: Real, g: Real, moments: Moments, step: Step) -> Update:
        decay, weight = step.constants
        mean_square = decay * moments[0] + weight * g * g
        return g, _inverse_root(mean_square, self.epsilon), (mean_square,)

    def sparse_scale(self, moments: Moments) -> Real:
        return _inverse_root(moments[0], self.epsilon)

    def catch_up(self, hyper: Hyperparameters, is_constant_rate: bool) -> CatchUp | str:
        return CatchUp((self.rho,))


@inline
def _inverse_deviation(moments: Moments, epsilon: float) -> Real:
    mean_square, mean = moments
    return _inverse_root(libm.at_least(mean_square - mean * mean, 0.0), epsilon)


class RMSPropOptimizer(BaseSGDOptimizer):
    """Divides the rate by a moving standard deviation of the gradient.

    PyTorch: `optim.RMSprop(centered=True)`.
    """

    moment_count = 2

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        self.rho, self.epsilon = _fraction(rho, "rho"), _epsilon(epsilon)

    def step_constants(self, step: Step) -> tuple[float, float]:
        return _mean_square_weights(self.rho, step)

    def update(self, w: Real, g: Real, moments: Moments, step: Step) -> Update:
        mean_square, mean = moments
        decay, weight = step.constants
        new = decay * mean_square + weight * g * g, decay * mean + (1 - self.rho) * g
        return g, _inverse_deviation(new, self.epsilon), new

    def sparse_scale(self, moments: Moments) -> Real:
        return _inverse_deviation(moments, self.epsilon)

    def catch_up(self, hyper: Hyperparameters, is_constant_rate: bool) -> CatchUp | str:
        return CatchUp((self.rho, self.rho))


class AdaDeltaOptimizer(BaseSGDOptimizer):
    """Scales the rate by the size of recent steps over that of recent gradients.

    PyTorch: `optim.Adadelta`.
    """

    moment_count = 2

    def __init__(self, rho: float = 0.95, epsilon: float = 1e-6) -> None:
        self.rho, self.epsilon = _fraction(rho, "rho"), _epsilon(epsilon)

    def update(self, w: Real, g: Real, moments: Moments, step: Step) -> Update:
        squared_gradient, squared_step = moments
        squared_gradient = self.rho * squared_gradient + (1 - self.rho) * g * g
        scale = sqrt((squared_step + self.epsilon) / (squared_gradient + self.epsilon))
        squared_step = self.rho * squared_step + (1 - self.rho) * (scale * g) * (scale * g)
        return g, scale, (squared_gradient, squared_step)

    def catch_up(self, hyper: Hyperparameters, is_constant_rate: bool) -> CatchUp | str:
        return CatchUp((self.rho, self.rho))


@inline
def _adam_ratio(m: Real, u: Real, epsilon: float) -> Real:
    return m / (sqrt(u) + max(epsilon, 1e-30))


class AdamOptimizer(BaseSGDOptimizer):
    """Steps by the gradient's moving mean over its moving root mean square. L2 is decoupled.

    PyTorch: `optim.Adam`, whose weight decay is not decoupled.
    """

    moment_count = 2
    uses_momentum = False

    def __init__(self, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8) -> None:
        self.beta1, self.beta2 = _fraction(beta1, "beta1"), _fraction(beta2, "beta2")
        self.epsilon = _epsilon(epsilon)

    def step_constants(self, step: Step) -> tuple[float, float]:
        """The bias corrections of m and of 1 / sqrt(u)."""
        return 1 / (1 - self.beta1**step.number), sqrt(1 - self.beta2**step.number)

    def update(self, w: Real, g: Real, moments: Moments, step: Step) -> Update:
        m, u = moments
        m = self.beta1 * m + (1 - self.beta1) * g
        u = self.beta2 * u + (1 - self.beta2) * g * g
        correction1, correction2 = step.constants
        return correction1 * correction2 * _adam_ratio(m, u, self.epsilon), 1.0, (m, u)

    def catch_up(self, hyper: Hyperparameters, is_constant_rate: bool) -> CatchUp | str:
        root = math.sqrt(self.beta2)
        variation = math.sqrt(self.beta1) / (1 - self.beta1) * (1 - root)
        if variation > MAX_ADAM_VARIATION or self.beta1 >= root:
            return "with these betas"
        return CatchUp(
            (self.beta1, self.beta2),
            handles_l2=True,
            transitions=AdamOptimizer._transitions,
            missed_steps=AdamOptimizer._missed_steps,
        )

    def _transitions(self, step: Step, hyper: Hyperparameters) -> tuple[Transition, Transition]:
        """The idle step of q = m / sqrt(u), and what it would be if u did not decay."""
        correction1, correction2 = step.constants
        rate = step.lr * correction1 * correction2
        return (
            geometric_transition(step, hyper, self.beta1 / sqrt(self.beta2), rate),
            geometric_transition(step, hyper, self.beta1, rate),
        )

    def _missed_steps(
        self, w: Real, v: Real, moments: Moments, missed: MissedSteps, hyper: Hyperparameters
    ) -> CaughtUp:
        """Epsilon does not decay with sqrt(u), so the steps are not quite linear in q.

        They add up to m * sum(c[j] / (sqrt(u) * beta2**(j/2) + epsilon)). With undecayed =
        sum(c[j]) and decayed = sum(c[j] / beta2**(j/2)), that is taken to be m * decayed /
        (sqrt(u) + epsilon * decayed / undecayed). It is exact when either term of the denominator
        dominates, and in between is off by about a quarter of the variance of beta2**(j/2), which
        is 6e-6 of those steps with the default betas.
        """
        m, u = moments
        decayed, undecayed = missed.transition, missed.second_transition
        w_epsilon = self.epsilon * decayed.wq / undecayed.wq if undecayed.wq else 1.0
        sum_epsilon = self.epsilon * decayed.sq / undecayed.sq if undecayed.sq else 1.0
        moved = decayed.wq * _adam_ratio(m, u, w_epsilon)
        summed = decayed.sq * _adam_ratio(m, u, sum_epsilon)
        return decayed.ww * w + moved, v, decayed.sw * w + summed


class AdamWOptimizer(AdamOptimizer):
    """Adam, where each step also takes learning rate * `weight_decay` of every weight away.

    Biases and the gains of norms are not decayed. `ParamAttr(l2_rate=...)` gives any parameter a
    decay of its own, and 0 turns it off.

    PyTorch: `optim.AdamW`, which adds `epsilon` after the bias correction and not before.
    """

    name = "adamw"
    has_own_decay = True

    def __init__(
        self,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(beta1, beta2, epsilon)
        self.weight_decay = float_arg(weight_decay, "weight_decay", minimum=0)

    def parameter_defaults(self) -> dict[str, float]:
        return {"l2_rate": self.weight_decay}


@inline
def _adamax_ratio(m: Real, u: Real) -> Real:
    return where(u == 0, 0.0, m / u)


class AdamaxOptimizer(BaseSGDOptimizer):
    """Steps by a moving mean of the gradient over a decaying maximum of it. L2 is decoupled.

    PyTorch: `optim.Adamax`, whose weight decay is not decoupled.
    """

    moment_count = 2
    uses_momentum = False

    def __init__(self, beta1: float, beta2: float) -> None:
        self.beta1, self.beta2 = _fraction(beta1, "beta1"), _fraction(beta2, "beta2")

    def step_constants(self, step: Step) -> float:
        """The bias correction of m."""
        return 1 / (1 - self.beta1**step.number)  # type: ignore[no-any-return]

    def update(self, w: Real, g: Real, moments: Moments, step: Step) -> Update:
        m, u = moments
        m = self.beta1 * m + (1 - self.beta1) * g
        u = libm.at_least(abs(g), self.beta2 * u)
        return step.constants * _adamax_ratio(m, u), 1.0, (m, u)

    def catch_up(self, hyper: Hyperparameters, is_constant_rate: bool) -> CatchUp | str:
        if self.beta1 >= self.beta2:
            return "with these betas"
        return CatchUp(
            (self.beta1, self.beta2),
            handles_l2=True,
            transitions=AdamaxOptimizer._transitions,
            missed_steps=AdamaxOptimizer._missed_steps,
        )

    def _transitions(self, step: Step, hyper: Hyperparameters) -> tuple[Transition]:
        """The idle step of q = m / u."""
        ratio = self.beta1 / self.beta2
        return (geometric_transition(step, hyper, ratio, step.lr * step.constants),)

    def _missed_steps(
        self, w: Real, v: Real, moments: Moments, missed: MissedSteps, hyper: Hyperparameters
    ) -> CaughtUp:
        return apply_transition(missed.transition, w, _adamax_ratio(moments[0], moments[1]))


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


if not TYPE_CHECKING:  # Type checkers cannot read a computed list, and need none.
    __all__ = [
        name
        for name, value in globals().items()
        if isinstance(value, type) and value.__module__ == __name__ and name[0] != "_"
    ]
