"""A bad row costs that row: the forecast is that of a file without it, and says so."""

import json
from dataclasses import replace

import numpy as np
import pytest

import riverlens as rl
from riverlens.records import read_records

NOW = "2024-11-14 18:20"
BAD_ROWS = {
    "1970": "1970-01-01 00:00:00,5,5,0,0",
    "logger reset": "\n".join(f"2000-01-01 0{hour}:00:00,5,5,0,0" for hour in range(6)),
    "far future": "2099-11-14 12:00:00,5,5,0,0",
    "next year": "2025-11-14 12:00:00,5,5,0,0",
    "no such day": "2024-11-41 12:00:00,5,5,0,0",
    "cut": "2024-11-",
    "run together": "2024-11-14 09:30:00,5,52024-11-14 10:30:00,5,5,0,0",
    "noise": "\x00\x00\x7f\xfe\xff~\x03",
}


@pytest.fixture
def files(run, local, tmp_path, set_clock):
    """Write an archive and a feed, spoil them, and give the run that reads them."""
    set_clock(NOW)

    def make(spoil=None, where="feed.csv", live=True, **series):
        frames = {"gauges.csv": local.iloc[:-48] if live else local, "feed.csv": local.iloc[-50:]}
        for name, frame in frames.items():
            lines = frame.to_csv().splitlines()
            lines = spoil(lines) if spoil and name == where else lines
            (tmp_path / name).write_bytes("\n".join([*lines, ""]).encode("latin-1"))
        tables = run.study.to_dict(tmp_path)
        for name, table in tables["series"].items():
            table |= {"file": "gauges.csv", "live": {"file": "feed.csv"} if live else None}
            table |= series.get(name, {})
        return replace(run, study=rl.Study.from_dict(tables, tmp_path))

    return make


def inserting(text, from_end):
    return lambda lines: [*lines[: len(lines) - from_end], text, *lines[len(lines) - from_end :]]


def flags(forecast):
    return " | ".join(forecast.forecasts[0].flags)


def assert_same(forecast, expected):
    assert forecast.issue_time == expected.issue_time
    columns = ["value", "q05", "q95"]
    np.testing.assert_allclose(forecast.to_frame()[columns], expected.to_frame()[columns])


@pytest.mark.parametrize("from_end", [0, 8])
@pytest.mark.parametrize(
    ("where", "live"), [("feed.csv", True), ("gauges.csv", True), ("gauges.csv", False)]
)
@pytest.mark.parametrize("fault", BAD_ROWS)
def test_a_bad_row_is_left_out_and_flagged(run, files, fault, where, live, from_end):
    forecast = files(inserting(BAD_ROWS[fault], from_end), where, live).forecast()
    assert_same(forecast, run.forecast())
    assert f"{where}, row" in flags(forecast)


def test_an_open_quote_swallows_no_later_row(run, files):
    forecast = files(inserting('2024-11-14 09:30:00,"5,5,0,0', 8)).forecast()
    assert_same(forecast, run.forecast())
    assert "feed.csv, row 44" in flags(forecast)


def test_one_stamp_of_tomorrow_is_no_wrong_clock(run, files):
    forecast = files(inserting("2024-11-15 04:00:00,5,5,0,0", 0)).forecast()
    assert_same(forecast, run.forecast())
    assert "row 52 is stamped in the future" in flags(forecast)


def test_a_gauge_that_comes_back_after_weeks_is_believed(files):
    forecast = files(lambda lines: [*lines[:-700], lines[-1]], "gauges.csv", False).forecast()
    assert f"{forecast.issue_time:%F %R}" == "2024-11-14 18:00"


@pytest.mark.parametrize("where", ["feed.csv", "gauges.csv"])
def test_a_revised_reading_replaces_the_first(files, where):
    def revised(line):
        time, flow, *rest = line.split(",")
        return ",".join([time, str(float(flow) * 1.05), *rest])

    expected = files(lambda lines: [*lines[:-2], revised(lines[-2]), lines[-1]], where).forecast()
    spoilt = files(lambda lines: [*lines, revised(lines[-2])], where)
    assert_same(forecast := spoilt.forecast(), expected)
    assert "the later row was used" in flags(forecast)


@pytest.mark.parametrize("at", [None, "2024-11-14 12:00"])
@pytest.mark.parametrize("where", ["feed.csv", "gauges.csv"])
@pytest.mark.parametrize("cells", [",,,", "-999,-999,-999,-999"])
def test_empty_future_rows_hide_no_feed(files, where, at, cells):
    expected = files().forecast(at)
    future = [f"2024-11-{day} {hour:02}:00:00,{cells}" for day in (15, 16) for hour in range(24)]
    assert_same(files(lambda lines: lines + future, where).forecast(at), expected)


def test_a_word_costs_its_cell(files):
    def with_cell(cell):
        def spoil(lines):
            time, flow, _, *rest = lines[-1].split(",")
            return [*lines[:-1], ",".join([time, flow, cell, *rest])]

        return files(spoil).forecast()

    assert_same(forecast := with_cell("ERR"), with_cell(""))
    assert '"ERR"' in flags(forecast)


@pytest.mark.parametrize("content", [None, b"", b"<html>503</html>", b"\x1f\x8b\x08 cut"])
def test_an_input_without_an_archive_is_a_dead_gauge(files, tmp_path, content):
    if content is not None:
        (tmp_path / "upstream.csv").write_bytes(content)
    forecast = files(live=False, flow_upstream={"file": "upstream.csv"}).forecast()
    assert forecast.to_dict()["status"] == "degraded"
    assert "upstream.csv" in flags(forecast)


def test_one_bad_file_spares_the_others(run, files, tmp_path):
    (tmp_path / "gauges_new.csv").touch()
    forecast = files(live=False, flow={"file": "gauges*.csv"}).forecast()
    assert_same(forecast, run.forecast())
    assert "gauges_new.csv" in flags(forecast)


def test_without_its_archive_the_target_needs_a_feed(files):
    assert "gone.csv is not there" in flags(files(flow={"file": "gone.csv"}).forecast())
    with pytest.raises(rl.InputError, match=r"gone\.csv is not there"):
        files(live=False, flow={"file": "gone.csv"}).forecast()


@pytest.mark.parametrize("fault", BAD_ROWS)
def test_a_replay_knows_only_the_bad_rows_before_it(files, fault):
    before, after = "2024-11-14 10:00", "2024-11-14 12:00"
    expected = files().forecast(before).to_dict()
    spoilt = files(inserting(BAD_ROWS[fault], 8))
    assert spoilt.forecast(before).to_dict() == expected
    assert "feed.csv, row" in flags(spoilt.forecast(after))


def test_a_replay_has_no_note_of_a_reading_on_its_way(files):
    """The valley's rain arrives an hour late."""

    def spoil(lines):
        return [*lines[:-3], lines[-3].rpartition(",")[0] + ",ERR", *lines[-2:]]

    assert "ERR" not in flags(files(spoil).forecast("2024-11-14 16:00"))
    assert "ERR" in flags(files(spoil).forecast("2024-11-14 17:00"))


def test_fitting_still_refuses_a_bad_row(files):
    with pytest.raises(rl.InputError, match="the year 1970"):
        read_records(files(inserting(BAD_ROWS["1970"], 8), "gauges.csv").study)


def test_the_command_goes_on(saved, files, riverlens, tmp_path):
    files(inserting(BAD_ROWS["1970"], 8), "gauges.csv", live=False)
    status, out, _ = riverlens("forecast", saved, "--data", tmp_path, "--format", "json")
    assert status == 0
    assert "1970-01-01" in " ".join(json.loads(out)["forecasts"][0]["flags"])
