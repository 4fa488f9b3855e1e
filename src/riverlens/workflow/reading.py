"""The first two steps of a forecast: read a run's series, and assess what is known at a time."""

import datetime as dt
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from riverlens.clock import ZERO
from riverlens.errors import InputError
from riverlens.issuing import Situation, assess, require_enough, require_fresh
from riverlens.issuing.freshness import clock_tolerance, is_present, stale_limit, wall_clock
from riverlens.issuing.overrides import Override, corrected
from riverlens.radar.reading import read_study
from riverlens.records import Records
from riverlens.records.frames import Data, given_series
from riverlens.records.gathering import SharedSeries
from riverlens.records.levels import with_stage_standing_in
from riverlens.records.reading import read_weather
from riverlens.storage.contents import Contents
from riverlens.storage.kept_ratings import with_kept_ratings
from riverlens.storage.migrations import with_limits
from riverlens.storage.override_file import override_file, read_overrides

if TYPE_CHECKING:
    from riverlens.models.transposing import Transposition

log = logging.getLogger(__name__)

OVERRIDES_LOST = "the forecasters' changes are not in use"

Time = str | dt.date
NewData = Data | str | Path | None


class RunReader(Contents):
    """The part of a run that reads new data as its model learned the old."""

    def read(
        self,
        at: Time | None,
        now: pd.Timestamp | None,
        data: NewData = None,
        shared: SharedSeries | None = None,
        span: pd.Timedelta = ZERO,
    ) -> Records:
        """The series as known `now`, or else `at` a time. With neither, all that there is.

        Of a radar, enough is read for the issue times of a `span` before that too.
        """
        if now is not None:
            until = now + clock_tolerance(self.clock)
        else:
            until = None if at is None else self.clock.instant(at)
        folder, objects = (data, None) if isinstance(data, str | Path) else (None, data)
        objects = self.given | given_series(self.study, objects)
        gauges = self.feature_set.gauges
        observed = [name for name, gauge in gauges.items() if gauge.is_read]
        read = partial(
            read_study,
            folder=folder,
            until=until,
            history=self.feature_set.radar_history(self.clock) + span,
            newest_of=observed if now is not None or at is None else (),
            live=True,
            units={name: gauge.unit for name, gauge in gauges.items()},
            until_is_now=now is not None,
            shared=shared,
        )
        study, faults = with_kept_ratings(self.study, self.amendment)
        try:
            records = read(study, data=objects)
        except InputError as error:
            # Grids alone set no clock.
            if not self.study.simulates_ungauged or len(self.study.series) == 1:
                raise
            # A fault in the weather's own files is raised again here.
            records = read_weather(study, self.feature_set.target_gauge.unit, objects, read)
            if self.study.series[self.study.target.series].file:
                log.warning("The simulation does without the river's own readings. %s", error)
        records = replace(records, file_faults=(*records.file_faults, *faults))
        records = self.feature_set.lakes.completed(records)
        self._check_as_learned(records)
        return self._estimated(records)

    def situation(
        self,
        records: Records,
        at: Time | None,
        now: pd.Timestamp | None = None,
        struck_out: tuple[str, ...] = (),
    ) -> Situation:
        """What is known at the issue time, or `NoForecastError` if that is too little."""
        until = None if at is None else self.clock.instant(at)
        overrides, faults = self._overrides(until)
        faults = (*records.file_faults, *faults, *self.amendment.faults)
        records = replace(corrected(records, overrides), file_faults=faults)
        struck = [override.series for override in overrides if override.action == "strike"]
        if overrides or struck_out:
            records = self._estimated(records, (*struck, *struck_out))
        if overrides:
            records = self.feature_set.lakes.completed(records)
        for name in struck:
            struck_out += tuple(self.feature_set.failing_with(name))
        assessed = partial(
            assess,
            feature_set=with_limits(self, records),
            clock=self.clock,
            at=until,
            latest=now,
            struck_out=struck_out,
        )
        situation, target = assessed(records), self.feature_set.target_gauge
        # A flow is rated from its stage, so whoever strikes out one distrusts both.
        if self.study.target.stage and target.rating and target.name not in struck_out:
            last = situation.last_readings[target.name]
            rated = with_stage_standing_in(self.study, records, target.rating, last, until)
            situation = situation if rated is records else assessed(rated)
        limit = stale_limit(self.study, self.clock)
        if now is not None and limit is not None:
            require_fresh(situation, now, limit)
        require_enough(situation)
        situation = replace(
            situation, recent_setting=self.study.explain.recent, overrides=overrides
        )
        return situation.with_newest_issues(wall_clock()) if at is None else situation

    @property
    def gauges_used(self) -> list[str]:
        """The model's gauges, and those that the flow of an ungauged site is estimated from."""
        source = self._transposition
        return [*self.feature_set.gauges, *(source.series if source else ())]

    def _overrides(self, at: pd.Timestamp | None) -> tuple[tuple[Override, ...], tuple[str, ...]]:
        """The overrides in force at a time or now, and any fault of their file."""
        try:
            saved = read_overrides(override_file(self.amendment))
        except InputError as error:
            return (), (f"{OVERRIDES_LOST}: {error}",)
        time = wall_clock()
        if at is not None and not is_present(time - at, self.study, self.clock, is_chosen=True):
            time = at
        in_force = (override for override in saved if override.counts_at(time.timestamp()))
        return tuple(override for override in in_force if override.series in self.gauges_used), ()

    @property
    def _transposition(self) -> "Transposition | None":
        is_estimated = self.feature_set.target_gauge.is_estimated
        return self.forecasters["verified"].transposition if is_estimated else None

    def _estimated(self, records: Records, struck_out: tuple[str, ...] = ()) -> Records:
        source = self._transposition
        return source.filled(self.study, records, struck_out) if source else records

    def _check_as_learned(self, records: Records) -> None:
        """Refuse other units, or other radar cells, than the model learned from."""
        for name, gauge in self.feature_set.gauges.items():
            if records.units[name] != gauge.unit:
                raise InputError(
                    f'[series.{name}] is now in "{records.units[name]}", and the model learned it '
                    f'in "{gauge.unit}". Give the data in that unit, or run the study again.'
                )
        keys = {name: set(details.values) for name, details in records.details.items()}
        for feature in self.feature_set.features:
            # A radar that could not be read has no details, and is a dead gauge.
            detail = feature.detail if feature.series in keys else None
            if detail and detail.kind == "pixel" and detail.key not in keys[feature.series]:
                raise InputError(
                    f"[radar.{feature.series}] no longer has the {detail.key} that the model "
                    "learned from. Give it the same grid and outline, or run the study again."
                )
