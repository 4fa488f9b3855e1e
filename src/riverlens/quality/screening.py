"""The stage of the pipeline that gives every reading its state."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import Clock
from riverlens.numerics.windows import run_lengths, shifted
from riverlens.quality import flat_lines, leaps, rain
from riverlens.quality.limits import Limits
from riverlens.quality.movement import learn_movement
from riverlens.quality.surroundings import Surroundings
from riverlens.quality.uncertainty import QualityFlags, find_quality_flags
from riverlens.quality.verdicts import STUCK, State, Verdicts
from riverlens.records import Records
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS

# Fewer say too little of a gauge to doubt it by. Rain has limits that hold anywhere.
_LEAST_READINGS = 50


@dataclass(frozen=True)
class Screening:
    """A record with its verdicts. Those are by the step in which a reading arrives."""

    readings: pd.DataFrame
    limits: Mapping[str, Limits]
    verdicts: Mapping[str, Verdicts]
    quality_flags: QualityFlags

    @cached_property
    def values(self) -> pd.DataFrame:
        """The readings that are in use at the end of the record."""
        rows = np.arange(len(self.readings))
        return self._as_seen(self.readings, rows, np.full(len(rows), len(rows)))

    def stuck(self, name: str) -> np.ndarray:
        """The steps for which a gauge has been thought stuck, at each row."""
        if name not in self.verdicts:
            return np.zeros(len(self.readings), np.int32)
        return run_lengths(np.isin(self.verdicts[name].fault, STUCK))

    def vintages(self, rows: np.ndarray, history: int) -> tuple[pd.DataFrame, np.ndarray]:
        """A table in which each of some rows has the past that it saw, and their places in it.

        It starts with `values`. A few rows saw a reading that has been rejected or confirmed
        since. For those, `history` steps of the record as it was then follow.
        """
        edges = np.zeros(len(self.readings) + 1, int)
        revisions = [np.empty(0, int)]
        for verdicts in self.verdicts.values():
            changed = np.flatnonzero(verdicts.first != verdicts.last)
            revisions.append(verdicts.revised[changed])
            np.add.at(edges, changed, 1)
            np.add.at(edges, revisions[-1], -1)
        pending = np.flatnonzero(np.cumsum(edges)[rows])
        if not len(pending):
            return self.values, rows
        # Rows with no revision between them saw the same record.
        vintage = np.unique(np.concatenate(revisions)).searchsorted(rows[pending], "right")
        places, size, spans = rows.copy(), len(self.readings), []
        for number in np.unique(vintage):
            alike = pending[vintage == number]
            span = np.arange(rows[alike].min() - history, rows[alike].max() + 1)
            places[alike] = size + rows[alike] - span[0]
            size += len(span)
            spans.append(span)
        times = np.repeat([span[-1] for span in spans], [len(span) for span in spans])
        copied = np.concatenate(spans)
        earlier = self._as_seen(self.readings.take(copied.clip(min=0)), copied.clip(min=0), times)
        earlier.iloc[copied < 0] = np.nan
        return pd.concat([self.values, earlier]), places

    def _as_seen(self, table: pd.DataFrame, rows: np.ndarray, times: np.ndarray) -> pd.DataFrame:
        """`table` has some rows of the record. Each keeps what was in use at its own time."""
        masked = {}
        for name, verdicts in self.verdicts.items():
            if not (verdicts.first.all() and verdicts.last.all()):
                arrivals = rows + self.limits[name].delay
                is_due = arrivals < len(self.readings)
                is_used = verdicts.used_at(arrivals * is_due, times) | ~is_due
                masked[name] = np.where(is_used, table[name], np.nan)
        return table.assign(**masked) if masked else table

    def head(self, count: int) -> Self:
        """What screening the first rows alone gives, since no verdict looks ahead."""
        verdicts = {name: gauge.before(count) for name, gauge in self.verdicts.items()}
        return type(self)(
            self.readings.iloc[:count], self.limits, verdicts, self.quality_flags[:count]
        )

    def tail(self, count: int) -> Self:
        start = max(len(self.readings) - count, 0)
        verdicts = {name: gauge.since(start) for name, gauge in self.verdicts.items()}
        return type(self)(
            self.readings.iloc[start:], self.limits, verdicts, self.quality_flags[start:]
        )


def screen(
    readings: pd.DataFrame,
    limits: Mapping[str, Limits],
    target: str,
    clock: Clock,
    struck_out: Collection[str] = (),
    vouched: Mapping[str, Collection[pd.Timestamp]] | None = None,
) -> Screening:
    """Judge each reading by those that had arrived with it or before it, unless it is `vouched`."""
    if struck_out:
        readings = readings.assign(**dict.fromkeys(struck_out, np.nan))
    around = _surroundings(readings, limits, clock)
    verdicts = _verdicts(around, target)
    for name, times in (vouched or {}).items():
        if name in verdicts:
            rows = np.flatnonzero(readings.index.isin(times)) + limits[name].delay
            verdicts[name].accept(rows[rows < len(readings)])
    quality_flags = QualityFlags.none(len(readings))
    if target in limits and limits[target].kind in RIVER_KINDS:
        quality_flags = find_quality_flags(_used_on_arrival(around, verdicts), verdicts)
    return Screening(readings, limits, verdicts, quality_flags)


def screen_records(study: Study, records: Records, learns: np.ndarray) -> Screening:
    """The whole record's screening, by the limits of the marked rows."""
    limits = learn_limits(study, records, learns)
    return screen(records.values, limits, study.target.series, records.clock)


def learn_limits(study: Study, records: Records, learns: np.ndarray) -> dict[str, Limits]:
    """Each gauge's limits, from the marked rows. Faults there are found, and then left out."""
    clock, target = records.clock, study.target.series
    limits = {}
    for name, settings in study.every_series.items():
        is_used = name == target or (settings.role == "input" and name not in records.outlooks)
        is_gauge = not settings.estimated and name not in records.bands
        is_known = (
            settings.kind == "rain" or records.values[name][learns].count() >= _LEAST_READINGS
        )
        if is_used and is_gauge and is_known:
            limits[name] = Limits(
                kind=settings.kind,
                delay=clock.steps_to_cover(settings.latency),
                is_witness=bool(study.target.leads) or settings.kind not in RIVER_KINDS,
                is_radar=name in study.radar,
            )
    rows = np.flatnonzero(learns)
    span = records.values.index[rows.min(initial=len(learns) - 1) : rows.max(initial=0) + 1]
    training = records.values.loc[learns, list(limits)].reindex(span)
    around = _learn(training, limits, clock)
    cleaned = Screening(training, limits, _verdicts(around, target), QualityFlags.none(0)).values
    if cleaned is not training:
        _learn(cleaned, limits, clock)
    return limits


def _learn(training: pd.DataFrame, limits: dict[str, Limits], clock: Clock) -> Surroundings:
    """Fill in the `limits`, test by test, since each test builds on those before it."""
    for name in limits:
        limits[name] = limits[name].with_range(training[name].to_numpy(float), clock.step)
    around = _surroundings(training, limits, clock)
    for name in limits:
        if limits[name].kind == "rain":
            limits[name] = rain.learn_rest(name, around)
            continue
        limits[name] = learn_movement(name, around)
        limits[name] = flat_lines.learn_rest(name, around)
        if limits[name].kind in RIVER_KINDS:
            limits[name] = rain.learn_response(name, around)
    return around


def _surroundings(
    readings: pd.DataFrame, limits: Mapping[str, Limits], clock: Clock
) -> Surroundings:
    arrived = {n: shifted(readings[n].to_numpy(float), limits[n].delay) for n in limits}
    return Surroundings(arrived, limits, clock, len(readings))


def _used_on_arrival(around: Surroundings, verdicts: Mapping[str, Verdicts]) -> Surroundings:
    """The surroundings without the readings that are withheld when they arrive."""
    used = {
        name: np.where(gauge.first, around.readings[name], np.nan)
        for name, gauge in verdicts.items()
        if not gauge.first.all()
    }
    readings = {**around.readings, **used}
    return Surroundings(readings, around.limits, around.clock, around.count) if used else around


def _verdicts(around: Surroundings, target: str) -> dict[str, Verdicts]:
    """Every test in turn. The rivers go first, so that only sound readings bear rain out."""
    verdicts = {name: Verdicts.sound(around.count) for name in around.limits}
    for name, limits in around.limits.items():
        if limits.kind not in ("rain", "other", "evaporation"):
            flat_lines.check_flat_lines(name, around, verdicts[name])
        if limits.kind != "rain":
            leaps.check_leaps(name, around, verdicts[name])
    around = _used_on_arrival(around, verdicts)
    for name, limits in around.limits.items():
        if limits.kind == "rain":
            gauge = verdicts[name]
            rain.check_standstill(name, around, gauge)
            if limits.is_radar:
                gauge.first[:] = gauge.last[:] = True
                gauge.state.clip(max=State.SUSPECT, out=gauge.state)
            else:
                rain.check_bursts(name, around, gauge)
    if target in around.rivers:
        rain.check_dry_rises(target, around, verdicts)
    return verdicts
