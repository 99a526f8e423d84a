"""Checks, before any training, that the ranks mean the same job."""

from __future__ import annotations

import os
import tempfile
import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

import paddlish
from paddlish.checkpoint.compatibility import changes, describe
from paddlish.checkpoint.io import explained
from paddlish.errors import PaddlishError
from paddlish.training.process_group import Team

if TYPE_CHECKING:
    from paddlish.training.jobs.context import Job

_OWN_FLAGS = ("trainer_count", "data_workers", "memory_budget", "gpu_id")
"""These suit a host, and change no result."""
_SEEN_WITHIN_SECONDS = 5.0
"""A network file system may take a moment to show a new file."""


def require_same_version(team: Team) -> None:
    """Text alone is shared, as another version could not read more."""
    mine = _version()
    if mine != (leaders := team.decide(mine)):
        raise PaddlishError(f"it has {mine}, but rank 0 has {leaders}; install the same everywhere")


@cache
def _version() -> str:
    code = 0
    for path in sorted(Path(paddlish.__file__).parent.rglob("*.py")):
        code = zlib.crc32(path.read_bytes(), code)
    return f"paddlish {paddlish.__version__} (code {code:08x})"


def require_same_job(team: Team, job: Job) -> None:
    options = job.options
    facts: dict[str, Any] = {
        f"--{x.name}": getattr(options, x.name) for x in fields(options) if x.name not in _OWN_FLAGS
    }
    facts["the number of data files"] = [len(feed.source.entries) for feed in job.feeds]
    facts["the provider's shuffling"] = [feed.source.shuffles for feed in job.feeds]
    facts["the order of the parameters"] = list(job.model.parameters)
    if learnt := job.config.readers.learnt:
        facts["the checksum of the vocabularies"] = zlib.crc32(learnt.encoded)
    model = describe(job.data.network, options.seed, options.prev_batch_state)

    leaders_facts, leaders_model = team.decide((facts, model))
    if change := next(changes(leaders_model, model), None):
        raise PaddlishError(f"its model differs from that of rank 0: {change.text}")
    for name, fact in facts.items():
        if fact != (theirs := leaders_facts.get(name)):
            raise PaddlishError(f"{name} is {fact!r} here, but {theirs!r} on rank 0")
    for feed in job.feeds:
        if feed.source.shuffles and len(feed.source.entries) >= team.size:
            _require_same_list(team, feed.source.entries)
    team.share(None)  # Nothing is written until every rank has passed.


def _require_same_list(team: Team, entries: Sequence[str]) -> None:
    """Ranks that divide a list never see each other's samples, so they cannot compare those."""
    advice = "the ranks divide one list among themselves, so every host needs the same"
    here = os.path.join(os.getcwd(), "")
    names = [entry.removeprefix(here) for entry in entries]
    sizes = {x: os.path.getsize(x) for x in names[: team.size] if os.path.isfile(x)}
    leaders_names, leaders_sizes = team.decide((names, sizes))
    for number, (name, theirs) in enumerate(zip(names, leaders_names, strict=True), 1):
        if name != theirs:
            raise PaddlishError(
                f"entry {number} of its file list is {name!r}, but {theirs!r} on rank 0; {advice}"
            )
    for name, size in sizes.items():
        if size != (leaders := leaders_sizes.get(name, size)):
            raise PaddlishError(f"{name} has {size} bytes here, but {leaders} on rank 0; {advice}")


def require_same_values(team: Team, values: Mapping[str, NDArray[Any]]) -> None:
    checksums = {name: zlib.crc32(array.data) for name, array in values.items()}
    for name, leaders in team.decide(checksums).items():
        if checksums[name] != leaders:
            raise PaddlishError(
                f"parameter '{name}' starts from other values than on rank 0; "
                "every host needs the same model files, initial values and NumPy"
            )


def require_shared_folder(team: Team, folder: str) -> None:
    """Only rank 0 writes there, but all read from it when the run is resumed."""
    with ExitStack() as stack:
        name = ""
        if team.leads:
            with explained(f"cannot save models in {folder}"):
                os.makedirs(folder, exist_ok=True)
                token = tempfile.NamedTemporaryFile(dir=folder, prefix=".unfinished-")  # noqa: SIM115
                name = Path(stack.enter_context(token).name).name
        name, deadline = team.decide(name), time.monotonic() + _SEEN_WITHIN_SECONDS
        while not _holds(folder, name):
            if time.monotonic() > deadline:
                raise PaddlishError(
                    f"{os.path.abspath(folder)} is not the folder that rank 0 saves in; "
                    "--save_dir must be on a file system that all hosts share"
                )
            time.sleep(0.1)
        team.share(None)


def _holds(folder: str, name: str) -> bool:
    with suppress(OSError):
        return name in os.listdir(folder)  # NFS would remember that a name was not found.
    return False
