"""The functions that make no layer: settings, defaults, data sources, inputs and outputs."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from paddlish.errors import ConfigError
from paddlish.graph.settings import DataSource, Schedule
from paddlish.graph.settings import Settings as TrainingSettings
from paddlish.layers.core.arguments import instance, listed, number, whole
from paddlish.layers.core.layer_builder import Layers, check_layer
from paddlish.layers.core.model_builder import LayerOutput, current
from paddlish.layers.core.parameters import NORMAL, UNIFORM
from paddlish.layers.core.tracing import recorded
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

__all__ = ["define_py_data_sources2", "inputs", "outputs", "settings"]

SCHEDULES = ("constant", "poly", "caffe_poly", "exp", "discexp", "linear", "manual", "pass_manual")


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
    average_window: float | None = None,
    max_average_window: int | None = None,
    do_average_in_cpu: bool = False,
) -> None:
    """Set the batch size and how parameters are updated, wherever in the config it is called.

    The last three arguments are an older way to give `model_average`. `is_async` changes nothing on
    one machine.
    """
    method = instance(
        learning_method or MomentumOptimizer(), BaseSGDOptimizer, "learning_method", "an optimizer"
    )
    if average_window is not None or max_average_window is not None:
        if model_average is not None:
            raise ConfigError("settings takes model_average or average_window, but not both")
        model_average = ModelAverage(average_window, max_average_window)  # type: ignore[arg-type]
    average = model_average and instance(
        model_average, ModelAverage, "model_average", "a ModelAverage"
    )
    schedule = _schedule(
        learning_rate_schedule,
        learning_rate,
        learning_rate_decay_a,
        learning_rate_decay_b,
        learning_rate_args,
    )

    updates = {} if method.momentum is None else {"momentum": method.momentum}
    for decay in [] if regularization is None else listed(regularization):
        updates["l2_rate"] = instance(
            decay, L2Regularization, "regularization", "an L2Regularization"
        ).decay_rate
    if gradient_clipping_threshold is not None:
        updates["clipping_threshold"] = number(
            gradient_clipping_threshold, "gradient_clipping_threshold", least=0
        )
    builder = current()
    builder.parameters.apply_settings(updates)
    builder.settings = TrainingSettings(
        whole(batch_size, "batch_size"),
        method.optimizer,
        schedule,
        average.averaging if average else None,
    )


def _schedule(name: str, rate: float, a: float, b: float, args: str) -> Schedule:
    if name not in SCHEDULES:
        raise ConfigError(
            f"learning_rate_schedule must be one of {', '.join(SCHEDULES)}; got {name!r}"
        )
    a, b = number(a, "learning_rate_decay_a"), number(b, "learning_rate_decay_b")
    if name in ("caffe_poly", "exp", "discexp") and not (a > 0 and (b or name == "caffe_poly")):
        needs = "a positive learning_rate_decay_a" + (
            "" if name == "caffe_poly" else " and a non-zero learning_rate_decay_b"
        )
        raise ConfigError(f"the {name} schedule needs {needs}")
    steps = []
    if name.endswith("manual"):
        try:
            pairs = (pair.split(":") for pair in args.strip(", ").split(","))
            steps = [
                (int(bound), number(float(factor), "a factor", least=0)) for bound, factor in pairs
            ]
        except (ValueError, AttributeError):
            raise ConfigError(
                f'learning_rate_args must look like "1000:1.0,5000:0.1", got {args!r}'
            ) from None
        if steps != sorted(steps, key=lambda step: step[0]):
            raise ConfigError(f"the bounds in learning_rate_args must rise, got {args!r}")
    return Schedule(name, number(rate, "learning_rate", least=0), a, b, tuple(steps))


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
    methods: dict[str, Callable[[], BaseSGDOptimizer]] = {
        "momentum": BaseSGDOptimizer,  # Leaves the momentum to `default_momentum`.
        "sparse_momentum": lambda: MomentumOptimizer(sparse=True),
        "adagrad": AdaGradOptimizer,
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
    method = methods[learning_method]()
    method.momentum = None
    if learning_method == "adagrad":
        method.optimizer = replace(
            method.optimizer, epsilon=number(ada_epsilon, "ada_epsilon", least=0)
        )
    settings(batch_size, learning_rate, learning_method=method, **others)


def get_config_arg(name: str, type: Callable[[Any], Any], default: Any = None) -> Any:
    """The value of `name` in `--config_args`, converted by `type`; or else `default`."""
    text = current().arguments.get(name)
    if type is bool:
        spellings = dict.fromkeys(("1", "true", "True"), True) | dict.fromkeys(
            ("0", "false", "False"), False
        )
        if text and text not in spellings:
            raise ConfigError(
                f"the config argument {name} must be one of {', '.join(spellings)}; got {text!r}"
            )
        return spellings[text] if text else default
    if text is None:
        return None if default is None else type(default)
    try:
        return type(text)
    except ValueError:
        raise ConfigError(
            f"the config argument {name}={text} is not a valid {type.__name__}"
        ) from None


def define_py_data_sources2(
    train_list: str | Sequence[str] | None,
    test_list: str | Sequence[str] | None,
    module: str | Sequence[str] | None,
    obj: str | Callable[..., Any] | Sequence[str | Callable[..., Any]],
    args: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
) -> None:
    """Name the provider `obj` of `module`, and the files that it reads to train and to test.

    A list is the name of a text file with an entry on each line, or the entries themselves.
    `module`, `obj` and `args` may each be a pair: one for training and one for testing.
    """
    builder = current()

    def source(files: Any, side: int) -> DataSource | None:
        if files is None:
            return None
        own_module, own_obj, own_args = (_side(value, side) for value in (module, obj, args))
        if not isinstance(own_args, Mapping | None):
            raise ConfigError(
                f"args must be a dict of keywords for the provider's init_hook, got {own_args!r}"
            )
        if not isinstance(files, str | os.PathLike | list | tuple):
            raise ConfigError(
                f"a list of data must be a file name or a list of entries, got {files!r}"
            )
        entries = tuple(files) if isinstance(files, list | tuple) else os.fspath(files)
        return DataSource(entries, own_module, own_obj, dict(own_args or {}), builder.place())

    builder.train_data = source(train_list, 0) or builder.train_data
    builder.test_data = source(test_list, 1) or builder.test_data


def _side(value: Any, side: int) -> Any:
    return value[side] if isinstance(value, list | tuple) and len(value) == 2 else value


def inputs(layers: Layers, *more: LayerOutput) -> None:
    """Fix the order of a provider's slots. By default it is that in which `outputs` meets them."""
    Inputs(*(check_layer(layer, "inputs()").name for layer in [*listed(layers), *more]))


def outputs(layers: Layers, *more: LayerOutput) -> None:
    """Name the model's outputs. The reported cost is the sum of all their values."""
    builder = current()
    builder.outputs += [
        (check_layer(layer, "outputs()"), builder.place()) for layer in [*listed(layers), *more]
    ]


def Inputs(*names: str) -> None:
    """Like `inputs`, by name. The layers may come later."""
    builder = current()
    builder.inputs += [
        (instance(name, str, "each of Inputs", "a name"), builder.place()) for name in names
    ]


def Outputs(*names: str) -> None:
    """Like `outputs`, by name. The layers may come later."""
    builder = current()
    builder.outputs += [
        (instance(name, str, "each of Outputs", "a name"), builder.place()) for name in names
    ]


def model_type(name: str) -> None:
    """Accepts `nn` and `recurrent_nn`; the layers themselves say which a model is."""
    if name not in ("nn", "recurrent_nn"):
        raise ConfigError(f"model_type must be 'nn' or 'recurrent_nn', got {name!r}")


def default_momentum(value: float) -> None:
    """The momentum of later parameters."""
    current().parameters.defaults.updates["momentum"] = number(value, "default_momentum", least=0)


def default_decay_rate(value: float) -> None:
    """The L2 rate of later parameters."""
    current().parameters.defaults.updates["l2_rate"] = number(value, "default_decay_rate", least=0)


def default_gradient_clipping_threshold(value: float) -> None:
    """The limit on each element of later parameters' gradients."""
    threshold = number(value or 0, "default_gradient_clipping_threshold", least=0)
    current().parameters.defaults.updates["clipping_threshold"] = threshold


def default_initial_std(value: float) -> None:
    """The deviation of later parameters whose attributes give none."""
    current().parameters.defaults.std = number(value, "default_initial_std", least=0)


def default_initial_mean(value: float) -> None:
    """The mean of later parameters whose attributes give none."""
    current().parameters.defaults.mean = number(value, "default_initial_mean")


def default_initial_strategy(value: int) -> None:
    """Later parameters are normal for 0, and for 1 uniform on mean ± deviation."""
    if value not in (NORMAL, UNIFORM):
        raise ConfigError(
            f"default_initial_strategy must be 0 (normal) or 1 (uniform), got {value!r}"
        )
    current().parameters.defaults.strategy = value


def default_initial_smart(value: bool) -> None:
    """If true, all later parameters, biases too, have mean 0 and deviation 1 / sqrt(rows)."""
    current().parameters.defaults.smart = bool(value)


def default_device(value: int) -> None:
    """Means nothing on a CPU."""
    whole(value, "default_device", least=-1)


def default_num_batches_regularization(value: int) -> None:
    """Paddle's way to save time by decaying every `value` batches. Here every batch decays."""
    whole(value, "default_num_batches_regularization")


PRELUDE: dict[str, Callable[..., Any]] = {
    function.__name__: recorded(function)
    for function in (
        Inputs,
        Outputs,
        Settings,
        default_decay_rate,
        default_device,
        default_gradient_clipping_threshold,
        default_initial_mean,
        default_initial_smart,
        default_initial_std,
        default_initial_strategy,
        default_momentum,
        default_num_batches_regularization,
        model_type,
    )
} | {"get_config_arg": get_config_arg}
"""The names that a config has without an import."""
