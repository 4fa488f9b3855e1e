"""The basin mean against objects, bands and pixels, on the simulator's moving storms.

As in the paper, models learn and are judged on flood hours, and the last floods are the test.
"""

import tempfile
import tomllib
from pathlib import Path

import pandas as pd

from riverlens.clock import duration_words
from riverlens.models.kinds import build_dataset
from riverlens.models.trees.config import default_configs, holdout_forecast
from riverlens.radar.reading import read_study
from riverlens.scores import rmse_ratio
from riverlens.simulator import simulate_radar_catchment
from riverlens.study import Study

SEED = 1  # the simulator was written looking at seed 0
FEATURES = {
    "basin mean": [],
    "objects": ["objects"],
    "objects and tracks": ["objects", "tracks"],
    "elevation bands": ["bands"],
    "pixels": ["pixels"],
}


def _errors(path: Path, model: str, features: list[str]) -> dict[str, float]:
    tables = tomllib.loads(path.read_text(encoding="utf-8"))
    tables |= {"model": {"type": model, "n_estimators": 100}, "events": {"train": "events"}}
    radar = tables["radar"]["radar"]
    radar |= {"features": features, "bands": radar["bands"] if "bands" in features else None}
    study = Study.from_dict(tables, path.parent)
    dataset = build_dataset(study, read_study(study))
    errors = {"test floods": (dataset.events.part == "test").sum()}
    for lead, config in default_configs(dataset).items():
        forecast = holdout_forecast(dataset, (lead, config))
        rows = dataset.rows(dataset.holdout.validation, lead)
        observed, persistence = dataset.observed(lead)[rows], dataset.persistence[rows]
        errors[duration_words(lead)] = rmse_ratio(observed, forecast, persistence)
    return errors


def print_storms() -> bool:
    """Test RMSE over persistence's. It has no target to miss."""
    with tempfile.TemporaryDirectory() as folder:
        path = simulate_radar_catchment(seed=SEED).write(folder)
        rows = {
            (model, name): _errors(path, model, features)
            for model in ("hybrid", "forest")
            for name, features in FEATURES.items()
        }
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())
    return True
