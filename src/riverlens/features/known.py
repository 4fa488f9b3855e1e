"""Each series as it was known at each issue time, and the features that follow from that."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from riverlens.clock import Clock
from riverlens.features.feature import Feature
from riverlens.features.gauge import TARGET_MAX_AGE, Gauge
from riverlens.features.melt import celsius, snow_terms
from riverlens.numerics.windows import held, mean_of, run_lengths, shifted, window_mean
from riverlens.radar.storm_classes import Cutoffs, class_indicators
from riverlens.records import Detail, Details, Outlook, Plan
from riverlens.study.series import RIVER_KINDS

# Keeps a surge finite on a dry river, on the scale where the mean is 1.
_SURGE_FLOOR = 0.3


class Known:
    """Latency delays a reading. A missing one is stood in for, never from the future.

    For a state such as flow, the last reading holds up to the gauge's `max_age`, and a river gauge
    with donors follows those. For rain, the mean of the gauges that did report stands in. A weather
    forecast that is not among `outlooks` is missing. Where a radar is out, or not among `details`,
    its rain is taken to fall evenly.
    """

    def __init__(
        self,
        values: pd.DataFrame,
        gauges: Mapping[str, Gauge],
        clock: Clock,
        outlooks: Mapping[str, Outlook | Plan] | None = None,
        details: Mapping[str, Details] | None = None,
        *,
        delayed: bool = True,
    ) -> None:
        self._gauges, self._clock, self._details = gauges, clock, details or {}
        self._readings = {
            name: shifted(
                values[name].to_numpy(float), clock.steps_to_cover(gauge.latency) * delayed
            )
            for name, gauge in gauges.items()
        }
        self._last: tuple[Feature, np.ndarray] | None = None
        self._last_base: tuple[tuple, np.ndarray] | None = None
        self._series: dict[str, np.ndarray] = {}
        self._ages: dict[str, np.ndarray] = {}
        self._times, self._outlooks = values.index, outlooks or {}
        self._derived: dict[object, Any] = {}

    def age(self, name: str) -> np.ndarray:
        """Steps since a reading last arrived, or since the record began."""
        if name not in self._ages:
            readings = self._readings[name]
            if self._gauges[name].forecasts:
                readings = self._next_step(self._gauges[name])
            self._ages[name] = run_lengths(np.isnan(readings))
        return self._ages[name]

    def series(self, name: str) -> np.ndarray:
        if name not in self._series:
            gauge, readings = self._gauges[name], self._readings[name]
            if gauge.kind == "rain":
                known = np.where(np.isnan(readings), self._mean_rain, readings)
            else:
                known = self._infilled(gauge) if gauge.donors else self._held(name)
            self._series[name] = known
        return self._series[name]

    def _held(self, name: str) -> np.ndarray:
        longest = self._gauges[name].max_age // self._clock.step
        return held(self._readings[name], self.age(name), longest)

    def _infilled(self, gauge: Gauge) -> np.ndarray:
        """A series filled from the best donor, whose miss at the last reading fades with age."""
        known, age = self._held(gauge.name), self.age(gauge.name)
        rows, longest = np.flatnonzero(age), gauge.max_age // self._clock.step
        fresh = max(TARGET_MAX_AGE // self._clock.step, 2)
        for donor in gauge.donors:
            if not len(rows):
                break
            scale = self._gauges[donor.name].scale
            estimate = donor.intercept + donor.slope * scale.forward(self._held(donor.name))
            donor_age = self.age(donor.name)
            reports = (donor_age[rows] < np.minimum(age[rows], fresh)) & ~np.isnan(estimate[rows])
            filled = rows[reports]
            rows = rows[~reports]
            last_read = np.maximum(filled - age[filled], 0)
            # An older value of the donor would lengthen the history that a forecast needs.
            then = estimate[np.where(donor_age[last_read] <= 2, last_read, filled)]
            missed = np.nan_to_num(gauge.scale.forward(known[filled]) - then)
            fading = 1 - age[filled] / (longest + 1)
            known[filled] = gauge.scale.back(estimate[filled] + missed * fading)
        return known

    def feature(self, feature: Feature) -> np.ndarray:
        # Lags of one sum come in a row, so remembering the last sum saves most of the work.
        unlagged = feature.plain
        if self._last is None or self._last[0] != unlagged:
            self._last = unlagged, self._take(unlagged)
        values = shifted(self._last[1], self._clock.steps(feature.lag))
        if feature.wetness is None:
            return values
        if feature.wetness not in self._derived:
            self._derived[feature.wetness] = np.maximum(self.feature(feature.wetness), 0)
        wetness = self._derived[feature.wetness]
        return values * wetness / (wetness + feature.half_wet)

    def at_last_reading(self, feature: Feature) -> np.ndarray:
        """A feature as its last reading left it: a held or missing value looks deceptively calm."""
        values, gauge = self.feature(feature), self._gauges[feature.series]
        if gauge.kind == "rain":
            return held(values, run_lengths(np.isnan(values)), TARGET_MAX_AGE // self._clock.step)
        if gauge.kind not in RIVER_KINDS:
            return values
        age, step = self.age(gauge.name), self._clock.step
        # After some hours the river has moved on, and the other gauges know better.
        fresh = age <= min(gauge.max_age, max(TARGET_MAX_AGE, 2 * step)) // step
        return np.where(fresh, values[np.maximum(np.arange(len(age)) - age, 0)], values)

    @cached_property
    def _mean_rain(self) -> np.ndarray:
        rain = [self._readings[name] for name, g in self._gauges.items() if g.kind == "rain"]
        return mean_of(rain, len(self._times))

    def _take(self, feature: Feature) -> np.ndarray:
        if feature.looks_ahead:
            return self._ahead(feature.series, feature.window)[feature.take == "spread"]
        if feature.take == "planned":
            return self._planned(feature)
        if feature.snow_from:
            return self._snow(feature)
        values, steps = self._base(feature), self._clock.steps(feature.window)
        if feature.take in ("value", "routed"):
            return values
        if feature.take in ("sum", "mean"):
            return window_mean(values, steps) * (steps if feature.take == "sum" else 1)
        before = shifted(values, steps)
        change = values - before
        if self._gauges[feature.series].kind != "rain":
            # When a gauge comes back, the jump from its held value built up over the whole gap.
            age = self.age(feature.series)
            change *= steps / (steps + np.maximum(shifted(age, steps) - age, 0))
        if feature.take == "bend":
            return change - shifted(change, steps)
        if feature.take == "surge":
            return change * np.abs(change) / (np.maximum(values, before).clip(0) + _SURGE_FLOOR)
        return np.maximum(change, 0) if feature.take == "rise" else change

    def _base(self, feature: Feature) -> np.ndarray:
        """The series that a feature is taken of. Those of one series come in a row, too."""
        sources, detail, scaled = key = feature.sources, feature.detail, feature.scaled
        if self._last_base is None or self._last_base[0] != key:
            values = self._detail(feature.series, detail) if detail else self._mixed(sources)
            scale = self._gauges[feature.series].scale
            self._last_base = key, scale.forward(values) if scaled else values
        return self._last_base[1]

    def _mixed(self, sources: tuple[tuple[str, float], ...]) -> np.ndarray:
        return np.asarray(sum(weight * self.series(name) for name, weight in sources))

    def _detail(self, radar: str, detail: Detail) -> np.ndarray:
        even = self.series(radar) * (detail.per_mm or np.nan)
        if radar not in self._details:
            return even
        table = self._details[radar].values
        if radar not in self._derived:
            due = self._clock.steps_to_cover(self._gauges[radar].latency) * self._clock.step
            rows = table.index.get_indexer(self._times - due)
            self._derived[radar] = np.where(np.isnan(self._readings[radar]), -1, rows)
        if detail.cutoffs:
            table = class_indicators(table, Cutoffs(*detail.cutoffs))
        values = np.append(table[detail.key].to_numpy(float), np.nan)[self._derived[radar]]
        return np.where(np.isnan(values), even, values)

    def _ahead(self, name: str, window: pd.Timedelta) -> tuple[np.ndarray, np.ndarray]:
        gauge, outlook = self._gauges[name], self._outlooks.get(name)
        if not isinstance(outlook, Outlook):
            return np.full(len(self._times), np.nan), np.full(len(self._times), np.nan)
        if (name, window) not in self._derived:
            seconds = (int(d.total_seconds()) for d in (window, gauge.latency, gauge.max_age))
            self._derived[name, window] = outlook.ahead(self._seconds, *seconds)
        return self._derived[name, window]

    @cached_property
    def _seconds(self) -> np.ndarray:
        return np.asarray(self._times.as_unit("s").asi8)

    def _next_step(self, gauge: Gauge) -> np.ndarray:
        """A series that is NaN where a weather forecast is missing or late."""
        outlook = self._outlooks.get(gauge.name)
        if not (gauge.is_forcing and isinstance(outlook, Outlook)):
            return self._ahead(gauge.name, self._clock.step)[0]
        limits = (int(d.total_seconds()) for d in (gauge.latency, gauge.max_age))
        return np.where(outlook.is_late(self._seconds, *limits), np.nan, 0)

    def _planned(self, feature: Feature) -> np.ndarray:
        """The change that a plan holds. Where it is silent, nothing is taken to change."""
        if not isinstance(plan := self._outlooks.get(feature.series), Plan):
            return np.zeros(len(self._times))
        both = plan.at(self._seconds + np.array([[0], [int(feature.window.total_seconds())]]))
        now, later = self._gauges[feature.series].scale.forward(both) if feature.scaled else both
        return np.asarray(np.nan_to_num(later - now))

    def overdue(self, name: str, horizon: pd.Timedelta) -> np.ndarray:
        """`age` or, if more, the steps by which a plan falls short of the horizon."""
        if not isinstance(plan := self._outlooks.get(name), Plan):
            return self.age(name)
        ends = self._seconds + int(horizon.total_seconds())
        short = np.maximum((ends - plan.end) // plan.step, np.isnan(plan.at(ends)))
        return np.asarray(np.maximum(self.age(name), short))

    def _snow(self, feature: Feature) -> np.ndarray:
        key = feature.sources, feature.snow_from
        if key not in self._derived:
            warmth = celsius(self._mixed(feature.sources), self._gauges[feature.series])
            self._derived[key] = snow_terms(warmth, self._mixed(feature.snow_from), self._clock)
        values, steps = self._derived[key][feature.take], self._clock.steps(feature.window)
        return window_mean(values, steps) * steps if steps else values
