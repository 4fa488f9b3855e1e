"""Small files in real layouts, each of which was once misread or refused."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riverlens.errors import InputError
from riverlens.radar.reading import read_study
from riverlens.study import Study

CASES = Path(__file__).parent / "cases"
NAN = np.nan


def read(case):
    return read_study(Study.load(CASES / case / "study.toml"))


@pytest.mark.parametrize(
    ("case", "first", "values"),
    [
        ("cf-bounds-start", "2024-01-01 01:00", [0, 0, 5, 0]),
        ("cf-rain-m-per-s", "2024-01-01 00:00", [0, 0, 5, 0]),
        ("cf-valid-range", "2024-01-01 00:00", [0, 0, NAN, NAN, 0, 1]),
        ("era5-short-rising", "2024-01-02 14:00", [0, 2, 5, 9, 12]),
        ("era5land-init", "2024-01-01 01:00", [1] * 48),
        ("grid-valid-range", "2024-01-01 01:00", [0, 0, NAN, 0]),
        ("imerg-geotiff-advised", "2024-01-15 01:00", [0, 5, 0]),
        ("imerg-hdf5", "2024-01-15 01:00", [3, 7]),
        ("imerg-nc4-julian", "2024-01-15 01:00", [3, 7]),
        ("odim-composite", "2025-09-21 01:00", [1, 1, 1]),
        ("radar-undetect", "2022-06-14 01:00", [0, 2, 2]),
    ],
)
def test_the_rain_and_its_time(case, first, values):
    rain = read(case).values.iloc[:, -1][pd.Timestamp(first, tz="UTC") :]
    assert rain.index[0] == pd.Timestamp(first, tz="UTC")
    assert list(rain[: len(values)]) == pytest.approx(values, abs=1e-5, nan_ok=True)


@pytest.mark.parametrize(
    ("case", "date", "depth"),
    [("cf-bounds-daily-end", "2024-01-02", 5), ("noleap", "2023-03-02", 1)],
)
def test_the_first_wet_date(case, date, depth):
    records = read(case)
    rain = records.values.iloc[:, 0]
    assert records.clock.label(rain[rain > 0].index[0]) == pd.Timestamp(date, tz="UTC")
    assert rain.max() == pytest.approx(depth)


def test_a_rare_unit_is_not_overruled_by_a_guess(tmp_path):
    with pytest.raises(InputError, match=r"is in dm3 s-1.*rename it to convert_to"):
        read("cf-unknown-unit")
    study = shutil.copytree(CASES / "cf-unknown-unit", tmp_path / "case") / "study.toml"
    study.write_text(study.read_text().replace("\nunit =", "\nconvert_to ="))
    assert read_study(Study.load(study)).values.flow.iloc[0] == pytest.approx(1)


def test_every_third_hour_of_era5_is_warned_of():
    doubts = [note.reason for note in read("era5-3hourly").notes if note.action == "suspect"]
    assert any("tp covers 1 h, not the 3 h" in reason for reason in doubts)


@pytest.mark.parametrize(
    ("case", "total"),
    [
        ("era5land-init", 48),
        ("odim-composite", 3),
        ("imerg-hdf5", 10),
        ("imerg-geotiff-advised", 5),
    ],
)
def test_init_drafts_a_study_that_reads_them(case, total, tmp_path, riverlens):
    files = [path for path in (CASES / case).iterdir() if path.name != "study.toml"]
    assert riverlens("init", *files, "--out", tmp_path / "s.toml")[0] == 0
    assert read_study(Study.load(tmp_path / "s.toml")).values.radar.sum() == pytest.approx(total)
