"""Sites without a gauge, and the gauged sites that a new one borrows from."""

import math
from typing import TYPE_CHECKING, Any

from riverlens.common.words import printable
from riverlens.errors import InputError
from riverlens.study.series import RIVER_KINDS
from riverlens.study.sites import SiteSettings

if TYPE_CHECKING:
    from riverlens.study.whole import Study

NEIGHBOURS = 6
_KM_A_DEGREE = 111.0


def with_estimated_series(given: Any) -> Any:
    """A study's tables, with a series for each site that has none. Faults are left to be found."""
    sites, series = given.get("sites"), given.get("series")
    if not (isinstance(sites, dict) and isinstance(series, dict)):
        return given
    sites, series = dict(sites), dict(series)
    for key, site in sites.items():
        if not isinstance(site, dict) or "series" in site:
            continue
        where, name = f"[sites.{printable(key)}]", f"flow_{key}"
        if "area" not in site:
            raise InputError(f"{where} needs series or, if it has no gauge, area in km2.")
        if name in series:
            raise InputError(f'{where} has no series. Add series = "{name}", or rename the site.')
        label = site.get("name") if isinstance(site.get("name"), str) else key
        series[name] = {"kind": "flow", "unit": "m3/s", "label": label, "estimated": True}
        sites[key] = site | {"series": name}
    return given | {"sites": sites, "series": series}


def is_ungauged(study: "Study", key: str) -> bool:
    return study.series[study.sites[key].series].estimated


def area_of(study: "Study", key: str) -> float:
    """A site's area in km2, or zero if it is not known."""
    site = study.sites[key]
    return site.area or study.series[site.series].area or 0.0


def lenders(study: "Study") -> list[str]:
    """The sites with a gauged flow, an area and rain. If any are headwaters, only those."""
    able = [
        key
        for key, site in study.sites.items()
        if study.series[site.series].kind == "flow"
        and not is_ungauged(study, key)
        and area_of(study, key)
        and _rain(study, site)
    ]
    return [key for key in able if is_headwater(study, key)] or able


def is_headwater(study: "Study", key: str) -> bool:
    site = study.sites[key]
    others = (study.series[n] for n in site.inputs if n in study.series and n != site.series)
    return not any(series.kind in RIVER_KINDS for series in others)


def nearest(study: "Study", key: str, among: list[str]) -> dict[str, float]:
    """A site's neighbours, with weights that fall with the square of their distance."""
    site = study.sites[key]
    others = [other for other in among if other != key]
    placed = [other for other in others if site.place and study.sites[other].place]

    def distance(other: str) -> float:
        neighbour = study.sites[other]
        if site.place and neighbour.place:
            north, east = (a - b for a, b in zip(site.place, neighbour.place, strict=True))
            east *= math.cos(math.radians(site.place[0]))
            return max(_KM_A_DEGREE * math.hypot(north, east), 1.0)
        # Without places, sites that share rain gauges are taken to be near.
        return 1 / (1 + len(_rain(study, site) & _rain(study, neighbour)))

    def rank(other: str) -> tuple[float, float]:
        return distance(other), abs(math.log(area_of(study, other) / area_of(study, key)))

    chosen = sorted(placed or others, key=rank)[:NEIGHBOURS]
    return {other: distance(other) ** -2 for other in chosen}


def check_ungauged(study: "Study") -> None:
    for key in (key for key in study.sites if is_ungauged(study, key)):
        site, where = study.sites[key], f"[sites.{printable(key)}]"
        others = [n for n in site.inputs if n in study.series and study.series[n].kind != "rain"]
        if others or not (site.area and _rain(study, site)):
            raise InputError(f"{where} has no gauge, so it needs an area and only rain as inputs.")
        if not (able := lenders(study)):
            raise InputError(
                f"{where} has no gauge, and no site to borrow from. That takes one with a flow, "
                "rain among its inputs, and an area: add area = ... in km2 to each gauged site."
            )
        # A gauge must not come back to itself as an inflow, or its backup would lean on it.
        is_input = any(site.series in other.sources for other in study.sites.values())
        if is_input and not is_headwater(study, able[0]):
            raise InputError(
                f"{where} has no gauge, and no gauged headwater with an area to borrow from, so it "
                f'cannot feed a site below. Remove "{site.series}" from the inputs there.'
            )


def _rain(study: "Study", site: SiteSettings) -> set[str]:
    """A site's rain gauges and radars."""
    inputs = {name: study.series.get(name) for name in site.inputs}
    return {n for n, s in inputs.items() if not s or (s.kind == "rain" and s.issue_column is None)}
