"""The whole chain, from files of scans to a NetCDF file and its picture.

Grids are written as they are finished, so memory holds only a few, and an entry for each file. A
conversion that was killed is not resumed: the next clears its drafts and starts again.
"""

import logging
import math
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from riverlens.clock import HOUR, parse_duration
from riverlens.common.files import clear_drafts, drafted, writing
from riverlens.common.locking import sole_writer
from riverlens.common.tasks import Watch, unwatched
from riverlens.errors import InputError, blaming
from riverlens.numerics.threads import thread_count
from riverlens.radar.scans import reading
from riverlens.radar.scans.gridding import MapGrid, grid_around, nearness, usual_cell_size
from riverlens.radar.scans.options import Options
from riverlens.radar.scans.picture import draw, is_our_picture
from riverlens.radar.scans.radars import sort_by_radar
from riverlens.radar.scans.reading import (
    Radar,
    Scan,
    ScanFile,
    Skipped,
    find_files,
    open_archive,
    sources_in,
)
from riverlens.radar.scans.schedule import Schedule, ScheduledScan, is_enough, plan
from riverlens.radar.scans.summary import Summary, Tally
from riverlens.radar.scans.writing import is_our_output, rain_file

log = logging.getLogger(__name__)


# Fewer are done before new processes have imported their libraries.
FILES_WORTH_PROCESSES = 100
_HEADER_BYTES = 1000
_WAITING_BYTES = 100_000_000
_LARGEST_ROUND = 2000


def check_outputs(out: Path, picture: Path) -> None:
    """Refuse to replace all but an earlier result. A shell turns `--out *.nc` into a scan."""
    if out.is_dir() or out.suffix.lower() not in (".nc", ".nc4"):
        raise InputError(f"--out {out} is no name for a NetCDF file. Use one like rain.nc.")
    for path, is_ours in ((out, is_our_output), (picture, is_our_picture)):
        if path.exists() and not (path.is_file() and is_ours(path)):
            raise InputError(
                f"{path} is no earlier result of this command, and would be replaced. "
                "Move it, or choose another --out."
            )


def mean_rate(
    rates: Iterable[tuple[ScheduledScan, np.ndarray]],
    weights: dict[Radar, np.ndarray],
    min_coverage: float,
) -> tuple[np.ndarray, float]:
    """An interval's mean rate in mm/h, and the share of it that the best radar's scans cover.

    A radar counts only in the cells that it measured for long enough, and its mean there stands
    for the scans that it lacks.
    """
    totals: dict[Radar, np.ndarray] = {}
    seen: dict[Radar, np.ndarray] = {}
    for turn, rate in rates:
        is_measured = ~np.isnan(rate)
        share = np.float32(turn.share)
        totals[turn.radar] = totals.get(turn.radar, 0) + share * np.where(is_measured, rate, 0)
        seen[turn.radar] = seen.get(turn.radar, 0) + share * is_measured
    total, weight = np.zeros((2, *next(iter(weights.values())).shape))
    for radar, shares in seen.items():
        counts = is_enough(shares, min_coverage)
        nearby = weights[radar][counts]
        total[counts] += nearby * (totals[radar][counts].astype(float) / shares[counts])
        weight[counts] += nearby
    mean = np.divide(total, weight, out=np.full(total.shape, np.nan), where=weight > 0)
    return mean, min(max(float(shares.max()) for shares in seen.values()), 1.0)


def scans_to_rain(
    scans: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    interval: str | None = None,
    zr: tuple[float, float] = Options.zr,
    band: str | None = None,
    cell_size: float | None = None,
    min_coverage: float = Options.min_coverage,
    elevation: float | None = None,
    radar: str | None = None,
    site: tuple[float, float] | None = None,
    progress: Watch = unwatched,
) -> Summary:
    """Turn raw scans into rain grids, with a PNG beside them. What is None comes from the scans.

    Parameters
    ----------
    scans, out
        Files, folders, patterns or zip archives, and the NetCDF file to write.
    interval, min_coverage
        The span of a sum, like "1h". It is missing if scans cover less than this share of it.
    zr, band, cell_size
        A and B of Z = A R^B; "X", "C" or "S"; and a cell's side in metres.
    elevation, radar, site
        The sweep to take the nearest to, one radar by name, and its longitude and latitude.

    Returns
    -------
    Summary
        Its `findings()`, and each file that was `skipped` with the reason.
    """
    with blaming("--interval"):
        step = None if interval is None else parse_duration(interval)
    options = Options(
        step, zr, band and band.upper(), cell_size, min_coverage, elevation, radar, site
    )
    out = Path(out).expanduser()
    picture = out.parent / f"{out.stem}.png"
    files = find_files([scans] if isinstance(scans, str | Path) else scans)
    with writing(out):
        check_outputs(out, picture)
    try:
        with sole_writer(out):
            clear_drafts(out)
            clear_drafts(picture)
            if out.exists():  # An earlier result may lie in the scans' folder.
                files = [file for file in files if not file.samefile(out)]
            return _convert(files, out, picture, options, progress)
    except reading.NoRoomError as error:
        raise InputError(
            f"A scan could not be unpacked in {tempfile.gettempdir()}: {error}. Free some space "
            "there, or name another folder in the variable TMPDIR."
        ) from None
    finally:
        open_archive.cache_clear()


def _convert(
    files: list[Path], out: Path, picture: Path, options: Options, progress: Watch
) -> Summary:
    tally = Tally(len(files))
    radars = sort_by_radar(_survey(files, options, tally, progress), options)
    schedule = plan(radars, options)
    grid = _grid(radars, options, tally)
    weights = {
        radar: nearness(grid, radar.site, radar.reach_m) if radar.site else np.ones(grid.shape)
        for radar in radars
    }
    hours = schedule.interval / HOUR if schedule.interval else 1
    total = np.full(grid.shape, np.nan)
    highest = 0.0
    whole = 0
    with drafted(out) as draft, drafted(picture) as sketch:
        with writing(out), rain_file(draft, grid, schedule) as file:
            rates = _rates(schedule, grid, options, tally, progress)
            for frame, of_frame in groupby(rates, key=lambda pair: pair[0].frame):
                rate, coverage = mean_rate(of_frame, weights, options.min_coverage)
                if schedule.interval:
                    file["coverage"][frame] = coverage
                if not np.isnan(rate).all():
                    rain = hours * rate
                    file["rain"][frame] = rain
                    total = np.fmax(total + rain, np.fmax(total, rain))
                    highest = max(highest, np.nanmax(rain))
                    whole += 1
            if tally.wettest is None:
                raise tally.nothing_read()
            first, last = pd.to_datetime(schedule.ends[[0, -1]], unit="s", utc=True)
            summary = Summary(
                out=out,
                picture=picture,
                radars={radar: tally.used[radar] for radar in radars},
                grid=grid,
                zr=options.zr,
                interval=schedule.interval,
                first=first,
                last=last,
                frames=len(schedule.ends),
                missing=len(schedule.ends) - whole,
                highest=float(highest),
                skipped=tally.faults,
                spare=tally.files - len(tally.faults) - tally.used.total(),
            )
            file.comment = "\n".join(summary.findings())
        radar, scan, rate = tally.wettest
        draw(sketch, summary, total if schedule.interval else rate, radar, scan)
    if not whole:
        log.warning(
            f"Every interval is missing: scans cover under {100 * options.min_coverage:g} % of "
            "each. Leave out --interval, or lower --min-coverage."
        )
    return summary


def _survey(files: list[Path], options: Options, tally: Tally, progress: Watch) -> list[Scan]:
    jobs = []
    scans = []
    for file in files:
        try:
            sources = sources_in(file)
        except (OSError, zipfile.BadZipFile):
            tally.skip(Skipped(ScanFile(file), "it is a damaged zip archive"))
        else:
            tally.files += len(sources) - 1
            jobs += [(source, options.elevation) for source in sources]
    results = _in_processes(reading.survey, jobs, _HEADER_BYTES)
    for result in progress(results, len(jobs), "Reading headers"):
        if isinstance(result, Skipped):
            tally.skip(result)
        else:
            scans.append(result)
    if not scans:
        raise tally.nothing_read()
    return scans


def _grid(radars: dict[Radar, list[list[Scan]]], options: Options, tally: Tally) -> MapGrid:
    if sites := [radar.site for radar in radars if radar.site]:
        usual = max(usual_cell_size(radar.reach_m, radar.gate_m) for radar in radars)
        return grid_around(sites, [radar.reach_m for radar in radars], options.cell_size or usual)
    if options.cell_size or options.band or options.site or options.elevation is not None:
        raise InputError(
            "Composites are corrected grids already. "
            "Leave out --cell-size, --band, --site and --elevation."
        )
    (composites,) = radars.values()
    failures = []
    for scan in chain.from_iterable(composites):
        try:
            return reading.grid_of(reading.read_composite(scan))
        except InputError as error:
            failures.append(Skipped(scan.source, str(error)))
    tally.skipped += failures
    raise tally.nothing_read()


def _rates(
    schedule: Schedule, grid: MapGrid, options: Options, tally: Tally, progress: Watch
) -> Iterator[tuple[ScheduledScan, np.ndarray]]:
    jobs = [(turn.copies, turn.radar, grid, options.zr) for turn in schedule.turns]
    results = _in_processes(reading.gridded_rate, jobs, 4 * math.prod(grid.shape))
    shown = progress(results, len(jobs), "Scans to rain")
    for turn, (scan, rate, failures) in zip(schedule.turns, shown, strict=True):
        for failure in failures:
            tally.skip(failure)
        if rate is not None:
            tally.use(turn.radar, scan, rate)
            yield turn, rate


def _in_processes(work: Callable[..., Any], jobs: list, result_bytes: int) -> Iterator[Any]:
    """`work(*job)` for each job, in order. Processes, since HDF5 serves one thread at a time."""
    cores = thread_count() if len(jobs) >= FILES_WORTH_PROCESSES else 1
    # joblib would run ahead of a slow reader of its results, so it gets a round at a time.
    size = max(2 * cores, min(_WAITING_BYTES // result_bytes, _LARGEST_ROUND))

    def in_rounds() -> Iterator[Any]:
        with Parallel(cores, return_as="generator", max_nbytes=None) as parallel:
            for start in range(0, len(jobs), size):
                yield from parallel(delayed(work)(*job) for job in jobs[start : start + size])

    results = in_rounds()
    # The wait for the processes to start must not count towards an estimate of the time left.
    return chain(list(islice(results, 1)), results)
