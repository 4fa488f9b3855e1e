"""Logs stay small and whole. Never make the files of release 0.3.0 again."""

import json
import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cap_support import read_cap
from local_server import local_server
from log_support import log_forecast
from service_support import DAY, DRY, FLOOD, HOUR, PEAK, river_of

import riverlens as rl
from riverlens.records import read_records
from riverlens.storage import logbook

RELEASED = Path(__file__).parent / "released" / "release-0.3.0"


def rows(path, query):
    with closing(sqlite3.connect(path)) as log:
        return log.execute(query).fetchall()


def test_a_released_log_keeps_its_warning_its_messages_and_its_forecasts(service, monkeypatch):
    """It ends at the peak, with a major warning that the pager has yet to take."""
    log = shutil.copy(RELEASED / "issued.db", service.folder)
    monkeypatch.setenv("STAFF", service.address("staff"))
    monkeypatch.setenv("PAGER", service.address("pager"))
    service.edit({"minor": 40, "Major": 100}, log="issued.db", notify=["${STAFF}", "${PAGER}"])
    service.move_to(PEAK)
    tables = rl.load(service.run).verify()
    assert tables["issued"].forecast.sum() == pytest.approx(3691.716674705267)
    # Its first warning, of major, came 5 h before the minor level was passed.
    assert tables["warning_events"].hours_gained.tolist() == [5, 9]

    service.kill_gauges("flow", start=PEAK + HOUR)
    assert service.at(PEAK + 2 * HOUR) == "Major"
    assert (service.titles("staff"), service.titles("pager")) == ([], ["major flood warning"])
    cap = read_cap(service.place.published.cap)
    (last,) = rows(log, "SELECT xml FROM alerts")[-1]
    assert (cap["msgType"], read_cap(last)["identifier"] in cap["references"]) == ("Update", True)
    assert service.at(PEAK + 8 * DAY) == "Major"
    assert rl.load(service.run).verify()["counts"].forecasts.tolist() == [9 + 2]
    for query in (f"SELECT * FROM {table}" for table in ("notices", "alerts", "messages")):
        assert rows(log, query) == rows(RELEASED / "issued.db", query)


def test_a_released_store_keeps_its_readings(tmp_path, monkeypatch):
    shutil.copytree(RELEASED / "fetched", tmp_path / "fetched")
    flow = river_of(FLOOD, DRY).flow[PEAK - 2 * DAY : PEAK + DAY]
    series = {"flow": {"kind": "flow", "url": "http://${HOST}/flow"}}
    study = rl.Study.from_dict({"target": {"series": "flow"}, "series": series}, tmp_path)
    with local_server(lambda _: flow[PEAK:].to_csv()) as source:
        monkeypatch.setenv("HOST", source.host)
        assert list(read_records(study).values.flow) == list(flow)


def test_packed_forecasts_are_small_and_verify_as_before(service, monkeypatch):
    times = pd.date_range(PEAK - 30 * HOUR, periods=logbook._BLOCK, freq="h")
    run, caps = rl.load(service.run), []
    for service.now in times:
        caps.append(
            log_forecast(service.log, notice := run.forecast(data=service.river[: service.now]))
        )
    service.move_to(times[-1])
    before = run.verify(service.log)
    monkeypatch.setattr(logbook, "_LOOSE", 0)
    log_forecast(service.log, notice)

    assert rows(service.log, "SELECT count(*) FROM entries") == [(0,)]
    [(packed,)] = rows(service.log, "SELECT xz FROM blocks")
    a_year = 365 * 96 / len(times)
    assert len(packed) * a_year < 20e6
    assert [entry[-1] for entry in json.loads(lzma.decompress(packed))] == caps
    after = run.verify(service.log)
    pd.testing.assert_frame_equal(after["warning_events"], before["warning_events"])
    assert list(after["warning_events"].outcome) == ["hit", "hit"]
    np.testing.assert_allclose(after["issued"].q95, before["issued"].q95, rtol=1e-5)
