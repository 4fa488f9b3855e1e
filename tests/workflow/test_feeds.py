from dataclasses import replace

import numpy as np
import pytest

import riverlens as rl
from riverlens.records import gathering, read_records


@pytest.fixture
def on_feeds(run, local, tmp_path):
    """The run on an archive that ends early, and feeds in another layout, zone and unit."""

    def make(missing=0, hours_ahead=0, **duty):
        local.iloc[: -48 - missing].to_csv(tmp_path / "gauges.csv")
        feed = local.iloc[-50:].assign(flow=lambda frame: frame.flow * 1000)
        feed = feed.shift(hours_ahead - 10, "h").rename(columns={"flow": "Q (l/s)"})
        feed.to_csv(tmp_path / "feed.txt", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
        tables = run.study.to_dict(tmp_path) | {"duty": duty}
        for name, series in tables["series"].items():
            live = {"file": "feed.txt", "timezone": "UTC", "column": 2 if name == "flow" else None}
            series |= {"file": "gauges.csv", "live": live}
        return replace(run, study=rl.Study.from_dict(tables, tmp_path))

    return make


def test_a_feed_carries_the_archive_on(run, on_feeds, set_clock):
    set_clock("2024-11-14 18:20")
    live, whole = on_feeds().forecast(), run.forecast()
    assert live.is_current
    assert live.issue_time == whole.issue_time
    np.testing.assert_allclose(live.to_frame().q95, whole.to_frame().q95)
    assert not any("history" in flag for flag in live.forecasts[0].flags)


def test_a_feed_never_changes_the_archives_past(run, on_feeds):
    at = "2024-11-11 04:00"
    assert on_feeds(hours_ahead=-70).forecast(at).to_dict() == run.forecast(at).to_dict()


def test_a_hole_before_the_feed_is_flagged(on_feeds, set_clock):
    set_clock("2024-11-14 18:20")
    assert "too short a history" in " ".join(on_feeds(missing=500).forecast().forecasts[0].flags)


def test_feeds_go_stale_by_the_wall_clock_and_an_archive_does_not(run, on_feeds, set_clock):
    set_clock("2024-11-14 22:00")
    with pytest.raises(rl.NoForecastError, match=r"stale.*2024-11-14 18:00, 4 h ago"):
        on_feeds().forecast()
    for patient in (run, on_feeds(stale_after="5h"), on_feeds(stale_after="none")):
        assert "the newest data are 4 h old" in patient.forecast().forecasts[0].flags


def test_a_feed_from_the_future_is_not_passed_off_as_the_present(on_feeds, set_clock):
    set_clock("2024-11-14 18:20")
    with pytest.raises(rl.NoForecastError, match="stamped in the future"):
        on_feeds(hours_ahead=10).forecast()


def test_a_missing_feed_is_an_outage(on_feeds, set_clock, tmp_path):
    set_clock("2024-11-12 19:00")
    live = on_feeds()
    (tmp_path / "feed.txt").unlink()
    assert "feed.txt is not there" in " ".join(live.forecast().forecasts[0].flags)


def test_check_tries_the_feeds_and_opens_each_file_once(on_feeds, riverlens, tmp_path, monkeypatch):
    study, opened, read_table = on_feeds().study, [], gathering.read_table
    archive = read_records(study).values
    (tmp_path / "study.toml").write_text(study.to_toml(tmp_path), encoding="utf-8")

    def noting(path, request):
        opened.append(path.name)
        return read_table(path, request)

    monkeypatch.setattr(gathering, "read_table", noting)
    status, out, _ = riverlens("check", tmp_path / "study.toml")
    assert (status, opened) == (0, ["gauges.csv", "feed.txt"])
    assert f"{len(archive):,} steps" in out
    assert "Live feeds:\n  flow: newest 2024-11-14 18:00" in out
