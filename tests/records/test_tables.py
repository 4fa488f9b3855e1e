import datetime as dt
import gzip
import io
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from records.helpers import NAN, assert_values, csv_of, read, reasons, study_of, utc
from records.workbooks import workbook

from riverlens.errors import InputError
from riverlens.records import gathering, read_records
from riverlens.records.formats import sources
from riverlens.records.formats import workbook as workbooks
from riverlens.study.series import LayoutSettings

pytestmark = pytest.mark.usefixtures("folder")

CLEAN = "time,flow\n2021-03-13 23:00,1.5\n2021-03-14 00:00,1234.25\n2021-03-14 01:00,3\n"
FLOWS = [1.5, 1234.25, 3]


def assert_clean(records):
    assert_values(records, FLOWS)
    assert list(records.values.index) == list(
        pd.date_range(utc("2021-03-13 23:00"), periods=3, freq="h")
    )


def with_times(heading, *times):
    return f"{heading},flow\n" + "".join(
        f"{t},{flow}\n" for t, flow in zip(times, FLOWS, strict=True)
    )


LAYOUTS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "German thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "spaces and two headings": CLEAN.replace("time", "# date time").replace(",", " "),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Latin-1": ("Pegel Mühle\n" + CLEAN.replace("flow", "Flow (m³/s)")).encode("cp1252"),
    "titles": "River report,\nExported,2024-01-31\nArea,12.5\n\n" + CLEAN,
    "units and groups": "Site,Newstead\n" + CLEAN.replace("flow\n", "flow\n,m3/s\n"),
    "footer": CLEAN + ",\nTotal,1238.75\nSource: the agency\n",
    "notes between": CLEAN.replace("1.5\n", "1.5\n\n# logger swapped\ntime,flow\n"),
    "newest first": "time,flow\n" + "\n".join(CLEAN.splitlines()[:0:-1]),
    "capitals": CLEAN.replace("time,flow", " TIME , FLOW "),
    "no header": CLEAN.removeprefix("time,flow\n"),
    "full-width digits": CLEAN.replace("1.5", "\uff11.\uff15"),
    "a remark on two lines": CLEAN.replace("flow\n", "flow,note\n").replace("1.5", '1.5,"a\nb"'),
    "gzip": gzip.compress(CLEAN.encode()),
}
TIMES = [
    ("time", "13/03/2021 23:00", "13/03/2021 24:00", "14/03/2021 1:00"),
    ("time", "3/13/21 11:00 PM", "3/14/21 12:00 AM", "3/14/21 1:00 AM"),
    ("time", "13.03.2021 23.00", "14.03.2021 00.00", "14.03.2021 01.00"),
    ("time", "13 Mar 2021 23:00", "14 March 2021", "14-MAR-21 01:00:00"),
    ("time", "13. März 2021 23:00", "14 mars 2021 00:00", '"Sun, 14 Mar 2021 01:00:00 GMT"'),
    ("time", "13MAR2021:23:00:00", "13Mar2021 2400", "14Mar2021 0100"),
    ("time", "23:00:00 13/03/2021", "00:00:00 14/03/2021", "01:00:00 14/03/2021"),
    ("time", "2021-03-13T23:00:00Z", "2021-03-14T01:00+01:00", "2021-03-13 20:00:00.000-0500"),
    ("time", "2021031323", "2021031324", "2021031401"),
    ("time", "44268.95833", "44269", "44269.04167"),
    ("time", "1615676400", "1615680000", "1615683600"),
    ("time (GMT+01:00)", "2021/03/14 00:00", "2021/03/14 01:00", "2021/03/14 02:00"),
    ("Datum,Uhrzeit", "13.03.2021,23:00", "13.03.2021,24:00", "14.03.2021,01:00"),
    ("date,time", "13/03/2021,23:00", "14/03/2021,00:00", ",01:00"),
    ("time", "2021-03-13 23:00:02", "2021-03-13 23:59:59", "2021-03-14 01:00:01"),
    ("time,date", "23:00,2021-03-13", "00:00,2021-03-14", "01:00,2021-03-14"),
    ("date,hour", "2021-03-13,23", "2021-03-13,24", "2021-03-14,1"),
    ("date,time", "20210313,2300", "20210314,0", "20210314,100"),
    ("YYYY,MM,DD,hh,mm", "2021,3,13,23,0", "2021,3,14,0,0", "2021,3,14,1,0"),
    ("year,doy,hhmm", "2021,72,2300", "2021,72,2400", "2021,73,100"),
]


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_table_as_people_save_it_equals_the_clean_one(name):
    assert_clean(read(LAYOUTS[name]))


@pytest.mark.parametrize("spelling", TIMES, ids=[spelling[1] for spelling in TIMES])
def test_times_in_the_usual_spellings(spelling):
    assert_clean(read(with_times(*spelling)))


def test_time_format_reads_an_unusual_spelling():
    text = with_times("when", "21x072x23", "21x073x00", "21x073x01")
    assert_clean(read(text, time_format="%yx%jx%H"))


def test_a_named_encoding():
    text = CLEAN.replace("flow", "Расход").encode("cp1251")
    assert_clean(read(text, encoding="cp1251", column="Расход"))


def test_day_or_month_first_is_asked_and_the_answer_works():
    text = with_times("Date", "03/04/2021 01:00", "03/04/2021 02:00", "03/04/2021 03:00")
    with pytest.raises(InputError, match=r'a.csv, column "Date", row 2.*time_format = "%d/%m/%Y"'):
        read(text)
    assert read(time_format="%d/%m/%Y").values.index[0] == utc("2021-04-03 01:00")
    assert read(time_format="%m/%d/%Y %H:%M").values.index[0] == utc("2021-03-04 01:00")


def test_two_time_columns_are_asked_about():
    text = "from,to,flow\n" + "".join(
        f"2021-03-01 0{h}:00,2021-03-01 0{h + 1}:00,1\n" for h in range(3)
    )
    with pytest.raises(InputError, match=r'time_column = "from" \(or "to"\)'):
        read(text)
    for column in ("from", "to"):
        assert read(time_column=column).values.index[0] == utc("2021-03-01 01:00")


def test_points_beside_decimal_commas_are_asked_about():
    text = "time;flow;rain\n" + "".join(f"2021-03-01 0{h}:00;3.39{h};0,2\n" for h in range(3))
    with pytest.raises(InputError, match="decimals or thousands"):
        read(text)
    assert_values(read(decimal=","), [3390, 3391, 3392])


def test_dates_that_a_spreadsheet_half_swapped_are_refused():
    days = [dt.datetime(2022, 11, 9), dt.datetime(2022, 12, 9), "13/09/2022 00:00"]
    with pytest.raises(InputError, match=r"row 4.*swapped"):
        workbooks._table(
            [["time", "flow"], *([day, 1.0] for day in days)], "flow.xlsx", LayoutSettings()
        )


def test_decimals_or_thousands_are_asked_about():
    text = 'date,flow\n2021-03-01,950\n2021-03-02,"1,234"\n'
    with pytest.raises(InputError, match=r"row 3: 1,234 .* decimal ="):
        read(text)
    assert_values(read(decimal="."), [950, 1234])
    assert_values(read(decimal=","), [950, 1.234])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.5", "1,5"), "row 2: the cells do not line up"),
        (CLEAN.replace("03-14 00", "03-41 00"), 'row 3: "2021-03-41 00:00" is no time'),
        (CLEAN.replace("1.5", '"1.5'), "row 2: .* check quotes"),
        (CLEAN.replace("flow", "rain"), 'no column "flow"'),
        ("time,flow\n", "no rows with a time and a number"),
        ("", "no rows with a time and a number"),
        ("date flow rain\n2021-03-01 1 2\n2021-03-02   2\n2021-03-03 1 2\n", "row 3: the cells"),
        (
            "date,flow,rain\n2021-03-01,1,2\ndate,rain,flow\n2021-03-02,2,1\n",
            "row 3: a second header",
        ),
        ("date,flow,flow\n2021-03-01,1,2\n2021-03-02,1,2\n", "heads columns 2 and 3"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_words_among_numbers_are_masked_and_reported():
    records = read(csv_of(flow=[1, "Ice", "n/a", "approx 4", "inf", 6]))
    assert_values(records, [1, NAN, NAN, NAN, NAN, 6])
    assert '"Ice" in row 3' in reasons(records, "masked")


def test_similar_names_and_leading_zeros_stay_apart(folder):
    (folder / "a.csv").write_text(csv_of(rain10=[10, 0], rain1=[1, 0]))
    assert list(read_records(study_of({"rain1": {}, "rain10": {}})).values.iloc[0]) == [1, 10]
    long = "site,date,value\n" + "".join(
        f"{site},2021-03-0{day},{flow}\n"
        for day in (1, 2)
        for site, flow in (("01013500", 1), ("1013500", 2))
    )
    assert_values(read(long, station="01013500"), [1, 1])
    assert_values(read(station=1013500), [2, 2])
    with pytest.raises(InputError, match='station = "01013500"'):
        read()


def test_a_long_table_of_stations_and_parameters_gives_its_units():
    text = "station,parameter,date,value,unit\n" + "".join(
        f"{station},{parameter},2021-03-0{day},{value + day},{unit}\n"
        for day in (1, 2)
        for station, parameter, value, unit in (
            ("A", "Q", 10, "l/s"),
            ("A", "H", 0, "m"),
            ("B", "Q", 20, "l/s"),
        )
    )
    records = read(text, station="A", column="Q")
    assert_values(records, [11, 12])
    assert records.units == {"flow": "l/s"}
    assert_values(read(station={"station": "B", "parameter": "Q"}), [21, 22])


def test_a_missing_column_is_not_replaced_by_another_series(folder):
    (folder / "a.csv").write_text(csv_of(flow1=[1, 2]))
    with pytest.raises(InputError, match='no column "flow2"'):
        read_records(study_of({"flow1": {}, "flow2": {}}))


def test_workbooks():
    times = [dt.datetime(2021, 3, 13, 23) + dt.timedelta(hours=h) for h in range(3)]
    rows = [["Report"], [], ["Time", "Flow"], *map(list, zip(times, FLOWS, strict=True))]
    assert_clean(read(workbook(Notes=[["From the agency"]], Data=rows)))
    two = workbook(A=rows, B=rows)
    with pytest.raises(InputError, match='sheet = "A"'):
        read(two)
    assert_clean(read(sheet="b"))


def test_a_far_off_cell_is_refused_before_the_sheet_is_built():
    with pytest.raises(InputError, match="cells on a sheet"):
        read(workbook(last_cell="XFD1048576", A=[["time", "flow"]]))


def test_parquet_with_a_zoned_index():
    table = pd.read_csv(io.StringIO(CLEAN), index_col=0, parse_dates=True)
    assert_clean(read(table.tz_localize("UTC").tz_convert("Asia/Tokyo").to_parquet()))


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return packed.getvalue()


def test_zip_archives():
    assert_clean(read(zipped(readme="Hello", data=CLEAN)))
    with pytest.raises(InputError, match='member = "a"'):
        read(zipped(a="", b=CLEAN))
    assert_clean(read(member="b"))


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("LARGEST_FILE_BYTES", CLEAN * 20),
        ("LARGEST_UNPACKED_BYTES", zipped(a=CLEAN * 20)),
        ("LARGEST_UNPACKED_BYTES", gzip.compress(CLEAN.encode() * 20, mtime=0)),
    ],
    ids=["file", "zip", "gzip"],
)
def test_size_limits(monkeypatch, limit, content):
    monkeypatch.setattr(sources, limit, 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        read(content)


def test_a_file_of_several_series_is_parsed_once(folder, monkeypatch):
    (folder / "a.csv").write_text(csv_of(flow=[1, 2], rain=[0, 1]))
    calls, read_table = [], gathering.read_table
    monkeypatch.setattr(
        gathering, "read_table", lambda *given: calls.append(1) or read_table(*given)
    )
    read_records(study_of({"flow": {}, "rain": {}}))
    assert len(calls) == 1


def test_a_tidy_file_needs_no_heavy_library(folder):
    (folder / "a.csv").write_text(csv_of(flow=[1, 2], rain=[0, 1]))
    code = """
import sys
from riverlens.records import read_records
from riverlens.study import Study
units = {"flow": "m³/s", "rain": "mm/h"}
series = {name: {"file": "a.csv", "kind": name, "unit": unit} for name, unit in units.items()}
read_records(Study.from_dict({"target": {"series": "flow"}, "series": series}))
assert not {"pint", "xarray", "scipy", "netCDF4", "shapely", "python_calamine"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
