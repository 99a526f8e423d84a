"""Damaged checkpoints and failing disks get a clear message, and nothing is lost."""

import errno
import fcntl
import json
import os
import random
import resource
import shutil
from itertools import count

import pytest

from paddlish.checkpoint import io
from paddlish.checkpoint.manifest import read_manifest
from paddlish.errors import ModelFileError
from tests.scratch_project import PARAMETERS

FILES = [*PARAMETERS, "checkpoint.json", "config.py", "path.txt", "state.bin"]


@pytest.fixture
def trained(project):
    """Two passes in `out`; and three, with the same flags, in `unbroken`."""
    project.edit("config.py", "batch_size=4,", "batch_size=4, learning_method=AdamOptimizer(),")
    project.run("--num_passes=3", "--save_dir=unbroken")
    project.run("--num_passes=2")
    return project


def truncate(path):
    path.write_bytes(path.read_bytes()[:-3])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-5] ^= 1
    path.write_bytes(content)


def replace_by_another_models(path):
    other = (path.parents[2] / "unbroken/pass-00002" / path.name).read_bytes()
    path.write_bytes(b"\x89PNG\r\n" if other == path.read_bytes() else other)


@pytest.mark.parametrize("damage", [truncate, flip_a_bit, replace_by_another_models, os.unlink])
@pytest.mark.parametrize("name", FILES)
def test_resume_names_a_damaged_checkpoint_and_skips_it(trained, name, damage):
    damage(trained.folder / "out/pass-00001" / name)
    damaged = trained.files("out/pass-00001")
    log = trained.run("--resume", "--num_passes=3")
    (warning,) = [line for line in log.splitlines() if "Passing over" in line]
    assert ("out/pass-00001" if name == "checkpoint.json" else f"out/pass-00001/{name}") in warning
    assert "Resuming from out/pass-00000" in log
    assert trained.files("out/latest") == trained.files("unbroken/latest")
    assert trained.files("out/earlier-001/pass-00001") == damaged


@pytest.mark.parametrize("damage", [truncate, flip_a_bit, replace_by_another_models])
@pytest.mark.parametrize(
    "flags", ["--start_pass=2", "--init_model_path=out/latest", "--job=test --test_pass=1"]
)
def test_every_other_reader_refuses_a_damaged_parameter(trained, flags, damage):
    damage(trained.folder / "out/pass-00001/_out.w0")
    before = trained.listing()
    log = trained.run("--num_passes=2", *flags.split(), status=1)
    assert "Error: out/pass-00001/_out.w0 is damaged" in log
    assert trained.listing() == before


def test_damaged_copy_of_the_config_is_not_run(trained):
    flip_a_bit(trained.folder / "out/pass-00001/config.py")
    log = trained.run("--job=test", "--config=", "--init_model_path=out/latest", status=1)
    assert "out/latest/config.py is damaged" in log


def test_resume_fails_if_no_checkpoint_is_usable(trained):
    truncate(trained.folder / "out/pass-00000/state.bin")
    (trained.folder / "out/pass-00001/checkpoint.json").unlink()
    before = trained.listing()
    assert "none to resume from" in trained.run("--resume", "--num_passes=3", status=1)
    assert trained.listing() == before


def test_no_flipped_bit_changes_what_a_manifest_says(project):
    project.run()
    folder = project.folder / "out/pass-00000"
    content, manifest = (folder / "checkpoint.json").read_bytes(), read_manifest(folder)
    for bit in random.Random(0).sample(range(8 * len(content)), 500):
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        (folder / "checkpoint.json").write_bytes(flipped)
        try:
            found = read_manifest(folder)
        except ModelFileError:
            continue
        assert found == manifest  # As when 1e-06 becomes 1E-06.


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, "damaged") for text in ("", "[]", "3", '{"format": 1}', "[" * 100_000)),
        (json.dumps({"format": 3}), "needs a newer paddlish"),
    ],
    ids=lambda text: text[:15],
)
def test_foreign_manifest(tmp_path, text, message):
    (tmp_path / "checkpoint.json").write_text(text)
    with pytest.raises(ModelFileError, match=message):
        read_manifest(tmp_path)


def test_disk_that_fills_at_any_point_of_a_save_loses_nothing(trained, monkeypatch):
    before = trained.listing(), trained.files("out/pass-00000"), trained.files("out/pass-00001")
    write = io.SyncedFolder.write

    def write_until_full(self, name, pieces):
        checksum = write(self, name, pieces)
        if next(written) == full_after:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return checksum

    with monkeypatch.context() as patch:
        patch.setattr(io.SyncedFolder, "write", write_until_full)
        for full_after in range(len(trained.listing("out/latest"))):  # noqa: B007
            written = count()
            log = trained.run("--resume", "--num_passes=3", status=1)
            assert "Error: cannot save out/pass-00002: No space left on device" in log
    assert before[0] == trained.listing()
    assert before[1:] == (trained.files("out/pass-00000"), trained.files("out/pass-00001"))
    trained.run("--resume", "--num_passes=3")
    assert trained.files("out/latest") == trained.files("unbroken/latest")


def test_write_that_the_system_refuses_deletes_no_earlier_model(trained):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    trained.run("--resume", "--num_passes=2", "--max_to_keep=1")
    before = trained.listing()
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        log = trained.run("--resume", "--num_passes=3", "--max_to_keep=1", status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot save out/pass-00002: File too large" in log
    assert trained.listing() == before


def test_checkpoint_is_on_the_disk_before_it_appears(project, monkeypatch):
    synced, sync = [], os.fsync

    def record_fsync(descriptor):
        sync(descriptor)
        synced.append((os.fstat(descriptor).st_ino, bool(project.models())))

    monkeypatch.setattr(os, "fsync", record_fsync)
    project.run()
    folder = project.folder / "out/pass-00000"
    hidden = {(path.stat().st_ino, False) for path in (folder, *folder.iterdir())}
    assert set(synced[:-1]) == hidden
    assert synced[-1] == (folder.parent.stat().st_ino, True)


@pytest.fixture
def on_full_fsync(monkeypatch):
    """Takes a function to call for macOS's F_FULLFSYNC, which other systems lack."""
    original, code = fcntl.fcntl, 51

    def install(flush):
        def control(file, command, *rest):
            return flush(file) if command == code else original(file, command, *rest)

        monkeypatch.setattr(fcntl, "F_FULLFSYNC", code, raising=False)
        monkeypatch.setattr(fcntl, "fcntl", control)

    return install


def test_macos_flushes_the_drive_before_and_after_the_rename(project, monkeypatch, on_full_fsync):
    events = []
    monkeypatch.setattr(os, "fsync", lambda _: events.append("fsync"))
    on_full_fsync(lambda _: events.append(f"flush with {project.models()}"))
    project.run()
    assert events[-3:] == ["flush with []", "fsync", "flush with ['pass-00000']"]
    assert set(events[:-3]) == {"fsync"}


@pytest.mark.parametrize(("code", "status"), [("ENOTSUP", 0), ("ENOTTY", 0), ("EIO", 1)])
def test_a_flush_may_be_unsupported_but_may_not_fail(project, on_full_fsync, code, status):
    def fail(_):
        raise OSError(getattr(errno, code), code)

    on_full_fsync(fail)
    project.run(status=status)
    assert project.models() == ([] if status else ["pass-00000"])


def test_failed_sync_fails_the_save(project, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(os, "fsync", fail)
    assert "cannot save out/pass-00000: Input/output error" in project.run(status=1)
    assert project.listing() == [".lock", "metrics.jsonl"]


def test_what_a_killed_run_left_is_cleared_and_its_links_are_repaired(trained):
    out = trained.folder / "out"
    before = trained.listing()
    shutil.copytree(out / "pass-00001", out / ".unfinished-1234")
    (out / "latest").rename(out / ".unfinished-5678")
    trained.run("--resume", "--num_passes=2")
    assert trained.listing() == before
    assert (out / "latest").readlink().name == "pass-00001"
