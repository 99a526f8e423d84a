"""An import hook that resolves `paddle.*` and `py_paddle` to paddlish's own modules."""

import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from paddlish.config.scope import OTHER_APIS, RAW_STYLE_NAMES, other_api_message, raw_style_message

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
    "paddle.utils.image_util": "paddlish.utils.image_util",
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
            return ModuleSpec(fullname, self, is_package=fullname in _PACKAGES)
        return None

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
