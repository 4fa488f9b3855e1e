import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from riverlens.errors import InputError
from riverlens.forest import ForestSettings


@pytest.mark.parametrize("max_features", [None, "sqrt", "log2", 1, 1.0, 1 / 3, 0.001, np.int64(12)])
def test_max_features_means_what_it_does_in_scikit_learn(max_features):
    theirs = DecisionTreeRegressor(max_features=max_features).fit(np.eye(35), np.arange(35))
    assert ForestSettings(max_features=max_features).features_per_split(35) == theirs.max_features_


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("n_estimators", 10.0),
        ("n_estimators", True),
        ("max_depth", 0),
        ("min_samples_split", 1),
        ("min_samples_leaf", 1.0),
        ("min_samples_leaf", "5"),
        ("min_weight_fraction_leaf", 0.6),
        ("max_features", "auto"),
        ("max_features", 1.5),
        ("max_leaf_nodes", 1),
        ("min_impurity_decrease", np.nan),
        ("bootstrap", "no"),
        ("max_samples", 0.0),
        ("ccp_alpha", -1),
        ("monotonic_cst", [2]),
    ],
)
def test_a_bad_value_is_named_with_what_would_do(name, value):
    with pytest.raises(InputError, match=f"{name} = .* it must be"):
        ForestSettings(**{name: value})


def test_a_misspelt_criterion_gets_a_suggestion():
    with pytest.raises(InputError, match='Did you mean "absolute_error"'):
        ForestSettings(criterion="absolute")


def test_max_samples_needs_a_bootstrap():
    with pytest.raises(InputError, match="needs bootstrap"):
        ForestSettings(bootstrap=False, max_samples=0.5)
