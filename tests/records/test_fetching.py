import gzip
import io
import json
import logging
import re
import ssl
import threading
import time
import tomllib
from email.utils import formatdate
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from local_server import local_server

import riverlens as rl
from riverlens.records import read_records
from riverlens.records.fetching import asking_at_most, client

KEY = "s3cr3t+key/0123456789"
TIMES = pd.date_range("2024-10-01", "2024-11-14", freq="1h", tz="UTC", name="time")
FLOW = pd.Series((20 + 10 * np.sin(np.arange(len(TIMES)) / 9)).round(2), TIMES, name="flow")
HOUR, DAY = pd.Timedelta("1h"), pd.Timedelta("24h")
PAGE = Path(__file__).parents[2] / "docs" / "data-sources.md"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """A list that holds the present."""
    now = [TIMES[-200]]
    monkeypatch.setattr(pd.Timestamp, "now", lambda zone=None: now[0].tz_convert(zone))
    monkeypatch.setattr(client, "_FIRST_PAUSE_SECONDS", 0)
    return now


@pytest.fixture
def server(clock):
    def answer(request):
        last = request.query.get("to", clock[0])
        return FLOW[request.query.get("from", clock[0] - 3 * DAY) : last].to_csv()

    with local_server(answer) as server:
        yield server


def study(folder, url, others=None, timezone="UTC", **keys):
    series = {"flow": {"kind": "flow", "url": url, **keys}, **(others or {})}
    tables = {"target": {"series": "flow"}, "series": series, "timezone": timezone}
    return rl.Study.from_dict(tables, folder)


def spanned(server):
    return server.url + "/data?from={start}&to={end}"


def assert_flow(records, expected):
    found = records.values.flow.dropna()
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found, expected)


def test_an_archive_comes_in_spans_and_then_only_what_is_new(server, clock, tmp_path):
    own = study(tmp_path, spanned(server), since="2024-09-01", span="20d")
    assert_flow(read_records(own), FLOW[: clock[0]])
    assert [one.query["from"][:10] for one in server.requests] == [
        *("2024-09-01", "2024-09-21", "2024-10-11", "2024-10-31")
    ]
    before, clock[0] = clock[0], TIMES[-1]
    records = read_records(own)
    assert_flow(records, FLOW)
    assert [pd.Timestamp(one.query["from"]) for one in server.requests[4:]] == [before - DAY]
    assert not [note for note in records.notes if note.action != "info"]


def test_a_download_that_fails_halfway_resumes(server, clock, tmp_path):
    own, sound = study(tmp_path, spanned(server), since="2024-10-01", span="10d"), server.answer
    server.answer = lambda request: (
        (404, "") if request.query["from"] > "2024-10-2" else sound(request)
    )
    with pytest.raises(rl.InputError, match=r"/data failed: it answered 404 Not Found"):
        read_records(own)
    server.answer, server.requests[:] = sound, []
    assert_flow(read_records(own), FLOW[: clock[0]])
    assert server.requests[0].query["from"] == "2024-10-20T00:00:00Z"


def as_parquet(series):
    series.to_frame().to_parquet(content := io.BytesIO())
    return content.getvalue()


WRITERS = {
    "csv": lambda flow: flow.to_csv(),
    "newest first": lambda flow: flow[::-1].to_csv(),
    "gzip": lambda flow: gzip.compress(flow.to_csv(sep=";", decimal=",").encode()),
    "json": lambda flow: flow.reset_index().to_json(orient="records", date_format="iso"),
    "parquet": as_parquet,
    "netcdf": lambda flow: bytes(flow.tz_localize(None).to_xarray().to_netcdf(engine="scipy")),
    "local time": lambda flow: flow.tz_convert("Europe/Oslo").tz_localize(None).to_csv(),
}


@pytest.mark.parametrize("format", WRITERS)
def test_a_rolling_window_builds_a_history_and_takes_revisions(server, clock, tmp_path, format):
    def answer(_):
        shown = FLOW[clock[0] - 3 * DAY : clock[0]].copy()
        shown.iloc[-1] += 5  # The newest reading is provisional.
        return WRITERS[format](shown)

    server.answer = answer
    own = study(tmp_path, server.url, timezone="Europe/Oslo" if format == "local time" else "UTC")
    for clock[0] in pd.date_range("2024-10-24", "2024-11-01", freq="48h", tz="UTC"):
        records = read_records(own)
    expected = FLOW[clock[0] - 11 * DAY : clock[0]].copy()
    expected.iloc[-1] += 5
    assert_flow(records, expected)
    assert not [note for note in records.notes if note.action != "info"]


def test_a_service_that_changes_its_unit_does_not_change_the_past(server, clock, tmp_path):
    own = study(tmp_path, server.url)
    for size, unit in ((1, "m3/s"), (1000, "l/s")):
        clock[0] += 2 * DAY
        text = (size * FLOW[clock[0] - 3 * DAY : clock[0]]).rename(f"flow ({unit})").to_csv()
        server.answer = lambda _, text=text: text
        records = read_records(own)
    assert_flow(records, FLOW[clock[0] - 5 * DAY : clock[0]])


def test_series_of_one_url_share_a_request(server, clock, tmp_path):
    table = pd.concat({"A": FLOW, "B": 2 * FLOW}, names=["station"]).reset_index()
    server.answer = lambda _: table[table.time.between(clock[0] - 3 * DAY, clock[0])].to_csv(
        index=False
    )
    other = {"kind": "flow", "url": server.url, "station": "B", "column": "flow"}
    own = study(tmp_path, server.url, {"other": other}, station="A")
    for clock[0] in TIMES[[-50, -1]]:
        values = read_records(own).values
    assert (len(server.requests), len(values)) == (2, 73 + 49)
    np.testing.assert_allclose(values.other, 2 * values.flow)


FAILURES = {
    "answered 503": lambda _: (503, KEY),
    "broke off": lambda _: (200, "time,flow\n", {"Content-Length": 999}),
    "is a web page": lambda _: "<!doctype html><html><body>Down for maintenance</body></html>",
    "JSON without a list": lambda _: {"error": f"bad key {KEY}", "details": []},
    "over the limit": lambda _: (200, gzip.compress(bytes(10**6)), {"Content-Encoding": "gzip"}),
    "in a circle": lambda _: (200, "", {"Link": '</data?page=2>; rel="next"'}),
    "on another host": lambda r: {"next": f"http://localhost:{r.server.server_port}/", "a": []},
    "redirects without end": lambda _: (302, "", {"Location": "/again"}),
    "in time": lambda _: threading.Event().wait(3) or "",
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_failing_source_is_a_dead_gauge(server, clock, tmp_path, monkeypatch, caplog, cause):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setattr(client, "LARGEST_ANSWER_BYTES", 100_000)
    caplog.set_level(logging.DEBUG)
    url = server.url + "/data?api_key=${KEY}"
    read_records(study(tmp_path, url))
    server.answer, began = FAILURES[cause], time.monotonic()
    own = study(tmp_path, url, timeout="1s" if cause == "in time" else "20s")
    records = read_records(own, live=True)
    assert cause != "in time" or time.monotonic() - began < 2.9
    assert_flow(records, FLOW[clock[0] - 3 * DAY : clock[0]])
    assert cause in records.file_faults[0]
    assert server.requests[0].query["api_key"] == KEY
    assert "s3cr3t" not in caplog.text + records.file_faults[0]


@pytest.mark.parametrize("was_fetched", [False, True])
def test_a_full_disk_costs_a_forecast_no_reading(server, clock, tmp_path, monkeypatch, was_fetched):
    own = study(tmp_path, spanned(server), since="2024-10-01")
    if was_fetched:
        read_records(own)
    clock[0] = TIMES[-1]
    with monkeypatch.context() as full:
        full.setattr("os.fsync", Mock(side_effect=OSError(28, "No space left on device")))
        records = read_records(own, live=True)
    assert_flow(records, FLOW)
    assert "No space left" in records.file_faults[0]
    assert_flow(read_records(own), FLOW)


def test_sources_are_asked_side_by_side(server, tmp_path):
    sound, together = server.answer, threading.Barrier(3)
    server.answer = lambda request: (together.wait(15), sound(request))[1]
    FLOW[:-260].to_csv(tmp_path / "archive.csv")
    own = {"kind": "flow", "file": "archive.csv", "column": "flow"}
    series = {name: own | {"live": {"url": f"{server.url}/{name}"}} for name in "abc"}
    tables = {"target": {"series": "a"}, "series": series}
    assert read_records(rl.Study.from_dict(tables, tmp_path), live=True).feed_faults == {}
    assert len(server.requests) == 3


def test_a_passing_failure_is_tried_again(server, clock, tmp_path):
    sound = server.answer
    server.answer = lambda r: (
        sound(r) if len(server.requests) > 2 else (429, "", {"Retry-After": 0})
    )
    assert_flow(read_records(study(tmp_path, server.url)), FLOW[clock[0] - 3 * DAY : clock[0]])


def test_a_key_reaches_only_its_service(server, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    text = f"# asked with {KEY}\n" + FLOW[:50].to_csv()
    own = study(tmp_path, server.url, headers={"X-Api-Key": "${KEY}"})
    with local_server(lambda _: text) as mirror:
        server.answer = lambda _: (302, "", {"Location": mirror.url})
        assert_flow(read_records(own), FLOW[:50])
    assert server.requests[0].headers["X-Api-Key"] == KEY
    assert "X-Api-Key" not in mirror.requests[0].headers
    from pyarrow.parquet import read_schema

    [stored] = tmp_path.glob("fetched/*/*.parquet")
    assert read_schema(stored).metadata[b"page"].startswith(b"# asked with ${KEY}\n")
    assert "s3cr3t" not in own.to_toml(tmp_path)
    monkeypatch.delenv("KEY")
    with pytest.raises(rl.InputError, match="KEY is not set in the environment"):
        read_records(own)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"url": "http://127.0.0.1/?apikey=s3cr3t"}, "apikey is spelled out"),
        ({"url": "http://me:s3cr3t@127.0.0.1/"}, "a password is spelled out"),
        ({"headers": {"Authorization": "Bearer s3cr3t"}}, "Authorization is spelled out"),
        ({"url": "gauges.csv"}, "no web address"),
        ({"url": "http://127.0.0.1/?from={begin}"}, "braces may hold start or end"),
        ({"url": "http://127.0.0.1/?from={start}"}, "since = "),
        ({"file": "gauges.csv"}, "both file and url"),
    ],
)
def test_wrong_settings_are_refused_without_showing_a_key(tmp_path, keys, words):
    with pytest.raises(rl.InputError, match=words) as caught:
        study(tmp_path, **{"url": "http://127.0.0.1/"} | keys)
    assert "s3cr3t" not in str(caught.value)


def test_a_damaged_store_is_fetched_again(server, clock, tmp_path):
    own = study(tmp_path, spanned(server), since="2024-10-01")
    read_records(own)
    [stored] = tmp_path.glob("fetched/*/*.parquet")
    stored.write_bytes(stored.read_bytes()[:100])
    records = read_records(own, live=True)
    assert_flow(records, FLOW[: clock[0]])
    assert records.file_faults == ()
    assert [path.stat().st_size for path in stored.parent.glob("*.damaged")] == [100]


def test_a_damaged_store_keeps_what_the_service_no_longer_has(server, clock, tmp_path):
    own, first = study(tmp_path, server.url), clock[0] - 3 * DAY
    for _ in range(3):
        read_records(own)
        clock[0] += DAY
    [stored] = tmp_path.glob("fetched/*/*.parquet")
    content = stored.read_bytes()
    stored.write_bytes(content[:60] + bytes(40) + content[100:])
    (stored.parent / "state.json").write_text('{"first": "x"}')
    assert_flow(read_records(own), FLOW[first : clock[0]])


@pytest.mark.parametrize("format", ["csv", "json", "parquet"])
def test_empty_cells_erase_no_reading(server, clock, tmp_path, format):
    own, first = study(tmp_path, server.url), clock[0] - 3 * DAY
    for blanked in (0, 25, 73):
        shown = FLOW[first : clock[0]].copy()
        shown.iloc[len(shown) - blanked :] = np.nan
        server.answer = lambda _, shown=shown: WRITERS[format](shown)
        assert_flow(read_records(own, live=True), FLOW[first : clock[0]])


@pytest.mark.parametrize("is_wide", [False, True])
def test_a_gap_is_asked_for_again_until_it_is_filled(server, clock, tmp_path, is_wide):
    own = study(tmp_path, spanned(server), since="2024-10-01", column="flow")
    shown = FLOW.to_frame().assign(other=FLOW)
    server.answer = lambda r: shown[r.query["from"] : r.query["to"]].dropna(how="all").to_csv()
    read_records(own)
    hole = slice(clock[0] + HOUR, clock[0] + 36 * HOUR)
    shown.loc[hole, ["flow"] if is_wide else ["flow", "other"]] = np.nan
    clock[0] += 90 * HOUR
    for _ in range(9):
        assert read_records(own).values.flow.isna().sum() == 36
    # A gap that stays is no longer asked for every time.
    assert pd.Timestamp(server.requests[-1].query["from"]) == clock[0] - DAY
    shown["flow"], clock[0] = FLOW, clock[0] + HOUR
    assert_flow(read_records(own), FLOW[: clock[0]])


@pytest.mark.parametrize("text", ["Error, try again later", "busy; code 7\n", "Server busy"])
def test_a_line_of_error_text_is_a_fault_and_is_asked_for_again(server, clock, tmp_path, text):
    own, sound = study(tmp_path, spanned(server), since="2024-09-20", span="10d"), server.answer
    server.answer = lambda r: text if r.query["from"].startswith("2024-10-10") else sound(r)
    assert "/data failed" in read_records(own, live=True).file_faults[0]
    server.answer = sound
    assert_flow(read_records(own), FLOW[: clock[0]])


def test_one_answer_with_other_columns_leaves_no_trace(server, clock, tmp_path):
    own, sound = study(tmp_path, spanned(server), since="2024-10-01", column="flow"), server.answer
    read_records(own)
    clock[0] += 2 * DAY
    server.answer = lambda request: sound(request).replace("flow", "battery")
    assert read_records(own, live=True).file_faults
    server.answer, clock[0] = sound, clock[0] + 2 * DAY
    for _ in range(2):
        records = read_records(own, live=True)
    assert records.file_faults == ()
    assert_flow(read_records(own), FLOW[: clock[0]])


def test_a_clock_that_is_set_back_costs_no_stored_reading(server, clock, tmp_path):
    own, right = study(tmp_path, server.url), clock[0]
    read_records(own)
    clock[0] -= DAY
    assert_flow(read_records(own), FLOW[right - 4 * DAY : right])


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("ALL_PROXY", "socks5://{host}", "SOCKS proxy|cannot be"),
        ("ALL_PROXY", "ftp://me:s3cr3t@{host}", "proxy is not understood"),
        ("SSL_CERT_FILE", "missing.pem", "missing.pem cannot be read.*SSL_CERT_FILE"),
    ],
)
def test_a_wrong_environment_gets_one_error(server, tmp_path, monkeypatch, name, value, words):
    for other in ("all_proxy", "http_proxy", "no_proxy"):
        monkeypatch.delenv(other, raising=False)
        monkeypatch.delenv(other.upper(), raising=False)
    monkeypatch.setenv(name, value.format(host=server.host))
    with pytest.raises(rl.InputError, match=words) as caught:
        read_records(study(tmp_path, server.url, timeout="1s"))
    assert "s3cr3t" not in str(caught.value)


def test_the_systems_certificates_are_trusted_unless_others_are_named(monkeypatch):
    loaded, context = Mock(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", loaded)
    monkeypatch.setattr(client.httpx, "create_ssl_context", lambda: context)
    client._certificates.__wrapped__("agency.pem", None)
    assert not loaded.called
    client._certificates.__wrapped__(None, None)
    assert loaded.called


def test_a_refusal_gives_its_reason_and_no_key(server, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "s3cr3t/")
    server.answer = lambda r: (400, {"reason": "start is too early", "asked": r.path})
    with pytest.raises(rl.InputError, match=r"400 Bad Request: .*start is too early") as caught:
        read_records(study(tmp_path, server.url + "?key=${KEY}"))
    assert "s3cr3t" not in str(caught.value)


def test_a_date_to_retry_after_is_waited_for(server, tmp_path, monkeypatch):
    sound, pauses = server.answer, []
    monkeypatch.setattr("tenacity.nap.time", Mock(sleep=pauses.append))
    later = {"Retry-After": formatdate(time.time() + 15, usegmt=True)}
    server.answer = lambda r: sound(r) if len(server.requests) > 1 else (503, "", later)
    read_records(study(tmp_path, server.url))
    assert pauses == [pytest.approx(10, abs=5)]


@pytest.mark.parametrize(
    "escape",
    [
        lambda key: json.dumps(key).replace("/", "\\/"),
        lambda key: json.dumps(key).replace("+", "\\u002B"),
        lambda key: json.dumps(key.replace("+", "%2b").replace("/", "%2f")),
    ],
)
def test_a_key_that_is_echoed_with_escapes_is_not_stored(server, tmp_path, monkeypatch, escape):
    from pyarrow.parquet import read_schema

    monkeypatch.setenv("KEY", KEY)
    server.answer = lambda _: f'{{"key": {escape(KEY)}, "data": {WRITERS["json"](FLOW[:50])}}}'
    assert_flow(read_records(study(tmp_path, server.url + "?key=${KEY}")), FLOW[:50])
    [stored] = tmp_path.glob("fetched/*/*.parquet")
    assert read_schema(stored).metadata[b"page"].startswith(b'{"key": "${KEY}"')


def test_a_program_that_reads_often_asks_seldom(server, tmp_path):
    with asking_at_most(HOUR):
        for _ in range(3):
            read_records(study(tmp_path, server.url))
    assert len(server.requests) == 1


def test_a_run_from_a_url_keeps_no_key_and_forecasts_until_the_source_has_died(
    server, clock, tmp_path, monkeypatch, riverlens
):
    monkeypatch.setenv("KEY", KEY)
    (tmp_path / "study.toml").write_text(
        '[target]\nseries = "flow"\nleads = ["3h"]\n[model]\ntype = "persistence"\n'
        '[split]\nfolds = 2\n[duty]\nlog = "log.db"\n[series.flow]\nkind = "flow"\n'
        f'url = "{spanned(server)}&token=${{KEY}}"\nsince = 2024-10-01\n'
    )
    assert riverlens("run", tmp_path / "study.toml", "--out", tmp_path / "run")[0] == 0
    clock[0] += 5 * HOUR
    assert rl.load(tmp_path / "run").forecast().issue_time == clock[0]
    server.answer = lambda request: (403, request.path)
    clock[0] += 5 * HOUR
    status, out, err = riverlens("forecast", tmp_path / "run")
    assert status == 3
    assert "it answered 403 Forbidden" in err
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"s3cr3t" not in written + (out + err).encode()


def stamp(time):
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def paged(request, rows, size=40):
    """A page of rows, and the address of the next."""
    first = int(request.query.get("cursor", 0))
    link = request.server.url + re.sub("&cursor=.*", "", request.path) + f"&cursor={first + size}"
    return rows[first : first + size], link if rows[first + size :] else None


def usgs(request, flow):
    assert request.headers["X-Api-Key"] == KEY
    first, last = request.query["time"].split("/")
    same = {"monitoring_location_id": "USGS-01646500", "parameter_code": "00060"}
    same |= {"statistic_id": "00011", "unit_of_measure": "ft^3/s", "qualifier": None}
    rows = [
        {"type": "Feature", "properties": same | {"time": t.isoformat(), "value": f"{v}"}}
        for t, v in (flow[first:last] / 0.3048**3).items()
    ]
    page, link = paged(request, rows)
    links = [{"rel": "self", "href": request.path}] + [{"rel": "next", "href": link}] * bool(link)
    return {"features": page, "numberReturned": len(page), "links": links}


def environment_agency(request, flow):
    root = "http://environment.data.gov.uk/flood-monitoring"
    measure = root + request.path.split("flood-monitoring")[1].split("/readings")[0]
    return {
        "meta": {"publisher": "Environment Agency", "version": "0.9", "limit": 10000},
        "items": [
            {"@id": f"{root}/data/{stamp(t)}", "dateTime": stamp(t), "measure": measure, "value": v}
            for t, v in flow[request.query["since"] :][::-1].items()
        ],
    }


def hubeau(request, flow):
    same = {"code_site": "F7000001", "code_station": "F700000103", "grandeur_hydro": "Q"}
    rows = [
        same | {"date_obs": stamp(t), "resultat_obs": round(1000 * v, 1)}
        for t, v in flow[request.query["date_debut_obs"] :][::-1].items()
    ]
    page, link = paged(request, rows)
    return 206 if link else 200, {"count": len(rows), "prev": None, "next": link, "data": page}


def pegelonline(request, flow):
    own = flow[pd.Timestamp(request.query["start"]) :].tz_convert("Europe/Berlin")
    return [{"timestamp": t.isoformat(), "value": v} for t, v in own.items()]


def kiwis(request, flow):
    own = flow[request.query["from"] : request.query["to"]]
    data = [[t.isoformat(timespec="milliseconds"), v, 50] for t, v in own.items()]
    about = {"ts_id": "12345010", "station_name": "Mill", "ts_unitsymbol": "m³/s"}
    return [
        about | {"rows": str(len(data)), "columns": request.query["returnfields"], "data": data}
    ]


def open_meteo(request, flow):
    own = flow[request.query.get("start_hour") : request.query.get("end_hour")]
    hourly = {"time": [f"{t:%Y-%m-%dT%H:%M}" for t in own.index], "precipitation": list(own)}
    return {
        "latitude": -37.25,
        "generationtime_ms": len(request.server.requests) / 7,
        "utc_offset_seconds": 0,
        "timezone": "GMT",
        "timezone_abbreviation": "GMT",
        "hourly_units": {"time": "iso8601", "precipitation": "mm"},
        "hourly": hourly,
    }


def recipe(server, heading, number=0):
    section = PAGE.read_text(encoding="utf-8").split(f"### {heading}\n")[1]
    text = re.findall(r"(?s)```toml\n(.*?)```", section)[number]
    return tomllib.loads(re.sub(r"https://[\w.-]+", server.url, text))["series"]


SERVICES = {
    "USGS": usgs,
    "Environment Agency": environment_agency,
    "Hub'Eau": hubeau,
    "PEGELONLINE": pegelonline,
    "KiWIS": kiwis,
    "Open-Meteo": open_meteo,
}


@pytest.mark.parametrize("service", SERVICES)
def test_the_manuals_recipe_carries_an_archive_on(server, clock, tmp_path, monkeypatch, service):
    monkeypatch.setenv("USGS_KEY", KEY)
    server.answer = lambda request: SERVICES[service](request, FLOW[: clock[0]])
    [(name, tables)] = recipe(server, service).items()
    FLOW[:-260].rename(name).to_csv(tmp_path / "archive.csv")
    kind, unit = ("flow", "m3/s") if name == "flow" else ("rain", "mm")
    series = {name: {"file": "archive.csv", "kind": kind, "unit": unit} | tables}
    own = rl.Study.from_dict(
        {"timezone": "-05:00", "target": {"series": name}, "series": series}, tmp_path
    )
    for clock[0] in TIMES[[-200, -199, -100]]:
        records = read_records(own, live=True, until=clock[0] + HOUR, until_is_now=True)
        assert (records.feed_faults, records.file_faults) == ({}, ())
        assert not [note for note in records.notes if note.action != "info"]
        np.testing.assert_allclose(records.values[name], FLOW[: clock[0]])


def test_a_weather_forecast_is_dated_by_its_arrival(server, clock, tmp_path):
    FLOW.to_csv(tmp_path / "flow.csv")
    series = {"flow": {"file": "flow.csv", "kind": "flow"}} | recipe(server, "Open-Meteo", 1)
    own = rl.Study.from_dict({"target": {"series": "flow"}, "series": series}, tmp_path)
    for clock[0], share in zip(TIMES[-90:-87], (0.1, 0.1, 0.2), strict=True):
        server.answer = lambda request, share=share: open_meteo(request, FLOW[-96:] * share)
        issued = read_records(own).outlooks["rain_forecast"].issued
    assert list(issued) == [TIMES[-90].timestamp(), TIMES[-88].timestamp()]
