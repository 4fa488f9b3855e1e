"""The rain behind a forecast: what fell, what is forecast, and what it would take to flood."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from riverlens.clock import HOUR


@dataclass(frozen=True)
class RainNeeded:
    """The mm in all, spread evenly over the next `hours`, that bring the forecast to a level.

    It is 0 if the river gets there without rain, and None if no storm does it within the leads.
    """

    name: str
    level: float
    hours: float
    mm: float | None


@dataclass(frozen=True)
class Rainfall:
    """The catchment's mm in each step, by label. Each part is empty where there is none.

    `ahead` has the `mean` of the forecast's members, and the `low` and `high` ends of the middle
    80 % of them. `scenario` is the mean of a what-if. `issues` are those in use, by series.
    """

    fallen: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    ahead: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=["mean", "low", "high"])
    )
    scenario: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    needed: tuple[RainNeeded, ...] = ()
    issues: dict[str, pd.DataFrame] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The JSON's `rain_forecast` and `rain_needed`."""
        steps = self.ahead.round(3).add_suffix("_mm").to_dict("index")
        return {
            "rain_forecast": [{"valid_time": t.isoformat()} | mm for t, mm in steps.items()],
            "rain_needed": [vars(storm) for storm in self.needed],
        }

    def forecast_within(self, issued: pd.Timestamp, hours: float) -> float:
        return float(
            sum(mm for time, mm in self.ahead["mean"].items() if time <= issued + hours * HOUR)
        )
