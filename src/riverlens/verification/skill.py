"""Scores of a hindcast, by lead and by fold, always beside those of persistence."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.scores import SCORES, flood_block, moriasi_rating, ritter_rating, rmse_ratio_interval

POOLED = "all"


def score_table(hindcast: pd.DataFrame) -> pd.DataFrame:
    """`part, fold, lead_hours, metric, value`, then persistence's own score and a note."""
    rows = []
    for keys, group in _groups(hindcast):
        observed, forecast, persistence = _columns(group)
        for metric, score in SCORES.items():
            value = score.compute(observed, forecast, persistence)
            reference = score.compute(observed, persistence, persistence)
            note = f"No value, because {score.undefined_when}." if np.isnan(value) else ""
            rows.append((*keys, metric, value, reference, note))
        facts = {"rows": len(group)} | {
            f"observed_{name}": getattr(observed, name)() for name in ("min", "mean", "max", "std")
        }
        rows += [(*keys, metric, value, np.nan, "") for metric, value in facts.items()]
    columns = ["part", "fold", "lead_hours", "metric", "value", "persistence", "note"]
    return pd.DataFrame(rows, columns=columns)


def verdict_table(hindcast: pd.DataFrame, step_hours: float, seed: int) -> pd.DataFrame:
    """The ratings; and, for each part as a whole, how sure its gain is and what the band held."""
    rows = []
    for (part, fold, lead_hours), group in _groups(hindcast):
        observed, forecast, persistence = _columns(group)
        row = {"part": part, "fold": fold, "lead_hours": lead_hours}
        for prefix, values in (("", forecast), ("persistence_", persistence)):
            nse, bias = (SCORES[s].compute(observed, values, persistence) for s in ("nse", "bias"))
            row |= {f"{prefix}moriasi": moriasi_rating(nse, bias)}
            row |= {f"{prefix}ritter": ritter_rating(nse)}
        if fold == POOLED:
            block = flood_block(step_hours * HOUR, len(group))
            low, high = rmse_ratio_interval(observed, forecast, persistence, block=block, seed=seed)
            covered = group.observed.between(group.q05, group.q95).mean()
            row |= {"rmse_ratio_low": low, "rmse_ratio_high": high, "band_coverage": covered}
        rows.append(row)
    return pd.DataFrame(rows)


def _columns(group: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return group.observed.to_numpy(), group.forecast.to_numpy(), group.persistence.to_numpy()


def _groups(hindcast: pd.DataFrame) -> Iterator[tuple[tuple[str, str, float], pd.DataFrame]]:
    for (part, lead_hours), group in hindcast.groupby(["part", "lead_hours"]):
        yield (part, POOLED, lead_hours), group
        if part == "validation":
            for fold, rows in group.groupby("fold", sort=False):
                yield (part, fold, lead_hours), rows
