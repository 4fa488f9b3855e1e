"""Native scans to a grid of rain, against the recipe in wradlib's manual. One core for each."""

import tempfile
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import wradlib as wrl
import xarray as xr
import xradar

from benchmarks.timing import Comparison, seconds
from riverlens.radar.scans.attenuation import COEFFICIENTS, MOST_DBZ, MOST_LOSS_DB
from riverlens.radar.scans.gridding import MapGrid, grid_around, usual_cell_size
from riverlens.radar.scans.options import Options
from riverlens.radar.scans.reading import Radar, Scan, ScanFile, gridded_rate, survey

SCANS = Path(__file__).resolve().parents[2] / "shared" / "data" / "radar" / "scans"
SAMPLES = {
    "rainbow": "rainbow/2013070308340000dBuZ.azi",
    "odim": "odim-behel/20200207130000.rad.behel.pvol.dbzh.scanz.hdf",
    "gamic": "xband-boxpol/2014-08-10--182000.ppi.mvol",
}
DX = "dwd-dx-2008-06-02/recipe1_data.zip", "raa00-dx_10832-0806021700-tur---bin"
REQUIRED = 2.0


def read_with_peer(scan: Scan, is_tuned: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    path, engine = str(scan.source.path), scan.format.lower()
    if scan.format == "DWD DX":
        dbz, header = wrl.io.read_dx(path)
        return dbz, header["azim"], 1000 * (np.arange(128) + 0.5)
    if is_tuned:
        sweep = xr.open_dataset(path, engine=engine, group="sweep_0")
    else:
        sweep = getattr(xradar.io, f"open_{engine}_datatree")(path)["sweep_0"].to_dataset()
    moment = sweep[scan.header.moment].fillna(-32)
    return moment.to_numpy(), moment["azimuth"].to_numpy(), moment["range"].to_numpy()


def wradlib_rate(scan: Scan, grid: MapGrid, kept: dict | None) -> np.ndarray:
    """With `kept`, as an expert would: one sweep is read, and the neighbours are found once."""
    dbz, azimuths, ranges = read_with_peer(scan, kept is not None)
    dbz = wrl.ipol.interpolate_polar(dbz, mask=wrl.classify.filter_gabella(dbz))
    band = COEFFICIENTS[scan.header.band]
    loss = wrl.atten.correct_attenuation_constrained(
        dbz,
        **dict(
            zip(("a_max", "a_min", "n_a", "b_max", "b_min", "n_b"), band.a + band.b, strict=True)
        ),
        gate_length=scan.header.gate_m / 1000,
        constraints=[wrl.atten.constraint_dbz, wrl.atten.constraint_pia],
        constraint_args=[[MOST_DBZ], [MOST_LOSS_DB]],
    )
    rate = wrl.zr.z_to_r(wrl.trafo.idecibel(np.minimum(dbz + loss, MOST_DBZ)))
    kept = {} if kept is None else kept
    if not kept:
        x, y, _ = xradar.georeference.antenna_to_cartesian(
            ranges, azimuths[:, None], scan.header.elevation
        )
        cells = np.column_stack([axis.ravel() for axis in np.meshgrid(grid.x, grid.y)])
        kept["inside"] = np.hypot(*cells.T) < scan.header.reach_m
        kept["nearest"] = wrl.ipol.Nearest(np.c_[x.ravel(), y.ravel()], cells[kept["inside"]])
    gridded = np.full(kept["inside"].shape, np.nan)
    gridded[kept["inside"]] = kept["nearest"](rate.ravel())
    return gridded.reshape(grid.shape)


def one_scan(path: Path) -> list[Comparison]:
    scan = survey(ScanFile(path), None)
    header = scan.header
    radar = Radar(header.radar, header.site, header.band, header.reach_m, header.gate_m)
    grid = grid_around([radar.site], [radar.reach_m], usual_cell_size(radar.reach_m, radar.gate_m))

    def our_rate() -> np.ndarray:
        return gridded_rate([survey(ScanFile(path), None)], radar, grid, Options.zr)[1]

    with warnings.catch_warnings(action="ignore"):
        ratio = np.nanmean(our_rate()) / np.nanmean(wradlib_rate(scan, grid, None))
        plain, tuned = (seconds(partial(wradlib_rate, scan, grid, kept)) for kept in (None, {}))
    ours, peer = seconds(our_rate), f"wradlib {wrl.__version__}"
    work = f"One {scan.format} scan to a grid of rain (mean rain {ratio:.3f} of the peer's)"
    return [
        Comparison(work, peer, plain, ours, REQUIRED),
        Comparison(work, f"{peer}, one sweep and a kept index", tuned, ours, 1.0),
    ]


def one_dx_scan() -> list[Comparison]:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(SCANS / DX[0]) as archive:
        return one_scan(Path(archive.extract(DX[1], folder)))


CASES: dict[str, Callable[[], list[Comparison]]] = {
    **{name: partial(one_scan, SCANS / file) for name, file in SAMPLES.items()},
    "dx": one_dx_scan,
}
