"""`[tuning]`: which settings of the model are tried, and how the best is told."""

import math
from decimal import Decimal
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from riverlens.errors import InputError, suggest
from riverlens.scores import SCORES
from riverlens.study.fields import ANY_CASE, Settings, as_list
from riverlens.study.model import ModelSettings

MOST_COMBINATIONS = 100_000
MOST_VALUES = 1000
MOST_TREES = 10_000

Value = bool | int | float | str
if TYPE_CHECKING:
    Objective = str
else:
    Objective = Literal[*SCORES]


def require_searchable(size: int, draws: int | None) -> None:
    """Refuse a search of more combinations than anyone could wait for or read."""
    if draws is not None and (not isinstance(draws, Integral) or draws < 1):
        raise InputError(f"draws = {draws!r} is not valid: it must be a whole number from 1.")
    if min(size, draws or size) > MOST_COMBINATIONS:
        raise InputError(
            f"The grid has {size:,} combinations, and at most {MOST_COMBINATIONS:,} can be tried. "
            "Give fewer values, or set draws = 200 to try a random sample."
        )


def _parse_ranges(given: Any) -> dict[str, list[Value]]:
    if not isinstance(given, dict) or not given:
        raise InputError("Give settings and their values, like { max_depth = [5, 10, 20] }.")
    known = [name for name in ModelSettings.model_fields if name != "type"]
    for name in given:
        if name not in known:
            raise InputError(f'"{name}" is not a setting of the model. {suggest(name, known)}')
    return {name: _parse_values(name, values) for name, values in given.items()}


def _parse_values(name: str, given: Any) -> list[Value]:
    values: dict[str, Value] = {}  # by their spelling, since the count 1 is not the share 1.0
    for item in as_list(list(given) if isinstance(given, range) else given):
        for value in _expand(name, item) if isinstance(item, dict) else [item]:
            value = "none" if value is None else value
            if not isinstance(value, Value):
                raise InputError(f"{name} has {value!r} among its values. Give numbers or words.")
            if value == "poisson":  # it refuses the negative targets that a model's trees may get
                raise InputError('criterion takes "squared_error" or "absolute_error" here.')
            values[repr(value)] = value
    if not 1 <= len(values) <= MOST_VALUES:
        raise InputError(f"{name} has {len(values):,} values. Give from 1 to {MOST_VALUES:,}.")
    return list(values.values())


def _expand(name: str, span: dict[str, Any]) -> list[Value]:
    numbers = all(type(end) in (int, float) and math.isfinite(end) for end in span.values())
    if set(span) != {"from", "to", "every"} or not numbers:
        raise InputError(f"Write a range of {name} like {{ from = 5, to = 70, every = 5 }}.")
    first, last, every = (Decimal(str(span[key])) for key in ("from", "to", "every"))
    if every <= 0 or last < first:
        raise InputError(f'The range of {name} is empty. Make "every" positive, "to" the largest.')
    if (count := int((last - first) / every) + 1) > MOST_VALUES:
        raise InputError(f"{name} has {count:,} values. Give from 1 to {MOST_VALUES:,}.")
    kind = int if all(isinstance(end, int) for end in span.values()) else float
    return [kind(first + index * every) for index in range(count)]


def _parse_sensitivity(given: Any) -> bool | dict[str, list[Value]]:
    return given if isinstance(given, bool) else _parse_ranges(given)


class TuningSettings(Settings):
    objective: Annotated[Objective, ANY_CASE] = Field(
        "rmse", description="The score whose mean over the folds decides."
    )
    sensitivity: Annotated[Any, PlainValidator(_parse_sensitivity)] = Field(
        False, description="Settings to vary one at a time, or true for the usual eight."
    )
    grid: Annotated[Any, PlainValidator(_parse_ranges)] = Field(
        None, description="Settings and their values. Default: a small grid around [model]."
    )
    draws: int | None = Field(
        None, ge=1, description="Try only this many of the grid's combinations, at random."
    )
    tolerance: float = Field(
        0.02, ge=0, le=1, description="Near-optimal is an error within this share of the best."
    )
    use: Annotated[Literal["best", "cheapest"], ANY_CASE] = Field(
        "best", description="The best combination, or the near-optimal one that is quickest to fit."
    )
    cautious: bool | None = Field(
        None,
        description="Stay untuned if the choice loses on the last prequential fold. "
        "Default: only with the default grid.",
    )

    @property
    def is_cautious(self) -> bool:
        return self.grid is None if self.cautious is None else self.cautious

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        require_searchable(math.prod(map(len, (self.grid or {}).values())), self.draws)
        return self
