"""The before-and-after picture: the wettest scan as measured and as corrected, and the rain."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from riverlens.clock import MINUTE
from riverlens.radar.scans.correcting import correct
from riverlens.radar.scans.gridding import MapGrid, grid_around, to_grid
from riverlens.radar.scans.reading import Radar, Scan, read_sweep
from riverlens.radar.scans.summary import Summary
from riverlens.radar.scans.writing import MAKER

_MISSING = "#d9d9d9"
_HALO = [withStroke(linewidth=3, foreground="white")]
_DBZ_STEPS = np.arange(0.0, 65, 5)
_LOSS_STEPS = np.array([0.1, 0.5, 1, 2, 3, 5, 10, 15, 20])
_RAIN_STEPS = np.outer(10.0 ** np.arange(-2, 6), [1, 2, 5]).ravel()


def draw(path: Path, summary: Summary, rain: np.ndarray, radar: Radar, scan: Scan) -> None:
    """Save the picture. `rain`, the total or the wettest snapshot, is all that composites get."""
    figure = Figure(figsize=(12, 10.4) if radar.site else (8, 7.4), layout="constrained")
    panels = figure.subplots(2, 2).ravel() if radar.site else [figure.subplots()]
    heading = radar.name
    if radar.site:
        minute = (scan.header.time + MINUTE / 2).floor("min")
        heading = (
            f"The wettest scan: radar {radar.name}, {minute:%Y-%m-%d %H:%M} UTC, "
            f"elevation {scan.header.elevation:.1f}°. Grey is not measured."
        )
        _draw_scan(panels[:3], radar, scan)
    figure.suptitle(heading, parse_math=False)
    _draw_rain(panels[-1], summary, rain)
    figure.savefig(path, format="png", dpi=110, metadata={"Software": MAKER})


def is_our_picture(path: Path) -> bool:
    with path.open("rb") as file:
        return MAKER.encode() in file.read(1000)


def _draw_scan(panels: list[Axes], radar: Radar, scan: Scan) -> None:
    assert radar.site is not None
    sweep = read_sweep(scan)
    corrected = correct(sweep, radar.band)
    grid = grid_around([radar.site], [radar.reach_m], radar.reach_m / 250)
    echo = sweep.dbz > 0
    is_clutter = corrected.clutter & echo
    stages = sweep.dbz, corrected.dbz, corrected.loss_db, is_clutter
    before, after, loss, clutter = (
        to_grid(values, sweep, radar.site, radar.reach_m, grid) for values in stages
    )
    _map(panels[0], grid, before, _DBZ_STEPS, "viridis_r", "Before: as measured", "dBZ")
    _map(panels[1], grid, after, _DBZ_STEPS, "viridis_r", "After: corrected", "dBZ")
    share = 100 * is_clutter.sum() / max(echo.sum(), 1)
    most = corrected.loss_db.max()
    added = f"up to {most:.1f} dB added" if most else "nothing added"
    title = f"Clutter (black): {share:.1f} % of echoes\nAttenuation: {added}"
    _map(panels[2], grid, loss, _LOSS_STEPS, "Oranges", title, "dB")
    marks = np.where(clutter >= 0.25, 1.0, np.nan)
    panels[2].imshow(marks, ListedColormap(["black"]), extent=_extent(grid))


def _draw_rain(panel: Axes, summary: Summary, rain: np.ndarray) -> None:
    title = "Rate of rain at that moment"
    unit = "mm/h"
    if summary.interval:
        start = summary.first - summary.interval
        title = f"Rain from {start:%Y-%m-%d %H:%M} to {summary.last:%Y-%m-%d %H:%M} UTC"
        unit = "mm"
        if summary.missing:
            title += (
                f"\nMissing and not counted: {summary.missing:,} of {summary.frames:,} intervals"
            )
    top = max(int(_RAIN_STEPS.searchsorted(np.nanmax(rain, initial=0))), 8)
    _map(panel, summary.grid, rain, _RAIN_STEPS[top - 8 : top + 1], "YlGnBu", title, unit)
    for radar in summary.radars:
        if radar.site:
            x, y = (metres / 1000 for metres in summary.grid.place(radar.site))
            panel.plot(x, y, "+", color="black", path_effects=_HALO)
            panel.text(x, y, f"  {radar.name}", parse_math=False, path_effects=_HALO)


def _map(
    panel: Axes,
    grid: MapGrid,
    cells: np.ndarray,
    steps: np.ndarray,
    hues: str,
    title: str,
    unit: str,
) -> None:
    shades = ListedColormap(colormaps[hues](np.linspace(0.08, 1, len(steps) - 1)))
    colours = shades.with_extremes(under="white", bad=_MISSING)
    norm = BoundaryNorm(steps, len(steps) - 1)
    image = panel.imshow(cells, colours, norm, extent=_extent(grid), interpolation="nearest")
    panel.set_title(title, fontsize=11)
    panel.set(xlabel="km east", ylabel="km north")
    panel.figure.colorbar(image, ax=panel, label=unit, format="%g", ticks=steps, shrink=0.85)


def _extent(grid: MapGrid) -> tuple[float, float, float, float]:
    west = grid.west / 1000
    north = grid.north / 1000
    cell = grid.cell_m / 1000
    return west, west + cell * grid.shape[1], north - cell * grid.shape[0], north
