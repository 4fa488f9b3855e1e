"""What a conversion did: the account that is kept while the scans go by, and its summary."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import duration_words
from riverlens.common.words import count_words, list_words, number_words
from riverlens.errors import InputError
from riverlens.radar.scans.attenuation import COEFFICIENTS
from riverlens.radar.scans.gridding import MapGrid
from riverlens.radar.scans.reading import Radar, Scan, Skipped

log = logging.getLogger(__name__)


@dataclass
class Tally:
    """The files that were skipped and the scans that were used so far."""

    files: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    used: Counter[Radar] = field(default_factory=Counter)
    wettest: tuple[Radar, Scan, np.ndarray] | None = None
    _most_rain: float = -1.0

    @property
    def faults(self) -> dict[str, str]:
        return {str(skip.source): skip.reason for skip in self.skipped if not skip.is_sound}

    def skip(self, skipped: Skipped) -> None:
        self.skipped.append(skipped)
        # A lone file's fault is the error that follows.
        if not skipped.is_sound and self.files > 1:
            log.warning(f"Skipped {skipped.source}: {skipped.reason}.")

    def use(self, radar: Radar, scan: Scan, rate: np.ndarray) -> None:
        self.used[radar] += 1
        if (rain := float(np.nansum(rate))) > self._most_rain:
            self._most_rain = rain
            self.wettest = (radar, scan, rate)

    def nothing_read(self) -> InputError:
        cause = f" {self.skipped[0].source}: {self.skipped[0].reason}." if self.skipped else ""
        return InputError(
            f"No scan could be read.{cause} Give scans of reflectivity as the radar wrote them, "
            "loose or in a zip archive."
        )


@dataclass(frozen=True)
class Summary:
    """What a conversion did. `interval` is None where the frames are snapshots in mm/h.

    `skipped` has each faulty file with the reason.
    `spare` counts sound files that were not needed: copies, higher elevations, other moments.
    """

    out: Path
    picture: Path
    radars: dict[Radar, int]
    grid: MapGrid
    zr: tuple[float, float]
    interval: pd.Timedelta | None
    first: pd.Timestamp
    last: pd.Timestamp
    frames: int
    missing: int
    highest: float
    skipped: dict[str, str]
    spare: int

    def __repr__(self) -> str:
        return "\n".join([*self.findings(), f"Rain: {self.out}", f"Picture: {self.picture}"])

    def findings(self) -> list[str]:
        """The summary in sentences."""
        lines = [self._radar_words(radar, count) for radar, count in self.radars.items()]
        if len(self.radars) > 1:
            lines.append("The radars are merged. Where they overlap, the nearer one counts more.")
        left_out = []
        if self.skipped:
            left_out.append(f"{count_words(len(self.skipped), 'file')} that could not be read")
        if self.spare:
            kinds = "a copy, an overlapping sum, or another elevation or moment"
            left_out.append(f"{count_words(self.spare, 'file')} with {kinds}")
        if left_out:
            lines.append(f"Left out: {list_words(left_out)}.")
        when = " to ".join(f"{time:%Y-%m-%d %H:%M}" for time in sorted({self.first, self.last}))
        rows, columns = self.grid.shape
        cells = f"on {columns} x {rows} cells of {self.grid.cell_m:g} m"
        if self.interval is None:
            lines.append(
                f"{count_words(self.frames, 'snapshot')}, {when} UTC, {cells}. "
                "This is a rate in mm/h: a depth needs scans at most 15 min apart."
            )
        else:
            gaps = f" {self.missing:,} missing for want of scans." if self.missing else ""
            lines.append(
                f"{count_words(self.frames, 'interval')} of {duration_words(self.interval)} ending "
                f"{when} UTC, {cells}.{gaps}"
            )
        if self.missing < self.frames:
            unit = f"mm in {duration_words(self.interval)}" if self.interval else "mm/h"
            lines.append(f"The wettest cell has {number_words(self.highest)} {unit}.")
        return lines

    def _radar_words(self, radar: Radar, count: int) -> str:
        if radar.site is None:
            return f"{radar.name}: {count_words(count, 'composite')}, not corrected again."
        band = f"{radar.band} band" if radar.band else "band unknown"
        corrected = "clutter and attenuation" if radar.band in COEFFICIENTS else "clutter only"
        return (
            f"Radar {radar.name} (longitude {radar.site[0]:.3f}, latitude {radar.site[1]:.3f}, "
            f"{band}): {count_words(count, 'scan')}, corrected for {corrected}; "
            f"Z = {self.zr[0]:g} R^{self.zr[1]:g}."
        )
