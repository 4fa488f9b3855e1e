"""Skill from radar rain on the Cance, and the memory that years of grids take."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.examples import EXAMPLES
from benchmarks.usage import usage_of
from riverlens.clock import HOUR
from riverlens.models.kinds import build_dataset
from riverlens.models.trees.config import default_configs, holdout_forecast
from riverlens.radar.reading import read_study
from riverlens.study import Study

MOST_RATIO = 0.75
MOST_BYTES = 1e9
HOURS, CELLS = 6 * 8766, 100

_LONG_STUDY = """
target = { series = "flow", leads = ["3h"] }
series.flow = { file = "flow.csv", kind = "flow", unit = "m3/s" }
radar.long = { file = "rain.nc", outlet = [600500, 5200500], features = ["bands", "tracks"] }
"""


def ratios(study: Study) -> pd.Series:
    """Test RMSE over persistence's, by lead in hours."""
    dataset, found = build_dataset(study, read_study(study)), {}
    for lead, config in default_configs(dataset).items():
        forecast = holdout_forecast(dataset, (lead, config))
        rows = dataset.rows(dataset.holdout.validation, lead)
        observed = dataset.observed(lead)[rows]
        errors = forecast - observed, dataset.persistence[rows] - observed
        found[lead / HOUR] = np.linalg.norm(errors[0]) / np.linalg.norm(errors[1])
    return pd.Series(found)


def print_cance() -> bool:
    study = Study.load(EXAMPLES / "cance.toml")
    radar, rainless = ratios(study), ratios(study.model_copy(update={"radar": {}}))
    table = pd.DataFrame({"with radar": radar, "without rain": rainless}).rename_axis("lead_hours")
    print(f"The Cance from 1 November 2014: RMSE over persistence's, target {MOST_RATIO}")
    print(table.round(3).to_string())
    return bool((radar <= MOST_RATIO).all() and (radar < rainless)[[3, 6]].all())


def write_long_record(folder: Path) -> Path:
    """The Cance's frames, enlarged and repeated. As float32 they would fill 2.1 GB."""
    import netCDF4

    radar = Study.load(EXAMPLES / "cance.toml").radar["antilope"]
    with netCDF4.Dataset(radar.file[0]) as file:
        frames = file["rain"][:].filled(0)
    larger, basin_rain = np.arange(CELLS) * frames.shape[1] // CELLS, frames.mean(axis=(1, 2))
    with netCDF4.Dataset(folder / "rain.nc", "w") as file:
        file.crs = "EPSG:32631"
        axes = {"time": np.arange(HOURS), "y": 5.2e6 + 1e3 * np.arange(CELLS, 0, -1) - 500}
        for name, values in (axes | {"x": 6e5 + 1e3 * np.arange(CELLS) + 500}).items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        file["time"].units = "hours since 2015-01-01"
        rain = file.createVariable(
            "rain", "f4", ("time", "y", "x"), "zlib", complevel=1, chunksizes=(24, CELLS, CELLS)
        )
        rain.units = "mm"
        for first in range(0, HOURS, 24):
            hours = np.arange(first, min(first + 24, HOURS)) % len(frames)
            rain[first : first + len(hours)] = frames[hours][:, larger][:, :, larger]
    flow = pd.Series(np.resize(basin_rain, HOURS), pd.date_range("2015", periods=HOURS, freq="h"))
    (1 + 50 * flow.ewm(span=24).mean()).to_csv(
        folder / "flow.csv", header=["flow"], index_label="time"
    )
    (folder / "study.toml").write_text(_LONG_STUDY)
    return folder / "study.toml"


def print_memory() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        study = write_long_record(Path(folder))
        seconds, _, peak = usage_of([sys.executable, "-m", "riverlens", "check", study])
    print(
        f"\n`check` of {HOURS:,} hourly grids of {CELLS} x {CELLS}, with bands and tracked "
        f"objects: {peak / 1e6:.0f} MB at the peak, target {MOST_BYTES / 1e6:.0f}; "
        f"{seconds:.0f} s"
    )
    return peak < MOST_BYTES


def print_radar() -> bool:
    return all([print_cance(), print_memory()])
