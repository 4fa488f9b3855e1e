"""The features that a study gets unless it says otherwise. They follow the step and the lead."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.features.feature import Feature, alone
from riverlens.features.gauge import Gauge
from riverlens.study.series import RIVER_KINDS

# Single readings of each rain gauge, which is what lets an explanation name a travel time.
RAIN_LAGS = 8


@dataclass(frozen=True)
class Defaults:
    """The default features. `rain` weighs the rain gauges into one series for the catchment."""

    gauges: Mapping[str, Gauge]
    target: str
    rain: tuple[tuple[str, float], ...]
    step: pd.Timedelta
    longest_lead: pd.Timedelta

    def of_gauges(self, *, scaled: bool) -> Iterator[Feature]:
        """Lags, changes and sums of each series on its own, and of the catchment's rain."""
        for name, gauge in self.gauges.items():
            if gauge.kind == "rain":
                is_replaced = gauge.radar and name not in dict(self.rain)  # by its bands
                if not is_replaced:
                    yield from self._rain(alone(name))
            elif gauge.kind not in RIVER_KINDS:
                yield from self._other(name)
            elif self.longest_lead:
                yield from self._river(Feature(alone(name), scaled=scaled))
        if len(self.rain) > 1:
            yield from self._rain(self.rain)

    def bends(self) -> Iterator[Feature]:
        """Features that let the hybrid's linear part follow a river that is not linear."""
        if not self.longest_lead:
            return
        yield Feature(alone(self.target))
        height = Feature(alone(self.target), scaled=True)
        for window in self.spans(steps=[1, 3]):
            yield replace(height, take="change", window=window, wetness=height)
        for name in self._rivers:
            for window in self.spans(steps=[1, 3, 6]):
                yield Feature(alone(name), "rise", window, scaled=True)
            for window in self.spans(steps=[1, 2, 3]):
                yield Feature(alone(name), "surge", window, scaled=True)

    def wetnesses(self) -> Iterator[Feature]:
        """Measures of how much of new rain will run off."""
        if self.longest_lead:
            yield Feature(alone(self.target), scaled=True)
        days = [1] if self.longest_lead else [1, 7, 30]
        yield from self._rain_sums(self.spans(days=days, least_steps=3))

    def rain_on(self, wetness: Feature, half_wet: float) -> Iterator[Feature]:
        """Recent rain, weighted by a wetness."""
        if not self.rain:
            return
        recent = Feature(self.rain, wetness=wetness, half_wet=half_wet)
        for lag in range(3 if self.longest_lead else RAIN_LAGS):
            yield replace(recent, lag=lag * self.step)
        for window in self.spans(steps=[3, 6], hours=[3, 6, 12, 24]):
            yield replace(recent, take="sum", window=window)

    def volatility(self) -> Iterator[Feature]:
        """Signs that errors will be large, from which the bands take their width."""
        for name in self._rivers:
            for window in self.spans(steps=[1, 3, 12]):
                yield Feature(alone(name), "change", window, scaled=True)
        yield from self._rain_sums(self.spans(steps=[1, 3, 12], hours=[48]))
        if self.longest_lead:
            yield Feature(alone(self.target), "bend", self.step, scaled=True)

    @property
    def _rivers(self) -> list[str]:
        """The river gauges that may be read. A simulation has none."""
        rivers = [name for name, gauge in self.gauges.items() if gauge.kind in RIVER_KINDS]
        return rivers if self.longest_lead else []

    def _rain_sums(self, windows: list[pd.Timedelta]) -> list[Feature]:
        return [Feature(self.rain, "sum", window) for window in windows if self.rain]

    def _river(self, latest: Feature) -> Iterator[Feature]:
        yield latest
        for window in self.spans(steps=[1, 2, 3, 6], hours=[1, 2, 3, 6, 12, 24], leads=[2]):
            yield replace(latest, take="change", window=window)
        for window in self.spans(days=[10]):
            yield replace(latest, take="mean", window=window)

    def _rain(self, sources: tuple[tuple[str, float], ...]) -> Iterator[Feature]:
        for lag in range(RAIN_LAGS):
            yield Feature(sources, lag=lag * self.step)
        # With no flow to go by, only long sums tell how full the catchment is.
        days = [2, 7] if self.longest_lead else [2, 4, 7, 14, 30, 60, 120]
        for window in self.spans([3, 6, 12, 24], [3, 6, 12, 24], days, least_steps=2):
            yield Feature(sources, "sum", window)

    def _other(self, name: str) -> Iterator[Feature]:
        yield Feature(alone(name))
        for window in self.spans(days=[1]):
            yield Feature(alone(name), "change", window)
        for window in self.spans(days=[1, 7] if self.longest_lead else [1, 7, 30], least_steps=2):
            yield Feature(alone(name), "mean", window)

    def spans(
        self,
        steps: Sequence[int] = (),
        hours: Sequence[int] = (),
        days: Sequence[int] = (),
        leads: Sequence[int] = (),
        least_steps: int = 1,
    ) -> list[pd.Timedelta]:
        """The distinct windows, each moved to the nearest whole number of steps."""
        spans = [n * HOUR for n in hours] + [n * DAY for n in days]
        spans += [n * self.longest_lead for n in leads]
        counts = {*steps, *(round(span / self.step) for span in spans)}
        return [count * self.step for count in sorted({max(n, least_steps) for n in counts})]
