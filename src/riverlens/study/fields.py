"""The base of every settings table, and the kinds of value that several tables share."""

import datetime as dt
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
    model_validator,
)

from riverlens.clock import ZERO, format_duration, parse_duration, parse_zone
from riverlens.errors import InputError, suggest

MOST_DURATIONS = 1000


class Settings(BaseModel):
    """One table of a study file."""

    # Building schemas on first use keeps the tables that a command never reads out of its start-up.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise InputError(f'"{key}" is not a setting here. {suggest(str(key), known)}')
        return given


def no_series(where: str, name: str, known: Iterable[str]) -> InputError:
    return InputError(f'{where} "{name}", but there is no [series.{name}]. {suggest(name, known)}')


def is_usable_id(text: str) -> bool:
    """Whether the id of a site or a catchment can name a folder."""
    return bool(text.strip(". ")) and not {*text} & {"/", "\\"} and text.isprintable()


def as_list(value: Any) -> Any:
    """Let one value stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _parse_signed_duration(given: Any) -> pd.Timedelta:
    if isinstance(given, dt.timedelta):
        return pd.Timedelta(given)
    if isinstance(given, str) and given.strip().startswith(("-", "\N{MINUS SIGN}")):
        return -parse_duration(given.strip()[1:])
    return parse_duration(given)


def parse_durations(given: Any) -> tuple[pd.Timedelta, ...]:
    durations: set[pd.Timedelta] = set()
    for item in as_list(given):
        durations.update(_expand_range(item) if isinstance(item, dict) else [parse_duration(item)])
    return tuple(sorted(durations))


def _expand_range(given: dict[str, Any]) -> list[pd.Timedelta]:
    if not {"every", "to"} <= set(given) <= {"from", "every", "to"}:
        raise InputError('Write a range like { every = "1h", to = "12h" }, with "from" if needed.')
    every, last = parse_duration(given["every"]), parse_duration(given["to"])
    first = parse_duration(given.get("from", every))
    if every == ZERO or last < first:
        raise InputError('The range is empty. Make "every" positive and "to" the longest value.')
    count = (last - first) // every + 1
    if count > MOST_DURATIONS:
        raise InputError(f"The range has {count} values, and the limit is {MOST_DURATIONS}.")
    return [first + index * every for index in range(count)]


def _check_zone(text: str) -> str:
    parse_zone(text)
    return text


def parse_day(given: Any) -> dt.date:
    try:
        time = dt.datetime.fromisoformat(str(given).strip())
    except ValueError:
        raise InputError(f"{given!r} is no date. Write it like 2022-10-11.") from None
    if time.time() != dt.time():
        raise InputError(f"{given} has a time of day. Give a whole day, like {time.date()}.")
    return time.date()


def _from_study_folder(given: Any, info: ValidationInfo) -> Path:
    if not isinstance(given, str | Path) or not str(given).strip() or "\0" in str(given):
        raise InputError(f"{given!r} is no path. Put the file's name in quotes.")
    folder = (info.context or {}).get("folder", Path.cwd())
    return Path(os.path.normpath(folder / Path(given).expanduser()))


def _relative_to_study_folder(path: Path, info: SerializationInfo) -> str:
    folder = (info.context or {}).get("folder")
    if folder is not None and folder.drive == path.drive:
        path = Path(os.path.relpath(path, folder))
    return path.as_posix()


Duration = Annotated[pd.Timedelta, PlainValidator(parse_duration), PlainSerializer(format_duration)]
SignedDuration = Annotated[
    pd.Timedelta, PlainValidator(_parse_signed_duration), PlainSerializer(format_duration)
]
Durations = Annotated[
    tuple[pd.Timedelta, ...],
    PlainValidator(parse_durations),
    PlainSerializer(lambda durations: [format_duration(duration) for duration in durations]),
]
Zone = Annotated[str, AfterValidator(_check_zone)]
Day = Annotated[dt.date, BeforeValidator(parse_day)]
# Absolute in memory, and relative to the study file on disk.
StudyPath = Annotated[
    Path, PlainValidator(_from_study_folder), PlainSerializer(_relative_to_study_folder)
]
StudyPaths = Annotated[tuple[StudyPath, ...], BeforeValidator(as_list)]
# For choices: "Rain" means "rain".
ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
