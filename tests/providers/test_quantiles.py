"""Numbers that are scaled by quantiles, and flags for missing ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from paddlish.providers.features.numeric import Number, Target
from paddlish.providers.features.quantiles import RowSample
from tests.providers.encoding import encoded, fitted

NORMAL = np.random.default_rng(0).normal(size=500)


@pytest.mark.parametrize(
    "values",
    [NORMAL, np.exp(6 * NORMAL), 1.7e12 + NORMAL, 1e-20 * NORMAL, np.maximum(NORMAL - 1, 0)],
)
def test_order_is_kept_and_the_spread_is_about_one(values):
    ordered = np.unique(values)
    scaled = encoded(fitted(Number, values, scale="quantile"), ordered)[:, 0]
    assert (np.diff(scaled) >= 0).all()
    assert (np.diff(scaled) > 0).mean() > 0.99  # Values within rounding of each other may tie.
    assert 0.4 < scaled.std() < 1.5
    assert np.abs(scaled).max() < 5


def test_an_outlier_changes_little_in_training_and_stays_bounded_in_prediction():
    clean, spoilt = (
        fitted(Number, np.append(NORMAL, last), scale="quantile") for last in (3.0, 1e30)
    )
    usual = np.linspace(-2, 2, 9)
    assert_allclose(encoded(spoilt, usual), encoded(clean, usual), atol=0.01)
    far = encoded(clean, np.array([-1e38, -9, 9, 1e38]))[:, 0]
    assert (np.diff(far) > 0).all()
    assert np.abs(far).max() < 5


def test_a_constant_column_and_a_missing_number_give_zero():
    encoder = fitted(Number, [7.0] * 5, [1, 2, None, 3, 90], scale="quantile")
    assert_array_equal(encoded(encoder, [7.0, 1e9], [None, 3]), np.zeros((2, 2)))


@pytest.mark.parametrize("scale", [False, True, "quantile"])
def test_a_flag_follows_each_column_that_had_missing_values(scale):
    columns = [1.0, None, 3.0], [1.0, 2.0, 4.0], [None, 5.0, 6.0]
    encoder = fitted(Number, *columns, scale=scale, flag_missing=True)
    found = encoded(encoder, *columns)
    assert (encoder.widths, encoder.type.dim) == ([2, 1, 2], 5)
    assert found[:, [1, 4]].tolist() == [[0, 1], [1, 0], [0, 0]]
    assert_array_equal(
        found[:, [0, 2, 3]], encoded(fitted(Number, *columns, scale=scale), *columns)
    )


def test_formats_vectors_and_groups_of_rows_do_not_matter():
    amounts = (np.arange(300) ** 2 * 1.0).tolist()
    money, vectors = [f"${x:,.2f}" for x in amounts], [None] * 50 + [[x, -x] for x in amounts[50:]]
    first, second = [None] * 50 + amounts[50:], [None] * 50 + [-x for x in amounts[50:]]
    plain = encoded(
        fitted(Number, first, second, amounts, scale="quantile"), first, second, amounts
    )
    for group in (7, 1000):
        encoder = fitted(Number, vectors, money, group=group, scale="quantile")
        assert_allclose(encoded(encoder, vectors, money), plain, atol=1e-6)


def test_the_sample_is_bounded_and_even():
    rows, samples = np.arange(200_000.0)[:, None], []
    for groups in (1, 37):
        sample = RowSample()
        for part in np.array_split(rows, groups):
            sample.add(part)
        samples += sample.features([0])
    assert_array_equal(*samples)
    assert 15_000 <= len(samples[0]) <= 30_000
    assert np.diff(samples[0]).max() < 30


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="true, false or quantile"):
        Number(scale="robust")
    with pytest.raises(ValueError, match="a target takes neither"):
        Target(scale="quantile")
