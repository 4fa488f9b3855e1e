"""Skill by the class of the storm that a forecast followed, beside persistence."""

import pandas as pd

from riverlens.scores import SCORES

_METRICS = ("rmse", "nse", "kge")


def storm_skill_table(hindcast: pd.DataFrame, storms: pd.DataFrame) -> pd.DataFrame:
    """A row for each part, lead and class. `storms` has `storm` and `storm_class` by issue time."""
    rows = []
    classed = hindcast.join(storms, on="issue_time")
    for keys, group in classed.groupby(["part", "lead_hours", "storm_class"], observed=True):
        observed, forecast, persistence = (
            group[column].to_numpy() for column in ("observed", "forecast", "persistence")
        )
        scores = [
            SCORES[metric].compute(observed, values, persistence)
            for metric in _METRICS
            for values in (forecast, persistence)
        ]
        ratio = SCORES["rmse_ratio"].compute(observed, forecast, persistence)
        rows.append((*keys, group.storm.nunique(), len(group), observed.max(), ratio, *scores))
    facts = ["part", "lead_hours", "storm_class", "storms", "rows", "observed_max", "rmse_ratio"]
    scored = [f"{whose}{metric}" for metric in _METRICS for whose in ("", "persistence_")]
    return pd.DataFrame(rows, columns=facts + scored)
