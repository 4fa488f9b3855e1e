import numpy as np
import pandas as pd
import pytest
from records.helpers import NAN, assert_values, csv_of, read, reasons, study_of, utc

from riverlens.clock import HOUR, MINUTE
from riverlens.errors import InputError
from riverlens.records import read_records

pytestmark = pytest.mark.usefixtures("folder")


def autumn_night(every="30min"):
    instants = pd.date_range(utc("2021-10-30 22:00"), utc("2021-10-31 04:00"), freq=every)
    return instants, instants.tz_convert("Europe/Madrid")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("every", ["30min", "1h"])
@pytest.mark.parametrize("offset", ["", "%z"])
def test_the_autumn_hour_twice(order, every, offset):
    instants, local = autumn_night(every)
    rows = [f"{time:%Y-%m-%d %H:%M{offset}},{n}\n" for n, time in enumerate(local)]
    records = read("time,flow\n" + "".join(rows[::order]), zone="Europe/Madrid")
    assert_values(records, range(len(instants)))
    assert (records.values.index == instants).all()


def test_the_autumn_hour_without_a_zone_suggests_one():
    rows = [f"{time:%Y-%m-%d %H:%M},{n}\n" for n, time in enumerate(autumn_night("1h")[1])]
    with pytest.raises(InputError, match=r"row 4 has 2 and .* row 5 has 3 .* timezone ="):
        read("time,flow\n" + "".join(rows))


def test_a_time_that_the_clocks_skip_suggests_a_fixed_offset():
    with pytest.raises(InputError, match=r'row 4: .*timezone = "UTC\+01:00"'):
        read(csv_of("2021-03-28", flow=[1, 2, 3, 4]), zone="Europe/Madrid")
    assert len(read(zone="Europe/Madrid", timezone="UTC+01:00").values) == 4


def test_rain_in_utc_with_flow_in_local_time(folder):
    (folder / "a.csv").write_text(csv_of("2021-03-01 10:00", flow=[1, 2, 3]))
    (folder / "b.csv").write_text(csv_of("2021-03-01 00:00", rain=[0, 5, 0]))
    series = {"flow": {}, "rain": {"file": "b.csv", "timezone": "UTC"}}
    values = read_records(study_of(series, timezone="+10:00")).values
    assert values.to_numpy().tolist() == [[1, 0], [2, 5], [3, 0]]


def test_one_stray_stamp_does_not_change_the_step():
    text = csv_of(every="15min", flow=[1, 2, 3, 4, 5, 6]) + "2021-03-01 00:07:00,9\n"
    records = read(text)
    assert records.clock.step == 15 * MINUTE
    assert_values(records, [1, 2, 3, 4, 5, 6])


def test_two_rows_give_a_step_and_one_row_a_message():
    assert read(csv_of(flow=[1, 2])).clock.step == HOUR
    with pytest.raises(InputError, match='Add step = "1h"'):
        read(csv_of("2021-03-01 05:00", flow=[1]))


def test_three_rows_deleted_equal_three_empty_rows():
    text = csv_of(flow=[1, 2, 3, NAN, NAN, NAN, 7, 8])
    deleted = "".join(line for line in text.splitlines(True) if not line.endswith(",\n"))
    pd.testing.assert_frame_equal(read(text).values, read(deleted).values)
    assert_values(read(), [1, 2, 3, NAN, NAN, NAN, 7, 8])


def test_stamps_at_the_start_move_to_the_end():
    assert read(csv_of(flow=[1, 2, 3]), stamp="start").values.index[0] == utc("2021-03-01 01:00")


def test_stamps_on_the_half_hour_keep_their_times():
    assert read(csv_of("2021-03-01 00:30", flow=[1, 2])).values.index[0] == utc("2021-03-01 00:30")


@pytest.mark.parametrize(
    ("settings", "known_at", "label"),
    [
        ({}, "2021-03-02", "2021-03-01"),
        ({"stamp": "end"}, "2021-03-02", "2021-03-01"),
        ({"day_start": "9h"}, "2021-03-02 09:00", "2021-03-01"),
        ({"day_start": "9h", "stamp": "end"}, "2021-03-01 09:00", "2021-02-28"),
        ({"timezone": "+10:00"}, "2021-03-01 14:00", "2021-03-01"),
    ],
)
def test_a_date_is_known_at_the_end_of_its_day(settings, known_at, label):
    records = read(csv_of(every="1D", flow=[1, 2, 3]), **settings)
    assert records.clock.dated
    assert records.values.index[0] == utc(known_at)
    assert records.clock.words(records.values.index[0]) == label


def test_daily_readings_at_nine_cross_a_change_of_clocks():
    records = read(csv_of("2021-03-26 09:00", "1D", flow=[1, 2, 3, 4]), zone="Europe/London")
    assert_values(records, [1, 2, 3, 4])


def test_finer_readings_make_days():
    records = read(csv_of("2021-03-01 01:00", flow=np.arange(48.0)), step="1d")
    assert_values(records, [11.5, 35.5])
    assert records.clock.words(records.values.index[0]) == "2021-03-01"
    assert_values(read(step="1d", aggregate="max"), [23, 47])


def test_a_step_still_in_progress_is_left_out():
    assert_values(
        read(csv_of("2021-03-01 00:15", "15min", flow=[1, 2, 3, 4, 5, 6]), step="1h"), [2.5]
    )


def test_a_coarser_input_stands_until_its_next_reading_is_due(folder):
    (folder / "a.csv").write_text(
        csv_of(flow=range(11), temperature=[4, NAN, 5, NAN, 6, NAN, 7, NAN, NAN, NAN, 9])
    )
    records = read_records(study_of({"flow": {}, "temperature": {}}))
    assert_values(records, [4, 4, 5, 5, 6, 6, 7, 7, NAN, NAN, 9], "temperature")


def test_a_step_finer_than_the_target_is_refused():
    with pytest.raises(InputError, match='Set step = "1h"'):
        read(csv_of(flow=[1, 2, 3]), step="15min")


def test_duplicates():
    text = csv_of(flow=[1, 2, 3])
    assert_values(read(text + "2021-03-01 02:00,3\n"), [1, 2, 3])
    with pytest.raises(InputError, match=r"row 4 has 3 and a?.*row 5 has 4 .*duplicates ="):
        read(text + "2021-03-01 02:00:00,4\n")
    assert_values(read(duplicates="last"), [1, 2, 4])


@pytest.mark.parametrize("year", ["2121", "1921", "0202", "9021"])
def test_a_mistyped_year_is_refused(year):
    text = csv_of(every="1min", flow=range(9)).replace("2021-03-01 00:04", f"{year}-03-01 00:04")
    with pytest.raises(InputError, match="row 6"):
        read(text)


def test_a_clock_of_centuries_of_minutes_is_refused():
    text = csv_of(every="1min", flow=range(9)) + csv_of("2121-01-01", "1min", flow=range(9))
    with pytest.raises(InputError, match="the limit is 10,000,000"):
        read(text)


def test_files_join_in_time_and_in_one_unit(folder):
    (folder / "q1.csv").write_text(csv_of(**{"flow (m3/s)": [1, 2, 3]}))
    (folder / "q2.csv").write_text(csv_of("2021-03-01 02:00", **{"flow (l/s)": [3000, 4000]}))
    assert_values(read(file="q*.csv"), [1, 2, 3, 4])
    with pytest.raises(InputError, match=r'Did you mean "q\d.csv"'):
        read(file="q3.csv")


def test_a_predecessor_fills_in_and_stations_are_averaged(folder):
    columns = {"flow": [NAN, NAN, 3, 4], "flow0": [1000, 2000, NAN, NAN]}
    (folder / "a.csv").write_text(csv_of(**columns, rain1=[1, NAN, NAN, 0], rain2=[3, 5, NAN, 0]))
    series = {
        "flow": {"unit": "m3/s", "fallback": "flow0"},
        "flow0": {"unit": "l/s", "role": "probe"},
        "rain": {"file": [], "mean_of": ["rain1", "rain2"]},
        "rain1": {},
        "rain2": {},
    }
    records = read_records(study_of(series))
    assert_values(records, [1, 2, 3, 4])
    assert_values(records, [2, 5, NAN, 0], "rain")
    assert "filled from flow0" in reasons(records, "info")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"fallback": "flow"}, "circle"),
        ({"latency": "1h"}, 'Add latency = "1h"'),
        ({"kind": "level"}, "is level"),
    ],
)
def test_unsound_fallbacks_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        read_records(study_of({"flow": {"fallback": "flow0"}, "flow0": other}))


def test_an_input_that_never_overlaps_names_both_periods(folder):
    (folder / "a.csv").write_text(csv_of(flow=[1, 2]))
    (folder / "b.csv").write_text(csv_of("2020-01-01", rain=[0, 1]))
    with pytest.raises(InputError, match=r"2020-01-01 01:00, and .* from 2021-03-01 00:00"):
        read_records(study_of({"flow": {}, "rain": {"file": "b.csv"}}))


def test_a_folder_of_newer_files(folder):
    (folder / "a.csv").write_text(csv_of(flow=[1, 2]))
    (folder / "b.csv").write_text(csv_of(rain=[0, 1]))
    (newer := folder / "new [1]").mkdir()
    study = study_of({"flow": {}, "rain": {"file": "b.csv"}})
    with pytest.raises(InputError, match=r"a\.csv, b\.csv"):
        read_records(study, folder=newer)
    (newer / "a.csv").write_text(csv_of(flow=[1, 2, 3]))
    records = read_records(study, folder=newer)
    assert_values(records, [1, 2, 3])
    assert_values(records, [0, 1, NAN], "rain")


def test_pandas_objects_equal_files(folder):
    (folder / "a.csv").write_text(csv_of(every="1D", flow=[1, -999, 3], rain=[0, 1, 0]))
    study, frame = study_of({"flow": {}, "rain": {}}, timezone="+10:00"), pd.read_csv("a.csv")
    indexed = frame.set_index(pd.to_datetime(frame["time"]))
    expected = read_records(study)
    for data in (
        frame,
        indexed,
        {"flow": indexed["flow"].astype("Int64")},
        frame.set_index("time"),
    ):
        pd.testing.assert_frame_equal(read_records(study, data=data).values, expected.values)
    assert list(frame["flow"]) == [1, -999, 3]
    with pytest.raises(InputError, match='Did you mean "flow"'):
        read_records(study, data={"flw": indexed["flow"]})
    with pytest.raises(InputError, match="times as its index"):
        read_records(study, data={"flow": frame["flow"]})
