"""The tornado diagram: one feature at a time goes to its extremes, and the rest stay average."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverlens.explain.explainer import as_explainer, weighted_means


def tornado(model: Any, X: Any, *, weights: ArrayLike | None = None) -> pd.DataFrame:
    """The numbers of a tornado diagram, a one-at-a-time sensitivity analysis.

    Parameters
    ----------
    model, X
        A fitted forest that `forest.as_trees` takes, and a table of rows by features.
    weights
        Each row's weight in the features' means.

    Returns
    -------
    pandas.DataFrame
        A row for each `feature`, with its `lowest` and `highest` value. `centre` is the prediction
        with all at their means, `at_lowest` and `at_highest` with this one at its extremes, and
        `span` the distance between those.
    """
    explainer = as_explainer(model, X, weights)
    middle = explainer.with_rows(weighted_means(explainer.X, explainer.weights)[None])
    lowest, highest = np.fmin.reduce(explainer.X), np.fmax.reduce(explainer.X)
    at_lowest, at_highest = (middle.swapped(ends[None])[0] for ends in (lowest, highest))
    return pd.DataFrame(
        {
            "feature": explainer.names,
            "lowest": lowest,
            "highest": highest,
            "centre": middle.predict()[0],
            "at_lowest": at_lowest,
            "at_highest": at_highest,
            "span": np.abs(at_highest - at_lowest),
        }
    )
