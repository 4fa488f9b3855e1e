"""Time and peak memory of every command and public function, from small inputs to large ones.

A command is a whole process, start-up included. `rl.run` and `scans_to_rain` are all that `run`
and `radar` do, and so have no rows of their own.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pandas as pd

import riverlens as rl
from benchmarks import size_functions, size_inputs
from benchmarks.size_inputs import USUAL_YEARS
from benchmarks.usage import Usage, usage_of, usage_until

# The input, the work and what it took.
Rows = Iterator[tuple[str, str, Usage]]

# The most wall seconds and bytes, by input and work.
TARGETS = {
    ("first use", "riverlens demo"): (60, float("inf")),
    ("Loddon", "riverlens run"): (120, 2e9),
    ("Loddon", "riverlens forecast"): (1, float("inf")),
}
# A run with 48 leads: the most times the wall time of one with 4, and the most bytes in its folder.
MOST_FOR_48_LEADS = 3, 50e6
CATCHMENTS, CATCHMENTS_RUN = 500, 25
_RIVERLENS = (sys.executable, "-m", "riverlens")


def _command(
    what: str, *arguments: Any, env: dict | None = None, detail: str = ""
) -> tuple[str, str, Usage]:
    usage = usage_of([*_RIVERLENS, *map(str, arguments)], env)
    return what, f"riverlens {arguments[0]} {detail}".strip(), usage


def _functions(what: str, measure: Callable[..., dict[str, Usage]], *arguments: Any) -> Rows:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return ((what, *row) for row in pool.submit(measure, *arguments).result().items())


def start(folder: Path) -> Rows:
    """The first demo has an empty cache of kernels, which the second finds filled."""
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    yield _command("none", "--help")
    yield _command("first use", "demo", "--out", folder / "first", env=env)
    yield _command("later use", "demo", "--out", folder / "later", env=env)
    arguments = "demo", "--basin", "--out", folder / "basin"
    yield _command("later use", *arguments, env=env, detail="--basin")


def _span(run: Path, hours: int) -> tuple[str, str]:
    """It ends ten days before the record does, so that its forecasts can be verified."""
    loaded = rl.load(run)
    one = next(iter(loaded.runs.values())) if isinstance(loaded, rl.BasinRun) else loaded
    end = one.record_end - pd.Timedelta("10D")
    return (end - pd.Timedelta(hours=hours - 1)).isoformat(), end.isoformat()


def _on_duty(what: str, run: Path, log: Path, replays: Sequence[int]) -> Rows:
    """`verify` judges a log of one forecast, and `serve` is timed until its first page is ready."""
    earlier = _span(run, 1)[1]
    yield _command(what, "forecast", run)
    yield _command(what, "explain", run, "--at", earlier)
    _command(what, "forecast", run, "--at", earlier, "--log", log)
    yield _command(what, "verify", run, "--log", log)
    yield _command(what, "desk", run, "status", "--log", log)
    for hours in replays:
        first, last = _span(run, hours)
        arguments = run, "--from", first, "--to", last, "--out", run.with_name("replay.html")
        yield _command(what, "replay", *arguments, detail=f"of {hours} h")
    yield (
        what,
        "riverlens serve",
        usage_until([*_RIVERLENS, "serve", run, "--port", "0"], "Serving"),
    )


def river(what: str, write: Callable[[Path], Path], replays: Sequence[int], folder: Path) -> Rows:
    """`compare` sets the run beside itself, and the function `replay` takes 6 h."""
    study, run, log = write(folder), folder / "run", folder / "log.sqlite"
    settings = rl.Study.load(study)
    files = {file for series in settings.series.values() for file in series.file}
    yield _command(what, "init", *files, "--out", folder / "drafted.toml")
    yield _command(what, "check", study)
    yield _command(what, "run", study, "--out", run)
    yield from _on_duty(what, run, log, replays)
    yield _command(what, "compare", run, run, "--out", folder / "comparison.html")
    yield from _functions(
        what, size_functions.of_a_run, study, run, log, _span(run, 6), folder / "copy"
    )


def basin(what: str, write: Callable[[Path], Path], replay_hours: int, folder: Path) -> Rows:
    study, run, log = write(folder), folder / "run", folder / "log.sqlite"
    yield _command(what, "check", study)
    yield _command(what, "run", study, "--out", run)
    yield from _on_duty(what, run, log, [replay_hours])
    yield from _functions(what, size_functions.of_a_basin, run, log)


def many_leads(folder: Path) -> Rows:
    study = size_inputs.loddon(folder, leads={"every": "1h", "to": "48h"})
    yield _command(_MANY_LEADS, "run", study, "--out", folder / "run")
    yield _command(_MANY_LEADS, "forecast", folder / "run")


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


def frames(_: Path) -> Rows:
    for years in (0.5, USUAL_YEARS, _LONG_YEARS):
        yield from _functions(f"a frame of {years:g} years", size_functions.on_a_frame, years)


_MANY_LEADS = "Loddon, 48 leads"
_LONG_YEARS = 10 * USUAL_YEARS
_Part = Callable[[Path], Rows]
PARTS: dict[str, list[_Part]] = {
    "start": [start],
    "small": [partial(river, "6 months", partial(size_inputs.simulated, years=0.5), [6])],
    "usual": [partial(river, "Loddon", size_inputs.loddon, [24, 240]), many_leads],
    "long": [partial(river, "34 years", partial(size_inputs.simulated, years=_LONG_YEARS), [24])],
    "basins": [
        partial(basin, "5 sites, 3 months", partial(size_inputs.basin, years=0.25), 6),
        partial(basin, "5 sites, 1 year", partial(size_inputs.basin, years=1), 24),
    ],
    # With fewer folds the run is shorter, and all that follows it is the same.
    "wide": [
        partial(
            basin,
            "50 sites, 1 year, 2 folds",
            partial(size_inputs.basin, years=1, rivers=10, folds=2, refit=False),
            3,
        )
    ],
    "catchments": [checked_region],
    "radar": [radar],
    "arrays": [arrays],
    "frames": [frames],
}
# These take too long to be part of the whole.
EXTRA_PARTS: dict[str, list[_Part]] = {
    "gauges": [
        partial(
            river,
            "34 years, 20 gauges",
            partial(size_inputs.twenty_gauges, years=_LONG_YEARS),
            [24],
        )
    ],
    "fine": [
        partial(
            river, "15-minute steps", partial(size_inputs.quarter_hourly, years=USUAL_YEARS), [24]
        )
    ],
    "hybrids": [partial(region, CATCHMENTS_RUN, "hybrid")],
    "lstm": [partial(region, CATCHMENTS_RUN, "lstm")],
    "500": [partial(region, CATCHMENTS, model) for model in ("hybrid", "lstm")],
}


def print_sizes(part: str | None = None) -> bool:
    """A Markdown table, row by row. All parts but "start" expect the kernels to be compiled."""
    print("| Input | Work | Wall (s) | CPU (s) | Memory (GB) |\n|---|---|---|---|---|", flush=True)
    all_met, runs = True, dict[str, tuple[float, int]]()
    for name in [part] if part else PARTS:
        for measure in (PARTS | EXTRA_PARTS)[name]:
            with tempfile.TemporaryDirectory() as folder:
                for what, work, usage in measure(Path(folder)):
                    all_met &= _print(what, work, usage)
                    if work == "riverlens run":
                        files = filter(Path.is_file, Path(folder, "run").rglob("*"))
                        runs[what] = usage.wall, sum(file.stat().st_size for file in files)
    for what, (_, size) in runs.items():
        print(f"\nThe run folder of {what} has {size / 1e6:.0f} MB.", end="")
    if _MANY_LEADS in runs:
        (seconds, size), (most_times, most_bytes) = runs[_MANY_LEADS], MOST_FOR_48_LEADS
        times = seconds / runs["Loddon"][0]
        is_met = times <= most_times and size <= most_bytes
        targets = f"{most_times} times and {most_bytes / 1e6:.0f} MB" + "  MISSED" * (not is_met)
        print(f"\n48 leads take {times:.1f} times as long as 4; targets {targets}", end="")
        all_met &= is_met
    print()
    return all_met


def _print(what: str, work: str, usage: Usage) -> bool:
    most_seconds, most_bytes = TARGETS.get((what, work), (usage.wall, usage.peak_bytes))
    is_met = usage.wall <= most_seconds and usage.peak_bytes <= most_bytes
    figures = f"{usage.wall:.2f} | {usage.cpu:.2f} | {usage.peak_bytes / 1e9:.2f}"
    print(f"| {what} | `{work}`{' **missed**' * (not is_met)} | {figures} |", flush=True)
    return is_met
