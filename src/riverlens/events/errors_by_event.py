"""How well each flood was forecast."""

import math
from typing import NamedTuple

import pandas as pd

from riverlens.clock import HOUR


class _Errors(NamedTuple):
    forecast_peak: float = math.nan
    peak_error_percent: float = math.nan
    timing_error_hours: float = math.nan
    volume_error_percent: float = math.nan
    missing_share: float = math.nan
    missed: bool = False
    peak_in_gap: bool = False


def event_scores(
    observed: pd.Series, forecast: pd.Series, events: pd.DataFrame, *, datum: float = 0.0
) -> pd.DataFrame:
    """`events` with each flood's errors. Both series are indexed by valid time.

    Positive errors are too high or late. Per cents are of the height above `datum`, which matters
    for a level. `missing_share` is the share of a flood's observations that have no forecast. A
    flood with no forecast at its peak keeps its row, with `missed` set and no errors. One
    whose highest reading borders a gap has `peak_in_gap` set, and no error of peak or timing.
    """
    observed = observed.sort_index()
    borders_gap = observed.isna().rolling(3, center=True, min_periods=1).max() > 0
    known = observed.dropna()
    rows = []
    for event in events.itertuples():
        flood = known.loc[event.start : event.end]
        errors = _compare(flood, forecast.reindex(flood.index), datum)
        if len(flood) and borders_gap[flood.idxmax()]:
            errors = errors._replace(
                peak_error_percent=math.nan, timing_error_hours=math.nan, peak_in_gap=True
            )
        rows.append(errors)
    table = pd.DataFrame(rows, events.index, _Errors._fields)
    return events.assign(**table.astype(_Errors.__annotations__))


def _compare(observed: pd.Series, forecast: pd.Series, datum: float) -> _Errors:
    if observed.empty:
        return _Errors()
    issued = forecast.notna()
    missing_share = 1 - issued.mean()
    if not issued[observed.idxmax()]:
        return _Errors(missing_share=missing_share, missed=True)
    return _Errors(
        forecast.max(),
        _percent_error(observed.max(), forecast.max(), datum),
        (forecast.idxmax() - observed.idxmax()) / HOUR,
        _percent_error(observed[issued].mean(), forecast.mean(), datum),
        missing_share,
    )


def _percent_error(observed: float, forecast: float, datum: float) -> float:
    return 100 * (forecast - observed) / (observed - datum) if observed > datum else math.nan
