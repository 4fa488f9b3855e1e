"""Whether the bands hold what they promise, also when it matters."""

import numpy as np
import pandas as pd

from riverlens.scores import pinball_loss

HIGH_SHARE = 0.05
# A forecast is on a rising limb if it lifts the river by this share of its height.
_RISE = 0.05
_COLUMNS = {0.05: "q05", 0.5: "q50", 0.95: "q95"}


def band_table(hindcast: pd.DataFrame, datum: float) -> pd.DataFrame:
    """By part, lead and situation: all rows, the highest 5 % of forecasts, and rising limbs.

    Rows are chosen by the forecast and never by the outcome, which would condemn a perfect band.
    """
    rows = []
    for (part, lead_hours), group in hindcast.groupby(["part", "lead_hours"]):
        height = np.abs(group.persistence - datum)
        situations = {
            "all": group,
            "high": group[group.forecast >= group.forecast.quantile(1 - HIGH_SHARE)],
            "rising": group[group.forecast - group.persistence > _RISE * height],
        }
        rows += [
            {"part": part, "lead_hours": lead_hours, "situation": situation} | _scores(chosen)
            for situation, chosen in situations.items()
        ]
    return pd.DataFrame(rows)


def _scores(rows: pd.DataFrame) -> dict[str, float]:
    def pinball(columns: dict[float, str]) -> float:
        losses = [pinball_loss(rows.observed, rows[name], level) for level, name in columns.items()]
        return float(np.mean(losses))

    return {
        "rows": len(rows),
        "coverage": rows.observed.between(rows.q05, rows.q95).mean(),
        "above": (rows.observed > rows.q95).mean(),
        "width": (rows.q95 - rows.q05).mean(),
        "pinball": pinball(_COLUMNS),
        "persistence_pinball": pinball(dict.fromkeys(_COLUMNS, "persistence")),
    }
