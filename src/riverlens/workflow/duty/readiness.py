"""The tables that say whether a model is fit for duty: its warnings, and what outages cost."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.models import evenly
from riverlens.models.distribution import chance_within
from riverlens.scores import rmse
from riverlens.tasks import TaskMap
from riverlens.verification import Watch, warning_tables
from riverlens.workflow.duty.calibrating import outage_names
from riverlens.workflow.duty.replaying import Shift, distribution_of, replay_without
from riverlens.workflow.fitting import Fitted
from riverlens.workflow.folder.contents import Tables
from riverlens.workflow.problem import Problem

# No weather forecast correlates this well with a rain gauge.
_TOO_GOOD = 0.99


def duty_tables(fitted: Fitted, tasks: TaskMap) -> Tables:
    tables = warning_tables(_watches(fitted))
    names = outage_names(fitted.problem)
    if fitted.verified.backup:
        names.insert(0, fitted.problem.feature_set.target)
    if names:
        tables["outages"] = pd.concat(
            tasks(outage_table, fitted, names, "Scoring outages"), ignore_index=True
        )
    if fitted.verified.responses and fitted.shifts[-1].judge.any():
        tables["perfect_rain"] = _perfect_rain_table(fitted)
    if len(likeness := _outlook_table(fitted.problem)):
        tables["rain_forecasts"] = likeness
    return tables


def _parts(fitted: Fitted) -> dict[str, list[Shift]]:
    *folds, test = fitted.shifts
    return {"validation": folds} | ({"test": [test]} if test.judge.any() else {})


def _watches(fitted: Fitted) -> dict[tuple[str, str], Watch]:
    problem, made, forecaster = fitted.problem, fitted.replay, fitted.verified
    levels, watches = problem.study.target.levels, {}
    for part, shifts in _parts(fitted).items() if levels else ():
        judged = np.any([shift.judge for shift in shifts], axis=0)
        rows = np.flatnonzero(judged & ~np.isnan(made.peak))
        spreads = [
            distribution_of(forecaster, made, problem.inputs, rows, lead)
            for lead in (None, *problem.leads)
        ]
        for name, level in levels.items():
            chance = np.full(len(judged), np.nan)
            chance[rows] = chance_within(spreads, level)
            watches[part, name] = Watch(
                observed=problem.target,
                highest_ahead=problem.highest_ahead,
                chance=chance,
                judged=judged,
                level=level,
                warn_at=problem.study.duty.warn_at,
                horizon=problem.horizon,
                clock=problem.clock,
            )
    return watches


def outage_table(fitted: Fitted, name: str) -> pd.DataFrame:
    """Errors with one gauge dead throughout the test period, or else throughout the folds."""
    problem = fitted.problem
    part, shifts = list(_parts(fitted).items())[-1]
    judged, table = np.any([shift.judge for shift in shifts], axis=0), []
    if fitted.drilled_rows:
        drilled = evenly(problem.rows(judged, problem.horizon), fitted.drilled_rows)
        judged = np.isin(np.arange(len(judged)), drilled)
    without, inputs = replay_without(problem, shifts, name, judged & problem.can_issue)
    for lead in problem.leads:
        observed, forecast = problem.observed(lead), without.forecasts[lead]
        asked = problem.rows(judged, lead)
        rows = asked[~np.isnan(forecast[asked])]
        row = {"part": part, "series": name, "lead_hours": lead / HOUR, "rows": len(rows)}
        row["rows_without_forecast"] = len(asked) - len(rows)
        compared = {"": forecast, "usual_": fitted.replay.forecasts[lead]}
        for prefix, values in (compared | {"persistence_": problem.persistence}).items():
            row[f"{prefix}rmse"] = rmse(observed[rows], values[rows])
        low, high = (
            distribution_of(fitted.verified, without, inputs, rows, lead).quantiles((0.05, 0.95)).T
        )
        row["coverage"] = pd.Series(observed[rows]).between(low, high).mean()
        table.append(row)
    return pd.DataFrame(table)


def _outlook_table(problem: Problem) -> pd.DataFrame:
    """How well each rain forecast matches the gauges, step by step. A perfect one is hindsight."""
    gauges, values = problem.feature_set.gauges, problem.records.values
    rain = values[[name for name, _ in problem.feature_set.rain]]
    rain = pd.DataFrame(np.column_stack([rain, rain.mean(axis="columns")]), values.index)
    with np.errstate(invalid="ignore", divide="ignore"):
        matches = {
            name: rain.corrwith(values[name]).max()
            for name, gauge in gauges.items()
            if gauge.forecasts == "rain" and problem.feature_set.rain
        }
    table = pd.DataFrame(matches.items(), columns=["series", "correlation"])
    return table.assign(is_hindsight=table.correlation > _TOO_GOOD)


def _perfect_rain_table(fitted: Fitted) -> pd.DataFrame:
    """A table of its own, since no forecast that can be issued has this skill."""
    problem, table = fitted.problem, []
    for lead, trial in fitted.test.items():
        future = problem.rain_ahead(trial.rows, lead)
        whole = ~np.isnan(future).any(axis=1)
        rows, forecast = trial.rows[whole], trial.forecast[whole]
        inputs, observed = problem.inputs.without_features()[rows], problem.observed(lead)[rows]
        perfect = fitted.verified.responses[lead].with_perfect_rain(inputs, forecast, future[whole])
        table.append(
            {
                "part": "test",
                "lead_hours": lead / HOUR,
                "rows": len(rows),
                "real_rmse": rmse(observed, forecast),
                "rmse_if_rain_were_known": rmse(observed, perfect),
            }
        )
    return pd.DataFrame(table)
