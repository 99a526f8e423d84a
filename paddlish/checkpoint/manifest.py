"""`checkpoint.json`: what a saved model holds, and how far its run had come.

The fields of these classes are the format, which docs/models.md specifies. A later version may add
keys without changing its number, since a reader ignores those that it does not know. Format 2 added
the sparse form, so a checkpoint that has nothing in that form is still format 1.
"""

import json
import os
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from paddlish.checkpoint.io import Checksum, DamageError, wrap_os_errors
from paddlish.errors import ModelFileError

MANIFEST = "checkpoint.json"
FORMAT = 2

Description: TypeAlias = dict[str, dict[str, dict[str, Any]]]
"""A model's properties, by section, then by name, then by key."""


@dataclass(frozen=True)
class Position:
    """How far training has come. By default, the pass before the first has just ended."""

    pass_id: int = -1
    batch: int | None = None
    """The batches of that pass that are trained, or None once it has ended."""
    batches_done: int = 0
    samples_done: int = 0
    test_owed: bool = False
    """Whether a test that was due here did not finish."""

    @property
    def next_pass(self) -> int:
        """The pass that the next batch belongs to."""
        return self.pass_id + (self.batch is None)

    def __str__(self) -> str:
        part = "the end" if self.batch is None else f"batch {self.batch}"
        return f"{part} of pass {self.pass_id}"


@dataclass(frozen=True)
class Best:
    """The best test so far."""

    metric: str
    figure: float | None = None
    """The metric's value, or None if the next test has nothing to be compared with."""
    serial: int | None = None
    """The checkpoint that was tested."""
    tests_since: int = 0
    cost: float | None = None
    """That of the same test. With `figure`, it shows whether the test data has changed."""
    former: list[int] = field(default_factory=list)
    """The checkpoints that were the best by an earlier metric, or on earlier test data."""
    test_files: int | None = None
    """A checksum of how the test files begin."""


@dataclass(frozen=True)
class Origin:
    """A checkpoint's lineage among the others of its `save_dir`."""

    writer: str
    """A random id of the process that saved it, after any `--run_id` and a slash."""
    serial: int
    """Above that of every checkpoint that was there before it."""
    ancestors: dict[str, int]
    """For each earlier writer of this run, the last serial that led here."""
    run_began: float
    saved_at: float

    @property
    def run_id(self) -> str:
        return self.writer.rpartition("/")[0]

    def descends_from(self, other: "Origin") -> bool:
        last = self.serial if other.writer == self.writer else self.ancestors.get(other.writer, 0)
        return other.serial <= last


@dataclass(frozen=True)
class StoredArray:
    name: str
    dtype: str
    shape: list[int]


@dataclass(frozen=True)
class Manifest:
    seed: int
    position: Position
    best: Best
    origin: Origin
    model: Description
    state: list[StoredArray]
    """The arrays of the state file, in order."""
    files: dict[str, Checksum]
    overrides: list[str] = field(default_factory=list)
    """Each `--set` that the config ran with, as `PATH=VALUE`."""
    sparse: list[str] = field(default_factory=list)
    """The parameters, and the arrays of the state file, that are in sparse form."""

    def encoded(self) -> bytes:
        record = {"format": FORMAT if self.sparse else 1, **vars(self)}
        return (
            json.dumps(record | {"crc32": _crc32(record)}, indent=1, default=vars).encode() + b"\n"
        )


def read_manifest(folder: str) -> Manifest | None:
    """None for a folder that has none, such as one that Paddle saved."""
    path = Path(folder, MANIFEST)
    with wrap_os_errors(f"cannot read {path}"):
        try:
            text = path.read_bytes()
        except FileNotFoundError:
            return None
    try:
        record = json.loads(text)
        if isinstance(version := record["format"], int) and version > FORMAT:
            raise ModelFileError(f"{path} has format {version}, which needs a newer paddlish")
        if record.pop("crc32") != _crc32(record):
            raise DamageError(f"{path} is damaged: its checksum is wrong")
        return _decoded(record)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DamageError(f"{path} is damaged, or was not written by paddlish") from error


def _crc32(record: dict[str, Any]) -> int:
    text = json.dumps(record, sort_keys=True, separators=(",", ":"), default=vars)
    return zlib.crc32(text.encode())


def _decoded(record: dict[str, Any]) -> Manifest:
    def build(cls: Any, entry: dict[str, Any]) -> Any:
        return cls(**{name: entry[name] for name in cls.__match_args__ if name in entry})

    if any(os.sep in name for name in record["files"]):
        raise ValueError("a file lies outside the folder")
    return Manifest(
        record["seed"],
        build(Position, record["position"]),
        build(Best, record["best"]),
        build(Origin, record["origin"]),
        record["model"],
        [build(StoredArray, entry) for entry in record["state"]],
        {name: build(Checksum, entry) for name, entry in record["files"].items()},
        list(map(str, record.get("overrides", ()))),
        list(map(str, record.get("sparse", ()))),
    )
