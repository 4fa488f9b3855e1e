"""The forest as a scikit-learn estimator."""

import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from riverlens.errors import InputError
from riverlens.forest.bagging import out_of_bag_predictions
from riverlens.forest.grow import grow_forest
from riverlens.forest.inputs import as_features, fitted_order
from riverlens.forest.settings import ForestSettings

_ACCEPTED = {"dtype": np.float64, "accept_sparse": "csr", "ensure_all_finite": "allow-nan"}


def draw_seed(random_state: Any) -> int:
    """The seed of a forest, from any `random_state` that scikit-learn takes."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


class ForestRegressor(RegressorMixin, BaseEstimator):
    """A random forest for one target, with the parameters of `RandomForestRegressor`.

    It uses all cores unless `n_jobs` says otherwise, and takes named columns in any order.
    Fitting sets `trees_`, and the `settings_` and `seed_` that they were grown with. With
    `oob_score` it also sets `oob_prediction_` and `oob_score_`. A row that every tree drew is
    NaN in the first, and left out of the second.

    With randomness off and no tied splits, it grows scikit-learn's tree. It differs in these ways:

    - Features stay float64, and rescaling the target, a column or the weights changes no tree.
    - The bootstrap draws evenly from the rows that have weight, and a row counts as its weight
      times its draws. scikit-learn 1.9 draws in proportion to weight.
    - Sparse input is made dense, and infinite values are refused.

    A split sends NaN to the side that fits best or, if it saw none, to the side with more rows.
    Trees that are handed to scikit-learn keep these bootstraps, but have its precision and ties.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[np.ndarray, np.ndarray], float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Sequence[int] | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees."""
        settings = ForestSettings.of(self)
        if self.oob_score and not self.bootstrap:
            raise InputError("oob_score needs bootstrap to be true, or no row is out of bag.")
        X, y = validate_data(self, X, y, y_numeric=True, **_ACCEPTED)
        X = as_features(X)
        seed = draw_seed(self.random_state)
        options: dict[str, Any] = {"weights": sample_weight, "seed": seed, "n_jobs": self.n_jobs}
        self.trees_ = grow_forest(X, y, settings, **options)
        self.settings_ = settings
        self.seed_ = seed
        if self.oob_score:
            self.oob_prediction_ = out_of_bag_predictions(self.trees_, X, settings, **options)
            self.oob_score_ = self._score_out_of_bag(y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the trees for each row."""
        check_is_fitted(self)
        if fitted_order(self, X) is not None:
            X = X[list(self.feature_names_in_)]
        return self.trees_.predict(validate_data(self, X, reset=False, **_ACCEPTED), self.n_jobs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the impurity removed."""
        check_is_fitted(self)
        return self.trees_.impurity_importance()

    def _score_out_of_bag(self, y: np.ndarray) -> float:
        known = ~np.isnan(self.oob_prediction_)
        if not known.all():
            message = f"{(~known).sum()} rows were in every tree's bag, so oob_score_ omits them."
            warnings.warn(message, UserWarning, stacklevel=3)
        score = self.oob_score if callable(self.oob_score) else r2_score
        return float(score(y[known], self.oob_prediction_[known])) if known.any() else np.nan

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
