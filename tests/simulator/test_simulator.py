import numpy as np
import pandas as pd
import pytest
from scipy import signal

from riverlens.clock import HOUR
from riverlens.errors import InputError
from riverlens.simulator import simulate_catchment
from riverlens.study import Study


@pytest.fixture(scope="module")
def catchment():
    return simulate_catchment()


def responses(records, names, longest=24):
    """The flow's response to each series at each lag, by least squares."""
    lagged = pd.concat(
        {(name, lag): records[name].shift(lag) for name in names for lag in range(longest)}, axis=1
    )
    rows = lagged.notna().all(axis=1) & records.flow.notna()
    design = lagged[rows] - lagged[rows].mean()
    weights = np.linalg.solve(design.T @ design, design.T @ records.flow[rows])
    return pd.Series(weights, lagged.columns).unstack(0)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_regression_on_the_records_recovers_the_truth(seed):
    catchment = simulate_catchment(seed=seed)
    truth = catchment.truth
    response = responses(catchment.records, truth.shares)
    shares = response.sum() / response.sum().sum()
    # A linear fit leans towards the few storms that fall on a full soil.
    assert shares.to_dict() == pytest.approx(truth.shares, abs=0.15)
    assert (shares.idxmax(), shares.idxmin()) == (truth.dominant_gauge, truth.irrelevant_gauge)
    for gauge in shares.index.drop(truth.irrelevant_gauge):
        assert response[gauge].idxmax() * HOUR == truth.travel_times[gauge]


def test_the_upstream_gauge_leads_by_its_travel_time(catchment):
    others = ["flow_upstream", "rain_valley", "rain_forest"]
    lag = responses(catchment.records, others).flow_upstream.idxmax()
    assert lag * HOUR == catchment.truth.travel_times["flow_upstream"]


def test_gauges_share_storms_only_in_part(catchment):
    daily = catchment.records.filter(like="rain").resample("D").sum()
    correlations = daily.corr().to_numpy()[np.triu_indices(4, 1)]
    assert ((correlations > 0.1) & (correlations < 0.8)).all()


def test_the_soil_saturates_and_a_wet_soil_sheds_more(catchment):
    soil, capacity = catchment.truth.soil, catchment.truth.soil_capacity
    assert soil.max() == capacity
    assert soil.min() < capacity / 2
    is_wet = soil > 0.8 * capacity
    wet, dry = (
        responses(catchment.records.assign(flow=flow), catchment.truth.shares).rain_forest.max()
        for flow in (catchment.records.flow.where(is_wet), catchment.records.flow.mask(is_wet))
    )
    assert wet > 1.5 * dry


@pytest.mark.parametrize("seed", range(5))
def test_floods_recur_and_the_record_ends_on_a_rising_one(seed):
    flow = simulate_catchment(seed=seed).records.flow
    peaks, _ = signal.find_peaks(flow.fillna(0), height=5 * flow.median(), distance=48)
    assert len(peaks) >= 36
    assert (peaks > 0.75 * len(flow)).sum() >= 6
    assert (flow.diff().tail(4) > 0).all()
    assert flow.iloc[-1] > flow.quantile(0.9)


def test_records_look_like_gauges(catchment):
    records = catchment.records
    assert records.isna().mean().between(0.001, 0.03).all()
    assert records.tail(14 * 24).notna().all().all()
    tips = records.rain_forest.dropna() / 0.2
    assert np.allclose(tips, tips.round())
    assert (records.flow / catchment.truth.flow).std() == pytest.approx(0.01, rel=0.1)
    assert records.min().min() == 0


def test_noise_and_gaps_can_be_left_out():
    clean = simulate_catchment(0.1, noise=0, gaps=False)
    assert np.allclose(clean.records.flow, clean.truth.flow, atol=0.0005)


def test_the_seed_fixes_the_record():
    first, again, other = (simulate_catchment(0.2, seed).records for seed in (3, 3, 4))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_written_study_loads_and_names_its_columns(catchment, tmp_path):
    study = Study.load(catchment.write(tmp_path / "demo"))
    table = pd.read_csv(study.series["flow"].file[0], index_col="time", parse_dates=True)
    assert "Simulated" in study.title
    assert list(study.series) == list(table.columns)
    assert (table.index == catchment.records.index).all()
    np.testing.assert_array_equal(table, catchment.records)
    assert study.target.warnings["minor"] < study.target.warnings["major"] < table.flow.max()


@pytest.mark.parametrize("bad", [{"years": 0}, {"seed": -1}, {"noise": -1}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        simulate_catchment(**bad)
