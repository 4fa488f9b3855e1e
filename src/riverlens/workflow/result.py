"""A finished run: its tables, its report, and forecasts from its models."""

import datetime as dt
from pathlib import Path

import pandas as pd

from riverlens.clock import duration_words
from riverlens.errors import InputError
from riverlens.issuing import (
    Forecast,
    Situation,
    assess,
    forecast_leads,
)
from riverlens.issuing.explanation import Explanation, explain_forecast
from riverlens.records import Records, read_records
from riverlens.records.objects import Data, given_series
from riverlens.workflow.contents import Contents
from riverlens.workflow.loading import read_run
from riverlens.workflow.saving import write_run

Time = str | dt.date


class Run(Contents):
    """What `run` and `load` give."""

    @property
    def scores(self) -> pd.DataFrame:
        return self.tables["scores"]

    @property
    def hindcast(self) -> pd.DataFrame:
        return self.tables["hindcast"]

    @property
    def importance(self) -> pd.DataFrame:
        return self.tables["importance"]

    @property
    def events(self) -> pd.DataFrame:
        return self.tables["events"]

    def __repr__(self) -> str:
        leads = ", ".join(map(duration_words, self.study.target.leads)) or "simulation"
        return f'<Run "{self.study.title}": {self.study.model.type}, {leads}>'

    def findings(self) -> list[str]:
        """The report's main findings, in words."""
        from riverlens.report import findings

        return findings(self)

    def report(self) -> str:
        """The report, as one page of HTML that works offline."""
        from riverlens.report import render_report

        return render_report(self)

    def save(self, folder: str | Path) -> Path:
        """Write the run folder, whole or not at all, and return the report's path."""
        return write_run(Path(folder), self, self.report())

    def forecast(
        self, at: Time | None = None, *, data: Data | str | Path | None = None
    ) -> Forecast:
        """Forecast from the newest data, or as of `at`.

        `data` is a folder with newer files of the same names, or pandas objects by series.
        """
        situation, model = self._assess(at, data)
        return self._forecast(situation, model)

    def explain(
        self, at: Time | None = None, *, data: Data | str | Path | None = None
    ) -> Explanation:
        """The same forecast, with every feature's value and contribution."""
        situation, model = self._assess(at, data)
        forecast = self._forecast(situation, model)
        return explain_forecast(forecast, situation, self.forecasters[model], self.tables)

    def _forecast(self, situation: Situation, model: str) -> Forecast:
        levels = self.study.target.warnings
        return Forecast(
            title=self.study.title,
            issue_time=self.clock.label(situation.time),
            target=self.feature_set.target_gauge,
            gauges=self.feature_set.gauges,
            clock=self.clock,
            model=model,
            levels=levels,
            forecasts=forecast_leads(situation, self.forecasters[model], levels),
        )

    def _assess(self, at: Time | None, data: Data | str | Path | None) -> tuple[Situation, str]:
        until = None if at is None else self.clock.instant(at)
        folder, objects = (data, None) if isinstance(data, str | Path) else (None, data)
        objects = self.given | given_series(self.study, objects)
        records = read_records(self.study, data=objects, folder=folder, until=until)
        self._check_same_units(records)
        situation = assess(records.values, self.feature_set, self.clock, until)
        is_replay = at is not None and situation.time <= self.record_end
        has_duty_model = "refitted" in self.forecasters
        return situation, "refitted" if has_duty_model and not is_replay else "verified"

    def _check_same_units(self, records: Records) -> None:
        for name, gauge in self.feature_set.gauges.items():
            if records.units[name] != gauge.unit:
                raise InputError(
                    f'[series.{name}] is now in "{records.units[name]}", and the model learned it '
                    f'in "{gauge.unit}". Give the data in that unit, or run the study again.'
                )


def load(folder: str | Path) -> Run:
    """Open a saved run. Tables and models are read when they are first used."""
    return read_run(Path(folder), Run)
