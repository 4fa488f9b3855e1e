"""Caravan and its extensions: `timeseries/csv` or `timeseries/netcdf`, and `attributes`."""

import glob
from pathlib import Path

import pandas as pd

from riverlens.records.layouts import folders


def _files(folder: Path, names: str = "*") -> dict[str, Path]:
    pattern = f"timeseries/*/*/{names}"
    return folders.files_by_id(folder, pattern, r"([^.].*)\.(?:csv|nc)", optional=names != "*")


def catchment_ids(folder: Path) -> list[str]:
    return list(_files(folder))


def daily_table(folder: Path, catchment: str) -> pd.DataFrame:
    # Caravan has thousands of files, so all are listed only to suggest an id.
    files = _files(folder, f"{glob.escape(catchment)}.*") or _files(folder)
    return folders.read_daily(folders.file_of(files, catchment, folder))


def attributes(folder: Path) -> pd.DataFrame:
    return folders.read_attributes(folder.glob("attributes/*/attributes_*.csv"), folder)
