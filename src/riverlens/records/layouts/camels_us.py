"""CAMELS-US: basin-mean forcing, USGS flow in cubic feet a second, and tables of attributes."""

from pathlib import Path

import pandas as pd

from riverlens.errors import InputError
from riverlens.files import read_text
from riverlens.records.layouts import folders
from riverlens.records.limits import LARGEST_SIDE_FILE_BYTES

_MM_A_DAY_ON_ONE_M2_PER_CFS = 0.3048**3 * 86_400 * 1000


def _forcing_files(folder: Path, forcing: str | None) -> dict[str, Path]:
    glob = f"**/basin_mean_forcing/{forcing or '*'}/**/*_forcing_leap.txt"
    return folders.files_by_id(folder, glob, r"(\d+)_.*")


def catchment_ids(folder: Path) -> list[str]:
    return list(_forcing_files(folder, None))


def daily_table(folder: Path, catchment: str, forcing: str | None = None) -> pd.DataFrame:
    """`forcing` names a folder such as "maurer". Default: the first in alphabetical order."""
    path = folders.file_of(_forcing_files(folder, forcing), catchment, folder)
    # The three forcings spell their headings in different cases.
    table = folders.read_daily(path).rename(columns=_in_one_case)
    flows = folders.files_by_id(folder, "**/*_streamflow_qc.txt", r"(\d+)_.*", optional=True)
    if catchment in flows and "streamflow" in (flow := folders.read_daily(flows[catchment])):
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


def attributes(folder: Path) -> pd.DataFrame:
    return folders.read_attributes(folder.glob("**/camels_*.txt"), folder)
