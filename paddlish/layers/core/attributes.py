"""Attributes of parameters and of layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from paddlish.errors import ConfigError
from paddlish.layers.core.arguments import instance_arg, optional_float_arg, optional_seed_arg

__all__ = [
    "ExtraAttr",
    "ExtraLayerAttribute",
    "HookAttr",
    "HookAttribute",
    "ParamAttr",
    "ParameterAttribute",
]


@dataclass
class HookAttribute:
    """Magnitude pruning, for the `update_hooks` of a `ParamAttr`. `type` must be `"pruning"`.

    When training starts, the smallest `sparsity_ratio` of the values, by default 0.6, become 0 and
    stay so.
    """

    type: str
    sparsity_ratio: float | None = None

    def __post_init__(self) -> None:
        if self.type != "pruning":
            raise ConfigError(f"the only type of HookAttr is 'pruning', got {self.type!r}")
        if (optional_float_arg(self.sparsity_ratio, "sparsity_ratio", minimum=0) or 0) > 1:
            raise ConfigError(f"sparsity_ratio must be at most 1, got {self.sparsity_ratio}")


@dataclass
class ParameterAttribute:
    """How a parameter is named, initialised and updated.

    All users of a `name` share one parameter, whose first use decides its attributes. Initial
    values are normal if `initial_std` or `initial_mean` is given, uniform between `initial_min` and
    `initial_max` if those are, and else normal with std 1 / sqrt(rows). `learning_rate` multiplies
    the global rate; `l1_rate`, `l2_rate` (weight decay), `momentum` and the threshold replace the
    global ones. A static parameter is frozen, as with `requires_grad=False`. `sparse_update`
    updates only the rows that a batch uses.

    `initial_value` is an array, a `.npy` file, or word2vec or GloVe text. For text, `dictionary`
    gives each word's row: a dict, a list of words, or a file with a word on each line. By default
    it is the vocabulary that a built-in provider learnt. Rows that the text lacks are drawn as
    usual. With a `seed`, the draws do not depend on the name. In place of `initial_value`, an
    `initializer` takes the parameter's name and gives an array.

    With `round_to`, each pass ends by rounding the values to multiples of it. Small ones become 0,
    and the saved model is far smaller, most of all if it is a power of 2.
    """

    name: str | None = None
    is_static: bool = False
    initial_std: float | None = None
    initial_mean: float | None = None
    initial_max: float | None = None
    initial_min: float | None = None
    l1_rate: float | None = None
    l2_rate: float | None = None
    learning_rate: float | None = None
    momentum: float | None = None
    gradient_clipping_threshold: float | None = None
    sparse_update: bool = False
    _: KW_ONLY
    initial_value: Any = None
    dictionary: Mapping[str, int] | Sequence[str] | str | None = None
    seed: int | None = None
    initializer: Callable[[str], Any] | None = None
    update_hooks: HookAttribute | None = None
    round_to: float | None = None

    def __post_init__(self) -> None:
        if self.name is not None and not instance_arg(
            self.name, str, "ParamAttr's name", "a string"
        ):
            raise ConfigError("ParamAttr's name is empty")
        for key in ("initial_mean", "initial_max", "initial_min"):
            optional_float_arg(getattr(self, key), f"ParamAttr's {key}")
        for key in (
            "initial_std",
            "l1_rate",
            "l2_rate",
            "learning_rate",
            "momentum",
            "gradient_clipping_threshold",
            "round_to",
        ):
            optional_float_arg(getattr(self, key), f"ParamAttr's {key}", minimum=0)
        if self.initializer and self.initial_value is not None:
            raise ConfigError("ParamAttr takes initial_value or initializer, but not both")
        if self.update_hooks and (self.sparse_update or self.l1_rate):
            raise ConfigError("a pruned parameter can have neither sparse_update nor l1_rate")
        if self.round_to and (self.sparse_update or self.update_hooks):
            raise ConfigError(
                "a parameter with round_to can have neither sparse_update nor pruning"
            )
        if self.dictionary is not None and self.initial_value is None:
            raise ConfigError("ParamAttr has a dictionary but no initial_value")
        self.seed = optional_seed_arg(self.seed)
        if (self.initial_min is None) != (self.initial_max is None):
            raise ConfigError("ParamAttr needs both initial_min and initial_max, or neither")
        if self.initial_min is not None and self.initial_max is not None:
            if self.is_normal:
                raise ConfigError(
                    "ParamAttr takes initial_std and initial_mean, or initial_min and initial_max"
                )
            if self.initial_min > self.initial_max:
                raise ConfigError(
                    f"ParamAttr's initial_min {self.initial_min} is above its initial_max"
                )

    @property
    def is_normal(self) -> bool:
        return self.initial_std is not None or self.initial_mean is not None


@dataclass
class ExtraLayerAttribute:
    """Dropout, gradient clipping, device and seed of a layer's output.

    `drop_rate` zeroes that fraction of it in training, and scales it by 1 - `drop_rate` in testing.
    `error_clipping_threshold` clamps each element of its gradient. Under `--use_gpu`, a `device` of
    -1 keeps the layer and its parameters on the CPU, and any other means the job's one GPU.
    With a `seed`, the layer's random draws and initial values do not depend on its name.
    """

    error_clipping_threshold: float | None = None
    drop_rate: float | None = None
    device: int | None = None
    seed: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        optional_float_arg(self.error_clipping_threshold, "error_clipping_threshold", minimum=0)
        optional_float_arg(self.drop_rate, "drop_rate", minimum=0, below=1)
        optional_float_arg(self.device, "device")
        self.seed = optional_seed_arg(self.seed)


HookAttr = HookAttribute
ParamAttr = ParameterAttribute
ExtraAttr = ExtraLayerAttribute
