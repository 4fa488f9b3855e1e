import contextlib
import datetime as dt
import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from records.helpers import assert_values, csv_of, read, study_of, utc
from records.made_files import DWD, FEWS, GRDC, USGS
from records.workbooks import workbook

from riverlens.errors import InputError
from riverlens.records import read_records

FORMATS = [
    "%Y-%m-%d %H:%M",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%Y %H:%M",
    "%d %b %Y %H:%M",
    "%Y%m%d%H%M",
]
FLOWS = st.floats(0, 900)


@pytest.fixture(autouse=True, scope="module")
def scratch():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


@settings(max_examples=80)
@given(
    flows=st.tuples(FLOWS, FLOWS, st.lists(FLOWS | st.none(), max_size=8), FLOWS),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
    time_format=st.sampled_from(FORMATS),
    minutes=st.sampled_from([5, 15, 60]),
    title=st.sampled_from(["", "Río Ter\n", "Report\nMade 2024-01-31\n\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    order=st.sampled_from([1, -1]),
)
def test_generated_tables_round_trip(
    flows, marks, time_format, minutes, title, ending, encoding, order
):
    flows, (separator, decimal) = [*flows[:2], *flows[2], flows[3]], marks
    times = pd.date_range("2021-03-27 23:00", periods=len(flows), freq=f"{minutes}min")
    cells = ("" if flow is None else repr(flow).replace(".", decimal) for flow in flows)
    rows = [f"{t:{time_format}}{separator}{cell}\n" for t, cell in zip(times, cells, strict=True)]
    text = f"{title}Time{separator}Flow (m³/s)\n{''.join(rows[::order])}".replace("\n", ending)
    records = read(text.encode(encoding), decimal=decimal)
    np.testing.assert_array_equal(records.values["flow"], np.array(flows, float))
    assert (records.values.index == times.tz_localize("UTC")).all()
    assert records.units == {"flow": "m3/s"}


TIDY = csv_of(flow=[1.5, 2, 3, 4], rain=[0, 0.2, 0, 1])
SEEDS = [
    (TIDY, {}),
    (TIDY.replace(",", " "), {"name": "rain", "zone": "Europe/Madrid"}),
    (
        "Datum;Zeit;flow\n13.03.21;23:00;1,5\n13.03.21;24:00;2\n14.03.21;01:00;3\n",
        {"stamp": "start"},
    ),
    (
        "year,month,day,rain\n2021,3,1,0\n2021,3,2,4\n2021,3,3,1\n",
        {"name": "rain", "cumulative": True},
    ),
    (FEWS, {"column": "Q"}),
    (USGS, {"station": "01000001"}),
    (GRDC, {}),
    (DWD, {"name": "rain"}),
    (workbook(A=[["time", "flow"], *([dt.datetime(2021, 3, d), d] for d in (1, 2, 3))]), {}),
    (pd.DataFrame({"time": pd.date_range("2021", periods=3), "flow": 1.0}).to_parquet(), {}),
]
SPLICES = st.sampled_from(
    [b"", b",", b";", b'"', b"\n", b"\t", b" ", b":", b"-", b"9999", b"\0", b"\xff", b"e9"]
)
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 30), SPLICES | st.binary(max_size=3)),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("seed", range(len(SEEDS)))
@given(edits=EDITS)
def test_mutated_files_give_values_or_one_message(seed, edits):
    content, options = SEEDS[seed]
    content = bytearray(content if isinstance(content, bytes) else content.encode())
    for where, length, splice in edits:
        start = int(where * len(content))
        content[start : start + length] = splice
    try:
        values = read(bytes(content), **options).values
    except InputError as error:
        message = str(error)
    else:
        assert values.index.is_monotonic_increasing
        assert values.notna().any(axis=None)
        assert not np.isinf(values).any(axis=None)
        return
    assert "a.csv" in message or "[series." in message


def messy_objects():
    """Series at several steps, with gaps, codes, a running total and a log of tips."""
    random = np.random.default_rng(1)

    def logged(every, values, lost=0.05):
        series = pd.Series(
            values, pd.date_range("2021-10-10", periods=len(values), freq=every, tz="UTC")
        )
        return series[random.random(len(series)) > lost]

    tips = utc("2021-10-10") + pd.to_timedelta(np.sort(random.integers(0, 1_500_000, 300)), "s")
    return {
        "flow": logged(
            "1h", np.where(random.random(600) < 0.02, 9999, random.gamma(2, 5, 600)), 0.2
        ),
        "level": logged("10min", random.random(3600)),
        "temperature": logged("1D", random.normal(10, 3, 25)),
        "rain1": logged("15min", random.poisson(0.2, 2400) * 0.2),
        "rain2": pd.Series(0.2, tips),
        "rain3": logged("30min", random.poisson(0.3, 1200).cumsum() % 40),
        "rain4": logged("3h", random.poisson(1, 200)),
    }


@settings(max_examples=15)
@given(minutes=st.integers(3 * 1440, 24 * 1440), step=st.sampled_from(["1h", "3h", "1d"]))
def test_no_value_depends_on_a_later_reading(minutes, step):
    data, until = messy_objects(), utc("2021-10-10") + pd.Timedelta(minutes=minutes)
    series = {name: {} for name in data} | {"rain": {"file": [], "mean_of": ["rain1", "rain2"]}}
    series |= {"rain3": {"cumulative": True}, "level": {"stamp": "start"}}
    study = study_of(series, step=step, timezone="Europe/Madrid")
    expected = read_records(study, data=data).values.loc[: until.tz_convert("Europe/Madrid")]
    spoilt = {name: values.where(values.index <= until, 1e9) for name, values in data.items()}
    pd.testing.assert_frame_equal(read_records(study, data=spoilt, until=until).values, expected)
    # Without `until`, too, the past stays as it was.
    whole = read_records(study, data={**spoilt, "rain2": data["rain2"][:until]}).values
    pd.testing.assert_frame_equal(whole.loc[expected.index], expected)


@pytest.mark.parametrize(
    "later",
    [
        "2021-03-01 04:00:00,1e9\n2021-03-01 04:00:00,7\n",
        "2021-03-01 04:00:00,broken\nnonsense,5\n2021-03-01 05:00:00,1,5\n",
        "2121-03-01 04:00:00,5\n",
        '2021-03-01 04:00:00,"5\n2021-03-01 05:00:00,6\n',
        "2021-03-01 04:00:00,\u00ff\0\0\0",
        "2021-03-01 0",
        "2021-03-0",
    ],
)
def test_garbage_after_until_changes_nothing(later):
    text = csv_of(flow=[1, 2, 3, 4])
    expected = read(text, until="2021-03-01 03:00")
    records = read(text + later, until="2021-03-01 03:00")
    pd.testing.assert_frame_equal(records.values, expected.values)
    assert records.notes == expected.notes


def test_a_gap_that_spans_until_is_not_filled_from_its_far_side():
    text = csv_of(flow=[1, 2, np.nan, np.nan, 500])
    assert_values(read(text, until="2021-03-01 03:00"), [1, 2, np.nan, np.nan])


def test_a_day_in_progress_is_not_known():
    assert_values(read(csv_of(every="1D", flow=[1, 2, 3]), until="2021-03-03 23:00"), [1, 2])
