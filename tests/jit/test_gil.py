"""The switch interval goes back to the host program's."""

import sys

import pytest

from paddlish.jit.gil import limit_switch_interval


@pytest.fixture(autouse=True)
def _restore_interval():
    original = sys.getswitchinterval()
    yield
    sys.setswitchinterval(original + 5e-7)


def test_no_interval_drifts_by_rounding():
    for microseconds in range(100, 1100):
        sys.setswitchinterval((microseconds + 0.5) / 1e6)
        with limit_switch_interval(5e-5):
            assert sys.getswitchinterval() == pytest.approx(5e-5)
        assert round(sys.getswitchinterval() * 1e6) == microseconds


def test_an_interval_that_the_host_sets_meanwhile_is_kept():
    with limit_switch_interval(1e-4):
        sys.setswitchinterval(0.25)
    assert sys.getswitchinterval() == pytest.approx(0.25)
