"""A replay says what `forecast --at` and a log would have said, from one read."""

import io
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import riverlens as rl
from riverlens.clock import HOUR
from riverlens.simulator import simulate_basin

SAVED = Path(__file__).parents[1] / "storage" / "released"


@pytest.fixture(scope="module")
def span(run):
    """Up to the test period's last passing of the minor level."""
    passed = run.tables["warning_events"].query("part == 'test' and outcome == 'hit'").time.max()
    return passed - 11 * HOUR, passed, passed


@pytest.fixture(scope="module")
def replayed(run, span):
    return rl.replay(run, *span[:2])


def test_the_csv_is_the_hindcast(saved, run, span, riverlens):
    arguments = "--from", span[0], "--to", span[1], "--format", "csv"
    status, out, _ = riverlens("replay", saved, *arguments)
    table = pd.read_csv(io.StringIO(out), parse_dates=["issue_time", "valid_time"])
    assert (status, len(table)) == (0, 12 * 3)
    assert out.startswith("issue_time,lead_hours,valid_time,forecast,observed,q05,q95,status,")
    both = table.merge(run.hindcast, on=["issue_time", "lead_hours", "valid_time"])
    assert len(both) == table.observed.count() > 20
    for column in ("forecast", "observed", "q05", "q95"):
        np.testing.assert_allclose(both[f"{column}_x"], both[f"{column}_y"], rtol=1e-9)


def test_messages_and_hours_gained_are_those_of_a_log(saved, replayed, span, riverlens, tmp_path):
    logged = {}
    for time in pd.date_range(*span[:2], freq="h"):
        arguments = "--at", time, "--format", "cap", "--log", tmp_path / "log.db"
        root = ElementTree.fromstring(riverlens("forecast", saved, *arguments)[1])
        logged[time] = root.findtext("{*}msgType"), root.findtext(".//{*}parameter/{*}value", "")
    table = replayed.to_frame().drop_duplicates("issue_time")
    assert list(zip(table.message, table.warning, strict=True)) == list(logged.values())
    warned = min(time for time, (_, level) in logged.items() if level)
    (row,) = replayed.crossings.itertuples()
    assert (row.outcome, row.time, row.hours_gained) == ("hit", span[2], (span[2] - warned) / HOUR)


def test_later_faults_do_not_show_in_earlier_forecasts(run, local, span):
    times = pd.date_range(span[0], periods=7, freq="h")
    local = local.copy()
    local.loc[times[[2, 5]].tz_localize(None), "flow_upstream"] = -9999
    local.loc[times[4].tz_localize(None), "flow"] = 900
    notices = rl.replay(run, times[0], times[-1], data=local).sites[""].notices
    for time, notice in zip(times, notices, strict=True):
        assert notice.to_dict() == run.forecast(time, data=local).to_dict()
    assert {notice.status for notice in notices} == {"ok", "degraded"}


def test_a_time_without_a_forecast_keeps_its_rows_and_the_warning(run, local, span):
    ended = local[: span[2].tz_localize(None)]
    table = rl.replay(run, span[2] + 5 * HOUR, span[2] + 9 * HOUR, data=ended).to_frame()
    silent = table[table.status == "no forecast"]
    assert len(table) == 5 * 3 > len(silent) > 0
    assert silent.forecast.isna().all()
    assert set(silent.warning) == {table.warning[silent.index[0] - 1]} != {""}


def test_a_span_that_ends_on_the_rise_lists_what_follows_and_claims_no_peak(run, replayed):
    passed = replayed.crossings.query("outcome == 'hit'").time.iloc[0]
    early = repr(rl.replay(run, passed - 3 * HOUR, passed - 2 * HOUR))
    assert f"was passed at {passed:%F %H:%M}, after the last forecast" in early
    assert "Its readings break off there, so the peak may be higher" in early
    earlier = repr(rl.replay(run, passed - 8 * HOUR, passed - 7 * HOUR))
    assert "an end of the span, and may not be the peak" in earlier
    assert "of warning, from 20" in repr(replayed)


def test_the_page_follows_its_slider(replayed, open_page, tmp_path):
    (tmp_path / "replay.html").write_text(replayed.report(), encoding="utf-8")
    page = open_page(tmp_path / "replay.html", width=375)
    assert "of warning" in page.inner_text("main")
    page.locator(".plot svg.main-svg").first.wait_for()
    for step in (0, 11):
        page.locator("nav input").fill(str(step))
        notice = replayed.sites[""].notices[step]
        assert f"{notice.issue_time:%H:%M}" in page.inner_text("[data-step]:visible")
        drawn = page.locator(".plot").evaluate("(plot) => plot.data.at(-1).y.at(-1)")
        assert page.locator(".plot").evaluate("(plot) => plot._fullLayout.xaxis.type") == "date"
        assert drawn == pytest.approx(notice.forecasts[-1].value, rel=1e-6)


@pytest.mark.parametrize(
    ("start", "end", "status", "message"),
    [
        ("2024-10-05 12:00", "2024-10-05 06:00", 2, "later than the start"),
        ("2014-10-05", "2024-10-05", 2, "the limit is 20,000"),
        ("soon", "2024-10-05", 2, "is no time"),
        ("2025-10-05 01:00", "2025-10-05 02:00", 3, "none could be issued"),
    ],
)
def test_a_span_that_cannot_be_replayed(saved, riverlens, start, end, status, message):
    code, out, err = riverlens("replay", saved, "--from", start, "--to", end)
    assert (code, out) == (status, "")
    assert message in err


def test_out_spares_the_records_and_tells_of_a_model_that_saw_the_span(saved, riverlens, tmp_path):
    span = "--from", "2024-07-01 01:00", "--to", "2024-07-01 02:00"
    assert riverlens("replay", saved, *span, "--out", saved.parent / "gauges.csv")[0] == 2
    for _ in range(2):
        _, out, _ = riverlens("replay", saved, *span, "--out", tmp_path / "replay.csv")
    assert "The model learned from 2 of these 2 times" in out
    assert [path.name for path in tmp_path.iterdir()] == ["replay.csv"]


@pytest.mark.parametrize("name", ["format-1/hybrid", "format-2/radar"])
def test_a_run_of_an_earlier_release_replays_its_hindcast(name):
    run = rl.load(SAVED / name)
    rows = run.hindcast[run.hindcast.lead_hours == run.hindcast.lead_hours.max()].tail(8)
    table = rl.replay(run, rows.issue_time.iloc[0], rows.issue_time.iloc[-1]).to_frame()
    both = rows.merge(table, on=["issue_time", "lead_hours"])
    assert len(both) == 8
    np.testing.assert_allclose(both.forecast_x, both.forecast_y, rtol=1e-5)


def test_a_basin_is_replayed_as_it_forecasts(tmp_path):
    study = simulate_basin(0.15).write(tmp_path)
    with study.open("a", encoding="utf-8") as file:
        file.write('\n[model]\ntype = "persistence"\n')
    rl.run(rl.Study.load(study), out=tmp_path / "run")
    basin = rl.load(tmp_path / "run")
    site = list(basin.runs)[-1]
    end = basin[site].record_end - 30 * HOUR
    replayed = rl.replay(basin, end - 2 * HOUR, end)
    table = replayed.to_frame()
    assert list(table.site.unique()) == list(basin.runs)
    for key, forecast in basin.forecast(end).items():
        assert replayed.sites[key].notices[-1].to_dict() == forecast.to_dict()
    alone = rl.replay(tmp_path / "run" / "sites" / site, end - 2 * HOUR, end).to_frame()
    np.testing.assert_array_equal(alone.forecast, table.forecast[table.site == site])
    assert "Hours gained" in replayed.report()
