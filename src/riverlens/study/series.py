"""`[series.NAME]`: where one series is and how to read it."""

from typing import Annotated, Literal

from pydantic import Field

from riverlens.clock import ZERO
from riverlens.study.fields import ANY_CASE, Duration, Settings, StudyPaths

Kind = Literal["flow", "level", "rain", "temperature", "soil_moisture", "other"]


class SeriesSettings(Settings):
    file: StudyPaths = Field((), description="A path, a glob, or a list of paths to join in time.")
    kind: Annotated[Kind, ANY_CASE] = Field(description="What the series measures.")
    unit: str | None = Field(None, description="The unit of the values in the file.")
    column: int | str | None = Field(
        None, description="Its heading, or its number counted from 1. Default: the series' name."
    )
    label: str | None = Field(None, description='The place, as reports name it: "Yandoit".')
    latency: Duration = Field(ZERO, description="How long after its stamp a value is known.")
    max_age: Duration | None = Field(
        None, description="How long the last reading may stand in for missing ones."
    )
    role: Annotated[Literal["input", "probe"], ANY_CASE] = Field(
        "input", description="A probe is read and checked, but no model sees it."
    )
