import numpy as np
import pytest
from forest.tables import smooth_table
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeRegressor

from riverlens.forest import Trees, as_trees


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(5, random_state=0),
        RandomForestRegressor(5, max_leaf_nodes=30, random_state=0),
        ExtraTreesRegressor(5, random_state=0),
        DecisionTreeRegressor(random_state=0),
    ],
    ids=repr,
)
def test_imported_trees_predict_as_the_model_does(model, missing):
    model.fit(*smooth_table(missing=missing))
    trees, new = as_trees(model), smooth_table(seed=1, missing=0.2)[0]
    Trees.from_arrays(trees.to_arrays())
    np.testing.assert_allclose(trees.predict(new), model.predict(new), atol=1e-12)
    np.testing.assert_allclose(trees.impurity_importance(), model.feature_importances_, atol=1e-12)


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("datum", [0, 2543, -2543])
def test_values_that_round_across_a_threshold_take_scikit_learns_branch(kind, datum):
    rng = np.random.default_rng(0)
    model = kind(1, random_state=0).fit(datum + rng.normal(size=(200, 1)), rng.normal(size=200))
    tree = model.estimators_[0].tree_
    cuts = tree.threshold[tree.feature >= 0]
    single = np.float32(cuts)
    halfway = [(np.float64(single) + np.nextafter(single, way)) / 2 for way in (-np.inf, np.inf)]
    edges = np.concatenate([cuts, single, *halfway])
    X = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])[:, None]
    np.testing.assert_array_equal(as_trees(model).predict(X), model.predict(X))


def test_other_models_are_refused():
    X, y = smooth_table(20)
    with pytest.raises(TypeError, match="Cannot read trees from GradientBoostingRegressor"):
        as_trees(GradientBoostingRegressor(n_estimators=2).fit(X, y))
    with pytest.raises(NotFittedError):
        as_trees(RandomForestRegressor())
    with pytest.raises(ValueError, match="2 targets"):
        as_trees(DecisionTreeRegressor().fit(X, X[:, :2]))
