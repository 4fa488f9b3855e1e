"""From the numbers in a grid to millimetres."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from riverlens.errors import InputError
from riverlens.radar.grids.layout import GridFile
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
class RainUnit:
    """A file's unit. Its values times `scale` are mm in a frame or, as a rate, `per` seconds."""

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

    def are_codes(self, values: np.ndarray) -> np.ndarray:
        """Which values lie below any reading."""
        return values < -(_WILDEST_DBZ if self.is_dbz else _ROUNDING_MM / self.scale)

    def is_listed_missing(self, code: float) -> bool:
        return any(_places_of(self.radar.missing, np.array(code), (1, 0)))

    def without_codes(self, values: np.ndarray, file: GridFile, empty: float | None) -> np.ndarray:
        """The values with 0 for the codes of no rain and `empty`, and NaN for no reading."""
        dry = [*_places_of(self.radar.dry, values, file.packing)]
        if empty is not None and not file.declared.zero:
            # A frame with nothing in it is dry too, since such a product cannot mark an outage.
            dry.append(np.isnan(values) if np.isnan(empty) else values == empty)
        missing = [*_places_of((*self.radar.missing, UNDECLARED_FILL), values, file.packing)]
        values = file.declared.decode(values)
        for places, meaning in ((missing, np.nan), (dry, 0)):
            for chosen in places:
                values[chosen] = meaning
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
        return possible(values, seconds)


def possible(depths: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The depths, with NaN for what cannot have fallen in so many seconds. Works in place."""
    depths[(depths < -_ROUNDING_MM) | (depths > _most_rain(seconds))] = np.nan
    return np.maximum(depths, 0, out=depths)


def _places_of(
    codes: tuple, values: np.ndarray, packing: tuple[float, float]
) -> Iterator[np.ndarray]:
    """A mask of the values for each code, which a study may give packed or unpacked."""
    scale, offset = packing
    for value in {*codes, *(code * scale + offset for code in codes)}:
        margin = 1e-6 * abs(value)
        yield (values >= value - margin) & (values <= value + margin)
