"""`[duty]`: when to warn, when data are too old, and how agencies know this forecast."""

import re
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    field_validator,
    model_validator,
)

from riverlens.clock import MINUTE, format_duration, parse_duration
from riverlens.common.environment import names_variable, refuse_secrets, spelled_out
from riverlens.errors import InputError
from riverlens.study.fields import Duration, Settings, StudyPath, as_list
from riverlens.study.series import Codes

LANGUAGES = ("en", "es", "fr", "de")
Severity = Literal["Minor", "Moderate", "Severe", "Extreme"]
_WITHOUT_TOKEN = re.compile(r"(?i)(json|xml|form|mailto|mqtt)s?|r?syslog|dbus|windows|macosx")
_AS_IN_CAP = BeforeValidator(lambda word: word.strip().title() if isinstance(word, str) else word)


def _parse_limit(given: Any) -> pd.Timedelta | Literal["none"]:
    return "none" if str(given).strip().lower() == "none" else parse_duration(given)


Limit = Annotated[
    pd.Timedelta | Literal["none"],
    PlainValidator(_parse_limit),
    PlainSerializer(lambda limit: limit if isinstance(limit, str) else format_duration(limit)),
]

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
Place = tuple[Latitude, Longitude]


def _as_numbers(given: Any) -> Any:
    """CAP's own spelling, "-37.1,144.0 5", is taken too."""
    return given.replace(",", " ").split() if isinstance(given, str) else given


def _as_rows(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    numbers = _as_numbers(given)
    return [numbers[first : first + 2] for first in range(0, len(numbers), 2)]


def _parse_recipients(given: Any) -> tuple[str, ...]:
    """No message repeats an address, since most hold a token."""
    urls = [str(url).strip() for url in as_list(given)]
    for url in urls:
        refuse_secrets(url)
        if not (match := re.match(r"\$\{|([a-zA-Z0-9]+)://", url)):
            raise InputError('this needs Apprise URLs, like ["json://host/path", "${CHAT_URL}"].')
        if not (names_variable(url) or _WITHOUT_TOKEN.fullmatch(match[1] or "")):
            raise spelled_out(f"the token of a {match[1]}:// address")
    return tuple(dict.fromkeys(urls))


Recipients = Annotated[tuple[str, ...], BeforeValidator(_parse_recipients)]


class CapSettings(Settings):
    sender: str = Field("riverlens", description='Who sends it, like "floods@agency.example".')
    sender_name: str | None = Field(None, description="The sender's name, for people to read.")
    status: Annotated[Literal["Draft", "Test", "Exercise", "Actual"], _AS_IN_CAP] = Field(
        "Draft", description='Only "Actual" asks anyone to act.'
    )
    area: str | None = Field(
        None, description="The area that is warned. Default: the study's name."
    )
    polygon: Annotated[tuple[Place, ...], BeforeValidator(_as_rows)] = Field(
        (), description="The area's outline, as [[latitude, longitude], ...] in WGS 84."
    )
    circle: Annotated[
        tuple[Latitude, Longitude, Annotated[float, Field(ge=0, le=20_000)]] | None,
        BeforeValidator(_as_numbers),
    ] = Field(None, description="The area as [latitude, longitude, radius in km].")
    geocode: dict[str, Codes] = Field(
        {}, description='The area\'s codes by scheme, like { NUTS3 = ["DEA1A", "DEA19"] }.'
    )
    severities: dict[str, Annotated[Severity, _AS_IN_CAP]] = Field(
        {}, description="CAP's severity for each warning level. Default: by the level's rank."
    )
    instruction: str | dict[str, str] | None = Field(
        None, description='What people who are warned should do, or by language: { en = "..." }.'
    )

    @field_validator("polygon")
    @classmethod
    def _close_polygon(cls, corners: tuple[Place, ...]) -> tuple[Place, ...]:
        if 0 < len(set(corners)) < 3:
            raise InputError("a polygon needs three corners or more.")
        return corners if corners[:1] == corners[-1:] else (*corners, corners[0])

    @field_validator("sender")
    @classmethod
    def _check_sender(cls, sender: str) -> str:
        if not sender or not sender.isprintable() or set(sender) & set(" ,<&"):
            raise InputError("CAP allows no space, comma, < or & in a sender. Use an address.")
        return sender


class FewsSettings(Settings):
    location_id: str | None = Field(
        None, description="The locationId of the output. Default: the target series' name."
    )
    parameter_id: str | None = Field(
        None,
        description='The parameterId of the output. Default: "Q.fcst", or "H.fcst" for a level.',
    )


class DutySettings(Settings):
    warn_at: float = Field(
        0.3, gt=0, lt=1, description="The chance of passing a level at which it is warned of."
    )
    hold: Duration | None = Field(
        None,
        description="How long a warning stands after it was last called for, and between its "
        'steps down. Default: "6h", or one step if that is longer.',
    )
    ignore_file: StudyPath | None = Field(
        None, description="A list of gauges to strike out, which is read at every forecast."
    )
    stale_after: Limit | None = Field(
        None,
        description="How old, by the wall clock, the newest reading may be. "
        'Default: "3h" (or two steps) with live feeds, and "none" without.',
    )
    log: StudyPath | None = Field(
        None, description="An SQLite file that keeps every issued forecast."
    )
    notify: Recipients = Field(
        (),
        description="Apprise URLs that hear of each change in a warning, and of a loss of "
        "forecasts. ${NAME} is read from the environment.",
    )
    public: Recipients = Field(
        (), description="The same, for approved warnings only. CAP then carries only those too."
    )
    release_after: Duration | None = Field(
        None, description="How long a draft that raises a warning waits unanswered. Default: ever."
    )
    languages: Annotated[tuple[str, ...], BeforeValidator(as_list)] = Field(
        ("en",), min_length=1, description="Of public warnings: en, es, fr, de, or a template's."
    )
    template: StudyPath | None = Field(None, description="A Jinja file that words them instead.")
    map: StudyPath | None = Field(
        None, description="GeoJSON of rivers and catchments, in WGS 84, for the live page's map."
    )
    poll: Duration = Field(5 * MINUTE, description="How often `serve` asks each url.")
    cap: CapSettings = Field(default_factory=CapSettings)
    fews: FewsSettings = Field(default_factory=FewsSettings)

    @model_validator(mode="after")
    def _check_languages(self) -> Self:
        for language in self.languages:
            if not re.fullmatch("[a-z]{2,3}(-[A-Za-z0-9]{2,8})*", language):
                raise InputError(f'languages has "{language}". Use codes like "en" or "fr-CA".')
            if not self.template and language.partition("-")[0] not in LANGUAGES:
                built_in = ", ".join(LANGUAGES)
                raise InputError(f'"{language}" needs a template. Built in are {built_in}.')
        return self
