"""Records with the flows of sites without a gauge, which no file holds."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records.bundle import Records
from riverlens.study import Study


def read_without_estimates(study: Study, read: Callable[[Study], Records]) -> Records:
    """The records, in which the estimated series have no values yet.

    The clock is the target's or, if that is estimated, that of the first series that can be read.
    """
    series = {name: settings for name, settings in study.series.items() if not settings.estimated}
    units = {
        name: settings.unit or "" for name, settings in study.series.items() if settings.estimated
    }
    observed = (name for name in series if series[name].issue_column is None)
    flows_first = sorted(observed, key=lambda name: series[name].kind != "flow")
    faults = []
    for leader in [study.target.series] if study.target.series in series else flows_first:
        target = study.target.model_copy(update={"series": leader})
        try:
            records = read(study.model_copy(update={"series": series, "target": target}))
        except InputError as error:
            faults.append(error)
            continue
        values = records.values.assign(**dict.fromkeys(units, np.nan))
        return replace(records, values=values, units=records.units | units)
    raise faults[0]


def with_flows(records: Records, flows: Mapping[str, pd.Series]) -> Records:
    """The records with those of the estimated `flows` that are among their series."""
    used = {name: flow for name, flow in flows.items() if name in records.values}
    return replace(records, values=records.values.assign(**used)) if used else records
