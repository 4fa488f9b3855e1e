import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from statsmodels.tsa import stattools

from riverlens.clock import HOUR
from riverlens.errors import InputError
from riverlens.lags import correlated_reach, lag_analysis, pixel_correlations, suggested_lags

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def frame(step=HOUR, **columns):
    table = pd.DataFrame(columns, dtype=float)
    return table.set_axis(pd.date_range("2020-01-01", periods=len(table), freq=step, tz="UTC"))


def analyse(values, step=HOUR, **options):
    kinds = {name: name.split("_")[0] for name in values}
    return lag_analysis(values, "flow", kinds, step, **options)


def curve(table, series, method):
    return table[(table.series == series) & (table.method == method)].set_index("lag_hours")


def autoregression(*weights, count=20_000):
    noise = np.random.default_rng(0).normal(size=count)
    return signal.lfilter([1], [1, *(-np.array(weights))], noise)


def storms(count=4000):
    return np.random.default_rng(1).gamma(0.1, 5, count)


@pytest.mark.filterwarnings("ignore:acf currently returns:FutureWarning")
def test_correlograms_agree_with_statsmodels_without_gaps():
    flow = autoregression(1.2, -0.4, count=2000)
    table = analyse(frame(flow=flow), longest=20 * HOUR)
    value, limits = stattools.acf(flow, nlags=20, adjusted=True, alpha=0.05)[:2]
    np.testing.assert_allclose(curve(table, "flow", "acf").value, value)
    np.testing.assert_allclose(curve(table, "flow", "acf").band[1:], (limits[:, 1] - value)[1:])
    partial = curve(table, "flow", "pacf")
    np.testing.assert_allclose(partial.value, stattools.pacf_burg(flow, 20)[0])
    np.testing.assert_allclose(partial.band, 1.96 / np.sqrt(2000), rtol=0.01)


def test_gaps_do_not_distort_a_known_autoregression():
    flow = autoregression(0.95)
    flow[np.random.default_rng(2).random(len(flow)) < 0.1] = np.nan
    table = analyse(frame(flow=flow), longest=6 * HOUR)
    np.testing.assert_allclose(curve(table, "flow", "acf").value, 0.95 ** np.arange(7), atol=0.02)
    np.testing.assert_allclose(curve(table, "flow", "pacf").value[1:], [0.95, *[0] * 5], atol=0.03)


def test_cross_correlation_agrees_with_pandas_over_gaps():
    values = frame(flow=signal.lfilter([0, 0, 1], [1, -0.8], storms()) + 2543, rain=storms())
    values = values.mask(np.random.default_rng(3).random(values.shape) < 0.2)
    expected = [values.flow.corr(values.rain.shift(lag)) for lag in range(25)]
    table = analyse(values, longest=24 * HOUR, threshold=0.3)
    np.testing.assert_allclose(curve(table, "rain", "ccf").value, expected, atol=1e-10)
    assert set(curve(table, "rain", "ccf").band) == {0.3}


def test_deleted_rows_are_the_same_as_empty_rows():
    values = frame(flow=autoregression(0.9, count=500), rain=storms(500))
    values.iloc[100:103] = np.nan
    pd.testing.assert_frame_equal(analyse(values.dropna()), analyse(values))


@pytest.mark.parametrize("weights", [(0.9,), (1.2, -0.4), (0.5, 0, 0.3)])
def test_an_autoregression_suggests_as_many_values_as_its_order(weights):
    lags = suggested_lags(analyse(frame(flow=autoregression(*weights)), longest=12 * HOUR))
    assert lags == {"flow": tuple(lag * HOUR for lag in range(len(weights)))}


@pytest.mark.parametrize("step", ["10min", "1h", "24h"])
def test_lags_reach_a_pure_delay_and_stop_there(step):
    step, rain = pd.Timedelta(step), storms()
    values = frame(step, flow=np.roll(rain, 6), rain=rain, flow_up=np.roll(rain, 4))
    values["rain_far"] = rain[::-1]
    lags = suggested_lags(analyse(values, step, longest=20 * step))
    assert lags["rain"] == tuple(lag * step for lag in range(7))
    assert lags["flow_up"] == tuple(lag * step for lag in range(3))
    assert lags["rain_far"] == (0 * step,)


@given(st.integers(1, 60), st.integers(2, 15))
def test_thinned_lags_are_few_and_keep_the_best(delay, most):
    rain = storms(1500)
    values = frame(flow=signal.lfilter([0] * delay + [1], [1, -0.8], rain), rain=rain)
    lags = suggested_lags(analyse(values, longest=72 * HOUR), most)["rain"]
    assert list(lags) == sorted(set(lags))
    assert len(lags) <= most
    assert {0 * HOUR, delay * HOUR} <= set(lags)


@pytest.mark.parametrize("flow", [[0.1] * 50, [np.nan] * 50, [1, 2], [1], []])
def test_a_dry_dead_or_short_record_has_no_correlations(flow):
    table = analyse(frame(flow=flow, rain=storms(len(flow))))
    assert table.value.isna().all()
    assert suggested_lags(table) == {"flow": (0 * HOUR,), "rain": (0 * HOUR,)}


def test_series_that_never_overlap_have_no_cross_correlation():
    values = frame(flow=storms(400), rain=storms(400))
    values.iloc[200:, 0] = values.iloc[:200, 1] = np.nan
    assert curve(analyse(values), "rain", "ccf").value.isna().all()


def test_bad_input_is_refused():
    values = frame(flow=storms(50))
    with pytest.raises(InputError, match='Did you mean "flow"'):
        lag_analysis(values, "flows", {}, HOUR)
    with pytest.raises(InputError, match="between 0 and 1"):
        analyse(values, threshold=20)
    with pytest.raises(InputError, match='from "1h"'):
        analyse(values, longest=-HOUR)


@pytest.mark.parametrize("name", ["severn", "paute", "loddon"])
def test_suggestions_on_real_rivers_hold_each_gauges_best_lag(real_records, name):
    path = real_records / "hourly" / f"{name}.csv"
    values = pd.read_csv(path, index_col=0, parse_dates=True).tz_localize("UTC")
    lags = suggested_lags(analyse(values))
    assert list(lags) == list(values)
    assert all(2 <= len(suggested) <= 12 for suggested in lags.values())
    for gauge in values.filter(like="rain"):
        best = np.argmax([values.flow.corr(values[gauge].shift(lag)) for lag in range(24)])
        assert lags[gauge][-1] <= 48 * HOUR
        assert best * HOUR in lags[gauge]


def test_each_pixel_s_curve_is_pandas_correlation_of_the_known_pairs():
    random = np.random.default_rng(2)
    pixels = frame(**{name: random.gamma(0.2, 3, 900) for name in "abc"}).astype("float32")
    flow = pixels.a.shift(3).ewm(span=9).mean() + pixels.b.shift(5)
    pixels = pixels.mask(random.random(pixels.shape) < 0.1)
    skipping = flow.drop(flow.index[300:400])
    curves = pixel_correlations(pixels, skipping, HOUR)
    for lag in (0, 3, 5, 40, 168):
        expected = pixels.astype(float).shift(lag).corrwith(skipping)
        np.testing.assert_allclose(curves.loc[lag], expected, atol=1e-9)


@pytest.mark.parametrize(("threshold", "reach"), [(0.2, 8), (0.35, 6), (0.75, None)])
def test_the_reach_of_a_linear_reservoir_has_a_closed_form(threshold, reach):
    """White rain, 4 steps before a store that keeps a: r(k) = sqrt(1 - a^2) a^(k - 4)."""
    rain, keeps = np.random.default_rng(3).gamma(0.5, 2, 60_000), 0.75
    flow = frame(flow=signal.lfilter([0, 0, 0, 0, 1], [1, -keeps], rain)).flow
    pixels = frame(a=rain, b=2 * rain, dry=0 * rain, clutter=rain[::-1])
    lags = np.arange(4, 30)
    exact = np.sqrt(1 - keeps**2) * keeps ** (lags - 4)
    curves = pixel_correlations(pixels, flow, HOUR)
    np.testing.assert_allclose(curves.a[lags], exact, atol=0.015)
    assert (
        correlated_reach(curves, threshold) == reach == max(lags[exact >= threshold], default=None)
    )
