"""Rain grids as CF NetCDF, a frame at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import netCDF4
import numpy as np
from pyproj import CRS

from riverlens.radar.scans.gridding import MapGrid
from riverlens.radar.scans.schedule import Schedule

MAKER = "riverlens radar"
_TILE = 256
_DEPTH = {
    "standard_name": "lwe_thickness_of_precipitation_amount",
    "long_name": "rain in the interval that ends at the time",
    "units": "mm",
    "cell_methods": "time: sum",
    "ancillary_variables": "coverage",
}
_RATE = {
    "standard_name": "lwe_precipitation_rate",
    "long_name": "rate of rain at the moment of a single scan",
    "units": "mm/h",
    "cell_methods": "time: point",
}


def is_our_output(path: Path) -> bool:
    try:
        with netCDF4.Dataset(path) as file:
            return str(getattr(file, "source", "")).startswith(MAKER)
    except OSError:
        return False


@contextmanager
def rain_file(path: Path, grid: MapGrid, schedule: Schedule) -> Iterator[netCDF4.Dataset]:
    """A file with `rain` and `coverage` to fill. A frame left out is missing, and takes no room."""
    with netCDF4.Dataset(path, "w") as file:
        file.Conventions = "CF-1.10"
        file.title = "Rain from weather radar"
        file.source = f"{MAKER} {version('riverlens')}"
        _write_times(file, schedule)
        for name, values in (("y", grid.y), ("x", grid.x)):
            file.createDimension(name, len(values))
            axis = file.createVariable(name, "f8", (name,))
            axis.setncatts({"standard_name": f"projection_{name}_coordinate", "units": "m"})
            axis.axis = name.upper()
            axis[:] = values
        file.createVariable("crs", "i4").setncatts(CRS(grid.crs_wkt).to_cf())
        # Tiles let a catchment be read without the rest of the radar's range.
        chunks = (1, *(min(size, _TILE) for size in grid.shape))
        rain = file.createVariable(
            "rain", "f4", ("time", "y", "x"), "zlib", complevel=1, chunksizes=chunks,
            fill_value=np.float32("nan"),
        )  # fmt: skip
        rain.setncatts((_DEPTH if schedule.interval else _RATE) | {"grid_mapping": "crs"})
        rain.set_var_chunk_cache(size=4 * _TILE**2)
        if schedule.interval:
            coverage = file.createVariable("coverage", "f4", ("time",))
            coverage.setncatts({"long_name": "share of the interval with scans", "units": "1"})
            coverage[:] = 0
        yield file


def _write_times(file: netCDF4.Dataset, schedule: Schedule) -> None:
    file.createDimension("time", len(schedule.ends))
    time = file.createVariable("time", "i8", ("time",))
    time.setncatts({"standard_name": "time", "axis": "T", "calendar": "standard"})
    time.units = "seconds since 1970-01-01 00:00:00 +00:00"
    time[:] = schedule.ends
    if schedule.interval:
        file.createDimension("bounds", 2)
        time.bounds = "time_bounds"
        starts = schedule.ends - int(schedule.interval.total_seconds())
        bounds = file.createVariable("time_bounds", "i8", ("time", "bounds"))
        bounds[:] = np.c_[starts, schedule.ends]
