"""How well each flood was forecast."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd


class _Errors(NamedTuple):
    """The columns that `event_scores` adds for one flood."""

    forecast_peak: float = math.nan
    peak_error_percent: float = math.nan
    timing_error_hours: float = math.nan
    volume_error_percent: float = math.nan
    missing_share: float = math.nan
    missed: bool = False
    peak_in_gap: bool = False
    error_at_peak_percent: float = math.nan


def event_scores(
    observed: pd.Series, forecast: pd.Series, events: pd.DataFrame, *, datum: float = 0.0
) -> pd.DataFrame:
    """Each flood's errors of peak, timing and volume. Positive is too high or late.

    Parameters
    ----------
    observed, forecast, events
        Two series by valid time, and the floods of `find_events`.
    datum
        Per cents are of the height above it, which matters for a level.

    Returns
    -------
    pandas.DataFrame
        `events` with the errors. `missing_share` is that of a flood's observations without a
        forecast. A flood with no forecast at its peak has `missed` set and no errors. One whose
        highest reading borders a gap has `peak_in_gap` set, and no error of peak or timing.
        `peak_error_percent` is of the highest forecast, whenever that came, and
        `error_at_peak_percent` of the forecast for the time of the peak.
    """
    observed = observed.sort_index()
    borders_gap = observed.isna().rolling(3, center=True, min_periods=1).max() > 0
    known = observed.dropna()
    at_gap = borders_gap[observed.notna()].to_numpy()
    times = known.index
    values, forecasts = (each.to_numpy(float) for each in (known, forecast.reindex(times)))
    rows = []
    instants = times.to_numpy("datetime64[us]")
    firsts, ends = times.searchsorted(events.start), times.searchsorted(events.end, "right")
    for flood in map(slice, firsts, ends):
        errors = _compare(instants[flood], values[flood], forecasts[flood], datum)
        if len(values[flood]) and at_gap[flood][values[flood].argmax()]:
            errors = errors._replace(
                peak_error_percent=math.nan, timing_error_hours=math.nan, peak_in_gap=True
            )
        rows.append(errors)
    table = pd.DataFrame(rows, events.index, _Errors._fields)
    return events.assign(**table.astype(_Errors.__annotations__))


def _compare(
    times: np.ndarray, observed: np.ndarray, forecast: np.ndarray, datum: float
) -> _Errors:
    if not len(observed):
        return _Errors()
    issued = ~np.isnan(forecast)
    peak = observed.argmax()
    missing_share = 1 - issued.mean()
    if not issued[peak]:
        return _Errors(missing_share=missing_share, missed=True)
    forecast_peak = np.nanargmax(forecast)
    return _Errors(
        forecast[forecast_peak],
        _percent_error(observed[peak], forecast[forecast_peak], datum),
        (times[forecast_peak] - times[peak]) / np.timedelta64(1, "h"),
        _percent_error(observed[issued].mean(), forecast[issued].mean(), datum),
        missing_share,
        error_at_peak_percent=_percent_error(observed[peak], forecast[peak], datum),
    )


def _percent_error(observed: float, forecast: float, datum: float) -> float:
    return 100 * (forecast - observed) / (observed - datum) if observed > datum else math.nan
