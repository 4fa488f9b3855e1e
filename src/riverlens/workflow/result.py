"""A finished run: its tables, its report, and forecasts from its models."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from riverlens.clock import duration_words
from riverlens.common.tables import Tables
from riverlens.errors import InputError
from riverlens.issuing import Forecast, Scenario, Situation
from riverlens.issuing.explanation import Explanation
from riverlens.issuing.freshness import wall_clock
from riverlens.issuing.overrides import corrected
from riverlens.issuing.scenario import Plans
from riverlens.issuing.striking import struck_out_gauges
from riverlens.records import Records
from riverlens.storage.loading import read_run
from riverlens.storage.migrations import with_limits
from riverlens.storage.saving import write_run
from riverlens.study import Study
from riverlens.workflow.display import Reported
from riverlens.workflow.issuer import Issuer
from riverlens.workflow.predicting import Predicting
from riverlens.workflow.reading import NewData, Time

if TYPE_CHECKING:
    from riverlens.report.page import Page

Names = str | Iterable[str]
# What a run offers its user. Its other members serve the commands.
_DOCUMENTED = (
    "study tables scores hindcast importance events cautions findings report show save "
    "forecast explain verify predict traces to_xarray features shap_values"
)


class Run(Issuer, Predicting, Reported):
    """A fitted run of one river, as `run` and `load` give it."""

    def __repr__(self) -> str:
        leads = ", ".join(map(duration_words, self.study.target.leads)) or "simulation"
        return f'<Run "{self.study.title}": {self.study.model.type}, {leads}>'

    def __dir__(self) -> list[str]:
        return _DOCUMENTED.split()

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

    def verify(self, log: str | Path | None = None, *, data: NewData = None) -> Tables:
        """Tables that verify the forecasts in a log against what the river then did."""
        return self.review(log_path(self.study, log), self.read(None, None, data))

    def review(self, log: Path, records: Records) -> Tables:
        """What `verify` gives, from records that were `read`. Corrected readings count."""
        from riverlens.workflow.reviewing import review_log

        if self._transposition:
            raise InputError("It has no gauge to verify its forecasts by.")
        overrides, faults = self._overrides(None)
        if faults:
            raise InputError(faults[0])
        records = corrected(records, overrides)
        screening = with_limits(self, records).screen(
            records.values, self.clock, vouched=records.vouched
        )
        observed = screening.values[self.study.target.series]
        return review_log(self, self._extended_rating(observed, records), observed, log)

    def _assess(self, at: Time | None, data: NewData, ignore: Names) -> Situation:
        struck_out, faults = struck_out_gauges(
            self.feature_set, ignore, self.study.duty.ignore_file
        )
        now = wall_clock() if at is None else None
        records = data if isinstance(data, Records) else self.read(at, now, data)
        records = replace(records, file_faults=(*records.file_faults, *faults))
        return self.situation(records, at, now, struck_out)


def log_path(study: Study, given: str | Path | None) -> Path:
    """The log that was given, or else the study's."""
    path = given or study.duty.log
    if path is None:
        raise InputError("This run keeps no log. Name the one that `forecast --log` wrote.")
    return Path(path)


def load(folder: str | Path) -> Run:
    """Open a saved run. Tables and models are read when they are first used."""
    return read_run(Path(folder), Run)
