"""The records of a catchment that has no gauge."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records.bundle import Records
from riverlens.records.reading import read_records
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS


def read_weather(
    study: Study,
    unit: str,
    given: Mapping[str, pd.Series],
    read: Callable[..., Records] = read_records,
) -> Records:
    """What `read` gives on the clock of the first input, and a target in `unit` with no values."""
    target = study.target.series
    series = {
        name: settings
        for name, settings in study.series.items()
        if name != target and settings.kind not in RIVER_KINDS
    }
    inputs = [name for name, settings in series.items() if settings.role == "input"]
    if not inputs:
        raise InputError(f'Without "{target}", a simulation needs a [series.NAME] of the weather.')
    leader = study.target.model_copy(update={"series": inputs[0]})
    weather = study.model_copy(update={"series": series, "target": leader})
    records = read(weather, data={name: each for name, each in given.items() if name in series})
    values = records.values.assign(**{target: np.nan})
    return replace(records, values=values, units=records.units | {target: unit})
