"""CAMELS-US: basin-mean forcing, USGS flow in cubic feet a second, and tables of attributes."""

from pathlib import Path

import pandas as pd

from riverlens.errors import InputError
from riverlens.files import read_text
from riverlens.records.layouts.folders import Layout, files_by_id, read_daily
from riverlens.records.limits import LARGEST_SIDE_FILE_BYTES

_MM_A_DAY_ON_ONE_M2_PER_CFS = 0.3048**3 * 86_400 * 1000


class CamelsUS(Layout):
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
