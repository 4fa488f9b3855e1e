"""Series made from others: the mean of the stations that are present, and a fallback's filling."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np

from riverlens.clock import format_duration
from riverlens.errors import InputError, suggest
from riverlens.records.request import Request
from riverlens.records.series.converting import naming_series
from riverlens.records.series.resampling import TimeGrid
from riverlens.records.units import convert, standard_spelling
from riverlens.study import SeriesSettings, Study


def ingredients(settings: SeriesSettings) -> tuple[str, ...]:
    return (*settings.mean_of, *filter(None, [settings.fallback]))


def combining_order(study: Study) -> list[str]:
    """The series' names, each after those that it is made from."""
    for name, settings in study.series.items():
        for other in ingredients(settings):
            where = f'{study.source}: [series.{name}] draws on "{other}"'
            if other not in study.series:
                raise InputError(f"{where}, which is no series. {suggest(other, study.series)}")
            if (kind := study.series[other].kind) != settings.kind:
                raise InputError(f"{where}, which is {kind} and not {settings.kind}.")
            if (latency := study.series[other].latency) > settings.latency:
                raise InputError(
                    f'{where}, which is known later. Add latency = "{format_duration(latency)}".'
                )
    graph = {name: ingredients(settings) for name, settings in study.series.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle = " and ".join(f"[series.{name}]" for name in error.args[1][1:])
        raise InputError(
            f"{study.source}: fallback or mean_of leads in a circle through {circle}. Remove one."
        ) from None


def combine(
    request: Request, values: Mapping[str, np.ndarray], units: Mapping[str, str], grid: TimeGrid
) -> tuple[np.ndarray, str]:
    """A series' values and unit, once those that it draws on are settled."""
    name = request.name
    settings = request.settings
    if name in values:
        unit = units[name]
    else:
        wanted = None if settings.kind == "rain" else settings.convert_to or settings.unit
        unit = standard_spelling(wanted or units[settings.mean_of[0]])

    def borrowed(other: str) -> np.ndarray:
        with naming_series(name):
            return convert(values[other], units[other] or unit, unit or units[other], settings.area)

    if name in values:
        combined = values[name]
    else:
        members = np.array([borrowed(other) for other in settings.mean_of])
        counts = np.count_nonzero(~np.isnan(members), axis=0)
        combined = np.nansum(members, axis=0) / np.where(counts, counts, np.nan)
        some = np.flatnonzero((counts > 0) & (counts < len(members)))
        request.note("info", "the mean of fewer than all its stations", grid.ends(some))
    if settings.fallback:
        filled = np.where(np.isnan(combined), borrowed(settings.fallback), combined)
        taken = np.flatnonzero(np.isnan(combined) & ~np.isnan(filled))
        request.note("info", f"filled from {settings.fallback}", grid.ends(taken))
        combined = filled
    return combined, unit
