"""Round storms that cross a grid in straight lines, swelling and then dying away."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_HOURS_BETWEEN_STORMS = 40
_SPECKLE = 0.2  # the spread of a cell's rain about the storm's smooth shape
_LIGHTEST_MM = 0.3


@dataclass(frozen=True)
class _Storm:
    """It is at `middle` (east + north j, in km) halfway through its life."""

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
