"""A country: 1,000 simulated sites in 200 basins, fitted on a Dask cluster and served together.

The model is the default one, but on little: 37 days of hours, one lead, two folds and no refit.
`python -m benchmarks.country FOLDER` keeps the fits there, and resumes or reuses them.
"""

import argparse
import math
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit

import riverlens as rl
from benchmarks.usage import Usage, usage_during
from riverlens.common.files import csv_text
from riverlens.numerics.threads import thread_count
from riverlens.serving.server import Board
from riverlens.serving.snapshot import ServeOptions
from riverlens.serving.watching import Watch
from riverlens.simulator import simulate_basin
from riverlens.simulator.river import LAST_STORM

SITES, FEW_SITES, MOST_BYTES = 1000, 38, 4e9
YEARS, LEADS = 0.1, ["6h"]
_BASINS_IN_A_ROW = 14
_STORM_HOURS = len(LAST_STORM)
_STARTS = "Ash Birch Clay Dun Elm Fern Glen Haw Ivy Kirk Lin Moss Nor Oak Pen Red Sal Thorn Wyn Yar"
_ENDS = "burn water beck brook dale mere ley wick well combe"
RIVERS = [start + end for end, start in product(_ENDS.split(), _STARTS.split())]


def write_country(folder: Path, sites: int) -> Path:
    """Each basin has five sites, a file and its own weather. One in eight ends in a flood."""
    study: dict[str, Any] = {"name": "Simulated country", "series": {}, "sites": {}}
    study |= {"target": {"leads": LEADS}, "split": {"folds": 2, "refit": False}}
    for number, river in enumerate(RIVERS[: math.ceil(sites / 5)]):
        simulated, prefix = simulate_basin(YEARS + _STORM_HOURS / 8766, number), f"{river.lower()}_"
        tables = tomlkit.loads(simulated.write(folder).read_text()).unwrap()
        # A record that is put back by the length of the last storm ends before it.
        delay = _STORM_HOURS if number % 8 else 0
        records = simulated.records.shift(delay).iloc[_STORM_HOURS:]
        (folder / f"{river}.csv").write_text(csv_text(records.add_prefix(prefix).reset_index()))
        for name, series in tables["series"].items():
            study["series"][prefix + name] = series | {"file": f"{river}.csv"}
        offset = np.multiply(divmod(number, _BASINS_IN_A_ROW), (0.5, 0.6))
        for key, site in tables["sites"].items():
            study["sites"][prefix + key] = site | {
                "name": f"{river} at {site['name']}",
                "series": prefix + site["series"],
                "inputs": [prefix + name for name in site["inputs"]],
                "place": (offset + site["place"]).round(2).tolist(),
            }
    study["sites"] = dict(islice(study["sites"].items(), sites))
    (folder / "gauges.csv").unlink()
    (path := folder / "study.toml").write_text(tomlkit.dumps(study), encoding="utf-8")
    return path


class Served(NamedTuple):
    """What serving took. A `redraw` follows a decision at the desk, and forecasts nothing."""

    sites: int
    without_forecast: int
    overview_bytes: int
    start: Usage
    refresh: Usage
    redraw: Usage


def fit(folder: Path, sites: int, workers: int) -> None:
    from distributed import LocalCluster

    folder.mkdir(parents=True, exist_ok=True)
    study = write_country(folder, sites)
    before = os.times()
    with LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        run = rl.run(study, out=folder / "run", scheduler=cluster.scheduler_address)
    *cpu, wall = np.subtract(os.times(), before)
    print(f"{len(run.runs)} of {sites} sites fitted in {wall:.0f} s, and {sum(cpu):.0f} CPU s")


def serve(run: Path) -> Served:
    """A refresh reads every file again, forecasts, logs, draws every page and puts it on show."""
    with tempfile.TemporaryDirectory() as scratch:
        options = ServeOptions((run,), log=Path(scratch, "log.db"))
        board = Board(options)
        watch = Watch(options, Path(scratch))
        start = usage_during(lambda: board.show(watch.refresh()))
        refresh = usage_during(lambda: board.show(watch.refresh()))
        redraw = usage_during(lambda: board.show(watch.refresh(forecasts=False)))
    lacking = sum(place.forecast is None for place in watch.places.values())
    return Served(len(watch.places), lacking, len(board.files["/"].packed), start, refresh, redraw)


def _measure(folder: Path, sites: int, workers: int) -> Served:
    if not (folder / "run").exists():
        fit(folder, sites, workers)
    # In a process of its own, whose memory holds nothing of the fit.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        served = pool.submit(serve, folder / "run").result()
    print(
        f"{served.sites} sites, {served.without_forecast} without a forecast. "
        f"The overview is sent as {served.overview_bytes / 1e3:.0f} kB."
    )
    for work in ("start", "refresh", "redraw"):
        wall, cpu, peak = getattr(served, work)
        each = f"{1000 * cpu / served.sites:.1f} ms a site"
        print(f"    {work}: {wall:.1f} s; {cpu:.1f} CPU s, {each}; {peak / 1e9:.2f} GB", flush=True)
    return served


def print_country(folder: Path | None = None, workers: int | None = None) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folder = folder or Path(scratch)
        few = _measure(folder / "few", FEW_SITES, workers or thread_count())
        many = _measure(folder, SITES, workers or thread_count())
    growth = (many.refresh.cpu / many.sites) / (few.refresh.cpu / few.sites)
    peak = max(many.start.peak_bytes, many.refresh.peak_bytes)
    is_met = growth <= 1 and peak <= MOST_BYTES and not many.without_forecast
    print(
        f"A site's refresh takes {growth:.2f} times as long among {many.sites} as among "
        f"{few.sites}. Targets: 1, in {MOST_BYTES / 1e9:.0f} GB." + ("" if is_met else "  MISSED")
    )
    return is_met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int, help="Default: one for each core.")
    sys.exit(0 if print_country(**vars(parser.parse_args())) else 1)
