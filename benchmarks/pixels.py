"""The radar paper's pixel model beside scikit-learn, on the Cance's grids."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from benchmarks.examples import EXAMPLES
from benchmarks.speed import SCIKIT_LEARN
from benchmarks.timing import Comparison, seconds
from riverlens.clock import HOUR
from riverlens.forest import ForestRegressor
from riverlens.models.kinds import build_dataset
from riverlens.numerics.threads import thread_count
from riverlens.radar.reading import read_study
from riverlens.study import Study

# The paper has 23 floods of 25 hours, and 1,210 pixels at 8 lags. The Cance has 383 pixels.
ROWS, LAST_LAG, LEAD = 575, "24h", 3 * HOUR
TREES = 50  # the paper's have 300 to 450


@cache
def pixel_table() -> tuple[np.ndarray, np.ndarray]:
    """Lags of flow and of every pixel, and the flow to come, in the hours of highest flow."""
    tables = Study.load(EXAMPLES / "cance-pixels.toml").to_dict(EXAMPLES)
    tables["radar"]["antilope"]["lags"] = {"from": "0h", "to": LAST_LAG, "every": "1h"}
    study = Study.from_dict(tables | {"events": {}, "split": {}}, EXAMPLES)
    dataset = build_dataset(study, read_study(study))
    observed = dataset.observed(LEAD)
    rows = np.flatnonzero(~np.isnan(observed + dataset.inputs.X.sum(axis=1)))
    rows = np.sort(rows[np.argsort(observed[rows], kind="stable")[-ROWS:]])
    return dataset.inputs.X[rows], observed[rows]


def fit(max_features: float, words: str) -> list[Comparison]:
    X, y = pixel_table()
    shared = {"max_features": max_features, "random_state": 0, "n_jobs": thread_count()}
    models = RandomForestRegressor(TREES, **shared), ForestRegressor(n_estimators=TREES, **shared)
    peer, ours = (seconds(partial(model.fit, X, y), repeats=1) for model in models)
    work = f"Fit {TREES} trees on pixels, {len(X)} x {X.shape[1]:,}, {words}"
    return [Comparison(work, SCIKIT_LEARN, peer, ours, required=5)]


CASES: dict[str, Callable[[], list[Comparison]]] = {
    "pixels": partial(fit, 1.0, "all features at a split as in the paper"),
    "pixels-third": partial(fit, 1 / 3, "a third of the features at a split"),
}
