import numpy as np
import pandas as pd
import pytest
from records.helpers import NAN, csv_of, read
from records.made_files import FEWS, USGS

from riverlens.clock import HOUR
from riverlens.errors import InputError
from riverlens.records import coverage, coverage_timeline, notes_table, read_records
from riverlens.study import Study


@pytest.fixture
def study(folder, command):
    columns = {
        "Flow (l/s)": [1, 2, -999, 2.1 + 0.2],
        "Rain [bold]": [0, 1, 0, 0],
        "Battery": [12] * 4,
    }
    (folder / "my data.csv").write_text(csv_of(**columns))
    command("init", "my data.csv")
    return folder / "study.toml"


def test_init_marks_its_guesses_and_check_reads_the_result(study, command, caplog):
    text = study.read_text()
    assert 'kind = "flow"  # GUESS' in text
    assert '\n# column = "Battery"' in text
    result = command("check", study, "--export", "out/read.csv")
    assert "4 steps of 1 h" in result.stdout
    assert "75.0 %" in result.stdout
    assert "missing-value code -999 (2021-03-01 02:00)" in result.stdout
    assert "values masked: 1" in caplog.text
    lines = (study.parent / "out/read.csv").read_text().splitlines()
    assert (lines[0], lines[-1]) == ("time,flow,rain", f"2021-03-01T03:00:00+00:00,{2.1 + 0.2},0.0")


@pytest.mark.parametrize(
    "words",
    [
        ("init", "my data.csv"),
        ("check", "study.toml", "--export", "study.toml"),
        ("check", "study.toml", "--export", "./my data.csv"),
    ],
)
def test_nothing_of_the_users_is_overwritten(study, command, words):
    before = {path: path.read_bytes() for path in study.parent.iterdir()}
    with pytest.raises(InputError):
        command(*words)
    assert {path: path.read_bytes() for path in study.parent.iterdir()} == before


def test_init_leaves_an_open_question_to_the_user(folder, command):
    (folder / "q.csv").write_text("date,Q\n01/02/2021,1\n02/02/2021,2\n")
    assert "time_format" in command("init", "q.csv").stderr
    assert "# TO DO" in (folder / "study.toml").read_text()


@pytest.mark.parametrize(
    ("text", "kinds"), [(FEWS, "flow rain"), (USGS, "flow level flow")], ids=["fews", "usgs"]
)
def test_init_finds_each_series_of_a_long_table(folder, command, text, kinds):
    (folder / "long").write_text(text)
    command("init", "long")
    assert [s.kind for s in Study.load("study.toml").series.values()] == kinds.split()


@pytest.mark.parametrize(
    "files",
    [
        "hourly/loddon.csv",
        "formats/hydstra/4*",
        "formats/imhea/*PD*",
        "formats/toa5/*",
        "formats/dwd/daily*",
        "formats/ea-hydrology/*",
    ],
)
def test_init_gives_a_study_that_reads(real_records, command, files):
    assert command("init", real_records / files).stderr == ""
    study = Study.load("study.toml")
    assert "rain" in [series.kind for series in study.series.values()]
    assert read_records(study).values.notna().any().all()


def test_the_resolved_study_reads_the_same(folder):
    settings = {
        "missing": [7],
        "quality": {"max": 3},
        "point": {"lat": 1, "lon": 2},
        "valid": [0, 9],
    }
    series = {"q": {"file": "a.csv", "kind": "flow", "station": 1, "day_start": "9h", **settings}}
    study = Study.from_dict({"target": {"series": "q"}, "series": series})
    (folder / "again.toml").write_text(study.to_toml(folder))
    assert Study.load("again.toml").series == study.series


@pytest.mark.usefixtures("folder")
def test_coverage_tables():
    records = read(csv_of(flow=[1, NAN, 3, 4, NAN, -999, NAN, 8]))
    index = records.values.index
    assert coverage(records).iloc[0].tolist() == ["flow", index[0], index[7], 0.5, 2, 3 * HOUR]
    assert notes_table(records).loc[0, ["action", "count", "first"]].tolist() == [
        "masked",
        1,
        index[5],
    ]
    for most, starts, ends in ((9, [0, 2, 7], [0, 3, 7]), (2, [0, 7], [3, 7])):
        timeline = coverage_timeline(records, most)
        np.testing.assert_array_equal(pd.DatetimeIndex(timeline["start"]), index[starts])
        np.testing.assert_array_equal(pd.DatetimeIndex(timeline["end"]), index[ends])
