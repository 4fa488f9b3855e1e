"""Thin out the quiet rows of a record, which are most of it, without biasing sums over it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

# Even a row where nothing happens keeps this share of an average row's chance.
_QUIET_SHARE = 0.15
_MOST_LEADS_DRAWN = 4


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


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most this many of the rows, spread over all of them and over the hours of the day."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


def spread_over(items: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the items, evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def leads_to_draw(hours: Iterable[float]) -> list[float]:
    """The leads that get figures: the shortest, the longest, and a few between."""
    return spread_over(np.array(sorted(set(hours))), _MOST_LEADS_DRAWN).tolist()


def middles(rows: np.ndarray, count: int) -> np.ndarray:
    """The middle one of each of `count` equal stretches."""
    count = min(count, len(rows))
    return rows[((np.arange(count) + 0.5) * len(rows) / max(count, 1)).astype(int)]


def spaced(leads: tuple[pd.Timedelta, ...], most: int) -> list[pd.Timedelta]:
    """At most so many of the leads, with the first and the last, and closer together at first."""
    if len(leads) <= most:
        return list(leads)
    ordered = sorted(leads)
    places = np.linspace(0, 1, most) ** 2 * (len(leads) - most) + np.arange(most)
    return [ordered[round(place)] for place in places]
