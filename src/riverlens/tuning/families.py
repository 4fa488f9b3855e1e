"""Sort candidate forests into families, each of which one forest can stand for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from riverlens.forest import ForestSettings
from riverlens.forest.grow import is_grown_by_kernel
from riverlens.tuning.pruning import NO_LIMIT, Cut

# Effort is counted in rows times features tried. This much takes a few seconds of one core.
EFFORT_PER_TASK = 6e7
# A family holds a sum for each cut and scored row. A larger one is divided, and grown twice.
SUMS_PER_FAMILY = 4_000_000
CANDIDATE, N_TREES, CUT = range(3)  # a member's position, its size, and its cut's position
_SLOWNESS = {"squared_error": 6, "poisson": 10, "absolute_error": 40}  # of scikit-learn's trees


@dataclass(frozen=True)
class Shape:
    """The size of an exercise. `rows` counts those that have weight."""

    rows: int
    features: int
    scored: int


@dataclass(frozen=True)
class Family:
    """Candidates that one `forest` holds. Each is its first trees, pruned by one of the `cuts`."""

    forest: ForestSettings
    cuts: np.ndarray
    members: np.ndarray  # a row for each candidate

    def effort_per_row(self, n_features: int) -> int:
        """What it takes to put one row through the search for one split."""
        slowness = 1 if is_grown_by_kernel(self.forest) else _SLOWNESS[self.forest.criterion]
        return slowness * (self.forest.features_per_split(n_features) + 4)

    def stretches(self, shape: Shape) -> list[tuple[int, int]]:
        """The first and the end of runs of trees that take seconds each."""
        cutting = len(self.cuts) * (shape.rows + shape.scored) / 20
        per_tree = shape.rows * self.effort_per_row(shape.features) + cutting + 2000
        trees = self.forest.n_estimators
        count = min(int(trees * per_tree / EFFORT_PER_TASK) + 1, trees)
        return list(pairwise(trees * part // count for part in range(count + 1)))


def form_families(candidates: Sequence[ForestSettings], shape: Shape) -> list[Family]:
    """Every candidate is a member of exactly one family."""
    groups: dict[ForestSettings, dict[Cut, list[tuple[int, int]]]] = defaultdict(dict)
    for position, candidate in enumerate(candidates):
        stock, cut = _stock_and_cut(candidate, shape)
        groups[stock].setdefault(cut, []).append((position, candidate.n_estimators))
    return [family for stock, group in groups.items() for family in _families(stock, group, shape)]


def _stock_and_cut(candidate: ForestSettings, shape: Shape) -> tuple[ForestSettings, Cut]:
    """The settings that need a forest of their own, spelt one way, and those that do not."""
    signs = None if candidate.monotonic_cst is None else tuple(candidate.monotonic_cst)
    stock = replace(
        candidate,
        n_estimators=1,
        monotonic_cst=signs,
        # As counts, since 1 and 1.0 are equal in Python and mean different things here.
        max_features=candidate.features_per_split(shape.features),
        max_samples=candidate.draws_per_tree(shape.rows) if candidate.bootstrap else None,
    )
    if not is_grown_by_kernel(candidate):
        return stock, Cut()
    stock = replace(stock, max_depth=None, min_samples_split=2, max_leaf_nodes=None)
    depth = candidate.max_depth or NO_LIMIT
    leaves = candidate.max_leaf_nodes or NO_LIMIT
    return stock, Cut(int(depth), candidate.rows_per_split(shape.rows), int(leaves))


def _families(
    stock: ForestSettings, group: dict[Cut, list[tuple[int, int]]], shape: Shape
) -> Iterator[Family]:
    every_cut = sorted(group)
    most = max(SUMS_PER_FAMILY // max(shape.scored, 1000), 1)
    for first in range(0, len(every_cut), most):
        cuts = every_cut[first : first + most]
        members = np.array([(*pair, n) for n, cut in enumerate(cuts) for pair in group[cut]])
        forest = replace(stock, n_estimators=int(members[:, N_TREES].max()))
        if is_grown_by_kernel(stock):
            forest = _holding(forest, cuts)
        yield Family(forest, np.array(cuts, np.int64), members)


def _holding(forest: ForestSettings, cuts: Sequence[Cut]) -> ForestSettings:
    """The forest, grown no further than its cuts need."""
    depths, rows, leaves = zip(*cuts, strict=True)
    most_leaves = None
    if min(leaves) < NO_LIMIT:
        # Any limit makes it grow best first. But a cut that skips splits goes on to later ones.
        most_leaves = max(leaves) if len({*zip(depths, rows, strict=True)}) == 1 else NO_LIMIT
    return replace(
        forest, max_depth=max(depths), min_samples_split=min(rows), max_leaf_nodes=most_leaves
    )
