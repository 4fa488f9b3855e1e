"""From a study of many catchments to a study of each, with its records."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from riverlens.common.files import TEXT
from riverlens.errors import InputError, blaming, suggest
from riverlens.records import Records, read_records
from riverlens.records.formats import read_table
from riverlens.records.formats.sources import series_files
from riverlens.records.layouts import LAYOUTS
from riverlens.records.levels import with_levels_resolved, with_rating
from riverlens.records.reading import read_weather
from riverlens.records.request import Request
from riverlens.records.tables.columns import matching_columns
from riverlens.records.tables.table import Table
from riverlens.records.units import standard_spelling
from riverlens.study import SeriesSettings, Study
from riverlens.study.catchments import CatchmentSettings, ExtraCatchment

# The attributes that the overview uses if they are there, under the names that the sets give them.
_DESCRIPTIONS = {
    "name": ("gauge_name", "name"),
    "latitude": ("gauge_lat", "latitude", "lat"),
    "longitude": ("gauge_lon", "longitude", "lon"),
}
_AREAS = ("area", "area_gages2", "area_geospa_fabric")  # in km2; the last two are CAMELS-US's
_STREAMFLOW, _STREAMFLOW_UNIT = "streamflow", "mm/d"


def read_attributes(settings: CatchmentSettings, ids: list[str]) -> pd.DataFrame:
    """A table by id of the names and places that are known, and of the study's attributes."""
    try:
        table = LAYOUTS[settings.layout].attributes(settings.folder)
    except InputError:
        if settings.attributes:
            raise
        table = pd.DataFrame()
    extras = {key: extra.attributes for key, extra in settings.extra.items()}
    of_extras = pd.DataFrame(list(extras.values()), list(extras))
    for name in settings.attributes:
        if name not in table and name not in of_extras:
            advice = suggest(name, map(str, table))
            raise InputError(f'attributes: "{name}" is not in the tables. {advice}')
    table = pd.concat([table.drop(list(extras), errors="ignore"), of_extras]).reindex(ids)
    described = pd.DataFrame(index=table.index)
    for key, spellings in _DESCRIPTIONS.items():
        found = table.reindex(columns=list(spellings)).astype(object).bfill(axis=1).iloc[:, 0]
        described[key] = found if key == "name" else pd.to_numeric(found, errors="coerce")
    names = described["name"].fillna("").astype(TEXT)
    names = names.str.replace(r"[\x00-\x1f\x7f]", " ", regex=True).str.strip()
    names.update(pd.Series({key: e.name for key, e in settings.extra.items()}, dtype=TEXT))
    asked = [name for name in dict.fromkeys(settings.attributes) if name not in described]
    return described.assign(name=names).join(table[asked].infer_objects())


@dataclass(frozen=True)
class Catchment:
    """One river, as a study of its own. `given` has the series that no plain file holds."""

    id: str
    study: Study
    records: Records
    given: dict[str, pd.Series]


class Region:
    """The catchments of a study: which there are, what describes them, and each one's data."""

    def __init__(self, study: Study, settings: CatchmentSettings) -> None:
        self.study = study
        self.settings = settings
        self._layout = LAYOUTS[settings.layout]
        self._place = f"{study.source}: [catchments]"
        with blaming(self._place):
            if not settings.folder.is_dir():
                raise InputError(
                    f"the folder {settings.folder} is not there. Paths are relative to the study."
                )
            self._in_folder = self._layout.catchment_ids(settings.folder)
            chosen = self._in_folder if settings.ids is None else settings.ids
            if twice := [key for key in chosen if key in settings.extra and key in self._in_folder]:
                raise InputError(f'the folder has a "{twice[0]}" too. Give your extra another id.')
            self.ids = list(dict.fromkeys([*chosen, *settings.extra]))
            if not self.ids:
                raise InputError("ids is empty. List some, or remove it to take them all.")

    @cached_property
    def attributes(self) -> pd.DataFrame:
        with blaming(self._place):
            return read_attributes(self.settings, self.ids)

    def read(self, catchment: str) -> Catchment:
        given: dict[str, pd.Series] = {}
        if extra := self.settings.extra.get(catchment):
            series = self._extra_series(extra)
        elif catchment not in self._in_folder:
            advice = suggest(catchment, self._in_folder)
            raise InputError(f'{self.settings.folder} has no catchment "{catchment}". {advice}')
        elif self.settings.layout == "plain":
            series = self._plain_series(catchment)
        else:
            series, given = self._published_series(catchment)
        name = self.attributes["name"][catchment]
        title = f"{name} ({catchment})" if name else catchment
        study = self.study.model_copy(update={"name": title, "series": series, "catchments": None})
        if self._has_no_gauge(study, given):
            given.pop(study.target.series, None)
            study = self._without_gauge(study)
            records = read_weather(study, study.series[study.target.series].unit or "", given)
        else:
            records = read_records(study, data=given)
        # Here, since a level may need a rating's file, which a worker does not have.
        records = with_rating(study, records)
        target = with_levels_resolved(study, records.units[study.target.series], records.rating)
        return Catchment(catchment, study.model_copy(update={"target": target}), records, given)

    def _has_no_gauge(self, study: Study, given: dict[str, pd.Series]) -> bool:
        name = study.target.series
        is_empty = name in given and given[name].isna().all()
        return study.simulates_ungauged and (is_empty or name not in study.series)

    def _without_gauge(self, study: Study) -> Study:
        name = study.target.series
        common = self.study.series[name]
        unit = standard_spelling(common.convert_to or self._unit(name, common) or "")
        target = common.model_copy(update={"unit": unit or None, "convert_to": None})
        return study.model_copy(update={"series": study.series | {name: target}})

    def _is_needed(self, name: str) -> bool:
        is_spared = name == self.study.target.series and self.study.simulates_ungauged
        return self.study.series[name].role == "input" and not is_spared

    def describe(self) -> Iterator[str]:
        """A line for each catchment: how much of its target there is, or why it cannot be read."""
        for catchment in self.ids:
            try:
                read = self.read(catchment)
            except InputError as error:
                yield f"{catchment}: cannot be read. {error}"
                continue
            target = read.records.values[read.study.target.series]
            words = read.records.clock.words
            if not target.count():
                yield f'{read.study.title}: has no "{target.name}", so it can only be simulated'
                continue
            first = target.first_valid_index()
            last = target.last_valid_index()
            missing = target.loc[first:last].isna().sum()
            yield f"{read.study.title}: {words(first)} to {words(last)}, {missing:,} steps missing"

    def _plain_series(self, catchment: str) -> dict[str, SeriesSettings]:
        """Its series point at the user's file, so that a forecast finds the rows added since."""
        path = self._plain_files[catchment]
        first = next(iter(self.study.series.items()))
        table = read_table(path, Request(*first))
        series = {}
        for name, settings in self.study.series.items():
            changes: dict[str, Any] = {"file": (path,), "column": _column(name, settings)}
            if changes["column"] == _STREAMFLOW:
                spellings = (_STREAMFLOW, "discharge_spec")  # CAMELS-GB's name for it.
                found = (each for each in spellings if matching_columns(table, each))
                changes["column"] = next(found, _STREAMFLOW)
            if settings.mean_of:
                series[name] = settings
            elif self._is_needed(name) or _has_cells(table, changes["column"]):
                series[name] = settings.model_copy(update=changes)
        return series

    @cached_property
    def _plain_files(self) -> dict[str, Path]:
        paths = sorted(self.settings.folder.iterdir(), reverse=True)
        return {path.stem: path for path in paths if path.suffix.lower() == ".csv"}

    def _published_series(
        self, catchment: str
    ) -> tuple[dict[str, SeriesSettings], dict[str, pd.Series]]:
        values = self._layout.daily_table(self.settings.folder, catchment)
        table = Table.from_frame(catchment, values.iloc[:0])
        series = {}
        given = {}
        for name, settings in self.study.series.items():
            wanted = _column(name, settings)
            if settings.mean_of:
                series[name] = settings
            elif found := matching_columns(table, wanted):
                given[name] = values.iloc[:, found[0]]
                series[name] = settings.model_copy(update={"unit": self._unit(name, settings)})
            elif self._is_needed(name):
                raise InputError(
                    f'There is no column "{wanted}" for [series.{name}]. '
                    + suggest(str(wanted), table.names)
                )
        return series, given

    def _unit(self, name: str, settings: SeriesSettings) -> str | None:
        """The published sets give their flow in one unit."""
        if self.settings.layout == "plain" or _column(name, settings) != _STREAMFLOW:
            return settings.unit
        if settings.unit and standard_spelling(settings.unit) not in (_STREAMFLOW_UNIT, "mm"):
            raise InputError(
                f'[series.{name}] has unit = "{settings.unit}", but this layout gives '
                f'{_STREAMFLOW} in {_STREAMFLOW_UNIT}. Write unit = "{_STREAMFLOW_UNIT}".'
            )
        return settings.unit or _STREAMFLOW_UNIT

    def _extra_series(self, extra: ExtraCatchment) -> dict[str, SeriesSettings]:
        """Its series in the others' units, so that warning levels and errors mean the same."""
        series = {}
        for name, common in self.study.series.items():
            if given := extra.series.get(name):
                series[name] = self._like_common(name, given, extra)
            elif common.mean_of:
                series[name] = common
        return series

    def _like_common(
        self, name: str, given: SeriesSettings, extra: ExtraCatchment
    ) -> SeriesSettings:
        """An extra catchment's series, with the study's unit and column unless it has its own."""
        common = self.study.series[name]
        changes: dict[str, Any] = {}
        unit = common.convert_to or self._unit(name, common)
        differs = unit and given.unit and standard_spelling(unit) != standard_spelling(given.unit)
        if differs and given.kind != "rain" and not given.convert_to:
            area = next(filter(None, map(extra.attributes.get, _AREAS)), None)
            area = given.area or (area if isinstance(area, float) and area > 0 else None)
            changes = {"convert_to": unit, "area": area}
        if given.file and given.column is None and isinstance(common.column, str):
            table = read_table(series_files(name, given.file)[0], Request(name, given))
            if matching_columns(table, common.column):
                changes["column"] = common.column
        return given.model_copy(update=changes)


def _column(name: str, settings: SeriesSettings) -> int | str:
    return name if settings.column is None else settings.column


def _has_cells(table: Table, column: int | str) -> bool:
    return any(table.sample(found, 1) for found in matching_columns(table, column))
