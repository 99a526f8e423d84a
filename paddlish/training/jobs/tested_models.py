"""Which saved models `--job=test` evaluates."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path

from paddlish.checkpoint import model_folder
from paddlish.errors import ModelFileError
from paddlish.training.options import JobOptions

logger = logging.getLogger("paddlish")

_WAIT_SECONDS = 60


def tested_models(options: JobOptions) -> Iterator[tuple[int, str]]:
    """Each model's folder, with the pass number that the log shows for it."""
    if options.model_list:
        yield from enumerate(_read_list(options.model_list))
    elif options.init_model_path:
        yield 0, options.init_model_path
    else:
        for pass_id in _saved_passes(options):
            folder = model_folder.pass_folder(options.save_dir, pass_id)
            while options.test_wait and not model_folder.is_complete(folder):
                logger.info("Waiting for %s", folder)
                time.sleep(_WAIT_SECONDS)
            model_folder.require_complete(folder)
            yield pass_id, folder


def _saved_passes(options: JobOptions) -> Iterator[int]:
    wanted = range(max(options.test_pass, 0), options.num_passes)
    on_period = wanted[-wanted.start % options.saving_period :: options.saving_period]
    # Training always saves its last pass, so that one stands in when the period picks none.
    return iter(on_period or wanted[-1:])


def _read_list(path: str) -> list[str]:
    try:
        text = Path(path).read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise ModelFileError(f"cannot read the model list {path}: {error.strerror}") from error
    folders = [line.strip() for line in text.splitlines() if line.strip()]
    if not folders:
        raise ModelFileError(f"the model list {path} names no folders")
    return folders
