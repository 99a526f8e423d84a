"""The cores and memory available to this process, and sizes in bytes as text."""

import math
import os
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_UNITS = "KMGT"
_SIZE = re.compile(rf"(\d{{1,18}}(?:\.\d*)?|\.\d+) ?(?:([{_UNITS}])i?)?B?", re.IGNORECASE)

# For each limit of cgroup versions 2 and 1: its file, that of the usage, and the prefix of the keys
# in memory.stat. Past memory.high a group is throttled until it frees memory.
_MEMORY_LIMITS = [
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
]
_CPU_QUOTAS = [("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
_RLIMITS = {resource.RLIMIT_DATA: "VmData", resource.RLIMIT_AS: "VmSize"}


def core_count() -> int:
    """The cores that this process may run on, within its container's quota."""
    return min(len(usable_cores()), quota_cores())


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def quota_cores(root: Path = Path("/")) -> int:
    """The tightest CPU quota of any control group above this process, rounded up."""
    cores = sys.maxsize
    for folder in _cgroups(root, "cpu"):
        for files in _CPU_QUOTAS:
            with suppress(ValueError):  # There is no such file, or the quota is "max".
                quota, period = map(int, " ".join(_read_text(folder / x) for x in files).split())
                cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def available_memory(root: Path = Path("/")) -> int:
    """The bytes left under the tightest limit. Cached files count as free, and swap does not."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    system = _read_stats(root / "proc/meminfo").get("MemAvailable", physical)
    return max(0, min(system, *_left_in_cgroups(root), *_left_under_rlimits(root), physical))


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """The folder of each control group above this process. A container sees only some of them."""
    for names, path in re.findall(
        r"^\d+:([^:]*):/(.*)", _read_text(root / "proc/self/cgroup"), re.M
    ):
        # Version 2 names no controllers. Version 1 mounts each set by its name, or by each one's.
        if not names or controller in names.split(","):
            for mount in {names, names and controller}:
                for group in (Path(path), *Path(path).parents):
                    yield root / "sys/fs/cgroup" / mount / group


def _left_in_cgroups(root: Path) -> Iterator[int]:
    for folder in _cgroups(root, "memory"):
        for limit, usage, prefix in _MEMORY_LIMITS:
            with suppress(ValueError):  # There is no such file, or the limit is "max".
                left = int(_read_text(folder / limit)) - int(_read_text(folder / usage))
                stat = _read_stats(folder / "memory.stat")
                page_cache = (f"{prefix}active_file", f"{prefix}inactive_file")
                yield left + sum(stat.get(name, 0) for name in page_cache)


def _left_under_rlimits(root: Path) -> Iterator[int]:
    for rlimit, key in _RLIMITS.items():
        limit, _ = resource.getrlimit(rlimit)
        if limit != resource.RLIM_INFINITY:
            yield limit - _read_stats(root / "proc/self/status").get(key, 0)


def _read_stats(path: Path) -> dict[str, int]:
    lines = re.findall(r"^(\w+):?\s+(\d+)( kB)?$", _read_text(path), re.MULTILINE)
    return {name: int(number) * (1024 if unit else 1) for name, number, unit in lines}


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def parse_size(text: str) -> int | None:
    """The bytes in a size such as `500M` or `1.5GiB`, with units in powers of 1024."""
    match = _SIZE.fullmatch(text.strip())
    if match is None:
        return None
    power = _UNITS.index(match[2].upper()) + 1 if match[2] else 0
    return int(float(match[1]) * (1 << 10 * power))


def format_size(size: int) -> str:
    """As in `1,610,612,736 bytes (1.5 GiB)`."""
    power = min((size.bit_length() - 1) // 10, len(_UNITS))
    if power < 1:
        return f"{size:,} bytes"
    return f"{size:,} bytes ({size / 1024**power:,.1f} {_UNITS[power - 1]}iB)"
