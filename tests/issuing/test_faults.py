"""What a wrong reading does to a forecast and its warnings."""

import json

import numpy as np
import pandas as pd
import pytest
from cap_support import read_cap
from support import quick_run, simulated_records, write_study

import riverlens as rl
from riverlens.exports import FORMATS

HOUR = pd.Timedelta(hours=1)
DRY, RISING, FLOOD = map(pd.Timestamp, ["2024-09-01 12:00", "2024-08-23 03:00", "2024-08-23 14:00"])


def warned(forecast):
    return [one.name for one in forecast.warnings if one.is_warned]


def states(forecast):
    return {one.series: one.state for one in forecast.inputs if one.state != "ok"}


@pytest.mark.parametrize("reading", [0, 17, np.nan])
def test_a_gauge_that_drowns_in_a_flood_lowers_no_warning(run, local, reading):
    local.loc[FLOOD : FLOOD + 9 * HOUR, "flow"] = reading
    for time in FLOOD + HOUR * np.array([0, 1, 8]):
        forecast = run.forecast(time, data=local)
        assert (forecast.status, warned(forecast)) == ("degraded", ["minor", "major"])
        assert forecast.inputs[0].why in forecast.forecasts[0].flags
        assert forecast.unsettled


@pytest.mark.parametrize(
    ("name", "reading"),
    [
        ("flow", 30),
        ("flow", 999.99),
        ("flow_upstream", 40),
        ("rain_forest", 35),
        ("rain_forest", 120),
    ],
)
def test_one_wrong_reading_raises_no_severe_warning_and_is_then_forgotten(
    run, local, name, reading
):
    wrong, missing = local.copy(), local.copy()
    wrong.loc[DRY, name], missing.loc[DRY, name] = reading, np.nan
    first = run.forecast(DRY, data=wrong)
    assert states(first) == {name: "suspect"}
    assert "unconfirmed" in first.to_dict()["inputs"][list(local).index(name)]["why"]
    for hours in range(8):
        assert "major" not in warned(later := run.forecast(DRY + hours * HOUR, data=wrong))
    assert later.to_frame().equals(run.forecast(DRY + 7 * HOUR, data=missing).to_frame())


def test_a_flash_flood_is_told_at_once_and_warned_of_a_step_later(run, local):
    local.loc[[DRY, DRY + HOUR], "flow"] = 160, 240
    first, second = (run.forecast(time, data=local) for time in (DRY, DRY + HOUR))
    message = read_cap(FORMATS["cap"](first))
    assert message["headline"].startswith("Unconfirmed rise")
    assert (message["responseType"], message["severity"]) == ("Monitor", "Unknown")
    assert (second.status, warned(second)) == ("ok", ["minor", "major"])


@pytest.mark.parametrize("name", ["flow", "flow_upstream", "rain_forest"])
@pytest.mark.parametrize("time", [DRY, RISING, FLOOD])
def test_losing_a_gauge_lowers_no_warning_and_the_band_holds_the_sound_forecast(
    run, local, name, time
):
    usual, before = run.forecast(time), run.forecast(time - 2 * HOUR)
    local.loc[time - HOUR : time, name] = np.nan
    lost = run.forecast(time, data=local)
    for one, sound in zip(lost.forecasts, usual.forecasts, strict=True):
        assert one.quantiles[0.95] > sound.value
    assert set(warned(lost)) >= set(warned(before))


@pytest.mark.parametrize("name", ["flow", "rain_forest"])
@pytest.mark.parametrize("hours", [-10, -6, -2, 2, 6])
def test_the_warnings_stay_where_the_last_sound_forecast_had_them(run, local, name, hours):
    last = FLOOD + hours * HOUR
    local.loc[last + HOUR :, name] = np.nan
    sound, *doubted = (run.forecast(last + n * HOUR, data=local) for n in (0, 1, 5))
    assert warned(sound)
    assert all(set(warned(one)) >= set(warned(sound)) for one in doubted)


def test_only_the_first_hours_of_a_flat_jump_could_be_a_dam_break(run, local):
    local.loc[DRY : DRY + 30 * HOUR, "flow"] = 703
    early, late = (run.forecast(DRY + hours * HOUR, data=local) for hours in (1, 12))
    assert "major" in warned(early)
    assert states(late) == {"flow": "rejected"}
    assert max(one.value for one in late.forecasts) < 10
    assert late.warnings[1].chance == 0


def test_an_upstream_jump_that_the_target_never_bears_out_is_dropped(run, local):
    usual = run.forecast(DRY + 60 * HOUR, ignore="flow_upstream")
    local.loc[DRY:, "flow_upstream"] += 6 * local.flow_upstream.max()
    late = run.forecast(DRY + 60 * HOUR, data=local)
    assert states(late) == {"flow_upstream": "rejected"}
    assert late.peak.value == pytest.approx(usual.peak.value, abs=1)
    assert not warned(late)


@pytest.mark.parametrize("kind", ["ensemble", "forest"])
def test_the_hindcast_is_the_live_forecast_while_readings_are_revised(kind):
    frame = simulated_records()[["flow", "flow_upstream", "rain_forest"]].tz_localize(None)
    frame["flow_twin"] = 2 * frame.flow_upstream.shift()
    start = pd.Timestamp("2024-11-10 12:00")
    frame.loc[start, "flow"] *= 1.6
    frame.loc[start + 3 * HOUR, "rain_forest"] = 32
    frame.loc[start + 9 * HOUR : start + 11 * HOUR, "flow_upstream"] = 0
    frame.loc[start + 12 * HOUR : start + 26 * HOUR, "flow"] = frame.flow[start + 12 * HOUR]
    run = quick_run(frame, model={"type": kind})
    test = run.hindcast.query("part == 'test'").set_index("issue_time").tz_localize(None)
    times = test.index.intersection(pd.date_range(start, periods=30, freq="h"))
    live = [run.forecast(time, data=frame[:time]) for time in times]
    assert {"suspect", "rejected"} <= {state for one in live for state in states(one).values()}
    ours = pd.concat([one.to_frame() for one in live])[["value", "persistence", "q05", "q95"]]
    np.testing.assert_allclose(
        ours, test.loc[times, ["forecast", "persistence", "q05", "q95"]], 1e-9
    )


def test_a_dead_gauge_follows_its_twin():
    frame = simulated_records()[["flow", "flow_upstream"]].tz_localize(None)
    frame["flow_twin"] = 3 * frame.flow_upstream
    run, dead = quick_run(frame), frame.copy()
    dead.loc["2024-08-01":, "flow_upstream"] = np.nan
    usual, lost = (run.forecast(RISING, data=data).forecasts[0] for data in (frame, dead))
    assert lost.value == pytest.approx(usual.value, rel=0.01)


@pytest.mark.parametrize("name", ["flow", "FLOW_UPSTREAM", "rain at forest"])
@pytest.mark.parametrize("format", sorted(FORMATS.keys() - {"traces"}))
def test_a_gauge_can_be_struck_out(saved, riverlens, name, format):
    status, out, _ = riverlens(
        "forecast", saved, "--at", str(FLOOD), "--ignore", name, "--format", format
    )
    assert status == 0
    assert "is struck out" in out
    assert "nan" not in out.replace("NaN</missVal>", "").lower().split()


def test_a_struck_out_gauge_has_no_say(run, local):
    wrong = local.assign(flow_upstream=local.flow_upstream * 1.3)
    ours, theirs = (run.forecast(FLOOD, data=d, ignore="flow_upstream") for d in (local, wrong))
    assert ours.to_frame().equals(theirs.to_frame())
    assert (ours.status, states(ours)) == ("degraded", {"flow_upstream": "rejected"})
    with pytest.raises(rl.InputError, match="is no gauge of this run, which has flow, flow_up"):
        run.forecast(ignore=["flow_upstrem"])


def test_the_list_of_struck_out_gauges_is_read_at_every_forecast(local, tmp_path, riverlens):
    study = write_study(tmp_path, local, duty={"ignore_file": "out.txt"})
    rl.run(study, out=tmp_path / "run")

    def forecast():
        return json.loads(riverlens("forecast", tmp_path / "run", "--format", "json")[1])

    assert forecast()["status"] == "ok"
    (tmp_path / "out.txt").write_text("# silted\r\nRain_Forest, rain_vally\r\n\r\n", "utf-8-sig")
    struck = forecast()
    assert [one["state"] for one in struck["inputs"]] == ["ok", "ok", "rejected", "ok"]
    assert 'line 2: "rain_vally" is no gauge' in " ".join(struck["forecasts"][0]["flags"])
