"""`[explain]`: what is explained, and on which rows."""

from typing import Annotated, Literal

from pydantic import Field

from riverlens.study.fields import ANY_CASE, Settings


class ExplainSettings(Settings):
    on: Annotated[Literal["test", "train"], ANY_CASE] = Field(
        "test", description="The period that is explained; training, if there is no test."
    )
    rows: int = Field(
        1000, ge=10, description="About how many rows. Quiet ones are thinned, and weighted back."
    )
