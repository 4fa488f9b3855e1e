"""How a log knows a site again, after a new fit, a new name or a move."""

import hashlib
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from riverlens.common.files import safe_names
from riverlens.storage.contents import SITES, Amendment
from riverlens.study import Study

ONE_RIVER = ""


class SiteKey(NamedTuple):
    """`folder` is the site's run, seen from the log. `source` is a digest of what it forecasts."""

    folder: str
    source: str
    title: str
    series: str


def seen_from(home: Path, path: Path) -> str:
    return Path(os.path.relpath(path, home) if path.drive == home.drive else path).as_posix()


def site_keys(study: Study, amendment: Amendment, log: Path) -> dict[str, SiteKey]:
    """The key of each site of a run, or of its `ONE_RIVER`."""
    seen_from_log = partial(seen_from, Path(os.path.realpath(log)).parent)

    def key(inside: Path, title: str, series: str) -> SiteKey:
        settings = study.series[series]
        files = amendment.files
        paths = [*settings.file, *([study.origin.file] if study.origin else [])]
        source = repr(
            ([*map(seen_from_log, paths)], settings.url, settings.station, settings.column)
        )
        folder = seen_from_log(files[0].parent / inside) if files else ""
        return SiteKey(folder, hashlib.sha256(source.encode()).hexdigest()[:20], title, series)

    if not study.sites:
        return {ONE_RIVER: key(Path(), study.title, study.target.series)}
    names = safe_names(study.links)
    return {
        name: key(Path(SITES, names[name]), site.name or name, site.series)
        for name, site in study.sites.items()
    }


def find_site(key: SiteKey, known: Mapping[str, SiteKey], log: Path) -> str | None:
    """The id of the same run folder, else of another fit of the study, else of a run that moved."""
    home = Path(os.path.realpath(log)).parent

    def has_moved(other: SiteKey) -> bool:
        is_alike = (other.title, other.series) == (key.title, key.series)
        is_gone = not (key.folder and other.folder and (home / other.folder).is_dir())
        return (is_alike or other.source == key.source) and is_gone

    for is_same in (
        lambda other: bool(key.folder) and other.folder == key.folder,
        lambda other: (other.source, other.title) == (key.source, key.title),
        has_moved,
    ):
        if found := next((site for site, other in known.items() if is_same(other)), None):
            return found
    return None
