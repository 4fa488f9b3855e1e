from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
import pandas as pd
import pytest
from cap_support import read_cap
from log_support import log_forecast

import riverlens as rl
from riverlens.exports import FORMATS
from riverlens.study.duty import CapSettings, DutySettings

HOUR = pd.Timedelta(hours=1)
PEAK, CALM = pd.Timestamp("2024-08-23 23:00"), pd.Timestamp("2024-08-31 00:00")
EARLIER = pd.Timestamp("2024-08-21 00:00")
RANKS = {None: 0, "minor": 1, "major": 2}


@pytest.fixture
def alert(run, local, set_clock, tmp_path):
    """The next message of a live chain."""

    def send(time, data=None, lost=False, **options):
        set_clock(time)
        data = (local if data is None else data)[:time]
        notice = run.no_forecast("stale.") if lost else run.forecast(data=data, **options)
        return read_cap(log_forecast(tmp_path / "log.db", notice))

    return send


def until_cleared(alert, start, data=None, hours=200):
    chain = [alert(start, data)]
    while chain[-1]["msgType"] != "Cancel" and len(chain) < hours / 2:
        chain.append(alert(start + 2 * len(chain) * HOUR, data))
    return chain


def cited(message):
    return f"{message['sender']},{message['identifier']},{message['sent']}"


def test_a_warning_goes_down_a_level_at_a_time_and_cites_all_that_is_in_force(alert, local):
    chain = until_cleared(alert, PEAK)
    assert [one["msgType"] for one in chain] == ["Alert", *["Update"] * (len(chain) - 2), "Cancel"]
    assert (chain[0]["severity"], chain[0]["certainty"]) == ("Severe", "Observed")
    assert chain[-1]["responseType"] == "AllClear"
    assert [level for level, _ in groupby(one.get("value") for one in chain)] == [*RANKS][::-1]
    for number, message in enumerate(chain):
        in_force = [cited(one) for one in chain[:number] if one["expires"] > message["sent"]]
        assert message.get("references", "").split() == in_force
    assert len(chain[-1]["references"].split()) > 1
    for (before, after), level in zip(
        [(a, b) for a, b in pairwise(chain) if a.get("value") != b.get("value")],
        (100, 25),
        strict=True,
    ):
        lowered = pd.Timestamp(after["sent"]).tz_localize(None)
        assert before["value"]
        assert local.flow[lowered - 5 * HOUR : lowered].max() <= level


def test_even_a_river_that_vanishes_is_cleared_through_minor(run, tmp_path):
    log, peak, calm = tmp_path / "log.db", run.forecast(PEAK), run.forecast(EARLIER)
    levels = [read_cap(log_forecast(log, peak))["value"]]
    for hours in range(1, 14):
        later = replace(calm, issue_time=peak.issue_time + hours * HOUR)
        levels.append(read_cap(log_forecast(log, later)).get("value"))
    assert levels == ["major"] * 6 + ["minor"] * 6 + [None] * 2


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("flow", lambda x: x * 0, "flow is (suspect|rejected)"),
        ("flow", lambda x: x * np.nan, "no reading of flow"),
        ("flow_upstream", lambda x: x * np.nan, "no reading of flow at upstream"),
        ("flow_upstream", lambda x: x + 0.1 * np.arange(len(x)), "upstream is rising"),
    ],
)
def test_no_all_clear_while_a_gauge_is_in_doubt_or_rising(
    run, local, tmp_path, name, change, words
):
    span = slice(EARLIER - 4 * HOUR, EARLIER)
    local.loc[span, name] = change(local.loc[span, name])
    log, sound, faulty = (
        tmp_path / "log.db",
        run.forecast(EARLIER),
        run.forecast(EARLIER, data=local),
    )
    warned = run.forecast("2024-08-23 02:00")
    log_forecast(log, warned)
    for hours in range(2, 30, 2):
        later = replace(faulty, issue_time=warned.issue_time + hours * HOUR)
        message = read_cap(log_forecast(log, later))
        assert message["msgType"] == "Update"
    assert pd.Series([message["note"]]).str.count(f"The warning stands, since .*{words}")[0]
    later = replace(sound, issue_time=warned.issue_time + 30 * HOUR)
    assert RANKS[read_cap(log_forecast(log, later)).get("value")] < RANKS[message["value"]]


def test_a_warning_stands_through_the_loss_of_forecasts(alert):
    first, lost = alert(PEAK), alert(PEAK + 4 * HOUR, lost=True)
    assert (lost["msgType"], lost["references"]) == ("Update", cited(first))
    assert (lost["severity"], lost["certainty"]) == ("Severe", "Unknown")


def test_an_expired_warning_is_not_cancelled_and_does_not_lapse_unseen(alert, local):
    alert(PEAK)
    local.loc["2024-08-29":"2024-08-31 00:00", "flow"] = np.nan
    unseen = alert(CALM)
    assert (unseen["msgType"], unseen["value"]) == ("Alert", "major")
    calm = alert(CALM + 48 * HOUR)
    assert (calm["msgType"], calm["event"], calm["status"]) == ("Alert", "Flood outlook", "Actual")
    assert "references" not in unseen | calm


def test_later_data_for_the_same_step_are_issued_again(alert, local):
    late = local.copy()
    late.loc[PEAK, "flow_upstream"] = np.nan
    first = alert(PEAK, late)
    assert alert(PEAK, late) == first
    second = alert(PEAK)
    assert (second["msgType"], second["references"]) == ("Update", cited(first))
    assert second["identifier"] != first["identifier"]
    assert "No reading" in first["note"]
    assert "No reading" not in second.get("note", "")


def test_an_alert_is_actual_only_if_configured_and_of_the_present(run, saved, riverlens):
    forecast = run.forecast()
    assert read_cap(FORMATS["cap"](forecast))["status"] == "Exercise"
    unset = replace(forecast, duty=DutySettings(), is_current=True)
    assert read_cap(FORMATS["cap"](unset))["status"] == "Draft"
    assert riverlens("forecast", saved, "--format", "cap", "--rain", "40mm in 6h")[:2] == (2, "")


@pytest.mark.parametrize(
    "area",
    [
        {"polygon": [[-37, 144], [-37.5, 144], [-37.5, 144.00001]], "circle": [-37.1, 144, 5]},
        {"polygon": "-37,144 -37.5,144 -37.5,144.00001 -37,144", "circle": "-37.1,144 5"},
    ],
)
def test_the_area_carries_a_polygon_a_circle_and_codes(run, area):
    settings = CapSettings(**area, geocode={"NUTS3": ["A<1", "B2"], "SAME": 6113})
    text = FORMATS["cap"](replace(run.forecast(), duty=DutySettings(cap=settings)))
    message = read_cap(text)
    assert message["polygon"] == "-37,144 -37.5,144 -37.5,144.00001 -37,144"
    assert (message["circle"], message["value"]) == ("-37.1,144 5", "6113")
    assert text.count("<geocode>") == 3


@pytest.mark.parametrize("area", [{"polygon": [[1, 2], [3, 4]]}, {"circle": [144, -37, 5]}])
def test_an_area_that_cannot_be_is_refused(run, area):
    with pytest.raises(rl.InputError, match=next(iter(area))):
        rl.Study.from_dict(run.study.to_dict(None) | {"duty": {"cap": area}})
