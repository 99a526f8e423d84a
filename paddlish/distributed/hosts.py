"""The hosts of a job, from a flag or from Paddle's `conf.py`."""

import re
import runpy
from pathlib import Path
from typing import NamedTuple

from paddlish.errors import ConfigError
from paddlish.messages import show
from paddlish.training.options import MAX_RANKS_PER_HOST, OptionError
from paddlish.user_code import describe_exception

# No part can be taken for an option of ssh, or for more than one field of a host file.
_HOST = re.compile(r"(?:(\w[\w.-]*)@)?(\w[\w.-]*)(?::([1-9]\d{0,4}))?", re.ASCII)


class Host(NamedTuple):
    name: str
    ranks: int
    user: str | None = None
    port: int | None = None
    """That of its SSH server."""


def hosts_from_flag(text: str, ranks: int) -> list[Host]:
    hosts = []
    for entry in map(str.strip, text.split(",")):
        if not (match := _HOST.fullmatch(entry)):
            raise OptionError(f"each of --hosts is [USER@]HOST[:RANKS]; got {show(entry)}")
        if (count := int(match[3] or ranks)) > MAX_RANKS_PER_HOST:
            raise OptionError(
                f"{entry} asks for {count} ranks, but a host may have at most "
                f"{MAX_RANKS_PER_HOST}; an SSH port goes in ~/.ssh/config"
            )
        hosts.append(Host(match[2], count, match[1]))
    return _merged(hosts)


def hosts_from_conf(path: Path, ranks: int) -> tuple[list[Host], list[str]]:
    """Also gives the names of the file's other settings, which are for Paddle's own servers."""
    try:
        settings = runpy.run_path(str(path))
    except OSError:
        raise
    except Exception as error:
        raise ConfigError(describe_exception(error), str(path)) from error
    entries = settings.get("HOSTS")
    if not isinstance(entries, list | tuple) or not entries:
        raise ConfigError(f"needs HOSTS to be a list of hosts, got {show(entries)}", str(path))
    hosts = []
    for entry in entries:
        if not (match := isinstance(entry, str) and _HOST.fullmatch(entry.strip())):
            raise ConfigError(f"each of HOSTS is [USER@]HOST[:PORT]; got {show(entry)}", str(path))
        hosts.append(Host(match[2], ranks, match[1], int(match[3]) if match[3] else None))
    if len({host.port or 22 for host in hosts}) > 1:
        problem = "HOSTS has several SSH ports, but mpiexec takes one; put them in ~/.ssh/config"
        raise ConfigError(problem, str(path))
    return _merged(hosts), [name for name in settings if name.isupper() and name != "HOSTS"]


def _merged(hosts: list[Host]) -> list[Host]:
    """A host that is named twice gets the ranks of both."""
    ranks: dict[Host, int] = {}
    for host in hosts:
        key = host._replace(ranks=0)
        ranks[key] = ranks.get(key, 0) + host.ranks
    return [host._replace(ranks=count) for host, count in ranks.items()]
