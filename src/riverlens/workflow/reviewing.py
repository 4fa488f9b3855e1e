"""Verify the logged forecasts against what the river then did."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, ZERO, Clock
from riverlens.common.tables import Tables
from riverlens.errors import InputError
from riverlens.issuing.overrides import ADJUSTMENT
from riverlens.numerics.windows import highest_ahead
from riverlens.records.levels import with_levels_moved
from riverlens.records.stage import GaugeRating
from riverlens.storage.contents import Contents
from riverlens.storage.ledger import Ledger
from riverlens.storage.logbook import Entry, opened, site_entries
from riverlens.storage.old_logs import old_entries
from riverlens.storage.site_keys import ONE_RIVER, find_site, site_keys
from riverlens.verification import LevelWatch, band_table, score_table, warning_tables


class _Said(NamedTuple):
    """What scores need of a forecast. `numbers` has a row for each lead, under the `columns`."""

    status: str
    columns: tuple[str, ...]
    numbers: np.ndarray
    chances: dict[float, float]


class _Part(NamedTuple):
    """By issue instant in seconds: the first forecast, and the height of the level in force."""

    forecasts: dict[int, _Said]
    outages: set[int]
    heights: dict[int, float]


def review_log(
    run: Contents, rating: GaugeRating | None, observed: pd.Series, path: Path
) -> Tables:
    """Tables like a run's. Their `part` is "live", or "replay" for forecasts of a past time.

    Where forecasters have departed from the model, its own advice is the part "model".
    """
    parts, has_desk = dict[str, _Part](), False
    levels = with_levels_moved(run.study, run.feature_set.target_gauge.unit, rating).levels
    moved: dict[float | None, float] = {}
    for issued, is_current, height, content in _entries(run, path):
        if content["unit"] != (unit := run.feature_set.target_gauge.unit):
            raise InputError(
                f'{path} has forecasts in "{content["unit"]}", and this run is in "{unit}". '
                "Give the run that issued them."
            )
        moved |= _moved(content, levels, rating)
        advised = content.get("advised", {"level": height}) or {"level": None}
        is_adjusted = any(ADJUSTMENT in one["contributions"] for one in content["forecasts"])
        has_desk |= is_adjusted or advised["level"] != height
        views = {"live": height, "model": advised["level"]} if is_current else {"replay": height}
        for name, standing in views.items():
            part = parts.setdefault(name, _Part({}, set(), {}))
            part.heights[issued] = -np.inf if standing is None else moved.get(standing, standing)
            if not content["forecasts"]:
                part.outages.add(issued)
            elif issued not in part.forecasts or (is_adjusted and name == "live"):
                part.forecasts[issued] = _said(content, moved, is_models=name == "model")
    if not has_desk:
        parts.pop("model", None)
    if not any(part.forecasts for part in parts.values()):
        raise InputError(
            f'{path} holds no forecast for "{run.study.title}". Check the log and the run.'
        )

    rows = [_rows(n, one, observed, run.clock) for n, one in parts.items() if one.forecasts]
    counts = [(name, len(part.forecasts), len(part.outages)) for name, part in parts.items()]
    tables = {
        "issued": pd.concat(rows, ignore_index=True),
        "counts": pd.DataFrame(counts, columns=["part", "forecasts", "no_forecast"]),
    }
    scored = tables["issued"].dropna(subset=["observed", "persistence"]).assign(fold="all")
    if len(scored):
        datum = run.feature_set.target_gauge.scale.floor
        tables |= {"scores": score_table(scored), "bands": band_table(scored, datum)}
    watches = {
        (part, name): _watch(run, observed, own, level, is_live=part != "replay")
        for part, own in parts.items()
        for name, level in levels.items()
    }
    return tables | warning_tables(watches)


def _entries(run: Contents, path: Path) -> Iterator[Entry]:
    key = site_keys(run.study, run.amendment, path)[ONE_RIVER]
    known = {site: record.key for site, record in Ledger(path).read().items() if record.key}
    with opened(path, writes=False) as log:
        yield from old_entries(log, key.title, key.series)
        if site := find_site(key, known, path):
            yield from site_entries(log, site)


def _moved(
    content: dict, levels: dict[str, float], rating: GaugeRating | None
) -> dict[float | None, float]:
    """By their logged heights, the `levels` that only a change of the rating has moved."""
    return {
        one["level"]: levels[one["name"]]
        for one in content.get("warnings", ())
        if rating and rating.gives in one and one["name"] in levels
        if math.isclose(one[rating.gives], rating.across(levels[one["name"]]), rel_tol=1e-5)
    }


def _said(content: dict, moved: dict[float | None, float], *, is_models: bool) -> _Said:
    leads = content["forecasts"]
    quantiles = (f"q{100 * float(level):02.0f}" for level in leads[0]["quantiles"])
    numbers = []
    for one in leads:
        shift = one["contributions"].get(ADJUSTMENT, 0) * is_models
        value, *band = (number - shift for number in (one["value"], *one["quantiles"].values()))
        numbers.append([one["lead_hours"], value, one["persistence"], *band])
    return _Said(
        content["status"],
        ("lead_hours", "forecast", "persistence", *quantiles),
        np.array(numbers, float),
        {moved.get(one["level"], one["level"]): one["chance"] for one in content["warnings"]},
    )


def _instants(seconds: list[int] | np.ndarray, clock: Clock) -> pd.DatetimeIndex:
    return pd.to_datetime(seconds, unit="s", utc=True).tz_convert(clock.zone)


def _rows(name: str, part: _Part, observed: pd.Series, clock: Clock) -> pd.DataFrame:
    tables = []
    for columns in {one.columns for one in part.forecasts.values()}:
        own = {time: one for time, one in part.forecasts.items() if one.columns == columns}
        counts = [len(one.numbers) for one in own.values()]
        table = pd.DataFrame(np.vstack([one.numbers for one in own.values()]), columns=columns)
        table.insert(0, "issue_time", _instants(np.repeat(list(own), counts), clock))
        statuses = np.array([one.status for one in own.values()], object)
        tables.append(table.assign(status=statuses.repeat(counts)))
    table = pd.concat(tables).sort_values(["issue_time", "lead_hours"], ignore_index=True)
    table.insert(2, "valid_time", table.issue_time + (table.lead_hours * HOUR).dt.round("s"))
    table.insert(3, "part", name)
    table.insert(4, "observed", observed.reindex(table.valid_time).to_numpy())
    return clock.label_table(table)


def _watch(
    run: Contents, observed: pd.Series, part: _Part, level: float, *, is_live: bool
) -> LevelWatch:
    """Each entry answers for its horizon. Live, so does the silence between two entries."""
    clock, horizon = run.clock, max(run.study.target.leads, default=ZERO)
    chances = [one.chances.get(level) for one in part.forecasts.values()]
    chance = pd.Series(chances, _instants(list(part.forecasts), clock), float)
    times = _instants(list(part.heights), clock)
    heights = pd.Series(part.heights.values(), times, float).reindex(observed.index)
    steps = max(clock.steps(horizon), 1)
    scored = heights.notna().rolling(steps, min_periods=1).max().to_numpy() > 0
    if is_live:
        scored |= (observed.index >= times.min()) & (observed.index <= times.max())
    return LevelWatch(
        observed=observed,
        highest_ahead=highest_ahead(observed, clock.steps(horizon)),
        chance=chance.reindex(observed.index).to_numpy(),
        scored=scored,
        level=level,
        warned=(heights.ffill() >= level).to_numpy(),
        horizon=horizon,
        clock=clock,
        every_step=False,
    )
