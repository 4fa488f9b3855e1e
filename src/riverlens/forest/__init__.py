"""Grow and walk regression trees, held as flat arrays. Knows no hydrology."""

from typing import TYPE_CHECKING, Any

from riverlens.forest.bagging import bootstrap_counts, out_of_bag_predictions
from riverlens.forest.grow import grow_forest
from riverlens.forest.imported import as_trees
from riverlens.forest.settings import ForestSettings
from riverlens.forest.trees import Trees

if TYPE_CHECKING:
    from riverlens.forest.estimator import ForestRegressor

__all__ = [
    "ForestRegressor",
    "ForestSettings",
    "Trees",
    "as_trees",
    "bootstrap_counts",
    "grow_forest",
    "out_of_bag_predictions",
]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, and issuing a forecast does not need it.
    if name == "ForestRegressor":
        from riverlens.forest.estimator import ForestRegressor

        return ForestRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
