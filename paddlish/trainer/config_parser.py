"""What scripts and configs import from `paddle.trainer.config_parser`."""

import logging
from dataclasses import dataclass
from pathlib import Path

from paddlish.config.loading import isolated_config, load_config
from paddlish.graph.model import Model
from paddlish.layers import PRELUDE

__all__ = ["logger", "parse_config"]
__all__ += list(PRELUDE)

logger = logging.getLogger("paddlish.config")


@dataclass(frozen=True)
class TrainerConfig:
    model_config: Model


def parse_config(trainer_config: str | Path, config_arg_str: str = "") -> TrainerConfig:
    """Run a config with no preset arguments. No provider is imported."""
    with isolated_config(trainer_config):
        return TrainerConfig(load_config(trainer_config, config_arg_str).model)


globals().update(PRELUDE)
