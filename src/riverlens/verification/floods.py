"""How each flood was forecast while it mattered: on its rise, and for the time of its peak."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.common.files import TEXT

# The foot of a flood, below this share of its height, is long and easy to forecast.
_FOOT = 0.1
_DRAWN = 3
_KEYS = ["peak_time", "peak", "lead_hours", "part"]


class _Skill(NamedTuple):
    forecast_for_peak: float
    persistence_for_peak: float
    rise_rows: int
    rise_in_band: int
    rise_rmse: float
    persistence_rise_rmse: float


def flood_level(periods: pd.DataFrame) -> float:
    return float(periods.flood_level.iloc[0])


def floods_among(events: pd.DataFrame, periods: pd.DataFrame) -> pd.DataFrame:
    """The events that peak above the flood level. Nothing else is called a flood."""
    return events[events.peak > flood_level(periods)]


def largest_floods(events: pd.DataFrame, floods: pd.DataFrame) -> pd.DataFrame:
    """The events that get figures: the largest, and among them the test period's largest flood."""
    events = events.sort_values("peak", ascending=False, kind="stable")
    chosen = events[events.peak_time.isin(floods.peak_time)]
    ranked = pd.concat([chosen[chosen.part == "test"].head(1), chosen if len(chosen) else events])
    return ranked.drop_duplicates("peak_time").head(_DRAWN).sort_values("peak", ascending=False)


def flood_days(tables: Mapping[str, pd.DataFrame]) -> set[str]:
    """The dates of all the issue times whose hindcast `flood_table` reads, and a few more."""
    judged = floods_among(tables["event_scores"], tables["periods"])
    before = (judged.lead_hours.max() if len(judged) else 0) * HOUR + DAY
    spans = judged[["start", "peak_time"]].drop_duplicates().itertuples(index=False)
    days = (pd.date_range((a - before).date(), (b + DAY).date()) for a, b in spans)
    return {day for each in days for day in each.strftime("%Y-%m-%d")}


def flood_table(tables: Mapping[str, pd.DataFrame], datum: float) -> pd.DataFrame:
    """A row for each lead and each flood in the folds or the test period, the largest first.

    The highest forecast of a flood is often near its peak only because it follows the river, a lead
    too late. So the error here is that of the forecast for the time of the peak, in per cent of the
    height above `datum`. It is NaN where none was issued. A rise is the last climb to the peak.
    """
    judged = floods_among(tables["event_scores"], tables["periods"])
    judged = judged.drop_duplicates(["peak_time", "lead_hours"])
    judged = judged.sort_values(["peak", "lead_hours"], ascending=[False, True], ignore_index=True)
    skills = {}
    starts = {}
    for lead, floods in judged.groupby("lead_hours"):
        hindcast = tables["hindcast"]
        rows = hindcast[hindcast.lead_hours == lead].set_index("valid_time").sort_index()
        for flood in floods.itertuples():
            rise = _rise(rows.loc[flood.start : flood.peak_time])
            skills[flood.Index] = _skill(rise, flood.peak_time)
            starts[flood.Index] = rise.index[0] if len(rise) else flood.peak_time
    found = pd.DataFrame([skills[n] for n in judged.index], columns=_Skill._fields)
    table = judged[[*_KEYS, "peak_in_gap"]].join(found.astype(_Skill.__annotations__))
    table["rise_start"] = pd.Series(starts, dtype=table.peak_time.dtype)
    error = 100 * (table.forecast_for_peak - table.peak) / (table.peak - datum)
    return table.assign(error_percent=error).astype({"part": TEXT})


def _rise(rows: pd.DataFrame) -> pd.DataFrame:
    heights = rows.observed.to_numpy() - rows.observed.min()
    return rows.iloc[np.flatnonzero(heights < _FOOT * heights[-1:]).max(initial=-1) + 1 :]


def _skill(rise: pd.DataFrame, peak_time: pd.Timestamp) -> _Skill:
    if rise.empty:
        return _Skill(np.nan, np.nan, 0, 0, np.nan, np.nan)
    observed, low, high, *both = (
        rise[name].to_numpy() for name in ("observed", "q05", "q95", "forecast", "persistence")
    )
    ours, theirs = (each[-1] if rise.index[-1] == peak_time else np.nan for each in both)
    held = int(((low <= observed) & (observed <= high)).sum())
    errors = (float(np.mean((each - observed) ** 2)) ** 0.5 for each in both)
    return _Skill(ours, theirs, len(rise), held, *errors)
