"""What a file says of its zone, unit, codes and stamps, in layouts of no one publisher."""

import numpy as np
import pandas as pd
import pytest
from records.helpers import NAN, assert_values, csv_of, read, reasons, study_of, utc

from riverlens.errors import InputError
from riverlens.records import read_records

pytestmark = pytest.mark.usefixtures("folder")


def table(above="", time="time", name="value", values=(10, 20, 30), mark=";", end=""):
    rows = [f"2021-07-01 {12 + n}:00{mark}{value}{end}" for n, value in enumerate(values)]
    return "\n".join([above, f"{time}{mark}{name}", *rows, ""])


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        (table("Zeitzone: MEZ"), 1),
        (table("Zeitzone;MEZ/MESZ"), 2),
        (table("Alle Zeitangaben in MEZ (Winterzeit)"), 1),
        (table("# All times are Eastern Standard Time"), -5),
        (table("# All times are in Australian Eastern Standard Time"), 10),
        (table("# UTC offset: (UTC-07:00)", mark=","), -7),
        (table("Fuseau horaire : UTC+2"), 2),
        (table("Zona horaria;America/Bogota"), -5),
        (table("Time zone = +05:30"), 5.5),
        (table("TimeZone,-0300", mark=","), -3),
        (table("lat;lon;utc_offset_seconds;timezone\n1.5;2.5;3600;Europe/Paris\n"), 1),
        (table("Station;Datum;GMT\nA;20210701;-300\n"), -5),
        (table("Alle Zeiten MEZ, ungeprüft"), 1),
        (table("Pegel Au (UTC+1)"), 1),
        (table("Heures TU"), 0),
        (table(time="Tijd (MET/CET)"), 1),
        (table(time="Datum (MEZ)"), 1),
        (table(time="Zeit MESZ"), 2),
        (table(time="time_jst"), 9),
        (table(time="Date-Time (EST/EDT)"), -4),
        (table(time="Date Time (CST/CDT)"), -5),
        (table("UTC offset: -6", time="Date (TU)"), 0),
        (table(name="value;tz_cd", end=";PDT"), -7),
        (table(name="value;timezone", end=";Europe/Athens"), 3),
        (table().replace(":00;", ":00 NZST;"), 12),
        # These tell of something else, so the study's zone holds.
        (table("# retrieved: 2013-07-02 22:10:40 EDT"), 4),
        (table("MET STATION, WEST BRANCH: time series"), 4),
        (table("Station: WEST FORK\nLevels in local datum"), 4),
        (table(time="Time (local)"), 4),
    ],
)
def test_zones(text, hours):
    first = read(text, zone="+04:00", column="value").values.index[0]
    assert first == utc("2021-07-01 12:00") - pd.Timedelta(hours=hours)


@pytest.mark.parametrize(
    "text",
    [
        table("Zeitzone: gesetzliche Zeit"),
        table("Times are in LST"),
        table("Time zone: CST"),
        table(time="Time (XYT)"),
        table(time="Date (heure locale)"),
    ],
)
def test_a_zone_that_is_not_understood_is_asked_about(text):
    with pytest.raises(InputError, match=r"gives its time zone as .* Add timezone = "):
        read(text)
    assert read(text, timezone="+08:00").values.index[0] == utc("2021-07-01 04:00")


@pytest.mark.parametrize(("zone", "hour"), [("Asia/Shanghai", 4), ("America/Chicago", 18)])
def test_the_study_settles_a_name_with_two_meanings(zone, hour):
    assert read(table("Time zone: CST"), zone=zone).values.index[0] == utc(f"2021-07-01 {hour}:00")


@pytest.mark.parametrize(
    ("text", "kind", "unit", "first"),
    [
        (table("Einheit: cm"), "level", "cm", 10),
        (table("Einheit;[m ü. NHN]"), "level", "m", 10),
        (table("#ts_unitsymbol;Ml/d", mark="\t"), "flow", "ML/d", 10),
        (table("Unité : l/s"), "flow", "l/s", 10),
        (table("# Value units: m^3/s", mark=","), "flow", "m3/s", 10),
        (table("Station;Unit;Parameter\nA;cfs;Q\n"), "flow", "cfs", 10),
        (table("Abfluss in l/s, Stundenmittel"), "flow", "l/s", 10),
        (table("Water level (ft)"), "level", "ft", 10),
        (table("Hydrologic unit: 0510\nElevation unit: ft"), "level", "", 10),
        (table(name="Caudal en m3/s"), "flow", "m3/s", 10),
        (table(name="Temp (0.1 °C)"), "temperature", "°C", 1),
        (table(name="Temp (2 m)"), "temperature", "", 10),
        (table(name="Rain [1/10 mm]"), "rain", "mm", 1),
        (table(name="Niederschlag (Zehntel mm)"), "rain", "mm", 1),
        (table(name="Rain (hundredths of an inch)"), "rain", "mm", 2.54),
        (table(name="Rain (24h total, inches)"), "rain", "mm", 254),
        (table(name="rain_tenths_mm"), "rain", "mm", 1),
        (table(name="Rain (in.)"), "rain", "mm", 254),
        (table(name="Level, m (LGR S/N: 1)"), "level", "m", 10),
        (table("Alle Werte in cm"), "level", "cm", 10),
        (table("Unit: Fuß"), "level", "Fuß", 10),
        (table(name="Rain (mm/10)"), "rain", "mm", 1),
        (table("RR : précipitations (en 1/10 mm)", name="RR"), "rain", "mm", 1),
        (table("# N = Niederschlag in 0,1 mm", name="N"), "rain", "mm", 1),
        (table("Precipitation in tenths of mm"), "rain", "mm", 1),
        (table("Unit: mm\nScale factor: 0.1"), "rain", "mm", 1),
        (table(name="value;unit_of_measure", end=";in"), "rain", "mm", 254),
    ],
)
def test_units(text, kind, unit, first):
    records = read(text, kind)
    assert records.units[kind] == unit
    assert records.values[kind].iloc[0] == pytest.approx(first)


def test_a_unit_above_the_table_goes_to_the_column_that_it_suits():
    text = table("Einheit: cm", name="Wasserstand;Abfluss", end=";5")
    assert read(text, "level", column=2).units == {"level": "cm"}
    assert read(text, column=3).units == {"flow": ""}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (table("Unit: Zehntelgrad"), "temperature"),
        (table(name="Rain (points)"), "rain"),
        (table(name="Rain (mm x 10)"), "rain"),
        (table("Unit: mm\nFactor: 10"), "rain"),
        (table(name="Rain (0.1 mm)", values=(0.3, 1.2, 0)), "rain"),
    ],
)
def test_a_unit_that_is_not_understood_is_asked_about(text, kind):
    with pytest.raises(InputError, match="unit = "):
        read(text, kind)
    assert read(text, kind, unit="mm").units[kind] == "mm"


@pytest.mark.parametrize(
    "above",
    [
        "Fehlwerte: -888, -777",
        "# NoData value;-777,0",
        "Missing values are indicated by -777.",
        "-777 = missing",
        "Valeur manquante : -777",
        "value = level in cm (-777 for no data)",
    ],
)
def test_missing_codes(above):
    assert_values(read(table(above, values=(1, -777, 3)), "level"), [1, NAN, 3])


def test_a_count_of_gaps_is_no_code():
    assert_values(read(table("Missing values: 20")), [10, 20, 30])


@pytest.mark.parametrize(
    ("above", "cell", "settings"),
    [
        ("", "Tr", {}),
        ("", "Ip", {}),
        ("", "<0.1", {}),
        ("-1 = trace", "-1", {}),
        ("value : Neerslag (in mm) (-1 voor <0.05 mm)", "-1", {}),
        ("", "-3", {"trace": -3}),
        ("", "drizzle", {"trace": "Drizzle"}),
    ],
)
def test_a_trace_is_dry(above, cell, settings):
    assert_values(read(table(above, values=(1, cell, 3)), "rain", **settings), [1, 0, 3])


@pytest.mark.parametrize(
    "text",
    [
        table("Timestamps mark the start of each interval"),
        table("Hinweis: Der Intervallwert gilt bis zum nächsten Zeitpunkt"),
        table(name="Value;Interpolation Type", end=";603"),
    ],
)
def test_stamps_that_start_their_interval(text):
    assert read(text).values.index[0] == utc("2021-07-01 13:00")


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Denver", "Australia/Sydney", "+05:30"])
@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%MZ", "%d.%m.%Y %H:%M"])
def test_the_midnights_of_the_study_are_dates_in_any_zone(zone, spelling):
    days = pd.date_range("2021-03-01", periods=300, tz=zone)
    rows = (f"{day.tz_convert('UTC'):{spelling}},{n}\n" for n, day in enumerate(days))
    in_utc = read("time (UTC),flow\n" + "".join(rows), zone=zone)
    as_dates = read(csv_of(every="1D", flow=range(300)), zone=zone)
    pd.testing.assert_frame_equal(in_utc.values, as_dates.values)
    assert in_utc.clock == as_dates.clock


def test_midnights_of_another_zone_are_asked_about():
    text = csv_of("2021-03-01 23:00Z", "1D", flow=[1, 2, 3])
    with pytest.raises(InputError, match=r'local midnight.* timezone = "\+01:00"'):
        read(text)
    assert read(text, stamp="end").values.index[0] == utc("2021-03-01 23:00")
    mornings = read(csv_of("2021-03-01 09:00Z", "1D", flow=[1, 2, 3]))
    assert 'stamp = "start"' in reasons(mornings, "info")


def test_a_day_that_begins_in_the_morning():
    text = "Daily totals for the 24 hours from 09:00 GMT\n" + csv_of(every="1D", rain=[1, 2, 3])
    assert read(text, "rain", zone="+02:00").values.index[0] == utc("2021-03-02 09:00")


def test_a_declared_day_keeps_its_zone(folder):
    legend = "RR = rain in mm, from 06:00 UTC of the previous day\n\n"
    (folder / "a.csv").write_text(legend + "date,RR\n2021-07-02,1\n2021-07-03,2\n2021-07-04,3\n")
    records = read_records(study_of({"rain": {}}, timezone="+02:00"))
    assert records.values.index[0] == utc("2021-07-02 06:00")
    assert records.clock.words(records.values.index[0]) == "2021-07-01"


def totals(values, start="2021-07-01 12:00", name="total", **settings):
    text = csv_of(start, **{name: values})
    return read(text, "rain", cumulative=True, **settings).values["rain"].to_numpy()


@pytest.mark.parametrize(
    ("values", "rain"),
    [
        ([115, 115, 0, 115, 115.4], [0, 0, NAN, 0.4]),
        ([115, 115, 0, 117, 118], [0, 0, NAN, 1]),
        ([115, 115, 0, 0, 0, 0, 0, 0, 115, 116], [0, 0, 0, 0, 0, 0, 0, NAN, 1]),
        ([115, 115, 49, 0, 115, 116], [0, NAN, 0, NAN, 1]),
        ([115, 115, 100, 115, 116], [0, 0, 0, 1]),
        ([6, 6, 0, 6, 7], [0, 0, NAN, 1]),
        ([115, 115, 2, 30, 31], [0, 2, 28, 1]),
    ],
)
def test_a_counter_that_dips(values, rain):
    np.testing.assert_allclose(totals(values), rain)


def test_a_total_read_daily_has_no_daily_resets():
    text = csv_of(every="1D", total=[8, 7, 9])
    assert_values(read(text, "rain", cumulative=True), [0, 1])


def test_no_increment_depends_on_a_later_total():
    random = np.random.default_rng(0)
    values = random.choice([0, 0, 0, 0.2, 3], 120).cumsum().round(1)
    values[random.choice(120, 12)] *= random.choice([0, 0.4, 0.9], 12)
    whole = totals(values)
    for count in range(10, 120, 7):
        np.testing.assert_array_equal(part := totals(values[:count]), whole[: len(part)])


def test_a_stated_reset_that_rain_hides():
    rain = totals([1, 1, 1, 2.5, 3], "2021-07-01 07:00", reset="09:00")
    np.testing.assert_allclose(rain, [0, 0, 2.5, 0.5])
    rain = totals([2, 2, 2, 1.6, 3], "2021-07-01 07:00", "rain since 9am")
    np.testing.assert_allclose(rain, [0, 0, 1.6, 1.4])


@pytest.mark.parametrize("hour", [0, 7])
def test_a_daily_reset_is_learned_from_earlier_days(hour):
    random = np.random.default_rng(hour)
    rain = (random.gamma(1, 2, (60, 24)) * (random.random((60, 24)) < 0.15)).round(1)
    rain[:2, 0], rain[:2, 5] = 0, 3
    rain[10], rain[11, 0] = np.eye(24)[3], 25
    read_back = totals(rain.cumsum(axis=1).ravel().round(1), f"2021-07-01 {hour + 1}:00")
    np.testing.assert_allclose(read_back, rain.ravel()[1:], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "minute", "settings"),
    [("precip", 53, {}), ("p01m", 20, {}), ("rain", 0, {"reset": "hourly"})],
)
def test_special_reports(name, minute, settings):
    routine = pd.date_range(f"2021-07-01 00:{minute}", periods=6, freq="h")
    specials = pd.Series([1, 4], routine[1] + pd.to_timedelta([9, 31], "min"))
    rain = pd.concat([pd.Series([0, 1, 5, 2, 0, 0], routine), specials]).sort_index()
    text = rain.rename(name).rename_axis("time").to_csv()
    assert_values(read(text, "rain", step="1h", **settings), [0, 1, 5, 2, 0, 0])


def test_readings_between_hourly_ones():
    times = [
        *pd.date_range("2021-07-01", periods=8, freq="h"),
        "2021-07-01 01:20",
        "2021-07-01 02:35",
    ]
    rain = pd.Series(
        [0, 0, 4, 5, 0, 0, 0, 0, 2, 1], pd.to_datetime(times), name="rain"
    ).sort_index()
    with pytest.raises(InputError, match='Add reset = "hourly"'):
        read(rain.rename_axis("time").to_csv(), "rain", step="1h")


@pytest.mark.parametrize("count", [9, 201])
def test_half_hours_that_end_at_ten_to_are_no_special_reports(count):
    text = csv_of("2021-07-01 00:50", "30min", rain=np.ones(count + 1)).splitlines()
    del text[4]
    assert read("\n".join([*text, ""]), "rain").values["rain"].sum() == count


def test_a_total_after_a_word_for_gathering():
    assert_values(read(csv_of(every="1D", rain=[1, "Acum", 30, 2]), "rain"), [1, NAN, NAN, 2])


@pytest.mark.parametrize("name", ["ob_day_cnt", "Days of accumulation", "Anzahl Tage"])
def test_a_total_over_several_days(name):
    text = csv_of(every="1D", rain=[1, NAN, 30, 2], **{name: [1, NAN, 2, 1]})
    assert_values(read(text, "rain"), [1, NAN, NAN, 2])
