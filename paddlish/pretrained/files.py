"""The files of a pretrained model, in a folder or on the Hugging Face Hub."""

import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from paddlish.errors import ConfigError
from paddlish.extras import require_extra

logger = logging.getLogger("paddlish")

EXTRA, FEATURE = "pretrained", "a pretrained encoder"
_HUB_NAME = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(\S+))?")
_SMALL_FILES = [
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    "[0-9]_*/config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
    "model.safetensors.index.json",
]
"""Neither these nor the weights can hold code."""


@dataclass(frozen=True)
class ModelFiles:
    name: str
    """As the user gave it."""
    folder: Path
    repository: str | None = None
    """If set, `folder` is one commit of it in the Hub's cache."""

    def has(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"the pretrained model {self.name!r} {problem}")

    def text(self, file: str) -> str:
        if not self.has(file):
            raise self.error(f"has no {file}")
        with self.reading(file):
            return (self.folder / file).read_text("utf-8")

    def json(self, file: str, default: Any = None) -> Any:
        """Without a `default`, the file must exist."""
        if default is not None and not self.has(file):
            return default
        with self.reading(file):
            return json.loads(self.text(file))

    def weights(self, file: str) -> Path:
        """Downloads the file if the cache lacks it."""
        if Path(file).is_absolute() or ".." in Path(file).parts:
            raise self.error(f"names the file {file!r}, which lies outside it")
        if self.repository and not self.has(file):
            from huggingface_hub import file_exists, hf_hub_download

            with _hub_errors(self.name):
                if file_exists(self.repository, file, revision=self.folder.name):
                    logger.info("Downloading %s of %s", file, self.name)
                    hf_hub_download(self.repository, file, revision=self.folder.name)
        if not self.has(file):
            raise self.error(
                f"has no {file}. Other formats, such as pytorch_model.bin, are pickles and could "
                "run code; save_pretrained in transformers converts one that you trust"
            )
        return self.folder / file

    @contextmanager
    def reading(self, file: str) -> Iterator[None]:
        """Blames `file` for whatever goes wrong. Rust libraries raise a bare `Exception`."""
        try:
            yield
        except ConfigError:
            raise
        except Exception as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise self.error(f"has a {file} that cannot be read: {cause}") from None


def open_model(name_or_folder: str | os.PathLike[str]) -> ModelFiles:
    """A folder, or else `OWNER/NAME` or `OWNER/NAME@REVISION` on the Hub."""
    name = os.fspath(name_or_folder)
    if os.path.isdir(name):
        return ModelFiles(name, Path(name).absolute())
    if not (match := _HUB_NAME.fullmatch(name)):
        raise ConfigError(f"there is no folder {name!r}, and that is no name of a model on the Hub")
    return ModelFiles(name, _snapshot(name, match[1], match[2]), match[1])


@cache
def _snapshot(name: str, repository: str, revision: str | None) -> Path:
    """Cached, so that all the files of one run come from one commit."""
    require_extra(EXTRA, "huggingface_hub", FEATURE)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Hidden(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

    with _hub_errors(name):
        folder = snapshot_download(
            repository, revision=revision, allow_patterns=_SMALL_FILES, tqdm_class=Hidden
        )
    return Path(folder)


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its HTTP client has errors of its own, and changes by release.
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        if status in (401, 403, 404):
            cause = f"it has no such model, or needs a login for it (HTTP {status})"
            cause += "; a name starts with its owner, as in OWNER/NAME" * ("/" not in name)
        raise ConfigError(
            f"there is no folder {name!r}, and it cannot be fetched from the Hugging Face Hub: "
            f"{cause}"
        ) from None
