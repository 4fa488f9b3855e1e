"""How each flood was forecast, and whether the judged periods held any worth the name."""

import numpy as np
import pandas as pd

from riverlens.events import event_scores

# A period has tested a model on floods if it passes what training passed 1 % of the time.
FLOOD_QUANTILE = 0.99


def flood_score_table(
    hindcast: pd.DataFrame, observed: pd.Series, events: pd.DataFrame, datum: float
) -> pd.DataFrame:
    """Each judged flood's errors at each lead, beside persistence's. Times are labels.

    A flood whose peak has no forecast stays in the table, as missed.
    """
    tables = []
    for (part, lead_hours), group in hindcast.groupby(["part", "lead_hours"]):
        by_valid_time = group.set_index("valid_time")
        is_own = (events.part == "test") == (part == "test")
        is_within = events.peak_time.between(by_valid_time.index[0], by_valid_time.index[-1])
        scored = events[is_own & is_within]
        ours, theirs = (
            event_scores(observed, by_valid_time[column], scored, datum=datum)
            for column in ("forecast", "persistence")
        )
        errors = ["peak_error_percent", "timing_error_hours", "volume_error_percent"]
        table = ours.join(theirs[errors].add_prefix("persistence_"))
        tables.append(table.assign(part=part, lead_hours=lead_hours))
    return pd.concat(tables, ignore_index=True)


def period_table(observed: pd.Series, parts: dict[str, np.ndarray]) -> pd.DataFrame:
    """Each part's span and highest value, beside those of `parts["train"]`. Times are labels."""
    flood_level = observed[parts["train"]].quantile(FLOOD_QUANTILE)
    spans = {part: observed[mask].dropna() for part, mask in parts.items()}
    return pd.DataFrame(
        {
            "part": part,
            "first": values.index[0],
            "last": values.index[-1],
            "rows": len(values),
            "peak": values.max(),
            "peak_time": values.idxmax(),
            "flood_level": flood_level,
            "holds_floods": bool(values.max() > flood_level),
        }
        for part, values in spans.items()
        if len(values)
    )
