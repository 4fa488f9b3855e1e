from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import forecast_on_outlook, hourly, showers, study_tables, write_study

import riverlens as rl
from riverlens.clock import DAY, HOUR, Clock
from riverlens.features import learn_features
from riverlens.features.melt import snow_terms
from riverlens.models.kinds import kind_of
from riverlens.records import read_records

OUTLOOK = {"file": "outlook.csv", "kind": "rain", "column": "mm", "issue_column": "issued"}


def sums_ahead(folder, text, hours, **settings):
    """The mean and the spread that are known at 01:00, 02:00 and so on."""
    (folder / "outlook.csv").write_text(text.replace("T", "2021-01-01 "))
    series = {"rain_forecast": OUTLOOK | settings}
    study = rl.Study.load(write_study(folder, hourly(flow=np.arange(8.0)), series=series))
    records = read_records(study)
    times, latency = records.values.index.as_unit("s").asi8, study.series["rain_forecast"].latency
    return records.outlooks["rain_forecast"].ahead(times, hours * 3600, latency.seconds, np.inf)


TWO_ISSUES = """issued,valid,mm
T00:00,T03:00,3
T00:00,T06:00,6
T00:00,T09:00,0
T03:00,T06:00,30
T03:00,T09:00,0
"""


def test_an_issue_is_used_only_once_it_is_known(tmp_path):
    np.testing.assert_array_equal(sums_ahead(tmp_path, TWO_ISSUES, 3)[0][:4], [4, 5, 30, 20])
    late = sums_ahead(tmp_path, TWO_ISSUES, 3, latency="10min")[0]
    np.testing.assert_array_equal(late, [4, 5, 6, 20, 10, 0, np.nan, np.nan])


def test_rates_and_running_totals_become_depths(tmp_path):
    assert sums_ahead(tmp_path, TWO_ISSUES, 3, unit="mm/h")[0][0] == 12
    assert sums_ahead(tmp_path, TWO_ISSUES, 3, cumulative=True)[0][0] == 3


def test_members_give_a_mean_and_a_spread(tmp_path):
    text = "issued,valid,run,mm\nT01:00,T02:00,a,1\nT01:00,T02:00,b,5\n"
    mean, spread = sums_ahead(tmp_path, text, 1, member_column="run")
    assert (mean[0], spread[0]) == (3, 2)
    with pytest.raises(rl.InputError, match="member_column"):
        sums_ahead(tmp_path, text, 1)


def test_a_rain_forecast_adds_skill_and_its_ensemble_widens_the_band(tmp_path):
    rain, random = showers(1500), np.random.default_rng(1)
    frame = hourly(
        flow=1 + pd.Series(rain).shift(fill_value=0).ewm(alpha=0.3).mean().to_numpy(), rain=rain
    )
    rows = pd.MultiIndex.from_product([range(0, 1488, 3), range(1, 10), [0, 1]]).to_frame(
        index=False
    )
    outlook = pd.DataFrame(
        {
            "issued": frame.index[rows[0]],
            "valid": frame.index[rows[0] + rows[1]],
            "run": rows[2],
            "mm": rain[rows[0] + rows[1]] * random.uniform(0.7, 1.3, len(rows)),
        }
    )
    outlook.to_csv(tmp_path / "outlook.csv", index=False)
    series = {"rain_forecast": OUTLOOK | {"member_column": "run"}}
    study = write_study(tmp_path, frame, ("6h",), series=series)
    rl.run(rl.Study.load(study)).save(tmp_path / "run")
    run = rl.load(tmp_path / "run")
    without = run.tables["outages"].set_index("series").loc["rain_forecast"]
    assert without.usual_rmse < 0.5 * without.rmse

    test = run.hindcast.query("part == 'test'")
    row = test.loc[(test.forecast - test.persistence).idxmax()]
    forecast_with = partial(forecast_on_outlook, run, row.issue_time, outlook, tmp_path)

    one = forecast_with(outlook.mm)
    assert (one.value, one.quantiles[0.95]) == pytest.approx((row.forecast, row.q95), abs=1e-9)
    assert "forecast rain" in one.reason
    mean = outlook.groupby(["issued", "valid"]).mm.transform("mean")
    agreed, split = forecast_with(mean), forecast_with(2 * mean * outlook.run)
    # Each member has its own hydrograph.
    dry, double = forecast_with(0 * mean), forecast_with(2 * mean)
    assert split.value == pytest.approx((dry.value + double.value) / 2)
    assert split.quantiles[0.95] > agreed.quantiles[0.95]
    assert split.quantiles[0.05] < agreed.quantiles[0.05]


@given(st.integers(0, 99))
def test_the_snowpack_is_that_of_a_plain_daily_account(seed):
    random = np.random.default_rng(seed)
    warmth, rain = random.normal(0, 4, 200), showers(200, seed) * 5
    terms, pack = snow_terms(warmth, rain, Clock(DAY)), 0.0
    for day in range(200):
        melt = min(pack, 3 * max(warmth[day], 0))
        pack += rain[day] * (warmth[day] <= 0) - melt
        assert (terms["melt"][day], terms["snowpack"][day]) == pytest.approx((melt, pack), abs=1e-9)


@pytest.mark.parametrize(
    ("mean", "unit", "melts"), [(2, "C", True), (275, "K", True), (20, "C", False)]
)
def test_melt_is_a_feature_only_where_it_snows(mean, unit, melts):
    warmth = mean + 10 * np.cos(np.arange(800) / 58)
    frame = hourly(step="1D", flow=np.arange(800.0), rain=showers(800), temperature=warmth)
    study = rl.Study.from_dict(study_tables(frame, ("1d",), series={"temperature": {"unit": unit}}))
    records = read_records(study, data=frame)
    feature_set = learn_features(study, records, np.ones(800, bool), kind_of(study).inputs)
    assert ("snowmelt, last 24 h" in set(feature_set.describe().label)) == melts
    recent = records.values.iloc[-feature_set.history(records.clock) // (24 * HOUR) :]
    whole, short = (feature_set.inputs(v, records.clock).X[-1] for v in (records.values, recent))
    np.testing.assert_array_equal(whole, short)
