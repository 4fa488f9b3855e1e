"""Steps of influence in wet and dry years, and around the peaks of a probed store."""

import numpy as np
import pandas as pd

from riverlens.explain.influence import (
    SEASON_POINTS,
    YEAR_DAYS,
    around_peaks,
    densest_method,
    seasonal_curve,
    store_peaks,
    year_table,
)
from riverlens.tables import Tables
from riverlens.workflow.networks.explaining.period import Period, probes_of

_WINDOWS_IN_REACH = 1 / 6  # two months, of a year
_BINS = 12


def wetness_tables(period: Period, influence: pd.DataFrame, window: int) -> Tables:
    """`influence` has the `row` of each time too."""
    years = year_table(influence, period.rain).sort_values("year", kind="stable")
    dense = influence[influence.method == densest_method(influence.assign(days=1))]
    reach = max(round(window * _WINDOWS_IN_REACH * 2 / _BINS), 1) * _BINS // 2
    near = [
        _near_peaks(period, own, store, reach).assign(probe=probe)
        for probe, store in probes_of(period.problem).items()
        if np.isfinite(store[period.rows]).any()
        for _, own in dense.groupby("series", sort=False)
    ]
    tables = {"influence_years": years}
    if near and len(found := pd.concat(near)):
        tables |= {"influence_at_peaks": _composite(found, reach)}
        tables |= {"influence_falls": _falls(period, found, reach)}
    return tables


def _near_peaks(period: Period, own: pd.DataFrame, store: np.ndarray, reach: int) -> pd.DataFrame:
    """Each explained day near a peak, beside what is usual on that day of the year."""
    inside = np.full(len(store), np.nan)
    inside[period.rows] = store[period.rows]
    near = around_peaks(own.row.to_numpy(), store_peaks(inside, reach), reach)
    days = own.time.dt.day_of_year.to_numpy()
    curve = seasonal_curve(days, own.steps.to_numpy())
    known = np.isfinite(curve)
    usual = np.interp(days, SEASON_POINTS[known], curve[known], period=YEAR_DAYS)
    rows = own.assign(usual_steps=usual, store=store[own.row]).iloc[near.place]
    return rows.assign(peak=near.peak.to_numpy(), offset=near.offset.to_numpy())


def _composite(near: pd.DataFrame, reach: int) -> pd.DataFrame:
    """Means over all peaks, by the steps from the peak to the middle of each bin."""
    width = 2 * reach // _BINS
    binned = near.assign(offset_steps=near.offset // width * width + width // 2)
    table = binned.groupby(["probe", "method", "series", "offset_steps"]).agg(
        steps=("steps", "mean"),
        low=("steps", lambda steps: steps.quantile(0.25)),
        high=("steps", lambda steps: steps.quantile(0.75)),
        usual_steps=("usual_steps", "mean"),
        store=("store", "mean"),
        days=("steps", "size"),
    )
    return table.reset_index()


def _falls(period: Period, near: pd.DataFrame, reach: int) -> pd.DataFrame:
    """For each peak: the earlier half of the reach before it, and a third of the reach after."""
    keys, values = ["probe", "method", "series", "peak"], ["steps", "usual_steps"]
    before = near[near.offset < -reach // 2].groupby(keys, sort=False)[values].mean()
    after = near[near.offset.between(0, reach // 3)].groupby(keys, sort=False)[values].mean()
    table = before.add_suffix("_before").join(after.add_suffix("_after"), how="inner").reset_index()
    return table.assign(peak=period.labels[table.peak]).rename(columns={"peak": "peak_time"})
