"""Skill by lead, fold and flood, and that of the bands."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.events import event_scores
from riverlens.scores import (
    SCORES,
    bias,
    flood_block,
    mae,
    moriasi_rating,
    nse,
    pinball_loss,
    ritter_rating,
    rmse,
    rmse_ratio,
    rmse_ratio_interval,
)

HIGH_SHARE = 0.05
LARGEST_RISES = 0.01
# A forecast is on a rising limb if it lifts the river by this share of its height.
_RISE = 0.05
_COLUMNS = {0.05: "q05", 0.5: "q50", 0.95: "q95"}
_RANK_BINS = 10
POOLED = "all"
REFERENCES = ("persistence", "climatology")
_KEYS = ("part", "fold", "lead_hours")


def band_table(hindcast: pd.DataFrame, datum: float) -> pd.DataFrame:
    """The bands' scores by part, lead and situation: all rows, high and rising forecasts, and the
    largest rises that were observed. Those are chosen by their outcome, so no band holds 90 %.
    """
    rows = []
    for (part, lead_hours), group in hindcast.groupby(["part", "lead_hours"]):
        height = np.abs(group.persistence - datum)
        rise = group.observed - group.persistence
        situations = {
            "all": group,
            "high": group[group.forecast >= group.forecast.quantile(1 - HIGH_SHARE)],
            "rising": group[group.forecast - group.persistence > _RISE * height],
            "largest rises": group[rise >= rise.quantile(1 - LARGEST_RISES)],
        }
        rows += [
            {"part": part, "lead_hours": lead_hours, "situation": situation} | _scores(chosen)
            for situation, chosen in situations.items()
        ]
    return pd.DataFrame(rows)


def _scores(rows: pd.DataFrame) -> dict[str, float]:
    def pinball(columns: dict[float, str]) -> float:
        losses = [pinball_loss(rows.observed, rows[name], level) for level, name in columns.items()]
        return float(np.mean(losses))

    return {
        "rows": len(rows),
        "coverage": rows.observed.between(rows.q05, rows.q95).mean(),
        "above": (rows.observed > rows.q95).mean(),
        "width": (rows.q95 - rows.q05).mean(),
        "pinball": pinball(_COLUMNS),
        "persistence_pinball": pinball(dict.fromkeys(_COLUMNS, "persistence")),
    }


def rank_table(hindcast: pd.DataFrame, ranks: pd.Series, traces: int) -> pd.DataFrame:
    """The rank histogram: the share of the observations in each tenth of the traces.

    `ranks` count the traces under each row's observation. Reliable traces give a tenth in each.
    """
    # Each of the possible ranks is spread over the bins that it overlaps.
    edges = np.linspace(0, traces + 1, _RANK_BINS + 1)
    tables = []
    for (part, lead_hours), group in ranks.groupby([hindcast.part, hindcast.lead_hours]):
        below = (edges[:, None] - group.to_numpy()).clip(0, 1).mean(axis=1)
        bins = {"bin": np.arange(1, _RANK_BINS + 1), "share": np.diff(below)}
        tables.append(pd.DataFrame({"part": part, "lead_hours": lead_hours} | bins))
    return pd.concat(tables, ignore_index=True)


def flood_score_table(
    hindcast: pd.DataFrame, observed: pd.Series, events: pd.DataFrame, datum: float
) -> pd.DataFrame:
    """Each scored flood's errors at each lead, beside persistence's. Times are labels.

    A flood whose peak has no forecast stays in the table, as missed.
    """
    tables = []
    for (part, lead_hours), group in hindcast.groupby(["part", "lead_hours"]):
        by_valid_time = group.set_index("valid_time")
        is_in_part = (events.part == "test") == (part == "test")
        is_within = events.peak_time.between(by_valid_time.index[0], by_valid_time.index[-1])
        scored = events[is_in_part & is_within]
        ours, theirs = (
            event_scores(observed, by_valid_time[column], scored, datum=datum)
            for column in ("forecast", "persistence")
        )
        errors = ["peak_error_percent", "timing_error_hours", "volume_error_percent"]
        table = ours.join(theirs[errors].add_prefix("persistence_"))
        tables.append(table.assign(part=part, lead_hours=lead_hours))
    return pd.concat(tables, ignore_index=True)


def period_table(
    observed: pd.Series, parts: dict[str, np.ndarray], flood_level: float, peaks: pd.Series
) -> pd.DataFrame:
    """Each part's span and highest value, and whether a flood `peaks` in it. Times are labels."""
    spans = {part: observed[mask].dropna() for part, mask in parts.items()}
    return pd.DataFrame(
        {
            "part": part,
            "first": values.index[0],
            "last": values.index[-1],
            "rows": len(values),
            "peak": values.max(),
            "peak_time": values.idxmax(),
            "flood_level": flood_level,
            "holds_floods": bool(peaks.isin(values.index).any()),
        }
        for part, values in spans.items()
        if len(values)
    )


def score_table(hindcast: pd.DataFrame) -> pd.DataFrame:
    """The scores by part, fold, lead and metric, each with a note and those of the references."""
    rows = []
    references = [name for name in REFERENCES if name in hindcast]
    for keys, group in _groups(hindcast):
        observed, _, persistence = _columns(group)
        columns = {"value": group.forecast} | {name: group[name] for name in references}
        for metric, score in SCORES.items():
            row = {key: score.compute(observed, each, persistence) for key, each in columns.items()}
            note = f"No value, because {score.undefined_when}." if np.isnan(row["value"]) else ""
            rows.append(keys | row | {"metric": metric, "note": note})
        if "crps" in group:
            # That of a single value, like persistence, is its absolute error.
            row = {
                "value": group.crps.mean(),
                "persistence": mae(observed, persistence, persistence),
            }
            if "climatology_crps" in group:
                row["climatology"] = group.climatology_crps.mean()
            rows.append(keys | row | {"metric": "crps", "note": ""})
        facts = {"rows": len(group)} | {
            f"observed_{name}": getattr(observed, name)() for name in ("min", "mean", "max", "std")
        }
        rows += [keys | {"metric": name, "value": fact, "note": ""} for name, fact in facts.items()]
    # A column that was added goes last, for programs that count them.
    return pd.DataFrame(
        rows, columns=[*_KEYS, "metric", "value", "persistence", "note", *references[1:]]
    )


def verdict_table(hindcast: pd.DataFrame, step_hours: float, seed: int) -> pd.DataFrame:
    """The ratings; and, for each part as a whole, how sure its gain is and what the band held."""
    rows = []
    for keys, group in _groups(hindcast):
        observed, forecast, persistence = _columns(group)
        row = dict(keys)
        for prefix, values in (("", forecast), ("persistence_", persistence)):
            efficiency = nse(observed, values, persistence)
            row[f"{prefix}moriasi"] = moriasi_rating(
                efficiency, bias(observed, values, persistence)
            )
            row[f"{prefix}ritter"] = ritter_rating(efficiency)
        if row["fold"] == POOLED:
            block = flood_block(step_hours * HOUR, len(group))
            low, high = rmse_ratio_interval(observed, forecast, persistence, block=block, seed=seed)
            covered = group.observed.between(group.q05, group.q95).mean()
            row |= {"rmse_ratio_low": low, "rmse_ratio_high": high, "band_coverage": covered}
            if "climatology" in group:
                row |= _against_better_reference(group, (low, high), block, seed)
        rows.append(row)
    return pd.DataFrame(rows)


def _against_better_reference(
    group: pd.DataFrame, interval: tuple[float, float], block: int, seed: int
) -> dict[str, object]:
    """The `reference` of least error, and the RMSE over its own. `interval` is persistence's."""
    observed, forecast, _ = _columns(group)
    name = min(REFERENCES, key=lambda name: rmse(observed, group[name].to_numpy()))
    reference = group[name].to_numpy()
    if name != "persistence":
        interval = rmse_ratio_interval(observed, forecast, reference, block=block, seed=seed)
    ratios = rmse_ratio(observed, forecast, reference), *interval
    names = "reference_ratio", "reference_ratio_low", "reference_ratio_high"
    return {"reference": name, **dict(zip(names, ratios, strict=True))}


def _columns(group: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return group.observed.to_numpy(), group.forecast.to_numpy(), group.persistence.to_numpy()


def _groups(hindcast: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The keys and rows of each part and lead as a whole, and then of each of its folds."""
    for (part, lead_hours), group in hindcast.groupby(["part", "lead_hours"]):
        keys = {"part": part, "fold": POOLED, "lead_hours": lead_hours}
        yield keys, group
        if part == "validation":
            for fold, rows in group.groupby("fold", sort=False):
                yield keys | {"fold": fold}, rows
