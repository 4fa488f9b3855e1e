"""Verify the logged forecasts against what the river then did."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, ZERO, Clock
from riverlens.errors import InputError
from riverlens.storage.contents import Contents
from riverlens.storage.logbook import read_log
from riverlens.tables import Tables
from riverlens.verification import LevelWatch, band_table, score_table, warning_tables
from riverlens.windows import highest_ahead

Entries = dict[pd.Timestamp, dict[str, Any]]


def review_log(run: Contents, observed: pd.Series, path: Path) -> Tables:
    """Tables like a run's. Their `part` is "live", or "replay" for forecasts of a past time."""
    parts: dict[str, Entries] = {}
    outages: dict[str, list[pd.Timestamp]] = {}
    for seconds, is_current, content in read_log(path, run.study.title, run.study.target.series):
        part, time = (
            "live" if is_current else "replay",
            pd.Timestamp(seconds, unit="s", tz=run.clock.zone),
        )
        if content["unit"] != (unit := run.feature_set.target_gauge.unit):
            raise InputError(
                f'{path} has forecasts in "{content["unit"]}", and this run is in "{unit}". '
                "Give the run that issued them."
            )
        parts.setdefault(part, {})
        if content["forecasts"]:
            parts[part][time] = content
        else:
            outages.setdefault(part, []).append(time)
    if not any(parts.values()):
        raise InputError(
            f'{path} holds no forecast for "{run.study.title}". Check the log and the run.'
        )

    issued = pd.concat(
        [_rows(part, each, observed, run.clock) for part, each in parts.items() if each],
        ignore_index=True,
    )
    counts = [(part, len(each), len(outages.get(part, []))) for part, each in parts.items()]
    tables = {
        "issued": issued,
        "counts": pd.DataFrame(counts, columns=["part", "forecasts", "no_forecast"]),
    }
    scored = issued.dropna(subset=["observed", "persistence"]).assign(fold="all")
    if len(scored):
        datum = run.feature_set.target_gauge.scale.floor
        tables |= {"scores": score_table(scored), "bands": band_table(scored, datum)}
    watches = {
        (part, name): _watch(run, observed, part, entries, outages.get(part, []), name, level)
        for part, entries in parts.items()
        for name, level in run.study.target.levels.items()
    }
    return tables | warning_tables(watches)


def _rows(part: str, entries: Entries, observed: pd.Series, clock: Clock) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "issue_time": time,
            "lead_hours": float(one["lead_hours"]),
            "valid_time": time + (one["lead_hours"] * HOUR).round("s"),
            "part": part,
            "forecast": one["value"],
            "persistence": np.nan if one["persistence"] is None else one["persistence"],
            **{f"q{100 * float(level):02.0f}": value for level, value in one["quantiles"].items()},
            "status": content["status"],
        }
        for time, content in entries.items()
        for one in content["forecasts"]
    )
    table.insert(4, "observed", observed.reindex(table.valid_time).to_numpy())
    return clock.label_table(table)


def _watch(
    run: Contents,
    observed: pd.Series,
    part: str,
    entries: Entries,
    outages: list[pd.Timestamp],
    name: str,
    level: float,
) -> LevelWatch:
    """Each entry answers for its horizon. Live, so does the silence between two entries."""
    said = {
        time: one
        for time, content in entries.items()
        for one in content["warnings"]
        if (one["name"], one["level"]) == (name, level)
    }
    issued = pd.DataFrame(said.values(), list(said), ["chance", "is_warned"]).reindex(
        observed.index
    )
    times, horizon = [*entries, *outages], max(run.study.target.leads, default=ZERO)
    logged = pd.Series(observed.index.isin(times))
    scored = logged.rolling(max(run.clock.steps(horizon), 1), min_periods=1).max().to_numpy() > 0
    if part == "live":
        scored |= (observed.index >= min(times)) & (observed.index <= max(times))
    return LevelWatch(
        observed=observed,
        highest_ahead=highest_ahead(observed, run.clock.steps(horizon)),
        chance=issued.chance.to_numpy(float),
        scored=scored,
        level=level,
        warned=issued.is_warned.eq(True).to_numpy(),
        horizon=horizon,
        clock=run.clock,
        every_step=False,
    )
