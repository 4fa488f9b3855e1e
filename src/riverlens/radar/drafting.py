"""Draft a `[radar.NAME]` table from the grids and the outline among some files."""

import re
from collections.abc import Sequence
from pathlib import Path

from riverlens.common.extras import require_extra
from riverlens.errors import InputError
from riverlens.records.drafting import literal, seen_from

_OUTLINES = (".geojson", ".shp", ".gpkg")
_OUTLINE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_RASTERS = (".tif", ".tiff", ".asc")
_COMPOSITE = re.compile(r"\.(?:h5|hdf5?|rt-h5|gri?b2(?:\.gz)?)$", re.IGNORECASE)
_TABLE = "radar.radar"
_NO_OUTLINE = '# outline = "outline.geojson"  # TO DO: without it the whole grid is the catchment'


def draft_radar(paths: Sequence[Path], folder: Path) -> tuple[str, list[Path]]:
    """The table for a study in `folder`, or no text, and the files that are not a radar's."""
    outlines = [path for path in paths if path.suffix.lower() in _OUTLINES]
    if not outlines and not any(map(_is_grid_by_name, paths)):
        return "", list(paths)
    require_extra("radar", "A rain grid")
    paths = [p for p in paths if p.suffix.lower() not in (*_OUTLINES, *_OUTLINE_PARTS)]
    grids = [path for path in paths if _is_grid_by_name(path) or _holds_frames(path)]
    if not grids or len(grids) == len(paths):
        raise InputError(
            "A study with radar needs the river's record, rain grids and an outline, as in: "
            "riverlens init flow.csv rain.nc outline.geojson"
        )
    return _table(grids, outlines, folder), [path for path in paths if path not in grids]


def _table(grids: list[Path], outlines: list[Path], folder: Path) -> str:
    """The table's text. One raster without a time, among other grids, is taken for a DEM."""
    from riverlens.radar.grids.names import named_time

    def written(path: Path) -> str:
        return literal(seen_from(folder.resolve(), path.absolute()))

    def pattern(path: Path) -> Path:
        """A glob for files that are named for their time, so that tomorrow's are found too."""
        if len(rain) == 1 or not named_time(path.name):
            return path
        prefix = re.split(r"\d{6}|(?:19|20)\d\d", path.name)[0]
        return path.with_name(f"{prefix}*{path.suffix}")

    undated = [p for p in grids if p.suffix.lower() in _RASTERS and not named_time(p.name)]
    terrain = undated if len(undated) == 1 and len(grids) > 1 else []
    rain = [path for path in grids if path not in terrain]
    patterns = ", ".join(map(written, dict.fromkeys(map(pattern, rain))))
    lines = [
        f"\n[{_TABLE}]",
        f"file = [{patterns}]",
        *_open_questions(rain[0]),
        f"outline = {written(outlines[0])}" if outlines else _NO_OUTLINE,
        "# outlet = [4.8, 45.2]  # [x, y] on the grid, or [longitude, latitude]",
        '# features = "objects"  # bands | objects | tracks | pixels, beside the basin mean',
        *(f"bands = {{ raster = {written(path)} }}  # GUESS: a DEM" for path in terrain),
    ]
    return "\n".join(lines) + "\n"


def _is_grid_by_name(path: Path) -> bool:
    is_composite = path.name.startswith("raa01-") or _COMPOSITE.search(path.name)
    return bool(path.is_dir() or path.suffix.lower() in _RASTERS or is_composite)


def _holds_frames(path: Path) -> bool:
    from riverlens.radar.grids.formats import open_grid

    try:
        with open_grid(path, None, _TABLE) as file:
            return file.times is not None
    except InputError as error:
        return "Add variable" in str(error)


def _open_questions(path: Path) -> list[str]:
    from riverlens.radar.grids.formats import open_grid
    from riverlens.radar.grids.names import grid_files

    try:
        with open_grid(next(iter(grid_files(path)), path), None, _TABLE) as file:
            unit = file.unit
            crs = file.layout.crs
    except InputError:
        return []  # Reading the draft asks the question.
    lines = [] if unit else ['# unit = "mm"  # TO DO: or "0.1 mm", "mm/h", "dBZ"']
    return lines + ([] if crs else ['# crs = "EPSG:2154"  # TO DO: the projection of the grids'])
