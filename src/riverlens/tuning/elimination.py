"""Backward elimination: drop the least important features, and score each set on the folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from riverlens.common.tasks import TaskMap
from riverlens.errors import InputError
from riverlens.explain.explainer import Combiner
from riverlens.forest import grow_forest
from riverlens.scores import rmse
from riverlens.study.selection import SelectionSettings
from riverlens.tuning.cv_tasks import Searchable, Split

MOST_STEPS = 2000
# More trees hardly change which features come last, or where the curve is lowest.
USUAL_TREES = 50


@dataclass(frozen=True)
class Elimination:
    """The result of backward elimination.

    `order` has the columns, the last to go first, so the set of n features is `order[:n]`.
    `importance` is each one's, when it was last measured. `errors` is `sizes` by folds.
    """

    order: np.ndarray
    importance: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray
    tolerance: float
    cautious: bool

    def __repr__(self) -> str:
        return f"<Elimination: keeps {self.size} of {len(self.order)} features, {self.columns}>"

    @property
    def passed_over(self) -> np.ndarray:
        """The sizes that caution rules out: on the last fold they lose to all the features."""
        last = self.errors[:, -1]
        return self.cautious & (last > last[0] * (1 + self.tolerance))

    @property
    def size(self) -> int:
        """The fewest features whose mean RMSE is within the tolerance of the least."""
        mean = np.where(self.passed_over, np.inf, self.errors.mean(axis=1))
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
class _Subjects:
    subjects: tuple[Searchable, ...]
    n_estimators: int | None
    n_jobs: int | None


@dataclass(frozen=True)
class _Fit:
    subject: int
    columns: tuple[int, ...]
    fold: int | None  # None: all training rows, and none to score
    ranks: bool  # whether importance is wanted


def set_sizes(n_features: int, settings: SelectionSettings) -> list[int]:
    """How many features each step has."""
    sizes = [n_features]
    drop = settings.drop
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
    subjects: Sequence[Searchable],
    settings: SelectionSettings,
    tasks: TaskMap,
    n_jobs: int | None = None,
) -> list[Elimination]:
    """An elimination for each subject. They have equally many columns and folds."""
    shared = _Subjects(tuple(subjects), settings.n_estimators, n_jobs)
    orders = np.array([subject.columns for subject in subjects])
    importances = np.zeros(orders.shape)
    sizes = set_sizes(orders.shape[1], settings)
    folds = range(len(subjects[0].folds))

    def fit(some: Sequence[int], on: Sequence[int | None], ranks: bool, label: str) -> np.ndarray:
        """Errors as subjects by sizes by folds. With `ranks`, the one size is put in order."""
        sets = [(which, _first(order, n)) for which, order in enumerate(orders) for n in some]
        fits = [_Fit(which, columns, fold, ranks) for which, columns in sets for fold in on]
        errors, rises = zip(*tasks(_fit, shared, fits, label), strict=True)
        if ranks:
            means = np.reshape(rises, (len(sets), len(on), -1)).mean(axis=1)
            for (which, columns), mean in zip(sets, means, strict=True):
                places = np.argsort(-mean, kind="stable")
                orders[which, : len(places)] = np.array(columns)[places]
                importances[which, : len(places)] = mean[places]
        return np.reshape(errors, (len(subjects), len(some), len(on)))

    if settings.rank == "once":
        fit(sizes[:1], [None], True, "Ranking features")
        errors = fit(sizes, folds, False, "Selecting features")
    else:  # the forests that score a set also rank it, which spares a fit at each step
        steps = [
            fit([size], folds, True, f"Selecting among {size:,} features, step {n} of {len(sizes)}")
            for n, size in enumerate(sizes, 1)
        ]
        errors = np.concatenate(steps, axis=1)
    return [
        Elimination(
            order, importance, np.array(sizes), error, settings.tolerance, settings.cautious
        )
        for order, importance, error in zip(orders, importances, errors, strict=True)
    ]


def _first(order: np.ndarray, size: int) -> tuple[int, ...]:
    return tuple(sorted(order[:size].tolist()))


def _fit(shared: _Subjects, job: _Fit) -> tuple[float, np.ndarray]:
    """The RMSE on the scored rows, and the rise in squared error from shuffling each feature."""
    from riverlens.explain.permutation import permutation_importance

    subject = shared.subjects[job.subject]
    everything = Split(subject.training, subject.training[:0])
    cv_task = subject.cv_task(
        job.columns, everything if job.fold is None else subject.folds[job.fold]
    )
    count = shared.n_estimators or min(subject.forest.n_estimators, USUAL_TREES)
    # Without a bootstrap, no row would be out of bag to measure importance on.
    forest = replace(subject.forest, n_estimators=count, bootstrap=True)
    options: dict[str, Any] = {
        "weights": cv_task.weights,
        "seed": subject.seed,
        "n_jobs": shared.n_jobs,
    }
    trees = grow_forest(cv_task.X, cv_task.y, forest, **options)
    forecast = cv_task.forecast(trees.predict(cv_task.scored_X, shared.n_jobs))
    error = rmse(cv_task.observed, forecast, cv_task.persistence)
    if not job.ranks:
        return error, np.empty(0)
    in_trees = permutation_importance(trees, cv_task.X, cv_task.y, settings=forest, **options)
    return error, in_trees if cv_task.rest is None else _with_ridge(in_trees, cv_task.rest[0])


def _with_ridge(in_trees: np.ndarray, linear: Combiner) -> np.ndarray:
    """Importance in a hybrid. Shuffling adds twice the squared coefficient to a ridge's error."""
    ridge_weight, forest_weight = linear.weights(np.zeros(1), np.zeros(1))
    return ridge_weight**2 * 2 * linear.coefficients**2 + forest_weight**2 * in_trees
