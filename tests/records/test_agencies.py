"""Small files in agencies' and loggers' layouts, with invented values, and their right readings."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from records.helpers import NAN, read, reasons, utc

from riverlens.errors import InputError
from riverlens.records import read_records
from riverlens.records.drafting import draft_study
from riverlens.records.layouts import LAYOUTS
from riverlens.study import Study

FILES = Path(__file__).parent / "agencies"


def read_study(folder, text=None):
    text = text or (folder / "study.toml").read_text("utf-8")
    return read_records(Study.from_dict(tomllib.loads(text), folder))


@pytest.mark.parametrize("name", sorted(path.parent.name for path in FILES.glob("*/expected.csv")))
def test_a_study_gives_the_expected_rows(name):
    records, expected = read_study(FILES / name), pd.read_csv(FILES / name / "expected.csv")
    first = records.values["x"].iloc[:3]
    assert list(records.clock.label(first.index)) == list(pd.to_datetime(expected["time"]))
    np.testing.assert_allclose(first, expected["value"])


# The file, its kind and unit, and its first instant and values.
UNAIDED = [
    ("ea-15min-london/flow.csv", "flow", "m3/s", "2024-07-01 00:00", [10.5, 11.5]),
    ("ea-daily-0900/flow-daily.csv", "flow", "m3/s", "2024-01-02 09:00", [10.5, 11.5]),
    ("ea-daily-0900/rainfall-daily.csv", "rain", "mm", "2024-01-02 09:00", [0, 0, 0, 40]),
    ("dwd-1min-historical/*.txt", "rain", "mm", "1999-06-30 23:00", [0] * 60 + [0.5, 0.7, 0.3, 0]),
    ("fews-dst-mst/in.xml", "flow", "m3/s", "2024-07-01 06:00", [10, 11]),
    ("fews-json/in.json", "flow", "m3/s", "2024-07-01 00:00", [10, 11]),
    ("hobo-connect/hobo.csv", "level", "m", "2024-06-21 04:00", [1.1, 1.11]),
    ("hubeau-csv/*.csv", "flow", "l/s", "2024-11-01 00:00", [15_000, 15_100]),
    ("kiwis-csv/discharge.csv", "flow", "ML/d", "2010-01-02 00:00", [300, 301]),
    ("knmi-tenths/rain.txt", "rain", "mm", "2022-03-14 08:00", [1.1, 0.3]),
    ("nrfa-csv/*.csv", "flow", "m3/s", "2020-01-02 00:00", [100, 101]),
    ("solinst-xle/logger.xle", "level", "m", "2022-06-13 23:00", [0.5, 0.513]),
    ("usgs-nodata-csv/iv.csv", "level", "ft", "2024-01-10 05:00", [3, 3.1, 3.2, 3.3, NAN, 3.5]),
    ("usgs-ogc-csv/*.csv", "flow", "cfs", "2025-01-01 00:00", [1000, 1010]),
    ("usgs-ogc-geojson/*.json", "flow", "cfs", "2025-01-01 00:00", [100, 101]),
    ("waterml2/flow.xml", "flow", "m3/s", "2024-01-01 00:00", [10.5, 11.5]),
    ("zrxp-cm/pegel.zrx", "level", "cm", "2024-01-09 23:00", [120, 121, 122, NAN, 124]),
]


@pytest.mark.parametrize(("file", "kind", "unit", "first", "values"), UNAIDED)
def test_a_file_needs_no_settings(file, kind, unit, first, values):
    more = {"column": "RD"} if "knmi" in file else {}
    records = read(None, kind, file=FILES / file, zone="Europe/London", **more)
    assert (records.units[kind], records.values.index[0]) == (unit, utc(first))
    np.testing.assert_allclose(records.values[kind].iloc[: len(values)], values)


@pytest.mark.parametrize(("file", "kind", "unit"), [row[:3] for row in UNAIDED])
def test_init_drafts_that_one_series(file, kind, unit):
    text = draft_study(list(FILES.glob(file)), FILES)
    assert [series["kind"] for series in tomllib.loads(text)["series"].values()] == [kind]
    assert list(read_study(FILES, text).units.values()) == [unit]


def test_a_water_day_is_not_known_before_the_rise_that_it_caused():
    rain = read_study(FILES / "ea-daily-rain-leak").values["rain"]
    assert rain[rain > 0].to_dict() == {utc("2024-01-05 09:00"): 40}


@pytest.mark.parametrize(("name", "first"), [("AET", "06-30 14:00"), ("PST", "07-01 07:00")])
def test_fews_zones_have_summers(folder, name, first):
    text = (FILES / "fews-dst-mst/in.xml").read_text().replace("MST", name)
    assert read(text).values.index[0] == utc(f"2024-{first}")


def test_pegelonline():
    level = read(None, "level", file=FILES / "pegelonline-json/m.json", unit="cm").values["level"]
    assert (level.index[0], level.iloc[0], len(level)) == (utc("2024-05-31 22:00"), 250, 12)


def test_a_unit_against_the_format_is_refused():
    with pytest.raises(InputError, match='is in cfs, but unit is "m3/s"'):
        read(file=FILES / "usgs-ogc-csv-unit/daily.csv", unit="m3/s")


def test_a_campbell_logger_beyond_its_range():
    flow = read(file=FILES / "toa5-7999-flow/t.dat", column="Flow_Avg").values["flow"]
    np.testing.assert_array_equal(flow.iloc[:7], [110, 120, NAN, NAN, NAN, NAN, 130])


def test_accumulated_rain_is_doubted():
    records = read(None, "rain", file=FILES / "hydstra-accumulated/rain.csv")
    assert '"80"' in reasons(records, "suspect")


def test_camels_gb_2():
    table = LAYOUTS["camels-gb"].daily_table(FILES / "camels-gb-v2/gb", "39001")
    assert table.loc["2000-01-02", ["streamflow", "precipitation_haduk"]].tolist() == [0.51, 1.1]


def test_a_publisher_is_known_in_any_letter_case(folder):
    headings, rows = (FILES / "usgs-ogc-csv/continuous.csv").read_text().split("\n", 1)
    records = read(headings.replace("_", " ").title() + "\n" + rows, "x", kind="flow")
    assert (records.units["x"], records.values["x"].iloc[0]) == ("cfs", 1000)


@pytest.mark.parametrize("seed", range(2))
def test_damaged_files_give_values_or_one_message(folder, seed):
    random = np.random.default_rng(seed)
    pieces = [b"", b"\n", b",", b";", b'"', b" ", b"-", b"9", b"\xff", b"{", b"[]", b"#", b":"]
    paths = [p for p in sorted(FILES.glob("*/*.*")) if p.stem not in ("study", "expected")]
    messages = []
    for path in paths:
        content = bytearray(path.read_bytes())
        for start in random.integers(0, min(len(content), 700), 2):
            content[start : start + random.integers(0, 12)] = pieces[random.integers(len(pieces))]
        try:
            records = read(bytes(content), random.choice(["flow", "rain", "level"]).item())
        except InputError as error:
            messages.append(str(error))
        else:
            assert records.values.index.is_monotonic_increasing, path
    assert [text for text in messages if "a.csv" not in text and "[series." not in text] == []


@pytest.mark.parametrize(
    "text",
    [
        "STATIONS_ID;MESS_DATUM;RS\n1;20210713;10.0\n1;20210714;90.0\n1;20210715;1.0\n",
        "NUM_POSTE;AAAAMMJJ;RR\n1;20210713;10.0\n1;20210714;90.0\n1;20210715;1.0\n",
    ],
)
def test_a_rain_day_that_ends_next_morning_is_known_only_then(text, folder):
    known = read(text, "rain").values.rain.tz_convert("UTC")
    assert known.idxmax().isoformat() == "2021-07-15T06:00:00+00:00"
