"""A basin's run and commands: what is read once, what fails alone, and every output."""

import io
import json
import shutil
from collections import Counter
from xml.etree import ElementTree

import pandas as pd
import pytest
import tomlkit

import riverlens as rl
from riverlens.common.tasks import LocalTasks
from riverlens.execution.processes import ProcessTasks
from riverlens.issuing import Forecast, NoForecast
from riverlens.records import gathering

SITES = ["highford", "millbridge", "rivermouth"]
AT = ("--at", "2024-11-12 00:00")
HOSTILE = "<script>alert(1)</script> & <b>Town"


def edit(study, old, new):
    assert old in study.read_text()
    study.write_text(study.read_text().replace(old, new, 1))


def test_each_file_and_series_is_read_once(chain, monkeypatch):
    counts, read_table, join = Counter(), gathering.read_table, gathering.join
    monkeypatch.setattr(
        gathering, "read_table", lambda p, r: counts.update([p]) or read_table(p, r)
    )
    monkeypatch.setattr(gathering, "join", lambda p, r: counts.update([r.name]) or join(p, r))
    assert list(rl.load(chain).forecast()) == SITES
    assert counts["flow_highford"] == 1
    assert set(counts.values()) == {1}


def test_json_has_each_site_as_its_own_folder_gives_it(chain, riverlens):
    status, out, _ = riverlens("forecast", chain, *AT, "--format", "json")
    assert (status, list(json.loads(out))) == (0, ["sites"])
    for site in SITES:
        own = riverlens("forecast", chain / "sites" / site, *AT, "--format", "json")[1]
        assert json.loads(out)["sites"][site] == json.loads(own)


def test_the_other_formats_hold_every_site(chain, riverlens, tmp_path):
    table = pd.read_csv(io.StringIO(riverlens("forecast", chain, "--format", "csv")[1]))
    assert table.groupby("site").size().to_dict() == dict.fromkeys(SITES, 2)
    root = ElementTree.fromstring(riverlens("forecast", chain, "--format", "fews")[1])
    assert {e.text for e in root.iterfind(".//{*}locationId")} == {f"flow_{s}" for s in SITES}
    status, _, err = riverlens("forecast", chain, "--format", "cap")
    assert (status, str(chain / "sites" / "highford") in err) == (2, True)
    for format in ("table", "json", "csv", "html", "fews", "table"):
        assert riverlens("forecast", chain, "--format", format, "--out", tmp_path / "out")[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_basins_edit_outlasts_a_typo_and_a_site_can_be_set_by_hand(chain, riverlens, tmp_path):
    run = shutil.copytree(chain.parent, tmp_path / "basin") / "run"
    tables = tomlkit.parse((file := run / "study.toml").read_text(encoding="utf-8"))
    tables["sites"]["millbridge"]["warnings"] = {"high": 333}
    for typo in ("", "= ="):
        file.write_text(tomlkit.dumps(tables) + typo, encoding="utf-8")
        basin = rl.load(run)
        assert basin.study.sites["millbridge"].warnings == {"high": 333}
        assert basin["millbridge"].study.target.levels == {"high": 333}
    log = "--log", tmp_path / "log.db"
    riverlens("forecast", run, *log)
    assert "--site" in riverlens("desk", run, "set", "high", *log)[2]
    assert riverlens("desk", run, "set", "high", "--site", "millbridge", *log)[0] == 0
    for site in ("highford", "millbridge"):
        cap = riverlens("forecast", run / "sites" / site, "--format", "cap", *log)[1]
        assert ("<value>high</value>" in cap) == (site == "millbridge")


def test_an_adjustment_flows_downstream_and_is_marked_there(
    chain, riverlens, tmp_path, monkeypatch
):
    run = shutil.copytree(chain.parent, tmp_path / "basin") / "run"
    before, log = rl.load(run).forecast(), ("--log", tmp_path / "log.db")
    monkeypatch.setattr(pd.Timestamp, "now", before["highford"].issue_time.tz_convert)
    short = riverlens("forecast", run, *log)[1]
    assert len(short.splitlines()) <= len(SITES) + 12
    assert riverlens("desk", run, "adjust", "+100%", "--site", "highford", *log)[0] == 0
    after = rl.load(run).forecast()
    assert after["millbridge"].forecasts[-1].value > before["millbridge"].forecasts[-1].value
    assert after["millbridge"].overrides == after["highford"].overrides != []


def test_explain_the_log_and_verify_cover_every_site(chain, riverlens, tmp_path):
    explained = json.loads(riverlens("explain", chain, *AT, "--format", "json")[1])["sites"]
    assert all(explained[site]["forecasts"][0]["drivers"] for site in SITES)
    assert riverlens("forecast", chain, *AT, "--log", tmp_path / "log.db")[0] == 0
    status, out, _ = riverlens("verify", chain, "--log", tmp_path / "log.db", "--out", tmp_path)
    assert (status, "Rivermouth" in out) == (0, True)
    assert list(pd.read_csv(tmp_path / "log_counts.csv").site) == SITES


def test_a_slip_in_the_arguments_is_one_error(chain, riverlens):
    for slip in (("--at", "soon"), ("--ignore", "flow_nowhere"), ("--rain", "lots")):
        status, out, _ = riverlens("forecast", chain, *slip)
        assert (status, out) == (2, "")


def test_a_site_that_fell_silent_long_ago_gives_no_old_forecast(chain):
    gauges = pd.read_csv(chain.parent / "gauges.csv", index_col="time", parse_dates=True)
    gauges.loc[gauges.index[-72:], ["flow_highford", "rain_highford"]] = None
    sites = rl.load(chain).forecast(data=gauges)
    assert isinstance(sites["highford"], NoForecast)
    assert sites["millbridge"].status == "degraded"
    assert sites["rivermouth"].issue_time == gauges.index[-1]


def test_a_damaged_site_costs_the_others_nothing(chain, tmp_path, riverlens):
    shutil.copytree(chain.parent, tmp_path / "copy")
    (tmp_path / "copy/run/sites/millbridge/model/refitted.npz").write_bytes(b"x")
    status, out, err = riverlens("forecast", tmp_path / "copy/run", "--format", "json")
    sites = json.loads(out)["sites"]
    assert (status, "1 of 3 sites" in err) == (0, True)
    assert "damaged" in sites["millbridge"]["reason"]
    assert len(sites["rivermouth"]["forecasts"]) == 2


def test_a_site_fails_alone_and_is_never_left_unsaid(plain_study, riverlens, tmp_path, open_page):
    tables = tomlkit.parse(plain_study.read_text())
    tables["series"]["rain_highford"]["file"] = "lost.csv"
    plain_study.write_text(tomlkit.dumps(tables))
    edit(plain_study, 'name = "Stone Creek"', f'name = "{HOSTILE}"')
    status, out, err = riverlens("check", plain_study)
    assert (status, "millbridge, below highford" in out, "1 of 3 sites" in err) == (2, True, True)
    status, out, err = riverlens("run", plain_study, "--out", tmp_path / "run")
    assert (status, "Site highford is left out" in err) == (0, True)
    sites = rl.load(tmp_path / "run").forecast()
    assert "lost.csv" in sites["highford"].reason
    assert all(isinstance(sites[site], Forecast) for site in ("stonecreek", "millbridge"))

    page = open_page(tmp_path / "run" / "report.html")
    page.wait_for_selector(".js-plotly-plot")
    assert "1 of 3 sites could not be fitted" in page.inner_text("body")
    page.get_by_role("link", name=HOSTILE).first.click()
    assert page.url.endswith("/sites/stonecreek/report.html#lead=12.0")
    page.wait_for_load_state()
    page.get_by_role("button", name="3 h", exact=True).click()
    page.get_by_role("link", name="All sites").click()
    page.wait_for_url("**/run/report.html#lead=3.0")
    assert page.locator("nav [aria-pressed=true]").inner_text() == "3 h"
    listing = page.locator("[data-lead]:not([hidden]) table:has(a)")
    listing.get_by_role("button", name="Site").click()
    assert (names := listing.locator("a").all_inner_texts()) == sorted(names)
    riverlens("forecast", tmp_path / "run", "--format", "html", "--out", tmp_path / "now.html")
    page = open_page(tmp_path / "now.html", width=320)
    assert HOSTILE in page.inner_text(".sites")
    assert "No forecast" in page.inner_text(".sites")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_a_stopped_run_resumes_and_equals_one_in_processes(plain_study, tmp_path):
    def stop(results, total, label):
        if label.startswith("Fitting sites, stage 2"):
            raise KeyboardInterrupt
        return results

    with pytest.raises(KeyboardInterrupt):
        rl.run(plain_study, out=tmp_path / "run", tasks=LocalTasks(stop))
    told = []
    resumed = rl.run(plain_study, out=tmp_path / "run", tell=told.append)
    assert told == ["Fitting sites, stage 1 of 2: 2 of 2 were finished by an earlier run."]
    apart = rl.run(plain_study, tasks=ProcessTasks())
    pd.testing.assert_frame_equal(resumed.scores, apart.scores, check_dtype=False)
    assert resumed.forecast().to_frame().equals(apart.forecast().to_frame())


def test_the_demo_warns_of_the_flood_that_is_on_its_way(riverlens, tmp_path):
    status, out, _ = riverlens("demo", "--basin", "--out", tmp_path)
    assert (status, "Simulated basin: 6 sites" in out) == (0, True)
    mouth = rl.load(tmp_path / "run").forecast()["rivermouth"]
    assert mouth.warnings[0].is_warned
    assert not mouth.warnings[0].is_above


def test_a_fault_upstream_is_named_once(chain):
    run = rl.load(chain)
    forecast = run.forecast(AT[1], ignore=run.study.sites["highford"].series)
    whys = [[gauge.why for gauge in forecast[site].inputs if gauge.why] for site in SITES]
    [cause] = whys[0]
    assert any(why != cause and why.endswith(cause) for why in whys[2])
    assert repr(forecast).lower().count(cause.lower()) == 1
