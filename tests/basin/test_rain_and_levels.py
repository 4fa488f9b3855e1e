"""Rain that is yet to fall passes down the river, also to a site that forecasts a level."""

import numpy as np
import pandas as pd
import pytest
from basin_support import assert_as_in_hindcast

import riverlens as rl
from riverlens.postprocess.trace_builder import UPSTREAM_RAIN
from riverlens.simulator import simulate_basin

LEADS = (3, 12, 24)


@pytest.fixture(scope="module")
def records():
    own = simulate_basin(0.4).records
    return own.assign(level_rivermouth=100 + 0.4 * own.flow_rivermouth**0.5)


@pytest.fixture(scope="module")
def basin(records, tmp_path_factory):
    """The two upper sites have perfect rain forecasts. The lowest reads no rain at all."""
    folder, count = tmp_path_factory.mktemp("rain"), len(records)
    records.to_csv(folder / "gauges.csv")
    issued, ahead = np.mgrid[count * 3 // 4 : count - 30 : 6, 1:31].reshape(2, -1)
    rain = records[["rain_highford", "rain_millbridge"]].iloc[issued + ahead]
    rain.assign(issued=records.index[issued]).to_csv(folder / "outlook.csv", index_label="valid")
    units = {"flow": "m3/s", "rain": "mm", "level": "m"}
    series = {
        name: {"file": "gauges.csv", "kind": (kind := name.split("_")[0]), "unit": units[kind]}
        for name in records
    }
    outlook = {"file": "outlook.csv", "kind": "rain", "issue_column": "issued"}
    series |= {f"{name}_ahead": outlook | {"column": name} for name in rain}
    sites = {
        key: {"series": f"flow_{key}", "inputs": [*above, f"rain_{key}", f"rain_{key}_ahead"]}
        for key, above in (("highford", []), ("millbridge", ["flow_highford", "flow_alderbrook"]))
    }
    sites["rivermouth"] = {
        "series": "level_rivermouth",
        "inputs": ["flow_millbridge", "flow_stonecreek"],
        "warnings": {"minor": 104},
    }
    tables = {
        "target": {"leads": [f"{hours}h" for hours in LEADS]},
        "series": series,
        "sites": sites,
        "model": {"n_estimators": 5},
        "split": {"folds": 2, "refit": False},
    }
    return rl.run(rl.Study.from_dict(tables, folder), out=folder / "run")


@pytest.fixture(scope="module")
def before_the_storm(records):
    ahead = records.rain_highford.rolling(8).sum().shift(-8)
    return ahead.iloc[len(records) * 3 // 4 + 30 : -30].idxmax()


def test_a_level_is_forecast_better_with_the_flow_from_above(basin):
    assert not basin.failures
    scores = basin["rivermouth"].tables["routing_scores"].query("part == 'test'")
    assert (scores.rmse < scores.rmse_alone)[scores.lead_hours > 3].all()


def test_forecast_rain_reaches_a_site_that_has_none_as_in_the_hindcast(basin, before_the_storm):
    sites = basin.forecast(before_the_storm)
    for site, forecast in sites.items():
        assert_as_in_hindcast(basin[site], forecast)
    near, *_, far = sites["rivermouth"].forecasts
    assert far.contributions[UPSTREAM_RAIN] > max(20 * near.contributions[UPSTREAM_RAIN], 0.05)
    assert "Rain yet to fall upstream adds" in far.reason
    drivers = basin["rivermouth"].explain(before_the_storm).drivers.query("lead_hours == 24")
    assert far.base + drivers.contribution.sum() == pytest.approx(far.value)


def test_forecast_rain_from_above_lowers_the_error(basin):
    run = basin["rivermouth"]
    rows = run.hindcast.query("part == 'test' and lead_hours == 24").dropna(subset="observed")
    without = run.tables["routing_scores"].query("part == 'test'").rmse.iloc[-1]
    assert ((rows.forecast - rows.observed) ** 2).mean() ** 0.5 < 0.95 * without


def test_a_what_if_passes_down_and_is_marked_as_one(basin, before_the_storm):
    at = before_the_storm - pd.Timedelta(hours=24)
    usual, wet = (basin.forecast(at, rain=rain)["rivermouth"] for rain in (None, "80mm in 6h"))
    assert (usual.scenario, wet.scenario.words[:5]) == (None, "80 mm")
    assert wet.forecasts[-1].value > usual.forecasts[-1].value + 0.2
    assert wet.warnings[0].chance > usual.warnings[0].chance
    assert basin["rivermouth"].forecast(at, rain="80mm in 6h").to_dict() == wet.to_dict()
