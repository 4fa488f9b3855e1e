"""Warnings judged as a duty officer would: flood by flood, and by the chances that were given."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, Clock
from riverlens.common.files import TEXT
from riverlens.common.tables import Tables, joined_tables
from riverlens.features import shifted

CHANCE_EDGES = np.array([0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
# Crossings, or warnings, with less than this between them are one.
_SEPARATION = DAY


@dataclass(frozen=True)
class LevelWatch:
    """The watch kept on one level. Arrays follow `observed`, which is on the regular clock.

    `chance` is that of passing the level within the horizon, and NaN where none was issued.
    `warned` marks where a warning of it, or of a higher level, was in force.
    `scored` marks the issue times that count, so a flood with no forecast is still a miss.
    """

    observed: pd.Series
    highest_ahead: np.ndarray
    chance: np.ndarray
    scored: np.ndarray
    level: float
    warned: np.ndarray
    horizon: pd.Timedelta
    clock: Clock
    every_step: bool = True  # whether a forecast was due at each one

    @property
    def _above(self) -> np.ndarray:
        """Where the river is above the level. In a gap it counts as where it was last seen."""
        return (self.observed.ffill() > self.level).to_numpy()

    def events(self) -> pd.DataFrame:
        """A row for each hit, miss and false alarm. Times are instants.

        A flood is a hit if a warning was in force when it first passed the level. A warning is
        false if the river stayed below the level until a horizon after its end.
        """
        times = self.observed.index
        values = self.observed.to_numpy()
        steps = max(self.clock.steps(self.horizon), 1)
        gap = max(self.clock.steps_to_cover(_SEPARATION), steps)
        above = self._above
        warned = self.scored & self.warned
        rows = []
        for first, last in _spells(above, gap):
            # A simulation speaks of its own time, and a forecast of the steps after it.
            start = first - 1 if self.horizon else first
            if not (first and self.scored[start]):
                continue
            is_hit = warned[start]
            while is_hit and start and warned[start - 1] and not above[start - 1]:
                start -= 1
            gained = (times[first] - times[start]) / HOUR if is_hit else np.nan
            peak = np.nanmax(values[first : last + 1])
            rows.append((first, "hit" if is_hit else "miss", peak, gained))
        for first, last in _spells(warned, gap):
            span = slice(first, last + steps + 1)
            if not above[span].any() and not np.isnan(self.highest_ahead[last]):
                rows.append((first, "false alarm", np.nanmax(values[span]), np.nan))
        table = pd.DataFrame(sorted(rows), columns=["time", "outcome", "peak", "hours_gained"])
        table = table.astype({"outcome": TEXT, "peak": float, "hours_gained": float})
        return table.assign(time=times[table.time.to_numpy(int)])

    def scores(self) -> dict[str, float]:
        """The counts and their scores, which are NaN where there is nothing to divide by."""
        events = self.events()
        chance, passed = self._pairs()
        hits, misses, false = (
            int((events.outcome == kind).sum()) for kind in ("hit", "miss", "false alarm")
        )
        return {
            "events": hits + misses,
            "hits": hits,
            "misses": misses,
            "false_alarms": false,
            "detection": _ratio(hits, hits + misses),
            "false_alarm_ratio": _ratio(false, hits + false),
            "csi": _ratio(hits, hits + misses + false),
            "median_hours_gained": events.hours_gained.median() if hits else np.nan,
            "rows": len(passed),
            "brier": _ratio(((chance - passed) ** 2).sum(), len(passed)),
            # Below the level, persistence never warns.
            "persistence_brier": _ratio(passed.sum(), len(passed)),
        }

    def reliability(self) -> pd.DataFrame:
        """How often the level was passed, by the chance that was given."""
        chance, passed = self._pairs()
        bins = np.searchsorted(CHANCE_EDGES[1:-1], chance, "right")
        groups = pd.DataFrame({"chance": chance, "passed": passed}).groupby(bins)
        table = groups.agg(
            rows=("chance", "size"), chance=("chance", "mean"), frequency=("passed", "mean")
        )
        return table.assign(lowest=CHANCE_EDGES[table.index], highest=CHANCE_EDGES[table.index + 1])

    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Chances and outcomes while the river is below, as a flood in progress is too easy."""
        above = self._above if self.horizon else shifted(self._above, 1, 0).astype(bool)
        rows = self.scored & ~above & ~np.isnan(self.highest_ahead)
        rows &= self.every_step | ~np.isnan(self.chance)
        # Where no forecast was issued, nobody was warned.
        return np.nan_to_num(self.chance[rows]), (self.highest_ahead[rows] > self.level) * 1.0


def warning_tables(watches: dict[tuple[str, str], LevelWatch]) -> Tables:
    """Hits, misses and false alarms, for watches by part and level's name. Times are labels."""
    parts = []
    for (part, name), watch in watches.items():
        keys = {"part": part, "level": name, "threshold": watch.level}
        tables = {
            "warning_scores": pd.DataFrame([watch.scores()]),
            "warning_events": watch.clock.label_table(watch.events()),
            "warning_reliability": watch.reliability(),
        }
        parts.append({title: t.assign(**keys)[[*keys, *t]] for title, t in tables.items()})
    return joined_tables(parts)


def _spells(marked: np.ndarray, gap: int) -> list[tuple[int, int]]:
    """The first and last position of each run of marks, joined over at most `gap` steps."""
    places = np.flatnonzero(marked)
    runs = np.split(places, np.flatnonzero(np.diff(places) > gap) + 1)
    return [(int(run[0]), int(run[-1])) for run in runs if len(run)]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
