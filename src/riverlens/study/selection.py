"""`[selection]`: how features are eliminated at each lead."""

from numbers import Integral, Real
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from riverlens.errors import InputError
from riverlens.study.fields import ANY_CASE, Settings
from riverlens.study.tuning import MOST_TREES

DEFAULT_DROP = 0.3


def parse_drop(given: Any) -> int | float:
    """An int is a count, and a float a share of what is left."""
    if isinstance(given, Integral) and not isinstance(given, bool) and int(given) >= 1:
        return int(given)
    if isinstance(given, Real) and 0 < float(given) < 1:
        return float(given)
    raise InputError(f"Cannot drop {given!r} features. Give a count like 1, or a share like 0.3.")


class SelectionSettings(Settings):
    drop: Annotated[Any, PlainValidator(parse_drop)] = Field(
        DEFAULT_DROP, description="Features dropped at a step: a count, or a share of those left."
    )
    rank: Annotated[Literal["each step", "once"], ANY_CASE] = Field(
        "each step", description="Whether importance is measured again after each step."
    )
    n_estimators: int | None = Field(
        None,
        ge=1,
        le=MOST_TREES,
        description="Trees while selecting. Default: those of [model], and at most 50.",
    )
    min_features: int = Field(1, ge=1, description="Elimination stops at this many features.")
    cautious: bool = Field(
        True, description="Pass over a set that loses to all features on the last prequential fold."
    )
    tolerance: float = Field(
        0.0, ge=0, le=1, description="Keep the fewest features within this share of the least RMSE."
    )
