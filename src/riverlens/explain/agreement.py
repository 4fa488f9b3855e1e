"""How far two rankings of the same features agree."""

import numpy as np
import pandas as pd

TOP = 10


def as_shares(sizes: np.ndarray) -> np.ndarray:
    """Importances as shares along the last axis. A negative one is noise, and counts as none."""
    sizes = np.maximum(sizes, 0)
    total = sizes.sum(axis=-1, keepdims=True)
    return sizes / np.where(total > 0, total, 1)


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's rank correlation, or NaN if either ranks nothing."""
    ranks = pd.DataFrame({"first": first, "second": second}).rank()
    return float(ranks.corr().iloc[0, 1])


def shared_top(first: np.ndarray, second: np.ndarray) -> float:
    """The share of one's ten largest that are among the other's. Zeros are never among them."""
    tops = [
        {place for place in np.argsort(-sizes, kind="stable")[:TOP] if sizes[place] > 0}
        for sizes in (first, second)
    ]
    fewest = min(map(len, tops))
    return len(tops[0] & tops[1]) / fewest if fewest else np.nan
