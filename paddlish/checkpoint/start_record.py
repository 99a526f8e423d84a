"""`.start.json`: the journal of an unfinished run that began from a model in its own `save_dir`.

Such a run displaces the very model that its command names. With this record, a run that ends
before its first checkpoint is rolled back, and a later attempt finds the model that has moved.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

START_RECORD = ".start.json"
_MAX_LINKS = 40


@dataclass(frozen=True)
class StartRecord:
    name: str
    """The entry of `save_dir` that `--init_model_path` named."""
    folder: str
    """Where that model lies once the run has saved, relative to `save_dir`."""
    writer: str
    """As in the `Origin` of the run's checkpoints."""
    aside: str
    """The folder to which the run moves earlier files. It is empty once they are moved back."""
    has_saved: bool = False

    def encoded(self) -> bytes:
        return json.dumps(vars(self)).encode() + b"\n"


def read_start_record(save_dir: str) -> StartRecord | None:
    with suppress(OSError, ValueError, TypeError):
        return StartRecord(**json.loads(Path(save_dir, START_RECORD).read_bytes()))
    return None


def entry_name(save_dir: str, path: str) -> str | None:
    """The entry of `save_dir` that `path` names or links to, whether or not it exists."""
    link = Path(path)
    for _ in range(_MAX_LINKS):
        if os.path.realpath(link.parent) == os.path.realpath(save_dir):
            return link.name
        if not os.path.islink(link):
            break
        link = link.parent / link.readlink()
    return None


def unfinished_warm_start(save_dir: str, init_model_path: str) -> StartRecord | None:
    """The record of an earlier attempt to start from `init_model_path`, if it did not finish."""
    record = read_start_record(save_dir) if init_model_path else None
    return record if record and record.name == entry_name(save_dir, init_model_path) else None
