import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from events.rivers import floods, learn, series
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from riverlens.events import flow_components

PUBLISHED = {
    "baseflow_recession": "500h",
    "interflow_recession": "60h",
    "overland_recession": "5h",
    "datum": 0,
}


def test_steady_flow_splits_into_the_long_run_shares():
    flow = series(np.full(50, 100.0))
    np.testing.assert_allclose(flow_components(flow, learn(flow, **PUBLISHED)), [[30, 35, 35]] * 50)


def test_baseflow_equals_the_filter_in_its_quick_flow_form():
    flow = floods({100: 20, 250: 35}, base=10)
    decay, v = np.exp(-1 / 500), 0.3 / 0.7
    divisor = 2 + v - v * decay
    excess = signal.lfilter([2, -2 * decay], [divisor, v - (2 + v) * decay], flow - 10)
    baseflow = flow_components(flow, learn(flow, **PUBLISHED)).baseflow
    np.testing.assert_allclose(baseflow, flow - 7 - excess)


@given(st.lists(st.floats(-5, 1e4) | st.just(np.nan), min_size=2, max_size=60), st.integers(1, 59))
def test_components_add_up_and_ignore_the_future(values, cut):
    flow, rule = series(values), learn(floods({100: 5}), **PUBLISHED)
    parts = flow_components(flow, rule)
    np.testing.assert_allclose(parts.sum(axis=1, skipna=False), flow, atol=1e-9)
    assert not (parts[["interflow", "overland"]] < 0).any().any()
    flow.iloc[cut:] = 1e9
    pd.testing.assert_frame_equal(flow_components(flow, rule).iloc[:cut], parts.iloc[:cut])


def test_the_filter_restarts_after_a_gap():
    flow = floods({100: 50})
    flow.iloc[103] = np.nan
    rule = learn(flow, **PUBLISHED)
    parts = flow_components(flow, rule)
    assert parts.iloc[103].isna().all()
    pd.testing.assert_frame_equal(parts.iloc[104:], flow_components(flow.iloc[104:], rule))


@pytest.mark.parametrize("step", ["15min", "1h", "24h"])
def test_a_linear_reservoir_gives_its_constant_at_any_step(step):
    hours = np.arange(0, 24_000, pd.Timedelta(step) / pd.Timedelta("1h"))
    rule = learn(series(100 * np.exp(-(hours % 960) / 200), step), datum=0)
    assert [rule.baseflow_hours, rule.interflow_hours, rule.overland_hours] == pytest.approx(
        [200] * 3
    )


def test_a_quick_and_a_slow_reservoir_are_told_apart():
    since_storm = np.arange(8000) % 400
    rule = learn(series(100 * np.exp(-since_storm / 6) + np.exp(-since_storm / 300)), datum=0)
    assert rule.baseflow_hours == pytest.approx(300, rel=0.01)
    assert rule.overland_hours == pytest.approx(6, rel=0.05)


def test_importing_events_loads_no_heavy_library():
    code = "import sys, riverlens.events; sys.exit(bool({'numba', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
