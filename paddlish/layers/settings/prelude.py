"""Config arguments, and the other functions that a config can call without an import."""

from collections.abc import Callable, Mapping
from typing import Any

from paddlish.errors import ConfigError
from paddlish.layers.core.model_builder import current_builder
from paddlish.layers.core.tracing import traced
from paddlish.layers.settings import defaults
from paddlish.layers.settings.data_sources import Inputs, Outputs
from paddlish.layers.settings.optimization import Settings


def get_config_arg(name: str, type: Callable[[Any], Any], default: Any = None) -> Any:
    """The value of `name` in `--config_args`, converted by `type`; or else `default`."""
    text = current_builder().arguments.get(name)
    if type is bool:
        booleans = dict.fromkeys(("1", "true", "True"), True) | dict.fromkeys(
            ("0", "false", "False"), False
        )
        if text and text not in booleans:
            raise ConfigError(
                f"the config argument {name} must be one of {', '.join(booleans)}; got {text!r}"
            )
        return booleans[text] if text else default
    if text is None:
        return None if default is None else type(default)
    try:
        return type(text)
    except ValueError:
        raise ConfigError(
            f"the config argument {name}={text} is not a valid {type.__name__}"
        ) from None


def search_space(ranges: Mapping[str, Any]) -> None:
    """Give `paddlish tune` a range such as `"1e-4..1e-1"`, or a list, for each path.

    Other commands ignore it.
    """
    if not isinstance(ranges, Mapping):
        raise ConfigError(f"search_space takes a mapping of paths to ranges, got {ranges!r}")
    builder = current_builder()
    builder.search_space |= {str(path): (x, builder.place()) for path, x in ranges.items()}


def reset_parser() -> None:
    """Forget the layers, settings and data sources so far."""
    current_builder().reset()


def model_type(name: str) -> None:
    """Accepts `nn` and `recurrent_nn`; the layers themselves say which a model is."""
    if name not in ("nn", "recurrent_nn"):
        raise ConfigError(f"model_type must be 'nn' or 'recurrent_nn', got {name!r}")


PRELUDE: dict[str, Callable[..., Any]] = {
    function.__name__: traced(function)
    for function in (
        Inputs,
        Outputs,
        Settings,
        defaults.default_decay_rate,
        defaults.default_device,
        defaults.default_gradient_clipping_threshold,
        defaults.default_initial_mean,
        defaults.default_initial_smart,
        defaults.default_initial_std,
        defaults.default_initial_strategy,
        defaults.default_momentum,
        defaults.default_num_batches_regularization,
        model_type,
    )
} | {"get_config_arg": get_config_arg, "reset_parser": reset_parser, "search_space": search_space}
"""The names that a config has without an import."""
