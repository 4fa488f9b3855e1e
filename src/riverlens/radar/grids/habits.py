"""What a product's files leave unsaid, and its values show: its code for dry, and its totals.

These are judged by the oldest frames, so that a forecast reads what the hindcast did.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from riverlens.radar.grids.amounts import Amount
from riverlens.records.formats import era5
from riverlens.records.series.rain import looks_cumulative
from riverlens.records.totals import running_parts

# Consecutive frames' ends, and their values in the basin as (frame, cell), as they were read.
Opening = Iterator[tuple[np.ndarray, np.ndarray]]

_WET_FRAMES_TO_JUDGE = 3
_CELLS_TO_JUDGE = 30
_RISES_TO_BELIEVE = 24
_ROUNDING_MM = 0.02


def empty_code(opening: Opening, amount: Amount) -> float:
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


def era5_evidence(opening: Opening, metres: float) -> tuple[era5.Evidence, np.ndarray]:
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


def seems_running(depths: np.ndarray) -> bool:
    """Whether one cell's frames rise, and rest or go on rising, as no rain does."""
    depths = depths[~np.isnan(depths)]
    changes = np.diff(depths)[depths[:-1] > 0]
    is_steady = (changes > 0).sum() >= max(_RISES_TO_BELIEVE, 10 * (changes < 0).sum())
    return bool(is_steady or looks_cumulative(depths, tips=False))


def as_parts(frames: pd.DataFrame, starts: np.ndarray) -> pd.DataFrame:
    """Running totals, each over the `interval` that it adds, and with the frame that it adds to.

    That is at `path_before` and `position_before`, which is -1 if there is none.
    """
    goes_on, seconds = running_parts(starts, frames.end.to_numpy())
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
