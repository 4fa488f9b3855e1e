"""pandas objects that stand in for files."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import pandas as pd

from riverlens.errors import InputError, suggest
from riverlens.records.headings import names_time
from riverlens.records.request import Request
from riverlens.records.table import Table
from riverlens.study import Study

Data: TypeAlias = Mapping[str, pd.Series | pd.DataFrame] | pd.DataFrame
_ABOUT_FILES = {"column": 2, "time_column": (), "station": None, "quality": None, "decimal": None}


def given_series(study: Study, data: Data | None) -> dict[str, pd.Series]:
    """The objects by series. A DataFrame may have other columns; a mapping's are misspelt."""
    if data is None:
        return {}
    data = along_time(data) if is_dataset(data) else data
    if isinstance(data, pd.DataFrame):
        data = {str(name): series for name, series in by_time(data).items()}
    elif not isinstance(data, Mapping):
        raise InputError('data must name its series, as in data={"flow": series}.')
    elif unknown := [name for name in data if name not in study.series]:
        advice = suggest(str(unknown[0]), study.series)
        raise InputError(f'data has "{unknown[0]}", which is no series of the study. {advice}')
    given = {}
    for name, settings in study.series.items():
        key = name if name in data or settings.has_source else str(settings.column)
        if key in data:
            given[name] = _as_series(data[key], name, str(settings.column))
    if not given and len(data):
        advice = suggest(str(next(iter(data))), study.series)
        raise InputError(f"No column of data is named after a series of the study. {advice}")
    return given


def is_dataset(data: object) -> bool:
    """Whether it is xarray's, which is slow to import."""
    return hasattr(data, "data_vars")


def along_time(dataset: Any) -> pd.DataFrame:
    """The variables of an xarray Dataset as columns."""
    dataset = dataset.squeeze(drop=True)
    if len(dataset.sizes) != 1:
        raise InputError(
            f"data has the dimensions {', '.join(map(str, dataset.sizes))}, and may have only "
            "time. Select one place with .sel(), or make a variable of each."
        )
    series = [name for name, array in dataset.data_vars.items() if array.ndim]
    return dataset.to_dataframe()[series]


def by_time(frame: pd.DataFrame) -> pd.DataFrame:
    times = [name for name in frame if names_time(str(name))]
    return frame.set_index(times[0]) if times and frame.index.dtype.kind in "iu" else frame


def _as_series(given: object, name: str, column: str) -> pd.Series:
    if isinstance(given, pd.DataFrame):
        frame = by_time(given)
        given = frame.iloc[:, 0] if frame.shape[1] == 1 else frame.get(name, frame.get(column))
    if (
        not isinstance(given, pd.Series)
        or given.index.dtype.kind in "iuf"
        or given.index.nlevels > 1
    ):
        raise InputError(f'data["{name}"] must be a pandas Series with times as its index.')
    return given


def given_copies(study: Study, data: Data | None) -> dict[str, pd.Series]:
    """For a run to keep, so that what is saved later is what was learned from."""
    return {name: series.copy() for name, series in given_series(study, data).items()}


def as_table(series: pd.Series, request: Request) -> tuple[Table, Request]:
    """The series as a table, and its request without the settings that describe a file."""
    frame = pd.DataFrame({"index": series.index, "values": series.array})
    table = Table.from_frame(f'data["{request.name}"]', frame, time_columns=(0,))
    return table, request.with_settings(**_ABOUT_FILES)
