"""Find a node's best split.

With residuals taken from the node's mean, a split whose left side holds weight L and weighted
residual S, of a total weight W, removes S^2 / (L (W - L)) of the node's variance: its score.

A split replaces the best so far only if it is better by more than rounding could make it. So
among equals the first one drawn wins, whatever the units of the target.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from riverlens.forest.bins import (
    COUNT,
    RESIDUAL,
    WEIGHT,
    Histogram,
    assign_slots,
    clear_bin,
    fill_bins,
    list_ranks,
    rank_range,
    ranks_around,
)
from riverlens.forest.compiled import inlined
from riverlens.forest.draws import draw_below
from riverlens.forest.lanes import prefetch
from riverlens.forest.ranks import Ranked, missing_rank
from riverlens.forest.screening import Screen, bound_scores, is_worth_screening

_ROUNDING = 1e-9  # of a score, relative
_LEAST_SIDE = 1e-13  # a side with less of the node's weight is lost in the rounding of the other
_FEW_ROWS = 10  # among so few, some feature often makes the best split that any could
_MANY_ROWS = 2048  # the processor foresees by itself the reading of so many
_CACHE_LINE = 64  # bytes


class TreeLimits(NamedTuple):
    """The settings for one tree, as counts and in the units of its data."""

    features_per_split: int
    rows_per_split: int
    rows_per_leaf: int
    max_depth: int
    max_nodes: int
    best_first: bool
    weight_per_leaf: float
    least_gain: float
    noise: float  # targets that differ by less are the same
    first_rising: int  # this feature and the later ones must never lower the prediction
    turning_rows: int  # nodes of at most so many rows split on those, and others never do


@inlined
def _scan(
    bins: Histogram, n_bins: int, missing_left: bool, node: Any, limits: TreeLimits, bar: float
) -> tuple[int, float, float]:
    """The last bin on the left of the best cut above `bar` or else -1, its score, and the new bar.

    Missing values are in the last bin. The scan that leaves it on the right clears the others.
    """
    sums = bins.sums
    last = n_bins - 1
    total = node.cover
    weight = residual = count = score = 0.0
    if missing_left:
        weight = sums[last, WEIGHT]
        residual = sums[last, RESIDUAL]
        count = sums[last, COUNT]
    least_weight = max(limits.weight_per_leaf, _LEAST_SIDE * total)
    best = -1
    for slot in range(last - missing_left):
        weight += sums[slot, WEIGHT]
        residual += sums[slot, RESIDUAL]
        count += sums[slot, COUNT]
        if not missing_left:
            clear_bin(bins, slot)
        balance = weight * (total - weight)
        if (
            residual * residual > bar * balance  # seldom true, and needs no division
            and min(count, node.n_rows - count) >= limits.rows_per_leaf
            and min(weight, total - weight) >= least_weight
            and (residual < 0 or node.n_rows > limits.turning_rows)
        ):
            best = slot
            score = residual * residual / balance
            bar = (math.sqrt(score) * (1 + _ROUNDING) + limits.noise) ** 2
    return best, score, bar


@inlined
def _try_feature(
    table: Ranked,
    feature: int,
    rows: np.ndarray,
    node: Any,
    limits: TreeLimits,
    bins: Histogram,
    bar: float,
) -> tuple[bool, float]:
    """Note in `node` any split that passes `bar`. Return if the feature varies, and the new bar."""
    n, has_common = list_ranks(table.ranks[feature], table.common[feature], rows, bins)
    low, high = rank_range(bins, n)
    if low == high:
        return False, bar
    n_bins = assign_slots(bins, n, low, high)
    fill_bins(bins, n, has_common, len(rows))
    has_missing = high == missing_rank(table, feature)
    for side in range(has_missing, -1, -1):  # missing values on the left, then on the right
        slot, score, bar = _scan(bins, n_bins, side == 1, node, limits, bar)
        if slot >= 0:
            node.feature = feature
            node.gain = score * node.cover
            node.below, node.above = ranks_around(bins, n, slot)
            node.saw_missing = has_missing
            node.missing_left = side == 1
    clear_bin(bins, n_bins - 1)
    return True, bar


@inlined
def _best_possible(y: np.ndarray, rows: np.ndarray, node: Any, bins: Histogram) -> float:
    """The score that no feature can beat: that of a cut on the target itself."""
    best = 0.0
    for cut in rows:
        weight = residual = 0.0
        for i in range(len(rows)):
            is_below = y[rows[i]] < y[cut]
            weight += bins.row_sums[i, WEIGHT] * is_below
            residual += bins.row_sums[i, RESIDUAL] * is_below
        if weight > 0:
            best = max(best, residual * residual / (weight * abs(node.cover - weight)))
    return best


@inlined
def _prefetch_column(table: Ranked, feature: int, rows: np.ndarray) -> None:
    """Few tables fit the cache, so the next feature is fetched while this one is tried."""
    start = np.int64(feature) * table.ranks.shape[1]
    first = rows[0]
    last = rows[len(rows) - 1]
    line = _CACHE_LINE // table.ranks.itemsize
    if line * len(rows) < last - first:
        for row in rows:
            prefetch(table.ranks, start + np.int64(row))
    else:
        for place in range(start + np.int64(first), start + np.int64(last) + line, line):
            prefetch(table.ranks, place)


@inlined
def find_split(
    table: Ranked,
    y: np.ndarray,
    rows: np.ndarray,
    node: Any,
    limits: TreeLimits,
    bins: Histogram,
    deck: np.ndarray,
    screen: Screen | None,
) -> None:
    """Note in `node` the best split on features drawn for it, if there is any.

    As in scikit-learn, drawing goes on while every feature so far is constant. `deck[0]` holds
    the features in order, and is put back, so that a node's draw depends on its key alone.
    """
    low, high = 0, limits.first_rising
    if node.n_rows <= limits.turning_rows:
        low, high = high, deck.shape[1]
    order = deck[0, low:high]
    picks = deck[1]
    wanted = max(limits.features_per_split * (high - low) // deck.shape[1], 1)
    ceiling = _best_possible(y, rows, node, bins) if len(rows) <= _FEW_ROWS else np.inf
    bar = -1.0
    drawn = 0
    any_varies = False
    to_score = 0.0
    if screen is not None and is_worth_screening(screen, len(rows), limits.features_per_split):
        to_score = bound_scores(screen, rows, bins.row_sums, limits.rows_per_leaf)
    while drawn < len(order) and (drawn < wanted or not any_varies):
        # A key's first two numbers are the keys of the node's children.
        pick = drawn + draw_below(node.key, 2 + drawn, len(order) - drawn)
        feature = order[pick]
        order[pick], picks[drawn] = order[drawn], pick
        drawn += 1
        if screen is not None and to_score and screen.bounds[feature] * to_score < bar:
            continue
        if not to_score and drawn < wanted and _FEW_ROWS < len(rows) < _MANY_ROWS:
            following = order[drawn + draw_below(node.key, 2 + drawn, len(order) - drawn)]
            _prefetch_column(table, following, rows)
        varies, bar = _try_feature(table, feature, rows, node, limits, bins, bar)
        any_varies |= varies
        if bar > ceiling:
            break
    for k in range(drawn):
        order[picks[k]] = low + picks[k]
