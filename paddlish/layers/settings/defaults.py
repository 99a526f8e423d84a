"""Defaults for the parameters that a config creates later."""

from paddlish.errors import ConfigError
from paddlish.layers.core.arguments import float_arg, int_arg
from paddlish.layers.core.model_builder import current_builder
from paddlish.layers.core.parameters import NORMAL, UNIFORM


def default_momentum(value: float) -> None:
    """The momentum of later parameters."""
    current_builder().parameters.defaults.updates["momentum"] = float_arg(
        value, "default_momentum", minimum=0
    )


def default_decay_rate(value: float) -> None:
    """The weight decay (L2 rate) of later parameters."""
    current_builder().parameters.defaults.updates["l2_rate"] = float_arg(
        value, "default_decay_rate", minimum=0
    )


def default_gradient_clipping_threshold(value: float) -> None:
    """The limit on each element of later parameters' gradients."""
    threshold = float_arg(value or 0, "default_gradient_clipping_threshold", minimum=0)
    current_builder().parameters.defaults.updates["clipping_threshold"] = threshold


def default_initial_std(value: float) -> None:
    """The initial standard deviation of later parameters whose attributes give none."""
    current_builder().parameters.defaults.std = float_arg(value, "default_initial_std", minimum=0)


def default_initial_mean(value: float) -> None:
    """The initial mean of later parameters whose attributes give none."""
    current_builder().parameters.defaults.mean = float_arg(value, "default_initial_mean")


def default_initial_strategy(value: int) -> None:
    """Later parameters are normal for 0, and for 1 uniform on mean ± std."""
    if value not in (NORMAL, UNIFORM):
        raise ConfigError(
            f"default_initial_strategy must be 0 (normal) or 1 (uniform), got {value!r}"
        )
    current_builder().parameters.defaults.strategy = value


def default_initial_smart(value: bool) -> None:
    """If true, all later parameters, biases too, have mean 0 and std 1 / sqrt(rows)."""
    current_builder().parameters.defaults.smart = bool(value)


def default_device(value: int) -> None:
    """Means nothing on a CPU."""
    int_arg(value, "default_device", minimum=-1)


def default_num_batches_regularization(value: int) -> None:
    """Paddle's way to save time by decaying every `value` batches. Here every batch decays."""
    int_arg(value, "default_num_batches_regularization")
