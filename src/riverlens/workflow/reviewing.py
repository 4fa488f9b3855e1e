"""Verify the logged forecasts against what the river then did."""

import math
from collections.abc import Iterator
from itertools import chain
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
from riverlens.storage.ledger import Ledger, known_sites
from riverlens.storage.logbook import Entry, opened, site_entries
from riverlens.storage.old_logs import old_entries
from riverlens.storage.site_keys import ONE_RIVER, find_site, site_keys
from riverlens.verification import LevelWatch, band_table, score_table, warning_tables


class _Logged(NamedTuple):
    """What scores need of a forecast. `numbers` has a row for each lead, under the `columns`."""

    status: str
    columns: tuple[str, ...]
    numbers: np.ndarray
    chances: dict[float, float]


class _Part(NamedTuple):
    """By issue instant in seconds: the first forecast, and the height of the level in force."""

    forecasts: dict[int, _Logged]
    outages: set[int]
    heights: dict[int, float]


def review_log(
    run: Contents, rating: GaugeRating | None, observed: pd.Series, path: Path
) -> Tables:
    """Tables like a run's. Their `part` is "live", or "replay" for forecasts of a past time.

    Where forecasters have departed from the model, its own advice is the part "model".
    """
    gauge = run.feature_set.target_gauge
    levels = with_levels_moved(run.study, gauge.unit, rating).levels
    parts = _parts(_entries(run, path), levels, rating)
    if not any(part.forecasts for part in parts.values()):
        raise InputError(
            f'{path} holds no forecast for "{run.study.title}". Check the log and the run.'
        )

    rows = [
        _rows(name, part, observed, run.clock) for name, part in parts.items() if part.forecasts
    ]
    counts = [(name, len(part.forecasts), len(part.outages)) for name, part in parts.items()]
    tables = {
        "issued": pd.concat(rows, ignore_index=True),
        "counts": pd.DataFrame(counts, columns=["part", "forecasts", "no_forecast"]),
    }
    scored = tables["issued"].dropna(subset=["observed", "persistence"]).assign(fold="all")
    if len(scored):
        tables |= {"scores": score_table(scored), "bands": band_table(scored, gauge.scale.floor)}
    watches = {
        (name, level): _watch(run, observed, part, height, is_live=name != "replay")
        for name, part in parts.items()
        for level, height in levels.items()
    }
    return tables | warning_tables(watches)


def _entries(run: Contents, path: Path) -> Iterator[Entry]:
    """The run's entries in a log, those of earlier releases first."""
    key = site_keys(run.study, run.amendment, path)[ONE_RIVER]
    site = find_site(key, known_sites(Ledger(path).read()), path)
    unit = run.feature_set.target_gauge.unit
    with opened(path, writes=False) as log:
        newer = site_entries(log, site) if site else ()
        for entry in chain(old_entries(log, key.title, key.series), newer):
            if entry.content["unit"] != unit:
                raise InputError(
                    f'{path} has forecasts in "{entry.content["unit"]}", and this run is in '
                    f'"{unit}". Give the run that issued them.'
                )
            yield entry


def _parts(
    entries: Iterator[Entry], levels: dict[str, float], rating: GaugeRating | None
) -> dict[str, _Part]:
    """The entries sorted into "live", "replay" and, if a forecaster has acted, "model"."""
    parts: dict[str, _Part] = {}
    moved: dict[float | None, float] = {}
    has_desk = False
    for issued, is_current, height, content in entries:
        moved |= _moved(content, levels, rating)
        advised = content.get("advised", {"level": height}) or {"level": None}
        is_adjusted = any(ADJUSTMENT in lead["contributions"] for lead in content["forecasts"])
        has_desk |= is_adjusted or advised["level"] != height
        views = {"live": height, "model": advised["level"]} if is_current else {"replay": height}
        for name, standing in views.items():
            part = parts.setdefault(name, _Part({}, set(), {}))
            part.heights[issued] = -np.inf if standing is None else moved.get(standing, standing)
            if not content["forecasts"]:
                part.outages.add(issued)
            elif issued not in part.forecasts or (is_adjusted and name == "live"):
                part.forecasts[issued] = _logged(content, moved, is_models=name == "model")
    if not has_desk:
        parts.pop("model", None)
    return parts


def _moved(
    content: dict, levels: dict[str, float], rating: GaugeRating | None
) -> dict[float | None, float]:
    """By their logged heights, the `levels` that only a change of the rating has moved."""
    return {
        logged["level"]: levels[logged["name"]]
        for logged in content.get("warnings", ())
        if rating and rating.gives in logged and logged["name"] in levels
        if math.isclose(logged[rating.gives], rating.across(levels[logged["name"]]), rel_tol=1e-5)
    }


def _logged(content: dict, moved: dict[float | None, float], *, is_models: bool) -> _Logged:
    leads = content["forecasts"]
    quantiles = (f"q{100 * float(level):02.0f}" for level in leads[0]["quantiles"])
    numbers = []
    for lead in leads:
        shift = lead["contributions"].get(ADJUSTMENT, 0) if is_models else 0
        band = (quantile - shift for quantile in lead["quantiles"].values())
        numbers.append([lead["lead_hours"], lead["value"] - shift, lead["persistence"], *band])
    chances = {warning["level"]: warning["chance"] for warning in content["warnings"]}
    return _Logged(
        content["status"],
        ("lead_hours", "forecast", "persistence", *quantiles),
        np.array(numbers, float),
        {moved.get(height, height): chance for height, chance in chances.items()},
    )


def _instants(seconds: list[int] | np.ndarray, clock: Clock) -> pd.DatetimeIndex:
    return pd.to_datetime(seconds, unit="s", utc=True).tz_convert(clock.zone)


def _rows(name: str, part: _Part, observed: pd.Series, clock: Clock) -> pd.DataFrame:
    """A row for each issue time and lead. Releases differ in the quantiles that they logged."""
    tables = []
    for columns in {logged.columns for logged in part.forecasts.values()}:
        alike = {
            time: logged for time, logged in part.forecasts.items() if logged.columns == columns
        }
        statuses, _, numbers, _ = zip(*alike.values(), strict=True)
        counts = list(map(len, numbers))
        table = pd.DataFrame(np.vstack(numbers), columns=columns)
        table.insert(0, "issue_time", _instants(np.repeat(list(alike), counts), clock))
        tables.append(table.assign(status=np.array(statuses, object).repeat(counts)))
    table = pd.concat(tables).sort_values(["issue_time", "lead_hours"], ignore_index=True)
    table.insert(2, "valid_time", table.issue_time + (table.lead_hours * HOUR).dt.round("s"))
    table.insert(3, "part", name)
    table.insert(4, "observed", observed.reindex(table.valid_time).to_numpy())
    return clock.label_table(table)


def _watch(
    run: Contents, observed: pd.Series, part: _Part, level: float, *, is_live: bool
) -> LevelWatch:
    """What was said of a level. An entry answers for its horizon and, live, until the next."""
    clock = run.clock
    horizon = max(run.study.target.leads, default=ZERO)
    chances = [logged.chances.get(level) for logged in part.forecasts.values()]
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
