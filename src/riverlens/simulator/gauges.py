"""A catchment with rain gauges.

Storms pass over four rain gauges, three of them inside the catchment. One soil store decides how
much rain runs off: the wetter, the more, until it is full. Runoff from each gauge's area reaches
the outlet after that gauge's travel time, and what drains from the soil becomes baseflow.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.files import csv_text, write_atomically
from riverlens.errors import InputError
from riverlens.simulator import river


@dataclass(frozen=True)
class _Gauge:
    place: str
    area_share: float
    travel_hours: int


_GAUGES = {
    "rain_valley": _Gauge("Valley Farm", 0.2, 3),
    "rain_forest": _Gauge("Forest Lodge", 0.5, 6),
    "rain_summit": _Gauge("Summit", 0.3, 10),
}
_OUTSIDE = "rain_coast"
# The upstream flow gauge measures the runoff of this rain gauge's area.
_HEADWATER = "rain_summit"
_UPSTREAM_TRAVEL_HOURS = 4

_FLOW_PER_MM_AN_HOUR = 240 / 3.6  # m3/s from 240 km2

_STUDY = """\
# A simulated catchment: no number here was measured. Copy this file to start a study of your own.
name = "Simulated catchment"

[target]
series = "flow"
leads = ["1h", "3h", "6h", "12h"]
warnings = {{ minor = {minor:g}, major = {major:g} }}  # m3/s

[series.flow]
file = "gauges.csv"  # relative to this file; the column has the series' name
kind = "flow"
unit = "m3/s"
label = "Millbridge"

[series.flow_upstream]
file = "gauges.csv"
kind = "flow"
unit = "m3/s"
label = "High Ford"
"""
_RAIN_TABLE = """
# {remark}
[series.{name}]
file = "gauges.csv"
kind = "rain"
unit = "mm"
label = "{place}"
"""


@dataclass(frozen=True)
class Truth:
    """What an explanation should find.

    `shares` is each rain gauge's share of the storm runoff. `travel_times` runs from the stamp of
    a gauge's rain, or of the upstream flow, to the peak that it causes at the outlet. `soil` and
    `soil_capacity` are in mm, and `flow` is the outlet's flow without noise or gaps.
    """

    shares: dict[str, float]
    travel_times: dict[str, pd.Timedelta]
    dominant_gauge: str
    irrelevant_gauge: str
    soil: pd.Series = field(repr=False)
    soil_capacity: float
    flow: pd.Series = field(repr=False)


@dataclass(frozen=True)
class SimulatedCatchment:
    """Hourly `records` as gauges would report them, in m3/s and mm, and the `truth` behind them."""

    records: pd.DataFrame
    truth: Truth

    def __repr__(self) -> str:
        return f"<SimulatedCatchment: {len(self.records):,} hours of {', '.join(self.records)}>"

    def write(self, folder: str | Path) -> Path:
        """Write `gauges.csv` and `study.toml` into a folder, and return the study's path."""
        minor, major = river.warning_levels(self.truth.flow)
        study = _STUDY.format(minor=minor, major=major)
        for name, gauge in _GAUGES.items():
            remark = (
                f"The truth: {100 * self.truth.shares[name]:.0f} % of the storm runoff, "
                f"{gauge.travel_hours} h from the outlet."
            )
            study += _RAIN_TABLE.format(remark=remark, name=name, place=gauge.place)
        remark = "The truth: outside the catchment, with no effect on the river."
        study += _RAIN_TABLE.format(remark=remark, name=_OUTSIDE, place="Coast")
        path = Path(folder) / "study.toml"
        write_atomically(path.with_name("gauges.csv"), csv_text(self.records.reset_index()))
        write_atomically(path, study)
        return path


def simulate_catchment(
    years: float = 3,
    seed: int = 0,
    *,
    noise: float = 0.01,
    gaps: bool = True,
    soil_depth: float = 1,
) -> SimulatedCatchment:
    """Simulate an hourly record of gauges that ends while a flood is rising.

    Parameters
    ----------
    years, seed
        The record's length, and the seed of its weather.
    noise, gaps
        The relative error of a flow reading, and whether every gauge fails now and then.
    soil_depth
        A factor on the store's capacity, and so on the time that it takes to fill and empty.

    Returns
    -------
    SimulatedCatchment
        The `records`, and the `truth` that an explanation should find.
    """
    if not 0.01 <= soil_depth <= 100:
        raise InputError(f"soil_depth is {soil_depth}. Give a factor between 0.01 and 100.")
    times = river.simulated_times(years, seed, noise, most_years=200)
    hours = len(times) - river.WARM_UP_HOURS
    random = np.random.default_rng(seed)
    rain = _rain(times, random)
    soil, runoff = _soil_and_runoff(rain, soil_depth)
    flows = _route(soil, runoff)

    records = _measure(flows.iloc[-hours:], rain.iloc[-hours:], noise, random)
    volumes = runoff.iloc[-hours:].sum().reindex(rain.columns, fill_value=0.0)
    truth = Truth(
        shares=(volumes / volumes.sum()).to_dict(),
        travel_times={name: gauge.travel_hours * HOUR for name, gauge in _GAUGES.items()}
        | {"flow_upstream": _UPSTREAM_TRAVEL_HOURS * HOUR},
        dominant_gauge=volumes.idxmax(),
        irrelevant_gauge=_OUTSIDE,
        soil=soil_depth * soil.iloc[-hours:],
        soil_capacity=soil_depth * river.SOIL_CAPACITY_MM,
        flow=flows["flow"].iloc[-hours:],
    )
    return SimulatedCatchment(_with_gaps(records, random) if gaps else records, truth)


def _rain(times: pd.DatetimeIndex, random: np.random.Generator) -> pd.DataFrame:
    """Hourly depths. A storm has its own strength, timing and bursts at each gauge."""
    names = [*_GAUGES, _OUTSIDE]
    rain = np.zeros((len(times), len(names)))
    ending = river.LAST_STORM[:-3]  # The record ends before the downpour does.
    free_hours = len(times) - len(ending)
    for start, depth, shape in river.storms(free_hours, random):
        for column, name in enumerate(names):
            if random.random() < (0.6 if name == _OUTSIDE else 0.15):
                continue
            bursts = shape * random.gamma(1.5, size=len(shape))
            first = start + random.integers(5)
            local_depth = depth * random.gamma(4, 1 / 4)
            rain[first : first + len(shape), column] += local_depth * bursts / bursts.sum()
    # The coast also has showers of its own, so it is as wet as the rest.
    rain[:, -1] += np.roll(rain[:, -1], len(times) // 3)
    rain[free_hours:, :-1] = ending[:, None] * random.gamma(30, 1 / 30, (len(ending), len(_GAUGES)))
    return pd.DataFrame(rain, times, names)


def _soil_and_runoff(rain: pd.DataFrame, depth: float) -> tuple[pd.Series, pd.DataFrame]:
    """The store, and each gauge's runoff as a depth over the whole catchment."""
    falling = rain[list(_GAUGES)] * [gauge.area_share for gauge in _GAUGES.values()]
    soil, shares = river.soil_and_runoff_share(falling.sum(axis="columns"), depth)
    return soil, falling.mul(shares, axis="index")


def _route(soil: pd.Series, runoff: pd.DataFrame) -> pd.DataFrame:
    """The flow at the outlet and at the upstream gauge."""
    baseflow = river.baseflow(soil)
    parts = {
        name: gauge.area_share * baseflow + river.routed(runoff[name], gauge.travel_hours)
        for name, gauge in _GAUGES.items()
    }
    lead_in = _GAUGES[_HEADWATER].travel_hours - _UPSTREAM_TRAVEL_HOURS
    upstream = _GAUGES[_HEADWATER].area_share * baseflow
    upstream += river.routed(runoff[_HEADWATER], lead_in)
    flows = pd.DataFrame({"flow": sum(parts.values()), "flow_upstream": upstream})
    return flows * _FLOW_PER_MM_AN_HOUR


def _measure(
    flows: pd.DataFrame, rain: pd.DataFrame, noise: float, random: np.random.Generator
) -> pd.DataFrame:
    """Flow with a drifting error, and rain in whole tips of a bucket that keeps the remainder."""
    tips = rain.cumsum() // river.BUCKET_MM
    depths = (tips - tips.shift(fill_value=0)) * river.BUCKET_MM
    return river.measured(flows, noise, random).join(depths.round(1))


def _with_gaps(records: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """About four outages a year at each gauge, sparing the start and the last two weeks."""
    missing = np.zeros(records.shape, bool)
    for column in missing.T:
        for start in random.integers(24, len(records) - 17 * 24, size=1 + len(records) // 2200):
            column[start : start + min(1 + int(random.exponential(14)), 72)] = True
    return records.mask(missing)
