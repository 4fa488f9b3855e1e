"""Describe the columns of a DataFrame or an xarray Dataset as the series of a study."""

import datetime as dt
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import pandas as pd

from riverlens.errors import InputError, suggest
from riverlens.records.columns import holds_numbers, value_columns
from riverlens.records.guessing import guess_kind
from riverlens.records.headings import split_unit
from riverlens.records.objects import along_time, by_time, is_dataset
from riverlens.records.table import Column, Table
from riverlens.study import Kind

KINDS: tuple[str, ...] = get_args(Kind)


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
