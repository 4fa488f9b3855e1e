"""A finished run of a basin, in memory and in its folder."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from riverlens.basin.forecasting import BasinForecast, BasinRecords, SiteNetwork, SiteRun
from riverlens.common.tables import Tables, joined_tables
from riverlens.errors import InputError
from riverlens.issuing import Forecast, NoForecast, Situation
from riverlens.issuing.explanation import Explanation
from riverlens.issuing.scenario import Plans
from riverlens.regional.result import RegionalRun
from riverlens.storage.loading import OnDemand
from riverlens.workflow.result import Names, NewData, Run, Time, log_path

if TYPE_CHECKING:
    from riverlens.report.page import Page

_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False, eq=False)
class BasinRun(RegionalRun):
    """What `run` and `load` give for a study with `[sites.ID]`.

    `runs` has each fitted site's own run by id. `tables` are theirs combined, with a `site`
    column, and those of the overview. `study.sites` has places, and `study.links` what lies above.
    """

    part: ClassVar[str] = "site"
    _network: SiteNetwork = field(init=False)

    def __post_init__(self) -> None:
        network = SiteNetwork(self.study, self.runs, self.failures)
        object.__setattr__(self, "_network", network)
        object.__setattr__(self, "runs", OnDemand(self.runs, network.__getitem__))

    @property
    def _parts(self) -> Mapping[str, Run]:
        """The runs as saved. The network keeps those it opens, and all may not fit in memory."""
        return self._network.saved

    @property
    def hindcast(self) -> pd.DataFrame:
        """The hindcast of all sites, which is gathered from their folders each time."""
        tables = {site: run.hindcast for site, run in self.runs.items()}
        return pd.concat(tables, names=["site"]).reset_index("site").reset_index(drop=True)

    def sound_runs(self) -> dict[str, SiteRun]:
        """The runs of the sites that were fitted, and whose folders can be read."""
        return self._network.sound()

    def read(self, at: Time | None = None, *, data: NewData = None) -> BasinRecords:
        """The series as they were known at a time or now, to `forecast` from more than once."""
        return self._network.read(at, data, self._network.links)

    def forecast(
        self,
        at: Time | None = None,
        *,
        data: NewData | BasinRecords = None,
        rain: str | Path | None = None,
        plan: Plans | None = None,
        ignore: Names = (),
    ) -> BasinForecast:
        """Forecast every site from one read of the series.

        Parameters
        ----------
        at, rain, plan
            As for one river.
        data
            As for one river, or what `read` gave.
        ignore
            The gauges to strike out, by the name of their series or the id of their site.

        Returns
        -------
        BasinForecast
            By site, a `Forecast` or, where too little is known, a `NoForecast`.
        """
        scenarios = self._network.scenarios(rain, plan or {}, self._network.links)

        def issue(run: SiteRun, situation: Situation) -> Forecast:
            return run.issue(situation, at, scenarios.get(run.id))

        return BasinForecast(
            self.study.title, self._network.each(issue, at, data, ignore, scenarios)
        )

    def explain(
        self, at: Time | None = None, *, data: NewData | BasinRecords = None, ignore: Names = ()
    ) -> dict[str, Explanation | NoForecast]:
        """By site, the `forecast` of the same arguments with every feature's contribution."""
        return self._network.each(lambda run, now: run.explain_issue(now, at), at, data, ignore)

    def no_forecast(self, reason: str, at: Time | None = None) -> BasinForecast:
        """What to publish at every site, if `forecast` itself has failed."""
        sites = {site: self._network.no_forecast(site, reason, at) for site in self.study.links}
        return BasinForecast(self.study.title, dict(sites))

    def verify(self, log: str | Path | None = None, *, data: NewData = None) -> Tables:
        """The tables that verify each site's forecasts in a log, with a `site` column."""
        path = log_path(self.study, log)
        tables = []
        faults = {}
        for site, records in self.read(data=data).sites.items():
            try:
                if isinstance(records, InputError):
                    raise records
                reviewed = self[site].review(path, records)
            except InputError as error:
                faults[site] = error
            else:
                tables.append({n: t.assign(site=site)[["site", *t]] for n, t in reviewed.items()})
        if not tables:
            raise faults[next(iter(self.runs))]
        for site, fault in faults.items():
            _log.warning("Site %s is not verified. %s", site, fault)
        return joined_tables(tables)

    def findings(self) -> list[str]:
        """The overview's main findings, in words."""
        from riverlens.report.basin import basin_findings

        return basin_findings(self.amendment.fitted or self.study, self.tables)

    def _page(self) -> "Page":
        from riverlens.report.basin import basin_page

        return basin_page(self.amendment.fitted or self.study, self.tables, self._pages)
