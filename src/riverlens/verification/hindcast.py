"""The hindcast, and the tables that judge it."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.postprocess.calibration import Fitted
from riverlens.postprocess.hindcast import distribution_of
from riverlens.tasks import TaskMap
from riverlens.threads import thread_map
from riverlens.verification import (
    POOLED,
    band_table,
    flood_score_table,
    period_table,
    score_table,
    verdict_table,
)


def verification_tables(fitted: Fitted, tasks: TaskMap) -> dict[str, pd.DataFrame]:
    problem = fitted.problem
    clock = problem.clock
    hindcast = hindcast_table(fitted)
    observed = problem.target.set_axis(clock.label(problem.target.index))
    events = clock.label_table(problem.events)
    validated = np.any([fold.judge for fold in problem.folds], axis=0)
    parts = {"train": problem.holdout.train, "validation": validated, "test": problem.holdout.judge}
    unissued = {
        part: int((mask & ~problem.can_issue & ~problem.on_backup).sum())
        for part, mask in parts.items()
        if mask.any()
    }
    periods = period_table(observed, parts)
    datum = problem.feature_set.target_gauge.scale.floor
    return {
        "hindcast": hindcast,
        "scores": score_table(hindcast),
        "verdicts": verdict_table(hindcast, clock.step / HOUR, problem.study.seed),
        "periods": periods.assign(rows_without_forecast=periods.part.map(unissued)),
        "bands": band_table(hindcast, datum),
        "events": events,
        "event_scores": flood_score_table(hindcast, observed, events, datum),
    }


def hindcast_table(fitted: Fitted) -> pd.DataFrame:
    """Every forecast that has an observation, each from a model that had not seen it."""
    *folds, test = fitted.shifts
    jobs = [
        (lead, shift.judge, "validation", str(number))
        for lead in fitted.problem.leads
        for number, shift in enumerate(folds, 1)
    ]
    jobs += [
        (lead, test.judge, "test", POOLED) for lead in fitted.problem.leads if test.judge.any()
    ]
    tables = thread_map(lambda job: _rows_of(fitted, *job), jobs)
    return pd.concat(tables, ignore_index=True)


def _rows_of(
    fitted: Fitted, lead: pd.Timedelta, judged: np.ndarray, part: str, fold: str
) -> pd.DataFrame:
    problem, forecast = fitted.problem, fitted.replay.forecasts[lead]
    observed = problem.observed(lead)
    rows = np.flatnonzero(judged & ~np.isnan(forecast + observed))
    issued = problem.clock.label(problem.target.index[rows])
    spread = distribution_of(fitted.verified, fitted.replay, problem.inputs, rows, lead)
    low, middle, high = spread.quantiles((0.05, 0.5, 0.95)).T
    return pd.DataFrame(
        {
            "issue_time": issued,
            "lead_hours": lead / HOUR,
            "valid_time": issued + lead,
            "part": part,
            "observed": observed[rows],
            "forecast": forecast[rows],
            "persistence": problem.persistence[rows],
            "q05": low,
            "q95": high,
            "q50": middle,
            "on_backup": problem.on_backup[rows],
            "fold": fold,
        }
    )
