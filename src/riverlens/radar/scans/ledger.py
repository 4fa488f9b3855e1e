"""The account that is kept while the scans go by: what was used, and what was not."""

import logging
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from riverlens.errors import InputError
from riverlens.radar.scans.reading import Radar, Scan, Skipped

log = logging.getLogger(__name__)


@dataclass
class Ledger:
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
            self._most_rain, self.wettest = rain, (radar, scan, rate)

    def nothing_read(self) -> InputError:
        cause = "".join(f" {skip.source}: {skip.reason}." for skip in self.skipped[:1])
        return InputError(
            f"No scan could be read.{cause} Give scans of reflectivity as the radar wrote them, "
            "loose or in a zip archive."
        )
