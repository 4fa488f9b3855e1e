"""The hindcast, and the tables that verify it."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.tables import Tables
from riverlens.numerics.threads import thread_map
from riverlens.postprocess.calibration import Calibrated
from riverlens.postprocess.traces import TRACES
from riverlens.verification import (
    POOLED,
    band_table,
    flood_score_table,
    period_table,
    rank_table,
    score_table,
    verdict_table,
)
from riverlens.verification.climatology import Climatology


def verification_tables(calibrated: Calibrated) -> Tables:
    dataset = calibrated.dataset
    clock, holdout = dataset.clock, dataset.holdout
    hindcast = hindcast_table(calibrated)
    scores = score_table(hindcast)
    ranks = hindcast.pop("rank")
    del hindcast["climatology_crps"]
    observed = dataset.target.set_axis(clock.label(dataset.target.index))
    events = clock.label_table(dataset.events)
    validated = calibrated.models[:-1].rows
    parts = {"train": holdout.train, "validation": validated, "test": holdout.validation}
    unissued = {
        part: int((mask & ~dataset.can_issue & ~dataset.on_backup).sum())
        for part, mask in parts.items()
        if mask.any()
    }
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
    dataset, leads = calibrated.dataset, calibrated.dataset.leads
    folds = [(fold, "validation", str(n)) for n, fold in enumerate(dataset.folds, 1)]
    test = [(dataset.holdout, "test", POOLED)] if dataset.holdout.validation.any() else []
    jobs = []
    for group in (folds, test):
        parts = [
            (fold.validation, Climatology.of(dataset, fold), part, name)
            for fold, part, name in group
        ]
        jobs += [(lead, *one) for lead in leads for one in parts]
    tables = thread_map(lambda job: _rows_of(calibrated, *job), jobs)
    return pd.concat(tables, ignore_index=True)


def _rows_of(
    calibrated: Calibrated,
    lead: pd.Timedelta,
    scored: np.ndarray,
    usual: Climatology,
    part: str,
    fold: str,
) -> pd.DataFrame:
    dataset, forecast = calibrated.dataset, calibrated.hindcast.forecasts[lead]
    observed = dataset.observed(lead)
    rows = np.flatnonzero(scored & ~np.isnan(forecast + observed))
    issued = dataset.clock.label(dataset.target.index[rows])
    valid = rows + dataset.clock.steps(lead)
    low, middle, high = calibrated.hindcast.bands[lead][rows].T
    return pd.DataFrame(
        {
            "issue_time": issued,
            "lead_hours": lead / HOUR,
            "valid_time": issued + lead,
            "part": part,
            "observed": observed[rows],
            "forecast": forecast[rows],
            "persistence": dataset.persistence[rows],
            "q05": low,
            "q95": high,
            "q50": middle,
            "on_backup": dataset.on_backup[rows],
            "fold": fold,
            "crps": calibrated.hindcast.crps[lead][rows],
            "climatology": usual.mean[valid],
            "climatology_crps": usual.crps[valid],
            "rank": calibrated.hindcast.ranks[lead][rows],
        }
    )
