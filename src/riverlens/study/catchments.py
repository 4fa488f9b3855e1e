"""`[catchments]`: one study for many rivers."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, TypeAdapter

from riverlens.errors import InputError, suggest
from riverlens.study.fields import ANY_CASE, Settings, StudyPath, as_list, is_usable_id
from riverlens.study.series import Code, Codes, SeriesSettings

# What a series means to the model, as opposed to how one file spells it.
_INHERITED = ("kind", "role", "latency", "max_age", "fallback")


def _check_id(text: str) -> str:
    if not is_usable_id(text):
        raise InputError(f"{text!r} is no id. Give the catchment's name alone, without a path.")
    return text


CatchmentId = Annotated[Code, AfterValidator(_check_id)]
HeldOut = float | tuple[str, ...]


def _parse_held_out(given: Any) -> HeldOut:
    if not isinstance(given, float):
        return TypeAdapter(tuple[CatchmentId, ...]).validate_python(as_list(given))
    if not 0 < given < 1:
        raise InputError(f"{given} is no share. Give one like 0.25, or a list of ids.")
    return given


class ExtraCatchment(Settings):
    """`[catchments.extra.ID]`: a catchment of the user's own, with its own files."""

    name: str | None = Field(None, description="What reports call it. Default: its id.")
    attributes: dict[str, float | str] = Field({}, description="Its values of the attributes.")
    series: dict[str, SeriesSettings] = Field(
        description="For each of the study's series: its file, its unit and how to read it."
    )


class CatchmentSettings(Settings):
    folder: StudyPath = Field(description="The folder that holds every catchment's series.")
    layout: Annotated[Literal["plain", "camels-us", "camels-gb", "caravan"], ANY_CASE] = Field(
        "plain", description="How the folder is laid out. plain: ID.csv and attributes.csv."
    )
    ids: Annotated[tuple[CatchmentId, ...], BeforeValidator(as_list)] | None = Field(
        None, description="The catchments to take. Default: all in the folder."
    )
    attributes: Codes = Field(
        (), description="Attributes that the overview plots skill against, and an LSTM reads."
    )
    hold_out: Annotated[HeldOut, PlainValidator(_parse_held_out)] = Field(
        (), description="LSTM: ids, or a share like 0.25, to simulate as if they had no gauge."
    )
    reports: Annotated[Literal["auto", "all"], ANY_CASE] = Field(
        "auto",
        description='LSTM: with "auto", of over 20 catchments only your own and those in [explain] '
        "catchments get their run at once, and the others when they are first opened.",
    )
    extra: dict[CatchmentId, ExtraCatchment] = Field(
        {}, description="Catchments of your own, by id."
    )

    def check_against(self, series: dict[str, SeriesSettings], optional: str | None) -> None:
        """An extra catchment may leave out the `optional` series."""
        for name, settings in series.items():
            if settings.has_source:
                raise InputError(
                    f"[series.{name}] has a file, but with [catchments] it names a column of each "
                    "catchment's own. Remove its file."
                )
        needed = [name for name, s in series.items() if s.role == "input" and not s.mean_of]
        for catchment, extra in self.extra.items():
            for name in needed:
                given = extra.series.get(name)
                if not (given.has_source or given.mean_of if given else name == optional):
                    raise InputError(
                        f'[catchments.extra.{catchment}] has no file for "{name}". Add '
                        f"[catchments.extra.{catchment}.series.{name}] with its file and unit."
                    )


def with_extras_completed(tables: Any) -> Any:
    """A study's tables, in which each extra catchment's series say what the study's own do."""
    match tables:
        case {"series": dict(series), "catchments": {"extra": dict(extras)} as catchments}:
            extras = {key: _completed(key, extra, series) for key, extra in extras.items()}
            return tables | {"catchments": {**catchments, "extra": extras}}
    return tables


def _completed(catchment: str, extra: Any, common: dict[str, Any]) -> Any:
    if not isinstance(extra, dict) or not isinstance(extra.get("series"), dict):
        return extra
    series = dict(extra["series"])
    for name, given in series.items():
        if name not in common:
            raise InputError(
                f"[catchments.extra.{catchment}.series.{name}] is no series of the study. "
                + suggest(name, common)
            )
        if isinstance(given, dict) and isinstance(common[name], dict):
            series[name] = {k: v for k, v in common[name].items() if k in _INHERITED} | given
    return extra | {"series": series}
