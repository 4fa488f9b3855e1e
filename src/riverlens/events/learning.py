"""Turn settings and a training record into a rule, with recession constants and windows."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, Clock
from riverlens.common.words import count_words
from riverlens.errors import InputError
from riverlens.events.rule import EventRule, step_hours
from riverlens.events.windows import find_events, flood_phases, independent_peaks
from riverlens.study.events import EventSettings

# A stretch still counts as falling if gauge noise lifts it by this factor.
WOBBLE = 1.03
FEWEST_STRETCHES = 5
DEFAULT_PERCENTILE = 90
# Low enough to stand for an empty channel, and not set by one faulty reading.
DATUM_QUANTILE = 0.01
# Peaks closer than this are bursts of one storm, however quick the river.
SHORTEST_SEPARATION_HOURS = 12.0
# A window's reach before and after its peak, in times of concentration.
CONCENTRATION_TIMES = 2, 4
YEAR = 365.25 * DAY


def giandotti(area_km2: float, length_km: float, relief_m: float) -> pd.Timedelta:
    """Giandotti's time of concentration.

    Parameters
    ----------
    area_km2, length_km, relief_m
        The catchment's area, its main stream's length, and its mean height above the outlet.

    Returns
    -------
    pandas.Timedelta
        (4 sqrt(area) + 1.5 length) / (0.8 sqrt(relief)) hours, to the minute.
    """
    if not all(0 < size < math.inf for size in (area_km2, length_km, relief_m)):
        raise InputError(
            f"The geometry is {area_km2} km2, {length_km} km and {relief_m} m. "
            "Give an area, a length and a relief above zero."
        )
    hours = (4 * math.sqrt(area_km2) + 1.5 * length_km) / (0.8 * math.sqrt(relief_m))
    return pd.Timedelta(minutes=round(60 * hours))


class _Recession(NamedTuple):
    flow_quantiles: tuple[float, float]
    span_hours: float
    constant_quantile: float
    fallback_hours: float


# Each component rules the recessions at its own height. Spans are in time, so that the estimates
# hardly depend on the step. Overland flow takes a steep quantile, since a rounded crest is slow.
_BASEFLOW = _Recession((0.2, 0.6), 72, 0.5, 500)
_INTERFLOW = _Recession((0.7, 0.95), 12, 0.5, 60)
_OVERLAND = _Recession((0.97, 1.0), 3, 0.25, 5)


def recession_hours(height: pd.Series, step_hours: float) -> list[float]:
    """The constants of baseflow, interflow and overland flow, slowest first.

    A stretch that falls from a to b in the time T has the constant T / ln(a / b).
    """
    flowing = height.where(height > 0)
    kinds = _BASEFLOW, _INTERFLOW, _OVERLAND
    return sorted((_estimate(flowing, step_hours, kind) for kind in kinds), reverse=True)


def _estimate(height: pd.Series, step_hours: float, kind: _Recession) -> float:
    steps = math.ceil(kind.span_hours / step_hours)
    first = height.shift(steps)
    stretch = height.rolling(steps + 1)
    is_falling = (
        (height < first) & (stretch.max() <= WOBBLE * first) & (height <= WOBBLE * stretch.min())
    )
    falls = (first / height)[is_falling & first.between(*height.quantile(kind.flow_quantiles))]
    if len(falls) < FEWEST_STRETCHES:
        return max(kind.fallback_hours, step_hours)
    return float(np.quantile(steps * step_hours / np.log(falls), kind.constant_quantile))


def learn_event_rule(flow: pd.Series, clock: Clock, settings: EventSettings) -> EventRule:
    """Learn what a flood is on one river, by resolving every setting that was left open.

    Parameters
    ----------
    flow
        A series on a regular index with a zone. Blank the test period first.
    clock, settings
        The series' step and zone, and a study's `[events]`.

    Returns
    -------
    EventRule
        Thresholds, recession constants and windows.
    """
    if flow.isna().all():
        raise InputError(
            f'The series "{flow.name or "flow"}" has no values to learn floods from. '
            "Check its file, or shorten the test period in [split]."
        )
    rule = _rule_without_threshold(flow, clock, settings)
    rule = replace(rule, threshold=_threshold(flow, clock, settings, rule))
    # Floods start well below their threshold, and a model that learns from them sees that too.
    in_floods = flow[flood_phases(flow, find_events(flow, rule)).notna()]
    return replace(rule, flood_flow=float(np.fmin(rule.threshold, in_floods.quantile(0.25))))


def require_events(flow: pd.Series, rule: EventRule, needed: int) -> pd.DataFrame:
    """The events, or an error that says how to get `needed` of them."""
    events = find_events(flow, rule)
    if len(events) >= needed:
        return events
    found = count_words(len(events), "flood")
    if rule.windows:
        raise InputError(
            f"[events] windows give {found} with flow to learn from, and {needed} are needed. "
            "Add windows, or use fewer folds in [split]."
        )
    heights = _peak_heights(flow, rule)
    if len(heights) < needed:
        fix = (
            f"No threshold gives more than {len(heights)}: add data, or use fewer folds in [split]."
        )
    else:
        threshold = _threshold_for(needed, heights, rule.datum)
        fix = f"threshold = {threshold} would give {np.sum(heights > threshold)}."
    raise InputError(
        f"[events] finds {found} above {rule.threshold:.7g}, and {needed} are needed. {fix}"
    )


def _rule_without_threshold(flow: pd.Series, clock: Clock, settings: EventSettings) -> EventRule:
    datum = float(flow.quantile(DATUM_QUANTILE)) if settings.datum is None else settings.datum
    baseflow, interflow, overland = recession_hours(flow - datum, step_hours(flow))
    overland = _hours(settings.overland_recession, overland)
    before, after = settings.before, settings.after
    if settings.geometry:
        concentration = giandotti(**settings.geometry.model_dump())
        rise, fall = (clock.steps_to_cover(n * concentration) for n in CONCENTRATION_TIMES)
        before = rise * clock.step if before is None else before
        after = fall * clock.step if after is None else after
    return EventRule(
        threshold=datum,
        flood_flow=datum,
        datum=datum,
        baseflow_hours=_hours(settings.baseflow_recession, baseflow),
        interflow_hours=_hours(settings.interflow_recession, interflow),
        overland_hours=overland,
        quick_share=settings.quick_share,
        overland_share=settings.overland_share,
        separation_hours=_hours(settings.separation, max(overland, SHORTEST_SEPARATION_HOURS)),
        trough_ratio=settings.trough_ratio,
        before_hours=_reach_hours(before, clock, "[events] before"),
        after_hours=_reach_hours(after, clock, "[events] after"),
        windows=_instants(settings.windows or (), flow, clock),
    )


def _hours(given: pd.Timedelta | None, default: float) -> float:
    return default if given is None else given / HOUR


def _reach_hours(reach: pd.Timedelta | None, clock: Clock, what: str) -> float | None:
    return None if reach is None else clock.steps(reach, what) * clock.step / HOUR


def _instants(
    windows: tuple[tuple[str, str], ...], flow: pd.Series, clock: Clock
) -> tuple[tuple[str, str], ...]:
    """The user's windows in time order. A bare date covers its whole day."""
    spans = []
    for first, last in windows:
        start, end = clock.instant(first), clock.instant(last)
        if ":" not in first and clock.step < DAY:
            start += pd.DateOffset(days=-1)
            start += clock.step
        name = f'["{first}", "{last}"]'
        if start > end:
            raise InputError(f"[events] windows: {name} ends before it starts. Swap the times.")
        if end < flow.index[0] or start > flow.index[-1]:
            raise InputError(
                f"[events] windows: {name} is outside the record, {clock.words(flow.index[0])} "
                f"to {clock.words(flow.index[-1])}. Correct it or remove it."
            )
        spans.append((start, end, name))
    spans.sort()
    for (_, end, earlier), (start, _, later) in itertools.pairwise(spans):
        if start <= end:
            raise InputError(f"[events] windows: {earlier} and {later} overlap. Join or trim them.")
    return tuple((start.isoformat(), end.isoformat()) for start, end, _ in spans)


def _threshold(flow: pd.Series, clock: Clock, settings: EventSettings, rule: EventRule) -> float:
    if settings.threshold is not None:
        return settings.threshold
    if settings.largest:
        return _threshold_of_largest(flow, rule, settings.largest, "largest", "Lower it.")
    if period := settings.return_period_years:
        years = flow.count() * (clock.step / YEAR)
        if period > years:
            raise InputError(
                f"[events] return_period_years is {period:g}, but there are only {years:.2f} years "
                "of flow to learn from. Shorten it, or give the flow itself as threshold."
            )
        count = round(years / period)
        return _threshold_of_largest(flow, rule, count, "return_period_years", "Lengthen it.")
    percentile = settings.percentile or DEFAULT_PERCENTILE
    threshold = float(np.percentile(flow.dropna(), percentile, method="weibull"))
    flowing = flow[flow > rule.datum]
    if settings.percentile is None and threshold <= rule.datum and len(flowing):
        # On a river that is mostly dry, every trickle is above the percentile.
        return float((flowing.median() + rule.datum) / 2)
    return threshold


def _threshold_of_largest(
    flow: pd.Series, rule: EventRule, count: int, key: str, fix: str
) -> float:
    heights = _peak_heights(flow, rule)
    if len(heights) < count:
        raise InputError(
            f"[events] {key} asks for {count} floods, but there are only {len(heights)} "
            f"independent peaks to learn from. {fix}"
        )
    return _threshold_for(count, heights, rule.datum)


def _peak_heights(flow: pd.Series, rule: EventRule) -> np.ndarray:
    """Every independent peak, from the highest down."""
    return np.sort(flow.to_numpy(float)[independent_peaks(flow, rule, rule.datum)])[::-1]


def _threshold_for(count: int, heights: np.ndarray, datum: float) -> float:
    """The roundest number that lets the `count` highest peaks pass, and those that tie."""
    lowest_kept = heights[count - 1]
    highest_left = heights[heights < lowest_kept].max(initial=datum)
    middle = float(lowest_kept + highest_left) / 2
    coarsest = -math.ceil(math.log10(lowest_kept - highest_left))
    choices = (round(middle, digits) for digits in range(coarsest, coarsest + 3))
    return next((n for n in choices if highest_left < n < lowest_kept), float(highest_left))
