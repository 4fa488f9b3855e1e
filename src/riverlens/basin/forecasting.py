"""Forecasts for the sites of a basin, from one read of its series."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from riverlens.basin.spills import heard_below
from riverlens.clock import HOUR, ZERO, Clock
from riverlens.errors import InputError, NoForecastError
from riverlens.exports.basin import basin_dict, basin_frame, basin_html, basin_summary
from riverlens.features import Gauge, Scale
from riverlens.issuing import Forecast, NoForecast, Scenario, Situation
from riverlens.issuing.freshness import usual_limit, wall_clock
from riverlens.issuing.prediction import Prediction
from riverlens.issuing.scenario import Plans
from riverlens.issuing.situation import newest_time
from riverlens.issuing.striking import struck_out_gauges
from riverlens.postprocess.forecaster import Forecaster
from riverlens.records import Records
from riverlens.records.frames import given_series
from riverlens.records.gathering import SharedSeries
from riverlens.records.ungauged import with_flows
from riverlens.study import Study
from riverlens.workflow.display import ShownNoForecast
from riverlens.workflow.result import Names, NewData, Run, Time

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")
Scenarios = Mapping[str, Scenario]


@dataclass(frozen=True, repr=False)
class BasinForecast(Mapping[str, Forecast | NoForecast]):
    """Each site's forecast, or the lack of one, by id. Every site comes after those above it."""

    title: str
    sites: dict[str, Forecast | NoForecast]

    def __getitem__(self, site: str) -> Forecast | NoForecast:
        return self.sites[site]

    def __iter__(self) -> Iterator[str]:
        return iter(self.sites)

    def __len__(self) -> int:
        return len(self.sites)

    def __repr__(self) -> str:
        return basin_summary(self.title, self.sites)

    def _repr_html_(self) -> str:
        from riverlens.report.notebook import framed

        return framed(basin_html(self.title, self.sites))

    def to_dict(self) -> dict[str, Any]:
        """As `--format json` gives it."""
        return basin_dict(self.sites)

    def to_frame(self) -> pd.DataFrame:
        """A row for each site and lead, as `--format csv` gives it."""
        return basin_frame(self.sites)


@dataclass(frozen=True, repr=False)
class BasinRecords:
    """Each site's records, or why it has none. `now` is the wall clock's time of a live read."""

    sites: dict[str, Records | InputError]
    now: pd.Timestamp | None


def run_fields(run: Run) -> dict[str, Any]:
    """What a subclass of `Run` takes over from a run."""
    return {field.name: getattr(run, field.name) for field in fields(Run)}


class SiteNetwork:
    """The fitted sites of a basin, which are opened when they are first needed, and kept."""

    def __init__(self, study: Study, runs: Mapping[str, Run], failures: Mapping[str, str]) -> None:
        self.study = study
        self.links = study.links
        self.failures = failures
        self.saved = runs
        self._open: dict[str, SiteRun] = {}

    def __getitem__(self, site: str) -> "SiteRun":
        if site not in self.saved:
            raise InputError(f"This site could not be fitted. {self.failures.get(site, '')}")
        if site not in self._open:
            self._open[site] = SiteRun(**run_fields(self.saved[site]), id=site, network=self)
        return self._open[site]

    def sound(self) -> dict[str, "SiteRun"]:
        """The runs of the sites that were fitted, and whose folders can be read."""
        runs = {}
        for site in self.links:
            with suppress(InputError):
                runs[site] = self[site]
        return runs

    def down_to(self, site: str) -> list[str]:
        """A site, and all above it."""
        found = [site]
        for lower in found:
            found += [above for above in self.links[lower] if above not in found]
        return found

    def read(self, at: Time | None, data: NewData, sites: Iterable[str]) -> BasinRecords:
        if at is not None:
            Clock(HOUR, self.study.timezone).instant(at)  # A slip in it is no fault of each site.
        # The sites' own settings, since a series that was given as an object is saved with them.
        saved = {n: s for run in self.sound().values() for n, s in run.study.series.items()}
        whole = self.study.model_copy(update={"series": self.study.series | saved})
        folder = data if isinstance(data, str | Path) else None
        given = given_series(whole, data if folder is None else None)
        shared = SharedSeries(whole, folder, live=True)
        now = wall_clock() if at is None else None
        records: dict[str, Records | InputError] = {}
        for site in sites:
            try:
                run = self[site]
                objects = {name: given[name] for name in run.study.series if name in given}
                records[site] = run.read(at, now, folder or objects, shared)
            except Exception as error:
                records[site] = InputError(_reason(site, error))
        return BasinRecords(records, now)

    def scenarios(self, rain: str | Path | None, plan: Plans, sites: Collection[str]) -> Scenarios:
        """Each site's part of a what-if. One that only lies below it is marked as a what-if too."""
        if rain is None and not plan:
            return {}
        runs = {site: run for site, run in self.sound().items() if site in sites}
        gauges = {n: gauge for run in runs.values() for n, gauge in run.feature_set.gauges.items()}
        if rain is not None and not any(run.feature_set.rain for run in runs.values()):
            raise InputError("No site has rain among its inputs. Leave out the scenario.")
        if unused := [name for name in plan if name not in gauges]:
            raise InputError(f'No site has "{unused[0]}" among its inputs. Correct the plan.')
        scenarios: dict[str, Scenario] = {}
        for site, run in runs.items():
            inputs = run.feature_set
            plans = {name: given for name, given in plan.items() if name in inputs.gauges}
            local = Scenario.of(rain if inputs.rain else None, plans, inputs.gauges, run.clock)
            is_reached = local or scenarios.keys() & self.links[site]
            if is_reached and (whole := Scenario.of(rain, plan, gauges, run.clock)):
                scenarios[site] = replace(local or Scenario(), words=whole.words)
        return scenarios

    def each(
        self,
        answer: Callable[["SiteRun", Situation], Answer],
        at: Time | None,
        data: NewData | BasinRecords,
        ignore: Names,
        scenarios: Scenarios | None = None,
    ) -> dict[str, Answer | NoForecast]:
        """Each site's answer to its situation, or why it has none."""
        records = data if isinstance(data, BasinRecords) else self.read(at, data, self.links)
        issue = _Round(self, records, at, ignore, scenarios or {})
        answers: dict[str, Answer | NoForecast] = {}
        for site in self.links:
            try:
                answers[site] = answer(self[site], issue.situation(site))
            except Exception as error:
                answers[site] = self.no_forecast(site, _reason(site, error), at)
        return answers

    def no_forecast(self, site: str, reason: str, at: Time | None) -> NoForecast:
        """A site's notice of no forecast. Without a sound run, it is made from the study."""
        try:
            return self[site].no_forecast(reason, at)
        except InputError:
            study = self.study.site(site)
        clock = Clock(study.step or HOUR, study.timezone)
        time = wall_clock() if at is None else clock.instant(at)
        name = study.target.series
        series = study.series[name]
        unit = series.convert_to or series.unit or ""
        gauge = Gauge(name, series.kind, unit, series.label or "", ZERO, ZERO, Scale(), 0.0)
        return ShownNoForecast(
            title=study.title,
            issue_time=time.tz_convert("UTC").floor(clock.step).tz_convert(clock.zone),
            target=gauge,
            gauges={name: gauge},
            clock=clock,
            levels={},
            duty=study.duty,
            is_current=at is None,
            reason=reason,
            leads=study.target.leads,
        )


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SiteRun(Run):
    """The run of one site, which forecasts as it does in its basin."""

    id: str
    network: SiteNetwork

    def forecaster(self, situation: Situation, at: Time | None) -> Forecaster:
        return self.forecasters[self._model_for(situation, at)]

    def forecast(
        self,
        at: Time | None = None,
        *,
        data: NewData = None,
        rain: str | Path | None = None,
        plan: Plans | None = None,
        ignore: Names = (),
    ) -> Forecast:
        """As for one river. A what-if applies to the sites above it too."""
        scenarios = self.network.scenarios(rain, plan or {}, self.network.down_to(self.id))
        return self.issue(self._assess(at, data, ignore, scenarios), at, scenarios.get(self.id))

    def _assess(
        self, at: Time | None, data: NewData, ignore: Names, scenarios: Scenarios | None = None
    ) -> Situation:
        sites = self.network.down_to(self.id)
        records = data if isinstance(data, BasinRecords) else self.network.read(at, data, sites)
        return _Round(self.network, records, at, ignore, scenarios or {}).situation(self.id)


@dataclass
class _Round:
    """One round of forecasts. Each site's situation is assessed once, for all below it too."""

    network: SiteNetwork
    records: BasinRecords
    at: Time | None
    ignore: Names
    scenarios: Scenarios

    def __post_init__(self) -> None:
        self._situations: dict[str, Situation] = {}
        self._struck_out, self._faults = _struck_out(self.network, self.ignore)

    def situation(self, site: str) -> Situation:
        if site not in self._situations:
            self._situations[site] = self._assess(site)
        return self._situations[site]

    def _assess(self, site: str) -> Situation:
        run = self.network[site]
        if isinstance(records := self.records.sites[site], InputError):
            raise records
        records = with_flows(records, self._estimates_above(site))
        records = replace(records, file_faults=(*records.file_faults, *self._faults))
        struck_out = tuple(name for name in self._struck_out if name in run.gauges_used)
        if self.at is None:
            situation = run.situation(records, self._late.get(site), self.records.now, struck_out)
        else:
            situation = run.situation(records, self.at, None, struck_out)
        sites = self.network.study.sites
        passed = {sites[above].series: self._passed(above) for above in self.network.links[site]}
        heard = heard_below(run.feature_set.lakes, passed)
        return situation.with_upstream_forecasts({n: made for n, made in heard.items() if made})

    def _estimates_above(self, site: str) -> dict[str, pd.Series]:
        """The flows of the sites above that have no gauge. One that fails is a silent gauge."""
        study, flows = self.network.study, {}
        for above in self.network.links[site]:
            if study.series[name := study.sites[above].series].estimated:
                with suppress(Exception):
                    flows[name] = self.situation(above).records.values[name]
        return flows

    def _passed(self, site: str) -> Prediction | None:
        """What a site passes down. Without a forecast it says why itself, and those below go on."""
        try:
            situation = self.situation(site)
            scenario = self.scenarios.get(site)
            forecaster = self.network[site].forecaster(situation, self.at)
            if scenario:
                situation = scenario.with_plans(situation, max(forecaster.leads))
        except Exception:
            return None
        return Prediction(situation, forecaster, scenario)

    @cached_property
    def _late(self) -> dict[str, pd.Timestamp]:
        """The basin's time for the sites that have fallen silent, whose own is long past.

        It is the median of the sites' newest times, which one wrong clock cannot move.
        """
        newest = {}
        for site, records in self.records.sites.items():
            if isinstance(records, Records):
                with suppress(NoForecastError):
                    run = self.network[site]
                    newest[site] = newest_time(records.values, run.feature_set, run.clock)
        if not newest:
            return {}
        usual = sorted(newest.values())[len(newest) // 2]
        clocks = {site: self.network[site].clock for site in newest}
        return {
            site: clock.label(usual.tz_convert(clock.zone))
            for site, clock in clocks.items()
            if usual - newest[site] > usual_limit(clock)
        }


def _reason(site: str, error: Exception) -> str:
    """An error in words, since whatever goes wrong at one site must not silence the basin."""
    if isinstance(error, InputError | NoForecastError):
        return str(error)
    log.warning("Site %s failed.", site, exc_info=error)
    return f"riverlens failed on it ({type(error).__name__}: {error}). Report it."


def _struck_out(network: SiteNetwork, ignore: Names) -> tuple[tuple[str, ...], list[str]]:
    """The gauges that are struck out, and any faults of their list. A site's id names its gauge."""
    if not (sets := [run.feature_set for run in network.sound().values()]):
        return (), []
    gauges = {name: gauge for inputs in sets for name, gauge in inputs.gauges.items()}
    series = {key: site.series for key, site in network.study.sites.items() if key not in gauges}
    every = replace(sets[0], gauges=gauges)
    return struck_out_gauges(every, ignore, network.study.duty.ignore_file, series)
