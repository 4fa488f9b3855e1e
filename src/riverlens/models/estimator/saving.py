"""A fitted regressor as plain arrays, by skops, which builds only the types that are trusted."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from riverlens.common.words import list_words
from riverlens.errors import InputError
from riverlens.explain.regressor import Regressor
from riverlens.forest import ForestRegressor, Trees, as_trees
from riverlens.study.estimators import estimator_class

# Beside those of skops itself. Each only restores its own state.
_TRUSTED = (
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMRegressor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBRegressor",
)
# scikit-learn walks these without checking bounds, so they count only where they are checked here.
_TREES_OF = {
    "GradientBoostingRegressor": "sklearn.tree._tree.Tree",
    "HistGradientBoostingRegressor": (
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
    ),
}


def as_trees_if_forest(fitted: Any) -> Any:
    """A forest as riverlens' trees, which are explained exactly and checked when they are read."""
    if type(fitted).__module__.startswith(("sklearn.", "riverlens.")):
        with suppress(TypeError):
            return as_trees(fitted)
    return fitted


class SavedRegressor(Regressor):
    """A regressor that a run folder can hold. A pipeline's last forest is kept as its arrays."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        if isinstance(self.fitted, Trees):
            return dict(self.fitted.to_arrays())
        from skops.io import dumps

        rest = self.fitted
        arrays = {}
        if type(rest) is Pipeline and isinstance(last := as_trees_if_forest(rest[-1]), Trees):
            rest = rest.steps[:-1]
            arrays = last.to_arrays()
        try:
            content = dumps(rest)
            _opened(content)
        except Exception as error:  # An estimator of any make may fail in any way.
            raise InputError(
                f"The run cannot be saved, since its {type(self.fitted).__name__} could not be "
                f"loaded safely: {str(error).rstrip('.')}. Use it from memory, or fit a regressor "
                "that a study can name."
            ) from None
        return arrays | {"skops": np.frombuffer(content, np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        if "skops" not in arrays:
            return cls(Trees.from_arrays(arrays))
        fitted = _opened(arrays["skops"].tobytes())
        if "offsets" in arrays:
            forest = ForestRegressor()
            forest.trees_ = Trees.from_arrays(arrays)
            fitted = Pipeline([*fitted, ("forest", forest)])
        return cls(fitted)


def _opened(content: bytes) -> Any:
    """What skops saved. A type that is not trusted raises ValueError before anything is built."""
    from skops.io import get_untrusted_types, loads

    types = get_untrusted_types(data=content)
    if foreign := [name for name in types if name not in (*_TRUSTED, *_TREES_OF.values())]:
        raise ValueError(f"it holds {list_words(foreign)}, whose code is not trusted")
    for name in types:
        if name.endswith("Regressor"):
            estimator_class(name.rpartition(".")[2])  # says what to install
    fitted = loads(content, trusted=types)
    if trees := set(types) & set(_TREES_OF.values()):
        if trees != {_TREES_OF.get(type(fitted).__name__)}:
            raise ValueError("its trees lie inside another estimator, where they are not checked")
        _check_trees(fitted)
    return fitted


def _check_trees(fitted: Any) -> None:
    """Refuse a split that reads no feature, or leads anywhere but to later nodes of its tree."""
    if hasattr(fitted, "estimators_"):
        trees = [member.tree_ for (member,) in fitted.estimators_]
        tables = [
            (t.children_left < 0, t.children_left, t.children_right, t.feature) for t in trees
        ]
        is_plain = fitted.init is None
    else:
        nodes = [member.nodes for (member,) in fitted._predictors]
        tables = [(n["is_leaf"] > 0, n["left"], n["right"], n["feature_idx"]) for n in nodes]
        is_plain = not any(table["is_categorical"].any() for table in nodes)
    for is_leaf, left, right, feature in tables:
        children = np.array([left, right])
        count = len(left)
        is_sound = ((children > np.arange(count)) & (children < count)).all(axis=0)
        is_sound &= (feature >= 0) & (feature < fitted.n_features_in_)
        if not (is_plain and count and (is_leaf | is_sound).all()):
            raise ValueError("its trees cannot be checked, or are damaged")
