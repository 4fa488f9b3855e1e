"""A study's records as rows for training, validation and the test."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, ZERO, Clock, duration_words
from riverlens.errors import blaming
from riverlens.events import EventRule, find_events, learn_event_rule, require_events
from riverlens.features import Feature, FeatureSet, Inputs, Known, shifted
from riverlens.features.groups import describe_groups, recent_span
from riverlens.features.lake_learning import screen_and_learn
from riverlens.features.learning import FeatureSource, ModelInputs
from riverlens.features.start import Start
from riverlens.numerics.sampling import sample_by_activity
from riverlens.numerics.windows import highest_ahead
from riverlens.quality import Screening, quality_notes
from riverlens.records import Records
from riverlens.records.levels import with_levels_resolved, with_rating
from riverlens.splits import (
    LEAST_TRAINING_ROWS,
    Fold,
    Periods,
    apart_from,
    block_count,
    divide_record,
    longest_lead_steps,
    require_rows,
)
from riverlens.study import Study
from riverlens.study.split import SplitSettings

LEAST_SCORED_ROWS = 3
# A flood peaks above what training passed 1 % of the time.
FLOOD_QUANTILE = 0.99


@dataclass(frozen=True)
class Dataset:
    """Rows are the instants of the records, as issue times. Masks select among them.

    `study` has its step and its test date resolved. `holdout` is the training and the test period.
    `eligible` marks the valid times that count: all, or those in floods. `records` lack the
    readings that quality control rejected, and `screening` has them all. A short record in a
    basin has a `start` from its neighbours.
    """

    study: Study
    records: Records
    feature_set: FeatureSet
    screening: Screening
    inputs: Inputs = field(compare=False)  # They follow from the readings and the feature set.
    can_issue: np.ndarray
    eligible: np.ndarray
    holdout: Fold
    in_test: np.ndarray
    folds: list[Fold]
    event_rule: EventRule
    events: pd.DataFrame
    start: Start | None = None

    @property
    def clock(self) -> Clock:
        return self.records.clock

    @property
    def leads(self) -> tuple[pd.Timedelta, ...]:
        """The lead times. A simulation has the one lead 0."""
        return self.study.target.leads or (ZERO,)

    @property
    def target(self) -> pd.Series:
        return self.records.values[self.study.target.series]

    @property
    def horizon(self) -> pd.Timedelta:
        return max(self.leads)

    @property
    def training_folds(self) -> list[Fold]:
        """What gets a model: the folds, the holdout and, for a refit, the whole record."""
        everything = np.ones(len(self.inputs), bool)
        if self.study.split.refit and not self.holdout.train.all():
            return [*self.folds, self.holdout, Fold(everything, ~everything)]
        return [*self.folds, self.holdout]

    @property
    def has_backup(self) -> bool:
        """Whether a forecast has anything to go by once the target's own gauge is dead."""
        return bool(self.study.target.leads and self.feature_set.columns_without_target())

    @property
    def explained(self) -> tuple[str, np.ndarray]:
        """The part that is explained, and its mask."""
        if self.study.explain.on == "test" and self.holdout.validation.any():
            return "test", self.holdout.validation
        return "train", self.holdout.train

    @property
    def out_of_sample(self) -> np.ndarray:
        """The rows that some model forecasts without having learned from them."""
        return np.asarray(np.any([fold.validation for fold in (*self.folds, self.holdout)], axis=0))

    @cached_property
    def flood_level(self) -> float:
        """The height above which an event's peak makes it a flood."""
        rare = self.target[self.holdout.train].quantile(FLOOD_QUANTILE)
        return float(rare if self.event_rule.windows else max(rare, self.event_rule.threshold))

    @property
    def floods(self) -> pd.DataFrame:
        return self.events[self.events.peak > self.flood_level]

    @cached_property
    def on_backup(self) -> np.ndarray:
        """The rows beside `can_issue` that get a forecast, from the other gauges alone."""
        return self.feature_set.needs_backup(self.inputs, self.clock) & ~np.isnan(self.persistence)

    @cached_property
    def persistence(self) -> np.ndarray:
        """`last_known` or, where that is too old for the model, the last reading however old."""
        if self.feature_set.simulates:
            return self.inputs.last_known
        latency = self.clock.steps_to_cover(self.feature_set.target_gauge.latency)
        oldest, last_known = (
            shifted(self.target.ffill().to_numpy(), latency),
            self.inputs.last_known,
        )
        return np.where(np.isnan(last_known), oldest, last_known)

    @cached_property
    def highest_ahead(self) -> np.ndarray:
        """The target's highest value after each row up to the horizon, if half are there."""
        return highest_ahead(self.target, self.clock.steps(self.horizon))

    @cached_property
    def catchment_rain(self) -> np.ndarray:
        """The catchment's rain as it fell, without the gauges' latency."""
        known = Known(self.records.values, self.feature_set.gauges, self.clock, delayed=False)
        return known.feature(Feature(self.feature_set.rain))

    def rain_ahead(self, rows: np.ndarray, lead: pd.Timedelta) -> np.ndarray:
        """The catchment's rain in each step after these rows, which no real forecast may see."""
        return self.catchment_rain[rows[:, None] + np.arange(1, self.clock.steps(lead) + 1)]

    def observed(self, lead: pd.Timedelta) -> np.ndarray:
        """The target at each row's valid time, or NaN where that is missing or does not count."""
        return shifted(np.where(self.eligible, self.target, np.nan), -self.clock.steps(lead))

    def rows(self, mask: np.ndarray, lead: pd.Timedelta) -> np.ndarray:
        """The positions in a mask that have both a forecast and an observation to score it by."""
        return np.flatnonzero(mask & self.can_issue & ~np.isnan(self.observed(lead)))

    def eventful(
        self, rows: np.ndarray, lead: pd.Timedelta, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """About `size` of the rows, mostly those in which the river moves, and their weights."""
        change = np.nan_to_num(self.observed(lead)[rows] - self.inputs.last_known[rows])
        chosen, stands_for = sample_by_activity(np.abs(change), size, self.study.seed)
        # A draw of a few rows can come up empty.
        return (rows[chosen], stands_for) if len(chosen) else (rows[:1], np.ones(1))

    def explained_sample(self, lead: pd.Timedelta) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are explained at a lead, and their weights."""
        return self.eventful(self.rows(self.explained[1], lead), lead, self.study.explain.rows)

    def feature_table(self) -> pd.DataFrame:
        recent = recent_span(self.study.explain.recent, self.clock)
        return describe_groups(self.feature_set, recent).assign(recent_hours=recent / HOUR)


class DatasetDesign(Protocol):
    """What a `ModelKind` decides of its dataset."""

    def inputs(self, source: FeatureSource) -> ModelInputs: ...

    def folds(
        self, study: Study, split: SplitSettings, train: np.ndarray, units: np.ndarray, gap: int
    ) -> list[Fold]: ...


def assemble_dataset(
    study: Study, records: Records, kind: DatasetDesign, *, tested: bool = True
) -> Dataset:
    """Check that the study fits its records, and learn features and floods without the test.

    Unless `tested`, the test period is kept out of training, but nothing is scored on it.
    """
    with blaming(study.source):
        clock, gap = records.clock, longest_lead_steps(study, records.clock)
        target = records.values[study.target.series]
        on_events = study.events.train == "events"
        split, periods = divide_record(study, records)

        require_rows(target[periods.train].count(), 2 * block_count(split), "The training period")
        records = with_rating(study, records, slice(None) if split.refit else periods.train)
        levels = with_levels_resolved(study, records.units[study.target.series], records.rating)
        records, screening, feature_set = screen_and_learn(
            study, records, periods.train, kind.inputs
        )
        notes = (*records.notes, *quality_notes(screening))
        values = feature_set.lakes.with_inflow(screening.values, clock)
        records = replace(records, values=values, notes=notes)
        target = records.values[study.target.series]
        training = target.where(periods.train)
        rule = learn_event_rule(training, clock, study.events)
        events = _with_parts(find_events(target, rule), target.index, periods)
        inputs = feature_set.inputs(screening, clock, records.outlooks, records.details)
        eligible = _inside(events, target.index) if on_events else np.ones(len(target), bool)

        train = apart_from(periods.train, periods.test | periods.validation, gap)
        if split.validation:
            folds = [Fold(train, apart_from(periods.validation, periods.test, gap))]
        else:
            units = np.flatnonzero(training.notna() & eligible)
            if split.by == "event":
                starts = require_events(training, rule, block_count(split)).start
                units = target.index.searchsorted(starts) - gap
            require_rows(len(units), block_count(split), "The training period")
            folds = kind.folds(study, split, train, units, gap)

        resolved = study.model_copy(update={"step": clock.step, "split": split, "target": levels})
        dataset = Dataset(
            study=resolved,
            records=records,
            feature_set=feature_set,
            screening=screening,
            inputs=inputs,
            can_issue=feature_set.can_issue(inputs),
            eligible=eligible,
            holdout=Fold(train, periods.test & tested),
            in_test=periods.test,
            folds=folds,
            event_rule=rule,
            events=events,
        )
        _check_rows(dataset)
        return dataset


def with_gauged_target(
    dataset: Dataset, study: Study, feature_set: FeatureSet, inputs: Inputs
) -> Dataset:
    """The same rows and folds, with another of its series as the target."""
    target, train = dataset.records.values[study.target.series], dataset.holdout.train
    rule = learn_event_rule(target.where(train), dataset.clock, study.events)
    periods = Periods(train=train, validation=np.zeros_like(train), test=dataset.in_test)
    other = replace(
        dataset,
        study=study,
        feature_set=feature_set,
        inputs=inputs,
        can_issue=feature_set.can_issue(inputs),
        eligible=np.ones(len(target), bool),
        event_rule=rule,
        events=_with_parts(find_events(target, rule), target.index, periods),
    )
    with blaming(f"[series.{study.target.series}]"):
        _check_rows(other)
    return other


def _with_parts(events: pd.DataFrame, times: pd.DatetimeIndex, periods: Periods) -> pd.DataFrame:
    peaks = times.get_indexer(events.peak_time)
    parts = {"test": periods.test, "validation": periods.validation, "train": periods.train}
    return events.assign(part=np.select([m[peaks] for m in parts.values()], list(parts), "unused"))


def _inside(events: pd.DataFrame, times: pd.DatetimeIndex) -> np.ndarray:
    inside = np.zeros(len(times), bool)
    for event in events.itertuples():
        inside[times.slice_indexer(event.start, event.end)] = True
    return inside


def _check_rows(dataset: Dataset) -> None:
    for lead in dataset.leads:
        at = f"at lead {duration_words(lead)}"
        for number, fold in enumerate(dataset.folds, 1):
            learned, scored = (len(dataset.rows(m, lead)) for m in (fold.train, fold.validation))
            require_rows(learned, LEAST_TRAINING_ROWS, f"The training of fold {number} {at}")
            require_rows(scored, LEAST_SCORED_ROWS, f"Fold {number} {at}")
        if dataset.holdout.validation.any():
            tested = len(dataset.rows(dataset.holdout.validation, lead))
            require_rows(tested, LEAST_SCORED_ROWS, f"The test period {at}")
