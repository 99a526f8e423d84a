"""An import hook that resolves `paddle.*` and `py_paddle` to paddlish's own modules."""

import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType

from paddlish.config.scope import (
    OTHER_APIS,
    RAW_STYLE_NAMES,
    REPLACED_MODULES,
    other_api_message,
    raw_style_message,
    replaced_module_message,
)

ALIAS_PATH = Path(__file__).with_name("alias_path")

_HELPERS = "paddlish.trainer_config_helpers"
_HELPER_MODULES = (
    "activations",
    "attrs",
    "data_sources",
    "evaluators",
    "layers",
    "networks",
    "optimizers",
    "poolings",
)
_UTILITIES = (
    "dump_config",
    "image_util",
    "make_model_diagram",
    "plotcurve",
    "preprocess_img",
    "preprocess_util",
)
_PACKAGES = (
    "paddle",
    "paddle.trainer",
    "paddle.trainer_config_helpers",
    "paddle.utils",
    "py_paddle",
)
_TARGETS = {
    "paddle.trainer.PyDataProvider2": "paddlish.trainer.PyDataProvider2",
    "paddle.trainer.config_parser": "paddlish.trainer.config_parser",
    "paddle.trainer_config_helpers": _HELPERS,
    "paddle.trainer_config_helpers.layer_math": f"{_HELPERS}:layer_math",
    **{f"paddle.trainer_config_helpers.{name}": _HELPERS for name in _HELPER_MODULES},
    **{f"paddle.utils.{name}": f"paddlish.utils.{name}" for name in _UTILITIES},
    "py_paddle": "paddlish.py_paddle",
    "py_paddle.dataprovider_converter": "paddlish.py_paddle.dataprovider_converter",
    "py_paddle.swig_paddle": "paddlish.py_paddle.swig_paddle",
}


class _AliasImporter(MetaPathFinder, Loader):
    """Each alias is a module of its own, so that importing one never alters its target."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname in OTHER_APIS and not path:  # A real package, already in use, has a path.
            raise ImportError(other_api_message(fullname))
        if fullname in _TARGETS or fullname in _PACKAGES:
            # `python -m` takes the origin as the program's name.
            return ModuleSpec(fullname, self, origin=fullname, is_package=fullname in _PACKAGES)
        if fullname in REPLACED_MODULES and not path:
            raise ImportError(replaced_module_message(fullname))
        return None

    def get_code(self, fullname: str) -> CodeType:
        """For `python -m`."""
        return compile(f"from {_TARGETS[fullname]} import main; main()", fullname, "exec")

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ not in _TARGETS:
            return
        name = _TARGETS[module.__name__]
        # With a colon, an ImportError is not read as a missing name.
        target = pkgutil.resolve_name(name if ":" in name else f"{name}:")

        def look_up(name: str) -> object:
            if name in RAW_STYLE_NAMES:
                raise ImportError(raw_style_message(name))
            return getattr(target, name)

        public = [name for name in dir(target) if not name.startswith("_")]
        vars(module).update(__all__=getattr(target, "__all__", public), __getattr__=look_up)


_IMPORTER = _AliasImporter()


def install() -> None:
    """Put the aliases ahead of any installed PaddlePaddle, for the rest of the process."""
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)


def replace_with_alias(name: str) -> None:
    """For a module of `ALIAS_PATH`, while it is being imported as `name`."""
    install()
    sys.modules.pop(name, None)
    import_module(name)
