"""Error paths and rain analogues, on errors and weather whose distribution is known."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import QuantileRegressor

from riverlens.numerics.regressions import fit_quantile
from riverlens.postprocess.error_paths import FITTED_LEVEL, PRIORS, ErrorPaths, ErrorSample
from riverlens.postprocess.rain.analogues import RainAnalogues

RAIN = list(PRIORS).index("recent rain")


def sample(size=6000, factor=1.0):
    """Normal errors at three nodes, as a random walk whose steps grow with the rain."""
    random = np.random.default_rng(0)
    predictors = np.zeros((size, 3, len(PRIORS)))
    predictors[:, :, 0] = 0.1
    predictors[:, :, RAIN] = ((random.random(size) < 0.3) * random.exponential(1, size))[:, None]
    steps = factor * (0.01 + 0.1 * predictors[:, :, RAIN]) * random.normal(size=(size, 3))
    return ErrorSample(predictors, steps.cumsum(axis=1), np.ones((size, 3)))


def sizes(errors, rain, lost=0.0):
    predictors = np.zeros((1, 3, len(PRIORS) - 1))
    predictors[:, :, 0], predictors[:, :, RAIN] = 0.1, rain
    return errors.sizes(predictors, np.array([[lost]]))[:, 0]


@pytest.fixture(scope="module")
def errors():
    return ErrorPaths.fit(sample(), 1)


@pytest.mark.parametrize("rain", [0.0, 2.0])
def test_the_band_is_the_true_one_in_calm_and_in_storm(errors, rain):
    true = norm.ppf(FITTED_LEVEL) * (0.01 + 0.1 * rain) * np.sqrt([1, 2, 3])
    np.testing.assert_allclose(sizes(errors, rain), [true, true], rtol=0.15)


def test_paths_have_the_quantiles_and_the_correlation_of_the_errors(errors):
    edges = np.quantile(errors.paths, (0.05, 0.25, 0.75, 0.95), axis=1).T
    quartile = norm.ppf(0.75) / norm.ppf(FITTED_LEVEL)
    np.testing.assert_allclose(edges, [[-1, -quartile, quartile, 1]] * 3, atol=0.08)
    assert np.corrcoef(errors.paths)[1, 2] == pytest.approx(np.sqrt(2 / 3), abs=0.12)


def test_a_lost_gauge_brings_the_errors_of_a_run_without_it(errors):
    without = errors.with_outage([0], errors.refitted(sample(factor=3)))
    usual, half, whole = (sizes(without, 1.0, lost) for lost in (0, 0.5, 1))
    np.testing.assert_allclose(usual, sizes(errors, 1.0))
    np.testing.assert_allclose(whole, 3 * usual, rtol=0.1)
    assert ((usual < half) & (half < whole)).all()


def test_quantile_regression_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    x = random.uniform(0, 2, 3000)
    y = (0.5 + x) * random.normal(size=len(x))
    columns = np.column_stack([np.ones(len(x)), x])[None]
    (ours,) = fit_quantile(columns, y[None], np.ones((1, len(x))), 0.95, np.ones((1, 2)), 0)
    theirs = QuantileRegressor(quantile=0.95, alpha=0).fit(x[:, None], y)
    np.testing.assert_allclose(ours, [theirs.intercept_, theirs.coef_[0]], rtol=0.1)


def test_the_rain_that_is_drawn_is_what_followed_similar_moments():
    random = np.random.default_rng(0)
    recent = (random.random(20_000) < 0.2) * random.exponential(4, 20_000)
    followed = np.outer(recent * random.exponential(1, len(recent)), [0.5, 0.25])
    analogues = RainAnalogues.fit(recent[:, None], followed, np.array([1, 2]))
    dry, wet, unseen = analogues.draw(np.array([[0.0], [6], [0]]), np.array([False, False, True]))
    assert not dry[:, :45].any()
    assert np.median(wet[0]) == pytest.approx(3 * np.log(2), rel=0.25)
    assert (np.diff(wet[0]) >= 0).all()
    assert unseen.sum() > dry.sum()
