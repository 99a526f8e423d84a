"""The batch size, the optimizer and the learning rate schedule."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, get_args

from paddlish.errors import ConfigError
from paddlish.graph import Precision
from paddlish.graph.lr_schedule import RULES, Schedule
from paddlish.graph.settings import Settings as TrainingSettings
from paddlish.layers.core.arguments import as_list, float_arg, instance_arg, int_arg
from paddlish.layers.core.model_builder import current_builder
from paddlish.layers.settings.optimizers import (
    AdaDeltaOptimizer,
    AdaGradOptimizer,
    AdamaxOptimizer,
    AdamOptimizer,
    BaseSGDOptimizer,
    DecayedAdaGradOptimizer,
    L2Regularization,
    ModelAverage,
    MomentumOptimizer,
    RMSPropOptimizer,
)

__all__ = ["settings"]

# fmt: off
_WITHOUT_EFFECT = frozenset({
    "async_lagged_grad_discard_ratio", "backoff", "c1", "center_parameter_update_method",
    "delta_add_rate", "do_average_in_cpu", "l1weight", "l2weight", "l2weight_zero_iter",
    "max_backoff", "mini_batch_size", "num_batches_per_get_parameter",
    "num_batches_per_send_parameter", "owlqn_steps",
})
"""Keys of `Settings` that only parameter servers or the algorithm OWL-QN read."""
# fmt: on


def settings(
    batch_size: int,
    learning_rate: float = 1e-3,
    learning_rate_decay_a: float = 0.0,
    learning_rate_decay_b: float = 0.0,
    learning_rate_schedule: str = "poly",
    learning_rate_args: str = "",
    learning_method: BaseSGDOptimizer | None = None,
    regularization: L2Regularization | Sequence[L2Regularization] | None = None,
    is_async: bool = False,
    model_average: ModelAverage | None = None,
    gradient_clipping_threshold: float | None = None,
    *,
    num_passes: int | None = None,
    precision: Precision = "float32",
    warmup_passes: float = 0.0,
    warmup_ratio: float = 0.0,
    decay_passes: float = 0.0,
    decay_ratio: float = 0.0,
    min_learning_rate: float = 0.0,
    average_window: float | None = None,
    max_average_window: int | None = None,
    do_average_in_cpu: bool = False,
) -> None:
    """Set the batch size and how parameters are updated, wherever in the config it is called.

    `num_passes` and [`precision`](training.md#bfloat16) are the defaults of their flags.
    Any [schedule](training.md#schedules) can begin with a warm-up. `"cosine"` and `"linear_decay"`
    then fall to `min_learning_rate`, by default over the rest of the run. Give each length in
    passes, or as a ratio of the run.

    The last three arguments are an older way to give `model_average`. `is_async` changes nothing on
    one machine.
    """
    method = instance_arg(
        learning_method or MomentumOptimizer(), BaseSGDOptimizer, "learning_method", "an optimizer"
    )
    method.check()
    if precision not in get_args(Precision):
        raise ConfigError(f"precision must be float32 or bfloat16; got {precision!r}")
    if average_window is not None or max_average_window is not None:
        if model_average is not None:
            raise ConfigError("settings takes model_average or average_window, but not both")
        model_average = ModelAverage(average_window, max_average_window)  # type: ignore[arg-type]
    average = model_average and instance_arg(
        model_average, ModelAverage, "model_average", "a ModelAverage"
    )
    schedule = _schedule(
        learning_rate_schedule,
        learning_rate,
        learning_rate_decay_a,
        learning_rate_decay_b,
        learning_rate_args,
    )
    schedule = _with_lengths(
        schedule,
        warmup_passes=warmup_passes,
        warmup_ratio=warmup_ratio,
        decay_passes=decay_passes,
        decay_ratio=decay_ratio,
        min_learning_rate=min_learning_rate,
    )

    if method.has_own_decay and regularization:
        raise ConfigError(f"{type(method).__name__} takes weight_decay, and no regularization")
    updates = dict(method.parameter_defaults())
    for decay in [] if regularization is None else as_list(regularization):
        updates["l2_rate"] = instance_arg(
            decay, L2Regularization, "regularization", "an L2Regularization"
        ).decay_rate
    if gradient_clipping_threshold is not None:
        updates["clipping_threshold"] = float_arg(
            gradient_clipping_threshold, "gradient_clipping_threshold", minimum=0
        )
    builder = current_builder()
    builder.parameters.apply_settings(updates)
    builder.settings = TrainingSettings(
        int_arg(batch_size, "batch_size"),
        copy(method),
        schedule,
        average.averaging if average else None,
        None if num_passes is None else int_arg(num_passes, "num_passes"),
        precision,
    )


def _schedule(name: str, rate: float, a: float, b: float, args: str) -> Schedule:
    if not isinstance(name, str) or name not in RULES:
        raise ConfigError(f"learning_rate_schedule must be one of {', '.join(RULES)}; got {name!r}")
    schedule = Schedule(
        name,
        float_arg(rate, "learning_rate", minimum=0),
        float_arg(a, "learning_rate_decay_a"),
        float_arg(b, "learning_rate_decay_b"),
        _steps(args) if RULES[name].takes_steps else (),
    )
    if needs := RULES[name].needs(schedule):
        raise ConfigError(f"the {name} schedule needs {needs}")
    return schedule


def _with_lengths(schedule: Schedule, **given: float) -> Schedule:
    checked: dict[str, Any] = {key: float_arg(x, key, minimum=0) for key, x in given.items()}
    for phase in ("warmup", "decay"):
        if checked[f"{phase}_passes"] and checked[f"{phase}_ratio"]:
            raise ConfigError(f"settings takes {phase}_passes or {phase}_ratio, but not both")
    s = replace(schedule, **checked)
    if s.warmup_ratio + s.decay_ratio > 1:
        raise ConfigError("warmup_ratio and decay_ratio are parts of the run, so at most 1 in all")
    if s.min_learning_rate > s.rate:
        raise ConfigError(f"min_learning_rate must be at most learning_rate, {s.rate}")
    if not RULES[s.name].takes_length:
        for key in filter(checked.get, ("decay_passes", "decay_ratio", "min_learning_rate")):
            raise ConfigError(f"{key} needs the cosine or linear_decay schedule, not {s.name}")
    elif s.a or s.b:
        raise ConfigError(f"the {s.name} schedule takes no learning_rate_decay_a or _b")
    return s


def _steps(args: str) -> tuple[tuple[int, float], ...]:
    try:
        pairs = (pair.split(":") for pair in args.strip(", ").split(","))
        steps = [
            (int(bound), float_arg(float(factor), "a factor", minimum=0)) for bound, factor in pairs
        ]
    except (ValueError, AttributeError):
        raise ConfigError(
            f'learning_rate_args must look like "1000:1.0,5000:0.1", got {args!r}'
        ) from None
    if steps != sorted(steps, key=lambda step: step[0]):
        raise ConfigError(f"the bounds in learning_rate_args must rise, got {args!r}")
    return tuple(steps)


def Settings(
    batch_size: int,
    *,
    algorithm: str = "sgd",
    learning_method: str = "momentum",
    learning_rate: float = 1.0,
    ada_rou: float = 0.95,
    ada_epsilon: float = 1e-6,
    adam_beta1: float = 0.9,
    adam_beta2: float = 0.999,
    adam_epsilon: float = 1e-8,
    **others: Any,
) -> None:
    """The older form of `settings`, which names its optimizer and passes other keywords on."""

    def momentum(sparse: bool) -> BaseSGDOptimizer:
        method = MomentumOptimizer(sparse=sparse)
        method.momentum = None  # Leaves it to `default_momentum`.
        return method

    def adagrad() -> BaseSGDOptimizer:
        method = AdaGradOptimizer()
        method.epsilon = float_arg(ada_epsilon, "ada_epsilon", minimum=0)
        return method

    methods: dict[str, Callable[[], BaseSGDOptimizer]] = {
        "momentum": lambda: momentum(sparse=False),
        "sparse_momentum": lambda: momentum(sparse=True),
        "adagrad": adagrad,
        "decayed_adagrad": lambda: DecayedAdaGradOptimizer(ada_rou, ada_epsilon),
        "rmsprop": lambda: RMSPropOptimizer(ada_rou, ada_epsilon),
        "adadelta": lambda: AdaDeltaOptimizer(ada_rou, ada_epsilon),
        "adam": lambda: AdamOptimizer(adam_beta1, adam_beta2, adam_epsilon),
        "adamax": lambda: AdamaxOptimizer(adam_beta1, adam_beta2),
    }
    if algorithm not in ("sgd", "async_sgd"):
        raise ConfigError(f"Settings supports the algorithms sgd and async_sgd, not {algorithm!r}")
    if learning_method not in methods:
        raise ConfigError(
            f"learning_method must be one of {', '.join(methods)}; got {learning_method!r}"
        )
    others = {key: value for key, value in others.items() if key not in _WITHOUT_EFFECT}
    settings(batch_size, learning_rate, learning_method=methods[learning_method](), **others)
