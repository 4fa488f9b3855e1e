"""Any scikit-learn regressor as the model. `test_contract` holds one to what all models do."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from support import simulated_records, study_tables
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

import riverlens as rl
from riverlens.explain.regressor import Regressor
from riverlens.forest import ForestRegressor
from riverlens.models.estimator.saving import SavedRegressor
from riverlens.study.estimators import ESTIMATORS, estimator_class

QUICK = {"split": {"folds": 2}, "explain": {"rows": 30, "floods": 1, "lime_samples": 500}}
X = np.random.default_rng(0).normal(size=(200, 5))
Y = X[:, 0] * X[:, 1] + 2 * X[:, 2]


class Homemade(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.slopes_ = np.linalg.lstsq(X, y, rcond=1e-2)[0]
        return self

    def predict(self, X):
        return X @ self.slopes_


@pytest.fixture(autouse=True)
def few_threads():
    """OpenMP's threads spin against the other tests'."""
    with threadpool_limits(1, "openmp"):
        yield


def fitted(model):
    frame = simulated_records(0.4)[["flow", "flow_upstream", "rain_forest"]]
    return rl.fit(frame, "flow", "3h", model=model, settings=QUICK)


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=30, n_jobs=1),
        XGBRegressor(n_estimators=30, max_depth=3, colsample_bytree=0.3, n_jobs=1),
        RandomForestRegressor(20, max_features=0.1, min_samples_leaf=3),
        make_pipeline(StandardScaler(), Ridge(100)),
        make_pipeline(StandardScaler(), ForestRegressor(8, max_features=0.3, min_samples_leaf=3)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_regressor_forecasts_is_explained_and_is_saved(model, tmp_path, capfd):
    run = fitted(model)
    assert not hasattr(model, "n_features_in_")
    assert (run.scores.query("metric == 'rmse_ratio' and fold == 'all'").value < 1).all()
    loaded = rl.load(run.save(tmp_path / "run").parent)
    pd.testing.assert_frame_equal(loaded.predict(), run.predict())
    assert set(loaded.importance.method) == {"shap", "permutation", "tornado"}
    assert set(loaded.tables["effects"].method) == {"partial dependence", "ale"}
    lead = loaded.forecast().forecasts[0]
    assert lead.base + sum(lead.contributions.values()) == pytest.approx(lead.value)
    assert capfd.readouterr().out == ""
    if type(model).__name__ in ESTIMATORS:
        assert rl.run(tmp_path / "run" / "study.toml").hindcast.equals(run.hindcast)
    else:
        with pytest.raises(rl.InputError, match="was given in Python, and a study cannot name"):
            rl.run(tmp_path / "run" / "study.toml")


def test_a_regressor_learns_the_change_so_one_that_says_none_is_persistence():
    run = fitted(DummyRegressor(strategy="constant", constant=0))
    inputs = run.feature_set.inputs(pd.DataFrame(run.given), run.clock)
    (values,) = run.forecasters["verified"].model.predict(inputs, run.study.target.leads).values()
    np.testing.assert_allclose(values, inputs.last_known)


def test_a_regressor_of_ones_own_forecasts_but_is_not_saved(tmp_path):
    run = fitted(Homemade())
    assert np.isfinite(run.predict().value).all()
    with pytest.raises(rl.InputError, match=r"holds .*Homemade, whose code is not trusted"):
        run.save(tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "name", [name for name in ESTIMATORS if "Forest" not in name and "Trees" not in name]
)
def test_each_estimator_that_a_study_names_can_be_saved(name):
    estimator, wide = estimator_class(name)(), np.tile(X, 4)
    few = {"n_estimators": 3, "max_iter": 3, "n_jobs": 1}
    estimator.set_params(**{key: few[key] for key in estimator.get_params() if key in few})
    saved = SavedRegressor(estimator.fit(wide, Y))
    opened = SavedRegressor.from_arrays(saved.to_arrays())
    np.testing.assert_array_equal(opened.predict(wide), saved.predict(wide))


@pytest.mark.parametrize("kind", [ForestRegressor, RandomForestRegressor])
@pytest.mark.parametrize("front", [[], [PolynomialFeatures(2), StandardScaler()]])
def test_a_forest_that_ends_a_pipeline_is_saved_and_checked(kind, front):
    saved = SavedRegressor(make_pipeline(*front, kind(5)).fit(X, Y))
    arrays = saved.to_arrays()
    opened = SavedRegressor.from_arrays(SavedRegressor.from_arrays(arrays).to_arrays())
    np.testing.assert_allclose(opened.predict(X), saved.predict(X), rtol=0, atol=1e-12)
    with pytest.raises(ValueError, match="damaged"):
        SavedRegressor.from_arrays(arrays | {"left": arrays["left"] + 10**6})


def test_a_file_with_a_foreign_type_or_a_broken_tree_is_not_opened():
    from skops.io import dumps

    broken = HistGradientBoostingRegressor(max_iter=2).fit(X, Y)
    broken._predictors[0][0].nodes["left"][0] = 10**6
    nested = make_pipeline(GradientBoostingRegressor(n_estimators=2)).fit(X, Y)
    for model, words in ((Homemade(), "not trusted"), (broken, "damaged"), (nested, "not checked")):
        with pytest.raises(ValueError, match=words):
            SavedRegressor.from_arrays({"skops": np.frombuffer(dumps(model), np.uint8)})


def test_contributions_are_those_of_shap():
    import shap

    for model in (LGBMRegressor(n_estimators=5, verbose=-1), XGBRegressor(n_estimators=5)):
        theirs = shap.TreeExplainer(model.fit(X, Y)).shap_values(X)
        np.testing.assert_allclose(Regressor(model).contributions(X), theirs, atol=1e-5)
    model = make_pipeline(PolynomialFeatures(2), Ridge()).fit(X, Y)
    exact = shap.KernelExplainer(model.predict, np.zeros((1, 5))).shap_values(X[:5], silent=True)
    np.testing.assert_allclose(Regressor(model).contributions(X[:5]), exact, atol=1e-8)


def test_partial_dependence_is_that_of_scikit_learn():
    from sklearn.inspection import partial_dependence

    from riverlens.explain.dependence import _curves
    from riverlens.explain.explainer import Explainer

    model = make_pipeline(PolynomialFeatures(2), Ridge()).fit(X, Y)
    theirs = partial_dependence(model, X, [1], grid_resolution=7)
    explainer = Explainer(Regressor(model), X, list(range(5)), np.arange(5), np.ones(len(X)))
    (ours,) = _curves(explainer, {1: theirs.grid_values[0]})
    np.testing.assert_allclose(ours, theirs.average[0])


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (Ridge, r"model is a class. Give an instance, as in Ridge\(\)"),
        (LogisticRegression(), "a classifier"),
        (len, "Give a scikit-learn regressor"),
        (Ridge(alpha=-1), "a Ridge, could not be fitted: The 'alpha' parameter"),
    ],
)
def test_what_is_no_regressor_is_refused(model, words):
    with pytest.raises(rl.InputError, match=words):
        fitted(model)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"estimator": "os.system"}, "is not among the estimators"),
        ({}, "needs an estimator"),
        ({"estimator": "Ridge", "max_depth": 3}, "max_depth is a setting of forests"),
        ({"estimator": "Ridge", "type": "hybrid"}, "estimator is a setting of estimators"),
        ({"estimator": "Ridge", "options": {"alfa": 1}}, 'Did you mean "alpha"'),
        ({"estimator": "LGBMRegressor", "options": {"output_model": "x"}}, "is not one of"),
    ],
)
def test_a_study_names_only_what_is_listed(model, words):
    tables = study_tables(simulated_records(0.4)) | {"model": {"type": "estimator"} | model}
    with pytest.raises(rl.InputError, match=words):
        rl.run(rl.Study.from_dict(tables))
