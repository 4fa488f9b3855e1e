"""A basin of five gauged sites: three headwaters, and two towns on the river below them.

Each site has a catchment of its own, with a soil store and a rain gauge. Channels delay and flatten
the flow from above, and lose none of it.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.common.files import csv_text, write_atomically
from riverlens.simulator import river
from riverlens.simulator.dam import operate, tables


@dataclass(frozen=True)
class _Site:
    """`area` in km2 is its own, and `above` has the hours of travel from each site upstream."""

    name: str
    place: tuple[float, float]
    area: float
    response_hours: int
    above: dict[str, int] = field(default_factory=dict)


_SITES = {
    "highford": _Site("High Ford", (46.62, 7.08), 210, 11),
    "alderbrook": _Site("Alder Brook", (46.66, 7.36), 140, 8),
    "millbridge": _Site("Millbridge", (46.52, 7.24), 50, 4, {"highford": 5, "alderbrook": 4}),
    "stonecreek": _Site("Stone Creek", (46.44, 7.47), 120, 12),
    "rivermouth": _Site("Rivermouth", (46.33, 7.31), 60, 4, {"millbridge": 9, "stonecreek": 4}),
}

_STUDY = """\
# A simulated basin: no number here was measured. Copy this file to start a study of your own.
name = "Simulated basin"

[target]
leads = ["3h", "6h", "12h", "18h"]  # shared by the sites
"""
_SITE = """
[series.flow_{key}]
file = "gauges.csv"
kind = "flow"
unit = "m3/s"
label = "{site.name}"

[series.rain_{key}]
file = "gauges.csv"
kind = "rain"
unit = "mm"
label = "{site.name}"

[sites.{key}]
name = "{site.name}"
series = "flow_{key}"
inputs = [{inputs}]
place = [{site.place[0]}, {site.place[1]}]
warnings = {{ minor = {minor:g}, major = {major:g} }}  # m3/s
"""
_DAMMED = "stonecreek"
_DAM = """
[series.level_stonelake]
file = "gauges.csv"
kind = "level"
unit = "m"
label = "Stone Lake"

[series.release]
file = "gauges.csv"
kind = "flow"
unit = "m3/s"
label = "Stone Dam"

[sites.stonelake]
name = "Stone Lake"
series = "level_stonelake"
inputs = ["flow_stonecreek", "rain_stonecreek"]
place = [46.41, 7.43]
warnings = { minor = 412.3, major = 412.8 }  # m
reservoir = { storage = "storage.csv", spillway = "spillway.csv", release = "release" }
"""


@dataclass(frozen=True, repr=False)
class SimulatedBasin:
    """Hourly `records` as gauges would report them, and each site's true `flows` in m3/s.

    `travel_times` runs from each site to the one below it.
    """

    records: pd.DataFrame
    flows: pd.DataFrame
    travel_times: dict[str, pd.Timedelta]

    def __repr__(self) -> str:
        return f"<SimulatedBasin: {len(self.records):,} hours at {', '.join(self.flows)}>"

    def write(self, folder: str | Path) -> Path:
        """Write `gauges.csv` and `study.toml` into a folder, and return the study's path."""
        study = _STUDY
        has_dam = "release" in self.records
        for key, site in _SITES.items():
            names = [*(f"flow_{above}" for above in site.above), f"rain_{key}"]
            inputs = ", ".join(f'"{name}"' for name in names)
            inputs = inputs.replace(f"flow_{_DAMMED}", "level_stonelake") if has_dam else inputs
            minor, major = river.warning_levels(self.flows[key])
            study += _SITE.format(key=key, site=site, inputs=inputs, minor=minor, major=major)
        path = Path(folder) / "study.toml"
        write_atomically(path.with_name("gauges.csv"), csv_text(self.records.reset_index()))
        if has_dam:
            study += _DAM
            for name, table in tables().items():
                write_atomically(path.with_name(name), csv_text(table))
        write_atomically(path, study)
        return path


def simulate_basin(
    years: float = 2, seed: int = 0, *, noise: float = 0.01, dam: bool = False
) -> SimulatedBasin:
    """Simulate an hourly record of a basin that ends while a flood is on its way down.

    Parameters
    ----------
    years, seed
        The record's length, and the seed of its weather.
    noise
        The relative error of a flow reading.
    dam
        Whether a reservoir lies below Stone Creek.

    Returns
    -------
    SimulatedBasin
        The `records`, and the true `flows` and `travel_times`.
    """
    times = river.simulated_times(years, seed, noise, most_years=200)
    random = np.random.default_rng(seed)
    rain = _rain(times, random)
    flows = pd.DataFrame(index=times)
    leaving: dict[str, np.ndarray] = {}
    for key, site in _SITES.items():
        soil, share = river.soil_and_runoff_share(rain[key])
        depth = river.baseflow(soil) + river.routed(rain[key] * share, site.response_hours)
        flows[key] = depth * site.area / 3.6
        for above, hours in site.above.items():
            flows[key] += _down_the_channel(leaving[above], hours)
        leaving[key] = flows[key].to_numpy()
        if dam and key == _DAMMED:
            lake = operate(leaving[key]).set_axis(times)
            leaving[key] = (lake.release + lake.spill).to_numpy()
    flows = flows.iloc[river.WARM_UP_HOURS :]
    tips = rain.cumsum() // river.BUCKET_MM
    depths = (tips.diff() * river.BUCKET_MM).round(1).add_prefix("rain_")
    records = river.measured(flows, noise, random).add_prefix("flow_").join(depths)
    if dam:
        records = records.assign(level_stonelake=lake.level.round(3), release=lake.release)
    travel = {a: pd.Timedelta(hours=h) for site in _SITES.values() for a, h in site.above.items()}
    return SimulatedBasin(records, flows, travel)


def _rain(times: pd.DatetimeIndex, random: np.random.Generator) -> pd.DataFrame:
    """Hourly depths. A storm has its own strength and timing in each catchment, or misses it."""
    rain = np.zeros((len(times), len(_SITES)))
    ending = river.LAST_STORM
    free_hours = len(times) - len(ending)
    for start, depth, shape in river.storms(free_hours, random):
        for column in np.flatnonzero(random.random(len(_SITES)) > 0.2):
            bursts = shape * random.gamma(1.5, size=len(shape))
            first = start + random.integers(5)
            local_depth = depth * random.gamma(3, 1 / 3)
            rain[first : first + len(shape), column] += local_depth * bursts / bursts.sum()
    rain[free_hours:] = ending[:, None] * random.gamma(30, 1 / 30, (len(ending), len(_SITES)))
    return pd.DataFrame(rain, times, list(_SITES))


def _down_the_channel(flow: np.ndarray, hours: int) -> np.ndarray:
    """The flow, spread over a triangle whose middle lies at the travel time."""
    half = hours // 2
    response = np.append(np.zeros(hours - half), np.bartlett(2 * half + 3)[1:-1])
    return np.convolve(flow, response / response.sum())[: len(flow)]
