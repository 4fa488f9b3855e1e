"""Backward elimination: drop the least important features, and judge each set on the folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.forest import ForestSettings, Trees, grow_forest
from riverlens.scores import rmse
from riverlens.study.selection import SelectionSettings
from riverlens.tasks import TaskMap
from riverlens.tuning.exercises import Division, Exercise, Subject

MOST_STEPS = 2000
# More trees hardly change which features come last, or where the curve is lowest.
USUAL_TREES = 50


@dataclass(frozen=True)
class Elimination:
    """`order` has the columns, the last to go first, so the set of n features is `order[:n]`.

    `importance` is each one's, when it was last measured. `errors` is `sizes` by folds.
    """

    order: np.ndarray
    importance: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray
    tolerance: float

    @property
    def size(self) -> int:
        """The fewest features whose mean RMSE is within the tolerance of the least."""
        mean = self.errors.mean(axis=1)
        return int(self.sizes[mean <= mean.min() * (1 + self.tolerance)].min())

    @property
    def columns(self) -> tuple[int, ...]:
        """The chosen features, in their first order."""
        return _first(self.order, self.size)

    @property
    def curve(self) -> pd.DataFrame:
        """`n_features`, the folds' mean `rmse`, whether it is `chosen`, and each fold's own."""
        folds = {f"fold_{number}": errors for number, errors in enumerate(self.errors.T, 1)}
        whole = {"rmse": self.errors.mean(axis=1), "chosen": self.sizes == self.size}
        return pd.DataFrame({"n_features": self.sizes} | whole | folds)


@dataclass(frozen=True)
class _Shared:
    subjects: tuple[Subject, ...]
    n_estimators: int | None
    n_jobs: int | None

    def forest(self, subject: Subject) -> ForestSettings:
        trees = self.n_estimators or min(subject.forest.n_estimators, USUAL_TREES)
        return replace(subject.forest, n_estimators=trees)

    def grow(self, exercise: Exercise, forest: ForestSettings, seed: int) -> Trees:
        X, y, weights = exercise.X, exercise.y, exercise.weights
        return grow_forest(X, y, forest, weights=weights, seed=seed, n_jobs=self.n_jobs)


def set_sizes(n_features: int, settings: SelectionSettings) -> list[int]:
    """How many features each step has."""
    sizes, drop = [n_features], settings.drop
    while sizes[-1] > settings.min_features:
        count = drop if isinstance(drop, int) else max(round(drop * sizes[-1]), 1)
        sizes.append(max(sizes[-1] - count, settings.min_features))
    if len(sizes) > MOST_STEPS:
        raise InputError(
            f"drop = {drop} takes {len(sizes):,} steps through {n_features:,} features, and the "
            f"limit is {MOST_STEPS:,}. Drop more at a time, such as the share drop = 0.3."
        )
    return sizes


def eliminate(
    subjects: Sequence[Subject],
    settings: SelectionSettings,
    tasks: TaskMap,
    n_jobs: int | None = None,
) -> list[Elimination]:
    """An elimination for each subject. They have equally many columns, and go step by step."""
    shared = _Shared(tuple(subjects), settings.n_estimators, n_jobs)
    orders = np.array([subject.columns for subject in subjects])
    importances = np.zeros(orders.shape)
    sizes = set_sizes(orders.shape[1], settings)

    ranked = sizes[:1] if settings.rank == "once" else sizes[:-1] or sizes
    for step, size in enumerate(ranked, 1):
        sets = [(which, _first(order, size)) for which, order in enumerate(orders)]
        label = f"Ranking {size:,} features, step {step} of {len(ranked)}"
        for which, importance in enumerate(tasks(_importance, shared, sets, label)):
            places = np.argsort(-importance, kind="stable")
            orders[which, :size] = np.array(sets[which][1])[places]
            importances[which, :size] = importance[places]

    trials = [
        (which, _first(orders[which], size), fold)
        for which, subject in enumerate(subjects)
        for size in sizes
        for fold in range(len(subject.folds))
    ]
    errors = np.reshape(
        tasks(_fold_error, shared, trials, "Judging sets of features"),
        (len(subjects), len(sizes), -1),
    )
    return [
        Elimination(order, importance, np.array(sizes), error, settings.tolerance)
        for order, importance, error in zip(orders, importances, errors, strict=True)
    ]


def _first(order: np.ndarray, size: int) -> tuple[int, ...]:
    return tuple(sorted(order[:size].tolist()))


def _importance(shared: _Shared, job: tuple[int, tuple[int, ...]]) -> np.ndarray:
    """The rise in squared error from shuffling each feature, in the trees and in the ridge."""
    from riverlens.explain.permutation import permutation_importance

    subject = shared.subjects[job[0]]
    exercise = subject.exercise(job[1], Division(subject.training, subject.training[:0]))
    forest = replace(shared.forest(subject), bootstrap=True)  # or no row would be out of bag
    in_trees = permutation_importance(
        shared.grow(exercise, forest, subject.seed),
        exercise.X,
        exercise.y,
        settings=forest,
        weights=exercise.weights,
        seed=subject.seed,
        n_jobs=shared.n_jobs,
    )
    if exercise.rest is None:
        return in_trees
    blend = exercise.rest[0]
    # Shuffling an input of variance 1 changes a linear term by twice its squared coefficient.
    in_ridge = 2 * blend.coefficients**2
    ridge_weight, forest_weight = blend.weights(np.zeros(1), np.zeros(1))
    return ridge_weight**2 * in_ridge + forest_weight**2 * in_trees


def _fold_error(shared: _Shared, job: tuple[int, tuple[int, ...], int]) -> float:
    which, columns, fold = job
    subject = shared.subjects[which]
    exercise = subject.exercise(columns, subject.folds[fold])
    trees = shared.grow(exercise, shared.forest(subject), subject.seed)
    forecast = exercise.forecast(trees.predict(exercise.judged_X, shared.n_jobs))
    return rmse(exercise.observed, forecast, exercise.persistence)
