"""`init` on folders as they are downloaded."""

import numpy as np
import pytest
from records.helpers import csv_of

from riverlens.errors import InputError
from riverlens.records import read_records
from riverlens.study import Study


@pytest.fixture
def draft(folder, command):
    def make(files, *named):
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        command("init", *(named or files))
        return Study.load("study.toml")

    return make


def year(number, **columns):
    return csv_of(f"{number}-01-01", "1D", **{n: [value] * 300 for n, value in columns.items()})


@pytest.mark.parametrize(
    "names",
    [
        ("q_2019.csv", "q_2020.csv", "q_2021.csv"),
        ("export.csv", "export (2).csv", "export (1).csv"),
        ("2019/q.csv", "2020/q.csv", "2021/q.csv"),
    ],
)
def test_files_of_one_layout_are_one_series(draft, names):
    study = draft({name: year(2019 + n, flow=n + 1, rain=0) for n, name in enumerate(names)})
    assert list(study.series) == ["flow", "rain"]
    assert read_records(study).values.flow.value_counts().to_dict() == {1: 300, 2: 300, 3: 300}


def test_next_years_file_is_found_too(draft, folder):
    study = draft({f"q_{number}.csv": year(number, flow=1) for number in (2019, 2020)})
    (folder / "q_2021.csv").write_text(year(2021, flow=1))
    assert read_records(study).values.flow.count() == 900


def test_stations_stay_apart_and_lend_their_ids(draft):
    files = {f"{id}_{n}.csv": year(n, flow=id) for id in (40721, 40730) for n in (2019, 2020)}
    means = read_records(draft(files)).values.mean()
    assert means.to_dict() == {"flow_40721": 40721, "flow_40730": 40730}


def test_a_station_that_is_numbered_like_a_year_stays_apart(draft):
    study = draft({f"q_{number}.csv": year(2019, flow=number) for number in (2018, 2019)})
    assert sorted(read_records(study).values.mean()) == [2018, 2019]


def test_a_column_for_each_station_takes_its_kind_from_the_file(draft):
    study = draft({"flow.csv": csv_of(**{"405200": [1, 2, 3], "405201": [4, 5, 6]})})
    assert {name: series.kind for name, series in study.series.items()} == {
        "flow_405200": "flow",
        "flow_405201": "flow",
    }


def test_codes_and_counts_are_no_series(draft):
    columns = {"rain": [0, 1, 0], "Quality Code": [1, 1, 2], "precipitation_hours (h)": [0, 1, 0]}
    assert list(draft({"a.csv": csv_of(**columns)}).series) == ["rain"]


@pytest.mark.parametrize("text", ["", "time,flow\n", "Quality,Text\n1,Unedited\n2,Good\n"])
def test_a_file_without_readings_is_left_out_with_a_note(draft, caplog, text):
    files = {"q_2019.csv": year(2019, flow=1), "q_2020.csv": text, "q_2021.csv": year(2021, flow=1)}
    assert read_records(draft(files, ".")).values.flow.count() == 600
    assert "q_2020.csv" in caplog.text


def test_nothing_is_drafted_from_nothing(draft, folder):
    with pytest.raises(InputError, match=r"a\.csv is empty"):
        draft({"a.csv": ""})
    with pytest.raises(InputError, match=r"b\.csv"):
        draft({"a.csv": year(2019, flow=1)}, "a.csv", "b.csv")
    assert not (folder / "study.toml").exists()


@pytest.mark.parametrize(("highest", "unit"), [(3, "m"), (300, "cm")])
def test_the_unit_of_a_level_is_guessed_from_its_range(draft, highest, unit):
    study = draft({"a.csv": csv_of(level=np.linspace(0, highest, 50))})
    assert study.series["level"].unit == unit


def test_the_hans_twelve_files_give_each_gauge_once(real_records, command):
    command("init", real_records / "raw/han")
    series = Study.load("study.toml").series
    assert len(series) == 11
    assert (series["wl_1018680"].kind, series["rf_10184100"].kind) == ("level", "rain")
    assert series["wl_1018680"].file[0].name == "data_*.csv.gz"
