"""Folders of many catchments, by the way in which they are laid out."""

import glob
import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.common.files import read_text
from riverlens.errors import InputError, suggest
from riverlens.records.formats import delimited, read_table
from riverlens.records.formats.sources import load, unpacked
from riverlens.records.limits import LARGEST_SIDE_FILE_BYTES
from riverlens.records.request import SECONDS_A_DAY, Request
from riverlens.records.series.extracting import extract
from riverlens.records.tables.columns import value_columns
from riverlens.records.tables.table import parsing
from riverlens.records.times.time_columns import read_times
from riverlens.study import SeriesSettings

_ID_HEADINGS = ("gauge_id", "id", "catchment", "station")
_MM_A_DAY_ON_ONE_M2_PER_CFS = 0.3048**3 * 86_400 * 1000


@dataclass(frozen=True)
class FolderLayout:
    """Globs for the files of series and of attributes, and patterns for their names.

    The group of `series_name` finds a catchment's id.
    """

    series: str
    series_name: str
    tables: str
    table_name: str = ".*"
    is_ragged: bool = False  # If so, a row of attributes with too many cells gives only its id.

    def catchment_ids(self, folder: Path) -> list[str]:
        """The catchments that have series in the folder, sorted."""
        return list(files_by_id(folder, self.series, self.series_name))

    def daily_table(self, folder: Path, catchment: str) -> pd.DataFrame:
        """A float column for each series, by date, with `streamflow` in mm/d if there is flow."""
        table = read_daily(self.file_of(folder, catchment))
        if "streamflow" in table or "discharge_spec" not in table:
            return table
        return table.assign(streamflow=table["discharge_spec"])  # As CAMELS-GB calls it.

    def attributes(self, folder: Path) -> pd.DataFrame:
        """A row for each catchment that the set describes, by id as text."""
        paths = (p for p in folder.glob(self.tables) if re.fullmatch(self.table_name, p.name, re.I))
        if not (tables := [_read_attribute_file(path, self.is_ragged) for path in sorted(paths)]):
            raise InputError(
                f"{folder} has no table of attributes. Check the folder and its layout."
            )
        return pd.concat(tables).groupby(level=0).first()

    def file_of(self, folder: Path, catchment: str) -> Path:
        # A set may have thousands of files, so all are listed only to suggest an id.
        own = re.sub(r"\*$", lambda _: f"{glob.escape(catchment)}.*", self.series)
        files = files_by_id(folder, own, self.series_name, optional=True)
        if catchment not in files:
            advice = suggest(catchment, self.catchment_ids(folder))
            raise InputError(f'{folder} has no catchment "{catchment}". {advice}')
        return files[catchment]


def files_by_id(folder: Path, pattern: str, name: str, optional: bool = False) -> dict[str, Path]:
    """The files whose names match, by the id that the pattern's group finds. The first one wins."""
    files: dict[str, Path] = {}
    for path in sorted(folder.glob(pattern)):
        if (match := re.fullmatch(name, path.name, re.IGNORECASE)) and path.is_file():
            files.setdefault(match[1], path)
    if not files and not optional:
        raise InputError(f"{folder} has no files like {pattern}. Check the folder and its layout.")
    return dict(sorted(files.items()))


def read_daily(path: Path) -> pd.DataFrame:
    """Every column of numbers by date, without missing-value codes."""
    request = _request(path)
    table = read_table(path, request)
    columns = {}
    for column in value_columns(table, read_times(table, request)[0]):
        readings = extract(table, _request(path, column + 1))
        if len(readings.instants) and not readings.dated:
            raise InputError(f"{path} is not daily. Give it one row for each date.")
        dates = (readings.instants - SECONDS_A_DAY).astype("datetime64[s]")
        columns[table.names[column]] = pd.Series(readings.values, dates.astype("datetime64[us]"))
    if not columns:
        raise InputError(f"{path} has no column of numbers. Check that it is the right file.")
    return pd.DataFrame(columns).sort_index().asfreq("D").rename_axis("date").astype(np.float64)


def _request(path: Path, column: int | None = None) -> Request:
    return Request(path.stem, SeriesSettings.model_construct(kind="other", column=column))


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


class CamelsUS(FolderLayout):
    def daily_table(self, folder: Path, catchment: str) -> pd.DataFrame:
        """The first forcing in alphabetical order, and the flow from its own file."""
        path = self.file_of(folder, catchment)
        # The three forcings spell their headings in different cases.
        table = read_daily(path).drop(columns="Hr", errors="ignore").rename(columns=_in_one_case)
        flows = files_by_id(folder, "**/*_streamflow_qc.txt", self.series_name, optional=True)
        if catchment in flows and "streamflow" in (flow := read_daily(flows[catchment])):
            cfs = flow["streamflow"].where(flow["streamflow"] >= 0)
            table["streamflow"] = cfs * _MM_A_DAY_ON_ONE_M2_PER_CFS / _area_m2(path)
        return table


def _in_one_case(heading: str) -> str:
    name, bracket, unit = heading.partition("(")
    return name.lower() + bracket + unit


def _area_m2(path: Path) -> float:
    line = "".join(read_text(path, LARGEST_SIDE_FILE_BYTES).splitlines()[2:3]).strip()
    if not line.replace(".", "", 1).isdecimal() or float(line) == 0:
        raise InputError(f"{path}, row 3 should hold the area in m2. Download the file again.")
    return float(line)


LAYOUTS: dict[str, FolderLayout] = {
    "camels-us": CamelsUS(
        "**/basin_mean_forcing/*/**/*_forcing_leap.txt", r"(\d+)_.*", "**/camels_*.txt"
    ),
    # Version 2 also describes wells, and has commas in some remarks on gauges.
    "camels-gb": FolderLayout(
        "**/*_hydromet_*timeseries_*.csv",
        r"camels_gb_(?:v2_hydromet_daily|hydromet)_timeseries_(\d+)_.*",
        "**/*_attributes.csv",
        "camels_gb(?!.*groundwater).*",
        is_ragged=True,
    ),
    "caravan": FolderLayout(
        "timeseries/*/*/*", r"([^.].*)\.(?:csv|nc)", "attributes/*/attributes_*.csv"
    ),
    "plain": FolderLayout("*", r"(?!attributes\.|\.)(.+)\.csv", "*", r"attributes\.csv"),
}
