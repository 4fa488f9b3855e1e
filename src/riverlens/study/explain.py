"""`[explain]`: what is explained, and on which rows."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, field_validator

from riverlens.errors import InputError, suggest
from riverlens.study.attributions import ATTRIBUTIONS
from riverlens.study.fields import ANY_CASE, Day, Duration, Settings, as_list, no_series

MOST_FLOODS = 50
MOST_LIME_VALUES = 10

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=360)]
if TYPE_CHECKING:
    Method = str
else:
    Method = Literal[*ATTRIBUTIONS]


class ExplainSettings(Settings):
    on: Annotated[Literal["test", "train"], ANY_CASE] = Field(
        "test", description="The period that is explained; training, if there is no test."
    )
    rows: int = Field(
        1000, ge=10, description="About how many rows are explained. Quiet ones are thinned."
    )
    effects: int = Field(
        6, ge=0, le=60, description="How many of the most important features get effect curves."
    )
    floods: int | tuple[Day, ...] = Field(
        2, description="The floods to explain: so many of the largest, or those nearest some dates."
    )
    moments: int = Field(
        12, ge=3, le=100, description="The times in each flood at which LIME and SHAP are compared."
    )
    recent: Duration | None = Field(
        None, description='How far back rain is called "recent". Default: 12 h, or 3 steps.'
    )
    seeds: int = Field(
        0, ge=0, le=50, description="Extra fits with other seeds, to see if importance holds."
    )
    lime_bins: Annotated[
        tuple[Annotated[int, Field(ge=2, le=100)], ...], BeforeValidator(as_list)
    ] = Field((4,), min_length=1, description="LIME's bins for a feature. A list is searched.")
    lime_widths: Annotated[tuple[Annotated[float, Field(gt=0)], ...], BeforeValidator(as_list)] = (
        Field(
            (),
            description="LIME's kernel widths. Default: the narrowest to keep 10 % of samples.",
        )
    )
    lime_features: int = Field(10, ge=1, le=100, description="The features in each LIME model.")
    lime_samples: int = Field(
        2000, ge=100, le=50_000, description="The made-up rows that LIME is fitted on."
    )
    places: dict[str, tuple[Latitude, Longitude]] = Field(
        default_factory=dict,
        description="The series' places, for a map: { NAME = [latitude, longitude] }.",
    )
    methods: Annotated[tuple[Annotated[Method, ANY_CASE], ...], BeforeValidator(as_list)] = Field(
        tuple(ATTRIBUTIONS),
        min_length=1,
        description="LSTM: the attributions to compute. Default: all.",
    )
    days: int | Literal["all"] | None = Field(
        None,
        description='LSTM: the days (or finer steps) that each method explains, or "all". '
        "Default: as many as suit the method's cost and the number of catchments.",
    )
    influence_share: float = Field(
        0.9, gt=0, lt=1, description="LSTM: the share of attribution that steps of influence hold."
    )
    catchments: Annotated[tuple[str, ...], BeforeValidator(as_list)] = Field(
        (), description="LSTM: the ids to explain in depth. The others get a small sample."
    )

    @field_validator("days", mode="before")
    @classmethod
    def _count_or_all(cls, given: Any) -> Any:
        if isinstance(given, str) and given.lower() == "all":
            return "all"
        if given is not None and (type(given) is not int or given < 2):
            raise InputError(f'Give a count of at least 2, or "all", not {given!r}.')
        return given

    @field_validator("floods", mode="before")
    @classmethod
    def _count_or_days(cls, given: Any) -> Any:
        if type(given) is not int:
            given = TypeAdapter(tuple[Day, ...]).validate_python(as_list(given))
        if not 0 <= (given if isinstance(given, int) else len(given)) <= MOST_FLOODS:
            raise InputError(f"Give a count from 0 to {MOST_FLOODS}, or up to so many dates.")
        return given

    @field_validator("lime_bins", "lime_widths")
    @classmethod
    def _few_enough(cls, given: tuple[float, ...]) -> tuple[float, ...]:
        if len(given) > MOST_LIME_VALUES:
            raise InputError(f"Give at most {MOST_LIME_VALUES} values.")
        return given

    def check_places(self, series: Collection[str]) -> None:
        """Refuse a place for a series that the study does not have."""
        for name in self.places:
            if name not in series:
                raise no_series("[explain] places names", name, series)

    def check_catchments(self, ids: Collection[str]) -> None:
        """Refuse an id that the study does not have."""
        for name in self.catchments:
            if name not in ids:
                advice = suggest(name, ids) if ids else "Remove it, or add [catchments]."
                raise InputError(
                    f'[explain] catchments names "{name}", which is not in the study. {advice}'
                )
