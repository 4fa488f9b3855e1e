"""pandas and xarray objects that stand in for files, and their columns as series of a study."""

import datetime as dt
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias, get_args

import pandas as pd

from riverlens.errors import InputError, suggest
from riverlens.records.drafting import guess_kind
from riverlens.records.request import Request
from riverlens.records.tables.columns import holds_numbers, value_columns
from riverlens.records.tables.headings import names_time, split_unit
from riverlens.records.tables.table import Column, Table
from riverlens.study import Kind, Study

Data: TypeAlias = Mapping[str, pd.Series | pd.DataFrame] | pd.DataFrame
_ABOUT_FILES = {"column": 2, "time_column": (), "station": None, "quality": None, "decimal": None}
KINDS: tuple[str, ...] = get_args(Kind)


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


class Frame(NamedTuple):
    """A column for each series, by time, and the units that the object itself states."""

    values: pd.DataFrame
    units: dict[str, str]


def as_frame(data: Any) -> Frame:
    """A DataFrame with its times in the index or in a column, or a Dataset along time."""
    stated = {}
    if is_dataset(data):
        stated = {str(name): array.attrs.get("units") for name, array in data.data_vars.items()}
        data = along_time(data)
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"data is a {type(data).__name__}. Give a pandas DataFrame or an xarray Dataset, "
            "with a column for each series."
        )
    if data.columns.nlevels > 1:
        raise InputError("data has several levels of column names. Give each column one name.")
    values = by_time(data).rename(columns=str)
    if values.empty:
        raise InputError("data is empty. Give it a row for each time and a column for each series.")
    if values.index.dtype.kind in "iuf" or values.index.nlevels > 1:
        raise InputError('data has no times. Make them its index, as in frame.set_index("time").')
    if len(twice := values.columns[values.columns.duplicated()]):
        raise InputError(f'data has two columns named "{twice[0]}". Rename or drop one.')
    units = {name: stated.get(name) or split_unit(name)[1] for name in values}
    return Frame(values, {name: str(unit) for name, unit in units.items() if unit})


def zone_of(frame: Frame) -> str:
    """The zone of its times, as a study writes it. Times without one are in UTC."""
    zone = getattr(frame.values.index, "tz", None) or dt.UTC
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    offset = frame.values.index[0].strftime("%z") if zone is not dt.UTC else "+0000"
    return "UTC" if offset == "+0000" else f"{offset[:3]}:{offset[3:]}"


def series_tables(
    frame: Frame, target: str, kinds: Mapping[str, str], units: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    """`[series.NAME]` for each column of readings. `kinds` and `units` overrule what it says."""
    names = list(frame.values)
    for argument, given in (("target", [target]), ("kinds", kinds), ("units", units)):
        if strange := [name for name in given if name not in names]:
            fault = f'{argument} names "{strange[0]}", which is no column of data.'
            raise InputError(f"{fault} {suggest(str(strange[0]), names)}")
    for name, kind in kinds.items():
        if str(kind).lower() not in KINDS:
            raise InputError(f'kinds gives "{name}" the kind "{kind}". {suggest(str(kind), KINDS)}')

    units = frame.units | dict(units)
    columns = tuple(Column(name, unit=units.get(name)) for name in names)
    table = Table("data", columns, Table.from_frame("data", frame.values).cells)
    if not holds_numbers(table, names.index(target)):
        raise InputError(f'target names "{target}", which holds no numbers. Name the river\'s.')
    readings = {names[n] for n in value_columns(table, ())} | {target, *kinds, *units}
    guessed = {
        name: guess_kind(table, n, table.every_row, "")
        for n, name in enumerate(names)
        if name in readings
    }
    if unknown := [name for name, kind in guessed.items() if kind == "other" and name not in kinds]:
        example = ", ".join(f'"{name}": KIND' for name in unknown)
        raise InputError(
            f"The names of some columns do not say what they measure. Drop them, or add "
            f"kinds={{{example}}}, where KIND is one of {', '.join(KINDS)}."
        )
    return {
        name: {"kind": kinds.get(name, kind)} | ({"unit": units[name]} if name in units else {})
        for name, kind in guessed.items()
    }
