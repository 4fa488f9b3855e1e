"""Files as agencies write them. The expected values are read off their raw text."""

import numpy as np
import pandas as pd
import pytest
from records.helpers import read, utc

from riverlens.errors import InputError
from riverlens.records.layouts import LAYOUTS

OTHER = {"kind": "other"}
# The file, the series and its settings, the unit, and values by their labels in UTC.
SAMPLES = [
    (
        "grdc/*.txt",
        "flow",
        {},
        "m3/s",
        {"2001-02-26": 18.25, "2001-02-28": np.nan, "2001-03-03": 30.75},
    ),
    ("dwd/daily*", "rain", {"column": "RSK"}, "mm", {"2015-07-29": 0.1, "2015-07-30": 0.4}),
    ("dwd/daily*", "temperature", {"column": "TNK"}, "°C", {"2017-01-27": -4.7}),
    ("dwd/stunden*", "rain", {}, "mm", {"2009-11-01 00:00": 0, "2019-12-31 23:00": 0}),
    ("usgs/*_dv.txt", "flow", {}, "cfs", {"2012-07-01": 171, "2013-07-01": 5770}),
    ("usgs/*_uv.txt", "flow", {}, "cfs", {"2013-06-25 04:00": 3040, "2013-07-03 01:30": 8230}),
    ("usgs/*_uv.txt", "level", {}, "ft", {"2013-06-25 04:15": 9.73}),
    ("camels-gb/*96004*", "flow", {}, "mm/d", {"2015-09-28": 0.63}),
    ("camels-gb/*97002*", "rain", {}, "mm", {"1970-10-01": 9.93, "2015-09-30": 0.1}),
    ("fews-pi/sample.xml", "x", {**OTHER, "station": "CMB_6100-04"}, "%", {"2025-04-22": 9}),
    (
        "fews-pi/tslib_no_tz.xml",
        "P1213",
        OTHER,
        "uur/dag",
        {"2010-04-05 02:00": 57, "2010-04-08 02:00": np.nan},
    ),
    (
        "fews-pi/tslib_read*",
        "x",
        OTHER,
        "uur/dag",
        {"2010-04-02 22:00": 20, "2010-04-07 22:00": np.nan},
    ),
    ("imhea/*HW_01*", "flow", {}, "l/s", {"2004-02-29 17:32": 12.1703}),
    (
        "hobo/*",
        "rain",
        {"unit": "0.254 mm", "step": "1h"},
        "mm",
        {"2019-04-10 11:00": 0.508, "2019-04-10 12:00": 0},
    ),
    ("toa5/*", "rain", {"column": "Rain_Tot"}, "mm", {"2014-04-13": 0.508, "2014-06-06": 13.21}),
    ("ea-hydrology/*", "rain", {}, "mm", {"2025-09-13 13:45": 0.2, "2025-09-13 14:00": 0}),
    ("../daily/camels-us/usgs_streamflow/01/*", "flow", {}, "cfs", {"1980-01-02": 350}),
    ("../daily/caravan/*/csv/camelses/*", "rain", {}, "mm", {"1990-10-01": 0.6}),
]


@pytest.mark.parametrize(
    ("file", "name", "settings", "unit", "expected"), SAMPLES, ids=[s[0] for s in SAMPLES]
)
def test_samples(real_records, file, name, settings, unit, expected):
    records = read(None, name, file=real_records / "formats" / file, **settings)
    values = records.values[name].set_axis(records.clock.label(records.values.index))
    np.testing.assert_allclose(values[list(map(utc, expected))], list(expected.values()))
    assert records.units[name] == unit


def test_totals_of_the_samples(real_records):
    formats = real_records / "formats"
    tips = read(None, "rain", file=formats / "hobo/*", unit="1 mm", step="1d")
    assert tips.values["rain"].sum() == 792
    hourly = read(None, "rain", file=formats / "dwd/stunden*").values["rain"]
    assert (hourly.count(), hourly.sum()) == (88_939, pytest.approx(9185.7))


def tidy(real_records, name, column):
    table = pd.read_csv(real_records / "hourly" / name, index_col=0, parse_dates=True)
    return table[column].tz_localize("UTC")


@pytest.mark.parametrize(
    ("file", "name", "settings", "clean"),
    [
        (
            "hydstra/407215*",
            "flow",
            {"unit": "ML/d", "convert_to": "m3/s", "stamp": "start"},
            "loddon.csv",
        ),
        ("hydstra/407217*", "rain_407217", {"shift": "-9h"}, "loddon.csv"),
        ("imhea/*PD_01*", "rain_01", {"step": "1h"}, "paute.csv"),
        ("imhea/*PD_02*", "rain_02", {"step": "1h"}, "paute.csv"),
    ],
)
def test_raw_files_give_the_tidy_ones(real_records, file, name, settings, clean):
    expected = tidy(real_records, clean, name)
    values = read(None, name, file=real_records / "formats" / file, **settings).values[name]
    np.testing.assert_allclose(values.reindex(expected.index), expected, rtol=0, atol=0.50001e-4)


@pytest.mark.parametrize("name", ["loddon", "acheron", "severn", "paute", "hupsel"])
def test_real_floods_are_left_alone(real_records, name):
    records = read(file=real_records / "hourly" / f"{name}.csv")
    np.testing.assert_array_equal(records.values["flow"], tidy(real_records, f"{name}.csv", "flow"))


CFS_AT_01022500 = 0.028316846592 * 86400 * 1000 / 587675987


@pytest.mark.parametrize(
    ("layout", "folder", "count", "catchment", "day", "values", "attribute"),
    [
        (
            "camels-us",
            "daily/camels-us",
            16,
            "01022500",
            "1980-01-02",
            {"streamflow": 350 * CFS_AT_01022500, "tmax(C)": 0.36},
            "elev_mean",
        ),
        (
            "camels-gb",
            "formats/camels-gb",
            2,
            "97002",
            "2015-09-30",
            {"streamflow": 0.55, "pet": 0.84},
            "dwood_perc",
        ),
        (
            "caravan",
            "daily/caravan",
            5,
            "camelses_1414",
            "1990-10-01",
            {"total_precipitation_sum": 0.6},
            "area",
        ),
        (
            "caravan",
            "daily/caravan",
            5,
            "lamah_1145",
            "1981-01-02",
            {"streamflow": 1.08},
            "ele_mt_sav",
        ),
        ("plain", "daily/britain", 53, "12001", "1989-10-02", {"streamflow": 0.68}, "p_mean"),
    ],
)
def test_layouts(real_records, layout, folder, count, catchment, day, values, attribute):
    reader, folder = LAYOUTS[layout], real_records / folder
    assert len(reader.catchment_ids(folder)) == count
    table = reader.daily_table(folder, catchment)
    assert table.loc[day, list(values)].to_dict() == pytest.approx(values)
    assert table["streamflow"].min() >= 0
    attributes = reader.attributes(folder)
    assert attributes[attribute].dtype == float
    assert attributes.loc[catchment, attribute] > 0
    with pytest.raises(InputError, match="has no catchment"):
        reader.daily_table(folder, "nowhere")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_in_another_layout_is_refused(tmp_path, layout):
    with pytest.raises(InputError, match="layout"):
        LAYOUTS[layout].catchment_ids(tmp_path)
