"""A forecast as it is handed to people and programs."""

from dataclasses import dataclass

import pandas as pd

from riverlens.clock import HOUR, Clock
from riverlens.features import Gauge


@dataclass(frozen=True)
class LeadForecast:
    """`base` plus the `contributions` of the series is `value`. `valid_time` is a label."""

    lead: pd.Timedelta
    valid_time: pd.Timestamp
    value: float
    persistence: float
    base: float
    contributions: dict[str, float]
    quantiles: dict[float, float]
    exceedance: dict[str, float]
    reason: str
    flags: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Forecast:
    """`model` says which one answered: "verified", or "refitted" on all the data."""

    title: str
    issue_time: pd.Timestamp
    target: Gauge
    gauges: dict[str, Gauge]
    clock: Clock
    model: str
    levels: dict[str, float]
    forecasts: tuple[LeadForecast, ...]

    @property
    def unit(self) -> str:
        return self.target.unit

    def to_dict(self) -> dict:
        """The forecast as `--format json` gives it."""
        return {
            "name": self.title,
            "issue_time": self.issue_time.isoformat(),
            "series": self.target.name,
            "unit": self.unit,
            "model": self.model,
            "forecasts": [
                {
                    "lead_hours": _tidy(one.lead / HOUR),
                    "valid_time": one.valid_time.isoformat(),
                    "value": one.value,
                    "persistence": None if pd.isna(one.persistence) else one.persistence,
                    "base": one.base,
                    "contributions": one.contributions,
                    "quantiles": {f"{level:g}": value for level, value in one.quantiles.items()},
                    "exceedance": one.exceedance,
                    "reason": one.reason,
                    "flags": list(one.flags),
                }
                for one in self.forecasts
            ],
        }

    def to_frame(self) -> pd.DataFrame:
        """A row for each lead, as `--format csv` gives it."""
        return pd.DataFrame(
            {
                "issue_time": self.issue_time,
                "lead_hours": one.lead / HOUR,
                "valid_time": one.valid_time,
                "value": one.value,
                "unit": self.unit,
                "persistence": one.persistence,
                **{f"q{100 * level:02.0f}": value for level, value in one.quantiles.items()},
                **{f"exceedance_{name}": chance for name, chance in one.exceedance.items()},
                "base": one.base,
                **{f"contribution_{name}": part for name, part in one.contributions.items()},
                "reason": one.reason,
                "flags": "; ".join(one.flags),
            }
            for one in self.forecasts
        )

    def __repr__(self) -> str:
        issued = self.clock.label_words(self.issue_time)
        table = self.to_frame()[["lead_hours", "value", "q05", "q95", "reason"]]
        return f"{self.title}, issued {issued} ({self.unit})\n{table.to_string(index=False)}"


def _tidy(number: float) -> float:
    return int(number) if number.is_integer() else number
