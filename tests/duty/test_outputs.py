import io
import json
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import fewsxml
import numpy as np
import pandas as pd
import pytest

from riverlens.exports import FORMATS
from riverlens.exports.review import review_text
from riverlens.workflow.duty.logbook import log_alert, log_notice, read_log

CAP = "{urn:oasis:names:tc:emergency:cap:1.2}"
# The sequences of the specification's schema, where "?" is optional and "*" may repeat.
CAP_ORDER = {
    "alert": "identifier sender sent status msgType source? scope restriction? addresses? code* "
    "note? references? incidents? info*",
    "info": "language? category event responseType* urgency severity certainty audience? "
    "eventCode* effective? onset? expires? senderName? headline? description? instruction? web? "
    "contact? parameter* resource* area*",
}
CAP_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[-+]\d\d:\d\d"
CAP_VALUES = dict.fromkeys(("sent", "effective", "onset", "expires"), CAP_TIME) | {
    "identifier": "[^ ,<&]+",
    "status": "Actual|Exercise|System|Test|Draft",
    "msgType": "Alert|Update|Cancel",
    "responseType": "Shelter|Evacuate|Prepare|Execute|Avoid|Monitor|Assess|AllClear|None",
    "urgency": "Immediate|Expected|Future|Past|Unknown",
    "severity": "Extreme|Severe|Moderate|Minor|Unknown",
    "certainty": "Observed|Likely|Possible|Unlikely|Unknown",
}


def read_cap(text):
    root = ElementTree.fromstring(text.encode())
    for element in (root, root.find(f"{CAP}info")):
        order = re.sub(r"(\w+)([?*]?) ?", r"(\1,)\2", CAP_ORDER[element.tag.removeprefix(CAP)])
        assert re.fullmatch(order, "".join(f"{c.tag.removeprefix(CAP)}," for c in element))
    fields = {element.tag.removeprefix(CAP): element.text for element in root.iter()}
    for tag in fields.keys() & CAP_VALUES:
        assert re.fullmatch(CAP_VALUES[tag], fields[tag])
    return fields


def test_pi_xml_is_read_back_by_fewsxml(run, saved, riverlens, tmp_path):
    assert riverlens("forecast", saved, "--format", "fews", "--out", tmp_path / "a.xml")[:2] == (
        0,
        "",
    )
    document, expected = fewsxml.read(str(tmp_path / "a.xml")), run.forecast().to_frame()
    series = {tuple(one.header.qualifierId or ()): one for one in document.series}
    assert document.timeZone == 10
    for key, column in {(): "value", ("q95",): "q95", ("minor",): "exceedance_minor"}.items():
        assert [float(event.value) for event in series[key].event] == list(expected[column])
    times = [f"{event.date}T{event.time}+10:00" for event in series[()].event]
    assert times == [time.isoformat() for time in expected.valid_time]
    assert (series[()].header.forecastDate.time, series[()].header.units) == ("18:00:00", "m3/s")


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_says_that_there_is_no_forecast(saved, riverlens, format):
    status, out, err = riverlens("forecast", saved, "--at", "2025-06-01 12:00", "--format", format)
    assert status == 3
    for text in (out, err):
        assert "No forecast, which does not mean no flood" in text
    parse = {"json": json.loads, "cap": read_cap, "fews": ElementTree.fromstring}
    parse["csv"] = lambda text: pd.read_csv(io.StringIO(text))
    parse.get(format, str)(out)


def test_alerts_are_updated_held_through_outages_and_cleared(run, local, set_clock, tmp_path):
    def alert(time, lost=False):
        set_clock(time)
        notice = run.no_forecast("stale.") if lost else run.forecast(data=local[:time])
        return read_cap(log_alert(tmp_path / "log.db", notice))

    calm, first = alert("2024-08-21 00:00"), alert("2024-08-23 02:00")
    assert alert("2024-08-23 02:00") == first
    chain = [first, alert("2024-08-23 23:00"), alert("2024-08-24 12:00", lost=True)]
    chain += [alert("2024-08-26 12:00"), alert("2024-08-31 00:00")]
    assert (calm["event"], calm["status"]) == ("Flood outlook", "Actual")
    assert "references" not in first
    assert (chain[1]["severity"], chain[1]["certainty"]) == ("Severe", "Observed")
    assert (chain[2]["severity"], chain[2]["certainty"]) == ("Severe", "Unknown")
    cleared = next(n for n, one in enumerate(chain) if one["responseType"] == "AllClear")
    assert [one["msgType"] for one in chain[: cleared + 1]] == [
        "Alert",
        *["Update"] * (cleared - 1),
        "Cancel",
    ]
    for before, after in pairwise(chain[: cleared + 1]):
        assert (
            after["references"] == f"floods@agency.example,{before['identifier']},{before['sent']}"
        )


def test_no_all_clear_while_the_river_is_not_seen(run, local, tmp_path):
    log_alert(tmp_path / "log.db", run.forecast("2024-08-23 23:00"))
    local.loc["2024-08-29":, "flow"] = np.nan
    held = read_cap(log_alert(tmp_path / "log.db", run.forecast("2024-08-31 00:00", data=local)))
    assert (held["msgType"], held["value"]) == ("Update", "major")


def test_an_alert_is_actual_only_if_configured_and_of_the_present(run, saved, riverlens):
    forecast = run.forecast()
    assert read_cap(FORMATS["cap"](forecast))["status"] == "Exercise"
    unset = replace(forecast, duty=type(forecast.duty)(), is_current=True)
    assert read_cap(FORMATS["cap"](unset))["status"] == "Draft"
    assert riverlens("forecast", saved, "--format", "cap", "--rain", "40mm in 6h")[:2] == (2, "")


def test_overlapping_runs_log_each_forecast_once_and_verify_as_the_hindcast(run, tmp_path):
    times = pd.date_range("2024-11-14 08:00", periods=9, freq="h", tz="+10:00")
    forecasts, log = [run.forecast(time) for time in times], tmp_path / "log.db"
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda forecast: log_notice(log, forecast), forecasts * 3))
    with closing(sqlite3.connect(log)) as database:
        assert database.execute("SELECT count(*) FROM notices").fetchone() == (9,)
    assert len(read_log(log, run.study.title, "flow")) == 9

    tables = run.verify(log)
    same = run.hindcast[run.hindcast.issue_time.isin(times) & (run.hindcast.lead_hours == 3)]
    error = tables["scores"].query("metric == 'mae' and lead_hours == 3").value.item()
    assert error == pytest.approx((same.forecast - same.observed).abs().mean())
    assert tables["warning_scores"].hits.tolist() == [1, 0]
    assert "past time" in review_text(tables, "m3/s")


def test_a_broken_log_is_reported_and_withholds_nothing(saved, riverlens, tmp_path):
    (tmp_path / "notes.txt").write_text("my notes")
    status, out, err = riverlens("forecast", saved, "--log", tmp_path / "notes.txt")
    assert (status, (tmp_path / "notes.txt").read_text()) == (2, "my notes")
    assert "90 % band" in out
    assert "notes.txt cannot be used" in err


def test_the_bulletin_fits_a_phone_and_keeps_text_as_text(run, open_page, tmp_path):
    page_file = tmp_path / "bulletin.html"
    page_file.write_text(FORMATS["html"](run.forecast("2024-11-11 04:00")), encoding="utf-8")
    page = open_page(page_file, 360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "<script>" in page.inner_text("h1")
    assert "17 h" in page.inner_text("tr.late")
    assert page.locator("svg polygon").count() == 2


def test_pi_xml_headers_are_in_the_schemas_order(run):
    order = (
        "type locationId parameterId( qualifierId)* timeStep startDate endDate forecastDate "
        "missVal stationName units"
    )
    for notice in (run.forecast(rain="9mm in 2h"), run.no_forecast("stale.")):
        headers = ElementTree.fromstring(FORMATS["fews"](notice).encode()).findall(".//{*}header")
        assert headers
        for header in headers:
            assert re.fullmatch(order, " ".join(part.tag.split("}")[1] for part in header))
