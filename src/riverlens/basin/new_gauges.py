"""The start of a headwater site with a short record: its neighbours' parameters, scaled by area."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, ZERO
from riverlens.common.tasks import TaskMap
from riverlens.errors import InputError
from riverlens.features.start import Start
from riverlens.models.kinds import build_dataset
from riverlens.models.transposing import lag_shift, unit_parameters
from riverlens.records.units import convert, measure_of
from riverlens.regional.catchments import Catchment
from riverlens.splits import divide_record
from riverlens.study import Study
from riverlens.study.model import ModelSettings
from riverlens.study.neighbours import is_headwater, lenders, nearest

# A record is short until it has seen every season.
LONG_RECORD = 365 * DAY


def starts_of(study: Study, sites: Sequence[Catchment], tasks: TaskMap) -> dict[str, Start | None]:
    """The start of each site with a short record, if it has neighbours with long ones."""
    able = {key for key in lenders(study) if is_headwater(study, key)}
    by_id = {site.id: site for site in sites if site.id in able and _is_convertible(site)}
    long = [key for key, site in by_id.items() if _training(site) >= LONG_RECORD]
    short = by_id.keys() - long
    if not (needed := sorted({other for key in short for other in nearest(study, key, long)})):
        return {}
    lent = tasks(lent_start, None, [by_id[key] for key in needed], "Fitting neighbours")
    fitted = {key: start for key, start in zip(needed, lent, strict=True) if start}
    return {key: start_of(study, by_id[key], fitted) for key in short}


def lent_start(_: None, site: Catchment) -> Start | None:
    """The start that a site gives a catchment of 1 km2, with its flows and rain in mm an hour.

    It is None if the site cannot be fitted. Its own run will say why.
    """
    settings = ModelSettings(type="conceptual", parameters=site.study.model.parameters)
    try:
        dataset = build_dataset(site.study.model_copy(update={"model": settings}), site.records)
    except InputError:
        return None
    layout, vector, blind = unit_parameters(dataset, _area(site))
    flows = layout.reading(np.array([1, layout.usual_flow, layout.low_flow])) / _flow_of_depth(site)
    return Start(flows, layout.usual_rain * (HOUR / layout.step), vector, blind)


def start_of(study: Study, site: Catchment, lent: Mapping[str, Start]) -> Start | None:
    """The weighted mean of what a site's neighbours have `lent`, in its own area, unit and step."""
    if not (weights := nearest(study, site.id, [*lent])):
        return None
    flows, rain, vector, blind = (
        np.average(parts, axis=0, weights=[*weights.values()])
        for parts in zip(*(astuple(lent[key]) for key in weights), strict=True)
    )
    rain *= site.records.clock.step / HOUR
    shift = lag_shift(_area(site))
    return Start(flows * _flow_of_depth(site), float(rain), vector + shift, blind + shift)


def _training(site: Catchment) -> pd.Timedelta:
    """The time that has readings in a site's training period."""
    try:
        train = divide_record(site.study, site.records)[1].train
    except InputError:
        return ZERO
    return site.records.values[site.study.target.series][train].count() * site.records.clock.step


def _is_convertible(site: Catchment) -> bool:
    return measure_of(site.records.units[site.study.target.series]) in ("flow", "depth rate")


def _area(site: Catchment) -> float:
    return site.study.series[site.study.target.series].area or 0.0


def _flow_of_depth(site: Catchment) -> float:
    """The flow of 1 mm an hour on a site's area, in its unit."""
    unit = site.records.units[site.study.target.series]
    return float(convert(np.ones(1), "mm/h", unit, _area(site))[0])
