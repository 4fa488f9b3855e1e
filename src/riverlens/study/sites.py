"""`[sites.ID]`: the places of a basin that are forecast."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self

from pydantic import Field, FiniteFloat, field_serializer, model_validator

from riverlens.errors import InputError
from riverlens.study.duty import CapSettings, FewsSettings, Place
from riverlens.study.fields import Durations, Settings
from riverlens.study.reservoir import ReservoirSettings
from riverlens.study.series import Code, Codes, SeriesSettings
from riverlens.study.target import Impacts, Levels, TargetSettings

MOST_SITES = 2000


class SiteSettings(Settings):
    series: Code = Field("", description="The series to forecast, if the site has a gauge.")
    area: FiniteFloat | None = Field(None, gt=0, description="In km2. Default: its series'.")
    inputs: Codes = Field(
        (),
        description="The series and radars that it is forecast from, beside its own. One that is "
        "another site's series lies upstream, and passes its forecast down. A rain forecast that "
        "no site names is an input of each site that has a rain gauge or a radar.",
    )
    stage: Code | None = Field(None, description="As in [target].")
    name: str | None = Field(None, description="What outputs call it. Default: its id.")
    place: Place | None = Field(None, description="[latitude, longitude], for maps.")
    leads: Durations | None = Field(None, description="Its own leads. Default: those of [target].")
    warnings: Levels | None = Field(
        None, description="Its own warning levels. Default: those of [target]."
    )
    impacts: Impacts | None = Field(None, description="As in [target].")
    floods: dict[str, FiniteFloat] | None = Field(None, description="As in [target].")
    reservoir: ReservoirSettings | None = Field(None, description="As in [target].")
    explain: bool = Field(
        False, description="Whether its report explains the model at length, as for one river."
    )
    cap: CapSettings | None = Field(None, description="Its own keys of [duty.cap], such as area.")
    fews: FewsSettings | None = Field(None, description="Its own keys of [duty.fews].")

    @property
    def sources(self) -> tuple[str, ...]:
        """Its inputs and, for a reservoir, its flows."""
        return (*self.inputs, *(self.reservoir.flows if self.reservoir else ()))

    @field_serializer("cap", "fews")
    def _only_own_keys(self, table: Settings | None) -> dict[str, Any] | None:
        """Written out, a default would overrule what [duty] says."""
        return table.model_dump(exclude_unset=True, exclude_none=True) if table else None

    @model_validator(mode="after")
    def _check_leads(self) -> Self:
        if self.leads is not None:
            TargetSettings.check_leads(self.leads)
        return self


def links_of(sites: Mapping[str, SiteSettings]) -> dict[str, tuple[str, ...]]:
    """The sites directly above each. Every site comes after those above it."""
    site_of = {site.reservoir.release: key for key, site in sites.items() if site.reservoir}
    site_of |= {site.series: key for key, site in sites.items()}
    above = {
        key: tuple(dict.fromkeys(site_of[n] for n in site.sources if site_of.get(n, key) != key))
        for key, site in sites.items()
    }
    try:
        return {key: above[key] for key in TopologicalSorter(above).static_order()}
    except CycleError as error:
        circle = " to ".join(error.args[1])
        raise InputError(
            f"the sites' inputs lead in a circle, from {circle}. An input that is another site's "
            "series lies upstream, so remove the one that does not."
        ) from None


def with_lakes(key: str, sites: Mapping[str, SiteSettings]) -> tuple[SiteSettings, dict[str, Any]]:
    """A site with all the series of its lake and of the dams above, and their keys of [target]."""
    site = sites[key]
    lake = site.reservoir
    dams = {
        other.series: other.reservoir.model_copy(update={"inflow": None})
        for name, other in sites.items()
        if other.reservoir
        and name != key
        and {other.series, other.reservoir.release} & {*site.sources}
    }
    inputs = (*site.sources, *dams, *(dam.release for dam in dams.values()))
    foreseen = {other.series for other in sites.values()} | {dam.release for dam in dams.values()}
    if lake and lake.inflow in foreseen:
        # That flow has its forecast already, which is routed down as any site's is.
        lake = lake.model_copy(update={"inflow": None})
    return site.model_copy(update={"inputs": inputs}), {"reservoir": lake, "dams": dams}


def series_used(
    site: SiteSettings, series: Mapping[str, SeriesSettings]
) -> dict[str, SeriesSettings]:
    """A site's own series and its inputs and, as probes, what those are made from."""
    names = [name for name in dict.fromkeys([site.series, *site.inputs]) if name in series]
    used = {name: series[name] for name in names}
    if site.stage and site.stage in series:
        names.append(site.stage)
        used[site.stage] = series[site.stage].as_probe()
    for name in names:
        for other in (*series[name].mean_of, series[name].fallback):
            if other and other in series and other not in used:
                used[other] = series[other].as_probe()
                names.append(other)
    return used
