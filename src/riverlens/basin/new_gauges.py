"""The start of a headwater site with a short record: its neighbours' parameters, scaled by area."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from riverlens.clock import DAY
from riverlens.common.tasks import TaskMap
from riverlens.errors import InputError
from riverlens.features.start import Start
from riverlens.models.kinds import build_dataset
from riverlens.models.transposing import Established, borrowed_start
from riverlens.records.units import convert, measure_of
from riverlens.regional.catchments import Catchment
from riverlens.splits import divide_record
from riverlens.study import Study
from riverlens.study.model import ModelSettings
from riverlens.study.neighbours import area_of, is_headwater, lenders, nearest

# A record is short until it has seen every season.
LONG_RECORD = 365 * DAY


def starts_of(study: Study, sites: Sequence[Catchment], tasks: TaskMap) -> dict[str, Start]:
    """For each site with a short record that has neighbours with long ones."""
    able = {key for key in lenders(study) if is_headwater(study, key)}
    by_id = {site.id: site for site in sites if site.id in able and _is_convertible(site)}
    long = [key for key, site in by_id.items() if _training(site) >= LONG_RECORD]
    near = {key: nearest(study, key, long) for key in by_id if key not in long}
    if not (needed := [key for key in long if any(key in own for own in near.values())]):
        return {}
    models = tasks(fit_established, None, [by_id[key] for key in needed], "Fitting neighbours")
    fitted = {key: one for key, one in zip(needed, models, strict=True) if one}
    starts = {key: start_of(study, by_id[key], fitted) for key in near}
    return {key: start for key, start in starts.items() if start}


def fit_established(_: None, site: Catchment) -> Established | None:
    """None if it cannot be fitted. Its own run will say why."""
    model = ModelSettings(type="conceptual", parameters=site.study.model.parameters)
    try:
        dataset = build_dataset(site.study.model_copy(update={"model": model}), site.records)
    except InputError:
        return None
    return Established.fit(dataset, _flow_of_depth(site))


def start_of(study: Study, site: Catchment, fitted: Mapping[str, Established]) -> Start | None:
    if not (weights := nearest(study, site.id, [*fitted])):
        return None
    shares = np.array([*weights.values()]) / sum(weights.values())
    sizes = np.array([area_of(study, site.id) / area_of(study, key) for key in weights])
    neighbours = [fitted[key] for key in weights]
    return borrowed_start(neighbours, shares, sizes, _flow_of_depth(site), site.records.clock.step)


def _training(site: Catchment) -> pd.Timedelta:
    """The time that has readings in its training period."""
    try:
        train = divide_record(site.study, site.records)[1].train
    except InputError:
        return 0 * DAY
    return site.records.values[site.study.target.series][train].count() * site.records.clock.step


def _is_convertible(site: Catchment) -> bool:
    return measure_of(site.records.units[site.study.target.series]) in ("flow", "depth rate")


def _flow_of_depth(site: Catchment) -> float:
    """That of 1 mm an hour, in the site's unit."""
    name = site.study.target.series
    unit, area = site.records.units[name], site.study.series[name].area
    return float(convert(np.ones(1), "mm/h", unit, area)[0])
