"""What the layouts share: finding a catchment's file, and reading series and attributes."""

import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.errors import InputError, suggest
from riverlens.records.columns import value_columns
from riverlens.records.formats import delimited, read_table
from riverlens.records.request import SECONDS_A_DAY, Request
from riverlens.records.series.extracting import extract
from riverlens.records.sources import load, unpacked
from riverlens.records.table import parsing
from riverlens.records.times.time_columns import read_times
from riverlens.study import SeriesSettings

_ID_HEADINGS = ("gauge_id", "id", "catchment", "station")


def files_by_id(folder: Path, glob: str, name: str, optional: bool = False) -> dict[str, Path]:
    """The files whose names match, by the id that the pattern's group finds. The first one wins."""
    files: dict[str, Path] = {}
    for path in sorted(folder.glob(glob)):
        if (match := re.fullmatch(name, path.name, re.IGNORECASE)) and path.is_file():
            files.setdefault(match[1], path)
    if not files and not optional:
        raise InputError(f"{folder} has no files like {glob}. Check the folder and its layout.")
    return dict(sorted(files.items()))


def file_of(files: Mapping[str, Path], catchment: str, folder: Path) -> Path:
    if catchment not in files:
        raise InputError(f'{folder} has no catchment "{catchment}". {suggest(catchment, files)}')
    return files[catchment]


def read_daily(path: Path) -> pd.DataFrame:
    """Every column of numbers by date, without missing-value codes."""
    request = _request(path)
    table = read_table(path, request)
    columns = {}
    for column in value_columns(table, read_times(table, request)[0]):
        if table.names[column] == "Hr":
            continue
        readings = extract(table, _request(path, column + 1))
        if len(readings.instants) and not readings.dated:
            raise InputError(f"{path} is not daily. Give it one row for each date.")
        dates = (readings.instants - SECONDS_A_DAY).astype("datetime64[s]")
        columns[table.names[column]] = pd.Series(readings.values, dates.astype("datetime64[us]"))
    if not columns:
        raise InputError(f"{path} has no column of numbers. Check that it is the right file.")
    return every_day(pd.DataFrame(columns))


def every_day(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_index().asfreq("D").rename_axis("date").astype(np.float64)


def with_streamflow(table: pd.DataFrame) -> pd.DataFrame:
    """CAMELS-GB calls the flow in mm/d `discharge_spec`."""
    if "streamflow" in table or "discharge_spec" not in table:
        return table
    return table.assign(streamflow=table["discharge_spec"])


def _request(path: Path, column: int | None = None) -> Request:
    return Request(path.stem, SeriesSettings.model_construct(kind="other", column=column))


def read_attributes(paths: Iterable[Path], folder: Path, ragged: bool = False) -> pd.DataFrame:
    """Tables of attributes as one. With `ragged`, a row with too many cells gives only its id."""
    if not (tables := [_read_attribute_file(path, ragged) for path in sorted(paths)]):
        raise InputError(f"{folder} has no table of attributes. Check the folder and its layout.")
    return pd.concat(tables).groupby(level=0).first()


def _read_attribute_file(path: Path, ragged: bool) -> pd.DataFrame:
    text = unpacked(load(path), _request(path)).text
    first_line = text.partition("\n")[0]
    separator = max(",;\t", key=first_line.count)
    with parsing(str(path), "a table of attributes"):
        names = delimited.split(first_line, separator)
        key = next((name for name in names if name.lower() in _ID_HEADINGS), names[0])
        has_decimal_comma = separator != "," and re.search(rf"{separator}-?\d+,\d", text)
        table = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            header=0,
            names=names,
            dtype={key: str},
            decimal="," if has_decimal_comma else ".",
            skipinitialspace=True,
            **({"engine": "python", "on_bad_lines": lambda row: row[:1]} if ragged else {}),
        ).dropna(subset=key)
    table = table.set_index(table.pop(key).str.strip().rename("gauge_id"))
    if table.index.has_duplicates:
        twice = table.index[table.index.duplicated()][0]
        raise InputError(f'{path} has two rows for "{twice}". Delete one.')
    return table
