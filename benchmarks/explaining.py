"""Permutation importance and partial dependence beside scikit-learn, on the very same forest."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from sklearn import inspection
from sklearn.ensemble import RandomForestRegressor

from benchmarks.speed import SCIKIT_LEARN, TER_FOREST, river_table
from benchmarks.timing import Comparison, seconds
from riverlens.explain import partial_dependence, permutation_importance
from riverlens.numerics.threads import thread_count

POINTS = 20
PEER_FEATURES = 2  # that scikit-learn sweeps; its time is proportional to their number


@cache
def _case() -> tuple[np.ndarray, np.ndarray, RandomForestRegressor]:
    X, y = river_table(3072, 35)
    forest = RandomForestRegressor(**TER_FOREST, random_state=0, n_jobs=thread_count())
    return X, y, forest.fit(X, y)


def permutation() -> list[Comparison]:
    """One shuffle of every feature. Our times include reading scikit-learn's trees."""
    X, y, forest = _case()
    peer = seconds(partial(inspection.permutation_importance, forest, X, y, n_repeats=1), repeats=1)
    comparisons = []
    for what, out_of_bag in (("of the whole forest", False), ("out of bag", True)):
        ours = partial(permutation_importance, forest, X, y, out_of_bag=out_of_bag)
        work = f"Permutation importance {what}, {len(X):,} x {X.shape[1]}"
        comparisons.append(Comparison(work, SCIKIT_LEARN, peer, seconds(ours, 1), required=10))
    return comparisons


def dependence() -> list[Comparison]:
    """Every feature on an even grid. The peer's curves must equal ours."""
    X, _, forest = _case()
    curves = partial_dependence(forest, X, points=POINTS)

    def brute_force() -> None:
        for feature, curve in list(curves.groupby("feature"))[:PEER_FEATURES]:
            grid = {feature: curve.value.to_numpy()}
            theirs = inspection.partial_dependence(
                forest, X, [feature], method="brute", custom_values=grid
            )
            np.testing.assert_allclose(curve.effect, theirs["average"][0], rtol=1e-9)

    peer = seconds(brute_force, repeats=1) * X.shape[1] / PEER_FEATURES
    ours = seconds(partial(partial_dependence, forest, X, points=POINTS), repeats=1)
    work = (
        f"Partial dependence, {X.shape[1]} features, {POINTS} points "
        f"(peer scaled from {PEER_FEATURES} features)"
    )
    return [Comparison(work, SCIKIT_LEARN, peer, ours, required=30)]


CASES: dict[str, Callable[[], list[Comparison]]] = {
    "permutation": permutation,
    "partial-dependence": dependence,
}
