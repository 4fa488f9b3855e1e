"""A forecast as it is handed to people and programs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverlens.clock import HOUR, Clock
from riverlens.common.words import capitalised
from riverlens.features import Gauge
from riverlens.issuing.rainfall import Rainfall
from riverlens.issuing.scenario import Scenario
from riverlens.issuing.situation import GaugeState
from riverlens.postprocess.analogues import Analogue
from riverlens.study.duty import DutySettings
from riverlens.study.target import Impacts

TRACE_COLUMNS = ["trace", "valid_time", "value"]
OVERRIDDEN = "by hand: "

Trend = Literal["peaking", "rising", "not rising"]


@dataclass(frozen=True)
class Span:
    """The time between two labels, which are as close together as the leads are."""

    after: pd.Timestamp
    by: pd.Timestamp


@dataclass(frozen=True)
class Peak:
    """The highest forecast. Its `quantiles` are of the highest value at any step in the horizon.

    The river is "rising" if that forecast is the last, and "not rising" if none shows a rise.
    """

    value: float
    time: pd.Timestamp
    span: Span
    trend: Trend
    quantiles: dict[float, float]
    sees_rain: bool = True


@dataclass(frozen=True)
class ThresholdExceedance:
    """The outlook for one warning level.

    `chance` is that of being above the level at any step within the horizon. `earliest` is when the
    chance first calls for a warning, and `expected` when the forecast itself first passes the
    level. `last_above` is the label of the latest recent reading above it. `doubt` says why a
    gauge's state has overruled the chance, if it has.
    """

    name: str
    level: float
    chance: float
    is_above: bool
    is_warned: bool
    earliest: Span | None
    expected: Span | None
    last_above: pd.Timestamp | None
    doubt: str


def find_peak(
    times: Sequence[pd.Timestamp], values: np.ndarray, present: float, quantiles: dict[float, float]
) -> Peak:
    """The peak of some forecast values. `times` has the issue time, and then each valid time."""
    top = int(values.argmax())
    is_last = top == len(values) - 1
    span = Span(times[top], times[top + 1 if is_last else top + 2])
    trend: Trend = "rising" if is_last else "peaking"
    if values[top] <= present:
        trend = "not rising"
    return Peak(float(values[top]), times[top + 1], span, trend, quantiles)


def first_span(times: Sequence[pd.Timestamp], reached: np.ndarray) -> Span | None:
    """The span up to the first lead that is marked, from the one before."""
    first = int(reached.argmax())
    return Span(times[first], times[first + 1]) if reached.any() else None


@dataclass(frozen=True)
class Outflow:
    """A reservoir's flows at one lead. The `outflow` is the release plus the spill."""

    outflow: float
    outflow_quantiles: dict[float, float]
    inflow: float
    flow_unit: str
    spill_chance: float


@dataclass(frozen=True)
class LeadForecast:
    """One lead's forecast: `base` plus `contributions` is `value`. `valid_time` is a label."""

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
    lake: Outflow | None = None

    @property
    def outflow(self) -> float | None:
        return self.lake.outflow if self.lake else None


@dataclass(frozen=True)
class InputState:
    """A gauge's newest reading in use, or a weather forecast's newest issue. Its time is a label.

    `why` is the reason for any `state` but "ok".
    """

    series: str
    last_time: pd.Timestamp
    last_value: float
    age_hours: float
    is_late: bool
    state: GaugeState
    why: str


@dataclass(frozen=True, repr=False)
class Notice:
    """What a forecast and the lack of one have in common. `issue_time` is a label.

    It `is_current` if it speaks of the present by the wall clock, and not of a past time.
    """

    title: str
    issue_time: pd.Timestamp
    target: Gauge
    gauges: dict[str, Gauge]
    clock: Clock
    levels: dict[str, float]
    duty: DutySettings
    is_current: bool
    impacts: Impacts = field(default_factory=dict, kw_only=True)
    floods: dict[str, float] = field(default_factory=dict, kw_only=True)

    @property
    def unit(self) -> str:
        return self.target.unit

    def to_dict(self) -> dict:
        """The notice as `--format json` gives it."""
        return {
            "name": self.title,
            "issue_time": self.issue_time.isoformat(),
            "series": self.target.name,
            "unit": self.unit,
        }


@dataclass(frozen=True, repr=False)
class NoForecast(Notice):
    """The notice that stands for a missing forecast, so that silence cannot pass for calm."""

    reason: str
    leads: tuple[pd.Timedelta, ...]

    @property
    def words(self) -> str:
        return f"No forecast, which does not mean no flood: {self.reason}"

    def to_dict(self) -> dict:
        return super().to_dict() | {"status": "no forecast", "reason": self.words, "forecasts": []}

    def trace_table(self) -> pd.DataFrame:
        return pd.DataFrame(columns=TRACE_COLUMNS)

    def to_frame(self) -> pd.DataFrame:
        row = {"issue_time": self.issue_time, "lead_hours": None, "valid_time": None, "value": None}
        return pd.DataFrame(
            [row | {"unit": self.unit, "reason": self.words, "status": "no forecast"}]
        )


@dataclass(frozen=True, repr=False)
class Forecast(Notice):
    """A forecast for every lead, with its warnings and the state of its inputs.

    `model` says which one answered: "verified" on a test period, "untested" if the study has none,
    or "refitted" on all the data. `traces` are the equally likely hydrographs, as times by traces,
    from which every other number is read. `observed` is the target's recent past, by label. `age`
    is the wall clock's time since the issue, unless that was chosen. `unsettled` has the reasons
    why no warning may be lowered now. `cautions` are about the model itself, the verdict first.
    """

    model: str
    forecasts: tuple[LeadForecast, ...]
    traces: pd.DataFrame
    peak: Peak
    warnings: tuple[ThresholdExceedance, ...]
    inputs: tuple[InputState, ...]
    unsettled: tuple[str, ...]
    analogues: tuple[Analogue, ...]
    observed: pd.Series
    scenario: Scenario | None
    age: pd.Timedelta | None
    rainfall: Rainfall
    cautions: tuple[str, ...] = ()
    record: float = np.inf  # the highest reading that the model has learned from
    spill: ThresholdExceedance | None = None  # the outlook for a spillway's crest

    @property
    def status(self) -> str:
        if self.scenario:
            return "scenario"
        return "degraded" if any(reading.state != "ok" for reading in self.inputs) else "ok"

    @property
    def horizon(self) -> pd.Timedelta:
        return self.forecasts[-1].lead

    @property
    def overrides(self) -> list[str]:
        """A sentence on each change by a forecaster that bears on it."""
        flags = self.forecasts[0].flags
        return [f"{capitalised(flag)}." for flag in flags if flag.startswith(OVERRIDDEN)]

    @property
    def is_target_sound(self) -> bool:
        return all(
            reading.state == "ok" for reading in self.inputs if reading.series == self.target.name
        )

    def to_dict(self) -> dict:
        return super().to_dict() | {
            "status": self.status,
            "model": self.model,
            "cautions": list(self.cautions),
            "scenario": self.scenario.words if self.scenario else None,
            "data_age_hours": None if self.age is None else self.age // HOUR,
            "forecasts": [
                {"lead_hours": _tidy(part.lead / HOUR)}
                | _plain(part, ("lead", "lake"))
                | (_plain(part.lake) if part.lake else {})
                | self._rated(part)
                for part in self.forecasts
            ],
            "peak": _plain(self.peak) | self._rated(self.peak),
            "warnings": [_plain(part) | self._across(part.level) for part in self.warnings],
            **({f"{rating.gives}_unit": rating.unit} if (rating := self.target.rating) else {}),
            **({"spill": _plain(self.spill)} if self.spill else {}),
            "inputs": _plain(self.inputs),
            "unsettled": list(self.unsettled),
            "similar_floods": _plain(self.analogues),
            **self.rainfall.to_dict(),
        }

    def _across(self, values: ArrayLike, suffix: str = "") -> dict[str, Any]:
        """Some values as the rating gives them, under the name of that quantity."""
        rating = self.target.rating
        return {rating.gives + suffix: rating.across(values).tolist()} if rating else {}

    def _rated(self, forecast: LeadForecast | Peak) -> dict[str, Any]:
        """A value and its quantiles through the rating, which keeps the traces' order."""
        if (rating := self.target.rating) is None:
            return {}
        value, *band = rating.across([forecast.value, *forecast.quantiles.values()]).tolist()
        quantiles = dict(zip(forecast.quantiles, band, strict=True))
        return _plain({rating.gives: {"value": value, "quantiles": quantiles}})

    def trace_table(self) -> pd.DataFrame:
        """A row for each trace and time, as `--format traces` gives it."""
        table = self.traces.melt(ignore_index=False).reset_index()[TRACE_COLUMNS]
        return table.assign(**self._across(table.value))

    def to_frame(self) -> pd.DataFrame:
        """A row for each lead, as `--format csv` gives it."""
        return pd.DataFrame(
            {
                "issue_time": self.issue_time,
                "lead_hours": lead.lead / HOUR,
                "valid_time": lead.valid_time,
                "value": lead.value,
                "unit": self.unit,
                "persistence": lead.persistence,
                **{f"q{100 * level:02.0f}": value for level, value in lead.quantiles.items()},
                **{f"exceedance_{name}": chance for name, chance in lead.exceedance.items()},
                **{f"within_horizon_{level.name}": level.chance for level in self.warnings},
                **(
                    {"outflow": lead.outflow, "spill_chance": lead.lake.spill_chance}
                    if lead.lake
                    else {}
                ),
                "base": lead.base,
                **{f"contribution_{name}": part for name, part in lead.contributions.items()},
                "reason": lead.reason,
                "flags": "; ".join(lead.flags),
                "status": self.status,
                "cautions": " ".join(self.cautions),
                **self._across(lead.value),
                **self._across(lead.quantiles[0.05], "_q05"),
                **self._across(lead.quantiles[0.95], "_q95"),
            }
            for lead in self.forecasts
        )


def _plain(value: Any, without: tuple[str, ...] = ()) -> Any:
    """A value as JSON can hold it, with null for what is missing."""
    if is_dataclass(value):
        value = {f.name: getattr(value, f.name) for f in fields(value) if f.name not in without}
    if isinstance(value, dict):
        return {
            key if isinstance(key, str) else f"{key:g}": _plain(part) for key, part in value.items()
        }
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    if pd.isna(value):
        return None
    return value.isoformat() if isinstance(value, pd.Timestamp) else value


def _tidy(number: float) -> float:
    return int(number) if number.is_integer() else number
