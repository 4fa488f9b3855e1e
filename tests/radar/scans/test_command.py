"""Archives as they come, on scans whose rain is known."""

import bz2
import errno
import gzip
import tracemalloc
import zipfile
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pyproj import Transformer
from radar.scans.made_scans import (
    NOON,
    at,
    dbz_of,
    furuno_scnx,
    read_rain,
    steady,
    write_odim,
    write_series,
)
from shapely import box, to_geojson

from riverlens import InputError, Study
from riverlens.clock import Clock
from riverlens.common.locking import sole_writer
from riverlens.radar.grids.source import open_grids
from riverlens.radar.scans import converting, scans_to_rain

HOUR = range(5, 65, 5)
QUARTERS = (15, 30, 45, 60)


@pytest.fixture(autouse=True)
def no_picture(monkeypatch):
    """Drawing takes longer than all the rest, and the real samples test it."""
    monkeypatch.setattr(converting, "draw", lambda path, *_: path.write_bytes(b"riverlens radar"))


@pytest.fixture
def convert(tmp_path):
    def call(scans=tmp_path, **options):
        summary = scans_to_rain(scans, tmp_path / "rain.nc", **options)
        return read_rain(summary.out), summary

    return call


def near(expected):
    return pytest.approx(expected, rel=1e-3, nan_ok=True)


def composite(product, time, tenths, minutes=60):
    text = f"{product}{time:%d%H%M}10000{time:%m%y}BY{{:7}}VS 3SW   2.13.1PR E-01INT{minutes:4}"
    text += "GP 900x 900MS  5<boo>\x03"
    cells = np.full((900, 900), tenths, "<u2").tobytes()
    return text.format(len(text.format(0)) + len(cells)).encode() + cells


def test_rates_are_summed_and_stamped_at_the_end(tmp_path, convert):
    for minute in range(5, 125, 5):
        write_series(tmp_path, [minute + 0.1], rate=minute / 5)
    rain, _ = convert()
    assert at(rain) == near([6.5, 18.5])
    file = xr.load_dataset(tmp_path / "rain.nc")
    hours = pd.date_range(NOON, periods=3, freq="h").to_numpy()
    assert (file["time"] == hours[1:]).all()
    assert (file["time_bounds"] == np.c_[hours[:-1], hours[1:]]).all()
    assert (rain.units, rain.cell_methods) == ("mm", "time: sum")
    assert at(convert(interval="30min")[0]).reshape(2, 2).sum(axis=1) == near([6.5, 18.5])


def test_too_few_scans_make_an_hour_missing_and_not_dry(tmp_path, convert):
    write_series(tmp_path, [*range(5, 50, 5), 90, *range(185, 225, 5)])
    rain, summary = convert()
    assert at(rain) == near([6, np.nan, np.nan, np.nan])
    assert summary.missing == 3
    assert xr.load_dataset(summary.out)["coverage"].values == near(np.array([9, 1, 0, 8]) / 12)
    assert at(convert(min_coverage=0.5)[0]) == near([6, np.nan, np.nan, 6])


def test_less_than_an_hour_keeps_the_scans_pace(tmp_path, convert, caplog):
    write_series(tmp_path, [4, 9, 19])
    assert at(convert()[0]) == near([0.5, 0.5, np.nan, 0.5])
    assert convert(interval="1h")[0].isnull().all()
    assert "Every interval is missing" in caplog.text


def test_scans_far_apart_are_rates(tmp_path, convert):
    write_series(tmp_path, [7, 67])
    rain, _ = convert(zr=(204, 1.57))
    assert at(rain) == near([(200 * 6**1.6 / 204) ** (1 / 1.57)] * 2)
    assert (rain.units, rain["time"][0]) == ("mm/h", NOON + pd.Timedelta("7min"))


def test_no_echo_is_dry_no_data_is_missing_and_clutter_goes(tmp_path, convert):
    dbz = steady(6)
    dbz[:18], dbz[18:36], dbz[9, 10], dbz[45, 10] = -np.inf, np.nan, 55, 55
    for minute in QUARTERS:
        write_odim(tmp_path / f"{minute}.h5", {0.5: dbz}, minute)
    rain = convert()[0][0]
    assert (rain.sel(x=slice(0, 13_000), y=slice(13_000, 0)) == 0).all()
    assert rain.sel(x=slice(0, None), y=slice(0, None)).isnull().all()
    assert rain.sel(x=slice(-13_000, 0), y=slice(13_000, -13_000)).values == near(6)


def test_rain_lies_where_it_fell(tmp_path, convert):
    dbz = np.full((360, 60), -np.inf)
    dbz[115:125, 45:55] = 40
    write_odim(tmp_path / "scan.h5", {0.5: dbz}, site=(-79, -3))
    rain, summary = convert()
    centre = [float((rain * rain[axis]).sum() / rain.sum()) for axis in "xy"]
    crs = xr.load_dataset(summary.out)["crs"].crs_wkt
    degrees = Transformer.from_crs(crs, 4326, always_xy=True).transform(*centre)
    # 50 km on a bearing of 120 degrees.
    assert degrees == pytest.approx((-79 + 43.3 / 111.17, -3 - 25 / 110.58), abs=0.003)


@pytest.mark.parametrize(("cm", "band"), [(3.2, "X"), (5.3, "C"), (0.053, "C"), (0, None)])
def test_the_band_comes_from_the_wavelength(cm, band, tmp_path, convert, caplog):
    write_series(tmp_path, [0], rate=2, cm=cm)
    a, b = {"X": (9.52e-5, 0.9), "C": (1.67e-4, 0.7), None: (0, 1)}[band]
    # Hitschfeld and Bordan's closed form, after 10 km.
    loss = -10 / b * np.log10(1 - 0.2 * np.log(10) * b * a * (200 * 2**1.6) ** b * 10)
    assert dbz_of(at(convert()[0], 0.5, 10.5)) - dbz_of(2) == pytest.approx(loss, 0.04, 0.002)
    assert ("--band" in caplog.text) == (band is None)
    assert at(convert(band="s")[0]) == near(2)


def test_the_lowest_sweep_counts_in_a_file_and_among_files(tmp_path, convert):
    write_odim(tmp_path / "volume.h5", {90.0: steady(1), 3.0: steady(2), 0.5: steady(3)})
    write_odim(tmp_path / "higher.h5", {8.0: steady(4)}, minutes=1)
    assert [at(convert(elevation=angle)[0]) for angle in (None, 2.5, 7)] == near([3, 2, 4])


def test_copies_count_once_and_other_moments_not_at_all(tmp_path, convert, caplog):
    write_series(tmp_path / "b", QUARTERS)
    write_series(tmp_path / "c", QUARTERS)
    write_series(tmp_path / "a", QUARTERS, rate=30, quantity="TH")
    write_series(tmp_path / "v", QUARTERS, quantity="VRADH")
    rain, summary = convert([tmp_path, tmp_path / "b"])
    assert at(rain) == near([6])
    assert (summary.spare, summary.skipped, caplog.text) == (12, {}, "")


def test_corrupt_scans_are_skipped_and_named(tmp_path, riverlens):
    files = write_series(tmp_path, HOUR)
    files[2].write_bytes(files[2].read_bytes()[:5000])
    files[5].write_bytes(b"")
    (tmp_path / "cut-dx").write_bytes(b"DX021610109080608BY50491VS 2")
    (tmp_path / "cut.zip").write_bytes(b"PK")
    (tmp_path / "cut-rw").write_bytes(composite("RW", NOON, 1)[:50])
    status, out, err = riverlens("radar", tmp_path, "--out", tmp_path / "rain.nc")
    assert status == 0
    for name in (files[2].name, files[5].name, "cut-dx", "cut.zip", "cut-rw"):
        assert f"Skipped {tmp_path / name}: it " in err
    assert "5 files that could not be read" in out
    assert at(read_rain(tmp_path / "rain.nc")) == near([6])


def test_a_copy_stands_in_for_a_scan_whose_data_are_damaged(tmp_path, convert):
    write_odim(tmp_path / "a.h5", {0.5: steady(9, (2, 20))})
    write_odim(tmp_path / "b.h5", {0.5: steady(6)})
    rain, summary = convert()
    assert (at(rain), list(summary.skipped)) == (near(6), [str(tmp_path / "a.h5")])


def test_patterns_archives_and_compressed_files(tmp_path, convert):
    files = write_series(tmp_path / "June [1]", QUARTERS)
    (packed := tmp_path / "packed").mkdir()
    (packed / "a.gz").write_bytes(gzip.compress(files[0].read_bytes()))
    (packed / "b.bz2").write_bytes(bz2.compress(files[1].read_bytes()))
    with zipfile.ZipFile(packed / "c.ZIP", "w") as archive:
        archive.write(files[2], "day/c.h5")
        archive.writestr("d.h5.gz", gzip.compress(files[3].read_bytes()))
        archive.writestr("__MACOSX/day/._c.h5", "")
    for scans in (files, files[0].parent, tmp_path / "**" / "*.h5", tmp_path / "pack*"):
        rain, summary = convert(scans)
        assert (at(rain), sum(summary.radars.values()), summary.skipped) == (near([6]), 4, {})


def test_furuno(tmp_path, convert):
    dbz = steady(6, (360, 100))
    dbz[:180] = -np.inf
    (tmp_path / "2006_20200601_120000_000.scnx.gz").write_bytes(gzip.compress(furuno_scnx(dbz)))
    rain, summary = convert(band="S")
    assert [at(rain, east, 0) for east in (-5, 5)] == near([6, 0])
    assert (rain["time"], next(iter(summary.radars)).site) == (NOON, (8, 50))
    assert at(convert()[0], -5, 0) > 6.5


def test_neighbouring_radars_are_merged_and_cover_for_each_other(tmp_path, convert):
    write_series(tmp_path / "one", [*QUARTERS, 75], rate=4)
    write_series(tmp_path / "two", range(15, 135, 15), rate=8, site=(8.279, 50), name="two")
    rain, _ = convert()
    assert at(rain, -10, 0) == near([4, np.nan])
    assert at(rain, 30, 0) == near([8, 8])
    assert at(rain, 2.5, 0) == pytest.approx([4, 8], abs=0.1)
    assert (at(rain, 9.5, 0) + at(rain, 10.5, 0)) / 2 == near([6, 8])
    assert at(convert(radar="two")[0]) == near([8, 8])
    with pytest.raises(InputError, match="Choose one with --radar"):
        convert(site=(8, 50))


@pytest.mark.parametrize(
    ("minutes", "site", "cause"), [(0, (30, 50), "km apart"), (9000, (8.3, 50), "different days")]
)
def test_unrelated_radars_are_not_merged(minutes, site, cause, tmp_path, convert):
    write_series(tmp_path / "one", [0])
    write_series(tmp_path / "two", [minutes], site=site, name="two")
    with pytest.raises(InputError, match=f'"one".*"two".*{cause}.*--radar'):
        convert()


def test_a_radar_without_a_position_needs_one(tmp_path, convert):
    write_series(tmp_path, [0], site=(0, 0))
    with pytest.raises(InputError, match="--site"):
        convert()
    assert "longitude -79.200" in convert(site=(-79.2, -2.8))[1].findings()[0]


def test_overlapping_composites_do_not_count_twice(tmp_path, convert):
    for minutes in (50, 60, 110, 170):
        time = NOON + pd.Timedelta(minutes=minutes)
        (tmp_path / f"rw{minutes}").write_bytes(composite("RW", time, minutes))
    assert convert()[0][:, 0, 0].values == near([5, 11, 17])
    with pytest.raises(InputError, match="no multiple"):
        convert(interval="30min")


def test_short_composites_are_summed(tmp_path, convert):
    for minutes in (5, 10, 15):
        time = NOON + pd.Timedelta(minutes=minutes)
        (tmp_path / f"yw{minutes}").write_bytes(composite("YW", time, minutes, minutes=5))
    assert convert(interval="15min")[0][:, 0, 0].values == near([3])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere/*.h5"], "No scan was found at nowhere/*.h5"),
        (["notes.dat"], "notes.dat: it is none of Rainbow, ODIM"),
        (["s", "--interval", "7min"], "does not divide a day"),
        (["s", "--interval", "5"], "--interval: '5' is no duration"),
        (["s", "--interval", "5min"], 'Use "15min" or more'),
        (["s", "--zr", "1.57", "204"], "--zr 204 1.57"),
        (["s", "--band", "Q"], 'Choose from "S"'),
        (["s", "--cell-size", "0.5"], "in metres"),
        (["s", "--min-coverage", "80"], "a share"),
        (["s", "--radar", "onr"], 'Did you mean "one"'),
        (["s", "--out", "rain.png"], "like rain.nc"),
        (["s", "--out", "notes.dat/rain.nc"], "could not be written"),
    ],
)
def test_bad_input_gets_one_message(arguments, words, tmp_path, riverlens, monkeypatch):
    write_series(tmp_path / "s", [15, 30])
    (tmp_path / "notes.dat").write_text("rain")
    monkeypatch.chdir(tmp_path)
    status, out, err = riverlens("radar", "--out", "rain.nc", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.dat", "s"]


def test_a_scan_is_never_replaced(tmp_path, convert):
    scan = write_odim(tmp_path / "rain.nc", {0.5: steady(6)})
    other, before = write_series(tmp_path, [5]), scan.read_bytes()
    for scans in (tmp_path, other):
        with pytest.raises(InputError, match="would be replaced"):
            convert(scans)
    assert scan.read_bytes() == before


def test_a_stopped_run_leaves_the_last_result(tmp_path, convert):
    write_series(tmp_path, QUARTERS)
    convert()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def stop_late(results, total, label):
        yield from results
        if label == "Scans to rain":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        convert(progress=stop_late, zr=(300, 1.4))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_several_processes_give_the_same_rain(tmp_path, convert, monkeypatch):
    for minute in HOUR:
        write_series(tmp_path, [minute], rate=minute, cm=5.3)
    (tmp_path / "empty.h5").touch()
    alone, _ = convert(interval="10min")
    monkeypatch.setattr(converting, "FILES_WORTH_PROCESSES", 1)
    monkeypatch.setattr(converting, "thread_count", lambda: 2)
    monkeypatch.setattr(converting, "_LARGEST_ROUND", 5)
    together, summary = convert(interval="10min")
    xr.testing.assert_identical(alone, together)
    assert len(summary.skipped) == 1


def test_memory_does_not_grow_with_the_scans(tmp_path):
    files = write_series(tmp_path, range(5, 105, 5))
    peaks = []
    for count in (4, 4, 20):
        tracemalloc.start()
        scans_to_rain(files[:count], tmp_path / "rain.nc", interval="5min", cell_size=80)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    frame_bytes = 4 * 500 * 500
    assert peaks[2] - peaks[1] < 3 * frame_bytes


@pytest.mark.parametrize("minutes", [QUARTERS, range(15, 135, 15)])
def test_a_study_reads_the_result_with_no_more_settings(minutes, tmp_path, convert):
    write_series(tmp_path / "scans", minutes)
    convert(interval="1h")
    (tmp_path / "basin.geojson").write_text(to_geojson(box(7.95, 49.95, 8.05, 50.05)))
    tables = {
        "target": {"series": "flow"},
        "series": {"flow": {"file": "flow.csv", "kind": "flow", "unit": "m3/s"}},
        "radar": {"own": {"file": "rain.nc", "outline": "basin.geojson"}},
    }
    grids = open_grids(Study.from_dict(tables, tmp_path), "own", Clock(pd.Timedelta("1h")))
    _, frames = next(grids.frames(pd.date_range(NOON, periods=2, freq="h", tz="UTC")))
    assert np.isnan(frames[0]).all()
    assert frames[1][grids.basin.inside] == near(6)
    assert grids.basin.area_km2[grids.basin.inside].sum() == pytest.approx(80, rel=0.25)


@pytest.mark.parametrize("name", ["rain.nc", "rain.png"])
def test_a_file_of_the_users_is_not_replaced(tmp_path, convert, name):
    write_series(tmp_path / "scans", [5])
    xr.Dataset({"rain": ("x", [1.0])}).to_netcdf(tmp_path / name)
    before = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match=f"{name} is no earlier result.*Move it"):
        convert(tmp_path / "scans")
    assert (tmp_path / name).read_bytes() == before


def test_one_conversion_at_a_time_which_clears_what_a_killed_one_left(tmp_path, convert):
    write_series(tmp_path / "scans", [5])
    (draft := tmp_path / f".rain.nc.{'a' * 32}.part").write_text("a year of grids")
    with sole_writer(tmp_path / "rain.nc"), pytest.raises(InputError, match="Another run"):
        convert()
    assert draft.exists()
    convert()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rain.nc", "rain.png", "scans"]


def test_a_full_disk_does_not_pass_for_a_damaged_scan(tmp_path, convert, monkeypatch):
    *_, last = write_series(tmp_path, QUARTERS)
    last.write_bytes(gzip.compress(last.read_bytes()))
    before = convert()[1].out.read_bytes()
    full = Mock(side_effect=OSError(errno.ENOSPC, "No space left"))
    monkeypatch.setattr("tempfile.TemporaryDirectory", full)
    with pytest.raises(InputError, match=r"could not be unpacked.*Free some space"):
        convert()
    assert (tmp_path / "rain.nc").read_bytes() == before
