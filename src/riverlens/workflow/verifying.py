"""The hindcast, and the tables that judge it."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.tasks import TaskMap
from riverlens.verification import (
    POOLED,
    flood_score_table,
    period_table,
    score_table,
    verdict_table,
)
from riverlens.workflow.fitting import Fitted, Trial


def verification_tables(fitted: Fitted, tasks: TaskMap) -> dict[str, pd.DataFrame]:
    problem = fitted.problem
    clock = problem.clock
    hindcast = hindcast_table(fitted)
    observed = problem.target.set_axis(clock.label(problem.target.index))
    events = clock.label_table(problem.events)
    validated = np.any([fold.judge for fold in problem.folds], axis=0)
    parts = {"train": problem.holdout.train, "validation": validated, "test": problem.holdout.judge}
    unissued = {
        part: int((mask & ~problem.can_issue).sum()) for part, mask in parts.items() if mask.any()
    }
    periods = period_table(observed, parts)
    datum = problem.feature_set.target_gauge.scale.floor
    return {
        "hindcast": hindcast,
        "scores": score_table(hindcast),
        "verdicts": verdict_table(hindcast, clock.step / HOUR, problem.study.seed),
        "periods": periods.assign(rows_without_forecast=periods.part.map(unissued)),
        "events": events,
        "event_scores": flood_score_table(hindcast, observed, events, datum),
    }


def hindcast_table(fitted: Fitted) -> pd.DataFrame:
    """Every forecast that has an observation, each from a model that had not seen it."""
    tables = [
        _rows_of(fitted, lead, trial).assign(part="validation", fold=str(number))
        for lead, trials in fitted.validation.items()
        for number, trial in enumerate(trials, 1)
    ]
    tables += [
        _rows_of(fitted, lead, trial).assign(part="test", fold=POOLED)
        for lead, trial in fitted.test.items()
        if len(trial.rows)
    ]
    return pd.concat(tables, ignore_index=True)


def _rows_of(fitted: Fitted, lead: pd.Timedelta, trial: Trial) -> pd.DataFrame:
    problem = fitted.problem
    inputs = problem.inputs.without_features()[trial.rows]
    issued = problem.clock.label(problem.target.index[trial.rows])
    low, high = fitted.verified.bands[lead].quantiles(inputs, trial.forecast, (0.05, 0.95)).T
    return pd.DataFrame(
        {
            "issue_time": issued,
            "lead_hours": lead / HOUR,
            "valid_time": issued + lead,
            "part": "",
            "observed": problem.observed(lead)[trial.rows],
            "forecast": trial.forecast,
            "persistence": inputs.last_known,
            "q05": low,
            "q95": high,
        }
    )
