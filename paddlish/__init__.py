"""The PaddlePaddle v1 trainer, in Python 3 and Numba.

result = paddlish.train("config.yaml", save_dir="output", num_passes=10)
paddlish.load(result.best).predict(["a fine film"])
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paddlish.api import Result, train, tune
    from paddlish.errors import PaddlishError
    from paddlish.estimators.classes import Classifier as Classifier
    from paddlish.estimators.classes import Regressor as Regressor
    from paddlish.inference.api import TrainedModel, load
    from paddlish.inference.evaluation.result import Evaluation
    from paddlish.project.init.project import init
    from paddlish.project.init.summary import Project
    from paddlish.training.logging.events import Event

__version__ = "0.1.0"
# The estimators are left out, as `from paddlish import *` must not need their extra.
__all__ = [
    "Evaluation",
    "Event",
    "PaddlishError",
    "Project",
    "Result",
    "TrainedModel",
    "init",
    "install_aliases",
    "load",
    "train",
    "tune",
]

# Each name is imported when it is first used, so that `import paddlish` stays instant.
_LAZY_IMPORTS = {
    "Classifier": "estimators.classes",
    "Evaluation": "inference.evaluation.result",
    "Event": "training.logging.events",
    "PaddlishError": "errors",
    "Project": "project.init.summary",
    "Regressor": "estimators.classes",
    "Result": "api",
    "TrainedModel": "inference.api",
    "init": "project.init.project",
    "load": "inference.api",
    "train": "api",
    "tune": "api",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'paddlish' has no attribute '{name}'")
    return getattr(import_module(f"paddlish.{_LAZY_IMPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def install_aliases() -> None:
    """Make `paddle.trainer_config_helpers`, `py_paddle` and the like importable in this process.

    Loading a config does this. A script that imports `paddle` itself calls it first.
    """
    from paddlish.config.aliases import install

    install()
