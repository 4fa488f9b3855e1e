"""Scans with known content, written as the formats' descriptions have them."""

import struct

import h5py
import numpy as np
import pandas as pd
import xarray as xr

NOON = pd.Timestamp("2020-06-01 12:00")
S_BAND_CM = 10.0


def dbz_of(rate, a=200, b=1.6):
    return 10 * np.log10(a * rate**b)


def steady(rate, shape=(72, 20)):
    return np.full(shape, dbz_of(rate))


def write_odim(path, sweeps, minutes=0, site=(8, 50), name="one", cm=S_BAND_CM, quantity="DBZH"):
    """`sweeps` maps elevations to dBZ in gates of 1 km, with -inf for no echo and NaN for no data.

    The code for no echo is one that decodes to a cloudburst.
    """
    time = NOON + pd.Timedelta(minutes=minutes)
    day, clock = np.bytes_(f"{time:%Y%m%d}"), np.bytes_(f"{time:%H%M%S}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as root:

        def group(path, **attributes):
            root.create_group(path).attrs.update(attributes)

        root.attrs["Conventions"] = np.bytes_("ODIM_H5/V2_2")
        group("what", object=np.bytes_("PVOL"), date=day, time=clock, source=f"NOD:{name}")
        group("where", lon=float(site[0]), lat=float(site[1]), height=100.0)
        group("how", wavelength=cm)
        for number, (angle, dbz) in enumerate(sweeps.items(), 1):
            own, (rays, gates) = f"dataset{number}", dbz.shape
            group(f"{own}/what", startdate=day, starttime=clock, enddate=day, endtime=clock)
            where = {"nrays": rays, "nbins": gates, "rstart": 0.0, "rscale": 1000.0, "a1gate": 0}
            group(f"{own}/where", elangle=angle, **where)
            packing = {"gain": 0.002, "offset": -40.0, "nodata": 65535.0, "undetect": 60000.0}
            group(f"{own}/data1/what", quantity=np.bytes_(quantity), **packing)
            codes = np.nan_to_num(np.round((dbz + 40) / 0.002), nan=65535, neginf=60000)
            root[f"{own}/data1/data"] = codes.astype(np.uint16)
    return path


def write_series(folder, minutes, rate=6, **options):
    return [
        write_odim(folder / f"{minute:07.2f}.h5", {0.5: steady(rate)}, minute, **options)
        for minute in minutes
    ]


def furuno_scnx(dbz):
    """Format 10, at 8 E 50 N, with gates of 100 m."""
    rays, gates = dbz.shape
    header = bytearray(156)
    struct.pack_into("<HH", header, 0, len(header), 10)
    for start, second in ((4, 0), (12, 20)):
        struct.pack_into("<H5B", header, start, 2020, 6, 1, 12, 0, second)
    struct.pack_into("<3i", header, 26, 5_000_000, 800_000, 10_000)
    struct.pack_into("<5H", header, 96, 1, 30, rays, gates, 100)
    struct.pack_into("<H", header, 136, 2)
    angles = np.zeros((rays, 4))
    angles[:, 1], angles[:, 2] = np.arange(rays) * 36_000 / rays, 200
    codes = np.nan_to_num(np.round(100 * dbz + 32768), neginf=0)
    return bytes(header) + np.c_[angles, codes].astype("<u2").tobytes()


def read_rain(path):
    return xr.load_dataset(path)["rain"]


def at(rain, east_km=0.0, north_km=5.0):
    return rain.sel(x=1000 * east_km, y=1000 * north_km, method="nearest").to_numpy()
