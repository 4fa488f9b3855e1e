"""What a flood is on one river, as plain numbers that can be saved with a model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverlens.clock import HOUR
from riverlens.errors import InputError


@dataclass(frozen=True)
class EventRule:
    """What a flood is on one river.

    `EventRule(**json.loads(text))` restores what `dataclasses.asdict` gave. Floods peak above
    `threshold`, and flood conditions hold above `flood_flow`. `windows` are the user's own, as ISO
    instants. The other fields are `EventSettings`', resolved.
    """

    threshold: float
    flood_flow: float
    datum: float
    baseflow_hours: float
    interflow_hours: float
    overland_hours: float
    quick_share: float
    overland_share: float
    separation_hours: float
    trough_ratio: float
    before_hours: float | None = None
    after_hours: float | None = None
    windows: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        # JSON gives lists back.
        object.__setattr__(self, "windows", tuple(map(tuple, self.windows)))

    @property
    def longest_limb_hours(self) -> float:
        """How far a flood reaches from its peak: overland flow is gone by then."""
        return max(6 * self.overland_hours, 48)


def in_flood(flow_now: ArrayLike, rule: EventRule) -> np.ndarray:
    """Whether a flow, or each of many, is like those in the training floods. Missing is not."""
    return np.greater(np.asarray(flow_now, float), rule.flood_flow)


def step_hours(flow: pd.Series) -> float:
    """The step of a series' index, which must be regular."""
    if isinstance(flow.index, pd.DatetimeIndex) and flow.index.tz is not None:
        steps = (flow.index[1:] - flow.index[:-1]).unique() / HOUR
        if len(steps) <= 1 and (steps > 0).all():
            # With fewer than two rows, no result depends on the step.
            return float(steps[0]) if len(steps) else 1.0
    raise InputError(
        f'The series "{flow.name or "flow"}" needs rising times with a zone, at one step. '
        "Use tz_localize and asfreq, and leave missing values as NaN."
    )
