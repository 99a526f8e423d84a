import sys

import pytest

from paddlish.resources import available_memory, format_size, parse_size, quota_cores

MEMINFO = {"proc/meminfo": "MemTotal:    9000 kB\nMemAvailable:    8000 kB\n"}


def written(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def available(root, files):
    return available_memory(written(root, files))


def test_without_a_container_the_machine_decides(tmp_path):
    assert available(tmp_path, MEMINFO) == 8000 * 1024


def test_the_tightest_of_nested_groups_decides_and_cached_files_are_free(tmp_path):
    files = {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        "sys/fs/cgroup/job/step/memory.current": "100\n",
        "sys/fs/cgroup/job/memory.max": "5000\n",
        "sys/fs/cgroup/job/memory.current": "4000\n",
        "sys/fs/cgroup/job/memory.stat": "anon 3000\nactive_file 200\ninactive_file 30\n",
    }
    assert available(tmp_path, MEMINFO | files) == 1230


def test_a_container_under_cgroup_v1_sees_its_own_group_as_the_root(tmp_path):
    files = {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000\n",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": "4000\n",
        "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 30\n",
    }
    assert available(tmp_path, MEMINFO | files) == 1030


def test_a_system_without_proc_has_its_physical_memory(tmp_path):
    assert available(tmp_path, {}) >= available_memory() > 0


@pytest.mark.parametrize(
    ("text", "size"),
    [("2G", 2**31), ("1.5 gib", 3 * 2**29), ("500MB", 500 * 2**20), ("4096", 4096), (".5k", 512)]
    + [(text, None) for text in ("", "-1G", "G", "nan", "1e9", "2 gallons", "9" * 400)],
)
def test_sizes_are_parsed(text, size):
    assert parse_size(text) == size


def test_sizes_are_formatted_exactly_and_roughly():
    assert format_size(0) == "0 bytes"
    assert format_size(3 * 2**29) == "1,610,612,736 bytes (1.5 GiB)"


def test_memory_high_and_controllers_that_are_mounted_together(tmp_path):
    files = {
        "proc/self/cgroup": "3:blkio,memory:/a\n0::/b\n",
        "sys/fs/cgroup/blkio,memory/a/memory.limit_in_bytes": "900\n",
        "sys/fs/cgroup/blkio,memory/a/memory.usage_in_bytes": "100\n",
    }
    assert available(tmp_path, MEMINFO | files) == 800
    high = {"sys/fs/cgroup/b/memory.high": "500\n", "sys/fs/cgroup/b/memory.current": "100\n"}
    assert available(tmp_path, high) == 400


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "300000 100000"}, 3),
        ("0::/a", {"a/cpu.max": "800000 100000", "cpu.max": "50000 100000"}, 1),
        (
            "5:cpu,cpuacct:/docker/1f",
            {"cpu/cpu.cfs_quota_us": "20", "cpu/cpu.cfs_period_us": "10"},
            2,
        ),
        ("5:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "10"}, sys.maxsize),
        ("5:cpuset:/", {}, sys.maxsize),
    ],
)
def test_the_tightest_cpu_quota_decides(tmp_path, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    assert quota_cores(written(tmp_path, files | {"proc/self/cgroup": groups})) == cores
