"""All of a run's features, and the table that they make from any stretch of records."""

import hashlib
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TypeVar, cast

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, ZERO, Clock
from riverlens.features.feature import Feature
from riverlens.features.gauge import TARGET_MAX_AGE, Gauge
from riverlens.features.known import Known
from riverlens.features.lakes import Lakes
from riverlens.features.upstream import Upstream, UpstreamForecasts
from riverlens.features.water import water_window
from riverlens.quality import Limits, QualityFlags, Screening, screen
from riverlens.records import Details, Outlook, Plan
from riverlens.study.series import RIVER_KINDS

_Column = Callable[[Feature], np.ndarray]
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Past:
    """A feature set's `sequence` at every instant, for a model that reads a window of the record.

    `ends` has the place in `record` of each row of the inputs, and `seconds` each instant's Unix
    time, so that a model with stores can start them at a fixed date. `outlooks` are the weather
    forecasts and the plans.
    """

    record: np.ndarray
    ends: np.ndarray
    seconds: np.ndarray
    outlooks: Mapping[str, Outlook | Plan] = field(default_factory=dict)

    def __getitem__(self, rows: np.ndarray | slice) -> "Past":
        return replace(self, ends=self.ends[rows])

    def latest(self, column: int) -> np.ndarray:
        """A column of the record at each row."""
        return self.record[self.ends, column]

    @property
    def times(self) -> np.ndarray:
        """Each row's Unix time."""
        return np.asarray(self.seconds[self.ends])

    def ahead(self, name: str, steps: int) -> np.ndarray | None:
        """A series that is known ahead, in each step after each row. NaN where it is silent."""
        if not isinstance(plan := self.outlooks.get(name), Plan):
            return None
        return plan.at(self.times[:, None] + plan.step * np.arange(1, steps + 1))


@dataclass(frozen=True)
class Inputs:
    """What is known at each of some issue times.

    `X` has a column for each feature. `last_known` is the target's latest reading, which is also
    the forecast of persistence. `volatility` holds the signs of large errors that the bands use,
    `ages` the steps for which each gauge has been overdue, and `lost` those for which it has been
    overdue or stuck. `spread` is that of a weather ensemble, for each feature that looks ahead;
    those come last in `X`. `past` is for a model that reads the rows before each row too, and has
    no columns for any other. `water` is the same for the response to rain. `quality_flags` are
    those of quality control, and `rows` the steps from the start of the record.
    """

    X: np.ndarray
    last_known: np.ndarray
    volatility: np.ndarray
    ages: np.ndarray
    lost: np.ndarray
    spread: np.ndarray
    past: Past
    water: Past
    quality_flags: QualityFlags
    rows: np.ndarray
    upstream: Upstream = field(default_factory=Upstream)  # for routing

    def __len__(self) -> int:
        return len(self.last_known)

    def __getitem__(self, rows: np.ndarray | slice) -> "Inputs":
        return Inputs(*(getattr(self, field.name)[rows] for field in fields(self)))

    def with_upstream_forecasts(self, forecasts: Mapping[str, UpstreamForecasts]) -> "Inputs":
        """The inputs with the forecasts of the sites upstream, by their series."""
        return replace(self, upstream=replace(self.upstream, forecasts=forecasts))

    def without_features(self) -> "Inputs":
        """All that the bands need, which is far cheaper to take rows from."""
        # A lake's bands come from the forecasts of its inflow, which are made again.
        return self if self.upstream.every_row else replace(self, X=self.X[:, :0])


@dataclass(frozen=True)
class FeatureSet:
    """A run's features. They are saved, so that a live forecast computes what the hindcast did."""

    gauges: dict[str, Gauge]
    target: str
    rain: tuple[tuple[str, float], ...]  # the gauges' weights in the catchment's rain
    features: tuple[Feature, ...]
    volatility: tuple[Feature, ...]
    simulates: bool
    sequence: tuple[Feature, ...] = ()  # read at every step of the window
    window: pd.Timedelta = ZERO
    limits: dict[str, Limits] = field(default_factory=dict)  # of quality control
    water: tuple[Feature, ...] = ()  # read by the response to rain
    lakes: Lakes = field(default_factory=Lakes)

    @property
    def target_gauge(self) -> Gauge:
        return self.gauges[self.target]

    @property
    def target_column(self) -> int:
        """The target's place among the gauges, as in `Inputs.ages`."""
        return list(self.gauges).index(self.target)

    @cached_property
    def digest(self) -> str:
        """A content hash, which is cheaper to compare than up to 10,000 features."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @cached_property
    def reach(self) -> pd.Timedelta:
        """How far before the issue time the features look."""
        reaches = [self.window + feature.reach for feature in self.sequence]
        return max([*reaches, *(feature.reach for feature in (*self.features, *self.volatility))])

    def history(self, clock: Clock) -> pd.Timedelta:
        """The length of record on which a forecast can depend, since old readings are held."""
        return self._history(clock, max(g.latency + g.max_age for g in self.gauges.values()))

    def radar_history(self, clock: Clock) -> pd.Timedelta:
        """The `history` for grids, of which no frame is held."""
        delays = (gauge.latency for gauge in self.gauges.values() if gauge.radar)
        return self._history(clock, max(delays, default=ZERO))

    def _history(self, clock: Clock, delay: pd.Timedelta) -> pd.Timedelta:
        # The response to rain and the router read the water's window, whatever the model reads.
        water = water_window(clock) + max((feature.reach for feature in self.water), default=ZERO)
        steps = clock.steps_to_cover(max(self.reach, water) + delay) + 4
        return (steps + (0 if self.simulates else memory_steps(clock))) * clock.step

    def screen(
        self,
        readings: pd.DataFrame,
        clock: Clock,
        struck_out: Collection[str] = (),
        vouched: Mapping[str, Collection[pd.Timestamp]] | None = None,
    ) -> Screening:
        return screen(readings, self.limits, self.target, clock, struck_out, vouched)

    def inputs(
        self,
        readings: pd.DataFrame | Screening,
        clock: Clock,
        outlooks: Mapping[str, Outlook | Plan] | None = None,
        details: Mapping[str, Details] | None = None,
        rows: np.ndarray | slice = slice(None),
    ) -> Inputs:
        """A row for each instant of the record, or for those at `rows`, as it was seen then."""
        screening = readings if isinstance(readings, Screening) else self.screen(readings, clock)
        rows = np.arange(len(screening.readings))[rows]
        values, places = screening.vintages(rows, clock.steps(self.history(clock)))
        values = self.lakes.with_inflow(values, clock)
        known = Known(values, self.gauges, clock, outlooks, details)
        last_known = known.series(self.target)
        if self.simulates:
            # A simulation's own value is not known yet, so persistence offers the one before.
            last_known = np.append(np.nan, last_known[:-1])

        def table(compute: _Column, features: tuple[Feature, ...]) -> np.ndarray:
            return _table(lambda feature: compute(feature)[places], features, len(places))

        spreads = tuple(replace(f, take="spread") for f in self.features if f.looks_ahead)
        planned = max((f.window for f in self.features if f.take == "planned"), default=ZERO)
        record = _table(known.feature, self.sequence, len(values))
        is_sequence = self.sequence == self.features
        ages = np.array([known.overdue(n, planned)[places] for n in self.gauges], np.int32).T
        stuck = np.array([screening.stuck(name)[rows] for name in self.gauges]).T
        seconds = values.index.as_unit("s").asi8
        inputs = Inputs(
            X=record[places] if is_sequence else table(known.feature, self.features),
            last_known=last_known[places],
            volatility=np.nan_to_num(table(known.at_last_reading, self.volatility)),
            ages=ages,
            lost=np.maximum(ages, stuck),
            spread=np.nan_to_num(table(known.feature, spreads)),
            past=Past(record, places, seconds, outlooks or {}),
            water=Past(_table(known.feature, self.water, len(values)), places, seconds),
            quality_flags=screening.quality_flags[rows],
            rows=rows,
            upstream=Upstream(
                {n: known.series(n) for n, g in self.gauges.items() if g.kind in RIVER_KINDS},
            ),
        )
        if self.lakes.own:
            return replace(inputs, upstream=replace(inputs.upstream, every_row=inputs))
        return inputs

    def can_issue(self, inputs: Inputs) -> np.ndarray:
        """Whether the main model can answer: it needs the target or, to simulate, most inputs."""
        if self.simulates:
            # In dry weather a storm has no distance, which is no lack of input.
            gauged = [n for n, f in enumerate(self.features) if not f.detail or f.detail.per_mm]
            return np.isnan(inputs.X)[:, gauged or slice(None)].mean(axis=1) <= 0.5
        return ~np.isnan(inputs.last_known)

    def needs_backup(self, inputs: Inputs, clock: Clock) -> np.ndarray:
        """Where the target is too old, and at least half of the other gauges still report."""
        counted = [g.name != self.target and not g.is_forcing for g in self.gauges.values()]
        others = inputs.ages[:, counted]
        if self.simulates or not self.columns_without_target():
            return np.zeros(len(inputs), bool)
        reporting = others <= max(TARGET_MAX_AGE // clock.step, 2)
        return np.isnan(inputs.last_known) & (reporting.mean(axis=1) >= 0.5)

    def failing_with(self, name: str) -> list[str]:
        """The gauges that fall silent with a series: a radar takes all its bands along."""
        return [key for key, gauge in self.gauges.items() if name in (key, gauge.radar)]

    def columns_without_target(self) -> tuple[int, ...]:
        """The backup's features. It is too rough to gain from pixels if it has anything else."""
        if self.lakes.own:
            return ()  # No other gauge tells how full a lake is.
        blind = {n: f for n, f in enumerate(self.features) if self.target not in f.shares}
        few = [n for n, f in blind.items() if not (f.detail and f.detail.kind == "pixel")]
        return tuple(few or blind)

    def including(self, more: tuple[Feature, ...]) -> "FeatureSet":
        """The set with further features after its own."""
        return self.cached(
            more, lambda: replace(self, features=tuple(dict.fromkeys(self.features + more)))
        )

    def cached(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """Something that follows from the features alone, which every forecast asks for again."""
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(_Value, self._cache[key])

    @cached_property
    def _cache(self) -> dict[Hashable, object]:
        return {}

    def series_shares(self) -> pd.DataFrame:
        """Features by series. Contributions times this are the contributions of each series."""

        def compute() -> pd.DataFrame:
            shares = pd.DataFrame([feature.shares for feature in self.features])
            return shares[[name for name in self.gauges if name in shares]].fillna(0.0)

        return self.cached("series shares", compute)

    def describe(self) -> pd.DataFrame:
        """A row for each feature."""
        return pd.DataFrame(
            {
                "feature": feature.name,
                "label": feature.label(self.gauges),
                "series": feature.series,
                "kind": self.gauges[feature.series].kind,
                "take": feature.take,
                "window_hours": feature.window / HOUR,
                "lag_hours": feature.lag / HOUR,
                "unit": feature.unit(self.gauges),
            }
            for feature in self.features
        )


def memory_steps(clock: Clock) -> int:
    """The steps for which a dead target's last reading still corrects the estimate of it."""
    return max(clock.steps_to_cover(5 * DAY), 10)


def _table(compute: _Column, features: tuple[Feature, ...], n_rows: int) -> np.ndarray:
    table = np.empty((n_rows, len(features)))
    # Columns go in by the dozen: one at a time would touch every row's memory for each.
    for first in range(0, len(features), 16):
        columns = [compute(feature) for feature in features[first : first + 16]]
        table[:, first : first + 16] = np.transpose(columns)
    return table
