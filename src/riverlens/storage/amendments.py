"""Edits to a study that need no new fit: its warning levels, and its `[duty]`.

A saved run follows them in the study file that it came from, and in its own copy of that.
"""

import json
import os
import time
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from riverlens.common.files import read_text, write_atomically
from riverlens.errors import InputError, blaming
from riverlens.features import Gauge
from riverlens.records.levels import with_levels_resolved
from riverlens.records.stage import GaugeRating
from riverlens.storage.contents import SITES, Amendment
from riverlens.storage.manifest import SETUP, cached_manifest, checksum, reading
from riverlens.study import SeriesSettings, Study
from riverlens.study.target import WARNING_KEYS
from riverlens.study.whole import LARGEST_STUDY_BYTES, Origin, duty_digest, parse_study

_COPY = "study.toml"
# In a run folder: the edit that was last in use, for when a later one is faulty.
_LAST_GOOD = ".last-good-edit.json"
_MEANING = ("kind", "unit", "convert_to")
_PLACE = ("column", "station", "url")

# The same, for a folder that cannot be written.
_remembered: dict[Path, str] = {}


class _Edit(NamedTuple):
    """The study as edited, the number of the `file` that says so, and when that was changed."""

    study: Study
    file: int
    time: float


def usual_log(folder: Path) -> Path:
    """The log of a run that needs one and names none."""
    return beside_run(folder, "log.db")


def beside_run(folder: Path, suffix: str) -> Path:
    """A file named after a run, or after its basin, which a new fit leaves as it is."""
    place = top_folder(folder)
    return place.with_name(f"{place.name}.{suffix}")


def top_folder(folder: Path) -> Path:
    """A run's own folder or, for a site, its basin's."""
    return _folders(Path(os.path.realpath(folder)))[-1]


def _folders(folder: Path) -> list[Path]:
    """A run's folder and, if it is a site's, its basin's."""
    is_site = folder.parent.name == SITES and cached_manifest(folder.parent.parent).sites
    return [folder, folder.parent.parent] if is_site else [folder]


@lru_cache(maxsize=1)
def _origin_in(setup: bytes) -> Any:
    """What `origin_record` saved. Each site of a basin asks for the same."""
    return json.loads(setup).get("origin")


def origin_record(study: Study, place: Path) -> dict[str, Any]:
    """Where the study came from, for the setup of a run that is to lie at `place`."""
    origin = study.origin
    if origin is None or study.catchments or origin.file == place / _COPY:
        return {}
    file = os.path.relpath(origin.file, place) if place.drive == origin.file.drive else origin.file
    return {"origin": {"file": Path(file).as_posix(), "digest": origin.digest}}


def amended(study: Study, folder: Path, gauge: Gauge | None = None) -> tuple[Study, Amendment]:
    """The study with the edits of the file that was changed last. `gauge` is the target.

    A slip in an edit must not stop a forecast. It is told of, and the last good edit stays in use.
    """
    folders = _folders(folder)
    files = [place / _COPY for place in folders]
    top = folders[-1]
    with reading(top / SETUP):
        setup = (top / SETUP).read_bytes()
        if saved := _origin_in(setup):
            files.append(Path(os.path.normpath(top / saved["file"])))
            study = study.coming_from(Origin(files[-1], saved["digest"]))
    edits: list[_Edit] = []
    faults = []
    last_good = partial(_last_good, study, folder, setup, gauge)
    there = set(filter(os.path.isfile, files))
    for number, file in enumerate(dict.fromkeys(files)):
        if file not in there:  # An editor may remove it for a moment, as it saves it.
            edits += last_good(number)
            continue
        try:
            if edited := _edited(file, study.origin):
                with blaming(str(file)):
                    if changed := _with_edits(study, edited, gauge):
                        edits.append(_Edit(changed, number, _changed_at(file)))
        except InputError as error:
            faults.append(f"An edit to the study is not in use. {error}")
            edits += last_good(number)
    newest = max(reversed(edits), key=lambda edit: edit.time, default=None)
    _keep(newest, folder, setup)
    now = newest.study if newest else study
    if (now.duty.notify or now.duty.public) and not now.duty.log:
        duty = now.duty.model_copy(update={"log": usual_log(folder)})
        now = now.model_copy(update={"duty": duty})
    return now, Amendment(study, tuple(files), tuple(faults))


def _changed_at(file: Path) -> float:
    with suppress(OSError):
        return file.stat().st_mtime
    return time.time()


def _kept_text(folder: Path) -> str:
    with suppress(OSError, UnicodeError):
        return (folder / _LAST_GOOD).read_text(encoding="utf-8")
    return ""


def _last_good(
    study: Study, folder: Path, setup: bytes, gauge: Gauge | None, file: int
) -> list[_Edit]:
    """The edit that was in use, if it came from this file and was made to this fit."""
    with suppress(ValueError, KeyError, TypeError):
        kept = json.loads(_remembered.get(folder) or _kept_text(folder))
        changed = _with_edits(study, Study.from_dict(kept["study"], folder), gauge)
        if changed and (kept["fit"], kept["file"]) == (checksum(setup), file):
            return [_Edit(changed, file, float(kept["time"]))]
    return []


def _keep(edit: _Edit | None, folder: Path, setup: bytes) -> None:
    """Remember the edit that is in use, or that none is."""
    _remembered.pop(folder, None)
    if edit is None:
        with suppress(OSError):
            (folder / _LAST_GOOD).unlink()
        return
    kept = edit._asdict() | {"study": edit.study.to_dict(folder), "fit": checksum(setup)}
    text = json.dumps(kept, default=str)
    try:
        if text != _kept_text(folder):
            write_atomically(folder / _LAST_GOOD, text)
    except InputError:
        _remembered[folder] = text


def _edited(file: Path, origin: Origin | None) -> Study | None:
    """The study in a file, or None if that is as the run left it."""
    text = read_text(file, LARGEST_STUDY_BYTES)
    if origin and file == origin.file:
        return _parsed(text, file, origin.digest)
    written = cached_manifest(file.parent).outputs.get(_COPY)
    return None if written in (None, checksum(text.encode())) else _parsed(text, file, "")


@lru_cache(maxsize=4)
def _parsed(text: str, file: Path, unchanged: str) -> Study | None:
    """A study, or None if its digest is `unchanged`. Each site of a basin asks for the same."""
    tables = parse_study(text, file)
    if duty_digest(tables) == unchanged:
        return None
    return Study.from_dict(tables, file.parent, str(file))


def _with_edits(study: Study, edited: Study, gauge: Gauge | None) -> Study | None:
    """The study with the edits that need no fit, or None if those speak of something else."""
    if gauge is None:
        return _basin_with_edits(study, edited)
    name = study.target.series
    if edited.sites:
        keys = [key for key, site in edited.sites.items() if site.series == name]
        if not keys:
            raise InputError(f'it no longer has a site that forecasts "{name}".')
        edited = edited.site(keys[0])
    if edited.catchments:
        return None
    if edited.target.series != name or not _is_same_gauge(edited.series[name], study.series[name]):
        raise InputError(
            f'its target is no longer the "{name}" that this run learned. Run it again, or edit '
            f"the run's own {_COPY}."
        )
    rating = GaugeRating.read(edited.series[name], gauge.unit) or gauge.rating
    target = _taking(study.target, with_levels_resolved(edited, gauge.unit, rating))
    return study.model_copy(update={"duty": edited.duty, "target": target})


def _basin_with_edits(study: Study, edited: Study) -> Study:
    if not study.sites.keys() & edited.sites.keys():
        raise InputError("it now has none of this run's sites.")
    sites = {
        key: _taking(site, edited.sites.get(key, site), "cap", "fews")
        for key, site in study.sites.items()
    }
    target = _taking(study.target, edited.target)
    return study.model_copy(update={"duty": edited.duty, "sites": sites, "target": target})


def _taking(fitted: BaseModel, edited: BaseModel, *more: str) -> BaseModel:
    """The fitted settings with the edited ones about warnings, and any `more`."""
    return fitted.model_copy(update={key: getattr(edited, key) for key in (*WARNING_KEYS, *more)})


def _is_same_gauge(edited: SeriesSettings, fitted: SeriesSettings) -> bool:
    """Whether two settings name one gauge. Its files may differ, and an object has no place."""
    is_saved = any((file.parent.name, file.suffix) == ("data", ".parquet") for file in fitted.file)
    is_object = is_saved or not edited.has_source
    keys = _MEANING if is_object else (*_MEANING, *_PLACE)
    return all(getattr(edited, key) == getattr(fitted, key) for key in keys)
