"""The warning in force outlasts edits, outages and moves, and everything reads the same one."""

import shutil

import numpy as np
import pandas as pd
import pytest
from cap_support import read_cap
from service_support import CALM, DAY, DRY, FLOOD, HOUR, OVER, PEAK, RISING, START, river_of
from support import hourly

import riverlens as rl
from riverlens.clock import Clock
from riverlens.numerics.windows import highest_ahead
from riverlens.verification import LevelWatch


@pytest.mark.parametrize(
    ("levels", "name"),
    [
        ({"minor": 40, "Major": 100}, "Major"),
        ({"yellow": 40, "red": 100}, "red"),
        ({"minor": 40, "major": 120}, "major"),
        ({"minor": 40, "severe": 5000}, "major"),
        ({}, "major"),
    ],
)
def test_a_warning_stands_through_an_edit_of_its_level(service, levels, name):
    service.at(PEAK)
    service.kill_gauges("flow", start=PEAK + HOUR)
    service.edit(levels)
    assert [service.at(time) for time in (PEAK + HOUR, PEAK + 20 * HOUR)] == [name] * 2
    assert read_cap(service.place.published.cap)["event"] == "Flood"
    assert service.titles() == ["major flood warning"]


def test_a_level_that_was_removed_falls_like_any_other(service):
    service.at(PEAK)
    service.edit({"minor": 40})
    assert [service.at(PEAK + hours * HOUR) for hours in (1, 20)] == ["major", "minor"]


def test_a_typo_leaves_the_last_good_edit_in_use(service, riverlens):
    service.edit({"minor": 30, "major": 90}, notify=[service.address("new")])
    service.move_to(CALM)
    riverlens("forecast", service.run)
    service.edit(typo=True)
    service.move_to(PEAK)
    assert "is not valid TOML" in riverlens("forecast", service.run)[1]
    assert rl.load(service.run).study.target.levels == {"minor": 30, "major": 90}
    assert list(service.heard) == ["new"]


def test_the_last_good_edit_ends_when_it_is_undone(service):
    file = service.folder / "run" / "study.toml"
    (service.folder / "study.toml").unlink()
    fitted = file.read_text(encoding="utf-8")
    found = []
    for text in (fitted.replace("minor = 40", "minor = 30"), "= =", fitted, "= ="):
        file.write_text(text, encoding="utf-8", newline="")
        found.append(rl.load(service.run).study.target.levels["minor"])
    assert found == [30, 30, 40, 40]


def test_no_all_clear_after_downtime_with_dead_gauges(service):
    service.at(PEAK)
    service.restart()
    service.kill_gauges("flow_upstream", "rain_forest", start=OVER - 14 * HOUR, end=OVER)
    assert service.at(OVER) == "major"
    assert service.titles() == ["major flood warning"]
    assert service.at(OVER + DAY) != "major"


@pytest.fixture
def stuck(service):
    """A major warning whose gauge has been dead for 30 dry days. A new flood follows."""
    service.river = river_of(FLOOD, *[DRY] * 7, FLOOD)
    service.at(PEAK)
    service.kill_gauges("flow", start=PEAK + HOUR)
    assert [service.at(PEAK + days * DAY) for days in (1, 10, 20, 29, 30)] == ["major"] * 5
    service.next_peak = PEAK + (len(FLOOD) + 7 * len(DRY)) * HOUR
    return service


def test_staff_are_asked_about_a_warning_that_cannot_end_and_hear_of_a_new_rise(stuck):
    title, body = stuck.heard["staff"][-1]
    assert title == "Mill: should the major warning still stand?"
    assert "no reading of flow" in body
    told = len(stuck.titles())
    stuck.at(stuck.now + HOUR)
    assert len(stuck.titles()) == told
    stuck.at(stuck.next_peak)
    assert stuck.titles()[told:] == ["new rise, and the major warning stands"]


def test_staff_can_clear_it_while_the_server_runs(stuck, riverlens):
    status, out, _ = riverlens("desk", stuck.run, "set", "none", "--by", "Duty", "--why", "Dry.")
    assert (status, out) == (0, "In force at Mill: none.\n")
    assert stuck.titles()[-1] == "major warning cleared"
    assert "Decided by Duty. Dry." in stuck.heard["staff"][-1][1]
    assert stuck.cycle() is None
    assert read_cap(stuck.place.published.cap)["msgType"] == "Cancel"
    assert stuck.at(stuck.next_peak) is not None
    assert stuck.titles()[-1].endswith("flood warning")


def test_a_clearing_against_the_gauge_lasts_only_for_the_hold(service, riverlens):
    service.at(PEAK - 3 * HOUR)
    assert "none. The model advises major" in riverlens("desk", service.run, "set", "none")[1]
    assert 'mean "major"' in riverlens("desk", service.run, "set", "mayor")[2]
    assert [service.at(PEAK + hours * HOUR) for hours in (0, 3)] == [None, "major"]
    assert service.titles() == [
        "major flood warning",
        "major warning cleared",
        "major flood warning",
    ]


@pytest.mark.parametrize("log", ["next.db", "logs/next.db"])
def test_a_warning_follows_the_study_to_another_log(service, riverlens, log):
    service.at(PEAK)
    service.kill_gauges("flow", start=PEAK + HOUR, end=OVER)
    service.move_to(OVER)
    service.edit(log=log)
    assert read_cap(riverlens("forecast", service.run, "--format", "cap")[1])["value"] == "major"
    assert service.at(OVER + 2 * DAY) is None
    assert service.titles() == ["major flood warning", "major warning cleared"]


def test_two_rivers_of_one_name_share_a_log_and_no_warning(service, riverlens, tmp_path):
    other = shutil.copytree(service.folder, tmp_path / "other")
    service.move_to(PEAK)
    service.river[:CALM].shift(freq=PEAK - CALM).to_csv(other / "gauges.csv")
    options = "--format", "cap", "--log", tmp_path / "shared.db"
    caps = [riverlens("forecast", run, *options)[1] for run in (service.run, other / "run") * 2]
    assert [read_cap(cap).get("value") for cap in caps] == ["major", None] * 2
    assert service.titles() == ["major flood warning"]


@pytest.mark.parametrize("change", ["fitted elsewhere", "moved", "copied whole"])
def test_a_site_keeps_its_warning_when_its_run_changes(service, riverlens, tmp_path, change):
    service.edit(log="issued.db")
    service.at(PEAK)
    service.kill_gauges("flow", start=PEAK + HOUR)
    service.move_to(OVER)
    if change == "copied whole":
        run = shutil.copytree(service.folder, tmp_path / "copy") / "run"
    elif change == "moved":
        run = service.run.rename(service.folder / "next")
    else:
        run = rl.load(service.run).save(service.folder / "next").parent
    assert read_cap(riverlens("forecast", run, "--format", "cap")[1])["value"] == "major"
    assert service.titles() == ["major flood warning"]


def test_hours_gained_do_not_reach_across_an_all_clear():
    flow, warned = np.ones(200), np.zeros(200, bool)
    flow[[100, 170]], warned[68:80], warned[97:101], warned[150:160] = 9, True, True, True
    observed, clock = hourly(flow=flow).flow.tz_localize("UTC"), Clock(HOUR)
    ahead, everywhere = highest_ahead(observed, 24), np.ones(200, bool)
    events = LevelWatch(observed, ahead, flow * 0, everywhere, 5, warned, DAY, clock).events()
    assert (list(events.outcome), events.hours_gained[0]) == (["hit", "miss"], 3)


def test_the_report_scores_the_warnings_of_a_replay(service, monkeypatch):
    from riverlens.verification import duty

    seen, tables = {}, duty.warning_tables
    monkeypatch.setattr(duty, "warning_tables", lambda own: seen.update(own) or tables(own))
    service.move_to(OVER)
    service.tables["split"]["test"] = f"{START - DAY:%F}"
    service.edit()
    run = rl.run(service.folder / "study.toml")
    replayed = rl.replay(run, RISING - 12 * HOUR, PEAK + 100 * HOUR)
    sent = replayed.to_frame().groupby("issue_time").warning.first()
    scored = {n: pd.Series(w.warned, w.observed.index) for (p, n), w in seen.items() if p == "test"}
    assert set(sent) == {"", "minor", "major"}
    assert list(scored["minor"][sent.index]) == list(sent != "")
    assert list(scored["major"][sent.index]) == list(sent == "major")
    events = run.tables["warning_events"].query("part == 'test'").sort_values("time")
    np.testing.assert_array_equal(replayed.crossings.hours_gained, events.hours_gained)
