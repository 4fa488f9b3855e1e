"""The geometry of the hydrograph and of the river. Templates turn it into SVG.

A hydrograph is in per cent of its box, so that it stretches to any screen while its text does not.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.issuing import Forecast
from riverlens.serving.places import Place
from riverlens.words import capitalised, number_words

_TICK_STEPS = [n * HOUR for n in (1, 2, 3, 6, 12)] + [n * DAY for n in (1, 2, 4, 7, 14, 30, 90)]
_MOST_TICKS, _MOST_UNCROWDED = 8, 12
_WIDTH, _MARGIN, _ROW, _LETTER, _LONGEST_NAME = 400, 26, 30, 9.6, 20


class Tick(NamedTuple):
    at: float
    label: str
    other: str = ""


class Hydrograph:
    """The river's past and its forecast. `x` and `y` run from 0 to 100, from the top left."""

    def __init__(self, place: Place, forecast: Forecast) -> None:
        self.place, self.forecast, self.leads = place, forecast, forecast.forecasts
        self.end = self.leads[-1].valid_time
        past = max(1.5 * forecast.horizon, 12 * forecast.clock.step)
        self.start = forecast.issue_time - past
        self.observed = forecast.observed.loc[self.start :]
        values = [*self.observed.dropna(), *(v for o in self.leads for v in o.quantiles.values())]
        levels, (low, high) = sorted(forecast.levels.values()), (min(values), max(values))
        # A calm river must look calm, so the lowest level is always in the picture.
        near = [level for level in levels if level - high < 0.6 * (high - low)]
        low, high = min([low, *levels[:1]]), max([high, *levels[:1], *near])
        room = 0.08 * (high - low) or forecast.target.scale.span / 10
        self.low = 0.0 if forecast.target.kind == "flow" and low >= 0 else low - room
        self.high = high + room

    def x(self, time: pd.Timestamp) -> float:
        return round(100 * (time - self.start) / (self.end - self.start), 2)

    def y(self, value: float) -> float:
        return round(100 * (self.high - value) / (self.high - self.low), 2)

    def _path(self, points: Iterable[tuple[pd.Timestamp, float | None]]) -> str:
        """A gap breaks the line, and a lone reading is a dot."""
        path, is_drawing = [], False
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
        fresh = self.observed.iloc[-1:].dropna()
        return list(zip(fresh.index, fresh, strict=True))

    @property
    def past(self) -> str:
        return self._path(zip(self.observed.index, self.observed, strict=True))

    @property
    def ahead(self) -> str:
        return self._path([*self._origin, *((one.valid_time, one.value) for one in self.leads)])

    def band(self, low: float, high: float) -> str:
        tops, bottoms = ([(o.valid_time, o.quantiles[q]) for o in self.leads] for q in (high, low))
        return self._path([*self._origin, *tops, *bottoms[::-1]]) + "Z"

    @property
    def earlier(self) -> Iterator[str]:
        for logged in self.place.earlier:
            yield self._path(_logged_points(logged))

    @property
    def levels(self) -> list[Tick]:
        amount = self.forecast.target.amount
        return [
            Tick(self.y(level), f"{capitalised(name)[:_LONGEST_NAME]} {amount(level)}")
            for name, level in self.forecast.levels.items()
            if self.low <= level <= self.high
        ]

    @property
    def heights(self) -> list[Tick]:
        size = 10 ** math.floor(math.log10((self.high - self.low) / 5))
        step = next(n * size for n in (1, 2, 5, 10) if (self.high - self.low) / (n * size) <= 6)
        ticks = np.arange(math.ceil(self.low / step), self.high / step) * step
        other = self.place.other
        return [Tick(self.y(v), number_words(v, 1, beside=step), other(v)) for v in ticks]

    @property
    def times(self) -> list[Tick]:
        """At round hours of the study's own clock. Midnight is labelled with its day."""
        fitting = (s for s in _TICK_STEPS if (self.end - self.start) / s <= _MOST_TICKS)
        step = max(next(fitting, 365 * DAY), DAY if self.forecast.clock.dated else HOUR)
        first, last = (time.tz_localize(None) for time in (self.start, self.end))
        walls = pd.date_range(first.ceil(step), last, freq=step)
        day = "{0:%a} {0.day}" if step < DAY else "{0.day} {0:%b}"
        return [
            Tick(self.x(time), f"{time:%H:%M}" if time.hour else day.format(time))
            for time in walls.tz_localize(self.end.tz, ambiguous="NaT", nonexistent="NaT").dropna()
        ]

    @property
    def rain(self) -> tuple[list[str], str] | None:
        """Bars that hang from the top, of what fell and of what is forecast; and their words."""
        rainfall, step = self.forecast.rainfall, self.forecast.clock.step
        if rainfall.fallen.empty and rainfall.ahead.empty:
            return None
        fallen, ahead = (
            depths.loc[self.start + step : self.end].dropna() if len(depths) else depths
            for depths in (rainfall.fallen, rainfall.ahead["mean"])
        )
        most = max([1.0, *fallen, *ahead])
        bars = [
            "".join(
                f"M{self.x(time - 0.92 * step)} 0V{70 * depth / most:.1f}H{self.x(time)}V0Z"
                for time, depth in depths[depths > 0].items()
            )
            for depths in (fallen, ahead)
        ]
        words = (
            f"Rain: {number_words(fallen.sum(), 2)} mm fell" if len(fallen) else "Rain: not seen"
        )
        return bars, words + (f", {number_words(ahead.sum(), 2)} mm forecast" * bool(len(ahead)))


def _logged_points(logged: dict[str, Any]) -> Iterator[tuple[pd.Timestamp, float | None]]:
    yield pd.Timestamp(logged["issue_time"]), logged["forecasts"][0]["persistence"]
    yield from ((pd.Timestamp(one["valid_time"]), one["value"]) for one in logged["forecasts"])


@dataclass
class Node:
    """A place on the river. `side` is that of its name, or empty if there is no room for one."""

    place: Place
    x: float
    y: float
    side: str = "start"

    @property
    def name(self) -> str:
        title = self.place.name.partition(" (")[0]
        return title if len(title) <= _LONGEST_NAME else title[: _LONGEST_NAME - 1] + "…"


class River:
    """A map if every place has a position, and else a diagram with a row for each."""

    def __init__(self, places: Sequence[Place]) -> None:
        positions = {one.site.position for one in places}
        self.is_map = None not in positions and len(positions) > 1
        self.is_crowded = self.is_map and len(places) > _MOST_UNCROWDED
        self.width = _WIDTH * 3 // 2 if self.is_crowded else _WIDTH
        self.nodes = _mapped(places, self.width) if self.is_map else _in_rows(places)
        self.height = max(node.y for node in self.nodes.values()) + _MARGIN

    @property
    def reaches(self) -> Iterator[str]:
        """From each place to the one below, with a point halfway for an arrow."""
        for end in self.nodes.values():
            for start in (self.nodes[key] for key in end.place.site.above if key in self.nodes):
                if self.is_map:
                    halfway = f"{(start.x + end.x) / 2:.1f} {(start.y + end.y) / 2:.1f}"
                    yield f"M{start.x} {start.y}L{halfway}L{end.x} {end.y}"
                else:
                    yield f"M{start.x} {start.y}H{end.x}V{end.y}"


def _mapped(places: Sequence[Place], width: int) -> dict[str, Node]:
    """North is up. Names are given room in the order of `places`, so the riskiest have theirs."""
    north, east = np.array([one.site.position for one in places]).T
    east = ((east - east[0] + 180) % 360) * np.cos(np.radians(north.mean()))
    scale = (width - 2 * _MARGIN) / max(np.ptp(east), np.ptp(north) / 1.3, 1e-9)
    xs = width / 2 + (east - (east.min() + east.max()) / 2) * scale
    ys = _MARGIN + (north.max() - north) * scale
    nodes = [Node(one, round(x, 1), round(y, 1)) for one, x, y in zip(places, xs, ys, strict=True)]
    named: list[tuple[float, float, float]] = []
    for node in nodes:
        # A warned place's name may cover a calm place's mark.
        marks = [one for one in nodes if one.place.kind != "calm" or not node.place.severity]
        taken = [*named, *((one.x - 9, one.x + 9, one.y) for one in marks)]
        length, node.side = _LETTER * len(node.name), ""
        for side, left in (("start", node.x + 16), ("end", node.x - 16 - length)):
            right = left + length
            is_free = all(abs(y - node.y) > 15 or b < left or right < a for a, b, y in taken)
            if is_free and left >= 0 and right <= width:
                node.side = side
                named.append((left, right, node.y))
                break
    return {node.place.site.id: node for node in nodes}


def _in_rows(places: Sequence[Place]) -> dict[str, Node]:
    """Water runs down the page, and the further upstream a place lies, the further right."""
    by_id = {one.site.id: one for one in sorted(places, key=lambda one: one.site.id, reverse=True)}
    upstream = {key for one in places for key in one.site.above}
    depths: dict[str, int] = {}
    waiting = [(key, 0) for key in reversed(by_id) if key not in upstream]
    while waiting:
        key, depth = waiting.pop()
        if key in by_id and key not in depths:
            depths[key] = depth
            waiting += [(above, depth + 1) for above in by_id[key].site.above]
    indent = min(30, 170 / max(*depths.values(), 1))
    return {
        key: Node(by_id[key], _MARGIN + round(depth * indent), _MARGIN + row * _ROW)
        for row, (key, depth) in enumerate(reversed(depths.items()))
    }
