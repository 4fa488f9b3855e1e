import numpy as np
import pytest

import riverlens as rl


def widths(forecast):
    return np.array([one.quantiles[0.95] - one.quantiles[0.05] for one in forecast.forecasts])


@pytest.mark.parametrize(
    ("name", "hours"), [("flow", 2), ("flow", 30), ("flow_upstream", 30), ("rain_forest", 30)]
)
def test_a_dead_gauge_widens_the_band_and_is_named(run, local, name, hours):
    usual, dead = run.forecast(), local.copy()
    dead.loc[dead.index[-hours:], name] = np.nan
    forecast = run.forecast(data=dead)
    since = f"{run.feature_set.gauges[name].label} since {local.index[-hours - 1]:%Y-%m-%d %H:%M}"
    assert (usual.status, forecast.status) == ("ok", "degraded")
    assert f"no reading of {since}" in forecast.forecasts[0].flags
    relative = [widths(f) / [one.value for one in f.forecasts] for f in (forecast, usual)]
    # Hours ahead, a reading of the target tells little that the other gauges do not.
    assert (relative[0] > relative[1])[: 2 if name == "flow" else None].all()
    assert forecast.warnings[0].is_warned


def test_too_little_left_is_no_forecast(run, local):
    local.iloc[-12:, :3] = np.nan
    with pytest.raises(rl.NoForecastError, match="no reading of flow since 2024-11-14 06:00"):
        run.forecast(data=local)


def test_the_outage_table_finds_the_gauge_that_matters(run):
    table = run.tables["outages"].query("lead_hours == 6").set_index("series")
    assert table.rmse["rain_forest"] > table.usual_rmse["rain_forest"]
    assert (table.rmse.drop("flow") < table.persistence_rmse.drop("flow")).all()
    assert table.rows_without_forecast["flow"] < 0.1 * table.rows["flow"]


def test_rain_beyond_the_record_is_flagged(run, local):
    local.loc[local.index[-1], ["rain_forest", "rain_valley"]] = 150
    local.loc[local.index[-2], "rain_valley"] = 60
    flags = " ".join(run.forecast(data=local).forecasts[0].flags)
    assert "outside the range of training: rain at forest is 150 mm" in flags
    assert "outside the range" not in " ".join(run.forecast().forecasts[0].flags)


def test_more_rain_never_gives_less_and_is_marked_as_a_scenario(run):
    usual, none, some, much = (
        run.forecast(rain=rain) for rain in (None, "0mm in 3h", "20mm/3h", "400 mm over 3 h")
    )
    values = [forecast.forecasts[-1].value for forecast in (usual, none, some, much)]
    assert values[0] == values[1] < values[2] < values[3]
    last = much.forecasts[-1]
    assert last.base + sum(last.contributions.values()) == pytest.approx(last.value)
    assert much.status == "scenario"
    assert "more rain than any in training" in " ".join(last.flags)
    with pytest.raises(rl.InputError, match="40mm in 6h"):
        run.forecast(rain="lots")


def test_perfect_rain_stays_out_of_the_scores(run):
    table = run.tables["perfect_rain"].set_index("lead_hours")
    assert table.rmse_if_rain_were_known[6] < table.real_rmse[6]
    test = run.hindcast.query("part == 'test' and lead_hours == 6")
    scored = run.scores.query("part == 'test' and lead_hours == 6 and metric == 'rmse'").value
    assert scored.item() == pytest.approx(np.sqrt(((test.forecast - test.observed) ** 2).mean()))
    assert scored.item() > table.rmse_if_rain_were_known[6]
