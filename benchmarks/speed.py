"""The forest engine and TreeSHAP beside their peers, on the Loddon's hourly record.

Both sides get the same rows and settings, may use every core, and are timed equally often.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from sklearn.ensemble import RandomForestRegressor

from benchmarks.timing import Comparison, seconds
from riverlens.explain import shap_values
from riverlens.forest import ForestRegressor, as_trees
from riverlens.numerics.threads import thread_count

RECORD = Path(__file__).resolve().parents[2] / "shared" / "data" / "hourly" / "loddon.csv"
SCIKIT_LEARN = f"scikit-learn {sklearn.__version__}"
LEAD_HOURS = 3
TER_FOREST = {"n_estimators": 500, "max_features": 12, "min_samples_split": 6}
THIRD_FOREST = {"n_estimators": 100, "max_features": 1 / 3}
SHAP_SAMPLE = 16  # rows that shap explains; its time is proportional to their number
XGBOOST_SAMPLE, XGBOOST_TREES = 256, 25  # its time is proportional to both


def river_table(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Every gauge's flow lags or rain sums, and the flow to come, in the hours of highest flow."""
    record = pd.read_csv(RECORD, index_col="time").ffill().bfill()
    features = [
        gauge.shift(k) if name.startswith("flow") else gauge.rolling(3 * k + 1).sum().round(3)
        for k in range(n_features // record.shape[1] + 1)
        for name, gauge in record.items()
    ]
    table = pd.concat([*features[:n_features], record["flow"].shift(-LEAD_HOURS)], axis=1)
    rows = table.dropna().to_numpy()
    rows = rows[np.sort(np.argsort(rows[:, 0], kind="stable")[-n_rows:])]
    return np.ascontiguousarray(rows[:, :-1]), rows[:, -1].copy()


def _forests(settings: dict) -> tuple[RandomForestRegressor, ForestRegressor]:
    shared = {**settings, "random_state": 0, "n_jobs": thread_count()}
    return RandomForestRegressor(**shared), ForestRegressor(**shared)


@cache
def _ter_case() -> tuple[np.ndarray, np.ndarray, RandomForestRegressor, ForestRegressor]:
    X, y = river_table(3072, 35)
    peer, ours = _forests(TER_FOREST)
    return X, y, peer.fit(X, y), ours.fit(X, y)


def fit(n_rows: int, n_features: int, settings: dict, required: float = 5) -> list[Comparison]:
    """Fit one shape of table."""
    X, y = river_table(n_rows, n_features)
    peer, ours = (seconds(partial(model.fit, X, y), repeats=1) for model in _forests(settings))
    work = f"Fit {settings['n_estimators']} trees, {len(X):,} x {n_features}"
    return [Comparison(work, SCIKIT_LEARN, peer, ours, required)]


def predict() -> list[Comparison]:
    """Predict one row, and the training rows over and over in their order of time."""
    X, _, peer, ours = _ter_case()
    comparisons = []
    for label, n_rows, repeats, required in (
        ("one row", 1, 20, 2),
        ("100,000 rows", 100_000, 2, 3),
    ):
        rows = np.resize(X, (n_rows, X.shape[1]))
        # Starting threads costs scikit-learn more than it gains on one row.
        peer.set_params(n_jobs=min(n_rows, thread_count()))
        times = [seconds(partial(model.predict, rows), repeats) for model in (peer, ours)]
        work = f"Predict {label}, {len(ours.trees_)} trees"
        comparisons.append(Comparison(work, SCIKIT_LEARN, times[0], times[1], required))
    return comparisons


def _scaled_seconds(explain: Callable[[np.ndarray], object], X: np.ndarray, sample: int) -> float:
    """The time for all of X, from that of evenly spaced rows."""
    rows = X[:: len(X) // sample]
    return seconds(partial(explain, rows), repeats=1) * len(X) / len(rows)


def shap_against_shap() -> list[Comparison]:
    """Explain the very same scikit-learn forest. shap's time leaves out reading the trees."""
    import shap

    X, _, forest, _ = _ter_case()
    explain = partial(shap.TreeExplainer(forest).shap_values, check_additivity=False)
    peer = _scaled_seconds(explain, X, SHAP_SAMPLE)
    ours = seconds(partial(shap_values, forest, X), repeats=1)
    work = f"SHAP of {len(X):,} rows (peer scaled from {SHAP_SAMPLE})"
    return [Comparison(work, f"shap {shap.__version__}", peer, ours, required=100)]


def shap_against_xgboost() -> list[Comparison]:
    """Explain XGBoost trees of our trees' size, with the time scaled to as many leaves in all."""
    import xgboost

    X, y, _, forest = _ter_case()
    trees = as_trees(forest)
    n_leaves = int((trees.left < 0).sum())
    parameters = {
        "num_parallel_tree": XGBOOST_TREES,
        "colsample_bynode": TER_FOREST["max_features"] / X.shape[1],
        "subsample": 0.632,  # the share of rows in a bootstrap
        "grow_policy": "lossguide",
        "max_leaves": round(n_leaves / len(trees)),
        "max_depth": 0,
        "learning_rate": 1,
        "reg_lambda": 0,
        "nthread": 1,  # for training, which is not timed; threads slow it on so small a table
    }
    booster = xgboost.train(parameters, xgboost.DMatrix(X, y), num_boost_round=1)
    booster.set_param({"nthread": thread_count()})
    peer_leaves = sum(tree.count("leaf=") for tree in booster.get_dump())

    def explain(rows: np.ndarray) -> np.ndarray:
        return booster.predict(xgboost.DMatrix(rows), pred_contribs=True)

    peer = _scaled_seconds(explain, X, XGBOOST_SAMPLE) * n_leaves / peer_leaves
    ours = seconds(partial(shap_values, trees, X), repeats=1)
    sample = f"{XGBOOST_SAMPLE} rows, {peer_leaves:,} leaves"
    work = f"SHAP of {len(X):,} rows, {n_leaves:,} leaves (peer scaled from {sample})"
    return [Comparison(work, f"XGBoost {xgboost.__version__}", peer, ours, required=10)]


CASES: dict[str, Callable[[], list[Comparison]]] = {
    "fit-small": partial(fit, 3_000, 35, TER_FOREST),
    "fit-wide": partial(fit, 3_000, 458, THIRD_FOREST),
    "fit-long": partial(fit, 30_000, 35, THIRD_FOREST, required=8),
    "predict": predict,
    "shap": shap_against_shap,
    "shap-xgboost": shap_against_xgboost,
}
