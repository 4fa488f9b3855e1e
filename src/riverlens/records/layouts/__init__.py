"""Folders of many catchments, one module for each way of laying them out."""

from pathlib import Path
from typing import Protocol

import pandas as pd

from riverlens.records.layouts import camels_gb, camels_us, caravan, plain


class Layout(Protocol):
    def catchment_ids(self, folder: Path) -> list[str]:
        """The catchments that have series in the folder, sorted."""

    def daily_table(self, folder: Path, catchment: str) -> pd.DataFrame:
        """A float column for each series, by date, with `streamflow` in mm/d if there is flow."""

    def attributes(self, folder: Path) -> pd.DataFrame:
        """A row for each catchment that the set describes, by id as text."""


LAYOUTS: dict[str, Layout] = {
    "camels-us": camels_us,
    "camels-gb": camels_gb,
    "caravan": caravan,
    "plain": plain,
}

__all__ = ["LAYOUTS", "Layout"]
