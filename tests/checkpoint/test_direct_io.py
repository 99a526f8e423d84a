"""Large files, which are written in blocks past the page cache."""

import errno
import fcntl
import os
import zlib

import numpy as np
import pytest

from paddlish.checkpoint.direct_io import BLOCK_BYTES
from paddlish.checkpoint.io import Checksum, SyncedFolder

DATA = np.random.default_rng(0).bytes(6 * BLOCK_BYTES + 5)


def save(folder, data):
    cuts = [0, 0, 16, 1000, BLOCK_BYTES + 3, 3 * BLOCK_BYTES + 4, len(data)]
    with SyncedFolder(folder / "new") as new:
        checksum = new.write("file", map(data.__getitem__, map(slice, cuts, cuts[1:])))
    assert checksum == Checksum(len(data), zlib.crc32(data))
    assert (folder / "new" / "file").read_bytes() == data


@pytest.mark.parametrize("size", [0, 17, BLOCK_BYTES - 1, BLOCK_BYTES, len(DATA)])
def test_any_size_is_written_whole(tmp_path, size):
    save(tmp_path, DATA[:size])


def test_short_writes_are_finished(tmp_path, monkeypatch):
    write = os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda file, data, at: write(file, data[:3_000_001], at))
    save(tmp_path, DATA)


def test_a_file_system_may_refuse_the_flag(tmp_path, monkeypatch):
    def refuse(descriptor, command, *_):
        if command == fcntl.F_SETFL:
            raise OSError(errno.EINVAL, "Invalid argument")
        return 0

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    save(tmp_path, DATA)


@pytest.mark.parametrize("block", [0, 5, 6])
def test_a_failure_of_any_block_is_reported(tmp_path, monkeypatch, block):
    write = os.pwrite

    def write_until_full(file, data, at):
        if at == block * BLOCK_BYTES:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(file, data, at)

    monkeypatch.setattr(os, "pwrite", write_until_full)
    with pytest.raises(OSError, match="No space"):
        save(tmp_path, DATA)
