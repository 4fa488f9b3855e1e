"""Headwaters of the Goulburn and the Loddon, each in turn without a gauge or with a new one."""

import tomllib
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.rivers import DATA, RECORD_FLOOD
from riverlens.basin.drafting import draft_basin, site_table
from riverlens.basin.sites import Sites
from riverlens.basin.ungauged import LeftOut, fit_lenders, transposition
from riverlens.clock import HOUR
from riverlens.features import Scale
from riverlens.models.conceptual.transposing import mean_rain
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.regional.catchments import Catchment
from riverlens.study import Study
from riverlens.study.neighbours import lenders, nearest

LEAST_WINS = 2 / 3


@cache
def headwaters(test: str = RECORD_FLOOD) -> tuple[Study, dict[str, Catchment]]:
    folder = DATA / "network"
    tables = tomllib.loads(draft_basin(site_table(folder / "sites.csv"), [], folder))
    tables |= {"split": {"test": test}, "model": {"type": "conceptual"}}
    tables["target"]["leads"] = ["3h", "6h", "12h", "24h"]
    sites = Sites(study := Study.from_dict(tables, folder))
    return study, {key: sites.read(key) for key in lenders(study)}


def _band(errors: ErrorPaths, heights: np.ndarray) -> np.ndarray:
    """The edges that the errors of leaving sites out give, on the scale."""
    predictors = 0.1 * np.array([np.ones(len(heights)), heights])
    return heights + np.array([[-1], [1]]) * (errors.coefficients[0, :, 0, :2] @ predictors)


def print_ungauged() -> bool:
    """The estimate that forecasts start from, with the rain that fell, in the test period."""
    study, sites = headwaters()
    fitted, rows = fit_lenders(study, sites.values()), {}
    flows = pd.DataFrame({n: own for s in sites.values() for n, own in s.records.values.items()})
    errors = LeftOut.of(study, fitted).errors
    for key, own in fitted.items():
        source, values = transposition(study, key, fitted, HOUR), sites[key].records.values
        theirs = flows.reindex(values.index)
        closest = fitted[next(iter(nearest(study, key, [*fitted])))].neighbour
        table = pd.DataFrame(
            {
                "observed": values[own.neighbour.series] * own.neighbour.depth,
                "estimate": source.runoff(theirs, mean_rain(values, source.rain)),
                "nearest": theirs[closest.series] * closest.depth,
            }
        )
        scale = Scale(span=table.estimate[:RECORD_FLOOD].mean(), root=True)
        table = table[RECORD_FLOOD:].dropna()
        squares = table.sub(table.observed, axis=0).pow(2).mean()
        low, high = scale.back(_band(errors, scale.forward(table.estimate.to_numpy())))
        held = table.observed.between(low, high)
        rows[key] = {
            "rmse_ratio": np.sqrt(squares.estimate / squares.nearest),
            "nse": 1 - squares.estimate / table.observed.var(),
            "band": held.mean(),
            "band_at_high_flow": held[table.observed > table.observed.quantile(0.99)].mean(),
        }
    scores = pd.DataFrame(rows).T.dropna()
    wins = (scores.rmse_ratio < 1).sum()
    print(scores.agg(["median", "mean"]).round(2))
    print(f"It beats the nearest neighbour, scaled by area, at {wins} of {len(scores)} sites")
    return bool(wins >= LEAST_WINS * len(scores))
