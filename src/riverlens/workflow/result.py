"""A finished run: its tables, its report, and forecasts from its models."""

import datetime as dt
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from riverlens.clock import ZERO, duration_words
from riverlens.common.tables import Tables
from riverlens.errors import InputError
from riverlens.features import Gauge
from riverlens.issuing import (
    Forecast,
    NoForecast,
    Notice,
    Scenario,
    Situation,
    assess,
    issue_forecast,
    require_enough,
    require_fresh,
)
from riverlens.issuing.explanation import Explanation, explain_forecast
from riverlens.issuing.freshness import (
    age_words,
    clock_tolerance,
    is_present,
    is_stale,
    stale_limit,
    wall_clock,
)
from riverlens.issuing.overrides import Override, corrected
from riverlens.issuing.scenario import Plans
from riverlens.issuing.striking import struck_out_gauges
from riverlens.radar.reading import read_study
from riverlens.records import Records
from riverlens.records.lenient import WRONG_CLOCK
from riverlens.records.levels import with_levels_moved
from riverlens.records.objects import Data, given_series
from riverlens.records.reading import read_weather
from riverlens.records.sharing import SharedSeries
from riverlens.records.stage import GaugeRating
from riverlens.storage.loading import read_run
from riverlens.storage.migrations import with_limits
from riverlens.storage.override_file import override_file, read_overrides
from riverlens.storage.saving import write_run
from riverlens.study import Study
from riverlens.verification.level_cautions import level_cautions
from riverlens.workflow.display import Reported, ShownExplanation, ShownForecast, ShownNoForecast
from riverlens.workflow.predicting import Predicting

if TYPE_CHECKING:
    from riverlens.models.transposing import Transposition
    from riverlens.report.page import Page

log = logging.getLogger(__name__)

_OVERRIDES_LOST = "the forecasters' changes are not in use"

Time = str | dt.date
NewData = Data | str | Path | None
Names = str | Iterable[str]
# What a run offers its user. Its other members serve the commands.
DOCUMENTED = (
    *("study", "tables", "scores", "hindcast", "importance", "events", "cautions"),
    *("findings", "report", "show", "save", "forecast", "explain", "verify"),
    *("predict", "traces", "to_xarray", "features", "shap_values"),
)


class Run(Predicting, Reported):
    """What `run` and `load` give."""

    def __repr__(self) -> str:
        leads = ", ".join(map(duration_words, self.study.target.leads)) or "simulation"
        return f'<Run "{self.study.title}": {self.study.model.type}, {leads}>'

    def __dir__(self) -> list[str]:
        return list(DOCUMENTED)

    def findings(self) -> list[str]:
        """The report's main findings, in words."""
        from riverlens.report import findings

        return findings(self.as_fitted())

    def _page(self) -> "Page":
        from riverlens.report import report_page

        return report_page(self.as_fitted())

    def save(self, folder: str | Path) -> Path:
        """Write the run folder, whole or not at all, and return the report's path."""
        return write_run(Path(folder), self, self.report())

    def forecast(
        self,
        at: Time | None = None,
        *,
        data: NewData = None,
        rain: str | Path | None = None,
        plan: Plans | None = None,
        ignore: Names = (),
    ) -> Forecast:
        """Forecast from the newest data, or raise `NoForecastError` if too little is known.

        Parameters
        ----------
        at
            A past issue time. Nothing that was known later is used.
        data
            A folder with newer files of the same names, or pandas objects by series.
        rain
            A scenario of more rain, like "40mm in 6h", or a file of times and mm.
        plan
            A scenario in which series that are known ahead take one value, or those of a file.
        ignore
            The gauges to strike out, beside those in `[duty] ignore_file`.

        Returns
        -------
        Forecast
            With `forecasts` by lead, `warnings`, `to_frame()` and `to_dict()`.
        """
        scenario = Scenario.of(rain, plan or {}, self.feature_set.gauges, self.clock)
        return self.issue(self._assess(at, data, ignore), at, scenario)

    def explain(
        self, at: Time | None = None, *, data: NewData = None, ignore: Names = ()
    ) -> Explanation:
        """The `forecast` of the same arguments, with every feature's value and contribution."""
        return self.explain_issue(self._assess(at, data, ignore), at)

    def explain_issue(self, situation: Situation, at: Time | None) -> Explanation:
        """What `issue` gives, explained."""
        forecast = self.issue(situation, at)
        forecaster = self.forecasters[self._model_for(situation, at)]
        explanation = explain_forecast(forecast, situation, forecaster, self.tables)
        return ShownExplanation(**vars(explanation))

    def no_forecast(self, reason: str, at: Time | None = None) -> NoForecast:
        """What to publish in place of a forecast that raised `NoForecastError`."""
        time = wall_clock() if at is None else self.clock.instant(at)
        time = self.record_end + (time - self.record_end) // self.clock.step * self.clock.step
        is_now = is_present(wall_clock() - time, self.study, self.clock, is_chosen=True)
        is_current = at is None or (is_now and time > self.record_end)
        notice = self._notice(time, self.feature_set.target_gauge, is_current=is_current)
        return ShownNoForecast(
            **vars(notice), reason=reason, leads=self.study.target.leads or (ZERO,)
        )

    def verify(self, log: str | Path | None = None, *, data: NewData = None) -> Tables:
        """Tables that verify the forecasts in a log against what the river then did."""
        return self.review(log_path(self.study, log), self._read(data))

    def review(self, log: Path, records: Records) -> Tables:
        """`verify`, against records that were `read`."""
        from riverlens.workflow.reviewing import review_log

        if self._transposition:
            raise InputError("It has no gauge to verify its forecasts by.")
        values = with_limits(self, records).screen(records.values, self.clock).values
        observed = values[self.study.target.series]
        return review_log(self, self._extended(observed, records), observed, log)

    def _notice(self, time: pd.Timestamp, target: Gauge, *, is_current: bool) -> Notice:
        return Notice(
            title=self.study.title,
            issue_time=self.clock.label(time),
            target=target,
            gauges=self.feature_set.gauges,
            clock=self.clock,
            levels=with_levels_moved(self.study, target.unit, target.rating).levels,
            duty=self.study.duty,
            is_current=is_current,
            impacts=self.study.target.impacts,
            floods=self.study.target.floods,
        )

    def _extended(self, flow: pd.Series, records: Records) -> GaugeRating | None:
        """In a record flood, the gauge itself shows how a learned rating goes on."""
        gauge, stage = self.feature_set.target_gauge, self.study.target.stage
        if not (stage and gauge.rating) or self.study.series[gauge.name].rating:
            return gauge.rating
        return gauge.rating.extended(flow, records.values[stage].reindex(flow.index))

    def _with_newest_pairs(self, situation: Situation) -> Situation:
        feature_set, gauge = situation.feature_set, situation.feature_set.target_gauge
        if not self.study.target.stage:
            return situation
        flow = situation.recent[gauge.name].loc[: situation.time - gauge.latency]
        rating = self._extended(flow, situation.records)
        gauges = feature_set.gauges | {gauge.name: replace(gauge, rating=rating)}
        return replace(situation, feature_set=replace(feature_set, gauges=gauges))

    def _is_replay(self, situation: Situation, at: Time | None) -> bool:
        return at is not None and situation.time <= self.record_end

    def _model_for(self, situation: Situation, at: Time | None) -> str:
        is_refitted = "refitted" in self.forecasters and not self._is_replay(situation, at)
        return "refitted" if is_refitted else "verified"

    def issue(
        self, situation: Situation, at: Time | None, scenario: Scenario | None = None
    ) -> Forecast:
        """The last step of a forecast, after `read` and `situation`."""
        is_replay, model = self._is_replay(situation, at), self._model_for(situation, at)
        age = wall_clock() - situation.time
        is_now = is_present(age, self.study, self.clock, is_chosen=at is not None)
        situation = self._with_newest_pairs(situation)
        target = situation.feature_set.target_gauge
        notice = self._notice(situation.time, target, is_current=is_now and not is_replay)
        shown_age = max(age, ZERO) if at is None else None
        name = self.study.split.model_name if model == "verified" else model
        name = "unverified" if self._transposition else name
        forecast = issue_forecast(
            notice, situation, self.forecasters[model], name, shown_age, scenario
        )
        unsettled = (*forecast.unsettled, *self._doubts(situation, shown_age))
        cautions = (*self.cautions, *level_cautions(notice.levels, notice.target))
        record = situation.highest_before(self.forecasters[model].highest)
        forecast = replace(forecast, unsettled=unsettled, cautions=cautions, record=record)
        return ShownForecast(**vars(forecast))

    def _doubts(self, situation: Situation, age: pd.Timedelta | None) -> Iterator[str]:
        """Why no warning may be lowered, whatever the gauges say."""
        if self.amendment.faults:
            yield "an edit to the study is not in use"
        if any(_OVERRIDES_LOST in fault for fault in situation.records.file_faults):
            yield _OVERRIDES_LOST
        if any(WRONG_CLOCK in fault for fault in situation.records.file_faults):
            yield "readings are stamped in the future"
        if age is not None and is_stale(age, self.study.duty, self.clock):
            yield f"the newest data are {age_words(age)} old"

    def _assess(self, at: Time | None, data: NewData, ignore: Names) -> Situation:
        struck_out, faults = struck_out_gauges(
            self.feature_set, ignore, self.study.duty.ignore_file
        )
        now = wall_clock() if at is None else None
        records = data if isinstance(data, Records) else self.read(at, now, data)
        records = replace(records, file_faults=(*records.file_faults, *faults))
        return self.situation(records, at, now, struck_out)

    def read(
        self,
        at: Time | None,
        now: pd.Timestamp | None,
        data: NewData = None,
        shared: SharedSeries | None = None,
        span: pd.Timedelta = ZERO,
    ) -> Records:
        """The first step of a forecast: the series as known `at` a time, or else `now`.

        Of a radar, enough is read for the issue times of a `span` before `at` too.
        """
        if now is None:
            return self._read(data, None if at is None else self.clock.instant(at), shared, span)
        return self._read(data, now + clock_tolerance(self.clock), shared, until_is_now=True)

    def situation(
        self,
        records: Records,
        at: Time | None,
        now: pd.Timestamp | None = None,
        struck_out: tuple[str, ...] = (),
    ) -> Situation:
        """The second step: what is known at the issue time, or `NoForecastError` if too little."""
        clock, limit = self.clock, stale_limit(self.study, self.clock)
        until = None if at is None else clock.instant(at)
        overrides, faults = self._overrides(until)
        faults += self.amendment.faults
        records = replace(
            corrected(records, overrides), file_faults=(*records.file_faults, *faults)
        )
        struck = [one.series for one in overrides if one.action == "strike"]
        if self._transposition and (overrides or struck_out):
            records = self._estimated(records, (*struck, *struck_out))
        records = self.feature_set.lakes.completed(records) if overrides else records
        struck_out += tuple(n for name in struck for n in self.feature_set.failing_with(name))
        situation = assess(records, with_limits(self, records), clock, until, now, struck_out)
        if now is not None and limit is not None:
            require_fresh(situation, now, limit)
        require_enough(situation)
        situation = replace(
            situation, recent_setting=self.study.explain.recent, overrides=overrides
        )
        return situation.with_newest_issues(wall_clock()) if at is None else situation

    def _overrides(self, at: pd.Timestamp | None) -> tuple[tuple[Override, ...], list[str]]:
        """Those in force at a time or now, and any fault of their file, which stops no forecast."""
        try:
            every = read_overrides(override_file(self.amendment))
        except InputError as error:
            return (), [f"{_OVERRIDES_LOST}: {error}"]
        time = wall_clock()
        if at is not None and not is_present(time - at, self.study, self.clock, is_chosen=True):
            time = at
        own = (one for one in every if one.series in self.gauges_used)
        return tuple(one for one in own if one.counts_at(time.timestamp())), []

    def _read(
        self,
        data: NewData,
        until: pd.Timestamp | None = None,
        shared: SharedSeries | None = None,
        span: pd.Timedelta = ZERO,
        *,
        until_is_now: bool = False,
    ) -> Records:
        folder, objects = (data, None) if isinstance(data, str | Path) else (None, data)
        objects = self.given | given_series(self.study, objects)
        observed = [name for name, gauge in self.feature_set.gauges.items() if gauge.is_read]
        read = partial(
            read_study,
            folder=folder,
            until=until,
            history=self.feature_set.radar_history(self.clock) + span,
            newest_of=observed if until is None or until_is_now else (),
            live=True,
            units={name: gauge.unit for name, gauge in self.feature_set.gauges.items()},
            until_is_now=until_is_now,
            shared=shared,
        )
        try:
            records = read(self.study, data=objects)
        except InputError as error:
            # Grids alone set no clock.
            if not self.study.simulates_ungauged or len(self.study.series) == 1:
                raise
            # A fault in the weather's own files is raised again here.
            records = read_weather(self.study, self.feature_set.target_gauge.unit, objects, read)
            if self.study.series[self.study.target.series].file:
                log.warning("The simulation does without the river's own readings. %s", error)
        records = self.feature_set.lakes.completed(records)
        self._check_same_units(records)
        self._check_same_cells(records)
        return self._estimated(records)

    @property
    def _transposition(self) -> "Transposition | None":
        is_estimated = self.feature_set.target_gauge.is_estimated
        return self.forecasters["verified"].transposition if is_estimated else None

    @property
    def gauges_used(self) -> list[str]:
        """The model's, and those that the flow at a site without a gauge is estimated from."""
        source = self._transposition
        return [*self.feature_set.gauges, *(source.series if source else ())]

    def _estimated(self, records: Records, struck_out: tuple[str, ...] = ()) -> Records:
        source = self._transposition
        return source.filled(records, self.feature_set.target, struck_out) if source else records

    def _check_same_units(self, records: Records) -> None:
        for name, gauge in self.feature_set.gauges.items():
            if records.units[name] != gauge.unit:
                raise InputError(
                    f'[series.{name}] is now in "{records.units[name]}", and the model learned it '
                    f'in "{gauge.unit}". Give the data in that unit, or run the study again.'
                )

    def _check_same_cells(self, records: Records) -> None:
        keys = {name: set(details.values) for name, details in records.details.items()}
        for feature in self.feature_set.features:
            # A radar that could not be read has no details, and is a dead gauge.
            detail = feature.detail if feature.series in keys else None
            if detail and detail.kind == "pixel" and detail.key not in keys[feature.series]:
                raise InputError(
                    f"[radar.{feature.series}] no longer has the {detail.key} that the model "
                    "learned from. Give it the same grid and outline, or run the study again."
                )


def log_path(study: Study, given: str | Path | None) -> Path:
    if (path := given or study.duty.log) is None:
        raise InputError("This run keeps no log. Name the one that `forecast --log` wrote.")
    return Path(path)


def load(folder: str | Path) -> Run:
    """Open a saved run. Tables and models are read when they are first used."""
    return read_run(Path(folder), Run)
