import json
import re
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from urllib.parse import urljoin
from xml.etree import ElementTree

import httpx
import pandas as pd
import psutil
import pytest
from cap_support import read_cap
from local_server import local_server
from prometheus_client.parser import text_string_to_metric_families
from support import simulated_records, write_study

import riverlens as rl
from riverlens.serving.snapshot import ServeOptions
from riverlens.serving.watching import Watch


def test_other_systems_get_json_cap_health_and_metrics(basin, serve, riverlens):
    basin.flood("town")
    url = (board := serve(basin.run)).url
    printed = json.loads(riverlens("forecast", basin.run, "--format", "json")[1])
    assert httpx.get(f"{url}/api/forecast").json() == printed
    links = ElementTree.fromstring(httpx.get(f"{url}/cap.xml").content).iterfind(".//{*}link")
    caps = [read_cap(httpx.get(urljoin(f"{url}/", link.get("href"))).text) for link in links]
    assert [cap.get("value") for cap in caps] == ["major", None, None]
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics").text)
    in_force = next(one for one in families if one.name == "riverlens_warning_in_force").samples
    assert [one.labels for one in in_force if one.value] == [{"site": "town", "level": "major"}]
    assert httpx.get(f"{url}/healthz").status_code == 200

    basin.write(hours_old=9)
    board.refresh()
    health = httpx.get(f"{url}/healthz")
    assert health.status_code == 503
    assert health.json()["sites"]["town"] == {
        "status": "stale",
        "issue_time": None,
        "warning": "major",
    }
    board.heard -= 1000
    assert httpx.get(f"{url}/api/forecast").status_code == 503


def test_it_is_read_only_and_serves_no_file_of_the_run(basin, serve):
    url = serve(basin.run).url
    for path in ("study.toml", "sites/town/report.html", "assets/..%2Fserver.py", "assets/"):
        assert httpx.get(f"{url}/{path}").status_code == 404
    assert httpx.post(url).status_code == 405
    assert httpx.get(url, headers={"Host": "other.example"}).status_code == 400
    tag = httpx.get(url, headers={"Host": "localhost:1"}).headers["ETag"]
    assert httpx.get(url, headers={"If-None-Match": tag}).status_code == 304


def test_one_river_at_a_past_time_is_its_own_page_and_leaves_no_log(basin, serve, riverlens):
    at, folder = str(basin.records.index[-100]), basin.run / "sites" / "town"
    url = serve(folder, at=at).url
    printed = json.loads(riverlens("forecast", folder, "--at", at, "--format", "json")[1])
    assert httpx.get(f"{url}/api/forecast").json() == printed
    page = httpx.get(url).text
    assert "Replay of a past time" in page
    assert page.count('class="earlier"') == 3 + 1
    assert not list(basin.folder.glob("*.db"))


def test_a_play_starts_before_the_flood_of_the_test_period(basin, serve):
    run = rl.load(folder := basin.run / "sites" / "town")
    tested = run.hindcast[run.hindcast.part == "test"]
    peak = tested.valid_time[tested.observed.idxmax()]
    issued = httpx.get(f"{serve(folder, plays=True).url}/api/forecast").json()["issue_time"]
    assert (peak - pd.Timestamp(issued)).total_seconds() == 1.5 * 6 * 3600


@pytest.mark.parametrize("leads", [("1d", "2d"), ()])
def test_an_old_daily_record_is_stale_as_a_forecast_and_as_a_simulation(tmp_path, serve, leads):
    days = simulated_records(2)[["flow", "rain_forest"]].resample("D").mean().tz_localize(None)
    quick = {"type": "hybrid", "n_estimators": 2}
    rl.run(write_study(tmp_path, days, leads, model=quick), out=tmp_path / "mill")
    page = httpx.get(f"{serve(tmp_path / 'mill').url}/sites/mill").text
    assert "No new data are arriving" in page
    assert "Data to <b>Thu 14 Nov 2024</b>" in page
    assert "nan" not in page


def test_runs_with_the_same_ids_and_a_log_that_fails_are_still_shown(basin, fitted, serve):
    basin.flood("town")
    url = serve(basin.run, fitted.run / "sites" / "town", log=basin.folder / "rating.csv").url
    health = httpx.get(f"{url}/healthz").json()
    assert [health["sites"][key]["warning"] for key in ("town", "2-town")] == ["major", None]
    assert ["rating.csv cannot be used" in words for words in health["troubles"]] == [True]


def test_a_warning_outlasts_a_restart_with_stale_data_and_a_log_that_is_full(
    basin, serve, tmp_path, monkeypatch
):
    basin.flood("town")
    Watch(ServeOptions((basin.run,)), tmp_path).refresh()
    basin.write(hours_old=9)

    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr("riverlens.workflow.publishing.add_entry", full)
    health = httpx.get(f"{serve(basin.run).url}/healthz").json()
    assert health["sites"]["town"] == {"status": "stale", "issue_time": None, "warning": "major"}
    assert any("disk is full" in words for words in health["troubles"])


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@contextmanager
def serving(run):
    command = [sys.executable, "-m", "riverlens", "serve", run, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+/", process.stderr.readline())[0]
            [worker] = (
                child
                for child in psutil.Process(process.pid).children()
                if "--multiprocessing-fork" in child.cmdline()
            )
            yield lambda: httpx.get(f"{url}healthz", timeout=60).json(), worker
        finally:
            process.kill()


def test_kills_dead_gauges_and_a_failing_webhook_lose_nothing(basin):
    accepted = []

    def webhook(request):
        accepted.append(json.loads(request.body)["title"].rpartition(": ")[2])
        return ""

    with local_server(lambda _: (500, "")) as hook:
        with basin.editing() as tables:
            tables["duty"]["notify"] = [f"json://{hook.host}"]
        with serving(basin.run) as (health, worker):
            assert health()["status"] == "ok"
            basin.flood("town")
            until(lambda: any("delivery failed" in words for words in health()["troubles"]))
        until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)

        hook.answer = webhook
        with serving(basin.run) as (health, worker):
            until(lambda: accepted)
            basin.write(flow_highford=48, rain_highford=48)
            until(lambda: len(accepted) > 1)
            basin.write()
            until(lambda: health()["status"] == "ok" and len(accepted) > 2)
            basin.write(rain_highford=9)
            until(lambda: health()["sites"]["top"]["status"] == "degraded")
            worker.kill()
            until(lambda: "forecasting has stopped" in health()["troubles"])
            basin.flood("top")
            until(lambda: len(accepted) > 3)
            assert health()["sites"]["town"]["warning"] == "major"
    assert accepted == ["major flood warning", "no forecast", "forecasts are back", accepted[0]]


def test_a_dead_source_and_a_slow_one_cost_only_their_own_gauges(basin):
    records, troubles, awake = basin.records, {}, threading.Event()
    basin.write(hours_old=8)

    def source(request):
        name = request.path[1:]
        if troubles.get(name) == "slow":
            awake.wait(60)
        return (503, "") if name in troubles else records[name].iloc[-48:].to_csv()

    def states():
        return [site["status"] for site in health()["sites"].values()]

    with local_server(source) as service:
        with basin.editing() as tables:
            tables["duty"]["poll"] = "1s"
            for name in records:
                tables["series"][name]["live"] = {"url": f"{service.url}/{name}", "timeout": "2s"}
        rl.run(basin.folder / "study.toml", out=basin.run)
        troubles |= {"rain_highford": "dead", "rain_alderbrook": "slow"}
        with serving(basin.run) as (health, _):
            until(lambda: states() == ["degraded", "degraded", "ok"])
            assert pd.Timestamp(health()["sites"]["top"]["issue_time"]) == records.index[-1]
            troubles.clear()
            awake.set()
            until(lambda: states() == ["ok"] * 3)


def test_a_damaged_site_does_not_stop_a_replay(basin, serve):
    (basin.run / "sites" / "top" / "model" / "setup.json").write_text("x")
    health = httpx.get(f"{serve(basin.run, at=str(basin.records.index[-100])).url}/healthz").json()
    assert [health["sites"][key]["status"] for key in ("top", "town")] == ["no forecast", "ok"]


@pytest.mark.parametrize(
    ("options", "words"), [([], "cannot be listened on"), (["--play", "--log", "x"], "not logged")]
)
def test_what_cannot_work_is_refused_in_a_line(riverlens, options, words):
    with local_server() as taken:
        status, _, err = riverlens("serve", "run", "--port", taken.server_port, *options)
    assert (status, err.count("\n")) == (2, 1)
    assert words in err
