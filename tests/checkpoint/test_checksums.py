import random
import zlib

import pytest

from paddlish.checkpoint import checksums


@pytest.mark.parametrize("size", [0, 1, 199, 200, 777, 100_003])
def test_parallel_crc_equals_zlibs(tmp_path, monkeypatch, size):
    monkeypatch.setattr(checksums, "_MIN_BYTES_PER_THREAD", 100)
    monkeypatch.setattr(checksums, "_PIECE_BYTES", 64)
    monkeypatch.setattr("os.cpu_count", lambda: 5)
    data = random.Random(size).randbytes(size)
    assert checksums.crc32_of_bytes(data, 12345) == zlib.crc32(data, 12345)
    (tmp_path / "file").write_bytes(data)
    with (tmp_path / "file").open("rb") as file:
        assert checksums.crc32_of_file(file.fileno(), size) == zlib.crc32(data)
