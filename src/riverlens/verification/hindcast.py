"""The hindcast, and the tables that verify it."""

from itertools import product

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.tables import Tables
from riverlens.dataset import Dataset
from riverlens.numerics.threads import thread_map
from riverlens.postprocess.calibration import Calibrated
from riverlens.postprocess.traces import LEVELS, TRACES
from riverlens.scores import ensemble_crps
from riverlens.splits import Fold
from riverlens.verification import (
    POOLED,
    band_table,
    flood_score_table,
    period_table,
    rank_table,
    score_table,
    verdict_table,
)


def verification_tables(calibrated: Calibrated) -> Tables:
    dataset = calibrated.dataset
    clock = dataset.clock
    hindcast = hindcast_table(calibrated)
    scores = score_table(hindcast)
    ranks = hindcast.pop("rank")
    del hindcast["climatology_crps"]
    observed = dataset.target.set_axis(clock.label(dataset.target.index))
    events = clock.label_table(dataset.events)
    parts = {
        "train": dataset.holdout.train,
        "validation": calibrated.models[:-1].rows,
        "test": dataset.holdout.validation,
    }
    is_unissued = ~dataset.can_issue & ~dataset.on_backup
    unissued = {part: int((mask & is_unissued).sum()) for part, mask in parts.items()}
    periods = period_table(
        observed, parts, dataset.flood_level, clock.label_table(dataset.floods).peak_time
    )
    datum = dataset.feature_set.target_gauge.scale.floor
    return {
        "hindcast": hindcast,
        "scores": scores,
        "verdicts": verdict_table(hindcast, clock.step / HOUR, dataset.study.seed),
        "periods": periods.assign(rows_without_forecast=periods.part.map(unissued)),
        "bands": band_table(hindcast, datum),
        "ranks": rank_table(hindcast, ranks, TRACES),
        "events": events,
        "event_scores": flood_score_table(hindcast, observed, events, datum),
    }


def hindcast_table(calibrated: Calibrated) -> pd.DataFrame:
    """Every forecast that has an observation, each from a model that had not seen it."""
    dataset = calibrated.dataset
    folds = {str(number): fold for number, fold in enumerate(dataset.folds, 1)}
    if dataset.holdout.validation.any():
        folds[POOLED] = dataset.holdout
    climates = {name: _climatology(dataset, fold) for name, fold in folds.items()}
    # All leads of the folds come before those of the test period.
    jobs = sorted(product(dataset.leads, folds), key=lambda job: job[1] == POOLED)

    def rows_of(job: tuple[pd.Timedelta, str]) -> pd.DataFrame:
        lead, name = job
        return _rows_of(calibrated, lead, name, folds[name].validation, climates[name])

    return pd.concat(thread_map(rows_of, jobs), ignore_index=True)


def _climatology(dataset: Dataset, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    """At each row that a fold forecasts, its month's mean in training, and that month's CRPS.

    A month that the training lacks gets all of the training.
    """
    observed = dataset.target.to_numpy()
    months = dataset.clock.label(dataset.target.index).month.to_numpy()
    learns = fold.train & dataset.eligible & ~np.isnan(observed)
    issued = np.flatnonzero(fold.validation)
    last = issued[-1] + dataset.clock.steps(dataset.horizon)
    valid = np.arange(issued[0], min(last + 1, len(months)))
    mean, crps = np.full((2, len(months)), np.nan)
    for month in np.unique(months[valid]):
        in_month = learns & (months == month)
        values = observed[in_month if in_month.any() else learns]
        rows = valid[months[valid] == month]
        mean[rows] = values.mean()
        crps[rows] = ensemble_crps(observed[rows], np.quantile(values, LEVELS))
    return mean, crps


def _rows_of(
    calibrated: Calibrated,
    lead: pd.Timedelta,
    fold: str,
    scored: np.ndarray,
    climatology: tuple[np.ndarray, np.ndarray],
) -> pd.DataFrame:
    dataset = calibrated.dataset
    made = calibrated.hindcast
    forecast = made.forecasts[lead]
    observed = dataset.observed(lead)
    rows = np.flatnonzero(scored & ~np.isnan(forecast + observed))
    issued = dataset.clock.label(dataset.target.index[rows])
    usual, usual_crps = (values[rows + dataset.clock.steps(lead)] for values in climatology)
    low, middle, high = made.bands[lead][rows].T
    return pd.DataFrame(
        {
            "issue_time": issued,
            "lead_hours": lead / HOUR,
            "valid_time": issued + lead,
            "part": "test" if fold == POOLED else "validation",
            "observed": observed[rows],
            "forecast": forecast[rows],
            "persistence": dataset.persistence[rows],
            "q05": low,
            "q95": high,
            "q50": middle,
            "on_backup": dataset.on_backup[rows],
            "fold": fold,
            "crps": made.crps[lead][rows],
            "climatology": usual,
            "climatology_crps": usual_crps,
            "rank": made.ranks[lead][rows],
        }
    )
