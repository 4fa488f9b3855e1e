"""A dam with a weir and a gate, whose operator follows a rule curve and the demand for power."""

from typing import TypeVar

import numpy as np
import pandas as pd

Levels = TypeVar("Levels", float, np.ndarray)

BED, CREST, TOP = 400.0, 412.0, 416.0
_TARGET_LEVEL = 411.3
_WEIR = 60.0  # m3/s at a head of 1 m
_SHIFT_HOURS, _SUBSTEPS = 8, 6
_DEMAND = (0.4, 1.6, 1.0)  # by shift, over the day's mean
_SHAPE = 25_000.0  # m3 at a depth of 1 m


def tables() -> dict[str, pd.DataFrame]:
    """Those of storage and of the spillway, by their files' names."""
    levels, heads = np.arange(BED, TOP + 0.1, 0.5), np.arange(0, TOP - CREST + 0.1, 0.125)
    spills = (_WEIR * heads**1.5).round(2)
    return {
        "storage.csv": pd.DataFrame({"level (m)": levels, "volume (m3)": _volume(levels)}),
        "spillway.csv": pd.DataFrame({"level (m)": CREST + heads, "flow (m3/s)": spills}),
    }


def operate(inflow: np.ndarray) -> pd.DataFrame:
    """The level at the end of each hour, and the mean release and spill over it."""
    usual, volume, rows = inflow.mean(), _volume(_TARGET_LEVEL), []
    for hour, flow in enumerate(inflow):
        if hour % _SHIFT_HOURS == 0:
            rule = np.clip(1 + 1.5 * (_level(volume) - _TARGET_LEVEL), 0.1, 3)
            release = round(usual * rule * _DEMAND[hour // _SHIFT_HOURS % len(_DEMAND)], 1)
        spilt = 0.0
        for _ in range(_SUBSTEPS):
            spill = _WEIR * max(_level(volume) - CREST, 0) ** 1.5
            volume += (flow - release - spill) * 3600 / _SUBSTEPS
            spilt += spill / _SUBSTEPS
        rows.append((_level(volume), release, spilt))
    return pd.DataFrame(rows, columns=["level", "release", "spill"])


def _volume(level: Levels) -> Levels:
    return _SHAPE * (level - BED) ** 2


def _level(volume: float) -> float:
    return float(BED + (max(volume, 0) / _SHAPE) ** 0.5)
