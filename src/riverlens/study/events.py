"""`[events]`: what counts as a flood, and where one starts and ends."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from riverlens.clock import HOUR, ZERO, Clock
from riverlens.errors import InputError
from riverlens.study.fields import ANY_CASE, Duration, Settings

_WAYS_TO_CHOOSE = ("threshold", "percentile", "return_period_years", "largest", "windows")
_RECESSIONS = ("baseflow_recession", "interflow_recession", "overland_recession")


def _parse_windows(given: Any) -> list[list[str]]:
    """Times stay text, since only the record's clock can say which instant each one means."""
    is_list = isinstance(given, list | tuple) and len(given) > 0
    if not is_list or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in given):
        raise InputError('Write a list of [start, end], like [["2022-10-12 06:00", "2022-10-16"]].')
    windows = [[str(time).strip() for time in pair] for pair in given]
    for window in windows:
        for time in window:
            Clock(HOUR).instant(time)
    return windows


Windows = Annotated[tuple[tuple[str, str], ...], BeforeValidator(_parse_windows)]


class Geometry(Settings):
    area_km2: float = Field(gt=0, description="The catchment's area.")
    length_km: float = Field(gt=0, description="The length of its main stream.")
    relief_m: float = Field(gt=0, description="Its mean elevation above the outlet.")


class EventSettings(Settings):
    threshold: float | None = Field(
        None, description="Floods peak above this, in the target's unit."
    )
    percentile: float | None = Field(
        None, ge=1, lt=100, description="Floods peak above this percentile of flow. Default: 90."
    )
    return_period_years: float | None = Field(
        None, ge=0.01, description="Floods peak above the flow passed once in this many years."
    )
    largest: int | None = Field(
        None, ge=1, description="Floods are this many of training's highest peaks, and any as high."
    )
    windows: Windows | None = Field(None, description="Your own floods, each as [start, end].")

    before: Duration | None = Field(
        None, description="From a window's start to its peak. Default: from the trough before."
    )
    after: Duration | None = Field(
        None, description="From a window's peak to its end. Default: to the trough after."
    )
    geometry: Geometry | None = Field(
        None, description="Sets before and after from Giandotti's time of concentration."
    )
    train: Annotated[Literal["events", "record"], ANY_CASE] = Field(
        "record", description="Whether models learn from the floods alone, or from every row."
    )

    baseflow_recession: Duration | None = Field(
        None, description="Baseflow's time to fall by a factor e. Default: estimated."
    )
    interflow_recession: Duration | None = Field(
        None, description="The same for interflow. Default: estimated."
    )
    overland_recession: Duration | None = Field(
        None, description="The same for overland flow. Default: estimated."
    )
    quick_share: float = Field(
        0.7,
        gt=0,
        lt=1,
        description="The long-run share of flow that is not baseflow (WETSPRO's w).",
    )
    overland_share: float = Field(
        0.5, gt=0, lt=1, description="The long-run share of that quick flow that is overland flow."
    )
    datum: float | None = Field(
        None, description="The value that heights are measured from. Default: the 1st percentile."
    )
    separation: Duration | None = Field(
        None, description="Independent peaks are further apart than this. Default: estimated."
    )
    trough_ratio: float = Field(
        0.3,
        gt=0,
        le=1,
        description="Between independent peaks, quick flow falls below this share of the lower.",
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        ways = [name for name in _WAYS_TO_CHOOSE if getattr(self, name) is not None]
        if len(ways) > 1:
            raise InputError(f"{' and '.join(ways)} each choose the floods. Keep one of them.")
        if self.windows and {self.before, self.after, self.geometry} != {None}:
            raise InputError("windows have their own ends. Remove before, after and geometry.")
        given = {name: time for name in _RECESSIONS if (time := getattr(self, name)) is not None}
        if ZERO in given.values() or list(given.values()) != sorted(given.values(), reverse=True):
            raise InputError(
                f"{', '.join(given)}: recessions are above zero, and baseflow's is the slowest and "
                'overland flow\'s the fastest, like "500h", "60h" and "5h".'
            )
        return self
