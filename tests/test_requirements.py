"""The requirements in setup.cfg rule out the versions that are known not to work."""

from configparser import ConfigParser
from pathlib import Path

import pytest
from packaging.requirements import Requirement

SETUP = ConfigParser()
SETUP.read(Path(__file__).parents[1] / "setup.cfg")


def allows(lines, package, version, system="linux", machine="x86_64"):
    platform = {"sys_platform": system, "platform_machine": machine}
    return all(
        version in x.specifier
        for x in map(Requirement, lines.strip().splitlines())
        if x.name == package and (not x.marker or x.marker.evaluate(platform))
    )


@pytest.mark.parametrize("extra", ["gpu", "test"])
@pytest.mark.parametrize(
    ("package", "broken", "working"),
    [
        ("nvidia-nvjitlink-cu12", "12.8.93", "12.9.41"),
        ("cuda-bindings", "12.9.1", "12.9.8"),
        ("cuda-bindings", "12.9.4", "12.9.11"),
    ],
)
def test_nvidias_packages_fit_each_other(extra, package, broken, working):
    lines = SETUP["options.extras_require"][extra]
    assert not allows(lines, package, broken)
    assert allows(lines, package, working)


def test_an_intel_mac_gets_a_numba_that_has_a_wheel():
    lines = SETUP["options"]["install_requires"]
    assert allows(lines, "numba", "0.62.1", "darwin")
    assert not allows(lines, "numba", "0.63.0", "darwin")
    assert allows(lines, "numba", "0.63.0", "darwin", "arm64")
