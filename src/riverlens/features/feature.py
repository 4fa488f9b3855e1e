"""One input of a model, whose meaning travels with it as data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import pandas as pd

from riverlens.clock import DAY, ZERO, duration_words, format_duration
from riverlens.features.gauge import Gauge
from riverlens.records import Detail

_Plain = Literal["value", "change", "rise", "surge", "bend", "sum", "mean"]
_Ahead = Literal["ahead", "spread", "planned"]
Take = Literal[_Plain, "snowfall", "snowpack", "melt", "routed", _Ahead]
# Snow that has lain for longer is forgotten, since every feature has a finite window.
SNOW_SEASON = 240 * DAY
# Rain times wetness is mostly the rain's doing: without rain it is zero, whatever the wetness.
WETNESS_SHARE = 0.2

_PHRASES = {
    "change": "change over {}",
    "rise": "rise over {}",
    "surge": "steepness over {}",
    "sum": "last {}",
    "mean": "mean of {}",
    "bend": "bend over {}",
    "snowfall": "last {}",
    "snowpack": "latest",
    "melt": "last {}",
    "routed": "routed down",  # a term of an attribution, whose value is the latest reading
    "ahead": "next {}",
    "spread": "spread over the next {}",
    "planned": "change to come in {}",
}


@dataclass(frozen=True)
class Feature:
    """One input of a model.

    `take` of a series over a `window` that ends `lag` before the issue time. A rise is a change
    that stops at zero. A surge is a change times its own relative size, which lets a linear model
    learn that steep rises do not last. A bend is the change of the change. A weather forecast's
    window starts at the issue time and lies ahead, as does that of a planned change.
    """

    sources: tuple[tuple[str, float], ...]  # names and weights; several make a weighted mean
    take: Take = "value"
    window: pd.Timedelta = ZERO
    lag: pd.Timedelta = ZERO
    scaled: bool = False  # taken on the gauge's `Scale`, not in its unit
    wetness: "Feature | None" = None  # multiplies by x / (x + half_wet), which saturates at 1
    half_wet: float = 1.0
    snow_from: tuple[tuple[str, float], ...] = ()  # the rain that a thermometer turns to snow
    detail: Detail | None = None  # taken of this, and not of the radar's basin mean

    @cached_property
    def plain(self) -> "Feature":
        """The feature without its lag and its wetness."""
        return replace(self, lag=ZERO, wetness=None)

    @cached_property
    def series(self) -> str:
        """The main series."""
        return max(self.sources, key=lambda source: source[1])[0]

    @property
    def shares(self) -> dict[str, float]:
        """How credit for this feature is shared among series."""
        if self.snow_from:
            return {name: weight / 2 for name, weight in (*self.sources, *self.snow_from)}
        if self.wetness is None:
            return dict(self.sources)
        shares = {name: (1 - WETNESS_SHARE) * weight for name, weight in self.sources}
        for name, weight in self.wetness.sources:
            shares[name] = shares.get(name, 0) + WETNESS_SHARE * weight
        return shares

    @property
    def is_signed(self) -> bool:
        """Whether it tells which way a series is moving."""
        return self.take in ("change", "bend")

    @property
    def looks_ahead(self) -> bool:
        return self.take in ("ahead", "spread")

    @property
    def reach(self) -> pd.Timedelta:
        """How far before the issue time it looks."""
        back = ZERO if self.looks_ahead or self.take == "planned" else self.lag + self.window
        back += SNOW_SEASON if self.snow_from else ZERO
        return max(back, self.wetness.reach if self.wetness else ZERO)

    @property
    def name(self) -> str:
        """Its name in tables: "rain_407221 sum 6h lag 1h"."""
        parts = [self.series if len(self.sources) == 1 else "catchment rain"]
        if self.detail:
            parts.append(self.detail.key)
        if self.scaled:
            parts.append("scaled")
        if self.take != "value":
            parts.append(self.take)
        if self.take not in ("value", "routed"):
            parts.append(format_duration(self.window))
        name = f"{' '.join(parts)} lag {format_duration(self.lag)}"
        return f"{name} x ({self.wetness.name})" if self.wetness else name

    def label(self, gauges: Mapping[str, Gauge]) -> str:
        """Its name for people: "rain at Yandoit, last 6 h"."""
        gauge = gauges[self.series]
        what = gauge.label if len(self.sources) == 1 else "catchment rain"
        what = self.take.replace("melt", "snowmelt") if self.snow_from else what
        what = self.detail.words if self.detail else what
        ago = f"{duration_words(self.lag)} before" if self.lag else ""
        if self.take == "value":
            what = f"root of {what}" if self.scaled and gauge.scale.root else what
            when = ago or "latest"
        else:
            when = _PHRASES[self.take].format(duration_words(self.window))
            when = f"{when.removeprefix('last ')} up to {ago}" if ago else when
        if self.wetness is None:
            return f"{what}, {when}"
        if self.wetness.take in ("value", "rise"):
            state = "high" if self.wetness.take == "value" else "rising"
            return f"{what}, {when}, on a {state} river"
        return f"{what}, {when}, after a wet {duration_words(self.wetness.window)}"

    def unit(self, gauges: Mapping[str, Gauge]) -> str:
        if self.detail:
            return self.detail.unit
        return "" if self.scaled else "mm" if self.snow_from else gauges[self.series].unit


def alone(name: str) -> tuple[tuple[str, float], ...]:
    """The `sources` of a feature that is made from one series."""
    return ((name, 1.0),)
