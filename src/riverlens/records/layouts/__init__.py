"""Folders of many catchments, by the way in which they are laid out."""

from riverlens.records.layouts.folders import CamelsUS, Layout

LAYOUTS: dict[str, Layout] = {
    "camels-us": CamelsUS(
        "**/basin_mean_forcing/*/**/*_forcing_leap.txt", r"(\d+)_.*", "**/camels_*.txt"
    ),
    # Version 2 also describes wells, and has commas in some remarks on gauges.
    "camels-gb": Layout(
        "**/*_hydromet_*timeseries_*.csv",
        r"camels_gb_(?:v2_hydromet_daily|hydromet)_timeseries_(\d+)_.*",
        "**/*_attributes.csv",
        "camels_gb(?!.*groundwater).*",
        is_ragged=True,
    ),
    "caravan": Layout("timeseries/*/*/*", r"([^.].*)\.(?:csv|nc)", "attributes/*/attributes_*.csv"),
    "plain": Layout("*", r"(?!attributes\.|\.)(.+)\.csv", "*", r"attributes\.csv"),
}
