"""Default settings, as users get them."""

from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter
from support import hourly, quick_run, showers, simulated_records, study_tables

import riverlens as rl
from riverlens.clock import HOUR

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_demo_forecasts_its_simulated_flood(riverlens, tmp_path):
    status, out, _ = riverlens("demo", "--out", tmp_path)
    assert status == 0
    assert "Simulated catchment" in out
    assert "Rising by" in out
    assert str(tmp_path / "run" / "report.html") in out
    scores = rl.load(tmp_path / "run").scores
    assert (scores.query("part == 'test' and metric == 'rmse_ratio'").value < 0.7).all()


def test_the_demo_leaves_a_users_study_alone(riverlens, tmp_path):
    (tmp_path / "study.toml").write_text("# mine")
    assert riverlens("demo", "--out", tmp_path)[0] == 2
    assert (tmp_path / "study.toml").read_text() == "# mine"


@pytest.mark.usefixtures("real_records")
@pytest.mark.parametrize("record", ["loddon", "hupsel"])
def test_a_real_river_is_forecast_better_than_by_persistence(record):
    tables = rl.Study.load(EXAMPLES / f"{record}.toml").to_dict(EXAMPLES)
    tables["target"]["leads"], tables["split"]["folds"] = ["3h"], 2
    run = rl.run(rl.Study.from_dict(tables, EXAMPLES))
    assert run.scores.query("part == 'test' and metric == 'rmse_ratio'").value.item() < 0.85
    row = run.hindcast.loc[run.hindcast.query("part == 'test'").observed.idxmax()]
    assert run.forecast(row.issue_time).forecasts[0].value == pytest.approx(row.forecast, abs=1e-9)


@pytest.fixture(scope="module")
def flashy():
    """A river with a mean of 50 that rests at 1, beside gauges whose names are easily confused."""
    rain = showers(4000) * (np.arange(4000) % 400 < 200)
    runoff = lfilter([0, 0, 1], [1, -0.85], rain)
    flow = (1 + 49 * runoff / runoff.mean()) * np.random.default_rng(0).lognormal(0, 0.02, 4000)
    return hourly(flow=flow, rain1=showers(4000, 1), rain10=rain)


def test_low_flows_get_a_low_band_that_is_never_negative(flashy):
    hindcast = quick_run(flashy).hindcast
    low = hindcast[(hindcast.observed < 1.1) & (hindcast.forecast < 2)]
    assert len(low) > 300
    assert hindcast.q05.min() >= 0
    assert low.q05.max() < 2
    assert low.observed.between(low.q05, low.q95).mean() > 0.8


def test_similar_names_and_a_leading_zero_survive_a_run_and_its_folder(flashy, tmp_path):
    tables = study_tables(flashy)
    tables["series"]["01013500"] = tables["series"].pop("flow")
    tables["target"]["series"] = "01013500"
    data = flashy.rename(columns={"flow": "01013500"})
    rl.run(rl.Study.from_dict(tables), data=data, out=tmp_path / "run")
    run = rl.load(tmp_path / "run")
    shares = run.importance.query("method == 'shap'").groupby("series").share.sum()
    assert set(shares.index) == set(run.forecast().forecasts[0].contributions) == set(data)
    assert shares["rain10"] > 3 * shares["rain1"]


def test_a_river_in_litres_and_as_a_depth_gets_the_same_forecast(flashy):
    litres, depth = (
        quick_run(flashy.assign(flow=flashy.flow * size), series={"flow": own}).hindcast
        for own, size in (({"unit": "l/s", "area": 360}, 1e3), ({"unit": "mm/h"}, 1e-2))
    )
    columns = ["forecast", "q05", "q95"]
    np.testing.assert_allclose(1e5 * depth[columns], litres[columns], rtol=1e-5, atol=1e-3)


def test_a_flood_with_no_forecast_is_a_miss_and_is_not_dropped():
    frame = simulated_records()[["flow", "rain_forest"]]
    crest = frame.flow["2024-10-01":"2024-10-31"].idxmax()
    # The readings come back at the crest, too late for a forecast of it.
    frame.loc[crest - 72 * HOUR : crest - 2 * HOUR] = np.nan
    run = quick_run(frame, ["12h"], target={"warnings": {"minor": 0.9 * frame.flow[crest]}})
    assert crest not in set(run.hindcast.valid_time)
    assert run.hindcast[["forecast", "persistence"]].notna().all(axis=None)
    assert run.tables["event_scores"].set_index("peak_time").missed[crest]
    assert run.tables["periods"].set_index("part").rows_without_forecast["test"] > 24
    warned = run.tables["warning_scores"].query("part == 'test'").iloc[0]
    assert warned.hits < warned.events
