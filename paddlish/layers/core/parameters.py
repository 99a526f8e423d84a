"""Creates a config's parameters from their attributes and the config's defaults."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from paddlish.errors import ConfigError
from paddlish.graph.model import Parameter
from paddlish.layers.core.attributes import ParamAttr
from paddlish.layers.core.pretrained_vectors import pretrained_initializer

NORMAL, UNIFORM = 0, 1
DEFAULT_STD = 0.01
_SPARSITY = 0.6


@dataclass
class Defaults:
    """What the `default_*` functions and `settings` have set so far."""

    std: float | None = None
    mean: float | None = None
    strategy: int = NORMAL
    smart: bool = False
    updates: dict[str, float] = field(default_factory=dict)
    """Momentum, weight decay and clipping, by field of `Parameter`."""


class ParameterRegistry:
    """A config's parameters by name. Layers that use the same name share one."""

    def __init__(self, locate: Callable[[Any], Path]) -> None:
        """`locate` finds a file that the config names."""
        self.locate = locate
        self.defaults = Defaults()
        self._parameters: dict[str, Parameter] = {}
        self._unset_fields: list[tuple[Parameter, str]] = []
        """The fields that nothing had set when their parameter was made."""
        self._places: dict[str, str] = {}
        self.biases_and_gains: list[Parameter] = []
        """Those with no weight decay of their own."""

    def get_or_create(
        self, name: str, shape: tuple[int, int], attr: ParamAttr, std: float | None, place: str
    ) -> Parameter:
        """The parameter called `name`. `std` is the layer's own default, if it has one."""
        if name in self._parameters:
            existing = self._parameters[name]
            if existing.shape != shape:
                raise ConfigError(
                    f"needs parameter '{name}' to be {shape[0]} x {shape[1]}, "
                    f"but {self._places[name]} made it {existing.shape[0]} x {existing.shape[1]}"
                )
            return existing
        parameter = Parameter(
            name, shape, static=bool(attr.is_static), sparse_update=bool(attr.sparse_update)
        )
        parameter.mean, parameter.spread, parameter.uniform = self._initializer(attr, shape[0], std)
        parameter.stream = None if attr.seed is None else f"@{attr.seed}"
        if attr.initializer:
            attr = replace(attr, initial_value=attr.initializer(name), initializer=None)
        if hook := attr.update_hooks:
            parameter.sparsity = _SPARSITY if hook.sparsity_ratio is None else hook.sparsity_ratio
        if attr.initial_value is not None:
            parameter.pretrained = pretrained_initializer(name, shape, attr, self.locate, place)
        parameter.l1_rate, parameter.round_to = attr.l1_rate or 0.0, attr.round_to or 0.0
        parameter.learning_rate = 1.0 if attr.learning_rate is None else attr.learning_rate
        overrides = {
            "momentum": attr.momentum,
            "l2_rate": attr.l2_rate,
            "clipping_threshold": attr.gradient_clipping_threshold,
        }
        for key, given in overrides.items():
            value = self.defaults.updates.get(key) if given is None else given
            if value is None:
                self._unset_fields.append((parameter, key))
            else:
                setattr(parameter, key, value)
        self._parameters[name], self._places[name] = parameter, place
        return parameter

    def names(self) -> list[str]:
        return list(self._parameters)

    def __contains__(self, name: str) -> bool:
        return name in self._parameters

    def __getitem__(self, name: str) -> Parameter:
        if name not in self:
            raise ConfigError(f"there is no parameter {name!r}")
        return self._parameters[name]

    def _initializer(
        self, attr: ParamAttr, rows: int, std: float | None
    ) -> tuple[float, float, bool]:
        """(mean, standard deviation or half the uniform range, whether it is uniform)."""
        defaults = self.defaults
        by_fan_in = 1 / math.sqrt(rows)
        if defaults.smart:
            return 0.0, by_fan_in, False
        if attr.initial_min is not None and attr.initial_max is not None:
            return (
                (attr.initial_max + attr.initial_min) / 2,
                (attr.initial_max - attr.initial_min) / 2,
                True,
            )
        fallback_std = (
            DEFAULT_STD if attr.is_normal or attr.is_static else by_fan_in if std is None else std
        )
        scale = next(
            value for value in (attr.initial_std, defaults.std, fallback_std) if value is not None
        )
        mean = (defaults.mean or 0.0) if attr.initial_mean is None else attr.initial_mean
        return mean, scale, defaults.strategy == UNIFORM and not attr.is_normal

    def apply_settings(self, updates: dict[str, float]) -> None:
        """Set defaults for later parameters, and for earlier ones that had none."""
        self.defaults.updates |= updates
        for parameter, key in self._unset_fields:
            setattr(parameter, key, updates.get(key, 0.0))

    def finish(self, *, spare_biases: bool) -> dict[str, Parameter]:
        for parameter in self.biases_and_gains if spare_biases else ():
            parameter.l2_rate = 0.0
        for name, parameter in self._parameters.items():
            if parameter.l1_rate and parameter.momentum:
                raise ConfigError(
                    f"parameter '{name}' cannot have both l1_rate and a momentum",
                    self._places[name],
                )
        return self._parameters
