"""Headwaters of the Goulburn and the Loddon, each in turn without a gauge or with a new one."""

import tomllib
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.basin import END_OF_FLOOD
from benchmarks.rivers import DATA, RECORD_FLOOD
from riverlens.basin.drafting import draft_basin, site_table
from riverlens.basin.new_gauges import lent_start, start_of
from riverlens.basin.sites import Sites
from riverlens.basin.ungauged import LeftOut, fit_lenders, transposition
from riverlens.clock import HOUR
from riverlens.common.tasks import in_turn
from riverlens.dataset import Dataset
from riverlens.features import Scale
from riverlens.models.kinds import build_dataset, kind_of
from riverlens.models.transposing import mean_rain
from riverlens.postprocess.calibration import calibrate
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
    tables |= {"split": {"test": test, "folds": 3, "refit": False}}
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


def with_readings(site: Catchment, end: str, months: tuple[str, str] | None = None) -> Catchment:
    """The site up to an `end`. With `months`, its gauge has no other readings before the test."""
    values, series = site.records.values[:end].copy(), site.study.target.series
    if months:
        days = values.index.strftime("%F")
        is_read = ((days >= months[0]) & (days <= months[1])) | (days >= str(site.study.split.test))
        values.loc[~is_read, series] = np.nan
    return replace(site, records=replace(site.records, values=values))


def hindcast_of(dataset: Dataset) -> np.ndarray:
    """The default model's forecasts as they are issued, from its traces or from its backup."""
    fit = kind_of(dataset.study).fit(dataset, in_turn, None)
    return calibrate(fit, in_turn, for_duty=False).hindcast.forecasts[LEAD]


def print_new_gauges(
    months: tuple[str, str] = DRY_MONTHS, test: str = RECORD_FLOOD, end: str = END_OF_FLOOD
) -> bool:
    """Two dry months of record, no readings until the test, and then its flood, at 6 h."""
    study, sites = headwaters(test)
    fitted = {key: lent_start(None, site) for key, site in sites.items()}
    scores, rejected = {}, {}
    for key, site in sites.items():
        short = with_readings(site, end, months)
        whole = build_dataset(site.study, with_readings(site, end).records)
        alone = build_dataset(site.study, short.records)
        started = replace(alone, start=start_of(study, short, fitted))
        rejected[key] = whole.target[test:].count() - alone.target[test:].count()
        rows = whole.rows(whole.in_test & (alone.can_issue | alone.on_backup), LEAD)
        observed = whole.observed(LEAD)[rows]
        for name, dataset in (("whole", whole), ("alone", alone), ("started", started)):
            forecast = hindcast_of(dataset)[rows]
            scores[name, key] = {
                "rmse": np.sqrt(np.mean(np.square(forecast - observed))),
                "peak": forecast.max() / observed.max() - 1,
            }
    table = pd.DataFrame(scores).T
    ratios = (table.rmse.unstack(0).T / table.rmse["whole"]).T
    print(f"RMSE over that with the whole record, at {len(ratios)} sites")
    print(ratios.agg(["mean", "median", "max"], skipna=False).round(2))
    peaks = table.peak.unstack(0)
    print(pd.DataFrame({"median peak": peaks.median(), "Hughes Creek": peaks.loc[HUGHES]}).round(2))
    print(f"A short record costs a site at most {max(rejected.values())} readings of the test")
    return bool(ratios.started.mean(skipna=False) <= MOST_RATIO)
