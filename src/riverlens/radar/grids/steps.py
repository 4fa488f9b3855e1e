"""Which frames make up each step of the study's clock."""

import numpy as np
import pandas as pd

from riverlens.clock import duration_words, format_duration
from riverlens.errors import InputError
from riverlens.records.conventions import following_on
from riverlens.records.request import as_duration, as_timestamp
from riverlens.records.series.resampling import TimeGrid

# Scans drift by seconds, which is no overlap.
_LEAST_GAP = 0.8


def plan_steps(frames: pd.DataFrame, grid: TimeGrid, is_rate: bool, table: str) -> pd.DataFrame:
    """The frames with the `slot` that each goes into, by `weight`, and the seconds it `covers`.

    A frame counts in the step that ends next, which is when it is known. One that is longer than
    a step stands until the next is due: a rate holds, and a total is followed by dry steps.
    """
    ends = frames.end + np.maximum(frames.interval - grid.step, 0)
    frames = frames[(ends > grid.first - grid.step) & (frames.end <= grid.ends(grid.count - 1))]
    if not is_rate:
        frames = _without_overlaps(frames, grid, table)
    slots = grid.slot_of(frames.end.to_numpy())
    lasting = np.maximum(grid.slot_of((frames.end + frames.interval).to_numpy()) - slots, 1)
    lasting[frames.interval.to_numpy() <= grid.step] = 1
    plan = frames.iloc[np.repeat(np.arange(len(frames)), lasting)].reset_index(drop=True)
    waited = np.arange(len(plan)) - np.repeat(np.cumsum(lasting) - lasting, lasting)
    plan["slot"] = np.repeat(slots, lasting) + waited
    plan["covers"] = np.minimum(plan.interval, grid.step)
    plan["weight"] = plan.covers / plan.interval if is_rate else (waited == 0).astype(float)
    return plan[plan.slot.between(0, grid.count - 1)].sort_values("slot", kind="stable")


def _without_overlaps(frames: pd.DataFrame, grid: TimeGrid, table: str) -> pd.DataFrame:
    """Of overlapping totals, such as hourly sums every ten minutes, keep those that follow on."""
    odd = frames[(frames.interval < grid.step) & (grid.step % frames.interval > 0)]
    if len(odd):
        length = as_duration(odd.interval.iloc[0])
        raise InputError(
            f"{odd.path.iloc[0]} holds totals of {duration_words(length)}, which do not add up to "
            f"the study's step. Set a step that they fill, or correct interval in [{table}]."
        )
    gaps = frames.end.diff()
    overlaps = gaps < _LEAST_GAP * frames.interval
    if not overlaps.any():
        return frames
    unsure = frames[overlaps & ~frames.is_stated]
    if len(unsure):
        first = unsure.iloc[0]
        gap = as_duration(gaps[first.name])
        raise InputError(
            f"{first.path}: the frame of {as_timestamp(first.end):%Y-%m-%d %H:%M} UTC comes "
            f"{duration_words(gap)} after the last, and most are "
            f"{duration_words(as_duration(first.interval))} apart. In [{table}], list each product "
            f'on its own in file = [...], or add interval = "{format_duration(gap)}".'
        )
    # Anchored to the clock and not to the span, so that a forecast picks what the hindcast did.
    ends = frames.end.to_numpy()
    lengths = frames.interval.to_numpy()
    return frames[following_on(ends, lengths, grid.first % grid.step)]


def add_up(
    values: np.ndarray, plan: pd.DataFrame, step: int, least_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The slots of a plan, and each one's total of the frames that it lists.

    A cell that was seen for under `least_share` of a step is missing. Otherwise the rest of the
    step is taken to be like what was seen.
    """
    slots, firsts = np.unique(plan.slot.to_numpy(), return_index=True)
    weights, covers = (plan[name].to_numpy()[:, None, None] for name in ("weight", "covers"))
    if len(slots) == len(plan) and (covers == step).all():
        return slots, values if (weights == 1).all() else values * weights
    missing = np.isnan(values)
    seen = np.add.reduceat(np.where(missing, 0, covers), firsts)
    totals = np.add.reduceat(np.where(missing, 0, values * weights), firsts)
    return slots, totals * (step / np.where(seen >= least_share * step, seen, np.nan))
