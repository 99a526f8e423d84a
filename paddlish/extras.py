"""Checks for optional dependencies, which pip installs as extras."""

from importlib import import_module

from paddlish.errors import PaddlishError


def require_extra(extra: str, module: str, feature: str) -> None:
    try:
        import_module(module)
    except ImportError as error:
        raise PaddlishError(
            f"{feature} needs the {module} package ({error}); "
            f"install it with: pip install 'paddlish[{extra}]'"
        ) from error
