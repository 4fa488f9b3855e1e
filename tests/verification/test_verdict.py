"""The verdict on a model, from hindcasts whose answer is known on paper."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import quick_run, simulated_records

import riverlens as rl
from riverlens.clock import HOUR, Clock
from riverlens.exports import FORMATS
from riverlens.exports.terminal import forecast_table
from riverlens.features import Gauge, Scale
from riverlens.verification import flood_score_table, period_table, score_table, verdict_table
from riverlens.verification.cautions import verdict_tables

GAUGE = Gauge("flow", "flow", "m3/s", "", 0 * HOUR, HOUR, Scale(), 0.0)
TIMES = pd.date_range("2021-01-01", periods=2000, freq="h", tz="UTC")
SAVED = Path(__file__).parents[1] / "storage" / "released"


def judged(forecast, peaks=(40, 60, 50, 70, 80, 100, 200, 90, 60, 50), level=30):
    """A triangle every 200 h, 10 h up and 10 h down. The last three lie in the test period."""
    shape = np.maximum(1 - np.abs(np.arange(200) - 100) / 10, 0)
    observed = pd.Series(np.outer(peaks, shape).ravel() + 0.01 * (np.arange(2000) % 2), TIMES)
    is_test, tops = np.arange(2000) >= 1400, TIMES[100::200]
    part = np.where(is_test, "test", "validation")
    rows = pd.DataFrame({"valid_time": TIMES, "part": part, "fold": "1", "observed": observed})
    hindcast = pd.concat(
        rows.assign(
            lead_hours=float(lead),
            forecast=forecast(observed, lead),
            persistence=observed.shift(lead, fill_value=0),
        )
        for lead in (1, 3, 6)
    ).reset_index(drop=True)
    hindcast = hindcast.assign(q05=hindcast.forecast - 15, q95=hindcast.forecast + 15)
    events = pd.DataFrame({"start": tops - 50 * HOUR, "peak_time": tops, "end": tops + 50 * HOUR})
    events = events.assign(peak=observed[tops].to_numpy(), part=part[100::200])
    parts = {"train": ~is_test, "validation": ~is_test, "test": is_test}
    tables = {
        "hindcast": hindcast,
        "scores": score_table(hindcast),
        "verdicts": verdict_table(hindcast, 1, 0),
        "periods": period_table(observed, parts, level, events.peak_time[events.peak > level]),
        "event_scores": flood_score_table(hindcast, observed, events, 0),
    }
    found = verdict_tables(tables, GAUGE, Clock(HOUR, "UTC"))
    return tables | found, list(found["cautions"].text)


def test_a_sound_model_is_cleared_up_to_its_largest_flood_and_no_further():
    _, cautions = judged(lambda observed, lead: 0.97 * observed)
    assert cautions == [
        "Use the model at every lead for floods up to 200 m3/s, the largest of the 10 that it was "
        "checked on."
    ]


def test_a_forecast_that_follows_the_river_gets_no_credit_for_the_peak():
    tables, cautions = judged(lambda observed, lead: observed.shift(lead - 1, fill_value=0))
    flattering = tables["event_scores"].query("lead_hours == 6").peak_error_percent
    np.testing.assert_allclose(flattering, 0, atol=0.1)
    np.testing.assert_allclose(tables["floods"].query("lead_hours == 6").error_percent, -50, 0.01)
    assert cautions[0].startswith("Use the model at 1 h and 3 h for floods up to 200 m3/s")
    assert "height of a flood at 6 h: it missed 10 of 10 peaks" in cautions[0]
    assert "6 h ahead, was 50 % too low (100 m3/s)" in cautions[1]
    assert any("band is too narrow" in caution for caution in cautions)


def test_a_model_that_is_capped_is_cleared_only_for_the_floods_that_it_met():
    _, cautions = judged(lambda observed, lead: observed.clip(upper=140))
    assert "for floods up to 100 m3/s." in cautions[0]


def test_a_loss_to_persistence_is_said_with_its_size():
    def forecast(observed, lead):
        error = observed.shift(lead, fill_value=0) - observed
        return observed + error * (10 if lead == 1 else 0.1)

    tables, cautions = judged(forecast)
    assert list(tables["fitness"].use) == ["no use", "peaks", "peaks"]
    assert cautions[0].startswith("Do not use the model at 1 h: it does not beat persistence")
    assert "10 times as large" in cautions[0]


def test_only_a_peak_above_the_flood_level_verifies_anything():
    def good(observed, lead):
        return 0.97 * observed

    tables, cautions = judged(good, level=95)
    assert set(tables["floods"].peak.round()) == {100, 200}
    assert "The test period holds no flood" in cautions[1]
    assert judged(good, level=500)[1][0].startswith("The model is not verified on floods")


def test_the_cautions_travel_in_every_format_for_staff():
    run = quick_run(simulated_records())
    forecast = run.forecast()
    assert json.loads(FORMATS["json"](forecast))["cautions"] == list(run.cautions) != []
    assert run.cautions[0] not in FORMATS["cap"](forecast)  # It speaks to the public.
    for name, write in (FORMATS | {"table": forecast_table}).items():
        if name in ("traces", "cap"):
            continue
        text = " ".join(write(forecast).split())
        assert run.cautions[0] in text, name
        assert "verified model" not in text


@pytest.mark.parametrize("name", ["format-1/forest", "format-2/hybrid", "format-2/radar"])
def test_a_run_saved_without_a_verdict_gets_that_of_its_whole_hindcast(name):
    run = rl.load(SAVED / name)
    whole = verdict_tables(run.tables, run.feature_set.target_gauge, run.clock)
    pd.testing.assert_frame_equal(run.judged["floods"], whole["floods"])
    assert run.forecast().cautions == tuple(whole["cautions"].text) != ()
