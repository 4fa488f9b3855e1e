from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from forest.tables import smooth_table
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import mean_absolute_error
from sklearn.utils.estimator_checks import estimator_checks_generator

from riverlens.forest import ForestRegressor, ForestSettings, grow_forest


def checks():
    """With and without the bootstrap, under which scikit-learn's own forest fails one kind."""
    for bootstrap in (True, False):
        for model, check in estimator_checks_generator(ForestRegressor(5, bootstrap=bootstrap)):
            name = check.func.__name__
            needs_no_bootstrap = name.startswith("check_sample_weight_equivalence")
            # The array API check runs only where SciPy was started in that mode.
            if needs_no_bootstrap != bootstrap and name != "check_array_api_input":
                yield pytest.param(model, check, id=name)


@pytest.mark.parametrize(("model", "check"), list(checks()))
def test_scikit_learns_estimator_checks(model, check):
    check(model)


def test_parameters_and_defaults_are_scikit_learns():
    ours, theirs = ForestRegressor().get_params(), RandomForestRegressor().get_params()
    assert asdict(ForestSettings()).items() <= ours.items() <= theirs.items()
    assert theirs.keys() - ours.keys() == {"verbose", "warm_start"}


def test_random_state_is_the_seed():
    X, y = smooth_table()
    trees = grow_forest(X, y, ForestSettings(n_estimators=3), seed=5)
    model = ForestRegressor(3, random_state=5).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), trees.predict(X))
    assert ForestRegressor(1).fit(X, y).seed_ != ForestRegressor(1).fit(X, y).seed_


def test_out_of_bag_score_and_importances_are_near_scikit_learns():
    X, y = smooth_table()
    ours, theirs = (
        kind(100, max_features=3, oob_score=True, random_state=0).fit(X, y)
        for kind in (ForestRegressor, RandomForestRegressor)
    )
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.03)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.03)


def test_rows_that_every_tree_drew_are_left_out_of_the_score():
    X, y = smooth_table()
    with pytest.warns(UserWarning, match="in every tree's bag"):
        model = ForestRegressor(2, oob_score=mean_absolute_error, random_state=0).fit(X, y)
    assert model.oob_score_ == pytest.approx(np.nanmean(np.abs(model.oob_prediction_ - y)))
    with pytest.raises(ValueError, match="needs bootstrap"):
        ForestRegressor(oob_score=True, bootstrap=False).fit(X, y)


def test_columns_are_matched_by_name():
    X, y = smooth_table(n_features=3)
    frame = pd.DataFrame(X, columns=["rain1", "rain10", "01013500"])
    model = ForestRegressor(5, random_state=0).fit(frame, y)
    np.testing.assert_array_equal(model.predict(frame.iloc[:, [1, 2, 0]]), model.predict(frame))
    with pytest.raises(ValueError, match=r"Missing: \['01013500'\]. Unknown: \['1013500'\]"):
        model.predict(frame.rename(columns={"01013500": "1013500"}))
