"""Time and peak memory of every command and public function, from small inputs to large ones.

A command is a whole process, start-up included. `rl.run` and `scans_to_rain` are all that `run`
and `radar` do, and so have no rows of their own.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pandas as pd

import riverlens as rl
from benchmarks import size_functions, size_inputs
from benchmarks.size_inputs import USUAL_YEARS
from benchmarks.usage import Usage, usage_of

# The input, the work and what it took.
Rows = Iterator[tuple[str, str, Usage]]

# The most wall seconds and bytes, by input and work.
TARGETS = {
    ("first use", "riverlens demo"): (60, float("inf")),
    ("Loddon", "riverlens run"): (120, 2e9),
    ("Loddon", "riverlens forecast"): (2, float("inf")),
}
CATCHMENTS, CATCHMENTS_RUN = 500, 25


def _command(what: str, *arguments: Any, env: dict | None = None) -> tuple[str, str, Usage]:
    usage = usage_of([sys.executable, "-m", "riverlens", *map(str, arguments)], env)
    return what, f"riverlens {arguments[0]}", usage


def _functions(what: str, measure: Callable[..., dict[str, Usage]], *arguments: Any) -> Rows:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return ((what, *row) for row in pool.submit(measure, *arguments).result().items())


def start(folder: Path) -> Rows:
    """The first demo has an empty cache of kernels, which the second finds filled."""
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    yield _command("none", "--help")
    yield _command("first use", "demo", "--out", folder / "first", env=env)
    yield _command("later use", "demo", "--out", folder / "later", env=env)


def river(what: str, write: Callable[[Path], Path], folder: Path) -> Rows:
    """`verify` judges a log of one forecast, and `compare` sets the run beside itself."""
    study, run, log = write(folder), folder / "run", folder / "log.sqlite"
    settings = rl.Study.load(study)
    files = {file for series in settings.series.values() for file in series.file}
    yield _command(what, "init", *files, "--out", folder / "drafted.toml")
    yield _command(what, "check", study)
    yield _command(what, "run", study, "--out", run)
    yield _command(what, "forecast", run)
    earlier = (rl.load(run).record_end - pd.Timedelta("10D")).isoformat()
    yield _command(what, "explain", run, "--at", earlier)
    _command(what, "forecast", run, "--at", earlier, "--log", log)
    yield _command(what, "verify", run, "--log", log)
    yield _command(what, "compare", run, run, "--out", folder / "comparison.html")
    yield from _functions(what, size_functions.of_a_run, study, run, log, folder / "copy")


def region(count: int, model: str, folder: Path) -> Rows:
    what, run = f"{count} catchments, {model}", folder / "run"
    yield _command(what, "run", size_inputs.catchments(folder, count, model), "--out", run)
    yield _command(what, "forecast", run / "catchments" / "c000")


def checked_region(folder: Path) -> Rows:
    study = size_inputs.catchments(folder, CATCHMENTS, "lstm")
    yield _command(f"{CATCHMENTS} catchments", "check", study)


def radar(folder: Path) -> Rows:
    for count in (12, 144, 1440):
        (scans := folder / str(count)).mkdir()
        size_inputs.scans(scans, count)
        yield _command(f"{count:,} scans", "radar", scans, "--out", folder / f"{count}.nc")


def arrays(_: Path) -> Rows:
    for rows in (300, 3000, 30_000):
        yield from _functions(f"{rows:,} x 35, 50 trees", size_functions.on_arrays, rows)
    for years in (0.5, USUAL_YEARS, 10 * USUAL_YEARS):
        yield from _functions(f"{years:g} years", size_functions.on_a_record, years)


_EVERY_HOUR = [f"{hours}h" for hours in range(1, 25)]
_RIVERS = {
    "small": ("6 months", partial(size_inputs.simulated, years=0.5)),
    "usual": ("Loddon", size_inputs.loddon),
    "long": ("34 years, 20 gauges", partial(size_inputs.twenty_gauges, years=10 * USUAL_YEARS)),
    "fine": ("15-minute steps", partial(size_inputs.quarter_hourly, years=USUAL_YEARS)),
    "leads": ("Loddon, 24 leads", partial(size_inputs.loddon, leads=_EVERY_HOUR)),
}
_Part = Callable[[Path], Rows]
PARTS: dict[str, list[_Part]] = {
    "start": [start],
    **{name: [partial(river, *case)] for name, case in _RIVERS.items()},
    "catchments": [checked_region, partial(region, CATCHMENTS_RUN, "hybrid")],
    "radar": [radar],
    "arrays": [arrays],
}
# These take too long to be part of the whole.
EXTRA_PARTS: dict[str, list[_Part]] = {
    "lstm": [partial(region, CATCHMENTS_RUN, "lstm")],
    "500": [partial(region, CATCHMENTS, model) for model in ("hybrid", "lstm")],
}


def print_sizes(part: str | None = None) -> bool:
    """A Markdown table, row by row. All parts but "start" expect the kernels to be compiled."""
    print("| Input | Work | Wall (s) | CPU (s) | Memory (GB) |\n|---|---|---|---|---|", flush=True)
    all_met = True
    for name in [part] if part else PARTS:
        for measure in (PARTS | EXTRA_PARTS)[name]:
            with tempfile.TemporaryDirectory() as folder:
                for row in measure(Path(folder)):
                    all_met &= _print(*row)
    return all_met


def _print(what: str, work: str, usage: Usage) -> bool:
    most_seconds, most_bytes = TARGETS.get((what, work), (usage.wall, usage.peak_bytes))
    is_met = usage.wall <= most_seconds and usage.peak_bytes <= most_bytes
    figures = f"{usage.wall:.2f} | {usage.cpu:.2f} | {usage.peak_bytes / 1e9:.2f}"
    print(f"| {what} | `{work}`{' **missed**' * (not is_met)} | {figures} |", flush=True)
    return is_met
