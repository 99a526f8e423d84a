"""Checks, before any training, that all ranks have the same version, job and initial values."""

import os
import tempfile
import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from paddlish import __version__
from paddlish.checkpoint.compatibility import changes, describe
from paddlish.checkpoint.io import wrap_os_errors
from paddlish.config.loading import Config
from paddlish.data.loader.data_loader import DataLoader
from paddlish.errors import PaddlishError
from paddlish.graph.lowering import Network
from paddlish.training.options import FLAGS, JobOptions
from paddlish.training.process_group import ProcessGroup

_SEEN_WITHIN_SECONDS = 5.0
"""A network file system may take a moment to show a new file."""


def require_same_version(group: ProcessGroup) -> None:
    """Only a string is sent, as another version might not unpickle anything richer."""
    version = _version()
    if version != (on_root := group.broadcast(version)):
        raise PaddlishError(
            f"it has {version}, but rank 0 has {on_root}; install the same everywhere"
        )


@cache
def _version() -> str:
    code = 0
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        code = zlib.crc32(path.read_bytes(), code)
    return f"paddlish {__version__} (code {code:08x})"


def require_same_job(
    group: ProcessGroup,
    options: JobOptions,
    config: Config,
    loaders: Sequence[DataLoader],
    network: Network,
) -> None:
    settings: dict[str, Any] = {
        f"--{name}": getattr(options, name) for name, flag in FLAGS.items() if not flag.per_host
    }
    settings["the number of data files"] = [len(loader.entries) for loader in loaders]
    settings["the provider's shuffling"] = [loader.shuffles for loader in loaders]
    settings["the order of the parameters"] = list(config.model.parameters)
    if fitted_state := config.readers.fitted_state:
        settings["the checksum of the vocabularies"] = zlib.crc32(fitted_state.encoded)
    model = describe(
        network,
        network.model.settings.schedule,
        options.seed,
        options.prev_batch_state,
        options.precision,
    )

    root_settings, root_model = group.broadcast((settings, model))
    if change := next(changes(root_model, model), None):
        raise PaddlishError(f"its model differs from that of rank 0: {change.text}")
    for name, value in settings.items():
        if value != (on_root := root_settings.get(name)):
            raise PaddlishError(f"{name} is {value!r} here, but {on_root!r} on rank 0")
    for loader in loaders:
        if loader.shuffles and len(loader.entries) >= group.size:
            _require_same_list(group, loader.entries)
    group.barrier()  # Nothing is written until every rank has passed.


def _require_same_list(group: ProcessGroup, entries: Sequence[str]) -> None:
    """Ranks that shard a file list never see each other's samples, so they compare the list."""
    advice = "the ranks divide one list among themselves, so every host needs the same"
    here = os.path.join(os.getcwd(), "")
    names = [entry.removeprefix(here) for entry in entries]
    sizes = {x: os.path.getsize(x) for x in names[: group.size] if os.path.isfile(x)}
    root_names, root_sizes = group.broadcast((names, sizes))
    for number, (name, on_root) in enumerate(zip(names, root_names, strict=True), 1):
        if name != on_root:
            raise PaddlishError(
                f"entry {number} of its file list is {name!r}, but {on_root!r} on rank 0; {advice}"
            )
    for name, size in sizes.items():
        if size != (other := root_sizes.get(name, size)):
            raise PaddlishError(f"{name} has {size} bytes here, but {other} on rank 0; {advice}")


def require_same_values(group: ProcessGroup, values: Mapping[str, NDArray[Any]]) -> None:
    checksums = {name: zlib.crc32(array.data) for name, array in values.items()}
    for name, on_root in group.broadcast(checksums).items():
        if checksums[name] != on_root:
            raise PaddlishError(
                f"parameter '{name}' starts from other values than on rank 0; "
                "every host needs the same model files, initial values and NumPy"
            )


def require_shared_folder(group: ProcessGroup, folder: str) -> None:
    """Only rank 0 writes there, but all read from it when the run is resumed."""
    with ExitStack() as stack:
        name = ""
        if group.is_root:
            with wrap_os_errors(f"cannot save models in {folder}"):
                os.makedirs(folder, exist_ok=True)
                probe_file = tempfile.NamedTemporaryFile(dir=folder, prefix=".unfinished-")  # noqa: SIM115
                name = Path(stack.enter_context(probe_file).name).name
        name, deadline = group.broadcast(name), time.monotonic() + _SEEN_WITHIN_SECONDS
        while not _holds(folder, name):
            if time.monotonic() > deadline:
                raise PaddlishError(
                    f"{os.path.abspath(folder)} is not the folder that rank 0 saves in; "
                    "--save_dir must be on a file system that all hosts share"
                )
            time.sleep(0.1)
        group.barrier()


def _holds(folder: str, name: str) -> bool:
    with suppress(OSError):
        return name in os.listdir(folder)  # NFS would remember that a name was not found.
    return False
