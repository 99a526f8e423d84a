"""Libraries that only some users install."""

from importlib import import_module

from paddlish.errors import PaddlishError


def require_extra(extra: str, module: str, user: str) -> None:
    try:
        import_module(module)
    except ImportError as error:
        raise PaddlishError(
            f"{user} needs the {module} package ({error}); "
            f"install it with: pip install 'paddlish[{extra}]'"
        ) from error
