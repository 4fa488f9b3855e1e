"""`[series.NAME]`: where one series is and how to read it."""

import codecs
import datetime as dt
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    model_validator,
)

from riverlens.clock import DAY, ZERO, format_duration, parse_duration
from riverlens.common.environment import refuse_secret_headers, refuse_secrets
from riverlens.errors import InputError
from riverlens.study.fields import (
    ANY_CASE,
    Duration,
    Settings,
    SignedDuration,
    StudyPath,
    StudyPaths,
    Zone,
    as_list,
    parse_day,
)

Kind = Literal["flow", "level", "rain", "temperature", "evaporation", "soil_moisture", "other"]
RIVER_KINDS = ("flow", "level")
_SHARED_WITH_FEED = ("timezone", "shift", "missing", "trace", "issue_column", "member_column")


def _as_text(value: Any) -> Any:
    """Codes and ids are compared as text, but people type them without quotes."""
    return str(value) if isinstance(value, int | float) else value


def _check_encoding(name: str) -> str:
    try:
        "".encode(codecs.lookup(name).name)
    except (LookupError, ValueError):
        raise InputError(f'"{name}" is no encoding. Give one like "utf-8" or "cp1251".') from None
    return name


def _check_separator(text: str) -> str:
    if not re.fullmatch(r'[^"\r\n\0]+', text):
        raise InputError('this cannot part cells. Give one like "#" or "\\t".')
    return text.replace("\\t", "\t")  # As it is typed in single quotes.


def _as_scale(given: Any) -> Any:
    return given.strip().lower().replace("logarithmic", "log") if isinstance(given, str) else given


def _as_rating(given: Any) -> Any:
    return {"file": given} if isinstance(given, str | Path) else given


def _check_reset(text: str) -> str:
    text = text.strip().lower()
    if not re.fullmatch(r"hourly|(?:[01]?\d|2[0-3]):[0-5]\d", text):
        raise InputError(f'"{text}" is no time of day. Write it like "09:00", or "hourly".')
    return text


def _check_url(url: str) -> str:
    url = url.strip()
    refuse_secrets(url)
    if not re.match(r"(?i)https?://[^/?#\s]|\$\{", url):
        raise InputError("this is no web address. Begin it with https://, or use file for a path.")
    if re.search(r"(?<!\$)\{(?!(?:start|end)(?::[^{}]+)?\})[\w :%-]*\}", url):
        raise InputError("braces may hold start or end, as in {start} or {end:%Y-%m-%d}.")
    return url


def _parse_since(given: Any) -> dt.date | pd.Timedelta:
    return parse_day(given) if re.match(r"\s*\d{4}-", str(given)) else parse_duration(given)


Since = Annotated[
    dt.date | pd.Timedelta,
    PlainValidator(_parse_since),
    PlainSerializer(lambda s: s.isoformat() if isinstance(s, dt.date) else format_duration(s)),
]
Code = Annotated[str, BeforeValidator(_as_text)]
Codes = Annotated[tuple[Code, ...], BeforeValidator(as_list)]


class QualitySettings(Settings):
    column: int | str | None = Field(
        None, description="The column of quality flags. Default: the one next to the values."
    )
    keep: Codes = Field((), description="Only readings with one of these flags are used.")
    reject: Codes = Field((), description="Readings with one of these flags are masked.")
    max: float | None = Field(None, description="Readings with a higher code are masked.")


class Point(Settings):
    lat: float = Field(ge=-90, le=90, description="Degrees north.")
    lon: float = Field(ge=-180, le=360, description="Degrees east.")


class LayoutSettings(Settings):
    """How a file holds its table."""

    format: Annotated[str | None, ANY_CASE] = Field(
        None, description="The file's format. Default: recognised from its content."
    )
    member: str | None = Field(None, description="Which file of a zip archive: a name or a glob.")
    sheet: int | str | None = Field(None, description="A workbook's sheet, by name or number.")
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = Field(
        None, description='Like "cp1251", for text that is not Unicode or Western European.'
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, if in doubt.")
    separator: Annotated[str, AfterValidator(_check_separator)] | None = Field(
        None, description="What parts the cells. A space means any blanks."
    )
    widths: tuple[PositiveInt, ...] = Field((), description="Those of fixed columns.")
    quoted_rows: bool = Field(False, description="Whether each row is quoted whole.")
    header_row: NonNegativeInt | None = Field(None, description="The row of headings, or 0.")
    first_row: PositiveInt | None = Field(None, description="The first row of readings.")
    names: Codes = Field((), description="Headings to replace the file's.")
    records: str | None = Field(None, description="The path to a JSON or XML list.")
    fields: dict[str, Code] | None = Field(None, description="Each column's path in a record.")
    marks: Codes = Field((), description='Signs stuck to numbers, like "*", to drop.')

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if self.separator and self.widths:
            raise InputError("has both separator and widths. Remove one.")
        if self.first_row and self.first_row <= (self.header_row or 0):
            raise InputError("needs a first_row below its header_row.")
        return self


class RatingSettings(LayoutSettings):
    """A table of levels and their flows. A path alone is the short form."""

    file: StudyPath = Field(description="The table.")
    level: int | str | None = Field(None, description="The column of levels.")
    flow: int | str | None = Field(None, description="The column of flows.")
    level_unit: str | None = Field(None, description="The levels' unit.")
    flow_unit: str | None = Field(None, description="The flows' unit.")
    interpolation: Annotated[Literal["linear", "log"] | None, BeforeValidator(_as_scale)] = Field(
        None, description="Between points. Default: the file's, or linear."
    )
    offset: float | None = Field(None, description='The level of zero flow. It implies "log".')

    @model_validator(mode="after")
    def _check_offset(self) -> Self:
        if self.offset is not None and self.interpolation == "linear":
            raise InputError('has an offset, which only interpolation = "log" uses. Remove one.')
        return self


class FileSettings(LayoutSettings):
    """Where readings are, and how they are laid out."""

    file: StudyPaths = Field((), description="A path, a glob, or a list of paths to join in time.")
    url: Annotated[str, AfterValidator(_check_url)] | None = Field(
        None,
        description="In place of a file: an address, which may hold {start}, {end} and ${NAME}.",
    )
    headers: Annotated[dict[str, str], AfterValidator(refuse_secret_headers)] | None = Field(
        None, description='Sent to the url, like { X-Api-Key = "${MY_KEY}" }.'
    )
    since: Since | None = Field(
        None,
        description='The earliest {start}: a date, or a time before now like "28d". '
        "Default for a feed: where its archive ends.",
    )
    span: Duration | None = Field(
        None, description='The most from {start} to {end} in one request. Default: "365d".'
    )
    timeout: Duration | None = Field(
        None, description='How long one page may take, with its retries. Default: "20s".'
    )
    store: StudyPath | None = Field(
        None, description='The folder that keeps what was fetched. Default: "fetched".'
    )
    unit: str | None = Field(
        None,
        description='The unit in the file, like "m3/s" or "mm/h". Default: what the file states.',
    )
    column: int | str | None = Field(
        None,
        description="A heading, or a column's number counted from 1. Default: the series' name.",
    )

    station: Code | dict[str, Code | tuple[Code, ...]] | None = Field(
        None, description="The rows to take from a long table: an id, or { heading = value }."
    )
    point: Point | None = Field(None, description="The grid cell to take: { lat = .., lon = .. }.")
    outline: StudyPath | None = Field(None, description="A GeoJSON outline to average a grid over.")

    time_column: Annotated[tuple[int | str, ...], BeforeValidator(as_list)] = Field(
        (), description="The column of times, or a list of those that make up a time."
    )
    time_format: str | None = Field(None, description='How times are written: "%d/%m/%Y %H:%M".')
    timezone: Zone | None = Field(
        None, description="The zone of stamps that carry none. Default: the file's, or the study's."
    )
    stamp: Annotated[Literal["end", "start", "middle"] | None, ANY_CASE] = Field(
        None, description="Which part of its interval a time marks. Default: the end."
    )
    shift: SignedDuration | None = Field(
        None, description='Added to every stamp, to correct a clock: "-9h" if it is 9 h late.'
    )
    day_start: Duration | None = Field(None, description='When a day of readings begins: "9h".')
    year_start: int | None = Field(
        None, ge=1, le=12, description="The month in which a column of water years turns: 10."
    )
    year_offset: int | None = Field(None, description="Added to every year: -543 in Thailand.")
    duplicates: Annotated[Literal["first", "last"] | None, ANY_CASE] = Field(
        None, description="Which of two different readings at one time to keep. Default: refuse."
    )

    tips: bool | None = Field(
        None,
        description="Whether rain is logged only when it falls. Default: judged by its stamps.",
    )
    max_silence: Duration | None = Field(
        None, description="How long a log of tips counts as dry after a row. Default: 90 days."
    )
    cumulative: bool | None = Field(None, description="Whether rain is logged as a running total.")
    reset: Annotated[str, AfterValidator(_check_reset)] | None = Field(
        None,
        description='When a running total starts again: daily, like "09:00", or "hourly". '
        "Default: wherever it falls.",
    )
    trace: Codes = Field((), description='Codes for a trace of rain, which count as 0, beside "T".')

    missing: Codes = Field(
        (), description="Numbers or words that stand for no reading, beside the usual codes."
    )
    quality: QualitySettings | None = Field(None, description="Which quality flags to trust.")

    issue_column: int | str | None = Field(
        None,
        description='Makes this a weather forecast: the column of its issue times, or "file" '
        "for Open-Meteo, GRIB2 and NetCDF.",
    )
    member_column: int | str | None = Field(None, description="The column of ensemble members.")

    @property
    def has_source(self) -> bool:
        return bool(self.file or self.url)

    @model_validator(mode="before")
    @classmethod
    def _store_beside_study(cls, given: Any) -> Any:
        has_url = isinstance(given, dict) and given.get("url")
        return {"store": "fetched"} | given if has_url else given

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.file and self.url:
            raise InputError("has both file and url. Remove one, or make the url a live feed.")
        if not self.url and (self.headers or self.since or self.span or self.timeout):
            raise InputError("has headers, since, span or timeout, which need a url.")
        if ZERO in (self.span, self.timeout):
            raise InputError("needs span and timeout above zero.")
        return self


class SeriesSettings(FileSettings):
    kind: Annotated[Kind, ANY_CASE] = Field(description="What the series measures.")
    label: str | None = Field(None, description='The place, as reports name it: "Yandoit".')
    latency: Duration = Field(ZERO, description="How long after its stamp a value is known.")
    max_age: Duration | None = Field(
        None,
        description="How long the last reading may stand in for missing ones. "
        "Default: 6 h or two steps for the target, 10 days for other states, never for rain.",
    )
    known_ahead: bool = Field(
        False, description="A tide table or a release plan, whose future values may be used."
    )
    estimated: bool = Field(False, description="Marks the flow of a site without a gauge.")
    forecast_of: str | None = Field(
        None, description="The target, if this is another model's forecast of it, to blend in."
    )
    role: Annotated[Literal["input", "probe"], ANY_CASE] = Field(
        "input", description="A probe is no input. An LSTM sets its cell states against it."
    )

    aggregate: Annotated[Literal["mean", "last", "max"] | None, ANY_CASE] = Field(
        None, description="How readings within a step combine. Rain is summed. Default: the mean."
    )

    convert_to: str | None = Field(None, description="The unit to work in. Default: the file's.")
    area: float | None = Field(
        None, gt=0, description="The catchment's area in km2, to convert flow to or from mm."
    )
    rating: Annotated[RatingSettings | None, BeforeValidator(_as_rating)] = Field(
        None, description="A file of levels and their flows, to convert one to the other."
    )

    valid: tuple[float, float] | None = Field(
        None, description="[lowest, highest] possible reading, in the unit that is worked in."
    )
    fallback: str | None = Field(None, description="The series that fills this one's gaps.")
    mean_of: Codes = Field((), description="In place of a file: series to average where present.")
    live: FileSettings | None = Field(
        None, description="A short telemetry feed, which `forecast` joins after the archive."
    )

    def as_probe(self) -> Self:
        return self.model_copy(update={"role": "probe"})

    def as_live(self) -> Self:
        """The series as its feed lays it out. Its clock and codes default to the archive's."""
        layout = dict(self.live or FileSettings())
        kept = {key for key in _SHARED_WITH_FEED if layout[key] in (None, ())}
        return self.model_copy(update={k: v for k, v in layout.items() if k not in kept})

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        if self.has_source and self.mean_of:
            raise InputError("has both file and mean_of. Remove one.")
        if self.live and (self.mean_of or not self.live.has_source):
            raise InputError("has a live table, which needs a file or a url, and no mean_of.")
        if self.url and "{start" in self.url and self.since is None:
            raise InputError("has {start} in its url. Add the first day, like since = 2015-01-01.")
        if self.point and self.outline:
            raise InputError("has both point and outline. Remove one.")
        return self

    @model_validator(mode="after")
    def _check_future_values(self) -> Self:
        is_forecast = self.issue_column is not None
        if not is_forecast and self.as_live().issue_column is not None:
            raise InputError("has a feed of forecasts, so its archive needs an issue_column too.")
        if not is_forecast and self.member_column is not None:
            raise InputError('has members, so add issue_column = "HEADING" for their issue times.')
        if is_forecast and (self.fallback or not self.has_source):
            raise InputError("is a weather forecast, which needs a file and takes no fallback.")
        if self.known_ahead and (self.kind == "rain" or is_forecast):
            raise InputError(
                "has known_ahead, but weather is not known ahead. Give a forecast an issue_column."
            )
        if self.known_ahead and (self.mean_of or self.fallback or self.latency):
            raise InputError("is known ahead, so it takes no mean_of, fallback or latency.")
        return self

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if self.day_start is not None and self.day_start >= DAY:
            raise InputError('day_start must be a time of day, like "9h".')
        if self.valid and self.valid[0] >= self.valid[1]:
            raise InputError("valid must be [lowest, highest].")
        if self.kind == "rain" and (self.aggregate or self.convert_to or self.rating):
            raise InputError(
                "is rain, which is summed in mm. Remove aggregate, convert_to, rating."
            )
        if self.kind != "rain" and (self.tips or self.cumulative or self.reset or self.trace):
            raise InputError('has tips, cumulative, reset or trace, which need kind = "rain".')
        return self
