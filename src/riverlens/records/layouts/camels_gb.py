"""CAMELS-GB: a file of series for each catchment, and one of attributes for each theme."""

from pathlib import Path

import pandas as pd

from riverlens.records.layouts import folders

_SERIES = "**/CAMELS_GB_hydromet_timeseries_*.csv"


def _files(folder: Path) -> dict[str, Path]:
    return folders.files_by_id(folder, _SERIES, r".*timeseries_(\d+)_.*")


def catchment_ids(folder: Path) -> list[str]:
    return list(_files(folder))


def daily_table(folder: Path, catchment: str) -> pd.DataFrame:
    series = folders.read_daily(folders.file_of(_files(folder), catchment, folder))
    return folders.with_streamflow(series)


def attributes(folder: Path) -> pd.DataFrame:
    return folders.read_attributes(folder.glob("**/CAMELS_GB_*_attributes.csv"), folder)
