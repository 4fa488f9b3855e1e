"""Forecasts for the sites of a basin, from one read of its series."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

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


class Network:
    """The fitted sites of a basin, which are opened when they are first needed, and kept."""

    def __init__(self, study: Study, runs: Mapping[str, Run], failures: Mapping[str, str]) -> None:
        self.study, self.links, self.failures = study, study.links, failures
        self.saved, self._open = runs, dict[str, SiteRun]()

    def __getitem__(self, site: str) -> "SiteRun":
        if site not in self.saved:
            raise InputError(f"This site could not be fitted. {self.failures.get(site, '')}")
        if site not in self._open:
            self._open[site] = SiteRun.of(self.saved[site], site, self)
        return self._open[site]

    def sound(self) -> dict[str, "SiteRun"]:
        """Those that were fitted, and whose folders can be read."""
        runs = {}
        for site in self.links:
            try:
                runs[site] = self[site]
            except InputError:
                continue
        return runs

    def down_to(self, site: str) -> list[str]:
        """A site, and all above it."""
        found = [site]
        for one in found:
            found += [above for above in self.links[one] if above not in found]
        return found

    def read(self, at: Time | None, data: NewData, sites: Iterable[str]) -> BasinRecords:
        if at is not None:
            Clock(HOUR, self.study.timezone).instant(at)  # A slip in it is no fault of each site.
        # The sites' own settings, since a series that was given as an object is saved with them.
        own = {n: s for run in self.sound().values() for n, s in run.study.series.items()}
        whole = self.study.model_copy(update={"series": self.study.series | own})
        folder, objects = (data, None) if isinstance(data, str | Path) else (None, data)
        given, shared = given_series(whole, objects), SharedSeries(whole, folder, live=True)
        now, records = wall_clock() if at is None else None, dict[str, Records | InputError]()
        for site in sites:
            try:
                run = self[site]
                mine = {name: one for name, one in given.items() if name in run.study.series}
                records[site] = run.read(at, now, folder or mine, shared)
            except Exception as error:
                records[site] = InputError(_reason(site, error))
        return BasinRecords(records, now)

    def scenarios(self, rain: str | Path | None, plan: Plans, sites: Collection[str]) -> Scenarios:
        """Each site's part of a what-if. One that only lies below it is marked as a what-if too."""
        runs = {site: run for site, run in self.sound().items() if site in sites}
        gauges = {n: gauge for run in runs.values() for n, gauge in run.feature_set.gauges.items()}
        if rain is not None and not any(run.feature_set.rain for run in runs.values()):
            raise InputError("No site has rain among its inputs. Leave out the scenario.")
        if unused := [name for name in plan if name not in gauges]:
            raise InputError(f'No site has "{unused[0]}" among its inputs. Correct the plan.')
        scenarios: dict[str, Scenario] = {}
        for site, run in runs.items():
            inputs, above = run.feature_set, scenarios.keys() & self.links[site]
            plans = {name: given for name, given in plan.items() if name in inputs.gauges}
            own = Scenario.of(rain if inputs.rain else None, plans, inputs.gauges, run.clock)
            if (own or above) and (whole := Scenario.of(rain, plan, gauges, run.clock)):
                scenarios[site] = replace(own or Scenario(), words=whole.words)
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
        issue = _Issue(self, records, at, ignore, scenarios or {})
        answers: dict[str, Answer | NoForecast] = {}
        for site in self.links:
            try:
                answers[site] = answer(self[site], issue.situation(site))
            except Exception as error:
                answers[site] = self.no_forecast(site, _reason(site, error), at)
        return answers

    def no_forecast(self, site: str, reason: str, at: Time | None) -> NoForecast:
        try:
            return self[site].no_forecast(reason, at)
        except InputError:
            study = self.study.site(site)
        clock, name = Clock(study.step or HOUR, study.timezone), study.target.series
        own, time = study.series[name], wall_clock() if at is None else clock.instant(at)
        unit, place = own.convert_to or own.unit or "", own.label or ""
        gauge = Gauge(name, own.kind, unit, place, ZERO, ZERO, Scale(), 0.0)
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
    network: Network

    @classmethod
    def of(cls, run: Run, site: str, network: Network) -> Self:
        return cls(**{f.name: getattr(run, f.name) for f in fields(Run)}, id=site, network=network)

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
        return _Issue(self.network, records, at, ignore, scenarios or {}).situation(self.id)


class _Issue:
    """One round of forecasts. Each site's situation is assessed once, for all below it too."""

    def __init__(
        self,
        network: Network,
        records: BasinRecords,
        at: Time | None,
        ignore: Names,
        scenarios: Scenarios,
    ) -> None:
        self._scenarios = scenarios
        self._network, self._records, self._at = network, records, at
        self._situations: dict[str, Situation] = {}
        self._struck_out, self._faults = _struck_out(network, ignore)

    def situation(self, site: str) -> Situation:
        if site not in self._situations:
            run, records = self._network[site], self._records.sites[site]
            if isinstance(records, InputError):
                raise records
            records = replace(records, file_faults=(*records.file_faults, *self._faults))
            struck_out = tuple(n for n in self._struck_out if n in run.gauges_used)
            at, now = self._at, None
            if at is None:
                at, now = self._late.get(site), self._records.now
            situation = run.situation(records, at, now, struck_out)
            above = {
                self._network.study.sites[one].series: one for one in self._network.links[site]
            }
            passed = {name: self._passed(one) for name, one in above.items()}
            heard = {n: one for n, one in heard_below(run.feature_set.lakes, passed).items() if one}
            self._situations[site] = situation.with_upstream_forecasts(heard)
        return self._situations[site]

    def _passed(self, site: str) -> Prediction | None:
        """A site that has no forecast says why itself. Those below go on without it."""
        try:
            situation, scenario = self.situation(site), self._scenarios.get(site)
            forecaster = self._network[site].forecaster(situation, self._at)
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
        for site, records in self._records.sites.items():
            if isinstance(records, Records):
                with suppress(NoForecastError):
                    run = self._network[site]
                    newest[site] = newest_time(records.values, run.feature_set, run.clock)
        if not newest:
            return {}
        usual = sorted(newest.values())[len(newest) // 2]
        clocks = {site: self._network[site].clock for site in newest}
        return {
            site: clock.label(usual.tz_convert(clock.zone))
            for site, clock in clocks.items()
            if usual - newest[site] > usual_limit(clock)
        }


def _reason(site: str, error: Exception) -> str:
    """Whatever goes wrong at one site must not silence the whole basin."""
    if isinstance(error, InputError | NoForecastError):
        return str(error)
    log.warning("Site %s failed.", site, exc_info=error)
    return f"riverlens failed on it ({type(error).__name__}: {error}). Report it."


def _struck_out(network: Network, ignore: Names) -> tuple[tuple[str, ...], list[str]]:
    """Among the gauges of all sites. A site's id stands for its own gauge."""
    if not (sets := [run.feature_set for run in network.sound().values()]):
        return (), []
    gauges = {name: gauge for one in sets for name, gauge in one.gauges.items()}
    series = {key: site.series for key, site in network.study.sites.items() if key not in gauges}
    every, file = replace(sets[0], gauges=gauges), network.study.duty.ignore_file
    return struck_out_gauges(every, ignore, file, series)
