"""What a product's files leave unsaid, and its values show: its code for dry, and its totals.

These are judged by the oldest frames, so that a forecast reads what the hindcast did.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from riverlens.clock import duration_words, format_duration
from riverlens.errors import InputError
from riverlens.radar.grids.amounts import Amount
from riverlens.radar.grids.layout import GridFile
from riverlens.radar.grids.names import seeming_periods
from riverlens.radar.grids.stamps import in_seconds
from riverlens.records.conventions import Restarts
from riverlens.records.formats import era5
from riverlens.records.request import SECONDS_A_DAY, as_duration
from riverlens.records.units import standard_spelling

# Consecutive frames' ends, and their values in the basin as (frame, cell), as they were read.
Opening = Iterator[tuple[np.ndarray, np.ndarray]]

_WET_FRAMES_TO_JUDGE = 3
_CELLS_TO_JUDGE = 30


@dataclass
class Habits:
    """`empty` is the value of a dry cell that is left empty, and `restarts` are ERA5-Land's.

    `remarks` and `cautions` say how the values were understood.
    """

    empty: float | None = None
    restarts: Restarts | None = None
    remarks: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def learn_habits(
    file: GridFile,
    frames: pd.DataFrame,
    amount: Amount,
    opening: Callable[[bool], Opening],
    table: str,
) -> Habits:
    """`frames` are those near the file, which comes first. `opening(True)` has no codes left."""
    radar, first, habits = amount.radar, frames.iloc[0], Habits()
    unit = standard_spelling(radar.unit or file.unit or "")
    if radar.cumulative and amount.per:
        raise InputError(
            f"[{table}] is in {unit}, which cannot be a running total. Remove cumulative, or "
            "correct unit."
        )
    if file.caution and not radar.stamp:
        habits.cautions.append(file.caution)
    if radar.empty == "dry" and not file.declared.zero:
        habits.empty = _empty_code(opening(False), amount)
        if not np.isnan(habits.empty):
            habits.remarks.append(f"cells of {habits.empty:g} are the empty ones, and so dry")
    if amount.per or (first.is_stated and not radar.interval):
        return habits
    if not (metres := era5.metres_in_tp(file.name, unit)):
        if not (radar.interval or radar.cumulative) and len(frames) > 1:
            _refuse_overlaps(file, frames, table)
    elif first.interval >= SECONDS_A_DAY and _are_dates(file):
        habits.remarks += [] if radar.stamp else [era5.MIDNIGHTS]
    else:
        evidence, times = _era5_evidence(opening(True), metres)
        habits.restarts, caution = era5.settle(evidence, radar.cumulative, first.path.name, times)
        habits.cautions += [caution] if caution else []
        habits.remarks += [era5.TAKEN_APART] if habits.restarts else []
    return habits


def _are_dates(file: GridFile) -> bool:
    return file.times is None or era5.are_midnights(in_seconds(file.times))


def _refuse_overlaps(file: GridFile, frames: pd.DataFrame, table: str) -> None:
    """Hourly totals every ten minutes would otherwise give six times the rain."""
    periods, gap = seeming_periods(f"{file.name} {file.words}"), frames.interval.iloc[0]
    if frames.path.is_unique:  # In one name alone, "12h" may be a time of day.
        periods |= set.intersection(*(seeming_periods(path.name) for path in frames.path[:50]))
    if periods and min(periods) > gap:
        period, own = as_duration(min(periods)), as_duration(gap)
        raise InputError(
            f"{frames.path.iloc[0]} seems to hold totals of {duration_words(period)}, and the "
            f"frames are {duration_words(own)} apart. In [{table}], add interval = "
            f'"{format_duration(period)}" if they overlap, interval = "{format_duration(own)}" if '
            "they follow on, or cumulative = true if they are running totals."
        )


def _empty_code(opening: Opening, amount: Amount) -> float:
    """What stands in the cells without an echo: NaN, or a code below any reading.

    It is the commonest beside rain. An outage may have another code, and then stays one.
    """
    beside_rain, anywhere, wet_frames = Counter[float](), Counter[float](), 0
    for _, values in opening:
        is_empty = np.isnan(values) | amount.are_codes(values) | (values == 0)
        is_wet = (values > 0).any(axis=1) & is_empty.any(axis=1)
        for counts, chosen in ((beside_rain, is_empty & is_wet[:, None]), (anywhere, is_empty)):
            codes, numbers = np.unique(np.nan_to_num(values[chosen]), return_counts=True)
            counts.update(dict(zip(codes.tolist(), numbers.tolist(), strict=True)))
        if (wet_frames := wet_frames + is_wet.sum()) >= _WET_FRAMES_TO_JUDGE:
            break
    counts = beside_rain or anywhere
    code = max(counts, key=lambda code: counts[code], default=0)
    return code if code and not amount.is_listed_missing(code) else np.nan


def _era5_evidence(opening: Opening, metres: float) -> tuple[era5.Evidence, np.ndarray]:
    """What `tp` shows, as soon as it shows anything, and the times that were looked at."""
    evidence: era5.Evidence = "dry"
    times, cells = [np.empty(0, int)], []
    for ends, values in opening:
        times.append(ends)
        cells.append(values[:, :: max(values.shape[1] // _CELLS_TO_JUDGE, 1)] * metres)
        evidence = era5.judge(np.concatenate(times), np.concatenate(cells))
        if evidence not in ("dry", "too little"):
            break
    return evidence, np.concatenate(times)
