"""Time steps of influence: how far back an LSTM's attributions reach, and how that varies."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.signal import find_peaks

from riverlens.common.tables import Tables
from riverlens.explain.agreement import rank_correlation
from riverlens.models.lstm.explaining.sample import Period, probes_of
from riverlens.study.attributions import densest_method

YEAR_DAYS = 365
SEASON_POINTS = np.arange(3, YEAR_DAYS + 1, 5)
_EDGE_SHARE = 0.1
_NARROWEST_DAYS, _WIDEST_DAYS = 10, 30  # of the seasonal smoothing
_WINDOWS_IN_REACH = 1 / 6  # two months, of a year
_BINS = 12


def steps_of_influence(attributions: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The latest steps that hold `share` of the absolute attribution, and a flag for each count.

    Time is the last axis. A count that reaches the window's earliest tenth is flagged: either the
    window is too short, or its start from a zero state shows. It is then taken again without that
    tenth. Where there is no attribution at all, the count is 0.
    """
    backwards = np.abs(attributions[..., ::-1]).cumsum(axis=-1, dtype=float)
    inner = backwards.shape[-1] - int(_EDGE_SHARE * backwards.shape[-1] + 0.5)
    inner = max(min(inner, backwards.shape[-1] - 1), 1)

    def count(sums: np.ndarray) -> np.ndarray:
        return (sums < share * sums[..., -1:]).sum(axis=-1) + (sums[..., -1] > 0)

    steps = count(backwards)
    at_edge = steps > inner
    return np.where(at_edge, count(backwards[..., :inner]), steps), at_edge


def seasonal_curve(days_of_year: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A Gaussian-weighted mean around the year at `SEASON_POINTS`, the wider the fewer the values.

    It is missing in seasons that no value is near.
    """
    days, which = np.unique(days_of_year, return_inverse=True)
    apart = np.abs(SEASON_POINTS[:, None] - days)
    apart = np.minimum(apart, YEAR_DAYS - apart)
    width = max(_NARROWEST_DAYS, min(4 * YEAR_DAYS / len(values), _WIDEST_DAYS))
    weights = np.exp(-0.5 * (apart / width) ** 2)
    means = weights @ np.bincount(which, values) / (weights @ np.bincount(which))
    return np.where(apart.min(axis=1) <= width, means, np.nan)


def seasonal_table(influence: pd.DataFrame) -> pd.DataFrame:
    """A curve for each method and series."""
    curves = [
        pd.DataFrame({"method": method, "series": series, "day_of_year": SEASON_POINTS})
        .assign(steps=seasonal_curve(rows.time.dt.day_of_year.to_numpy(), rows.steps.to_numpy()))
        .assign(days=len(rows))
        for (method, series), rows in influence.groupby(["method", "series"], sort=False)
    ]
    return pd.concat(curves, ignore_index=True)


def agreement_table(influence: pd.DataFrame) -> pd.DataFrame:
    """The agreement of each pair of methods, on the days that both explain."""
    rows = []
    for series, of_series in influence.groupby("series", sort=False):
        steps = of_series.pivot(index="time", columns="method", values="steps")
        for pair in combinations(of_series.method.unique(), 2):
            first, second = steps[list(pair)].dropna().to_numpy().T
            if len(first):
                scores = rank_correlation(first, second), np.median(np.abs(first - second))
                rows.append((series, *pair, len(first), *scores))
    columns = ["series", "method", "other", "days", "correlation", "steps_apart"]
    return pd.DataFrame(rows, columns=columns)


def year_table(influence: pd.DataFrame, rain: pd.Series) -> pd.DataFrame:
    """The median steps in each whole calendar year, with its rain and the two extreme years marked.

    `rain` has every step of the explained period, by label.
    """
    totals = yearly_rain(rain)
    extreme = pd.Series("", totals.index)
    if totals.nunique() > 1:
        extreme[[totals.idxmax(), totals.idxmin()]] = "wettest", "driest"
    years = influence.assign(year=influence.time.dt.year.astype(int))
    table = years.groupby(["method", "series", "year"], sort=False).steps.agg(["median", "size"])
    table = table.set_axis(["steps", "days"], axis="columns").reset_index()
    return table.join(pd.DataFrame({"rain": totals, "extreme": extreme}), "year", how="inner")


def yearly_rain(rain: pd.Series) -> pd.Series:
    """The totals of the calendar years that have nine tenths of their values, gaps made up for."""
    steps = pd.Timedelta(days=YEAR_DAYS) / rain.index.to_series().diff().min()
    years = rain.groupby(pd.DatetimeIndex(rain.index).year.astype(int))
    return (years.mean() * steps)[years.count() >= 0.9 * steps]


def store_peaks(store: np.ndarray, reach: int) -> np.ndarray:
    """Where a store peaks by a standard deviation or more, at least twice `reach` steps apart."""
    filled = pd.Series(store).interpolate(limit_direction="both").to_numpy()
    peaks, _ = find_peaks(filled, prominence=np.nanstd(store), distance=2 * reach)
    return peaks[~np.isnan(store[peaks])]


def around_peaks(rows: np.ndarray, peaks: np.ndarray, reach: int) -> pd.DataFrame:
    """The `place` among rising `rows` of each that is within `reach` of a `peak`, and `offset`."""
    firsts, stops = np.searchsorted(rows, [peaks - reach, peaks + reach])
    places = np.concatenate([np.arange(0), *map(np.arange, firsts, stops)])
    owners = np.repeat(peaks, stops - firsts)
    return pd.DataFrame({"place": places, "peak": owners, "offset": rows[places] - owners})


def wetness_tables(period: Period, influence: pd.DataFrame, window: int) -> Tables:
    """Steps of influence in wet and dry years, and around the peaks of a probed store."""
    years = year_table(influence, period.rain).sort_values("year", kind="stable")
    dense = influence[influence.method == densest_method(influence.assign(days=1))]
    reach = max(round(window * _WINDOWS_IN_REACH * 2 / _BINS), 1) * _BINS // 2
    near = [
        _near_peaks(period, of_series, store, reach).assign(probe=probe)
        for probe, store in probes_of(period.dataset).items()
        if np.isfinite(store[period.rows]).any()
        for _, of_series in dense.groupby("series", sort=False)
    ]
    tables = {"influence_years": years}
    if any(map(len, near)):
        found = pd.concat(near)
        tables["influence_at_peaks"] = _composite(found, reach)
        tables["influence_falls"] = _falls(period, found, reach)
    return tables


def _near_peaks(
    period: Period, influence: pd.DataFrame, store: np.ndarray, reach: int
) -> pd.DataFrame:
    """Each explained day near a peak, beside what is usual on that day of the year."""
    inside = np.full(len(store), np.nan)
    inside[period.rows] = store[period.rows]
    near = around_peaks(influence.row.to_numpy(), store_peaks(inside, reach), reach)
    days = influence.time.dt.day_of_year.to_numpy()
    curve = seasonal_curve(days, influence.steps.to_numpy())
    known = np.isfinite(curve)
    usual = np.interp(days, SEASON_POINTS[known], curve[known], period=YEAR_DAYS)
    rows = influence.assign(usual_steps=usual, store=store[influence.row]).iloc[near.place]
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
    keys = ["probe", "method", "series", "peak"]
    values = ["steps", "usual_steps"]
    before = near[near.offset < -reach // 2].groupby(keys, sort=False)[values].mean()
    after = near[near.offset.between(0, reach // 3)].groupby(keys, sort=False)[values].mean()
    table = before.add_suffix("_before").join(after.add_suffix("_after"), how="inner").reset_index()
    return table.assign(peak=period.labels[table.peak]).rename(columns={"peak": "peak_time"})
