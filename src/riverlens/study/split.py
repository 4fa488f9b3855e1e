"""`[split]`: which rows train, which validate, and which are kept for the test."""

import datetime as dt
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator, TypeAdapter

from riverlens.errors import InputError
from riverlens.study.fields import ANY_CASE, Day, Settings


def _check_order(period: tuple[dt.date, dt.date]) -> tuple[dt.date, dt.date]:
    if period[0] > period[1]:
        raise InputError(f"{period[0]} is after {period[1]}. Write [first, last].")
    return period


Period = Annotated[tuple[Day, Day], AfterValidator(_check_order)]
TestPeriod = Literal["none"] | float | dt.date | tuple[dt.date, dt.date]


def _parse_test(given: Any) -> TestPeriod:
    if isinstance(given, int | float):
        if not 0 < given < 1:
            raise InputError(f'{given} is no share. Give one like 0.25, a first date, or "none".')
        return given
    if isinstance(given, str) and given.strip().lower() == "none":
        return "none"
    return TypeAdapter(Period if isinstance(given, list | tuple) else Day).validate_python(given)


class SplitSettings(Settings):
    test: Annotated[TestPeriod, PlainValidator(_parse_test)] = Field(
        0.25,
        description='The test period: its first date, [first, last], a final share, or "none".',
    )
    train: Period | None = Field(
        None, description="The training period, as [first, last]. Default: all but the test."
    )
    validation: Period | None = Field(
        None, description="A period to validate on in place of folds, as [first, last]."
    )
    folds: int = Field(5, ge=2, le=50, description="How many folds the training period has.")
    scheme: Annotated[Literal["prequential", "blocked"], ANY_CASE] = Field(
        "prequential",
        description="Whether a fold learns from the blocks before it, or from all the others.",
    )
    by: Annotated[Literal["time", "event"], ANY_CASE] | None = Field(
        None,
        description="Whether the test share and the folds are counted in time or in floods. "
        "Default: in floods if only they train, else in time.",
    )
    refit: bool = Field(True, description="After verifying, fit again on all the data, for duty.")

    @property
    def model_name(self) -> str:
        """What outputs call the model of the training period."""
        return "untested" if self.test == "none" else "verified"
