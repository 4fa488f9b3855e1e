import numpy as np
import pytest
from records.helpers import NAN, assert_values, csv_of, read, reasons, study_of

from riverlens.errors import InputError
from riverlens.records import read_rating, read_records
from riverlens.records.units import convert

pytestmark = pytest.mark.usefixtures("folder")

RIVER = (10 + np.sin(np.arange(200) / 9)).round(4)


def test_codes_and_impossible_rain_are_masked_and_noted():
    records = read(csv_of(rain=[0, -999, -9999, -99, 65535, -0.2, 800, 999.9, 80]), "rain")
    assert_values(records, [0, *[NAN] * 7, 80])
    assert sum(note.count for note in records.notes if note.action == "masked") == 7


def test_a_river_may_pass_through_9999_but_not_leap_to_it():
    assert_values(
        read(csv_of(flow=[5, 9999, 9999, 9000, 9999, 1e9, 8])), [5, NAN, NAN, 9000, 9999, NAN, 8]
    )


def test_own_codes_and_limits():
    records = read(csv_of(flow=[1, 777.0, "dry", -2, 50, 1]), missing=[777, "DRY"], valid=[-5, 40])
    assert_values(records, [1, NAN, NAN, -2, NAN, 1])


def test_quality_codes():
    text = csv_of(flow=[1, 2, 3, 4], Qual=[2, 150, 151, 2])
    assert_values(read(text), [1, 2, NAN, 4])
    assert_values(read(quality={"max": 149}), [1, NAN, NAN, 4])
    assert_values(read(quality={"reject": 150}), [1, NAN, 3, 4])
    assert_values(read(quality={"column": "Qual", "keep": [2, 151]}), [1, NAN, 3, 4])


def test_a_hydstra_header_with_flags_named_in_its_last_row():
    header = (
        '"Time","407215",""\n"and","141.00",""\n"Date","Discharge (ML/d)",""\n"","Mean","Qual"\n'
    )
    rows = (
        f"0{hour}:00:00 13/01/2021, {hour}.5, {code}\n" for hour, code in enumerate([2, 255, 2])
    )
    records = read(header + "".join(rows), column=2)
    assert_values(records, [0.5, NAN, 2.5])
    assert records.units == {"flow": "ML/d"}


def test_flags_belong_to_their_own_column(folder):
    (folder / "a.csv").write_text(
        csv_of(flow=[1, 2, 3], rain=[0, 1, 0], rain_flag=["", "Bad", "Suspect"])
    )
    records = read_records(study_of({"flow": {}, "rain": {}}))
    assert_values(records, [1, 2, 3])
    assert_values(records, [0, NAN, 0], "rain")
    assert "Suspect" in reasons(records, "suspect")


@pytest.mark.parametrize(
    ("unit", "cumecs"),
    [
        *((unit, 1) for unit in ("m3/s", "m³/s", "Cumecs", "m^3/sec", "m3 s-1", "m**3 s**-1")),
        *(("L/s", 0.001), ("cfs", 0.028316846592), ("ML/day", 1 / 86.4), ("m3/min", 1 / 60)),
        *(("mm/d", 100 / 86.4), ("mm/h", 100 / 3.6)),
    ],
)
def test_flow_units(unit, cumecs):
    assert convert(np.ones(1), unit, "m3/s", area_km2=100) == pytest.approx(cumecs)


def test_temperatures_convert_with_their_offset():
    assert convert(np.array([273.15]), "K", "degC") == pytest.approx(0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"unit": "mm/d", "convert_to": "m3/s"}, "area ="),
        ({"unit": "9**9**9**9", "convert_to": "m3/s"}, "is no unit"),
        ({"unit": "bananas", "convert_to": "m3/s"}, "is no unit"),
        ({"unit": "K", "convert_to": "m3/s"}, "cannot be converted"),
        ({"convert_to": "m3/s"}, "Add unit ="),
        ({"unit": "m"}, "rating ="),
    ],
)
def test_units_that_cannot_work_name_the_series(settings, message):
    with pytest.raises(InputError, match=message) as caught:
        read(csv_of(flow=[1, 2]), **settings)
    assert "[series.flow]" in str(caught.value)


def test_a_unit_that_contradicts_the_heading_is_reported():
    records = read(csv_of(**{"Flow [l/s]": [1, 2]}), unit="m3/s")
    assert "is in l/s" in reasons(records, "suspect")


def test_a_rating_turns_levels_into_flows_and_back(folder):
    (folder / "r.csv").write_text("Discharge (m3/s);Stage (m)\n0;0,5\n10;1\n50;2\n")
    records = read(csv_of(flow=[20, 75, 150, 250]), unit="cm", rating="r.csv")
    assert_values(records, [0, 5, 30, 70])
    assert records.units == {"flow": "m3/s"}
    assert "beyond the rating" in reasons(records, "suspect")
    assert read_rating(folder / "r.csv").level_at(np.array([30.0])) == pytest.approx(1.5)
    (folder / "r.csv").write_text("0.5,0\n1,10\n2,5\n")
    with pytest.raises(InputError, match="row 3"):
        read(rating="r.csv")
