"""`[target]`: what to forecast, and how far ahead."""

import pandas as pd
from pydantic import Field, field_validator

from riverlens.clock import ZERO
from riverlens.errors import InputError
from riverlens.study.fields import Durations, Settings

MOST_LEADS = 200


class TargetSettings(Settings):
    series: str = Field(description="The name of the series to forecast.")
    leads: Durations = Field(
        (), description="How far ahead. Left out: simulate from the weather, with no past flow."
    )
    warnings: dict[str, float] = Field({}, description="Named levels, in the target's unit.")

    @field_validator("leads")
    @classmethod
    def _check_leads(cls, leads: tuple[pd.Timedelta, ...]) -> tuple[pd.Timedelta, ...]:
        if ZERO in leads:
            raise InputError("A lead must be above zero. To simulate, leave out leads altogether.")
        if len(leads) > MOST_LEADS:
            raise InputError(f"There are {len(leads)} leads, and the limit is {MOST_LEADS}.")
        return leads
