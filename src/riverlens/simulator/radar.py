"""A catchment under a weather radar.

Its river runs east. The hills to the north are clay and shed most of the storm runoff; the plain to
the south is limestone and sheds almost none. Each cell's runoff reaches the outlet after its own
travel time, so a flood depends on where the rain fell, which the basin mean cannot tell.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riverlens.common.extras import require_extra
from riverlens.common.files import csv_text, drafted, write_atomically
from riverlens.simulator import river

_HOURS_BETWEEN_STORMS = 40
_SPECKLE = 0.2  # the spread of a cell's rain about the storm's smooth shape
_LIGHTEST_MM = 0.3
_CRS = "EPSG:32631"
_OUTLET = (520_000, 5_000_000)
_EAST_KM, _NORTH_KM = np.arange(-31.5, 2), np.arange(12.5, -13, -1)  # centres of 1 km cells
_LENGTH_KM = 30
_HALF_WIDTH_KM = 9.5
_CLAY_YIELD, _LIMESTONE_YIELD = 1.6, 0.1  # times the soil's share of runoff
_WAVE_KM_AN_HOUR = 3.5

_STUDY = """\
# A simulated catchment under a radar: no number here was measured.
# The truth: {clay:.0f} % of the storm runoff comes from north of the outlet, and rain takes from
# {nearest:.0f} h to {farthest:.0f} h to arrive.
name = "Simulated catchment under a radar"

[target]
series = "flow"
leads = ["1h", "3h", "6h"]
warnings = {{ minor = {minor:g}, major = {major:g} }}  # m3/s

[series.flow]
file = "flow.csv"
kind = "flow"
unit = "m3/s"
label = "Millbridge"

[radar.radar]
file = "rain.nc"
outline = "outline.geojson"
outlet = [{outlet[0]}, {outlet[1]}]
features = ["bands", "objects", "tracks"]
bands = {{ raster = "elevation.nc", count = 4 }}
"""


@dataclass(frozen=True)
class _Storm:
    """A storm, which is at `middle` (east + north j, in km) halfway through its life."""

    first_hour: int
    hours: int
    middle: complex
    velocity: complex
    radius_km: float
    peak_mm: float


def moving_storms(
    times: pd.DatetimeIndex, places: np.ndarray, aims: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, pd.DataFrame]:
    """Hourly rain at `places`, and each storm's centre in each of its hours.

    Places are east + north j, in km from the outlet. Each storm passes near one of the `aims`.
    """
    rain = np.zeros((len(times), *places.shape), np.float32)
    tracks = []
    for number, storm in enumerate(_draw_storms(len(times), aims, random)):
        ages = np.arange(min(storm.hours, len(times) - storm.first_hour))
        centres = storm.middle + storm.velocity * (ages - (storm.hours - 1) / 2)
        strength = np.sin(np.pi * (ages + 0.5) / storm.hours) ** 0.7
        strength *= storm.peak_mm * random.gamma(8, 1 / 8, len(ages))
        away = np.abs(places - centres[:, None, None]) / storm.radius_km
        depths = strength[:, None, None] * np.exp(-(away**2) / 2)
        depths *= random.gamma(_SPECKLE**-2, _SPECKLE**2, depths.shape)
        rain[storm.first_hour + ages] += np.where(depths < _LIGHTEST_MM, 0, depths)
        track = {"storm": number, "time": times[storm.first_hour + ages], "age_hours": ages + 1}
        place = {"east_km": centres.real, "north_km": centres.imag, "radius_km": storm.radius_km}
        tracks.append(pd.DataFrame(track | place))
    return rain.round(1), pd.concat(tracks, ignore_index=True)


def _draw_storms(hours: int, aims: np.ndarray, random: np.random.Generator) -> list[_Storm]:
    # The last two are scripted: a soaking, then a downpour on its way down the valley.
    ending = [
        _Storm(hours - 90, 24, complex(aims.mean()), 0.5, 14.0, 3.5),
        _Storm(hours - 9, 12, complex(aims.mean()) + 4j, 2.0, 5.0, 22.0),
    ]
    storms = []
    for first_hour in np.sort(random.integers(hours - 120, size=hours // _HOURS_BETWEEN_STORMS)):
        radius = float(np.exp(random.uniform(np.log(1.5), np.log(9))))
        storm = _Storm(
            first_hour=int(first_hour),
            hours=int(random.integers(3, 17)),
            middle=random.choice(aims) + complex(*random.normal(0, 2, 2)),
            velocity=random.uniform(0.7, 3.0) * np.exp(2j * np.pi * random.random()),
            radius_km=radius,
            peak_mm=random.gamma(3, 10) / radius**0.9,  # small storms are the intense ones
        )
        storms.append(storm)
    return storms + ending


@dataclass(frozen=True)
class RadarTruth:
    """What tracking and explanations should find. Places are km east and north of the outlet.

    `cells` has each cell of the catchment: `east_km`, `north_km`, its `share` of the storm runoff
    and its `travel_hours`. `storms` has each storm's centre in each of its hours: `storm`, `time`,
    `age_hours`, `east_km`, `north_km` and `radius_km`. `flow` is without noise.
    """

    cells: pd.DataFrame
    storms: pd.DataFrame
    flow: pd.Series

    def __repr__(self) -> str:
        return f"<RadarTruth: {len(self.cells)} cells, {self.storms.storm.nunique()} storms, flow>"


@dataclass(frozen=True)
class RadarCatchment:
    """Hourly `records` of flow in m3/s, `rain` in mm as (time, y, x), and the `truth`."""

    records: pd.DataFrame
    rain: np.ndarray
    truth: RadarTruth

    def __repr__(self) -> str:
        hours, rows, columns = self.rain.shape
        return f"<RadarCatchment: {hours:,} hours of flow, and of rain on {rows} x {columns} cells>"

    def write(self, folder: str | Path) -> Path:
        """Write the flow, rain, elevation and outline, and return the path of their study."""
        require_extra("radar", "A simulated radar")
        cells = self.truth.cells
        path = Path(folder) / "study.toml"
        minor, major = river.warning_levels(self.truth.flow)
        study = _STUDY.format(
            clay=100 * cells.share[cells.north_km > 0].sum(),
            nearest=cells.travel_hours.min(),
            farthest=cells.travel_hours.max(),
            minor=minor,
            major=major,
            outlet=_OUTLET,
        )
        write_atomically(path.with_name("flow.csv"), csv_text(self.records.reset_index()))
        write_atomically(path.with_name("outline.geojson"), _outline_text())
        metres = np.round(500 + 30 * _NORTH_KM[:, None] - 3 * _EAST_KM)
        _write_grid(path.with_name("elevation.nc"), metres, "m")
        _write_grid(path.with_name("rain.nc"), self.rain, "mm", self.records.index)
        write_atomically(path, study)
        return path


def simulate_radar_catchment(
    years: float = 2, seed: int = 0, *, noise: float = 0.01
) -> RadarCatchment:
    """Simulate hourly rain grids and flows that end while a flood is rising.

    Parameters
    ----------
    years, seed, noise
        The record's length, the seed of its storms, and the relative error of a flow reading.

    Returns
    -------
    RadarCatchment
        The grids, the flow and the `truth`. Its `write` saves them with a study.
    """
    times = river.simulated_times(years, seed, noise, most_years=20)
    random = np.random.default_rng(seed)
    places = _EAST_KM + 1j * _NORTH_KM[:, None]
    inside = np.abs(places.imag) < _half_width(places.real)
    cells = places[inside]
    rain, storms = moving_storms(times, places, cells, random)

    falling = rain[:, inside]
    soil, share = river.soil_and_runoff_share(pd.Series(falling.mean(axis=1), times))
    yields = np.where(cells.imag > 0, _CLAY_YIELD, _LIMESTONE_YIELD)
    travel = 2 + np.round(np.abs(cells) / _WAVE_KM_AN_HOUR).astype(int)
    flow = river.baseflow(soil).rename("flow") * len(cells)
    for hours in np.unique(travel):
        flow += river.routed(share * (falling[:, travel == hours] @ yields[travel == hours]), hours)
    flow = flow.iloc[river.WARM_UP_HOURS :] / 3.6  # mm an hour on a km2, to m3/s

    table = {"east_km": cells.real, "north_km": cells.imag, "travel_hours": travel}
    truth = RadarTruth(
        cells=pd.DataFrame(table | {"share": yields / yields.sum()}),
        storms=storms[storms.time >= flow.index[0]].reset_index(drop=True),
        flow=flow,
    )
    records = river.measured(flow.to_frame(), noise, random)
    return RadarCatchment(records, rain[river.WARM_UP_HOURS :], truth)


def _half_width(east_km: np.ndarray) -> np.ndarray:
    """The catchment's outline: a pear, with its stalk at the outlet."""
    upstream = np.clip(-east_km / _LENGTH_KM, 0, 1)
    return 2 * _HALF_WIDTH_KM * np.sqrt(upstream**1.4 * (1 - upstream**1.4))


def _outline_text() -> str:
    from pyproj import Transformer

    east = -_LENGTH_KM * (1 - np.cos(np.linspace(0, np.pi, 60))) / 2
    north = _half_width(east)
    x = _OUTLET[0] + 1000 * np.concatenate([east, east[-2::-1]])
    y = _OUTLET[1] + 1000 * np.concatenate([north, -north[-2::-1]])
    ring = np.transpose(Transformer.from_crs(_CRS, "EPSG:4326", always_xy=True).transform(x, y))
    shape = {"type": "Polygon", "coordinates": [ring.round(6).tolist()]}
    feature = {"type": "Feature", "properties": {}, "geometry": shape}
    return json.dumps({"type": "FeatureCollection", "features": [feature]})


def _write_grid(
    path: Path, values: np.ndarray, unit: str, times: pd.DatetimeIndex | None = None
) -> None:
    """Write CF NetCDF, with a variable named after the file."""
    import xarray as xr
    from pyproj import CRS

    axes: dict[str, Any] = {} if times is None else {"time": times.tz_localize(None)}
    for name, origin, km in (("y", _OUTLET[1], _NORTH_KM), ("x", _OUTLET[0], _EAST_KM)):
        about = {"units": "m", "standard_name": f"projection_{name}_coordinate"}
        axes[name] = name, origin + 1000 * km, about
    variable = tuple(axes), values, {"units": unit, "grid_mapping": "crs"}
    grids = xr.Dataset({path.stem: variable, "crs": ((), 0, CRS(_CRS).to_cf())}, axes)
    packing = {"zlib": True, "complevel": 1, "chunksizes": np.minimum(values.shape, 240).tolist()}
    with drafted(path) as draft:
        grids.to_netcdf(draft, engine="netcdf4", encoding={path.stem: packing})
