"""What scripts and configs import from `paddle.trainer.config_parser`."""

import logging
from dataclasses import dataclass
from pathlib import Path

from paddlish.config.loading import isolated_config, load_config
from paddlish.graph.model import Layer, Model
from paddlish.graph.settings import Settings
from paddlish.layers import PRELUDE

__all__ = ["logger", "parse_config"]
__all__ += list(PRELUDE)

logger = logging.getLogger("paddlish.config")


@dataclass(frozen=True)
class ParameterConfig:
    name: str
    size: int
    dims: list[int]
    is_static: bool


@dataclass(frozen=True)
class LayerInputConfig:
    input_layer_name: str
    input_parameter_name: str


@dataclass(frozen=True)
class LayerConfig:
    name: str
    type: str
    size: int
    inputs: list[LayerInputConfig]
    bias_parameter_name: str


class ModelConfig:
    """The fields of Paddle's message that scripts read."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.input_layer_names = list(model.inputs)
        self.output_layer_names = [layer.name for layer in model.outputs]
        self.layers = [_layer_config(layer) for layer in model.layers if layer.size]
        self.parameters = [
            ParameterConfig(name, x.size, list(x.shape), x.static)
            for name, x in model.parameters.items()
        ]


def _layer_config(layer: Layer) -> LayerConfig:
    weights, kind = layer.parameters, layer.function.removesuffix("_layer")
    inputs = [LayerInputConfig(x.full_name, weights.get(i, "")) for i, x in enumerate(layer.inputs)]
    return LayerConfig(layer.full_name, kind, layer.size, inputs, weights.get("bias", ""))


@dataclass(frozen=True)
class TrainerConfig:
    model_config: ModelConfig
    opt_config: Settings


def parse_config(trainer_config: str | Path, config_arg_str: str = "") -> TrainerConfig:
    """Run a config with no preset arguments. No provider is imported."""
    with isolated_config(trainer_config):
        model = load_config(trainer_config, config_arg_str, trains=False).model
    return TrainerConfig(ModelConfig(model), model.settings)


globals().update(PRELUDE)
