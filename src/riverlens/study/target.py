"""`[target]`: what to forecast, and how far ahead."""

import math
import re
from numbers import Real
from typing import Annotated, Any

import pandas as pd
from pydantic import Field, FiniteFloat, PlainSerializer, PlainValidator, field_validator

from riverlens.clock import ZERO
from riverlens.errors import InputError
from riverlens.study.fields import Durations, Settings
from riverlens.study.reservoir import ReservoirSettings

MOST_LEADS = 200
# The keys of [target], and of a site, that may change without a new fit.
WARNING_KEYS = ("warnings", "impacts", "floods")


def split_amount(text: str) -> tuple[float, str]:
    """The number and the unit of "3.2 m"."""
    match = re.fullmatch(r"\s*([-+]?\d{1,15}(?:\.\d+)?)\s*([^\W\d].*?|[%°].*?)?\s*", text)
    if not match:
        raise InputError(f'{text!r} is no level. Give a number, or one with its unit: "3.2 m".')
    return float(match[1]), match[2] or ""


def _parse_level(given: Any) -> float | str:
    if isinstance(given, Real) and not isinstance(given, bool) and math.isfinite(given):
        return float(given)
    number, unit = split_amount(str(given))
    return given if unit else number


class Rated(float):
    """A level in the target's unit, by a rating. It is saved as it was `given`."""

    given: str

    @classmethod
    def of(cls, value: float, given: str) -> "Rated":
        level = cls(value)
        level.given = given
        return level


_AS_GIVEN = PlainSerializer(lambda level: level.given if isinstance(level, Rated) else level)
Levels = dict[str, Annotated[float | str, PlainValidator(_parse_level), _AS_GIVEN]]
# By level, and then by language if there are several.
Impacts = dict[str, str | dict[str, str]]


class TargetSettings(Settings):
    series: str = Field(
        "", description="The name of the series to forecast. Required, unless there are sites."
    )
    stage: str | None = Field(
        None, description="The level series at a flow's gauge, from which a rating is learned."
    )
    leads: Durations = Field(
        (),
        description='How far ahead, like ["1h", "3h"] or { every = "1h", to = "12h" }. '
        "Without leads, the target is simulated from the weather alone.",
    )
    warnings: Levels = Field(
        {},
        description='Warning levels by name, like { minor = 60, major = "3.2 m" }. '
        "A bare number is in the target's unit.",
    )
    impacts: Impacts = Field(
        {},
        description='What each level means on the ground, like { major = "Roads flood." } or '
        '{ major.en = "..." }.',
    )
    floods: dict[str, FiniteFloat] = Field(
        {},
        description='Past floods that warnings compare with, like { "1974" = 950 }.',
    )
    reservoir: ReservoirSettings | None = Field(None, description="The series is a lake's level.")
    dams: dict[str, ReservoirSettings] = Field(
        {}, description="Reservoirs upstream, by their level's series. A basin sets this."
    )

    @property
    def reservoirs(self) -> dict[str, ReservoirSettings]:
        """Its own and those upstream, by their level's series."""
        return self.dams | ({self.series: self.reservoir} if self.reservoir else {})

    @property
    def levels(self) -> dict[str, float]:
        """The warning levels of a run, whose study has them all in the target's unit."""
        return {name: float(level) for name, level in self.warnings.items()}

    @field_validator("leads")
    @classmethod
    def check_leads(cls, leads: tuple[pd.Timedelta, ...]) -> tuple[pd.Timedelta, ...]:
        if ZERO in leads:
            raise InputError("A lead must be above zero. To simulate, leave out leads altogether.")
        if len(leads) > MOST_LEADS:
            raise InputError(f"There are {len(leads)} leads, and the limit is {MOST_LEADS}.")
        return leads
