"""Each step beside wradlib's, and every real sample through the plain command."""

import zipfile

import numpy as np
import pytest
import wradlib as wrl
import xarray as xr
import xradar
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Transformer
from radar.scans.made_scans import read_rain

from riverlens.radar.scans import scans_to_rain
from riverlens.radar.scans.correcting import correct
from riverlens.radar.scans.reading import ScanFile, read_sweep, survey
from riverlens.radar.scans.sweep import make_sweep

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X_BAND = {"a_max": 9.52e-5, "a_min": 4.02e-5, "n_a": 6, "b_max": 0.9, "b_min": 0.79, "n_b": 4}
BOXPOL = "xband-boxpol/2014-08-10--182000.ppi.mvol"
DX = "dwd-dx-2008-06-02/recipe1_data.zip"
RADOLAN = "radolan/raa01-rw_10000-1408102050-dwd---bin.gz"


@pytest.fixture(scope="module")
def scans(real_records):
    return real_records / "radar" / "scans"


def wradlib_loss(dbz, gate_km, **coefficients):
    return wrl.atten.correct_attenuation_constrained(
        dbz,
        gate_length=gate_km,
        constraints=[wrl.atten.constraint_dbz, wrl.atten.constraint_pia],
        constraint_args=[[59.0], [20.0]],
        **coefficients,
    )


def wradlib_dbz(dbz, gate_km, **coefficients):
    dbz = wrl.ipol.interpolate_polar(dbz, mask=wrl.classify.filter_gabella(dbz))
    return np.minimum(dbz + np.minimum(wradlib_loss(dbz, gate_km, **coefficients), 20), 59)


def wradlib_grid(values, azimuths, ranges, elevation, site, rain, across):
    """wradlib's nearest gates on a finer grid, averaged to the cells of `rain`."""
    crs = CRS(rain["crs"].crs_wkt)
    gates = wrl.georef.spherical_to_proj(ranges, azimuths, elevation, site, crs=crs)[..., :2]
    offsets = float(rain.x[1] - rain.x[0]) * ((np.arange(across) + 0.5) / across - 0.5)
    x, y = (np.add.outer(rain[axis].to_numpy(), offsets).ravel() for axis in "xy")
    points = np.column_stack([axis.ravel() for axis in np.meshgrid(x, y)])
    fine = wrl.ipol.Nearest(gates.reshape(-1, 2), points)(values.ravel())
    return fine.reshape(len(rain.y), across, len(rain.x), across).mean(axis=(1, 3))


def assert_same_rain(ours, theirs):
    """Clutter halfway between two gates, and a point on a gate's edge, may go either way."""
    seen = np.isfinite(ours)
    assert seen.mean() > 0.75
    assert theirs[seen].max() > 20
    assert ours[seen].sum() == pytest.approx(theirs[seen].sum(), rel=0.005)
    assert np.isclose(ours[seen], theirs[seen], rtol=0.02, atol=0.01).mean() > 0.97
    assert np.corrcoef(ours[seen], theirs[seen])[0, 1] > 0.999


@pytest.mark.parametrize(
    ("sample", "unit", "frames", "least", "most"),
    [
        ("rainbow/2013070308340000dBuZ.azi", "mm/h", 1, 1, 50),
        ("rainbow/2013051000000600dBZ.vol", "mm/h", 1, 1, 50),
        ("cfradial/example_cfradial_ppi.nc", "mm/h", 1, 5, 50),
        (BOXPOL, "mm/h", 1, 50, 150),
        ("odim-behel", "mm", 4, 0.01, 2),
        (DX, "mm", 2, 50, 150),
        (RADOLAN, "mm", 1, 38.5, 38.7),
    ],
)
def test_every_sample_gives_plausible_rain(
    sample, unit, frames, least, most, scans, tmp_path, riverlens
):
    status, out, err = riverlens("radar", scans / sample, "--out", tmp_path / "rain.nc")
    assert (status, "Skipped" in err) == (0, False)
    rain = read_rain(tmp_path / "rain.nc").dropna("time", how="all")
    assert (rain.units, len(rain)) == (unit, frames)
    assert (np.isfinite(rain).mean(["y", "x"]) > 0.65).all()
    assert rain.min() >= 0
    assert least < rain.max() < most
    assert ("This is a rate" in " ".join(out.split())) == (unit == "mm/h")
    assert (tmp_path / "rain.png").read_bytes().startswith(b"\x89PNG")


def test_an_x_band_scan_agrees_with_wradlib(scans, tmp_path):
    scans_to_rain(scans / BOXPOL, tmp_path / "rain.nc", zr=(204, 1.57), cell_size=1000)
    ours = xr.load_dataset(tmp_path / "rain.nc")
    sweep = xradar.io.open_gamic_datatree(scans / BOXPOL)["sweep_0"]
    dbz = wradlib_dbz(sweep["DBZH"].fillna(-32).to_numpy().astype(float), 0.1, **X_BAND)
    rate = wrl.zr.z_to_r(wrl.trafo.idecibel(dbz), a=204, b=1.57)
    rays = sweep["azimuth"].to_numpy(), sweep["range"].to_numpy()
    theirs = wradlib_grid(rate, *rays, 1.5, (7.071663, 50.73052, 99.5), ours, 3)
    assert_same_rain(ours["rain"][0].to_numpy(), theirs)


def test_an_hour_of_dx_scans_agrees_with_wradlib(scans, tmp_path):
    scans_to_rain(scans / DX, tmp_path / "rain.nc", radar="TUR")
    ours = xr.load_dataset(tmp_path / "rain.nc").sel(time="2008-06-02 17:00")
    depth = 0
    with zipfile.ZipFile(scans / DX) as archive:
        for clock in [*range(1605, 1660, 5), 1700]:
            dbz, _ = wrl.io.read_dx(
                archive.extract(f"raa00-dx_10832-080602{clock}-tur---bin", tmp_path)
            )
            rate = wrl.zr.z_to_r(wrl.trafo.idecibel(wradlib_dbz(dbz, 1)))
            depth += wrl.trafo.r_to_depth(rate, 300)
    rays = np.arange(360.0), np.arange(500.0, 128_000, 1000)
    theirs = wradlib_grid(depth, *rays, 0.8, (9.782675, 48.585379, 768), ours, 2)
    assert_same_rain(ours["rain"].to_numpy(), theirs)


def test_attenuation_is_wradlibs_gate_by_gate(scans):
    sweep = read_sweep(survey(ScanFile(scans / BOXPOL), None))
    filled = correct(sweep, None).dbz.astype(float)
    theirs = wradlib_loss(filled, 0.1, **X_BAND)
    unbounded = wrl.atten.calc_attenuation_forward(filled, a=9.52e-5, b=0.9, gate_length=0.1)
    assert unbounded.max() > 100
    differences = np.sort(np.abs(correct(sweep, "X").loss_db - theirs).max(axis=1))
    # For one ray neither search finds a match, and each stops elsewhere.
    assert differences[-2] < 0.01
    assert differences[-1] < 1


@given(st.integers(0, 1000), st.floats(-20, 90), st.floats(0, 1), st.sampled_from("XC"))
def test_any_sweep_is_corrected_within_the_bounds(seed, level, wet_share, band):
    random = np.random.default_rng(seed)
    dbz = level + random.normal(0, 4, (40, 30))
    dbz[random.random(40) > wet_share] = dbz[0] = -32
    dbz[random.random(dbz.shape) < 0.02] = np.nan
    sweep = make_sweep(dbz, np.arange(40) * 9, 1000 * np.arange(30) + 500, 1)
    corrected = correct(sweep, band)
    assert 0 <= corrected.loss_db.min() <= corrected.loss_db.max() <= 20
    assert (np.diff(corrected.loss_db) >= 0).all()
    assert np.nanmax(corrected.dbz) <= 59
    assert (np.isnan(corrected.dbz) == np.isnan(sweep.dbz)).all()
    assert (corrected.dbz[sweep.dbz == -32] == -32).all()


def test_radolan_is_carried_through_to_its_place(scans, tmp_path):
    scans_to_rain(scans / RADOLAN, tmp_path / "rain.nc")
    ours = xr.load_dataset(tmp_path / "rain.nc")
    theirs, _ = wrl.io.read_radolan_composite(str(scans / RADOLAN), missing=np.nan)
    np.testing.assert_allclose(ours["rain"][0], theirs[::-1], rtol=1e-6)
    hour = np.array(["2014-08-10T19:50", "2014-08-10T20:50"], "datetime64[ns]")
    assert (ours["time_bounds"][0] == hour).all()
    to_degrees = Transformer.from_crs(ours["crs"].crs_wkt, 4326, always_xy=True)
    corner = to_degrees.transform(ours.x[0] - 500, ours.y[-1] - 500)
    assert corner == pytest.approx((3.5889, 46.9526), abs=1e-4)


def test_a_rainscanner_is_x_band_whatever_its_wavelength_says(scans):
    scan = survey(ScanFile(scans / "rainbow/2013070308340000dBuZ.azi"), None)
    assert scan.header.band == "X"


@pytest.mark.parametrize("writer", [xradar.io.to_cfradial1, xradar.io.to_cfradial2])
def test_a_volume_gives_the_same_sweep_as_cfradial(writer, scans, tmp_path):
    volume = next((scans / "odim-behel").iterdir())
    writer(
        xradar.io.open_odim_datatree(volume, sweep=["sweep_0", "sweep_3", "sweep_4"]),
        tmp_path / "volume.nc",
    )
    native, converted = (survey(ScanFile(path), 2) for path in (volume, tmp_path / "volume.nc"))
    assert (converted.format, converted.header.elevation) == ("CfRadial", pytest.approx(1.8))
    assert converted.header.time == native.header.time
    np.testing.assert_array_equal(read_sweep(converted).dbz, read_sweep(native).dbz)
