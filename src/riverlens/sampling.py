"""Thin out the quiet rows of a record, which are most of it, without biasing sums over it."""

import numpy as np

# Even a row where nothing happens keeps this share of an average row's chance.
_QUIET_SHARE = 0.15


def sample_by_activity(activity: np.ndarray, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """About `size` rows, drawn by their activity, and how many rows each one stands for."""
    if len(activity) <= size:
        return np.arange(len(activity)), np.ones(len(activity))
    appeal = activity + _QUIET_SHARE * activity.mean() if activity.any() else np.ones(len(activity))
    factor = size / appeal.sum()
    # Chances stop at 1, so reaching the size takes a few rounds.
    for _ in range(8):
        chance = np.minimum(factor * appeal, 1)
        factor *= size / chance.sum()
    rows = np.flatnonzero(np.random.default_rng(seed).random(len(activity)) < chance)
    return rows, 1 / chance[rows]
