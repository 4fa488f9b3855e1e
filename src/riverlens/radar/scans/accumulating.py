"""Rates of rain to one frame, within each radar and then across them."""

from collections.abc import Iterable

import numpy as np

from riverlens.radar.scans.reading import Radar
from riverlens.radar.scans.schedule import Turn, is_enough


def mean_rate(
    rates: Iterable[tuple[Turn, np.ndarray]],
    weights: dict[Radar, np.ndarray],
    min_coverage: float,
) -> tuple[np.ndarray, float]:
    """An interval's mean rate in mm/h, and the share of it that the best radar's scans cover.

    A radar counts only in the cells that it measured for long enough, and its mean there stands
    for the scans that it lacks.
    """
    totals: dict[Radar, np.ndarray] = {}
    seen: dict[Radar, np.ndarray] = {}
    for turn, rate in rates:
        is_measured = ~np.isnan(rate)
        share = np.float32(turn.share)
        totals[turn.radar] = totals.get(turn.radar, 0) + share * np.where(is_measured, rate, 0)
        seen[turn.radar] = seen.get(turn.radar, 0) + share * is_measured
    total, weight = np.zeros((2, *next(iter(weights.values())).shape))
    for radar, shares in seen.items():
        counts = is_enough(shares, min_coverage)
        own = weights[radar][counts]
        total[counts] += own * (totals[radar][counts].astype(float) / shares[counts])
        weight[counts] += own
    mean = np.divide(total, weight, out=np.full(total.shape, np.nan), where=weight > 0)
    return mean, min(max(float(shares.max()) for shares in seen.values()), 1.0)
