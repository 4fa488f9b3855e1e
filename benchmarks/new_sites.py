"""Headwaters of the Goulburn and the Loddon, each in turn without a gauge or with a new one."""

import tomllib
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.basin import END_OF_FLOOD
from benchmarks.rivers import DATA, RECORD_FLOOD
from riverlens.basin.drafting import draft_basin, site_table
from riverlens.basin.new_gauges import fit_established, start_of
from riverlens.basin.sites import Sites
from riverlens.basin.ungauged import LeftOut, fit_lenders, transposition
from riverlens.clock import HOUR
from riverlens.dataset import Dataset
from riverlens.errors import InputError
from riverlens.features import Scale
from riverlens.models.conceptual.fitting import fit_fold
from riverlens.models.kinds import build_dataset
from riverlens.models.transposing import mean_rain
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.regional.catchments import Catchment
from riverlens.study import Study
from riverlens.study.neighbours import lenders, nearest

LEAST_WINS, MOST_RATIO = 2 / 3, 1.15
DRY_MONTHS, LEAD, HUGHES = ("2022-02-01", "2022-03-31"), 6 * HOUR, "405228"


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


def with_short_record(site: Catchment, months: tuple[str, str]) -> Catchment:
    """It learns from those months alone."""
    days = tuple(pd.Timestamp(day).date() for day in months)
    split = site.study.split.model_copy(update={"train": days})
    return replace(site, study=site.study.model_copy(update={"split": split}))


def flood_errors(dataset: Dataset, whole: Dataset, rows: np.ndarray) -> dict[str, float]:
    """Of the conceptual model. Both records' forecasts are scored on the same readings."""
    forecast = fit_fold(dataset, dataset.holdout).predict(dataset.inputs[rows], [LEAD])[LEAD]
    observed = whole.observed(LEAD)[rows]
    rmse = np.sqrt(np.mean((forecast - observed) ** 2))
    return {"rmse": rmse, "peak": forecast.max() / observed.max() - 1}


def print_new_gauges(
    months: tuple[str, str] = DRY_MONTHS, test: str = RECORD_FLOOD, end: str = END_OF_FLOOD
) -> bool:
    """Two dry months of record, and then the record flood, at 6 h."""
    study, sites = headwaters(test)
    fitted = {key: fit_established(None, site) for key, site in sites.items()}
    scores = {}
    for key, site in sites.items():
        short = with_short_record(site, months)
        try:
            alone = build_dataset(short.study, short.records)
        except InputError as error:
            print(f"{key} is left out. {error}")
            continue
        whole = build_dataset(site.study, site.records)
        started = replace(alone, start=start_of(study, short, fitted))
        rows = whole.rows(
            whole.in_test & (whole.target.index.date <= pd.Timestamp(end).date()), LEAD
        )
        if not alone.can_issue[rows].all():
            print(
                f"{key}: quality control left {np.sum(~alone.can_issue[rows])} times to the backup"
            )
        if not len(rows := rows[alone.can_issue[rows]]):
            continue
        for name, dataset in (("whole", whole), ("alone", alone), ("started", started)):
            scores[name, key] = flood_errors(dataset, whole, rows)
    table = pd.DataFrame(scores).T
    ratios = (table.rmse.unstack(0).T / table.rmse["whole"]).T
    print(f"RMSE over that with the whole record, at {len(ratios)} sites")
    print(ratios.agg(["mean", "median", "max"]).round(2))
    peaks = table.peak.unstack(0)
    print(pd.DataFrame({"median peak": peaks.median(), "Hughes Creek": peaks.loc[HUGHES]}).round(2))
    return bool(ratios.started.mean() <= MOST_RATIO)
