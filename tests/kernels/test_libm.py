import numpy as np
import pytest

from paddlish.kernels.cpu import elementwise
from paddlish.layers import activations
from tests.kernels.running import run

BUILT_IN = {getattr(activations, name) for name in activations.__all__}
WIDE = np.concatenate(
    [np.linspace(-87, 88, 20001), np.geomspace(1e-30, 1, 500), -np.geomspace(1e-30, 1, 500)]
)
POSITIVE = np.concatenate([np.geomspace(2e-38, 3e38, 20001), np.linspace(0.5, 2, 5000)])


def apply(name, x):
    x = np.array([x], np.float32)
    y = np.empty_like(x)
    (activation,) = (cls() for cls in BUILT_IN if cls.name == name)
    run(elementwise.unary, *activation.bound("value"), y, x)
    return y[0]


@pytest.mark.parametrize(
    ("name", "x", "exact"),
    [
        ("exp", WIDE, np.exp),
        ("tanh", WIDE, np.tanh),
        ("log", POSITIVE, np.log),
        ("sigmoid", WIDE, lambda x: 1 / (1 + np.exp(-x.clip(-40, 13)))),
        ("softrelu", WIDE, lambda x: np.logaddexp(0, x.clip(-40, 40))),
    ],
)
def test_accuracy(name, x, exact):
    np.testing.assert_allclose(apply(name, x), exact(x.astype(np.float32).astype(float)), rtol=4e-7)


@pytest.mark.parametrize("name", ["exp", "tanh", "log", "sigmoid", "softrelu", "relu", "brelu"])
def test_a_nan_stays(name):
    assert np.isnan(apply(name, [np.nan])).all()


def test_the_ends_of_the_range():
    np.testing.assert_array_equal(
        apply("exp", [-np.inf, -200, 200, np.inf]), [0, 0, np.inf, np.inf]
    )
    np.testing.assert_array_equal(apply("log", [-1, 0, np.inf]), [np.nan, -np.inf, np.inf])
    np.testing.assert_array_equal(apply("tanh", [-np.inf, np.inf]), [-1, 1])


def test_denormals_are_flushed_only_while_a_tape_runs():
    apply("tanh", [1.0])
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_dropout_masks_are_fair_and_independent():
    ones = np.ones((400, 500), np.float32)

    def mask(seed, step, threads=1):
        y = np.empty_like(ones)
        run(
            elementwise.dropout,
            y,
            False,
            ones,
            elementwise.DropoutMask(0.3, 1.0, 1, seed),
            np.array([step]),
            np.array([0, 400]),
            None,
            None,
            threads=threads,
        )
        return y

    first = mask(1, 1)
    assert first.mean() == pytest.approx(0.7, abs=0.005)
    assert first.mean(0).std() == pytest.approx((0.21 / 400) ** 0.5, rel=0.15)
    assert first.mean(1).std() == pytest.approx((0.21 / 500) ** 0.5, rel=0.15)
    for other in (mask(2, 1), mask(1, 2), np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01
    np.testing.assert_array_equal(mask(1, 1, threads=3), first)
