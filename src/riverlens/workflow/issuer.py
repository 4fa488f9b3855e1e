"""The last step of a forecast: choose the model for a situation, and issue what it says."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from riverlens.clock import ZERO
from riverlens.features import Gauge
from riverlens.issuing import Forecast, NoForecast, Notice, Scenario, Situation, issue_forecast
from riverlens.issuing.explanation import Explanation, explain_forecast
from riverlens.issuing.freshness import age_words, is_present, is_stale, wall_clock
from riverlens.records import Records
from riverlens.records.lenient import WRONG_CLOCK
from riverlens.records.levels import with_levels_moved
from riverlens.records.stage import GaugeRating
from riverlens.verification.level_cautions import level_cautions
from riverlens.workflow.display import ShownExplanation, ShownForecast, ShownNoForecast
from riverlens.workflow.reading import OVERRIDES_LOST, RunReader, Time


class Issuer(RunReader):
    """The part of a run that turns a `situation` into a forecast. `at` is None on live duty."""

    def issue(
        self, situation: Situation, at: Time | None, scenario: Scenario | None = None
    ) -> Forecast:
        """The forecast of a situation, with the run's cautions."""
        age = wall_clock() - situation.time
        is_now = is_present(age, self.study, self.clock, is_chosen=at is not None)
        is_current = is_now and not self._is_replay(situation, at)
        situation = self._with_extended_rating(situation)
        notice = self._notice(situation.time, situation.feature_set.target_gauge, is_current)
        model = self._model_for(situation, at)
        forecaster = self.forecasters[model]
        if self._transposition:
            model = "unverified"
        elif model == "verified":
            model = self.study.split.model_name
        shown_age = max(age, ZERO) if at is None else None
        forecast = issue_forecast(notice, situation, forecaster, model, shown_age, scenario)
        forecast = replace(
            forecast,
            unsettled=(*forecast.unsettled, *self._reasons_to_hold(situation, shown_age)),
            cautions=(*self.cautions, *level_cautions(notice.levels, notice.target)),
            record=situation.highest_before(forecaster.highest),
        )
        return ShownForecast(**vars(forecast))

    def explain_issue(self, situation: Situation, at: Time | None) -> Explanation:
        """What `issue` gives, explained."""
        forecast = self.issue(situation, at)
        forecaster = self.forecasters[self._model_for(situation, at)]
        explanation = explain_forecast(forecast, situation, forecaster, self.tables)
        return ShownExplanation(**vars(explanation))

    def no_forecast(self, reason: str, at: Time | None = None) -> NoForecast:
        """What to publish in place of a forecast that raised `NoForecastError`."""
        time = wall_clock() if at is None else self.clock.instant(at)
        time -= (time - self.record_end) % self.clock.step
        is_now = is_present(wall_clock() - time, self.study, self.clock, is_chosen=True)
        is_current = at is None or (is_now and time > self.record_end)
        notice = self._notice(time, self.feature_set.target_gauge, is_current)
        return ShownNoForecast(
            **vars(notice), reason=reason, leads=self.study.target.leads or (ZERO,)
        )

    def _is_replay(self, situation: Situation, at: Time | None) -> bool:
        return at is not None and situation.time <= self.record_end

    def _model_for(self, situation: Situation, at: Time | None) -> str:
        """The refitted model has learned the whole record, so it answers only after that."""
        is_refitted = "refitted" in self.forecasters and not self._is_replay(situation, at)
        return "refitted" if is_refitted else "verified"

    def _notice(self, time: pd.Timestamp, target: Gauge, is_current: bool) -> Notice:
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

    def _extended_rating(self, flow: pd.Series, records: Records) -> GaugeRating | None:
        """In a record flood, the gauge itself shows how a learned rating goes on."""
        gauge = self.feature_set.target_gauge
        stage = self.study.target.stage
        if not (stage and gauge.rating) or self.study.series[gauge.name].rating:
            return gauge.rating
        return gauge.rating.extended(flow, records.values[stage].reindex(flow.index))

    def _with_extended_rating(self, situation: Situation) -> Situation:
        if not self.study.target.stage:
            return situation
        gauge = situation.feature_set.target_gauge
        flow = situation.recent[gauge.name].loc[: situation.time - gauge.latency]
        gauge = replace(gauge, rating=self._extended_rating(flow, situation.records))
        gauges = situation.feature_set.gauges | {gauge.name: gauge}
        return replace(situation, feature_set=replace(situation.feature_set, gauges=gauges))

    def _reasons_to_hold(self, situation: Situation, age: pd.Timedelta | None) -> Iterator[str]:
        """Why no warning may be lowered, whatever the gauges say."""
        faults = "\n".join(situation.records.file_faults)
        if self.amendment.faults:
            yield "an edit to the study is not in use"
        if OVERRIDES_LOST in faults:
            yield OVERRIDES_LOST
        if WRONG_CLOCK in faults:
            yield "readings are stamped in the future"
        if age is not None and is_stale(age, self.study.duty, self.clock):
            yield f"the newest data are {age_words(age)} old"
