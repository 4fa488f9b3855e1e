"""The grid search and backward elimination beside scikit-learn, on the Loddon's hourly record."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score

from benchmarks.speed import SCIKIT_LEARN, river_table
from benchmarks.timing import Comparison
from riverlens.numerics.threads import thread_count
from riverlens.study.selection import SelectionSettings
from riverlens.tuning import backward_elimination, grid_search
from riverlens.tuning.elimination import set_sizes
from riverlens.tuning.grids import PAPER_RANGES

FOLDS = 3
GRID = {
    "n_estimators": PAPER_RANGES["n_estimators"],
    "max_depth": PAPER_RANGES["max_depth"],
    "max_features": range(6, 49, 6),
}
GRID_ROWS = 600
ELIMINATION_FOREST = {"n_estimators": 20, "max_features": 1 / 3, "min_samples_split": 6}


def _timed(work: Callable[[], object]) -> tuple[float, object]:
    """For work that is too long to do twice. The caller warms it up on something smaller."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def _grid_search_cv_seconds(forest: RandomForestRegressor, X: np.ndarray, y: np.ndarray) -> float:
    """One random combination for each `max_features`, scaled by trees to all that share it.

    The fits' own times are divided among the cores, as if the peer lost nothing to its workers.
    """
    random = np.random.default_rng(0)
    sample = [
        {name: [int(random.choice(values))] for name, values in GRID.items()}
        | {"max_features": [count]}
        for count in GRID["max_features"]
    ]
    search = GridSearchCV(forest, sample, cv=FOLDS, refit=False, n_jobs=thread_count())
    results = search.fit(X, y).cv_results_
    taken = FOLDS * (results["mean_fit_time"] + results["mean_score_time"])
    per_tree = taken / [each["n_estimators"] for each in results["params"]]
    return per_tree.sum() * sum(GRID["n_estimators"]) * len(GRID["max_depth"]) / thread_count()


def grid() -> list[Comparison]:
    """The whole grid of the Tomebamba study."""
    X, y = river_table(GRID_ROWS, 48)
    forest = RandomForestRegressor(random_state=0)
    grid_search(forest, X, y, {"n_estimators": [2]})
    ours, table = _timed(partial(grid_search, forest, X, y, GRID, FOLDS))
    sample = len(GRID["max_features"])
    work = f"Grid of {len(table):,}, {FOLDS} folds, {len(X)} x 48 (peer scaled from {sample})"
    peer = _grid_search_cv_seconds(forest, X, y)
    return [Comparison(work, f"GridSearchCV, {SCIKIT_LEARN}", peer, ours, required=100)]


def _fold_error(forest: RandomForestRegressor, X: np.ndarray, y: np.ndarray) -> float:
    return -cross_val_score(forest, X, y, cv=FOLDS, scoring="neg_root_mean_squared_error").mean()


def _scikit_learn_elimination(forest: RandomForestRegressor, X: np.ndarray, y: np.ndarray) -> float:
    """The same steps, with one shuffle of each feature. Gives the least error."""
    order, errors = np.arange(X.shape[1]), []
    for size in set_sizes(X.shape[1], SelectionSettings()):
        order = order[:size]
        errors.append(_fold_error(forest, X[:, order], y))
        if size > 1:
            forest.fit(X[:, order], y)
            # Threads for each of so many small predictions would cost more than they gain.
            n_jobs, forest.n_jobs = forest.n_jobs, 1
            rises = permutation_importance(
                forest, X[:, order], y, n_repeats=1, n_jobs=n_jobs, random_state=0
            )
            order, forest.n_jobs = order[np.argsort(-rises.importances_mean)], n_jobs
    return min(errors)


def elimination() -> list[Comparison]:
    """From the Ter study's number of candidates down to one."""
    X, y = river_table(3000, 458)
    forest = RandomForestRegressor(**ELIMINATION_FOREST, random_state=0, n_jobs=thread_count())
    backward_elimination(forest, X[:100, :3], y[:100])
    _scikit_learn_elimination(forest, X[:100, :2], y[:100])
    ours, found = _timed(partial(backward_elimination, forest, X, y, FOLDS))
    peer, peer_error = _timed(partial(_scikit_learn_elimination, forest, X, y))
    errors = f"least RMSE {found.curve.rmse.min():.2f}, the peer's {peer_error:.2f}"
    work = f"Elimination from 458 features on 3,000 rows, {forest.n_estimators} trees ({errors})"
    return [Comparison(work, SCIKIT_LEARN, peer, ours, required=10)]


CASES: dict[str, Callable[[], list[Comparison]]] = {"grid": grid, "elimination": elimination}
