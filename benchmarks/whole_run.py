"""A default `riverlens run` of loddon as a whole process, beside the same job as a script."""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace

import shap
import sklearn
from sklearn.ensemble import RandomForestRegressor

from benchmarks.examples import EXAMPLES, TEST_CASES, build
from benchmarks.timing import Comparison
from riverlens.models.trees.config import default_configs

# The script's forests are timed with this share of their trees, and scaled up.
TREE_SHARE = 0.2


def _our_seconds() -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = ["-m", "riverlens", "run", EXAMPLES / "loddon.toml", "--out", f"{folder}/run"]
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        return time.perf_counter() - start


def _scripted_seconds() -> float:
    """Only the forests and their SHAP values, on the very rows and settings that riverlens uses."""
    dataset, spent = build(TEST_CASES[0]), 0.0
    everything = replace(dataset.holdout, train=dataset.holdout.train | dataset.holdout.validation)
    for lead, config in default_configs(dataset).items():
        for fold in (*dataset.folds, everything, dataset.holdout):
            rows = dataset.rows(fold.train, lead)
            plan = config.plan(dataset.inputs[rows], dataset.observed(lead)[rows])
            scored = plan.linear.standardise(dataset.inputs.X[fold.validation])
            forest = RandomForestRegressor(
                round(TREE_SHARE * config.forest.n_estimators),
                max_features=config.forest.max_features,
                min_samples_leaf=config.forest.min_samples_leaf,
                n_jobs=-1,
            )
            start = time.perf_counter()
            forest.fit(plan.X, plan.y, plan.weights).predict(scored)
            if fold is dataset.holdout:
                explained = scored[: dataset.study.explain.rows]
                shap.TreeExplainer(forest).shap_values(explained, check_additivity=False)
            spent += time.perf_counter() - start
    return spent / TREE_SHARE


def whole_run() -> list[Comparison]:
    _our_seconds()
    work = "A whole run of loddon, against only its forests and SHAP (a fifth of the trees, scaled)"
    peer = f"scikit-learn {sklearn.__version__} and shap {shap.__version__}"
    return [Comparison(work, peer, _scripted_seconds(), _our_seconds(), 10)]


CASES = {"whole run": whole_run}
