"""`[radar.NAME]`: rain grids, the catchment's place on them, and what is taken from them."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    model_validator,
)

from riverlens.clock import DAY, ZERO, format_duration
from riverlens.errors import InputError
from riverlens.study.fields import (
    ANY_CASE,
    Duration,
    Settings,
    StudyPath,
    StudyPaths,
    Zone,
    as_list,
    parse_durations,
)
from riverlens.study.series import Code, SeriesSettings

RadarFeature = Annotated[Literal["bands", "objects", "tracks", "pixels"], ANY_CASE]
MOST_BANDS = 30
_USUAL_BANDS = 5


def _parse_lags(given: Any) -> tuple[pd.Timedelta, ...] | str:
    if not (isinstance(given, str) and given.strip().isalpha()):
        return parse_durations(given)
    if given.strip().lower() != "correlated":
        raise InputError(f'"{given}" is no choice. Write "correlated", or lags like ["0h", "1h"].')
    return "correlated"


RadarLags = Annotated[
    tuple[pd.Timedelta, ...] | Literal["correlated"],
    PlainValidator(_parse_lags),
    PlainSerializer(lambda lags: lags if lags == "correlated" else [*map(format_duration, lags)]),
]


class BandSettings(Settings):
    raster: StudyPath | None = Field(
        None, description="A DEM or any other raster. Default: the distance to the outlet, in km."
    )
    variable: str | None = Field(None, description="Which variable of a NetCDF raster.")
    crs: Code | None = Field(None, description="The raster's projection, if it states none.")
    label: str | None = Field(None, description='What reports call its values: "elevation".')
    count: int | None = Field(
        None, ge=1, le=MOST_BANDS, description="How many bands of equal area. Default: 5."
    )
    edges: tuple[float, ...] = Field(
        (), description="In place of count: the values at which one band gives way to the next."
    )
    quantity: Annotated[Literal["rain", "dbz"], ANY_CASE] = Field(
        "rain", description="What is averaged over a band: the rain, or the native reflectivity."
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.count and self.edges:
            raise InputError("has both count and edges. Remove one.")
        if len(self.edges) >= MOST_BANDS or any(a >= b for a, b in pairwise(self.edges)):
            raise InputError(f"edges must rise, like [3000, 3500], and be under {MOST_BANDS}.")
        return self

    @property
    def number(self) -> int:
        return len(self.edges) + 1 if self.edges else self.count or _USUAL_BANDS


class ObjectSettings(Settings):
    threshold: float = Field(0.1, gt=0, description="The least rain that counts, in mm a step.")
    min_area: float = Field(1.0, ge=0, description="Smaller patches are dropped, in km2.")
    closing: int = Field(
        3, ge=1, le=25, description="Gaps are closed by a square of this many cells; 1 for none."
    )
    diagonal: bool = Field(True, description="Whether cells that touch at a corner are joined.")

    @model_validator(mode="after")
    def _check_closing(self) -> Self:
        if self.closing % 2 == 0:
            raise InputError(f"closing must be odd, like {self.closing + 1}.")
        return self


class TrackSettings(Settings):
    window: Duration = Field(DAY, description="How far back a storm is followed.")
    long_after: Duration | None = Field(
        None, description="When a storm becomes long-lasting. Default: the training median."
    )
    extensive_from: float | None = Field(
        None, gt=0, description="When it becomes extensive, in km2. Default: the training median."
    )


class RadarSettings(Settings):
    file: StudyPaths = Field(description="Grids or composites: paths, globs or folders.")
    variable: str | None = Field(
        None,
        description="Which variable holds the rain. Default: the only one that varies in time.",
    )
    unit: str | None = Field(
        None, description='"mm", "0.1 mm", "mm/h" or "dBZ". Default: what the file states.'
    )
    zr: tuple[PositiveFloat, PositiveFloat] = Field(
        (200, 1.6), description="[a, b] of Z = a R^b, for grids in dBZ."
    )
    crs: Code | None = Field(
        None, description='The projection, like "EPSG:2154". Default: what the file states.'
    )
    missing: Annotated[tuple[float, ...], BeforeValidator(as_list)] = Field(
        (), description="Values that stand for no reading, beside those that the file declares."
    )
    dry: Annotated[tuple[float, ...], BeforeValidator(as_list)] = Field(
        (), description="Values that stand for no echo, beside those that the file declares."
    )
    empty: Annotated[Literal["missing", "dry"], ANY_CASE] = Field(
        "missing", description='"dry" is for products that leave cells without an echo empty.'
    )
    cumulative: bool | None = Field(
        None,
        description="Whether frames are running totals. Default: as their bounds or ERA5 show.",
    )
    min_coverage: float = Field(
        0.8, ge=0.5, le=1, description="With less of the catchment seen, a step is missing."
    )

    timezone: Zone | None = Field(
        None, description="Of the grids' stamps. Default: UTC for times, the study's for dates."
    )
    time_format: str | None = Field(
        None, description='How a file\'s name gives its time: "%Y%m%d%H%M". Default: year first.'
    )
    stamp: Annotated[Literal["end", "start"] | None, ANY_CASE] = Field(
        None, description="Which end of its interval a time marks. Default: the end."
    )
    interval: Duration | None = Field(
        None, description="What one frame covers. Default: what the file states, or their spacing."
    )
    latency: Duration = Field(ZERO, description="How long after its stamp a frame is known.")

    outline: StudyPath | None = Field(
        None,
        description="The catchment: GeoJSON, shapefile or GeoPackage. Default: the whole grid.",
    )
    layer: str | None = Field(None, description="Which layer of a GeoPackage.")
    outline_crs: Code | None = Field(None, description="The outline's projection, if it has none.")
    outlet: tuple[float, float] | None = Field(
        None, description="[x, y] in the grid's or the outline's projection, or [lon, lat]."
    )

    label: str | None = Field(None, description='What reports call its rain: "ANTILOPE".')
    features: Annotated[tuple[RadarFeature, ...], BeforeValidator(as_list)] = Field(
        (), description="What to take beside the basin mean: one choice, or a list."
    )
    lags: RadarLags = Field(
        (),
        description='The lags of objects, pixels and bands in dBZ, or "correlated" for all up to '
        "the last at which the pixels correlate with the target. Default: the last 8 steps.",
    )
    bands: BandSettings | None = None
    objects: ObjectSettings = Field(default_factory=ObjectSettings)
    tracks: TrackSettings = Field(default_factory=TrackSettings)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if not self.file:
            raise InputError('names no grids. Add a line like file = "rain.nc".')
        if self.interval == ZERO:
            raise InputError('interval must be above zero, like "5min".')
        by_distance = self.bands and self.bands.number > 1 and not self.bands.raster
        if self.outlet is None and (by_distance or self.has_objects):
            what = "bands by distance" if by_distance else "rain objects"
            raise InputError(f"has {what}, which need the outlet. Add a line outlet = [x, y].")
        if self.lags == "correlated" and not self.has_details:
            raise InputError(
                'has lags = "correlated", but nothing to take at them. Add features = "objects" or '
                '"pixels". For the basin mean and bands, set suggested_lags in [features] instead.'
            )
        return self

    @property
    def banding(self) -> BandSettings | None:
        """With no table of their own, bands go by distance; with no outlet either, there is one."""
        if self.bands or "bands" not in self.features or self.outlet is None:
            return self.bands
        return BandSettings()

    @property
    def has_objects(self) -> bool:
        return "objects" in self.features or "tracks" in self.features

    @property
    def reads_pixels(self) -> bool:
        return "pixels" in self.features or self.lags == "correlated"

    @property
    def has_details(self) -> bool:
        """Whether it gives features that are no rain gauge's."""
        in_dbz = self.bands is not None and self.bands.quantity == "dbz"
        return in_dbz or self.has_objects or "pixels" in self.features

    @property
    def side_files(self) -> list[Path]:
        return [path for path in (self.outline, self.bands and self.bands.raster) if path]

    def band_names(self, name: str) -> list[str]:
        """The series of the bands that act as rain gauges, from the lowest up."""
        bands = self.banding
        count = bands.number if bands and bands.quantity == "rain" and bands.number > 1 else 0
        return [f"{name}_band{number}" for number in range(1, count + 1)]

    def as_series(self, name: str) -> dict[str, SeriesSettings]:
        """The basin mean and the bands. Bands replace the mean, unless other features need it."""
        gauge = SeriesSettings(kind="rain", latency=self.latency)
        bands = self.band_names(name)
        is_replaced = bands and not self.has_details
        mean = gauge.model_copy(update={"role": "probe"}) if is_replaced else gauge
        return {name: mean} | dict.fromkeys(bands, gauge)
