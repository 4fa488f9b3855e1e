"""CAMELS-GB 1 and 2: a file of series for each catchment, and one of attributes for each theme."""

from pathlib import Path

import pandas as pd

from riverlens.records.layouts import folders

_SERIES = "**/*_hydromet_*timeseries_*.csv"


def _files(folder: Path) -> dict[str, Path]:
    return folders.files_by_id(
        folder, _SERIES, r"camels_gb_(?:v2_hydromet_daily|hydromet)_timeseries_(\d+)_.*"
    )


def catchment_ids(folder: Path) -> list[str]:
    return list(_files(folder))


def daily_table(folder: Path, catchment: str) -> pd.DataFrame:
    series = folders.read_daily(folders.file_of(_files(folder), catchment, folder))
    return folders.with_streamflow(series)


def attributes(folder: Path) -> pd.DataFrame:
    paths = (
        p for p in folder.glob("**/*_attributes.csv") if p.name.lower().startswith("camels_gb")
    )
    # Version 2 also describes wells, and has commas in some remarks on gauges.
    return folders.read_attributes((p for p in paths if "groundwater" not in p.name), folder, True)
