import math
import pickle

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from scores import continuous
from sklearn import metrics

from riverlens import scores
from riverlens.errors import InputError
from riverlens.scores import SCORES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RANDOM = np.random.default_rng(0)
OBSERVED = RANDOM.gamma(2, 10, 400)
FORECAST = OBSERVED * RANDOM.lognormal(0.1, 0.3, 400)
PERSISTENCE = OBSERVED * RANDOM.lognormal(0, 0.5, 400)


def compute_all(*arrays):
    return {name: score.compute(*arrays) for name, score in SCORES.items()}


def test_every_score_agrees_with_another_library():
    pair = xr.DataArray(FORECAST), xr.DataArray(OBSERVED)
    ratio = float(continuous.rmse(*pair)) / metrics.root_mean_squared_error(OBSERVED, PERSISTENCE)
    offset = OBSERVED.mean() / 100
    expected = {
        "persistence_index": 1 - ratio**2,
        "rmse_ratio": ratio,
        "nse": float(continuous.nse(*pair)),
        "log_nse": metrics.r2_score(np.log(OBSERVED + offset), np.log(FORECAST + offset)),
        "kge": float(continuous.kge(*pair)),
        "rmse": float(continuous.rmse(*pair)),
        "mae": metrics.mean_absolute_error(OBSERVED, FORECAST),
        "r2": metrics.r2_score(OBSERVED, FORECAST),
        "r2_pearson": np.corrcoef(OBSERVED, FORECAST)[0, 1] ** 2,
        "bias": float(continuous.pbias(*pair)),
    }
    assert list(SCORES) == list(expected)
    assert compute_all(OBSERVED, FORECAST, PERSISTENCE) == pytest.approx(expected)


@given(st.floats(-9, 9))
def test_scores_do_not_depend_on_the_unit(exponent):
    factor = 10**exponent
    scaled = compute_all(OBSERVED * factor, FORECAST * factor, PERSISTENCE * factor)
    for name, value in compute_all(OBSERVED, FORECAST, PERSISTENCE).items():
        assert scaled[name] / (factor if SCORES[name].has_unit else 1) == pytest.approx(value)


@pytest.mark.parametrize("score", SCORES.values(), ids=SCORES)
def test_loss_ranks_forecasts_and_survives_a_trip_to_a_worker(score):
    score = pickle.loads(pickle.dumps(score))
    forecasts = OBSERVED, (OBSERVED + FORECAST) / 2, FORECAST
    exact, near, far = (score.loss(score.compute(OBSERVED, f, PERSISTENCE)) for f in forecasts)
    assert exact == pytest.approx(0, abs=1e-12)
    assert exact < near < far < score.loss(math.nan)


def test_a_random_walk_has_a_high_nse_and_no_skill():
    walk = np.random.default_rng(1).normal(size=5000).cumsum()
    result = compute_all(walk[1:], walk[:-1], walk[:-1])
    assert result["nse"] > 0.99
    assert result["persistence_index"] == 0


def test_a_missing_forecast_is_a_miss():
    observed, forecast = [1, 9, 2], [1, np.nan, 2]
    assert scores.persistence_index(observed, forecast, [1, 1, 8]) == pytest.approx(1 - 64 / 100)
    assert math.isnan(scores.rmse(observed, forecast))


def test_forecast_and_persistence_share_their_rows():
    assert scores.rmse_ratio([1, np.nan, 5, 7], [2, 0, 6, 99], [3, 0, 7, np.nan]) == 0.5


@pytest.mark.parametrize(
    ("observed", "forecast", "undefined"),
    [
        ([0, 0, 0], [0, 1, 0], set(SCORES) - {"rmse", "mae"}),
        ([0.1, 0.1, 0.1], [0, 1, 0], set(SCORES) - {"rmse", "mae", "bias"}),
        ([1, 2, 4], [0.1, 0.1, 0.1], {"kge", "r2_pearson"}),
        ([-0.3, 0.1, 0.2], [-0.2, 0.1, 0.3], {"log_nse", "kge", "bias"}),
        ([0, 0, 4], [-1, 0, 3], set()),
        ([np.nan], [1], set(SCORES)),
        ([], [], set(SCORES)),
    ],
    ids=["dry", "steady", "constant forecast", "level around zero", "zeros", "missing", "empty"],
)
def test_a_score_has_a_value_or_a_reason(observed, forecast, undefined):
    result = compute_all(observed, forecast, np.roll(observed, 1))
    assert {name for name, value in result.items() if not math.isfinite(value)} == undefined
    assert all(SCORES[name].undefined_when for name in undefined)


def test_bias_is_positive_when_too_high():
    assert scores.bias_words(scores.bias(OBSERVED, 1.1 * OBSERVED)) == "10 % too high"
    assert scores.bias_words(scores.bias(OBSERVED, 0.88 * OBSERVED)) == "12 % too low"
    assert scores.bias([-2, -2], [-1, -1]) == 50
    assert scores.bias_words(-0.4) == "within 1 %"
    assert scores.bias_words(math.nan) == "of unknown bias"


@pytest.mark.parametrize(
    ("nse", "bias", "moriasi", "ritter"),
    [
        (0.9, 9.9, "very good", "very good"),
        (0.8, -10, "good", "good"),
        (0.75, 0, "good", "acceptable"),
        (0.65, 0, "satisfactory", "acceptable"),
        (0.5, 0, "unsatisfactory", "unsatisfactory"),
        (0.99, 25, "unsatisfactory", "very good"),
        (math.nan, 0, "not rated", "not rated"),
    ],
)
def test_ratings_at_their_published_limits(nse, bias, moriasi, ritter):
    assert scores.moriasi_rating(nse, bias) == moriasi
    assert scores.ritter_rating(nse) == ritter


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.95])
def test_pinball_loss_agrees_with_scikit_learn(quantile):
    expected = metrics.mean_pinball_loss(OBSERVED, FORECAST, alpha=quantile)
    assert scores.pinball_loss(OBSERVED, FORECAST, quantile) == pytest.approx(expected)


def test_halved_errors_give_an_interval_of_one_half():
    interval = scores.rmse_ratio_interval(OBSERVED, (OBSERVED + FORECAST) / 2, FORECAST)
    assert interval == pytest.approx((0.5, 0.5))


def test_blocks_keep_runs_of_errors_from_passing_as_gain():
    pairs = signal.lfilter([1], [1, -0.95], np.random.default_rng(2).normal(size=(40, 2, 2000)))

    def coverage(block):
        intervals = [
            scores.rmse_ratio_interval(np.zeros(2000), *pair, block=block, resamples=100)
            for pair in pairs
        ]
        return np.mean([low < 1 < high for low, high in intervals])

    assert coverage(100) >= 0.85
    assert coverage(1) < 0.6


def test_no_interval_without_evidence():
    assert np.isnan(scores.rmse_ratio_interval(OBSERVED, FORECAST, OBSERVED)).all()
    assert np.isnan(scores.rmse_ratio_interval(OBSERVED, FORECAST, PERSISTENCE, block=300)).all()


def test_bad_input_is_refused():
    with pytest.raises(InputError, match=r"forecast has shape \(2, 1\)"):
        scores.rmse([1, 2], [[1], [2]])
    with pytest.raises(InputError, match="95 is no quantile"):
        scores.pinball_loss([1], [1], 95)
    with pytest.raises(InputError, match="confidence is 95"):
        scores.rmse_ratio_interval([1], [1], [1], confidence=95)
