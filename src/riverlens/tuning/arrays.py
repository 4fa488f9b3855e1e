"""Searches on plain arrays, for a scikit-learn estimator and without a study."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import ValidationError

from riverlens.common.tasks import LocalTasks, TaskMap, in_turn
from riverlens.errors import InputError, suggest
from riverlens.forest import ForestSettings
from riverlens.forest.inputs import as_features, as_row_values, as_weights
from riverlens.scores import SCORES
from riverlens.study.messages import describe_fault
from riverlens.study.selection import DEFAULT_DROP, SelectionSettings
from riverlens.tuning.cv_tasks import ArraySearch, Split
from riverlens.tuning.elimination import Elimination, eliminate
from riverlens.tuning.families import Shape
from riverlens.tuning.grids import as_candidates, as_grid, check_values, combinations
from riverlens.tuning.ranking import Ranking
from riverlens.tuning.sharing import score_candidates

_SCORINGS = [name for name in SCORES if name not in ("persistence_index", "rmse_ratio")]


def grid_search(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    cv: Any = 3,
    *,
    scoring: str = "r2",
    draws: int | None = None,
    sample_weight: ArrayLike | None = None,
    tasks: TaskMap | None = None,
) -> pd.DataFrame:
    """A cross-validated grid or random search, which shares trees among the combinations.

    Parameters
    ----------
    estimator
        A `ForestRegressor` or a `RandomForestRegressor`, for the settings that the grid leaves
        alone. Either way the trees are those of `ForestRegressor`.
    X, y, sample_weight
        Rows by features, the target, and the rows' weights in fitting. Scores are unweighted.
    grid, draws
        Lists of values by setting, or several such. `draws` tries only so many, at random.
    cv, scoring
        A number of contiguous folds, a splitter, or pairs of row positions; and a score's name.
    tasks
        Hands out the work. Default: this machine's threads.

    Returns
    -------
    pandas.DataFrame
        A row for each combination, in `GridSearchCV`'s order, with its mean `score` and `rank`.
    """
    if scoring not in _SCORINGS:
        raise InputError(f"scoring = {scoring!r} is unknown. {suggest(str(scoring), _SCORINGS)}")
    subject = _subject(estimator, X, y, cv, sample_weight)
    given: Sequence[Any] = grid if isinstance(grid, list | tuple) and grid else [grid]
    grids = [dict(sorted(as_grid(each).items())) for each in given]
    changes = combinations(grids, draws, subject.seed)
    for each in grids:
        check_values(subject.forest, each)
    candidates = as_candidates(
        subject.forest, changes, Shape(len(subject.y), len(subject.columns), 0)
    )
    n_jobs = estimator.n_jobs
    scored = score_candidates(subject, candidates, scoring, _tasks(tasks, n_jobs), "Tuning", n_jobs)
    names = dict.fromkeys(name for each in grids for name in each)
    settings = {name: _column([getattr(each, name) for each in candidates]) for name in names}
    return pd.concat(
        [pd.DataFrame(settings), Ranking(changes, *scored, scoring).score_columns()], axis=1
    )


def backward_elimination(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    cv: Any = 3,
    *,
    drop: float = DEFAULT_DROP,
    rank: str = "each step",
    min_features: int = 1,
    tolerance: float = 0.0,
    sample_weight: ArrayLike | None = None,
    tasks: TaskMap | None = None,
) -> Elimination:
    """Recursive feature elimination: drop the least important columns step by step.

    Parameters
    ----------
    estimator, X, y, cv, sample_weight, tasks
        As in `grid_search`.
    drop, rank, min_features, tolerance
        As in a study's `[selection]`.

    Returns
    -------
    Elimination
        The kept `columns`, and the `curve` of the error by the number of features.
    """
    subject = _subject(estimator, X, y, cv, sample_weight)
    if subject.forest.monotonic_cst is not None:
        raise InputError("monotonic_cst is for one set of columns. Unset it while selecting.")
    given = {"drop": drop, "rank": rank, "min_features": min_features, "tolerance": tolerance}
    try:
        settings = SelectionSettings.model_validate(given)
    except ValidationError as error:
        raise InputError(describe_fault(error, given)) from None
    settings = settings.model_copy(
        update={"n_estimators": subject.forest.n_estimators, "cautious": False}
    )
    return eliminate([subject], settings, _tasks(tasks, estimator.n_jobs), estimator.n_jobs)[0]


def _subject(estimator: Any, X: Any, y: ArrayLike, cv: Any, weights: Any) -> ArraySearch:
    from sklearn.ensemble import RandomForestRegressor

    from riverlens.forest.estimator import ForestRegressor, draw_seed

    if not isinstance(estimator, ForestRegressor | RandomForestRegressor):
        raise InputError(
            f"The trees of {type(estimator).__name__} cannot be shared. Give a ForestRegressor or "
            "a RandomForestRegressor, or use scikit-learn's own search."
        )
    forest = ForestSettings.of(estimator)
    seed = draw_seed(estimator.random_state)
    table = as_features(X)
    target = as_row_values("y", y, len(table))
    weights = as_weights(weights, len(table))
    folds = _splits(cv, table, target)
    if not all(weights[fold.learned].any() for fold in folds):
        raise InputError("sample_weight is zero for all the training rows of a fold. Change cv.")
    columns = tuple(range(table.shape[1]))
    return ArraySearch(columns, forest, seed, np.arange(len(table)), folds, table, target, weights)


def _splits(cv: Any, X: np.ndarray, y: np.ndarray) -> list[Split]:
    from sklearn.model_selection import check_cv

    rows = np.arange(len(y))
    try:
        folds = [Split(rows[train], rows[test]) for train, test in check_cv(cv).split(X, y)]
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"cv does not divide the {len(y):,} rows into folds: {error}") from None
    if not folds or not all(len(part) for fold in folds for part in fold):
        raise InputError("cv must give at least one fold, with rows to learn from and to judge on.")
    return folds


def _column(values: list[Any]) -> pd.Series:
    """Values as they were given: pandas would turn None into NaN, and a count into a share."""
    return pd.Series(values, dtype=None if len(set(map(type, values))) == 1 else object)


def _tasks(given: TaskMap | None, n_jobs: int | None) -> TaskMap:
    """What hands out the work. With a limit on cores tasks take turns, as each uses them all."""
    return given or (LocalTasks() if n_jobs in (None, -1) else in_turn)
