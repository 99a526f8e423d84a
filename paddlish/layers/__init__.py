"""The vocabulary of configs, a module for each family. Each lists its public names in `__all__`."""

from paddlish.layers.settings.prelude import PRELUDE

__all__ = ["PRELUDE"]
