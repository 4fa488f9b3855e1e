"""The geometry of the hydrograph of the live page and the bulletin. A template makes it SVG.

It is in per cent of its box, so that it stretches to any screen while its text does not.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.common.words import capitalised, number_words
from riverlens.issuing import Forecast

_TICK_STEPS = [n * HOUR for n in (1, 2, 3, 6, 12)] + [n * DAY for n in (1, 2, 4, 7, 14, 30, 90)]
_MOST_TICKS = 8
_MOST_ON_A_PHONE = 5
_LONGEST_NAME = 12
# The band may stretch the axis by this share, and a level that is not warned of by that.
_BAND_ROOM, _LEVEL_ROOM = 0.3, 0.6
# The height of a label, in per cent.
_LINE = 7


class Tick(NamedTuple):
    """A mark on an axis. One that `is_minor` is left out on a phone.

    A level's label stands in the column `slot` above its line, or with -1, below it.
    """

    at: float
    label: str
    other: str = ""
    is_minor: bool = False
    slot: int = 0


class Hydrograph:
    """The river's past and its forecast. `x` and `y` run from 0 to 100, from the top left.

    `earlier` has forecasts as JSON gives them, and the level `in_force` is always in the picture.
    """

    def __init__(
        self,
        forecast: Forecast,
        earlier: Sequence[dict[str, Any]] = (),
        in_force: str | None = None,
    ) -> None:
        self.forecast = forecast
        self.leads = forecast.forecasts
        self.end = self.leads[-1].valid_time
        past = max(1.5 * forecast.horizon, 12 * forecast.clock.step)
        self.start = forecast.issue_time - past
        self.observed = forecast.observed.loc[self.start :]
        self.low, self.high = self._range(in_force)
        logged = {pd.Timestamp(each["issue_time"]): each for each in earlier}
        self.earlier = {time: self._logged_path(time, logged[time]) for time in sorted(logged)}

    def _range(self, in_force: str | None) -> tuple[float, float]:
        """The y axis' range. A wide band is clipped, or it would flatten readings and levels."""
        forecast = self.forecast
        levels = sorted(forecast.levels.values())
        warned = [w.level for w in forecast.warnings if w.is_warned or w.name == in_force]
        values = [*self.observed.dropna(), *(lead.value for lead in self.leads)]
        band = [value for lead in self.leads for value in lead.quantiles.values()]
        # A calm river must look calm, so the lowest level is always in the picture.
        low, high = min([*values, *levels[:1]]), max([*values, *levels[:1], *warned])
        is_from_zero = forecast.target.kind == "flow" and low >= 0
        size = high - (0 if is_from_zero else low) or max(band) - min(band)
        near = [level for level in levels if level - high < _LEVEL_ROOM * size]
        high = max([high, min(max(band), high + _BAND_ROOM * size), *near])
        low = min(low, max(min(band), low - _BAND_ROOM * size))
        room = 0.08 * (high - low) or forecast.target.scale.span / 10
        return 0.0 if is_from_zero else low - room, high + room

    def x(self, time: pd.Timestamp) -> float:
        return round(100 * (time - self.start) / (self.end - self.start), 2)

    def y(self, value: float) -> float:
        return round(100 * (self.high - value) / (self.high - self.low), 2)

    def _path(self, points: Iterable[tuple[pd.Timestamp, float | None]]) -> str:
        """SVG's path, in which a gap breaks the line and a lone reading is a dot."""
        path = []
        is_drawing = False
        for time, value in points:
            if value is None or math.isnan(value):
                is_drawing = False
                continue
            point = f"{self.x(time)} {self.y(value)}"
            path.append(f"L{point}" if is_drawing else f"M{point}h0")
            is_drawing = True
        return "".join(path)

    @property
    def _origin(self) -> list[tuple[pd.Timestamp, float]]:
        """The reading that the forecast goes on from, if it is a fresh one."""
        return list(self.observed.iloc[-1:].dropna().items())

    @property
    def past(self) -> str:
        return self._path(self.observed.items())

    @property
    def ahead(self) -> str:
        return self._path([*self._origin, *((lead.valid_time, lead.value) for lead in self.leads)])

    def band(self, low: float, high: float) -> str:
        tops, bottoms = ([(o.valid_time, o.quantiles[q]) for o in self.leads] for q in (high, low))
        return self._path([*self._origin, *tops, *bottoms[::-1]]) + "Z"

    def _logged_path(self, issued: pd.Timestamp, logged: dict[str, Any]) -> str:
        leads = logged["forecasts"]
        points = ((pd.Timestamp(lead["valid_time"]), lead["value"]) for lead in leads)
        return self._path([(issued, leads[0]["persistence"]), *points])

    @property
    def levels(self) -> list[Tick]:
        """Levels, highest first. Of close ones, the lowest is labelled below, the next aside."""
        levels = sorted(self.forecast.levels.items(), key=lambda pair: -pair[1])
        target = self.forecast.target
        words = target.other if target.rating and target.kind == "flow" else target.number
        ticks = [
            Tick(self.y(level), f"{capitalised(name)[:_LONGEST_NAME]} {words(level)}")
            for name, level in levels
            if self.low <= level <= self.high
        ]
        for number in range(1, len(ticks)):
            if ticks[number].at - ticks[number - 1].at < _LINE:
                has_room_below = number == len(ticks) - 1 and ticks[number].at < 100 - _LINE
                slot = -1 if has_room_below else ticks[number - 1].slot + 1
                ticks[number] = ticks[number]._replace(slot=slot)
        return ticks

    @property
    def heights(self) -> list[Tick]:
        size = 10 ** math.floor(math.log10((self.high - self.low) / 5))
        step = next(n * size for n in (1, 2, 5, 10) if (self.high - self.low) / (n * size) <= 6)
        ticks = np.arange(math.ceil(self.low / step), self.high / step) * step
        other = self.forecast.target.other
        return [Tick(self.y(v), number_words(v, 1, beside=step), other(v)) for v in ticks]

    @property
    def times(self) -> list[Tick]:
        """Ticks at round hours of the study's own clock. Midnight is labelled with its day."""
        fitting = (s for s in _TICK_STEPS if (self.end - self.start) / s <= _MOST_TICKS)
        step = max(next(fitting, 365 * DAY), DAY if self.forecast.clock.dated else HOUR)
        first, last = (time.tz_localize(None) for time in (self.start, self.end))
        walls = pd.date_range(first.ceil(step), last, freq=step)
        times = walls.tz_localize(self.end.tz, ambiguous="NaT", nonexistent="NaT").dropna()
        day = "{0:%a} {0.day}" if step <= DAY else "{0.day} {0:%b}"
        midnight = int(np.argmin(times.hour)) if len(times) else 0
        is_crowded = len(times) > _MOST_ON_A_PHONE and step != DAY
        return [
            Tick(
                self.x(time),
                f"{time:%H:%M}" if time.hour else day.format(time),
                is_minor=is_crowded and bool((number - midnight) % 2),
            )
            for number, time in enumerate(times)
        ]

    @property
    def rain(self) -> tuple[dict[str, str], str] | None:
        """Bars that hang from the top, by what they show; and their words."""
        rainfall = self.forecast.rainfall
        step = self.forecast.clock.step
        if rainfall.fallen.empty and rainfall.ahead.empty:
            return None
        fallen, ahead, added = (
            depths.loc[self.start + step : self.end].dropna() if len(depths) else depths
            for depths in (rainfall.fallen, rainfall.ahead["mean"], rainfall.scenario)
        )
        whole = added.add(ahead, fill_value=0) if len(added) else added
        most = max([1.0, *fallen, *ahead, *whole])
        bars = {
            name: "".join(
                f"M{self.x(time - 0.92 * step)} 0V{70 * depth / most:.1f}H{self.x(time)}V0Z"
                for time, depth in depths[depths > 0].items()
            )
            for name, depths in (("fallen", fallen), ("scenario", whole), ("forecast", ahead))
            if len(depths)
        }
        sums = {"fell": fallen, "forecast": ahead, "in the what-if": added}
        words = [f"{number_words(d.sum(), 2)} mm {what}" for what, d in sums.items() if len(d)]
        return bars, "Rain: " + ", ".join(["not seen", *words] if fallen.empty else words)
