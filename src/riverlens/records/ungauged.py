"""The records of a site without a gauge."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riverlens.errors import InputError
from riverlens.records.bundle import Records
from riverlens.study import Study


def read_without_target(study: Study, read: Callable[[Study], Records]) -> Records:
    """The target has no values. The clock is that of the first other series that can be read."""
    target = study.target.series
    series = {name: own for name, own in study.series.items() if name != target}
    leaders = [name for name, own in series.items() if own.issue_column is None]
    faults = []
    for leader in sorted(leaders, key=lambda name: series[name].kind != "flow"):
        led = study.target.model_copy(update={"series": leader})
        try:
            records = read(study.model_copy(update={"series": series, "target": led}))
        except InputError as error:
            faults.append(error)
            continue
        units = records.units | {target: study.series[target].unit or ""}
        return replace(records, values=records.values.assign(**{target: np.nan}), units=units)
    raise faults[0]
