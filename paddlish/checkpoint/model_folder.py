"""A saved model: Paddle's parameter files and config, with a manifest and the training state."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from paddlish import __version__
from paddlish.checkpoint import MissingStrategy, sparse
from paddlish.checkpoint.initial_values import initialise
from paddlish.checkpoint.io import Checksum, DamageError, SyncedFolder, verify, wrap_os_errors
from paddlish.checkpoint.manifest import MANIFEST, read_manifest
from paddlish.checkpoint.missing import describe_absent, describe_other_folder, may_be_model
from paddlish.checkpoint.parameter_file import Array, parameter_bytes, read_parameter
from paddlish.checkpoint.shards import GlobalArray
from paddlish.checkpoint.state_file import STATE
from paddlish.config import DESCRIPTION
from paddlish.config.loading import Config
from paddlish.errors import ModelFileError
from paddlish.graph.model import Model
from paddlish.paths import is_yaml
from paddlish.providers.registry import PROVIDER_FILE

logger = logging.getLogger("paddlish")

_DONE = "done"
_CONFIG_POINTER = "path.txt"
_OWN_FILES = (_DONE, _CONFIG_POINTER, MANIFEST, STATE, DESCRIPTION, PROVIDER_FILE)
_MAX_NAME_BYTES = 255
_PASS_FOLDER = re.compile(r"pass-\d{5,}(-\d{3,}|-batch-\d+)?")


def pass_folder(save_dir: str, pass_id: int, suffix: str = "") -> str:
    """Text rather than a `Path`, so that the log shows `save_dir` as the user wrote it."""
    return os.path.join(save_dir, f"pass-{pass_id:05d}{suffix}")


def pass_folders(save_dir: str) -> list[str]:
    """The existing pass folders, whichever run wrote them, sorted by name."""
    with wrap_os_errors(f"cannot read {save_dir}"):
        names = os.listdir(save_dir) if os.path.isdir(save_dir) else []
    return [os.path.join(save_dir, name) for name in sorted(filter(_PASS_FOLDER.fullmatch, names))]


def is_complete(folder: str) -> bool:
    return Path(folder, _DONE).exists()


def require_complete(folder: str) -> None:
    _require_folder(folder)
    if not is_complete(folder):
        raise ModelFileError(f"{folder} was not saved to the end: it has no '{_DONE}' file")


def check_parameter_names(model: Model) -> None:
    """Each name is used as a file name, so it must be one."""
    for name in model.parameters:
        if name in ("", ".", "..", *_OWN_FILES):
            problem = "that name is taken in a model's folder"
        elif any(character in name for character in "/\\\0"):
            problem = "it holds a path separator"
        elif len(os.fsencode(name)) > _MAX_NAME_BYTES:
            problem = f"it is longer than {_MAX_NAME_BYTES} bytes"
        else:
            continue
        raise ModelFileError(
            f"parameter {name[:80]!r} cannot be a file name: {problem}; rename it or its layer"
        )


def sparse_parameters(config: Config) -> list[str]:
    """The large ones that may well be mostly zero. Paddle's configs keep Paddle's files."""
    is_paddles = not (is_yaml(config.path) or config.readers.fitted_state)
    return [
        name
        for name, x in config.model.parameters.items()
        if x.size >= sparse.MIN_SIZE and (x.round_to or (x.starts_at_zero and not is_paddles))
    ]


def write_model(
    folder: SyncedFolder, config: Config, values_of: Callable[[str], Iterable[Array]]
) -> dict[str, Checksum]:
    """The files that Paddle would write."""
    parameters, sparse_names = config.model.parameters, sparse_parameters(config)
    config_name = config.path.name
    while config_name in parameters or config_name in _OWN_FILES:
        config_name += config.path.suffix or ".py"  # The suffix tells Python from YAML.
    texts = {
        config_name: config.text,
        _CONFIG_POINTER: os.fsencode(config_name),
        _DONE: f"paddlish {__version__}\n".encode(),
    }
    if config.readers.fitted_state:
        texts[PROVIDER_FILE] = config.readers.fitted_state.encoded
    return {
        name: folder.write(
            name, parameter_bytes(name, x.size, values_of(name), name in sparse_names)
        )
        for name, x in parameters.items()
    } | {name: folder.write(name, [text]) for name, text in texts.items()}


def load_parameters(
    folder: str,
    model: Model,
    values: Mapping[str, GlobalArray],
    missing: MissingStrategy,
    seed: int,
) -> None:
    """Fill `values` in place from the files in `folder`, and check any checksums that it has."""
    logger.info("Loading parameters from %s", folder)
    # A live run may repoint `best` or `latest`, and delete the link's old target.
    while True:
        target = resolve_link(folder)
        try:
            _load(target, model, values, missing, seed)
            _require_folder(target)
            return
        except ModelFileError as error:
            if resolve_link(folder) != target:
                continue
            _require_folder(folder)  # Names the link, if its target is gone.
            if isinstance(error, DamageError):
                advice = f"to load the files as they stand, delete {Path(target, MANIFEST)}"
                raise DamageError(f"{error}; {advice}") from error
            raise


def _load(
    folder: str,
    model: Model,
    values: Mapping[str, GlobalArray],
    missing: MissingStrategy,
    seed: int,
) -> None:
    _require_folder(folder)
    checksums = _checksums(folder)
    if PROVIDER_FILE in checksums:
        verify(Path(folder, PROVIDER_FILE), checksums[PROVIDER_FILE])
    for name, parameter in model.parameters.items():
        path = Path(folder, name)
        if path.exists():
            with wrap_os_errors(f"cannot read {path}"):
                read_parameter(path, values[name], checksums.get(name))
        elif missing == "rand":
            logger.info("%s is missing, and starts as the config says", path)
            initialise(parameter, seed, values[name])
        elif missing == "zero":
            logger.info("%s is missing, and starts at zero", path)
            values[name].fill(0)
        else:
            require_model(folder, model)
            raise ModelFileError(_describe_missing(folder, name))


def saved_config(folder: str) -> Path:
    """The copy of the config that was saved with a model."""
    _require_folder(folder)
    if not may_be_model(folder):
        raise ModelFileError(describe_other_folder(folder))
    pointer = Path(folder, _CONFIG_POINTER)
    with wrap_os_errors(f"without --config, the config is found through {pointer}"):
        path = Path(folder, Path(os.fsdecode(pointer.read_bytes().strip())).name)
    try:
        checksums = _checksums(folder)
        for file in (pointer, path):
            if file.name in checksums:
                verify(file, checksums[file.name])
    except DamageError as error:
        raise DamageError(f"{error}; name a config with --config") from error
    return path


def saved_overrides(folder: str) -> list[str]:
    """Each `--set` that a model was trained with."""
    manifest = read_manifest(folder) if os.path.isdir(folder) else None
    return manifest.overrides if manifest else []


def _checksums(folder: str) -> dict[str, Checksum]:
    manifest = read_manifest(folder)
    return manifest.files if manifest else {}


def resolve_link(folder: str) -> str:
    """A symlink's target, with the parent folder as the user wrote it; or else `folder`."""
    link = Path(folder)
    return str(link.parent / link.readlink()) if link.is_symlink() else folder


def _require_folder(folder: str) -> None:
    if os.path.isdir(folder):
        return
    raise ModelFileError(f"there is no model folder {folder}; {describe_absent(folder)}")


def require_model(folder: str, model: Model) -> None:
    """Bare parameter files count as a model. A folder with none of them is something else."""
    _require_folder(folder)
    if not may_be_model(folder) and not any(Path(folder, x).is_file() for x in model.parameters):
        raise ModelFileError(describe_other_folder(folder))


def _describe_missing(folder: str, name: str) -> str:
    return (
        f"{folder} has no file for parameter '{name}', so it was saved by another model; "
        "to train on with that parameter new, add --load_missing_parameter_strategy=rand (or zero)"
    )
