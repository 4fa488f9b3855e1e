"""Bad rows in other layouts than the plain one, read as a forecast reads them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from records.helpers import study_of

from riverlens.records import read_records

pytestmark = pytest.mark.usefixtures("folder")

TIMES = pd.date_range("2021-03-14", periods=200, freq="h")
VALUES = np.arange(200) + 0.5
LAYOUTS = {
    "with a unit and a status": (
        "time,flow,unit,approval",
        "{0:%F %R},{1},m3/s,provisional",
        {},
    ),
    "day first": ("Datum;Zeit;flow", "{0:%d.%m.%Y};{0:%R};{1}", {}),
    "long": ("station,time,flow", "A,{0:%FT%RZ},{1}\nB,{0:%FT%RZ},7", {"station": "A"}),
    "spaced": ("date time flow", "{0:%F %R} {1}", {}),
}


def spared(layout, extra, place, newest_first=False):
    header, form, settings = LAYOUTS[layout]
    rows = [form.format(*row) for row in zip(TIMES, VALUES, strict=True)]
    rows.insert(place, extra if isinstance(extra, str) else form.format(*extra))
    Path("a.csv").write_text("\n".join([header, *rows[:: -1 if newest_first else 1], ""]))
    return read_records(study_of({"flow": settings}), live=True)


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("place", [0, 100, 200])
@pytest.mark.parametrize("stamp", ["1970-01-01", "2099-03-20"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stray_stamp_costs_its_row(layout, stamp, place, newest_first):
    records = spared(layout, (pd.Timestamp(stamp), 9.5), place, newest_first)
    np.testing.assert_array_equal(records.values.flow, VALUES)
    assert "far from the others" in records.file_faults[0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_revision_wins(layout):
    records = spared(layout, (TIMES[190], 9.5), 200)
    np.testing.assert_array_equal(records.values.flow, np.where(VALUES == 190.5, 9.5, VALUES))
    assert "the later row was used" in records.file_faults[0]


@pytest.mark.parametrize("line", ["", "# serviced", "time,flow,unit,approval"])
def test_a_comment_or_a_repeated_header_is_no_fault(line):
    assert not spared("with a unit and a status", line, 190).file_faults


def test_a_time_that_the_clocks_skip_costs_its_row():
    hours = ["00", "01", "02", "03", "04"]
    Path("a.csv").write_text("time,flow\n" + "".join(f"2021-03-28 {h}:00,{h}\n" for h in hours))
    records = read_records(study_of({"flow": {}}, timezone="Europe/Madrid"), live=True)
    assert records.values.flow.tolist() == [0, 1, 3, 4]
    assert "row 4" in records.file_faults[0]


def test_a_lost_weather_forecast_has_no_issues():
    Path("a.csv").write_text("time,flow\n" + "".join(f"{t},1\n" for t in TIMES))
    study = study_of({"flow": {}, "rain": {"file": "gone.csv", "issue_column": "issued"}})
    records = read_records(study, live=True)
    assert records.values.rain.isna().all()
    assert "gone.csv" in records.file_faults[0]
