"""From the numbers in a grid to millimetres."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riverlens.errors import InputError
from riverlens.records.formats.netcdf import UNDECLARED_FILL
from riverlens.records.request import quoted
from riverlens.records.units import rain_scale
from riverlens.study.radar import RadarSettings

_ROUNDING_MM = 0.005  # interpolation and packing leave dry cells just below zero
_DRY_DBZ, _WILDEST_DBZ = 0.0, 90.0


def _most_rain(seconds: np.ndarray) -> np.ndarray:
    """Half as much again as the envelope of the world's record rainfalls, in mm."""
    return np.asarray(1.5 * 422 * (seconds / 3600) ** 0.475)


@dataclass(frozen=True)
class Amount:
    """A file's values times `scale` are mm: in each frame or, for a rate, in `per` seconds."""

    radar: RadarSettings
    scale: float
    per: int | None
    is_dbz: bool = False

    @classmethod
    def of(cls, stated: str | None, radar: RadarSettings, source: str, table: str) -> Self:
        unit = (radar.unit or stated or "").strip()
        if unit.lower() in ("dbz", "dbzh"):
            return cls(radar, 1.0, 3600, is_dbz=True)
        try:
            if unit:
                return cls(radar, *rain_scale(unit))
        except InputError:
            pass
        place = f"[{table}] gives" if radar.unit else f"{source} states"
        fault = f"the unit {quoted(unit)}, which is no unit of rain" if unit else "no unit"
        raise InputError(
            f'{place} {fault}. In [{table}], set unit = "mm" for the depth in a frame, "0.1 mm" '
            'for tenths, "mm/h" for a rate, or "dBZ".'
        )

    def without_codes(self, values: np.ndarray, packing: tuple[float, float]) -> np.ndarray:
        """With NaN for the values that stand for no reading, packed or not. Works in place."""
        scale, offset = packing
        if self.radar.empty == "dry":
            # A frame with nothing in it is dry too, since such a product cannot mark an outage.
            values[np.isnan(values)] = 0
        for code in (*self.radar.missing, UNDECLARED_FILL):
            for value in {code, code * scale + offset}:
                margin = 1e-6 * abs(value)
                values[(values >= value - margin) & (values <= value + margin)] = np.nan
        if self.is_dbz:
            values[np.isfinite(values) & (np.abs(values) > _WILDEST_DBZ)] = np.nan
            np.maximum(values, _DRY_DBZ, out=values)
        return values

    def depths(self, values: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Frames that cover so many seconds each, in mm. Impossible depths are missing."""
        seconds = seconds[:, None, None]
        if self.is_dbz:
            a, b = self.radar.zr
            values = np.where(values <= _DRY_DBZ, 0, (10 ** (values / 10) / a) ** (1 / b))
        values *= self.scale * (seconds / self.per if self.per else 1)
        values[(values < -_ROUNDING_MM) | (values > _most_rain(seconds))] = np.nan
        return np.maximum(values, 0, out=values)
