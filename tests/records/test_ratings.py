"""Rating tables as agencies print them and people type them."""

from pathlib import Path

import numpy as np
import pytest
from records.helpers import CASES, assert_values, csv_of, read, study_of
from records.workbooks import workbook

from riverlens.errors import InputError
from riverlens.records import read_rating
from riverlens.study import Study

pytestmark = pytest.mark.usefixtures("folder")
ROWS = "1,10\n2,40\n4,160\n"


def flows(table, levels, unit="m", **keys):
    """The record of some levels through a rating, which is a file or the content of one."""
    if not isinstance(table, Path):
        Path("r.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    file = table if isinstance(table, Path) else "r.csv"
    return read(csv_of(flow=levels), unit=unit, rating={"file": file, **keys})


@pytest.mark.parametrize(
    ("file", "levels", "expected"),
    [
        ("rating-usgs-base/rating.rdb", [11, 16, 21], [2000, 4500, 8000]),
        ("rating-usgs-shifted/rating.rdb", [5, 11, 21], [320, 2000, 8000]),
        ("rating-usgs-shifted/rating-with-shift.rdb", [5, 11, 21], [312, 2000, 8000]),
    ],
)
def test_usgs_ratings(file, levels, expected):
    records = flows(CASES / file, levels, "ft")
    assert_values(records, expected)
    assert records.units == {"flow": "cfs"}


def test_a_rating_of_usgs_with_two_offsets():
    """20 (h - 1)^2 up to 5 ft, and 320 ((h - 3) / 2)^1.5 from there on."""
    text = (CASES / "rating-usgs-base/rating.rdb").read_text().partition("2.0\t")[0]
    offsets = "BREAKPOINT1=5.000000E+00\n# //RATING OFFSET1=1.000000E+00 OFFSET2=3.000000E+00"
    text = text.replace("OFFSET1=1.0", offsets) + "2\t20\t*\n5\t320\t*\n11\t2560\t*\n"
    assert_values(flows(text, [3, 7.5, 21], "ft"), [80, 1080, 8640])


@pytest.mark.parametrize(
    "table",
    [
        "Stage (ft),Flow (cfs)\n" + ROWS,
        "ft,cfs\n" + ROWS,
        "Stage in feet\nDischarge in cfs\n\nx,y\n" + ROWS,
        "Weir 7\nstage,flow\nft,cfs\n" + ROWS,
        "Stage in feet, discharge in cfs\n\nstage,discharge\n" + ROWS,
        "Stage unit: ft\nFlow unit: cfs\n\nStage,Flow\n" + ROWS,
        "No;Q [cfs];Area (m2);GH [ft]\n1;10,0;5;1,0\n2;40,0;6;2,0\n3;160,0;9;4,0\n",
        "Stage (ft)   Discharge (cfs)\n1 10\n2 40\n4 160",
        workbook(A=[["Weir 7"], [], ["H (ft)", "Q (cfs)"], [1, 10], [2, 40], [4, 160]]),
    ],
    ids=range(9),
)
def test_units_in_or_above_the_headings(table):
    records = flows(table, [30.48, 91.44], "cm")
    assert_values(records, [10, 100])
    assert records.units == {"flow": "cfs"}


def test_a_unit_is_not_assumed_beside_another():
    with pytest.raises(InputError, match=r"level_unit = .* \[series.flow.rating\]"):
        flows("stage,flow\n" + ROWS, [1, 3], "cm")
    assert_values(flows("stage,flow\n" + ROWS, [100, 300], "cm", level_unit="m"), [10, 100])
    table = CASES / "rating-bare-unit-heading/rating.csv"
    with pytest.raises(InputError, match="flow_unit = "):
        flows(table, [1, 2, 4], "ft")
    assert_values(flows(table, [1, 2, 4], "ft", flow_unit="cfs"), [9, 30, 110])


def test_columns_are_not_taken_by_position_among_three():
    table = "h,old,new\n1,8,10\n2,30,40\n"
    with pytest.raises(InputError, match=r'"h", "old", "new".* level = ... and flow = '):
        flows(table, [1, 2])
    assert_values(flows(table, [1, 2], level="h", flow=3), [10, 40])


@pytest.mark.parametrize(
    "headings", ["GH (m),0.00,0.02,0.04,0.06,0.08", ",.00,.02,.04,.06,.08", "m,0,2,4,6,8"]
)
def test_a_grid(headings):
    rows = (CASES / "rating-grid/rating.csv").read_text().partition("\n")[2]
    assert_values(flows(f"{headings}\n{rows}", [0.14, 0.26, 0.28]), [1.4, 3.8, 4.4])


def test_a_mistyped_first_point_is_not_taken_for_headings():
    with pytest.raises(InputError, match=r'"l\.0", "10" may be a mistyped first row'):
        flows("level,flow\nl.0,10\n2,40\n4,160\n", [1, 2])


def test_a_marked_point_is_not_dropped():
    table = "level,flow\n1,10\n2,40*\n4,160\n"
    with pytest.raises(InputError, match=r"row 3: .* marks = "):
        flows(table, [1, 2])
    assert_values(flows(table, [1, 2], marks="*"), [10, 40])


@pytest.mark.parametrize("keys", [{"offset": 0}, {"interpolation": "Logarithmic"}])
def test_a_logarithmic_rating_is_a_power_law_both_ways(keys):
    levels = np.array([0.5, 1.5, 3, 8])
    assert_values(flows(ROWS, levels, **keys), 10 * levels**2)
    rating = read_rating(
        study_of({"flow": {"rating": {"file": "r.csv", **keys}}}).series["flow"].rating
    )
    np.testing.assert_allclose(rating.level_at(10 * levels**2), levels)


def test_a_logarithmic_rating_that_starts_at_no_flow():
    records = flows("0,0\n0.5,0\n" + ROWS, [0.2, 0.75, 3], interpolation="log")
    assert_values(records, [0, 5, 90])


def test_a_study_keeps_its_rating_when_saved(folder):
    study = study_of({"flow": {"rating": {"file": "r.csv", "flow": 3, "offset": 0.5}}})
    again = Study.from_dict(study.to_dict(folder), folder)
    assert again.series["flow"].rating == study.series["flow"].rating


@pytest.mark.parametrize(
    "table",
    [
        '{"stageUnit": "cm", "flowUnit": "l/s", "data": [{"stage": 100, "flow": 10},'
        '{"stage": 200, "flow": 40}]}',
        "stage,stage unit,flow,flow unit\n100,cm,10,l/s\n200,cm,40,l/s\n",
        "H/cm,Q/(l/s)\n100,10\n200,40\n",
    ],
)
def test_units_in_fields_or_after_a_slash(table):
    records = flows(table, [1, 1.5, 2])
    assert_values(records, [10, 25, 40])
    assert records.units == {"flow": "l/s"}


@pytest.mark.parametrize(
    "header", ["Type: Logarithmic\nOffset: 0.5", "Interpolation: log-log\nZero flow level: 0.5 m"]
)
def test_an_offset_in_other_words(header):
    """4 (h - 0.5)^2."""
    assert_values(flows(f"{header}\nlevel,flow\n1,1\n2,9\n", [1, 1.5, 2]), [1, 4, 9])


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        (f"StageFt,FlowCfs\n{ROWS}", "level_unit = "),
        (f"stage,flow\n{ROWS}Stage is in feet\n", "level_unit = "),
        (f"Offset: 0.5\nstage,flow\n{ROWS}", "interpolation = "),
        (f"stage,flow\n{ROWS}5*,300\n", "marks = "),
        (f"stage,flow\n0.5,-999\n{ROWS}", "row 2"),
    ],
)
def test_what_a_rating_says_is_never_passed_over(table, advice):
    with pytest.raises(InputError, match=advice):
        flows(table, [1, 1.5, 2])


OLD, NEW = ["0.5,1", "1.5,20", "2.5,70"], ["1.0,12", "2.0,55", "3.0,130"]


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        (["Shift: +0.12", "level,flow", *OLD], "states a shift"),
        (["level,flow", *OLD, "Shift (m):,-0.12"], "states a shift"),
        (["level,flow", *OLD, *NEW], "two ratings .* its levels start again"),
        (
            ["level,flow,curve", *sorted([*(f"{r},7" for r in OLD), *(f"{r},8" for r in NEW)])],
            'two ratings .* column "curve" parts its rows',
        ),
    ],
)
def test_a_shift_or_a_second_curve_is_refused(tmp_path, rows, fault):
    (tmp_path / "r.csv").write_text("\n".join(rows) + "\n")
    with pytest.raises(InputError, match=fault):
        read_rating(tmp_path / "r.csv")


def test_no_shift_and_the_segments_of_one_curve_are_read(tmp_path):
    points = [f"{level},{level**2},{'ab'[level > 3]}" for level in range(1, 7)]
    (tmp_path / "r.csv").write_text("\n".join(["Shift: 0.00", "level,flow,segment", *points]))
    assert list(read_rating(tmp_path / "r.csv").flows) == [1, 4, 9, 16, 25, 36]
