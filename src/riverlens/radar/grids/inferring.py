"""What a product's files leave unsaid, and its values show: its code for dry, and running totals.

These are judged by the oldest frames, so that a forecast reads what the hindcast did.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from riverlens.clock import duration_words, format_duration
from riverlens.errors import InputError
from riverlens.radar.grids.amounts import RainUnit
from riverlens.radar.grids.catalogue import in_seconds
from riverlens.radar.grids.layout import GridFile
from riverlens.radar.grids.names import seeming_periods
from riverlens.records.conventions import Restarts, running_parts
from riverlens.records.formats import era5
from riverlens.records.request import SECONDS_A_DAY, as_duration
from riverlens.records.series.rain import looks_cumulative
from riverlens.records.units import standard_spelling
from riverlens.study.radar import RadarSettings

# Consecutive frames' ends, and their values in the basin as (frame, cell), as they were read.
OldestFrames = Iterator[tuple[np.ndarray, np.ndarray]]

_WET_FRAMES_TO_JUDGE = 3
_CELLS_TO_JUDGE = 30
_RISES_TO_BELIEVE = 24
_ROUNDING_MM = 0.02


@dataclass
class Inferred:
    """How a product's values are to be read, beyond what its files state.

    `empty` is the value of a dry cell that is left empty, and `restarts` are ERA5-Land's.
    `remarks` and `cautions` say how the values were understood.
    """

    empty: float | None = None
    restarts: Restarts | None = None
    remarks: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def infer_conventions(
    file: GridFile,
    frames: pd.DataFrame,
    amount: RainUnit,
    oldest: Callable[[bool], OldestFrames],
    table: str,
) -> Inferred:
    """Judge a product by a file, and the `frames` near it, of which its own come first.

    `oldest` gives the oldest frames, decoded if it is passed True.
    """
    radar = amount.radar
    first = frames.iloc[0]
    inferred = Inferred()
    unit = standard_spelling(radar.unit or file.unit or "")
    if radar.cumulative and amount.per:
        raise InputError(
            f"[{table}] is in {unit}, which cannot be a running total. Remove cumulative, or "
            "correct unit."
        )
    if file.caution and not radar.stamp:
        inferred.cautions.append(file.caution)
    if radar.empty == "dry" and not file.declared.zero:
        inferred.empty = _empty_code(oldest(False), amount)
        if not np.isnan(inferred.empty):
            inferred.remarks.append(f"cells of {inferred.empty:g} are the empty ones, and so dry")
    if amount.per or (first.is_stated and not radar.interval):
        return inferred
    if metres := era5.metres_in_tp(file.name, unit):
        _infer_era5(inferred, file, first, radar, oldest(True), metres)
    elif not (radar.interval or radar.cumulative) and len(frames) > 1:
        _refuse_overlaps(file, frames, table)
    return inferred


def _infer_era5(
    inferred: Inferred,
    file: GridFile,
    first: pd.Series,
    radar: RadarSettings,
    oldest: OldestFrames,
    metres: float,
) -> None:
    """Note whether `tp` holds running totals, as soon as its oldest frames show anything."""
    is_daily = first.interval >= SECONDS_A_DAY
    if is_daily and (file.times is None or era5.are_midnights(in_seconds(file.times))):
        if not radar.stamp:
            inferred.remarks.append(era5.MIDNIGHTS)
        return
    evidence: era5.Evidence = "dry"
    times = np.empty(0, int)
    cells = []
    for ends, values in oldest:
        times = np.append(times, ends)
        cells.append(values[:, :: max(values.shape[1] // _CELLS_TO_JUDGE, 1)] * metres)
        evidence = era5.judge(times, np.concatenate(cells))
        if evidence not in ("dry", "too little"):
            break
    inferred.restarts, caution = era5.settle(evidence, radar.cumulative, first.path.name, times)
    if caution:
        inferred.cautions.append(caution)
    if inferred.restarts:
        inferred.remarks.append(era5.TAKEN_APART)


def _refuse_overlaps(file: GridFile, frames: pd.DataFrame, table: str) -> None:
    """Refuse totals that seem to overlap: hourly ones every ten minutes give sixfold rain."""
    periods = seeming_periods(f"{file.name} {file.words}")
    gap = frames.interval.iloc[0]
    if frames.path.is_unique:  # In one name alone, "12h" may be a time of day.
        periods |= set.intersection(*(seeming_periods(path.name) for path in frames.path[:50]))
    if periods and min(periods) > gap:
        period = as_duration(min(periods))
        step = as_duration(gap)
        raise InputError(
            f"{frames.path.iloc[0]} seems to hold totals of {duration_words(period)}, and the "
            f"frames are {duration_words(step)} apart. In [{table}], add interval = "
            f'"{format_duration(period)}" if they overlap, interval = "{format_duration(step)}" if '
            "they follow on, or cumulative = true if they are running totals."
        )


def _empty_code(oldest: OldestFrames, amount: RainUnit) -> float:
    """What stands in the cells without an echo: NaN, or a code below any reading.

    It is the commonest beside rain. An outage may have another code, and then stays one.
    """
    beside_rain = Counter[float]()
    anywhere = Counter[float]()
    wet_frames = 0
    for _, values in oldest:
        is_empty = np.isnan(values) | amount.are_codes(values) | (values == 0)
        is_wet = (values > 0).any(axis=1) & is_empty.any(axis=1)
        for counts, chosen in ((beside_rain, is_empty & is_wet[:, None]), (anywhere, is_empty)):
            codes, numbers = np.unique(np.nan_to_num(values[chosen]), return_counts=True)
            counts.update(dict(zip(codes.tolist(), numbers.tolist(), strict=True)))
        wet_frames += is_wet.sum()
        if wet_frames >= _WET_FRAMES_TO_JUDGE:
            break
    counts = beside_rain or anywhere
    code = max(counts, key=counts.__getitem__, default=0)
    return code if code and not amount.is_listed_missing(code) else np.nan


def looks_running(depths: np.ndarray) -> bool:
    """Whether one cell's frames rise, and rest or only fall to start again, as no rain does."""
    depths = depths[~np.isnan(depths)]
    changes = np.diff(depths)[depths[:-1] > 0]
    rises = (changes > 0).sum()
    falls = (changes < 0).sum()
    is_steady = falls and rises >= max(_RISES_TO_BELIEVE, 10 * falls)
    return bool(is_steady or looks_cumulative(depths, tips=False))


def as_parts(frames: pd.DataFrame, inferred: Inferred, cumulative: bool | None) -> pd.DataFrame:
    """Running totals, each over the `interval` that it adds, and with the frame that it adds to.

    That is at `path_before` and `position_before`, which is -1 if there is none. Other frames
    stay as they are.
    """
    ends = frames.end.to_numpy()
    starts = ends - frames.interval.to_numpy()
    has_bounds = (np.diff(starts)[frames.is_stated.to_numpy()[1:]] == 0).any()
    if cumulative is False or not (inferred.restarts or has_bounds or cumulative):
        return frames
    if inferred.restarts:
        starts = inferred.restarts.last_before(ends)
    elif not has_bounds:
        starts = np.zeros_like(ends)
    goes_on, seconds = running_parts(starts, ends)
    parts = frames.assign(
        interval=seconds,
        is_stated=True,
        path_before=np.roll(frames.path.to_numpy(), 1),
        position_before=np.where(goes_on, np.roll(frames.position, 1), -1),
    )
    return parts[seconds > 0]


def added(totals: np.ndarray, before: np.ndarray, may_restart: bool) -> np.ndarray:
    """What frames of running totals add. With `may_restart`, one that falls has started anew."""
    changes = totals - before
    if may_restart:
        wet = (before > _ROUNDING_MM) & ~np.isnan(changes)
        # A total never falls, and heavy rain may hide its new start in many of the cells.
        restarts = 4 * (changes < -_ROUNDING_MM).sum(axis=(1, 2)) > wet.sum(axis=(1, 2))
        changes[restarts] = totals[restarts]
    changes[(changes < 0) & (changes >= -_ROUNDING_MM)] = 0
    return changes
