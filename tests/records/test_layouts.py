"""Tables that are refused by their structure, and the settings that say how to read them."""

import json
import re
import tomllib

import pytest
from records.helpers import CASES, NAN, assert_values, csv_of, read, reasons, study_of, utc
from records.workbooks import workbook

from riverlens.errors import InputError
from riverlens.records import read_records
from riverlens.records.drafting import draft_study
from riverlens.records.formats import published
from riverlens.study import Study

pytestmark = pytest.mark.usefixtures("folder")
CLEAN = "time,flow\n2021-03-01 01:00,1.5\n2021-03-01 02:00,2.5\n2021-03-01 03:00,4\n"
FLOWS = [1.5, 2.5, 4]


def drafted(case):
    """The series that `init` drafts for a case's file, and their records."""
    tables = tomllib.loads(draft_study(list((CASES / case).iterdir()), CASES))
    return tables, read_records(Study.from_dict(tables, CASES))


def advised(text, key, **settings):
    """The records once the line that the refusal gives is added, which must be of this key."""
    with pytest.raises(InputError, match=f"Add {key} = ") as refusal:
        read(text, **settings)
    line = re.search(r"Add (.*?)(?: \(or .*\))? to \[", str(refusal.value))[1]
    return read(text, **settings, **tomllib.loads(line))


# A case, the instant of its first reading, and each drafted series' kind, unit and values.
DRAFTS = {
    "buddhist-year": ("2022-08-14 06:00", [("flow", "m3/s", [110, 112.5, 118, 121])]),
    "conagua-double-tab": (
        "2020-07-02",
        [
            ("rain", "mm", [0, 42.5, 11, 0]),
            ("temperature", "°C", [29.5, 24, 25.5, 28]),
            ("temperature", "°C", [14, 15.5, 15, 13.5]),
        ],
    ),
    "draft-step-after-question": ("2024-03-02", [("level", "m", [1.1, 1.35, 1.22])]),
    "dws-fixed-width": ("2024-01-02", [("flow", "m3/s", [6.21, 5.87, NAN, 5.33])]),
    "hash-separated": (
        "2024-03-15 00:59",
        [("level", "m", [410.2, 410.21, 410.23]), ("flow", "m3/s", [180, 186, 193])],
    ),
    "hilltop-xml": (
        "2024-05-24 17:00",
        [("level", "mm", [410, 415, 431]), ("flow", "m3/s", [0.61, 0.64, 0.72])],
    ),
    "hml-bulletin": (
        "2024-03-01 16:00",
        [("level", "ft", [2.1, 2.14]), ("flow", "kcfs", [1.02, 1.06])],
    ),
    "ideam-constant-columns": ("2020-04-02", [("rain", "mm", [0, 31, 7])]),
    "influx-long-table": ("2024-06-01", [("flow", "l/s", [21, 22, 24])]),
    "nve-midday-means": ("2024-02-01 23:00", [("flow", "m3/s", [3.1, 8.4, 5.2])]),
}


@pytest.mark.parametrize("case", DRAFTS)
def test_init_drafts_the_series_and_nothing_else(case):
    (tables, records), (first, expected) = drafted(case), DRAFTS[case]
    assert records.values.index[0] == utc(first)
    for (name, series), (kind, unit, values) in zip(
        tables["series"].items(), expected, strict=True
    ):
        assert (series["kind"], records.units[name]) == (kind, unit)
        assert_values(records, values, name)


def test_init_finds_the_step_behind_an_open_question(folder):
    (folder / "a.csv").write_text("date,level\n01/03/2024,1.1\n02/03/2024,1.3\n03/03/2024,1.2\n")
    text = draft_study([folder / "a.csv"], folder)
    assert re.search(r"# TO DO: .* Add time_format", text)
    assert tomllib.loads(text)["target"]["leads"] == ["24h", "48h", "3d"]


def test_a_constant_is_not_drafted_though_no_kind_is_known(folder):
    (folder / "a.csv").write_text(csv_of(height=[120] * 3, x=FLOWS))
    assert list(tomllib.loads(draft_study([folder / "a.csv"], folder))["series"]) == ["x"]


def test_init_tells_of_a_column_whose_numbers_are_all_marked(folder, caplog):
    (folder / "a.csv").write_text(csv_of(flow=FLOWS, rain=["0 mm", "2 mm", "1 mm"]))
    draft_study([folder / "a.csv"], folder)
    assert re.search('column "rain" .* marks', caplog.text)


def test_init_tells_of_the_series_that_it_leaves_out(folder, caplog):
    (folder / "a.csv").write_text(csv_of(**{f"flow_{n}": FLOWS for n in range(41)}))
    draft_study([folder / "a.csv"], folder)
    assert "after its first 40" in caplog.text


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("separator", CLEAN.replace(",", "~")),
        ("separator", CLEAN.replace(",", "¦")),
        ("separator", CLEAN.replace(",", "@@")),
        ("quoted_rows", re.sub(r"(.+),(.+)", r'"\1,""\2"""', CLEAN)),
        ("names", CLEAN.replace("time,", "time,,")),
        ("names", CLEAN.replace("\n", ",\n").replace("time,flow,", "time,,flow")),
        ("widths", CLEAN.replace("time,flow", "at what time        flow").replace(",", "     ")),
        ("year_offset", CLEAN.replace("2021", "2564")),
    ],
)
def test_the_key_that_a_refusal_names_mends_it(key, text):
    records = advised(text, key)
    assert_values(records, FLOWS)
    assert records.values.index[0] == utc("2021-03-01 01:00")


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("date,level\n2021-02-28 00:00,9\n" + CLEAN, {"header_row": 3}),
        (CLEAN.replace("flow\n", "flow\n2021-02-01 00:00,0\n"), {"header_row": 1, "first_row": 3}),
        ("a,b\n" + CLEAN.partition("\n")[2], {"header_row": 0, "column": 2}),
        ("\n" * 1200 + CLEAN, {"header_row": 1201}),
        (CLEAN.replace("1.5", "1.5*").replace("2.5", "E 2.5"), {"marks": ["*", "E"]}),
        (CLEAN.replace(",", ""), {"widths": [16, 3], "names": ["time", "flow"]}),
        (CLEAN.replace(",", "\t"), {"separator": r"\t"}),
        (CLEAN.replace("2021", "110"), {"year_offset": 1911}),
        (CLEAN.replace("flow", "flow,remark"), {}),
    ],
    ids=range(9),
)
def test_a_layout_that_the_study_gives(text, settings):
    records = read(text, **settings)
    assert_values(records, FLOWS)
    assert records.values.index[0] == utc("2021-03-01 01:00")


def test_the_rows_of_a_workbook_are_given_likewise():
    rows = [["2021-02-01 00:00", 7], *(line.split(",") for line in CLEAN.splitlines())]
    assert_values(read(workbook(A=rows), header_row=2), FLOWS)


def test_a_leap_day_of_another_era():
    text = "date,flow\n28/02/2567,1.5\n29/02/2567,2.5\n01/03/2567,4\n"
    assert_values(read(text, year_offset=-543), FLOWS)
    with pytest.raises(InputError, match="no years in full"):
        read(text.replace("2567", "67"), year_offset=-543)


def test_marked_numbers_that_are_masked_name_the_key():
    assert "marks" in reasons(read(CLEAN.replace("2.5", "2.5*")), "masked")


def test_rows_that_lack_a_heading_in_the_middle_are_refused():
    text = CLEAN.replace("time,flow", "date,time,flow,level").replace("\n2", ",9\n2")
    with pytest.raises(InputError, match=r"fewer cells .* names = \[\.\.\.\]"):
        read(text.replace("level,9", "level"))


@pytest.mark.parametrize(
    ("heading", "ids"),
    [
        ("loc", ["north"] * 3 + ["south"] * 3),
        ("idema", ["7001"] * 3 + ["7002"] * 3),
        ("x", ["AB123", "AB456"] * 3),
        ("", ["405200"] * 3 + ["405201"] * 3),
    ],
)
def test_ids_that_change_are_refused_until_chosen_or_joined(heading, ids):
    text = csv_of(**{heading: ids, "flow": range(6)})
    own = advised(text, "station").values.flow.dropna()
    assert own.tolist() == [n for n, one in enumerate(ids) if one == ids[0]]
    assert_values(read(text, station={heading or "2": sorted(set(ids))}), range(6))


def test_a_slow_measurement_is_no_id():
    columns = {"pressure": [1013] * 3 + [1014] * 3, "storage": [52000, 52100] + [52000] * 4}
    assert_values(read(csv_of(flow=range(6), **columns)), range(6))


def test_records_whose_values_are_a_list():
    file = CASES / "campbell-json/table.json"
    with pytest.raises(InputError, match='Add records = "data" and fields = '):
        read(None, "level", file=file)
    fields = {"time": "time", "level (m)": "vals/1"}
    records = read(None, "level", file=file, records="data", fields=fields)
    assert_values(records, [0.41, 0.44, 0.52])
    assert (records.units["level"], records.values.index[0]) == ("m", utc("2024-01-23 11:00"))


ROWS = [line.split(",") for line in CLEAN.splitlines()[1:]]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (json.dumps([[9, flow, time] for time, flow in ROWS]), {"fields": {"time": 3, "flow": 2}}),
        (
            json.dumps({"a": {"b": [{"at": {"utc": t}, "v": [{"q": q}]} for t, q in ROWS]}}),
            {"records": "a/b", "fields": {"time": "at/utc", "flow": "v/1/q"}},
        ),
        (
            "<a>" + "".join(f'<r><c>{t}</c><c u="1">{q}</c></r>' for t, q in ROWS) + "</a>",
            {"records": "r", "fields": {"time": "c/1", "flow": "c/2"}},
        ),
    ],
    ids=range(3),
)
def test_paths_in_a_document(text, settings):
    assert_values(read(text, **settings), FLOWS)


def test_lists_of_one_name_under_two_parents_are_not_joined():
    def part(hour):
        return {"datum": [{"valid": f"2021-03-01 0{hour + n}:00", "flow": n} for n in range(hour)]}

    records = advised(json.dumps({"forecast": part(2), "observed": part(4)}), "records")
    assert_values(records, range(4))


def test_daily_means_about_noon_are_asked_about():
    text = csv_of("2021-03-01 12:00", "1D", **{"mean flow": FLOWS})
    assert advised(text, "stamp").values.index[0] == utc("2021-03-02")


def test_a_heading_gives_the_order_of_dates():
    records = read("Date (MM/DD/YYYY),flow\n01/02/2024,1\n01/03/2024,2\n")
    assert records.clock.words(records.values.index[0]) == "2024-01-02"


@pytest.mark.parametrize(("cells", "depth"), [(("    0", "  254"), 25.4), (("0.0", "25.4"), 25.4)])
def test_ghcn_has_tenths_unless_it_has_decimals(cells, depth):
    rows = (f'"US1","2021-01-0{n}","{cell}",",,7,0700"\n' for n, cell in enumerate(cells, 1))
    text = '"STATION","DATE","PRCP","PRCP_ATTRIBUTES"\n' + "".join(rows)
    assert_values(read(text, "rain"), [0, depth])


def test_hidroweb_has_levels_in_centimetres():
    assert read(None, "level", file=CASES / "hidroweb-cota/c.csv").units == {"level": "cm"}


def test_power_stamps_an_hour_at_its_start():
    rain = read(None, "rain", file=CASES / "power-hourly-stamp/power.csv").values.rain
    assert rain[rain > 0].to_dict() == {utc("2024-07-01 13:00"): 6}


def test_a_flag_counts_beside_another():
    records = read(file=CASES / "usgs-two-qualifiers/items.json")
    assert [note.count for note in records.notes if note.action == "suspect"] == [3]


def test_every_publisher_has_a_source_and_only_keys_that_are_read():
    keys = {"source", "text", "format", "headings", "lacks", "cells", "layout", "columns", "codes"}
    keys |= {"checked"}
    keys |= {"conventions", *published._COLUMN_LISTS, *published._TABLE_FACTS}
    for entry in published.PUBLISHERS["publisher"]:
        assert {"source", "checked"} < set(entry) <= keys
        assert {"text", "headings"} & set(entry)


HOURS = [f"2021-03-01 0{hour}:00" for hour in (1, 2, 3)]


def test_a_list_of_two_numbers_is_no_decimal_comma():
    rows = "".join(f'<row t="{time}"><c>9</c><c>{n}</c></row>' for n, time in enumerate(HOURS))
    with pytest.raises(InputError, match="fields = "):
        read(f"<table>{rows}</table>")
    assert_values(read(records="row", fields={"time": "t", "flow": "c/2"}), [0, 1, 2])


def test_the_second_of_several_unnamed_cells_is_not_taken_for_the_value():
    rows = [[time, 9, flow] for time, flow in zip(HOURS, FLOWS, strict=True)]
    with pytest.raises(InputError, match="Set column"):
        read(json.dumps({"rows": rows}))
    assert_values(read(column=3), FLOWS)


@pytest.mark.parametrize("records", [FLOWS, [{"level": 9, "flow": flow} for flow in FLOWS]])
def test_json_with_times_for_keys(records):
    assert_values(read(json.dumps(dict(zip(HOURS, records, strict=True)))), FLOWS)


def test_a_whole_row_of_totals_does_not_hide_short_rows():
    with pytest.raises(InputError, match="names = "):
        read(CLEAN.replace("time,flow", "time,flow,level") + "Mean,2.7,1\n")


@pytest.mark.parametrize(
    ("heading", "ids"),
    [
        ("id", [11] * 4 + [12] * 4),
        ("river", ["Avon"] * 6 + ["Tay"] * 2),
        ("logger", ["X100"] * 3 + ["X200"] * 3 + ["X100"] * 3),
    ],
)
def test_an_id_that_is_short_or_new_or_back(heading, ids):
    with pytest.raises(InputError, match=f'station = {{ "{heading}"'):
        read(csv_of(flow=range(len(ids)), **{heading: ids}))


def test_marks_on_grouped_numbers():
    text = csv_of(flow=["1 200.5*", "1 201.5", "900*"])
    assert_values(read(text, marks="*"), [1200.5, 1201.5, 900])


@pytest.mark.parametrize("cells", [[0.5, 0.7, 0.9], ["0.5*", "0.7*", "0.9*"]])
def test_init_names_a_column_of_readings_that_it_leaves_out(folder, caplog, cells):
    (file := folder / "b.csv").write_text(csv_of(value=FLOWS, Zulauf=cells))
    draft_study([file], folder)
    assert 'column "Zulauf"' in caplog.text


@pytest.mark.parametrize("title", ["Station: {}", "Site no,{}"])
def test_a_second_header_may_not_name_another_station(title):
    first, second = csv_of(flow=[1, 2, 3]), csv_of("2021-03-01 03:00", flow=[4, 5, 6])
    pages = f"{title.format('A')}\n{first}\n{title}\n{second}"
    assert_values(read(pages.format("A")), [1, 2, 3, 4, 5, 6])
    with pytest.raises(InputError, match="row 7 begins the readings of another station"):
        read(pages.format("B"))


SHORT_ROW = "time,rain,flow\n" + "".join(
    f"2021-03-01 0{hour}:00,{cells}\n" for hour, cells in enumerate(["0,5", "0,6", "70", "0,8"])
)


def test_a_row_that_lacks_a_cell_is_refused_and_a_forecast_leaves_it_out():
    with pytest.raises(InputError, match="row 4: the cells do not line up"):
        read(SHORT_ROW, "rain")
    live = read_records(study_of({"rain": {}}), live=True)
    assert_values(live, [0, 0, NAN, 0])
    assert "row 4 has cells that do not line up" in live.file_faults[0]
    assert_values(read(SHORT_ROW, "rain", names=["time", "rain", "flow"]), [0, 0, 70, 0])


def test_a_row_may_lack_its_flag_or_all_its_readings():
    assert_values(read(SHORT_ROW.replace("rain,flow", "flow,remark")), [0, 0, 70, 0])
    assert_values(read(SHORT_ROW.replace(",70", ""), "rain"), [0, 0, NAN, 0])


def test_four_digit_ids_under_an_unknown_heading_do_not_pass_for_one_station():
    with pytest.raises(InputError, match='has rows of "2135", "2473"'):
        read(csv_of(kod=[2135] * 3 + [2473] * 3, flow=range(6)))
    near = read(csv_of(kod=[4711] * 3 + [4712] * 3, flow=range(6)))
    assert "If these are stations" in reasons(near, "suspect")
    assert not read(csv_of(wy=[2020] * 3 + [2021] * 3, flow=range(6))).notes


def test_a_number_stuck_to_a_unit_is_asked_about():
    content = csv_of(rain_mm10=[0, 12, 0, 3])
    with pytest.raises(InputError, match='is in "mm10", which is not understood'):
        read(content, "rain")
    assert_values(read(content, "rain", unit="0.1 mm"), [0, 1.2, 0, 0.3])
