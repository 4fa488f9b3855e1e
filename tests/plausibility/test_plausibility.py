"""Faults are put into sound records, simulated and real, and must be found there and only there."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import simulated_records, write_study

import riverlens as rl
from riverlens.plausibility import examine, large_losses
from riverlens.records import read_records
from riverlens.study import Study


def study_of(names, **settings):
    series = {
        name: {"kind": name.split("_")[0], "file": "unused.csv", **settings.get(name, {})}
        for name in names
    }
    return Study.from_dict({"target": {"series": names[0]}, "series": series})


def examined(frame, **settings):
    study = study_of(list(frame), **settings)
    return examine(study, read_records(study, data=frame))


def findings(frame, **settings):
    return examined(frame, **settings)[0]


@pytest.fixture(scope="module")
def river():
    """Two years of showers, and a store that lets a little of each through at once."""
    rng = np.random.default_rng(3)
    times = pd.date_range("2021-01-01", periods=2 * 8760, freq="h", tz="UTC")
    wet = np.convolve(rng.random(len(times)) < 0.015, np.ones(5))[: len(times)] > 0
    rain, other = (rng.gamma(1.5, 1, (2, len(times))) * wet).round(1)
    flow = 1 + np.convolve(rain, 0.3 * 0.97 ** np.arange(400))[: len(times)]
    return pd.DataFrame({"flow": flow, "rain": rain, "rain_2": (0.7 * rain + 0.3 * other)}, times)


def repeated(rain, period="D"):
    return rain.groupby(rain.index.floor(period)).transform("sum")


def test_a_sound_record_has_no_finding_and_its_own_balance(river):
    found, balances = examined(river, flow={"unit": "m3/s", "area": 150})
    assert not found
    rain, _, flow = balances
    assert rain.yearly == pytest.approx(river.rain.mean() * 8766)
    runoff = river.flow.sum() * 3600 / 150e6 * 1000
    assert flow.share == pytest.approx(runoff / river[["rain", "rain_2"]].sum().mean())


@pytest.mark.parametrize("hours", [2, 9, 24])
def test_late_rain_gets_the_shift_that_mends_it(river, hours):
    late = river.assign(rain=river.rain.shift(hours))
    (finding,) = findings(late)
    assert f'shift = "-{hours}h" in [series.rain]' in finding.advice
    assert not finding.stops
    assert not findings(late, rain={"shift": f"-{hours}h"})


def test_the_advice_adds_to_a_shift_that_is_set(river):
    (finding,) = findings(river.assign(rain=river.rain.shift(9)), rain={"shift": "-4h"})
    assert 'shift = "-9h"' in finding.advice


def test_an_early_gauge_is_told_by_a_punctual_one(river):
    (finding,) = findings(river.assign(rain=river.rain.shift(-10)))
    assert 'shift = "10h" in [series.rain]' in finding.advice


def test_a_daily_gauge_is_not_late_for_reporting_at_the_days_end(river):
    daily = river.rain.resample("24h", closed="right", label="right", offset="9h").sum()
    study = study_of(["flow", "rain"])
    assert not examine(study, read_records(study, data={"flow": river.flow, "rain": daily}))[0]


def test_repeated_totals_stop_a_run_until_the_advice_is_taken(river):
    spoilt = river.assign(rain=repeated(river.rain))
    (finding,) = findings(spoilt)
    assert (finding.series, finding.stops) == ("rain", True)
    mended = dict(re.findall(r'(unit|latency) = "(.*?)"', finding.advice))
    found, balances = examined(spoilt, rain=mended)
    assert not found
    assert balances[0].total == pytest.approx(river.rain.sum())
    assert not findings(spoilt, rain={"role": "probe"})[0].stops


@pytest.mark.parametrize(("period", "steps", "stops"), [("D", 24, True), ("3h", 3, False)])
def test_a_total_spread_over_its_steps_shows_the_future(river, period, steps, stops):
    (finding,) = findings(river.assign(rain=repeated(river.rain, period) / steps))
    assert (finding.stops, "unit" in finding.advice) == (stops, False)


@pytest.mark.parametrize(("factor", "stops"), [(30, True), (10, False), (1 / 25.4, False)])
def test_the_gauge_in_the_wrong_unit_gets_the_blame(river, factor, stops):
    (finding,) = findings(river.assign(rain_2=river.rain_2 * factor))
    assert (finding.series, finding.stops) == ("rain_2", stops)


def test_a_wet_year_of_whole_numbers_is_asked_about(river):
    tenths = river[["flow"]].assign(rain=(river.rain * 10).round())
    (finding,) = findings(tenths)
    assert (finding.stops, 'unit = "0.1 mm"' in finding.advice) == (True, True)
    assert not findings(tenths, rain={"unit": "0.1 mm"})
    assert not findings(tenths, rain={"unit": "mm"})[0].stops


@pytest.mark.parametrize(("scale", "fault"), [(1, None), (9, "above"), (0.2, "below")])
def test_a_rating_is_set_against_the_record(river, tmp_path, scale, fault):
    (file := tmp_path / "rating.csv").write_text("level,flow\n0.5,0\n2,4\n9,100\n")
    levels = scale * river[["flow"]] ** 0.4
    found = findings(levels, flow={"unit": "m", "rating": file})
    assert [fault in finding.fault for finding in found] == ([True] if fault else [])


def test_litres_taken_for_cubic_metres_are_more_than_the_rain(river):
    (finding,) = findings(river.assign(flow=river.flow * 1000), flow={"unit": "m3/s", "area": 150})
    assert "% of the rain" in finding.fault


@pytest.mark.parametrize("span", [slice(5000, 5240), slice(12_000, None)])
@pytest.mark.parametrize(
    ("name", "factor", "offset"),
    [("flow", 1000, 0), ("flow", 0.001, 0), ("level", 100, 0), ("level", 1, 100), ("level", 1, -9)],
)
def test_a_lasting_jump_stops_a_run_until_it_is_masked(river, span, name, factor, offset):
    values = river.flow.to_numpy() ** (1 if name == "flow" else 0.4)
    values[span] = values[span] * factor + offset
    spoilt = pd.DataFrame({name: values}, river.index)
    (finding,) = findings(spoilt)
    assert finding.stops
    assert f"{river.index[span.start]:%F %R}" in finding.fault
    valid = [float(n) for n in re.search(r"valid = \[(.*?), (.*?)\]", finding.advice).groups()]
    study = study_of([name], **{name: {"valid": valid}})
    kept = read_records(study, data=spoilt).values[name].dropna()
    assert list(kept.index) == list(river.index.delete(span))


@pytest.mark.parametrize("gap", [0, 48])
def test_a_new_datum_is_found_though_floods_reach_it(river, gap):
    levels = river.flow**0.4
    levels.iloc[12_000:] += 1.5 * np.ptp(np.quantile(levels, [0.1, 0.9]))
    levels.iloc[12_000 - gap : 12_000] = np.nan
    (finding,) = findings(levels.to_frame("level"))
    assert f"{river.index[12_000]:%F %R}" in finding.fault


def test_ten_days_in_another_unit_are_found_in_a_month():
    flow = [5020, 5057, 4, 5, 5, 4, 5, 5, 4, 5, 5, 4, *range(4800, 5160, 20)]
    frame = pd.DataFrame({"flow": flow}, pd.date_range("2022-03-14", periods=len(flow)))
    assert "as if its unit had changed" in findings(frame)[0].fault


@pytest.mark.parametrize(
    ("unit", "high", "impossible"),
    [("m", 3812, 9e3), ("cm", 381_200, 99999808), ("ft", 12_507, 1e5), (None, 381_200, 999999999)],
)
def test_a_level_is_impossible_in_any_unit(unit, high, impossible):
    """Lake Titicaca lies at 3,812 m."""
    levels = pd.Series([high, impossible, high], pd.date_range("2022-01-01", periods=3, freq="h"))
    records = read_records(study_of(["level"], level={"unit": unit}), data={"level": levels})
    assert records.values.level.isna().tolist() == [False, True, False]


def test_a_large_loss_is_a_share_of_the_readings():
    times = pd.date_range("2022-01-01", periods=1000, freq="15min")
    tide = pd.Series(np.resize([5, 3, -1, -2, 4], 1000), times)
    study = study_of(["flow"]).model_copy(update={"step": pd.Timedelta("1h")})
    (loss,) = large_losses(read_records(study, data={"flow": tide}))
    assert loss.startswith('40 % of "flow" was masked')
    assert "valid" in loss


def test_run_stops_and_check_says_why(tmp_path, riverlens):
    frame = simulated_records()[["flow", "rain_forest", "rain_valley"]]
    assert "shift" not in riverlens("check", write_study(tmp_path, frame))[1]
    study = write_study(tmp_path, frame.assign(rain_valley=repeated(frame.rain_valley)))
    status, out, _ = riverlens("check", study)
    assert status == 0
    assert "stops a run:\n  rain_valley repeats each day's total" in out
    with pytest.raises(rl.InputError, match=r'latency = "24h" in \[series.rain_valley\]'):
        rl.run(study)


def test_a_run_tells_of_a_doubt_and_keeps_it_for_its_report(river, caplog):
    tables = study_of(list(river)).to_dict(Path.cwd())
    tables |= {"target": {"series": "flow", "leads": ["1h"]}, "model": {"type": "persistence"}}
    run = rl.run(Study.from_dict(tables), data=river.assign(rain=river.rain.shift(9)))
    assert 'shift = "-9h"' in caplog.text
    assert "is stamped about 9 h after flow" in run.report()


@pytest.mark.parametrize(
    "name",
    ["loddon", "acheron", "severn", "paute", "hupsel", "dornbirn", "washita", "lambro", "horte"],
)
def test_real_rivers_raise_no_false_alarm(real_records, name):
    frame = pd.read_csv(next(real_records.glob(f"hourly/{name}.*")), index_col=0, parse_dates=True)
    faults = [finding.fault for finding in findings(frame.filter(regex="^(flow|level|rain)"))]
    assert [fault[:16] for fault in faults] == ["spreads each 3 h"] * (name == "horte")


def test_the_real_late_clock_is_found(real_records):
    folder = real_records / "formats/hydstra"
    flow, rain = {"file": folder / "407215*", "stamp": "start"}, {"file": folder / "407217*"}
    study = study_of(["flow", "rain"], flow=flow, rain=rain)
    (finding,) = examine(study, read_records(study))[0]
    assert 'shift = "-9h"' in finding.advice
