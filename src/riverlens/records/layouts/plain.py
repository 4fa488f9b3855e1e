"""A folder with `ID.csv` for each catchment, and `attributes.csv`."""

from pathlib import Path

import pandas as pd

from riverlens.records.layouts import folders


def _files(folder: Path) -> dict[str, Path]:
    return folders.files_by_id(folder, "*.[cC][sS][vV]", r"(?!attributes\.|\.)(.+)\.csv")


def catchment_ids(folder: Path) -> list[str]:
    return list(_files(folder))


def daily_table(folder: Path, catchment: str) -> pd.DataFrame:
    path = folders.file_of(_files(folder), catchment, folder)
    return folders.with_streamflow(folders.read_daily(path))


def attributes(folder: Path) -> pd.DataFrame:
    paths = (path for path in folder.glob("*") if path.name.lower() == "attributes.csv")
    return folders.read_attributes(paths, folder)
