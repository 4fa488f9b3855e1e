"""Only a forecast of the present changes a warning, and only readings make the present."""

import json

import pandas as pd
import pytest
from cap_support import read_cap
from service_support import CALM, DAY, HOUR, PAST, PEAK

import riverlens as rl


@pytest.mark.parametrize("rows", [1, 12])
def test_rows_dated_tomorrow_are_left_out_and_hide_no_flood(service, rows):
    more = "".join(f"{PEAK + DAY + n * HOUR},3,1,0\n" for n in range(rows))
    assert service.at(PEAK, more=more) == "major"
    assert service.place.forecast.issue_time == PEAK
    assert "stamped in the future" in " ".join(service.place.forecast.forecasts[0].flags)
    assert service.titles() == ["major flood warning"]


def test_a_record_that_runs_on_past_the_clock_lowers_nothing(service):
    service.at(PEAK)
    assert service.at(PEAK + 8 * DAY, data_to=PEAK + 9 * DAY) == "major"
    assert "readings are stamped in the future" in service.place.forecast.unsettled


def test_old_data_above_a_level_are_warned_of_with_their_age(service, riverlens):
    service.move_to(PEAK + 4 * HOUR, data_to=PEAK)
    assert riverlens("forecast", service.run)[0] == 0
    [(title, body)] = service.heard["staff"]
    assert (title, body.endswith("4 h ago.")) == ("Mill: major flood warning", True)


def test_data_that_ended_days_ago_are_no_forecast_and_clear_nothing(service):
    service.at(PEAK)
    assert service.at(PEAK + 12 * DAY, data_to=PEAK + 8 * DAY) == "major"
    assert service.titles()[1:] == ["no forecast, and the major warning stands"]
    assert service.place.condition == "stale"


@pytest.mark.parametrize("hours", [2, -2])
def test_another_time_touches_no_warning(service, riverlens, hours):
    service.move_to(PEAK)
    assert riverlens("forecast", service.run, "--at", PEAK + hours * HOUR)[0] == 0
    assert not service.heard
    riverlens("forecast", service.run)
    assert service.titles() == ["major flood warning"]


@pytest.fixture
def drill(service, tmp_path):
    """A folder with a flood, beside a calm river."""
    service.edit(cap={"status": "Actual"})
    service.move_to(CALM)
    flood = service.river[:PEAK].shift(freq=CALM - PEAK)[PAST.index[0] :]
    (tmp_path / "drill").mkdir()
    flood.to_csv(tmp_path / "drill" / "gauges.csv")
    return "forecast", service.run, "--format", "cap", "--data", tmp_path / "drill"


@pytest.mark.parametrize("options", [[], ["--at", CALM, "--drill"]])
def test_a_drill_sends_and_changes_nothing(service, riverlens, drill, options):
    status, out, err = riverlens(*drill, *options)
    assert (status, read_cap(out)["status"], read_cap(out)["value"]) == (0, "Exercise", "major")
    assert ("add --live" in err) == (not options)
    assert service.log.exists() == (not options)  # With the forecast of the run's own data.
    assert (service.cycle(), service.heard) == (None, {})


@pytest.mark.parametrize("options", [["--live"], ["--at", CALM]])
def test_a_scheduler_can_bring_real_data(service, riverlens, drill, options):
    assert read_cap(riverlens(*drill, *options)[1])["status"] == "Actual"
    assert service.titles() == ["major flood warning"]


@pytest.mark.parametrize("own", ["old", "gone", "the same"])
def test_a_job_that_brings_its_data_as_in_0_3_0_still_warns(service, riverlens, tmp_path, own):
    service.edit(cap={"status": "Actual"})
    service.move_to(PEAK, data_to=CALM if own == "old" else PEAK - HOUR)
    if own == "gone":
        (service.folder / "gauges.csv").unlink()
    (tmp_path / "new").mkdir()
    service.river[:PEAK].to_csv(tmp_path / "new" / "gauges.csv")
    out = riverlens("forecast", service.run, "--format", "cap", "--data", tmp_path / "new")[1]
    assert (read_cap(out)["status"], service.titles()) == ("Actual", ["major flood warning"])


def test_a_drill_of_a_calm_river_hides_no_real_flood(service, riverlens, tmp_path):
    service.move_to(PEAK)
    (tmp_path / "drill").mkdir()
    service.river[:CALM].shift(freq=PEAK - CALM).to_csv(tmp_path / "drill" / "gauges.csv")
    assert "a drill" in riverlens("forecast", service.run, "--data", tmp_path / "drill")[2]
    assert service.titles() == ["major flood warning"]


def test_a_feed_that_is_empty_for_a_moment_is_no_news(on_feeds, source):
    service, feed = on_feeds, on_feeds.folder / "feed.csv"
    source.answer = lambda _: ""
    whole = service.river[CALM - 2 * DAY : CALM].to_csv()
    caps = []
    for text in (whole, "", whole):
        feed.write_text(text)
        service.cycle()
        caps.append(service.place.published.cap)
        assert bool(service.place.forecast) == bool(text)
    assert (service.heard, len(set(caps))) == ({}, 1)
    feed.write_text("")
    for _ in range(2):
        service.cycle()
        service.now += pd.Timedelta(minutes=6)
    assert service.titles() == ["no forecast"]


def test_a_feed_with_many_rows_of_tomorrow_is_still_used(on_feeds, source):
    service, source.answer = on_feeds, lambda _: on_feeds.river.flow[CALM - DAY : PEAK].to_csv()
    service.now, rows = PEAK, service.river[CALM - DAY : PEAK + DAY + 11 * HOUR]
    rows.drop(rows[PEAK + HOUR : PEAK + 23 * HOUR].index).to_csv(service.folder / "feed.csv")
    forecast = rl.load(service.run).forecast().to_dict()
    assert (forecast["status"], forecast["issue_time"]) == ("ok", PEAK.isoformat())
    assert "stamped in the future, and was left out with 11 more" in json.dumps(forecast)
