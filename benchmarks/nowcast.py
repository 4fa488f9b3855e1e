"""Whether a radar nowcast improves the river's forecast. It needs pysteps and OpenCV."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.traces import fitted
from benchmarks.weather import with_series
from riverlens.clock import HOUR
from riverlens.common.tasks import in_turn
from riverlens.models.kinds import build_dataset, kind_of
from riverlens.postprocess.hindcast import make_hindcast
from riverlens.radar.reading import read_study
from riverlens.simulator import simulate_radar_catchment
from riverlens.study import Study

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
HOURS = 6


def nowcasts(frames: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The catchment's rain in the hours after each frame, by Lucas-Kanade and advection."""
    from pysteps import extrapolation, motion

    flow, advect = motion.get_method("LK"), extrapolation.get_method("semilagrangian")
    ahead = np.zeros((len(frames), HOURS))
    for now in np.flatnonzero(frames[2:].any(axis=(1, 2))) + 2:
        with warnings.catch_warnings(action="ignore"):
            velocity = flow(10 * np.log10(frames[now - 2 : now + 1] + 0.1))
        ahead[now] = advect(frames[now], velocity, HOURS, outval=0.0)[:, inside].mean(axis=1)
    return ahead


def ratios(study: Study) -> pd.Series:
    """Test RMSE over persistence's, by lead in hours."""
    dataset, found = build_dataset(study, read_study(study)), {}
    forecaster, models, made = fitted(kind_of(study).fit(dataset, in_turn, None))
    for lead, forecast in make_hindcast(dataset, forecaster, models, made).forecasts.items():
        errors = [forecast, dataset.persistence[made.rows]] - dataset.observed(lead)[made.rows]
        found[lead / HOUR] = np.divide(*np.sqrt(np.nansum(errors**2, axis=1)))
    return pd.Series(found)


def compare(study: Study, times: pd.DatetimeIndex, ahead: np.ndarray, folder: Path) -> pd.DataFrame:
    issued = times.repeat(HOURS)
    valid = issued + np.tile(np.arange(1, HOURS + 1), len(times)) * HOUR
    table = pd.DataFrame({"issued": issued, "valid": valid, "nowcast": ahead.ravel()})
    table.to_csv(file := folder / "nowcast.csv", index=False)
    study = study.model_copy(update={"split": study.split.model_copy(update={"refit": False})})
    layout = {"file": file, "issue_column": "issued", "unit": "mm"}
    studies = {
        "no nowcast": study,
        "as a rain forecast": with_series(study, "nowcast", kind="rain", **layout),
        "as features": with_series(study, "nowcast", kind="other", **layout),
    }
    return pd.DataFrame({name: ratios(one) for name, one in studies.items()})


def print_nowcast() -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder, simulated = Path(name), simulate_radar_catchment(1)
        study, cells = Study.load(simulated.write(folder)), simulated.truth.cells
        inside = np.zeros(simulated.rain.shape[1:], bool)
        inside[(12.5 - cells.north_km).astype(int), (cells.east_km + 31.5).astype(int)] = True
        ahead = nowcasts(simulated.rain.astype(float), inside)
        print("Moving storms, a year: test RMSE over persistence's")
        print(
            compare(study, simulated.records.index, ahead, folder).round(3).to_string(), flush=True
        )
        study = Study.load(EXAMPLES / "cance.toml")
        with xr.open_dataset(study.radar["antilope"].file[0]) as grids:
            ahead = nowcasts(
                grids.rain.fillna(0).to_numpy().astype(float), grids.mask.to_numpy() > 0
            )
            times = grids.indexes["time"].tz_localize("UTC")
        print("The Cance")
        print(compare(study, times, ahead, folder).round(3).to_string())
    return True
