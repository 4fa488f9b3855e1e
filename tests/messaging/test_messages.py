import json
import logging
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest
from local_server import local_server
from log_support import log_forecast

import riverlens as rl
from riverlens.messaging import deliver
from riverlens.storage.ledger import Ledger
from riverlens.study.duty import DutySettings

HOUR = pd.Timedelta(hours=1)
PEAK, CALM = pd.Timestamp("2024-08-23 23:00"), pd.Timestamp("2024-08-31 00:00")


@pytest.fixture
def hook():
    with local_server() as server:
        server.address = f"json://{server.host}/floods"
        yield server


def titles(server):
    return [json.loads(one.body)["title"].rpartition(": ")[2] for one in server.requests]


@pytest.fixture
def tell(run, local, set_clock, tmp_path):
    """Log the forecast of a time as if it were now, and deliver."""

    def step(time, *recipients, lost=False, title="Mill"):
        set_clock(time)
        notice = run.no_forecast("stale.") if lost else run.forecast(data=local[:time])
        duty = notice.duty.model_copy(update={"notify": recipients})
        log_forecast(tmp_path / "log.db", replace(notice, duty=duty, title=title))
        return deliver(Ledger(tmp_path / "log.db"), recipients)

    return step


def test_each_change_is_told_once_and_a_webhook_that_failed_gets_the_newest(tell, hook):
    with local_server(lambda _: (500, "")) as failing:
        both = hook.address, f"json://{failing.host}/floods"
        assert tell(PEAK - 72 * HOUR, *both) == []
        for _ in range(2):
            faults = tell(PEAK, *both)
        assert faults == [
            "Recipient 2 of [duty] notify: delivery failed. 1 message will be tried again."
        ]
        tell(PEAK + HOUR, *both, lost=True)
        tell(PEAK + 2 * HOUR, *both)
        time = PEAK + 2 * HOUR
        while "cleared" not in titles(hook)[-1] and time < CALM:
            tell(time := time + 5 * HOUR, *both)
        failing.answer, failing.requests[:] = lambda _: "", []
        assert tell(time, *both) == tell(time, *both) == []
    assert titles(failing) == ["minor warning cleared"]
    assert titles(hook) == [
        "major flood warning",
        "no forecast, and the major warning stands",
        "A recipient is not getting flood messages",
        "forecasts are back, and the major warning stands",
        "warning lowered from major to minor",
        "minor warning cleared",
    ]
    assert "Above the major level" in json.loads(hook.requests[0].body)["message"]


def test_a_new_recipient_hears_of_the_standing_warning_and_no_key_is_kept(
    tell, hook, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    tell(PEAK)
    address = f"json://duty:${{WORD}}@{hook.host}/floods"
    assert "WORD is not set" in tell(PEAK, address)[0]
    monkeypatch.setenv("WORD", "s3cr3t/@x")
    assert tell(PEAK, address) == []
    assert titles(hook) == ["major flood warning"]
    assert hook.requests[0].headers["Authorization"] == "Basic ZHV0eTpzM2NyM3QvQHg="
    assert b"s3cr3t" not in (tmp_path / "log.db").read_bytes() + caplog.text.encode()


def test_many_places_that_fall_silent_make_one_message(run, hook, tmp_path):
    notice = run.no_forecast("stale.")
    duty = notice.duty.model_copy(update={"notify": (hook.address,)})
    for number in range(5):
        log_forecast(tmp_path / "log.db", replace(notice, duty=duty, title=f"Weir {number}"))
    for _ in range(2):
        deliver(Ledger(tmp_path / "log.db"), duty.notify)
    assert titles(hook) == ["No forecast at 5 places"]
    assert b"Weir 4: no forecast" in hook.requests[0].body


@pytest.mark.parametrize(
    "address", ["slack://s3cr3t/a/b", "json://me:s3cr3t@127.0.0.1", "json://127.0.0.1?token=s3cr3t"]
)
def test_a_token_may_not_be_spelled_out(address):
    tables = {"target": {"series": "q"}, "series": {"q": {"kind": "flow"}}}
    with pytest.raises(rl.InputError, match=r"\[duty\] notify: .* is spelled out") as caught:
        rl.Study.from_dict(tables | {"duty": {"notify": [address]}})
    assert "s3cr3t" not in str(caught.value)
    assert DutySettings(notify="${CHAT}").notify == ("${CHAT}",)


@pytest.fixture
def copy(saved, local, set_clock, tmp_path):
    """The study and its run, with a record that ends now, in a flood."""
    folder = shutil.copytree(saved.parent, tmp_path / "copy")
    local[:PEAK].to_csv(folder / "gauges.csv")
    set_clock(PEAK)
    return folder


def edit(file, old, new, later=0):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")
    os.utime(file, (0, file.stat().st_mtime + later))


@pytest.mark.parametrize("name", ["study.toml", "run/study.toml"])
def test_a_scheduled_forecast_follows_edits_and_sends_messages(copy, hook, riverlens, name):
    edit(copy / name, "notify = []", f'notify = ["{hook.address}"]')
    edit(copy / name, "major = ", 'extreme = "110000 l/s"\nmajor = ')
    assert riverlens("forecast", copy / "run", "--at", PEAK)[0] == 0
    assert not hook.requests
    for _ in range(2):
        status, out, err = riverlens("forecast", copy / "run", "--format", "json")
    assert (status, err) == (0, "")
    assert [round(one["level"]) for one in json.loads(out)["warnings"]] == [25, 100, 110]
    assert titles(hook) == ["extreme flood warning"]
    with closing(sqlite3.connect(copy / "run.log.db")) as log:
        assert log.execute("SELECT count(*) FROM entries").fetchone() == (2,)

    (copy / "gauges.csv").unlink()
    assert riverlens("forecast", copy / "run")[0] == 2
    assert titles(hook)[1:] == ["no forecast, and the extreme warning stands"]


def test_the_later_edit_counts_and_the_report_keeps_its_levels(copy):
    edit(copy / "study.toml", "minor = 25", "minor = 30")
    edit(copy / "run/study.toml", "minor = 25", "minor = 35", later=5)
    run = rl.load(copy / "run")
    assert run.forecast().levels["minor"] == 35
    run.save(copy / "again")
    assert "minor = 25" in (copy / "again/study.toml").read_text(encoding="utf-8")
    assert rl.load(copy / "again").forecast().levels["minor"] == 30


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("minor = 25", "minor = = 25", "is not valid TOML"),
        ("minor = 25.0", 'minor = "2 m"', "only through a rating"),
        ('series = "flow"\n', 'series = "flow_upstream"\n', "its target is no longer"),
    ],
)
def test_an_edit_that_cannot_be_used_is_flagged_and_lowers_nothing(copy, old, new, words):
    edit(copy / "study.toml", old, new)
    edit(copy / "study.toml", "warn_at = 0.3", "warn_at = 0.4")
    forecast = rl.load(copy / "run").forecast()
    assert (forecast.levels["minor"], forecast.duty.warn_at) == (25, 0.3)
    assert any(words in flag for flag in forecast.forecasts[0].flags)
    assert "an edit to the study is not in use" in forecast.unsettled
