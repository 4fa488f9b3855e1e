"""A study's records, with the series of its radars beside those of its gauges."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from riverlens.common.extras import require_extra
from riverlens.records import Records, input_files, read_records
from riverlens.records.formats.sources import newer_files
from riverlens.records.ungauged import read_without_estimates
from riverlens.study import Study


def read_study(
    study: Study,
    *,
    folder: str | Path | None = None,
    until: pd.Timestamp | None = None,
    history: pd.Timedelta | None = None,
    newest_of: Sequence[str] = (),
    **options: Any,
) -> Records:
    """The records of a study's gauges and radars. No frame after `until` is read.

    With `history`, only that much of the grids is read: before the newest reading of the series
    in `newest_of` or, with none, before `until`. With `live`, grids that cannot be read are
    missing, and `feed_faults` says why.
    """
    if estimated := {name for name, series in study.series.items() if series.estimated}:
        options["newest_of"] = [name for name in newest_of if name not in estimated]
        read = partial(read_study, folder=folder, until=until, history=history, **options)
        return read_without_estimates(study, read)
    if not study.radar:
        return read_records(study, folder=folder, until=until, **options)
    require_extra("radar", f"[radar.{next(iter(study.radar))}]")
    from riverlens.radar.grids.joining import Radars

    place = None if folder is None else Path(folder)
    if place and _holds_only_grids(place, study):
        folder = None
    records = read_records(study, folder=folder, until=until, **options)
    radars = Radars(study, records, place, until, options.get("live", False))
    if history is None:
        return radars.joined()
    if until is not None and not newest_of:
        return radars.joined(until - history)
    joined = radars.joined(radars.end - history)
    # The newest frames may be empty, and then the forecast is issued earlier than they promised.
    newest = joined.values[list(newest_of)].last_valid_index() or radars.end
    return radars.joined(newest - history) if newest < radars.end else joined


def _holds_only_grids(folder: Path, study: Study) -> bool:
    """Whether a folder of newer files has some for the radars, and none for the gauges."""
    from riverlens.radar.grids.names import newer_grids

    if not any(newer_grids(path, folder) for radar in study.radar.values() for path in radar.file):
        return False
    feeds = [feed for series in study.series.values() for feed in (series, series.live) if feed]
    return not newer_files([path for feed in feeds for path in feed.file], folder)


def study_files(study: Study) -> list[Path]:
    """Every file that reading the study opens."""
    paths = input_files(study)
    for name, radar in study.radar.items():
        require_extra("radar", f"[radar.{name}]")
        from riverlens.radar.grids.names import grid_files

        paths += radar.side_files + [path for each in radar.file for path in grid_files(each)]
    return paths
