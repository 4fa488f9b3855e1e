"""From rain to a measured flow: the soil, the channels and the gauge's error."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from riverlens.errors import InputError

SOIL_CAPACITY_MM = 75.0
WARM_UP_HOURS = 2400
BUCKET_MM = 0.2
# A record's last storm is scripted, in mm an hour: a soaking, a pause, and then a downpour.
LAST_STORM = np.append(
    np.repeat([1.4, 0.0], [36, 70]), [0.4, 1.0, 1.8, 3.0, 4.4, 5.6, 6.4, 5.2, 4.0, 2.2, 0.8, 0.2]
)

_LAST_STAMP = pd.Timestamp("2024-11-14 18:00", tz="UTC")
_HOURS_A_YEAR = 8766
_SOIL_DRAINAGE_HOURS = 1200
_HOURS_BETWEEN_STORMS = 70


def simulated_times(years: float, seed: int, noise: float, most_years: int) -> pd.DatetimeIndex:
    """The hours of a record, after those that warm the soil up. Refuses settings out of range."""
    if not 0.1 <= years <= most_years:
        raise InputError(f"years is {years}. Give a length between 0.1 and {most_years}.")
    if seed < 0 or not 0 <= noise <= 1:
        raise InputError(f"seed is {seed} and noise is {noise}. Use seed >= 0, noise 0 to 1.")
    hours = WARM_UP_HOURS + round(years * _HOURS_A_YEAR)
    return pd.date_range(end=_LAST_STAMP, periods=hours, freq="h", name="time")


def storms(hours: int, random: np.random.Generator) -> Iterator[tuple[int, float, np.ndarray]]:
    """Each storm's first hour, its depth in mm, and its smooth shape over its hours."""
    for start in random.integers(hours - 48, size=hours // _HOURS_BETWEEN_STORMS):
        depth = random.gamma(0.9, 13)
        duration = min(3 + int(depth / 2.5 + random.exponential(4)), 36)
        yield start, depth, np.hanning(duration + 2)[1:-1]


def soil_and_runoff_share(rain: pd.Series, depth_factor: float = 1) -> tuple[pd.Series, np.ndarray]:
    """The store, and the share of each hour's rain that runs off: 0.05 + 0.55 (store / capacity)^2.

    A full store passes what it cannot hold to deep groundwater, so the response to wetness levels
    off. A soil `depth_factor` times as deep is that much slower, and is given per usual depth.
    """
    summer = -np.cos(2 * np.pi * (rain.index.day_of_year.to_numpy() - 15) / 365.25)
    losses = 1 / _SOIL_DRAINAGE_HOURS + (0.045 + 0.04 * summer) / SOIL_CAPACITY_MM
    store = SOIL_CAPACITY_MM / 2
    stores = []
    shares = []
    for depth, loss in zip(rain.tolist(), losses.tolist(), strict=True):
        share = 0.05 + 0.55 * (store / SOIL_CAPACITY_MM) ** 2
        gain = (1 - share) * depth / depth_factor
        store = min(store * (1 - loss / depth_factor) + gain, SOIL_CAPACITY_MM)
        stores.append(store)
        shares.append(share)
    return pd.Series(stores, rain.index, name="soil"), np.array(shares)


def baseflow(soil: pd.Series) -> pd.Series:
    """What drains from the soil, in mm an hour."""
    recharge = soil * (soil / SOIL_CAPACITY_MM) / _SOIL_DRAINAGE_HOURS
    return recharge.ewm(alpha=1 / 200, adjust=False).mean()


def routed(runoff: pd.Series | np.ndarray, travel_hours: int) -> np.ndarray:
    """A two-hour rise to a peak at the travel time, then a quick and a slower recession."""
    since_peak = np.arange(240)
    recession = 0.87 * np.exp(-since_peak / 3.5) + 0.13 * np.exp(-since_peak / 30)
    response = np.concatenate([np.zeros(travel_hours - 2), [0.06, 0.4], recession])
    return np.convolve(runoff, response / response.sum())[: len(runoff)]


def measured(flows: pd.DataFrame, noise: float, random: np.random.Generator) -> pd.DataFrame:
    """Flows with a drifting relative error."""
    memory = 0.7
    shocks = pd.DataFrame(random.normal(size=flows.shape), flows.index, flows.columns)
    errors = shocks.ewm(alpha=1 - memory).mean() * math.sqrt((1 + memory) / (1 - memory))
    return (flows * np.exp(noise * errors)).round(3)


def warning_levels(flow: pd.Series) -> tuple[float, float]:
    """A minor and a major level, in round numbers."""
    minor, major = (float(f"{q:.2g}") for q in flow.quantile([0.99, 0.999]))
    return minor, major
