"""The right rows, clock and station: dated notes, wide tables, JSON, XML and ZRXP."""

import calendar
import json
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from records.helpers import NAN, assert_values, read, reasons, utc

from riverlens.errors import InputError

pytestmark = pytest.mark.usefixtures("folder")
DAYS = pd.date_range("2020-01-01", "2020-12-31")
FLOW = pd.Series(np.arange(len(DAYS)) + 0.5, DAYS)
HOURS = [f"2021-07-01T{hour:02}:00:00Z" for hour in range(3)]


def rows(pattern, count=12):
    return "".join(pattern.format(day=day, n=n) + "\n" for n, day in enumerate(DAYS[:count]))


def following_the_advice(text, **settings):
    """The records once the line that the refusal gives is added."""
    with pytest.raises(InputError) as refusal:
        read(text, **settings)
    assert "duplicates" not in str(refusal.value)
    line = re.search(r"Add (.*?)(?: \(.*\))? to \[", str(refusal.value))[1]
    return read(text, **settings, **tomllib.loads(line))


@pytest.mark.parametrize(
    "above",
    [
        "Gauge zero\nvalid from;height\n01.01.2018;402,1\n01.01.2019;401,1\n\nDate;Flow\n",
        "Historique\nDate;Zéro\n01.06.2019;402,1\n\nDate;Débit\n",
        "Period from;Height\n01.01.1990;402,1\n\nObserved on;Flow\n",
        "Nullpunkt:\n01.01.2019;402,1\nWerte:\n",
        "Ratings\nfrom;a;b\n01.01.2019;1,5;2,5\n01.06.2019;1,6;2,5\n[Data]\n",
    ],
)
def test_dated_rows_in_a_header_are_no_readings(above):
    assert_values(read(above + rows("{day:%d.%m.%Y};{n},5")), FLOW[:12])


@pytest.mark.parametrize("note", ["Sensor replaced:", "date,flow", "Moved,see log"])
def test_readings_before_a_note_are_kept(note):
    lines = rows("{day:%Y-%m-%d},{n}.5").splitlines()
    assert_values(read("\n".join(["date,flow", *lines[:2], note, *lines[2:], ""])), FLOW[:12])


@pytest.mark.parametrize(
    ("headings", "pattern"),
    [
        ("exported,obs,flow", "2022-01-01 10:00,{day:%Y-%m-%d},{n}.5"),
        ("last_modified,obs,flow", "2022-01-{day:%d} 10:00,{day:%Y-%m-%d},{n}.5"),
        ("Date,Messung,flow", "2022-01-01,{day:%Y-%m-%d},{n}.5"),
        ("id,JJJJMMTT,flow", "20200101,{day:%Y%m%d},{n}.5"),
        ("no,giorno_oss,flow", "7,{day:%Y%m%d},{n}.5"),
    ],
)
def test_the_clock_is_the_column_of_observations(headings, pattern):
    records = read(f"{headings}\n{rows(pattern)}")
    assert_values(records, FLOW[:12])
    assert records.clock.words(records.values.index[0]) == "2020-01-01"


@pytest.mark.parametrize("heading", ["Pegelname", "idema", "cod_estacion", ""])
@pytest.mark.parametrize("ids", [("A", "B"), ("7001", "7002")])
def test_a_second_station_is_named(heading, ids):
    body = rows(f"{{day:%Y-%m-%d}},{ids[0]},{{n}}.5\n{{day:%Y-%m-%d}},{ids[1]},9{{n}}")
    text = f"date,{heading},flow\n{body}"
    assert_values(following_the_advice(text), FLOW[:12])
    assert read(text, station=ids[1]).values["flow"].iloc[0] == 90


def test_hours_in_a_column_of_their_own_are_named():
    body = "".join(f"2021-07-0{d},{h},{d * 24 + h}\n" for d in (1, 2) for h in range(24))
    assert_values(following_the_advice("date,godzina,flow\n" + body), range(24, 72))


def test_two_stations_in_blocks_or_files(folder):
    one, other = ("date,flow\n" + rows(f"{{day:%Y-%m-%d}},{n}{{n}}") for n in (1, 2))
    (folder / "b.csv").write_text(other)
    for text, file in ((f"A\n{one}\nB\n{other}", "a.csv"), (one, "*.csv")):
        with pytest.raises(InputError, match="two stations") as refusal:
            read(text, file=file)
        assert "duplicates" not in str(refusal.value)


def test_water_years():
    days = pd.date_range("2019-10-01", "2021-09-30")
    body = (f"{d.year + (d.month > 9)},{d.month},{d.day},{n}\n" for n, d in enumerate(days))
    records = following_the_advice("year,month,day,flow\n" + "".join(body))
    assert_values(records, range(len(days)))
    assert records.clock.words(records.values.index[0]) == "2019-10-01"


def test_polish_novembers():
    line = '"1","A","R","2022","01","{day:%d}",70,{n}.5,99.9,"11"'
    records = read(rows(line))
    assert records.clock.words(records.values.index[0]) == "2021-11-01"
    assert records.units == {"flow": "m3/s"}


def by_month(first, label, mark=",", gap="", flags=False):
    names = [label.format(day) + f"{mark}Flag{day}" * flags for day in range(1, 32)]
    lines = [mark.join([first[0], *names, "Total"])]
    for month, flow in FLOW.groupby(DAYS.month):
        cells = [*map(str, flow), *[gap] * (31 - len(flow))]
        cells = [cell + f"{mark}ok" * flags for cell in cells]
        lines.append(mark.join([first[1].format(DAYS[0].replace(month=month)), *cells, "9"]))
    return "\n".join(lines) + "\n"


def by_day(label):
    grid = FLOW.groupby([DAYS.day, DAYS.month]).first().unstack()
    return grid.rename(columns=label).rename_axis("Day")


@pytest.mark.parametrize(
    "text",
    [
        by_month(("Year,Month", "{0:%Y,%m}"), "{}"),
        by_month(("Jahr;Monat", "{0:%Y;%m}"), "Tag {}", ";", "-999"),
        by_month(("Ano\tMes", "{0:%Y\t%b}"), "D{:02}", "\t"),
        by_month(("Data", "{0:%d/%m/%Y}"), "Vazao{:02}", ";"),
        by_month(("month", "{0:%Y-%m}"), "FLOW{}", flags=True),
        by_month(("YYYYMM", "{0:%Y%m}"), "{}", " ", "-9999"),
        "Flows of 2020\n" + by_day(lambda month: calendar.month_abbr[month]).to_csv(),
        by_day(lambda month: calendar.month_name[month]).assign(Year=2020).to_csv(),
    ],
    ids=range(8),
)
def test_a_column_for_each_day_or_month(text):
    records = read(text)
    assert_values(records, FLOW)
    assert records.clock.words(records.values.index[0]) == "2020-01-01"


@pytest.mark.parametrize(
    ("labels", "first"),
    [
        ([f"{hour}" for hour in range(1, 25)], "01:00"),
        ([f"H{hour:02}" for hour in range(24)], "00:00"),
        ([f"{hour} Uhr" for hour in range(1, 25)], "01:00"),
        ([f"{hour % 24:02}:00" for hour in range(1, 25)], "01:00"),
        ([f"{hour}-{hour + 1}" for hour in range(24)], "01:00"),
        ([f"{hour % 12 or 12} {'AP'[hour // 12]}M" for hour in range(24)], "00:00"),
        ([f"{hour:02}00" for hour in range(0, 24, 2)], "00:00"),
        ([f"{hour:02}:00" for hour in range(0, 24, 6)], "00:00"),
        ([f"{hour // 2:02}:{hour % 2 * 30:02}" for hour in range(48)], "00:00"),
    ],
    ids=range(9),
)
def test_a_column_for_each_hour(labels, first):
    flows = np.arange(3 * len(labels)) + 0.5
    text = pd.DataFrame(flows.reshape(3, -1), DAYS[:3].rename("Date"), labels).to_csv(sep=";")
    records = read(text)
    assert_values(records, flows)
    assert records.values.index[0] == utc(f"2020-01-01 {first}")


def test_a_column_for_each_date():
    text = pd.DataFrame({"A": FLOW[:20], "B": FLOW[:20] + 1}).rename_axis(columns="station").T
    assert_values(following_the_advice(text.to_csv()), FLOW[:20])


def test_days_without_headings_are_named():
    with pytest.raises(InputError, match="column for each day or hour"):
        read(by_month(("", "{0:%Y,%m}"), "{}", gap="-999").partition("\n")[2])


@pytest.mark.parametrize(("label", "count"), [("rain_{}", 24), ("m{}", 31), ("{}", 24)])
def test_numbered_gauges_are_no_hours_or_days(label, count):
    gauges = {label.format(n): FLOW[:40] + n for n in range(1, count + 1)}
    text = pd.DataFrame(gauges).rename_axis("date").to_csv()
    assert_values(read(text, column=label.format(2)), FLOW[:40] + 2)


def records_of(**fields):
    return [{"time": time, "value": n + 1.125, **fields} for n, time in enumerate(HOURS)]


VALUES = [1.125, 2.125, 3.125]
MEASURE = "http://environment.data.gov.uk/flood-monitoring/id/measures/1-flow--i-15_min-m3_s"
DOCUMENTS = {
    "records": records_of(unit="m3/s"),
    "under a header": {"meta": {"unit": "m3/s", "created": HOURS[0], "n": 3}, "data": records_of()},
    "pairs": {"unit": "m3/s", "values": list(zip(HOURS, VALUES, strict=True))},
    "columns": {
        "latitude": 52.5,
        "utc_offset_seconds": 7200,
        "timezone": "Europe/Athens",
        "hourly_units": {"time": "iso8601", "river_discharge": "m³/s"},
        "hourly": {"time": [f"2021-07-01T0{h}:00" for h in (2, 3, 4)], "river_discharge": VALUES},
    },
    "times as keys": {"units": "m3/s", "data": {"flow": dict(zip(HOURS, VALUES, strict=True))}},
    "KiWIS": [
        {
            "ts_id": "1",
            "ts_unitsymbol": "cumec",
            "rows": "3",
            "columns": "Timestamp,Value,Quality Code",
            "data": [[time, value, 10] for time, value in zip(HOURS, VALUES, strict=True)],
        }
    ],
    "Environment Agency": {
        "meta": {"limit": 500},
        "items": [
            {"@id": "x", "dateTime": r["time"], "measure": {"@id": MEASURE}, "value": r["value"]}
            for r in records_of()[::-1]
        ],
    },
    "time above the values": {
        "data": [
            {"referenceTime": r["time"], "observations": [{"value": r["value"], "unit": "m3/s"}]}
            for r in records_of()
        ]
    },
    "Unix time": [{"t": 1625097600000 + 3600000 * n, "q_m3s": v} for n, v in enumerate(VALUES)],
}


@pytest.mark.parametrize("name", DOCUMENTS)
@pytest.mark.parametrize("indent", [None, 2])
def test_json(name, indent):
    records = read(json.dumps(DOCUMENTS[name], indent=indent))
    assert_values(records, VALUES)
    assert (records.values.index[0], records.units["flow"]) == (utc("2021-07-01"), "m3/s")


def test_json_lines():
    assert_values(read("\n".join(map(json.dumps, records_of()))), VALUES)


def test_parameters_are_told_apart_by_kind():
    features = [
        {"geometry": {"coordinates": [1.5, 2.5]}, "properties": {**r, "qualifier": [flag]}}
        for code, unit in (("00065", "ft"), ("00060", "ft^3/s"))
        for r, flag in zip(
            records_of(parameter_code=code, unit_of_measure=unit), ("ICE", "A", "B"), strict=True
        )
    ]
    text = json.dumps({"features": features, "links": [{"rel": "next", "href": "page2"}]})
    assert read(text, "level").units == {"level": "ft"}
    assert read(text, "x", kind="other", column="00060").units == {"x": "cfs"}
    assert re.search('one page of several.*"ICE"', reasons(read(text), "suspect"))


def test_hubeau_json():
    data = [
        {"code_station": "A1", "grandeur_hydro": code, "date_obs": time, "resultat_obs": size * v}
        for time, v in zip(HOURS, VALUES, strict=True)
        for code, size in (("H", 100), ("Q", 1000))
    ]
    text = json.dumps({"count": 6, "next": None, "data": data})
    assert_values(read(text, convert_to="m3/s"), VALUES)
    assert read(text, "level").units == {"level": "mm"}


def test_two_lists_in_one_document():
    text = json.dumps({"hourly": records_of(), "daily": records_of()[:2]})
    assert_values(following_the_advice(text), VALUES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"error": "no such station", "code": 404}', "JSON without a list of records"),
        ('[{"time": "2021-07-01", "value": 1}, {"time": "20', "cannot be read as JSON"),
        ('{"a":' * 5000, "cannot be read as JSON"),
        ("<a><b>1</b><b>2</b></a>", "XML without a list of records"),
        ("<!DOCTYPE html><html><body>Busy</body></html>", "is a web page"),
    ],
    ids=range(5),
)
def test_what_is_not_read_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def waterml_member(site, unit, kind, cells):
    points = "".join(
        f"<w:point><w:MeasurementTVP><w:time>{time}</w:time>{cell}</w:MeasurementTVP></w:point>"
        for time, cell in zip(HOURS, cells, strict=True)
    )
    return f"""<w:observationMember><OM_Observation id="o{site}">
    <resultTime><TimeInstant><timePosition>2022-01-01T00:00:00Z</timePosition></TimeInstant>
    </resultTime><observedProperty x:href="http://a/Q" x:title="Discharge"/>
    <featureOfInterest x:href="http://a/stations/{site}" x:title="Weir {site}"/>
    <result><w:MeasurementTimeseries><w:defaultPointMetadata><w:DefaultTVPMeasurementMetadata>
    <w:uom x:title="{unit}"/><w:interpolationType x:href="http://a/{kind}"/>
    </w:DefaultTVPMeasurementMetadata></w:defaultPointMetadata>{points}
    </w:MeasurementTimeseries></result></OM_Observation></w:observationMember>"""


def test_waterml_with_two_stations():
    cells = [f"<w:value>{value}</w:value>" for value in VALUES]
    gapped = [cells[0], '<w:value i:nil="true"/>', cells[2]]
    members = waterml_member("A1", "ft3/s", "Continuous", cells)
    members += waterml_member("B2", "l/s", "AverageSucc", gapped)
    text = f'<w:Collection xmlns:w="w" xmlns:x="x" xmlns:i="i">{members}</w:Collection>'
    first, second = following_the_advice(text), read(text, station="B2")
    assert_values(first, VALUES)
    assert_values(second, [1.125, NAN, 3.125])
    assert (first.units["flow"], first.values.index[0]) == ("cfs", utc("2021-07-01 00:00"))
    assert (second.units["flow"], second.values.index[0]) == ("l/s", utc("2021-07-01 01:00"))


def test_zrxp_blocks_have_their_own_headers():
    text = """## exported
#SANR1|*|CNAMEW|*|CUNITcm|*|TZMEZ|*|RINVAL-1|*|
#LAYOUT(timestamp,value,status,remark)|*|
202107010100 85 200 "all is well"
202107010200 -1 255
202107010300 87 200

#SANR1;*;CNAMEQ;*;CUNITm³/s;*;TZUTC0;*;
20210701000000\t1.125
20210701010000\t-777
20210701020000\t3.125
"""
    level, flow = read(text, "level"), read(text)
    assert_values(level, [85, NAN, 87])
    assert_values(flow, [1.125, NAN, 3.125])
    assert level.values.index[0] == flow.values.index[0] == utc("2021-07-01")
    assert level.units | flow.units == {"level": "cm", "flow": "m3/s"}
