"""The lock that keeps two training runs out of one `save_dir`. Readers never take it."""

import errno
import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paddlish.errors import ModelFileError

logger = logging.getLogger("paddlish")

# A record lock dies with its process, and a provider's forked workers do not inherit it. But it
# belongs to the whole process, so runs on different threads exclude each other through this.
_HELD: dict[Path, object] = {}
os.register_at_fork(after_in_child=_HELD.clear)


@contextmanager
def locked(save_dir: str) -> Iterator[None]:
    path, marker = Path(save_dir, ".lock").resolve(), object()
    if _HELD.setdefault(path, marker) is not marker:
        raise _in_use(save_dir, "this process")
    try:
        with path.open("a+b", buffering=0) as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    raise _in_use(save_dir, path.read_text(errors="replace").strip()) from None
                logger.warning("%s cannot be locked, so start no other run in it", save_dir)
            with suppress(OSError):  # It only makes the other run's message better.
                file.truncate(0)
                file.write(f"process {os.getpid()} on {os.uname().nodename}\n".encode())
            yield
    finally:
        _HELD.pop(path, None)


def _in_use(save_dir: str, holder: str) -> ModelFileError:
    return ModelFileError(
        f"another training run ({holder or 'just starting'}) is saving to {save_dir}; "
        "wait for it, or choose another --save_dir"
    )
