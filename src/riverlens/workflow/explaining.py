"""Which series and features a run's forecasts rest on: overall, and through the largest floods."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.explain.allocation import allocate
from riverlens.sampling import sample_by_activity
from riverlens.tasks import TaskMap
from riverlens.workflow.fitting import Fitted

FLOODS_EXPLAINED = 3
# A flood is explained on at most this many rows around its peak.
_FLOOD_ROWS = 240


def explanation_tables(fitted: Fitted, tasks: TaskMap) -> dict[str, pd.DataFrame]:
    importances = tasks(_importance, fitted, fitted.problem.leads, "Explaining")
    return {
        "features": fitted.problem.feature_set.describe(),
        "importance": pd.concat(importances, ignore_index=True),
        "flood_contributions": _flood_contributions(fitted),
    }


def explained_rows(fitted: Fitted, lead: pd.Timedelta) -> tuple[str, np.ndarray, np.ndarray]:
    """The part that is explained, a sample of its rows, and how many each one stands for."""
    problem, settings = fitted.problem, fitted.problem.study.explain
    on_test = settings.on == "test" and problem.holdout.judge.any()
    rows = problem.rows(problem.holdout.judge if on_test else problem.holdout.train, lead)
    change = np.nan_to_num(problem.observed(lead)[rows] - problem.inputs.last_known[rows])
    chosen, stands_for = sample_by_activity(np.abs(change), settings.rows, problem.study.seed)
    return "test" if on_test else "train", rows[chosen], stands_for


def _importance(fitted: Fitted, lead: pd.Timedelta) -> pd.DataFrame:
    """Mean absolute contributions. A feature of several series has a row for each."""
    feature_set, model = fitted.problem.feature_set, fitted.verified.models[lead]
    part, rows, stands_for = explained_rows(fitted, lead)
    contributions = allocate(model, fitted.problem.inputs[rows]).contributions
    sizes = np.average(np.abs(contributions), axis=0, weights=stands_for)
    shares = sizes / sizes.sum() if sizes.any() else sizes
    return pd.DataFrame(
        {
            "part": part,
            "lead_hours": lead / HOUR,
            "method": "shap",
            "feature": feature_set.features[column].name,
            "series": series,
            "share": shares[column] * portion,
        }
        for column in model.blend.columns
        for series, portion in feature_set.features[column].shares.items()
    )


def largest_floods(fitted: Fitted) -> pd.DataFrame:
    """The test period's largest floods, and the largest of all that were forecast out of sample."""
    problem = fitted.problem
    judged = np.any([fold.judge for fold in (*problem.folds, problem.holdout)], axis=0)
    events = problem.events[judged[problem.target.index.get_indexer(problem.events.peak_time)]]
    events = events.sort_values("peak", ascending=False)
    ranked = pd.concat([events.head(1), events[events.part == "test"], events])
    return ranked.drop_duplicates().head(FLOODS_EXPLAINED).sort_values("peak", ascending=False)


def _flood_contributions(fitted: Fitted) -> pd.DataFrame:
    """Each series' contribution to the hindcast of each large flood, by the model that made it."""
    problem = fitted.problem
    times, shares = problem.target.index, problem.feature_set.series_shares()
    tables = []
    for flood in largest_floods(fitted).itertuples():
        start, peak, end = times.get_indexer([flood.start, flood.peak_time, flood.end])
        margin = max((end - start) // 8, 3)
        first = max(start - margin, peak - _FLOOD_ROWS // 2)
        last = min(end + margin, peak + _FLOOD_ROWS // 2)
        for lead in problem.leads:
            for trial in (*fitted.validation[lead], fitted.test[lead]):
                valid = trial.rows + problem.clock.steps(lead)
                inside = (valid >= first) & (valid <= last)
                if not inside.any():
                    continue
                allocation = allocate(trial.model, problem.inputs[trial.rows[inside]])
                by_series = (allocation.contributions @ shares).set_axis(times[valid[inside]])
                table = by_series.rename_axis(index="valid_time", columns="series").stack()
                table = table.reset_index(name="contribution")
                table["base"] = np.repeat(allocation.base, shares.shape[1])
                tables.append(table.assign(peak_time=flood.peak_time, lead_hours=lead / HOUR))
    columns = ["peak_time", "lead_hours", "valid_time", "series", "contribution", "base"]
    whole = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
    return problem.clock.label_table(whole[columns])
