"""What a model knows about each of its series."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, ZERO
from riverlens.common.words import number_words
from riverlens.records import Records
from riverlens.records.stage import GaugeRating
from riverlens.study import Kind, Study
from riverlens.study.series import RIVER_KINDS

Values = TypeVar("Values", float, np.ndarray)

# An old reading of the target would be passed off as the river's state now. One of another gauge
# is still a better guess than none.
TARGET_MAX_AGE = 6 * HOUR
OTHER_MAX_AGE = 10 * DAY
OUTLOOK_MAX_AGE = 2 * DAY
# A channel's flow grows with about this power of its depth, as in Manning's formula.
MANNING_POWER = 1.6
# Low enough to stand for an empty channel, and not set by one faulty reading.
_FLOOR_QUANTILE = 0.001
_STEEPEST = 0.0005
_MOST_DONORS, _LEAST_SHARED_ROWS, _LEAST_CORRELATION = 4, 100, 0.8
# Names that say what is measured, where others say where.
_NO_PLACE = re.compile(r"(t(emp)?|pr?cp)?_?(max|min|mean|avg)|dew_?point|pr?cp|precip\w*", re.I)


@dataclass(frozen=True)
class Scale:
    """A series in a form free of its unit and datum: 0 at the floor and 1 at the mean.

    Flow is also taken to its square root, on which rises are about as large in a drought as in a
    flood. A level already behaves like that root, and its flow grows with the `power` of its
    height above the floor.
    """

    floor: float = 0.0
    span: float = 1.0
    root: bool = False
    power: float = MANNING_POWER

    @classmethod
    def learn(cls, values: pd.Series, kind: Kind) -> Self:
        root = bool(kind in ("flow", "rain") and values.min() >= 0)
        floor = 0.0 if root else float(values.quantile(_FLOOR_QUANTILE))
        span = float(values.mean()) - floor
        return cls(floor, span if span > 0 else 1.0, root, MANNING_POWER if kind == "level" else 1)

    def forward(self, values: Values) -> Values:
        relative = (values - self.floor) / self.span
        return np.sqrt(np.maximum(relative, 0)) if self.root else relative

    def back(self, scaled: Values) -> Values:
        """The inverse of `forward`. A flow stops at zero."""
        return self.floor + self.span * (np.maximum(scaled, 0) ** 2 if self.root else scaled)

    def flow(self, values: np.ndarray) -> np.ndarray:
        """A river's readings as flows, which add up: 1 at its mean, negative below the floor."""
        relative = (values - self.floor) / self.span
        return relative if self.root else np.sign(relative) * np.abs(relative) ** self.power

    def reading(self, flow: np.ndarray) -> np.ndarray:
        """The inverse of `flow`."""
        if self.root:
            return np.asarray(self.span * np.maximum(flow, 0))
        return np.asarray(self.floor + self.span * np.sign(flow) * np.abs(flow) ** (1 / self.power))

    def raised(self, values: np.ndarray, flow: np.ndarray) -> np.ndarray:
        """The readings that so much more flow gives."""
        if self.root:
            return np.asarray(np.maximum(values + self.span * flow, 0))
        before = self.flow(values)
        return np.asarray(values + (self.reading(before + flow) - self.reading(before)))

    def slope(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """(back(end) - back(start)) / (end - start), also where the two meet."""
        if not self.root:
            return np.full(len(start), self.span)
        low, high = np.minimum(start, end), np.maximum(start, end)
        crosses_zero = (low < 0) & (high > 0)
        above_zero = np.divide(high, high - low, out=np.ones(len(low)), where=crosses_zero)
        return self.span * (low.clip(min=0) + high.clip(min=0)) * above_zero


@dataclass(frozen=True)
class Donor:
    """A river gauge that stands in for a dead one, by a straight line between their scales."""

    name: str
    intercept: float
    slope: float


@dataclass(frozen=True)
class Gauge:
    """One series. `highest` is that of training.

    A weather forecast is no reading, so its kind is "other", and `forecasts` says of what it is.
    One that `is_forcing` gives no features, and goes through the river's response to rain.
    A radar's basin mean and bands name their `radar`. Its rain in words is their `place`.
    """

    name: str
    kind: Kind
    unit: str
    place: str
    latency: pd.Timedelta
    max_age: pd.Timedelta
    scale: Scale
    highest: float
    forecasts: Kind | None = None
    radar: str = ""
    band: str = ""
    donors: tuple[Donor, ...] = ()  # the closest match first
    is_forcing: bool = False
    known_ahead: bool = False
    rating: GaugeRating | None = None  # only the target has one
    is_estimated: bool = False  # at a site without a gauge
    is_release: bool = False  # of a reservoir

    @property
    def takes_plan(self) -> bool:
        return self.known_ahead or self.is_release

    @property
    def is_read(self) -> bool:
        """Whether its newest value shows how far time has got."""
        return not (self.forecasts or self.known_ahead)

    @property
    def is_outside(self) -> bool:
        """Whether it is another model's forecast of the target, which is blended in."""
        return self.is_forcing and self.forecasts in RIVER_KINDS

    @property
    def label(self) -> str:
        """The series in a sentence: "rain at Yandoit"."""
        if self.radar:
            return f"{self.place} in {self.band}" if self.band else self.place
        if self.forecasts:
            what = f"forecast {self.forecasts.replace('_', ' ')}".replace("other", "value")
            return f"{what} ({self.place})" if self.place else what
        if self.kind == "other":
            return self.place or self.name
        what = self.kind.replace("_", " ")
        if self.is_estimated:
            what = f"estimated {what}"
        if _NO_PLACE.fullmatch(self.place):
            return f"{what} ({self.place})"
        return f"{what} at {self.place}" if self.place else what

    def number(self, value: float) -> str:
        """A reading, with its digits counted above the floor: 2543.012 m keeps its millimetres."""
        height = max(value - self.scale.floor, self.scale.span / 10)
        if self.kind == "level" and self.unit == "m":
            height = min(max(height, 0.1), 1)  # To the centimetre at least, the millimetre at most.
        return number_words(value, beside=height)

    def amount(self, value: float) -> str:
        """A reading with its unit."""
        return f"{self.number(value)} {self.unit}".strip()

    def other(self, value: float) -> str:
        """A flow's stage or a level's flow, where there is a rating."""
        return self.rating.amount(value) if self.rating else ""

    def amounts(self, value: float) -> list[str]:
        """A reading as stage and as flow, or as whichever is known."""
        both = [words for words in (self.other(value), self.amount(value)) if words]
        return both[::-1] if self.kind == "level" else both

    def height(self, value: float) -> str:
        """A reading as stage and flow in a sentence: "3.20 m (156 m3/s)"."""
        first, *others = self.amounts(value)
        return first + "".join(f" ({words})" for words in others)


def kept_share(before: np.ndarray, after: np.ndarray, scale: Scale) -> float:
    """The least share of its height that a river kept between two readings, when above its mean."""
    rows = (before >= scale.floor + scale.span) & ~np.isnan(after)
    shares = (after[rows] - scale.floor) / (before[rows] - scale.floor)
    # A larger flood drains faster than any in a short record, so the pace is doubled.
    return float(np.quantile(shares, _STEEPEST).clip(0, 0.95) ** 2) if rows.any() else 0.0


def learn_donors(
    name: str, rivers: Mapping[str, Gauge], training: pd.DataFrame
) -> tuple[Donor, ...]:
    """The few other gauges that rise and fall with this one."""
    scaled, found = rivers[name].scale.forward(training[name].to_numpy()), []
    for other in (gauge for gauge in rivers.values() if gauge.name != name):
        theirs = other.scale.forward(training[other.name].to_numpy())
        both = ~np.isnan(scaled + theirs)
        if both.sum() >= _LEAST_SHARED_ROWS:
            (own_variance, covariance), (_, variance) = np.cov(scaled[both], theirs[both])
            if covariance > _LEAST_CORRELATION * np.sqrt(own_variance * variance):
                slope = float(covariance / variance)
                intercept = float(scaled[both].mean() - slope * theirs[both].mean())
                found.append((-slope * covariance, Donor(other.name, intercept, slope)))
    return tuple(donor for _, donor in sorted(found, key=lambda pair: pair[0])[:_MOST_DONORS])


def is_forcing(name: str, study: Study) -> bool:
    """Whether a forecast acts after the model: another of the target, or one of gauged weather."""
    settings = study.every_series[name]
    if settings.forecast_of:
        return True
    inputs = [series for series in study.every_series.values() if series.role == "input"]
    observed = {series.kind for series in inputs if series.issue_column is None}
    forecast = {series.kind for series in inputs if series.issue_column is not None}
    return (
        settings.issue_column is not None
        and settings.kind in ("rain", "temperature")
        and {settings.kind, "rain"} <= observed & forecast
        and study.every_series[study.target.series].kind != "rain"
    )


def learn_gauge(name: str, study: Study, records: Records, training: pd.Series) -> Gauge:
    """Describe a series from its settings and its training values."""
    settings = study.every_series[name]
    is_outlook = settings.issue_column is not None
    bare_name = name.removeprefix(f"{settings.kind}_") if name != settings.kind else ""
    bare_name = "" if is_outlook and bare_name == "forecast" else bare_name
    gauge = Gauge(
        name=name,
        kind="other" if is_outlook else settings.kind,
        unit=records.units[name],
        place=settings.label or bare_name,
        latency=settings.latency,
        max_age=_max_age(name, study, records.clock.step),
        scale=Scale.learn(training, settings.kind) if training.count() else Scale(),
        highest=float(training.max()) if training.count() else 0.0,
        forecasts=settings.kind if is_outlook else None,
        is_forcing=is_forcing(name, study),
        known_ahead=settings.known_ahead,
        rating=records.rating if name == study.target.series else None,
        is_estimated=settings.estimated,
    )
    if gauge.kind == "level" and gauge.rating and gauge.highest > gauge.scale.floor:
        gauge = replace(gauge, scale=_with_rated_power(gauge, gauge.rating))
    for radar, grids in study.radar.items():
        if name in grids.as_series(radar):
            rain = f"{grids.label or (radar if len(study.radar) > 1 else 'radar')} rain"
            return replace(gauge, place=rain, radar=radar, band=records.bands.get(name, ""))
    return gauge


def _max_age(name: str, study: Study, step: pd.Timedelta) -> pd.Timedelta:
    settings = study.every_series[name]
    if settings.max_age is not None:
        return settings.max_age
    if settings.issue_column is not None:
        return OUTLOOK_MAX_AGE
    if settings.kind == "rain":
        return ZERO
    return max(TARGET_MAX_AGE if name == study.target.series else OTHER_MAX_AGE, 2 * step)


def _with_rated_power(gauge: Gauge, rating: GaugeRating) -> Scale:
    """A level's scale, with its rating's power from half to twice the record's height."""
    floor = gauge.scale.floor
    heights = (gauge.highest - floor) * np.array([0.5, 2])
    low, high = rating.across(floor + heights) - rating.across(floor)
    if not 0 < low < high:
        return gauge.scale
    return replace(gauge.scale, power=float(np.log(high / low) / np.log(heights[1] / heights[0])))
