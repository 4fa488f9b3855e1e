"""How far back each series matters: correlograms, and the lags that they suggest.

Gaps are never filled. Each statistic uses the pairs or runs of values that are known.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, format_duration
from riverlens.errors import InputError, suggest
from riverlens.study.series import RIVER_KINDS

NORMAL_95 = 1.959963984540054
FEWEST_PAIRS = 10
MOST_STEPS = 5000
# Rows times lags. Of a longer record the latest rows are used: 34 years of hourly ones.
MOST_WORK = 50_000_000
# A long record makes even a useless partial autocorrelation significant.
SMALLEST_PARTIAL = 0.02
# A gauge that hardly reaches the threshold still gets the lags near its best one.
NEAR_BEST = 0.8
# Below this share of a series' variance, what varies is rounding error.
ROUNDING = 1e-10


def lag_analysis(
    values: pd.DataFrame,
    target: str,
    kinds: Mapping[str, str],
    step: pd.Timedelta,
    longest: pd.Timedelta | None = None,
    threshold: float = 0.2,
) -> pd.DataFrame:
    """A table of `series`, `method`, `lag_hours`, `value` and `band`, for the series in `kinds`.

    The target and every flow or level get "acf" and "pacf", whose band is the half-width of the
    95 % interval around zero. All but the target get "ccf", the correlation of the target with
    that series a lag earlier, whose band is the threshold. An undefined value is NaN. `longest`
    is a week or 30 steps by default, and never over half the record.
    """
    names = list(dict.fromkeys([target, *kinds]))
    for name in names:
        if name not in values:
            raise InputError(f'There is no series "{name}". {suggest(name, values.columns)}')
    if not 0 < threshold < 1:
        raise InputError(f"The threshold is {threshold}. Give a correlation between 0 and 1.")
    regular, steps = _stretch(values[names], target, step, longest)
    anomalies = {name: _standardise(regular[name]) for name in names}

    curves: dict[tuple[str, str], tuple[np.ndarray, np.ndarray | float]] = {}
    for name, series in anomalies.items():
        if name == target or kinds[name] in RIVER_KINDS:
            curves[name, "acf"] = _autocorrelation(series, steps)
            curves[name, "pacf"] = _partial_autocorrelation(series, steps)
        if name != target:
            curves[name, "ccf"] = _cross_correlation(series, anomalies[target], steps), threshold
    lag_hours = np.arange(steps + 1) * step.total_seconds() / HOUR.total_seconds()
    tables = [
        pd.DataFrame(
            {"series": name, "method": method, "lag_hours": lag_hours, "value": value, "band": band}
        )
        for (name, method), (value, band) in curves.items()
    ]
    return pd.concat(tables, ignore_index=True)


def suggested_lags(table: pd.DataFrame, most: int = 12) -> dict[str, tuple[pd.Timedelta, ...]]:
    """For each series, up to `most` lags back from the issue time, starting with zero.

    A river's own memory is the run of significant partial autocorrelations, and an upstream gauge
    adds its best cross-correlation's lag to that. Other series reach as far as their correlation
    stays above the threshold. A range too long for `most` is thinned towards its far end.
    """
    if most < 1:
        raise InputError(f"most is {most}. Allow at least one lag.")
    suggestions = {}
    for name, rows in table.groupby("series", sort=False):
        curves = dict(list(rows.groupby("method")))
        best, last = _correlated_span(curves["ccf"]) if "ccf" in curves else (0, 0)
        if "pacf" in curves:
            last = best + min(_memory(curves["pacf"]), most) - 1
        lags = np.unique(rows["lag_hours"])
        chosen = lags[_thin(min(last, len(lags) - 1), best, most)]
        suggestions[str(name)] = tuple(pd.to_timedelta(chosen, unit="h").round("s"))
    return suggestions


def pixel_correlations(pixels: pd.DataFrame, target: pd.Series, step: pd.Timedelta) -> pd.DataFrame:
    """Lags in steps by pixels: Pearson's correlation of the target with each, a lag earlier."""
    regular, steps = _stretch(target.to_frame("target"), "target", step)
    later = _standardise(regular.target)
    columns = pixels.reindex(regular.index).items()
    return pd.DataFrame({n: _cross_correlation(_standardise(c), later, steps) for n, c in columns})


def correlated_reach(curves: pd.DataFrame, threshold: float) -> int | None:
    """The last lag, from the peak on, before the pixels' median curve falls under the threshold.

    It is None if that curve never gets there. Pixels that are always dry or missing have no say.
    """
    median = curves.median(axis="columns").fillna(0).to_numpy()
    return _end_of_run(median, threshold) if median.max() >= threshold else None


def covariances(later: np.ndarray, earlier: np.ndarray, most: int) -> np.ndarray:
    """sum(earlier[t - k] later[t]) for k from -most to most."""
    size = 1 << (len(later) + most).bit_length()
    spectrum = np.fft.rfft(later, size) * np.fft.rfft(earlier, size).conj()
    return np.fft.irfft(spectrum, size)[np.arange(-most, most + 1)]


def _stretch(
    values: pd.DataFrame, target: str, step: pd.Timedelta, longest: pd.Timedelta | None = None
) -> tuple[pd.DataFrame, int]:
    """The rows to correlate, with none skipped, and the longest lag in steps."""
    steps = min(max(7 * DAY // step, 30), MOST_STEPS) if longest is None else longest // step
    if not 1 <= steps <= MOST_STEPS:
        raise InputError(
            f'The longest lag spans {steps} steps. Give one from "{format_duration(step)}" '
            f'to "{format_duration(MOST_STEPS * step)}".'
        )
    regular = values.asfreq(step)
    regular = regular.loc[: regular[target].last_valid_index()].iloc[-(MOST_WORK // steps) :]
    return regular, min(steps, len(regular) // 2)


def _standardise(series: pd.Series) -> np.ndarray:
    """Anomalies of variance one. A series that is too short or constant becomes all missing."""
    known = series.astype(float).where(np.isfinite(series))
    if known.count() < FEWEST_PAIRS or known.min() == known.max():
        return np.full(len(series), np.nan)
    return ((known - known.mean()) / known.std(ddof=0)).to_numpy(float)


def _autocorrelation(series: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """r[k], and Bartlett's band: 1.96 sqrt((1 + 2 (r[1]^2 + ... + r[k-1]^2)) / n)."""
    known = ~np.isnan(series)
    if not known.any():
        return np.full(steps + 1, np.nan), np.full(steps + 1, np.nan)
    pairs = _count_pairs(known, known, steps)
    # Dividing by each lag's own count of pairs keeps gaps from shrinking the correlation.
    present = np.nan_to_num(series)
    value = (_lagged_sums(present, present, steps) / pairs).clip(-1, 1)
    earlier = np.nancumsum(np.concatenate([[0, 0], value[1:-1] ** 2]))
    return value, NORMAL_95 * np.sqrt((1 + 2 * earlier) / known.sum())


def _partial_autocorrelation(series: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Burg's estimate, 2 sum(f b) / sum(f^2 + b^2), and the band 1.96 / sqrt(n).

    f and b are the errors of predicting forwards and backwards from the values between them, over
    the n runs without a gap. statsmodels has this estimate only for a series that has no gaps.
    """
    value, band = np.full((2, steps + 1), np.nan)
    forward = backward = series
    for lag in range(steps + 1):
        known = ~np.isnan(forward + backward)
        ahead, behind = forward[known], backward[known]
        energy = ahead @ ahead + behind @ behind
        if len(ahead) < FEWEST_PAIRS or energy < ROUNDING * len(ahead):
            break
        value[lag] = 2 * (ahead @ behind) / energy
        band[lag] = NORMAL_95 / np.sqrt(len(ahead))
        weight = value[lag] if lag else 0.0
        forward, backward = (forward - weight * backward)[1:], (backward - weight * forward)[:-1]
    return value, band


def _cross_correlation(earlier: np.ndarray, later: np.ndarray, steps: int) -> np.ndarray:
    """Pearson's correlation at each lag, over the pairs that are known at that lag."""
    if np.isnan(earlier).all() or np.isnan(later).all():
        return np.full(steps + 1, np.nan)
    has_x, has_y = ~np.isnan(earlier), ~np.isnan(later)
    x, y = np.nan_to_num(earlier), np.nan_to_num(later)
    pairs = _count_pairs(has_x, has_y, steps)
    products = (x, has_y), (has_x, y), (x**2, has_y), (has_x, y**2), (x, y)
    mean_x, mean_y, mean_xx, mean_yy, mean_xy = (_lagged_sums(*p, steps) / pairs for p in products)
    variances = np.array([mean_xx - mean_x**2, mean_yy - mean_y**2])
    variances[variances < ROUNDING] = np.nan
    return ((mean_xy - mean_x * mean_y) / np.sqrt(variances.prod(axis=0))).clip(-1, 1)


def _count_pairs(earlier_known: np.ndarray, later_known: np.ndarray, steps: int) -> np.ndarray:
    """The known pairs at each lag, or NaN where they are too few to correlate."""
    pairs = _lagged_sums(earlier_known, later_known, steps).round()
    return np.where(pairs >= FEWEST_PAIRS, pairs, np.nan)


def _lagged_sums(earlier: np.ndarray, later: np.ndarray, steps: int) -> np.ndarray:
    """sum(earlier[t - k] later[t]) for k from 0 to `steps`."""
    return covariances(later, earlier, steps)[steps:]


def _memory(pacf: pd.DataFrame) -> int:
    """How many past values matter. One weak lag may be a change of sign; two end the run."""
    matters = (pacf["value"].abs() > pacf["band"].clip(lower=SMALLEST_PARTIAL)).to_numpy()
    weak = np.append(~matters[1:], [True, True])
    return max(int(np.argmax(weak[:-1] & weak[1:])), 1)


def _correlated_span(ccf: pd.DataFrame) -> tuple[int, int]:
    """The steps to the strongest correlation, and to the end of the strong run that it is in."""
    strength = ccf["value"].abs().fillna(0).to_numpy()
    threshold = ccf["band"].iloc[0]
    best = int(strength.argmax())
    if strength[best] < threshold / 2:
        return 0, 0
    return best, _end_of_run(strength, min(threshold, NEAR_BEST * strength[best]))


def _end_of_run(curve: np.ndarray, least: float) -> int:
    """The last step of the run from a curve's peak that stays at `least` or above."""
    best = int(curve.argmax())
    return best + int(np.append(curve[best:] >= least, False).argmin()) - 1


def _thin(last: int, best: int, most: int) -> np.ndarray:
    """Up to `most` steps from 0 to `last`, closer together near 0, and including `best`."""
    if last < most:
        return np.arange(last + 1)
    steps = np.arange(most) + ((last - most + 1) * np.linspace(0, 1, most) ** 2).round().astype(int)
    if best and most > 1:
        steps[1 + np.abs(steps[1:] - best).argmin()] = best
    return steps
