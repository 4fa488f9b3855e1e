"""An LSTM on a radar's bands and objects."""

import numpy as np
import pandas as pd
import pytest
from grid_support import as_dataset, grid_study

import riverlens as rl
from riverlens.errors import InputError

TIMES = pd.date_range("2020-01-01 01:00", periods=900, freq="h")
QUICK = {
    "target": {"series": "flow", "leads": ["2h"]},
    "split": {"refit": False},
    "model": {"type": "lstm", "window": "12h", "cells": 8, "members": 1, "updates": 60},
    "explain": {"days": 12, "methods": ["gradient_shap"]},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("networks"), np.random.default_rng(1)
    halves = random.gamma(2, 2, (len(TIMES), 2)) * (random.random((len(TIMES), 2)) < 0.08)
    values = halves[:, None, np.repeat([0, 1], [7, 5])] * np.ones((10, 12))
    values[850:853] = np.nan
    flow = 1 + 20 * pd.Series(halves[:, 1], TIMES).shift(2, fill_value=0).ewm(span=8).mean()
    flow.rename("flow").to_csv(folder / "flow.csv", index_label="time")
    dataset, radar = as_dataset(values, TIMES), {"features": "tracks", "bands": {"count": 2}}
    rl.run(grid_study(folder, dataset, tables=QUICK, **radar), out=folder / "run")
    return rl.load(folder / "run")


def test_objects_are_inputs_and_the_bands_are_mapped(run):
    shares = run.importance.set_index("feature").share
    assert shares[["r area lag 0h", "r distance lag 0h", "r_band2 lag 0h"]].min() > 0
    assert set(run.tables["rain_importance"].by) == {"bands"}


def test_the_forecast_is_the_hindcast_in_rain_and_with_a_dead_radar(run):
    test = run.hindcast.query("part == 'test'").set_index("issue_time")
    outage = TIMES[852].tz_localize("UTC")
    for time in ((test.forecast - test.persistence).idxmax(), outage):
        (issued,) = run.forecast(time).to_dict()["forecasts"]
        assert issued["value"] == pytest.approx(test.forecast[time], rel=1e-5)
        total = issued["base"] + sum(issued["contributions"].values())
        assert total == pytest.approx(issued["value"])
        assert any("no reading of radar rain" in f for f in issued["flags"]) == (time == outage)
        assert "area of rain objects" in str(run.explain(time).to_dict())


def test_pixels_are_refused(tmp_path):
    with pytest.raises(InputError, match="pixels or lags, which are for forests"):
        grid_study(tmp_path, tables=QUICK, features="pixels")
