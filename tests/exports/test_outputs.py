import io
import json
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from xml.etree import ElementTree

import fewsxml
import pandas as pd
import pytest
from cap_support import read_cap
from log_support import log_forecast

from riverlens.exports import FORMATS
from riverlens.exports.terminal import review_text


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


def test_no_forecast_has_no_traces(saved, riverlens):
    status, out, err = riverlens("forecast", saved, "--at", "2025-06-01", "--format", "traces")
    assert (status, out.strip()) == (3, "trace,valid_time,value")
    assert "No forecast, which does not mean no flood" in err


@pytest.mark.parametrize("format", sorted(FORMATS.keys() - {"traces"}))
def test_every_format_says_that_there_is_no_forecast(saved, riverlens, format):
    status, out, err = riverlens("forecast", saved, "--at", "2025-06-01 12:00", "--format", format)
    assert status == 3
    for text in (out, err):
        assert "No forecast, which does not mean no flood" in text
    parse = {"json": json.loads, "cap": read_cap, "fews": ElementTree.fromstring}
    parse["csv"] = lambda text: pd.read_csv(io.StringIO(text))
    parse.get(format, str)(out)


def test_overlapping_runs_log_each_forecast_once_and_verify_as_the_hindcast(run, tmp_path):
    times = pd.date_range("2024-11-14 08:00", periods=9, freq="h", tz="+10:00")
    forecasts, log = [run.forecast(time) for time in times], tmp_path / "log.db"
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda forecast: log_forecast(log, forecast), forecasts * 3))
    with closing(sqlite3.connect(log)) as database:
        assert database.execute("SELECT count(*) FROM entries").fetchone() == (9,)

    tables = run.verify(log)
    assert tables["counts"].forecasts.tolist() == [9]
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
    assert page.locator(".plot .band").count() == 2


def test_pi_xml_headers_are_in_the_schemas_order(run):
    order = (
        "type locationId parameterId( qualifierId)*( ensembleId ensembleMemberIndex)? timeStep "
        "startDate endDate forecastDate missVal stationName units"
    )
    for notice in (run.forecast(rain="9mm in 2h"), run.no_forecast("stale.")):
        headers = ElementTree.fromstring(FORMATS["fews"](notice).encode()).findall(".//{*}header")
        assert headers
        for header in headers:
            assert re.fullmatch(order, " ".join(part.tag.split("}")[1] for part in header))
