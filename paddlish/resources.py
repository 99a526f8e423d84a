"""The memory available to this process, and the parsing and formatting of sizes in bytes."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_UNITS = "KMGT"
_SIZE = re.compile(rf"(\d{{1,18}}(?:\.\d*)?|\.\d+) ?(?:([{_UNITS}])i?)?B?", re.IGNORECASE)

# Keyed by the controllers that a line of /proc/self/cgroup names, which version 2 leaves empty:
# the mount, the files with the limit and the usage, and the prefix of the keys in memory.stat.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_RLIMITS = {resource.RLIMIT_DATA: "VmData", resource.RLIMIT_AS: "VmSize"}


def available_memory(root: Path = Path("/")) -> int:
    """The bytes left under the tightest limit. Cached files count as free, and swap does not."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    system = _read_stats(root / "proc/meminfo").get("MemAvailable", physical)
    return max(0, min(system, *_left_in_cgroups(root), *_left_under_rlimits(root), physical))


def _left_in_cgroups(root: Path) -> Iterator[int]:
    for controllers, path in re.findall(r":(.*):/(.*)", _read_text(root / "proc/self/cgroup")):
        if controllers in _CGROUPS:
            mount, limit, usage, prefix = _CGROUPS[controllers]
            for group in (Path(path), *Path(path).parents):
                folder = root / mount / group
                with suppress(ValueError):  # A container sees only some groups; "max" is no limit.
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
