"""Edits to a study that need no new fit: its warning levels, and its `[duty]`.

A saved run follows them in the study file that it came from, and in its own copy of that.
"""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from riverlens.errors import InputError, blaming
from riverlens.files import read_text
from riverlens.records.levels import with_levels_resolved
from riverlens.storage.contents import SITES, Amendment
from riverlens.storage.manifest import SETUP, checksum, manifest_or_blank, reading
from riverlens.study import SeriesSettings, Study
from riverlens.study.whole import LARGEST_STUDY_BYTES, Origin, duty_digest, parse_study

_COPY = "study.toml"
_MEANING = ("kind", "unit", "convert_to")
_PLACE = ("column", "station", "url")


def usual_log(folder: Path) -> Path:
    """The log of a run that needs one and names none. It lies beside the run, to outlast it."""
    place = _folders(Path(os.path.realpath(folder)))[-1]
    return place.with_name(f"{place.name}.log.db")


def _folders(folder: Path) -> list[Path]:
    """A run's folder and, if it is a site's, its basin's."""
    is_site = folder.parent.name == SITES and manifest_or_blank(folder.parent.parent).sites
    return [folder, folder.parent.parent] if is_site else [folder]


def origin_record(study: Study, place: Path) -> dict[str, Any]:
    """For the setup of a run that is to lie at `place`."""
    if (origin := study.origin) is None or study.catchments or origin.file == place / _COPY:
        return {}
    file = os.path.relpath(origin.file, place) if place.drive == origin.file.drive else origin.file
    return {"origin": {"file": Path(file).as_posix(), "digest": origin.digest}}


def amended(study: Study, folder: Path, unit: str = "") -> tuple[Study, Amendment]:
    """With the edits of the file that was changed last. `unit` is the target's.

    A slip in an edit must not stop a forecast, so it is only told of.
    """
    folders = _folders(folder)
    files, top = [one / _COPY for one in folders], folders[-1]
    with reading(top / SETUP):
        if saved := json.loads((top / SETUP).read_bytes()).get("origin"):
            files.append(Path(os.path.normpath(top / saved["file"])))
            study = study.coming_from(Origin(files[-1], saved["digest"]))
    now, faults = study, []
    for file in sorted(filter(os.path.isfile, dict.fromkeys(files)), key=os.path.getmtime):
        try:
            if edited := _edited(file, study.origin):
                with blaming(str(file)):
                    now = _with_edits(study, edited, unit) or now
        except InputError as error:
            faults.append(f"An edit to the study is not in use. {error}")
    if now.duty.notify and not now.duty.log:
        duty = now.duty.model_copy(update={"log": usual_log(folder)})
        now = now.model_copy(update={"duty": duty})
    return now, Amendment(study, tuple(files), tuple(faults))


def _edited(file: Path, origin: Origin | None) -> Study | None:
    text = read_text(file, LARGEST_STUDY_BYTES)
    if origin and file == origin.file:
        return _parsed(text, file, origin.digest)
    written = manifest_or_blank(file.parent).outputs.get(_COPY)
    return None if written in (None, checksum(text.encode())) else _parsed(text, file, "")


@lru_cache(maxsize=4)
def _parsed(text: str, file: Path, unchanged: str) -> Study | None:
    """Each site of a basin asks for the same file."""
    tables = parse_study(text, file)
    if duty_digest(tables) == unchanged:
        return None
    return Study.from_dict(tables, file.parent, str(file))


def _with_edits(study: Study, edited: Study, unit: str) -> Study | None:
    """None if the edited study speaks of something else."""
    if study.sites:
        if not study.sites.keys() & edited.sites.keys():
            raise InputError("it now has none of this run's sites.")
        keys = ("warnings", "cap", "fews")
        sites = {
            key: site.model_copy(update={n: getattr(edited.sites.get(key, site), n) for n in keys})
            for key, site in study.sites.items()
        }
        target = study.target.model_copy(update={"warnings": edited.target.warnings})
        return study.model_copy(update={"duty": edited.duty, "sites": sites, "target": target})
    name = study.target.series
    if edited.sites:
        if not (own := [key for key, site in edited.sites.items() if site.series == name]):
            raise InputError(f'it no longer has a site that forecasts "{name}".')
        edited = edited.site(own[0])
    if edited.catchments:
        return None
    if edited.target.series != name or not _is_same_gauge(edited.series[name], study.series[name]):
        raise InputError(
            f'its target is no longer the "{name}" that this run learned. Run it again, or edit '
            f"the run's own {_COPY}."
        )
    levels = with_levels_resolved(edited, unit).warnings
    target = study.target.model_copy(update={"warnings": levels})
    return study.model_copy(update={"duty": edited.duty, "target": target})


def _is_same_gauge(edited: SeriesSettings, fitted: SeriesSettings) -> bool:
    """Files get new names. A series that came as an object has a column only in its run."""
    is_saved = any((file.parent.name, file.suffix) == ("data", ".parquet") for file in fitted.file)
    is_object = is_saved or not edited.has_source
    keys = _MEANING if is_object else (*_MEANING, *_PLACE)
    return all(getattr(edited, key) == getattr(fitted, key) for key in keys)
