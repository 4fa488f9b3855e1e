"""The regional LSTM on 16 and on 531 CAMELS-US basins, a race with neuralhydrology, and memory.

For 16 basins, the defaults and the race's budget were chosen on 1980-10 to 1989-09, outside both
periods. For 531, they were chosen on the last two years of the training period.
"""

import multiprocessing
import os
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import riverlens
from benchmarks.examples import EXAMPLES
from benchmarks.lstm_peer import SETUPS, VERSION, run_peer
from benchmarks.usage import usage_during, usage_of
from riverlens.common.tasks import LocalTasks
from riverlens.models.lstm.training import train_job
from riverlens.records.layouts import LAYOUTS
from riverlens.study import Study

REQUIRED_NSE, MOST_GIGABYTES = 0.74, 4
CAMELS_NSE, CAMELS_MINUTES, CAMELS_MEGABYTES = 0.76, 30, 500
SMALL_REGIONS = 15, 15, 50
RACE_NSE = 0.70
REQUIRED_RATIOS = 2, 50  # for each of the peer's setups
RACE_BUDGET = {"members": 2, "updates": 600}
CATCHMENTS, YEARS, INPUTS, ATTRIBUTES = 671, 30, 5, 27

CASE = tomllib.loads((EXAMPLES / "camels-us.toml").read_text("utf-8"))


class _AfterTraining(LocalTasks):
    """Calls back whenever a set of networks has been trained."""

    def __init__(self, call: Callable[[], None]) -> None:
        super().__init__()
        self._call = call

    def stream(self, work, shared, items, label):
        yield from super().stream(work, shared, items, label)
        if work is train_job:
            self._call()


class Outcome(NamedTuple):
    training_seconds: float  # from the files to the trained networks
    seconds: float
    nse: pd.Series  # on the test period, by basin


def run_case(**changes: dict) -> Outcome:
    """The example study, with some keys of some of its tables changed."""
    settings = CASE | {table: CASE.get(table, {}) | keys for table, keys in changes.items()}
    start, trained = time.perf_counter(), []
    tasks = _AfterTraining(lambda: trained.append(time.perf_counter()))
    run = riverlens.run(Study.from_dict(settings, EXAMPLES), tasks=tasks)
    seconds = time.perf_counter() - start
    assert not run.failures, run.failures
    nse = run.scores.query("part == 'test' and metric == 'nse'").set_index("catchment").value
    return Outcome(trained[0] - start, seconds, nse)


def print_default() -> bool:
    default = run_case()
    return _print(
        f"Default settings: median test NSE {default.nse.median():.3f} over {len(default.nse)} "
        f"basins, target {REQUIRED_NSE}; trained after {default.training_seconds:.0f} s, "
        f"whole run {default.seconds:.0f} s",
        default.nse.median() >= REQUIRED_NSE,
    )


def print_camels(study: Path = EXAMPLES / "camels-531.toml") -> bool:
    """`riverlens run` as a process. The run is kept in the folder that CAMELS_RUN names, if any."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(os.environ.get("CAMELS_RUN") or Path(scratch, "run"))
        usage = usage_of([sys.executable, "-m", "riverlens", "run", study, "--out", out])
        megabytes = sum(file.stat().st_size for file in out.rglob("*") if file.is_file()) / 1e6
        run = riverlens.load(out)
        assert isinstance(run, riverlens.RegionalRun)
        nse, failures = run.tables["overview"].query("part == 'test'").nse, run.failures
    return _print(
        f"Median test NSE {nse.median():.3f} over {nse.count()} basins ({len(failures)} left out), "
        f"target {CAMELS_NSE}\n    {usage.wall / 60:.1f} minutes, target {CAMELS_MINUTES}; "
        f"{usage.cpu:.0f} CPU seconds; {usage.peak_bytes / 1e9:.1f} GB of memory at most; "
        f"a folder of {megabytes:.0f} MB, target {CAMELS_MEGABYTES}",
        nse.median() >= CAMELS_NSE
        and not failures
        and usage.wall <= 60 * CAMELS_MINUTES
        and megabytes <= CAMELS_MEGABYTES,
    )


def print_small_regions() -> bool:
    """Random sets of the 531 basins, each trained on its own."""
    settings = tomllib.loads((EXAMPLES / "camels-531.toml").read_text("utf-8"))
    ids = LAYOUTS["caravan"].catchment_ids(EXAMPLES / settings["catchments"]["folder"])
    for seed, size in enumerate(SMALL_REGIONS):
        chosen = np.random.default_rng(seed).choice(ids, size, replace=False).tolist()
        settings["catchments"] |= {"ids": chosen}
        settings["split"]["refit"] = False
        run = riverlens.run(Study.from_dict(settings, EXAMPLES))
        nse = run.scores.query("part == 'test' and metric == 'nse'").value
        print(f"{size} basins: median test NSE {nse.median():.3f}", flush=True)
    return True


def print_race() -> bool:
    """Both clocks run from the files to trained networks, with imports done and all cores free.

    The peer is scored as it goes, off the clock, and stops as soon as it has reached the NSE.
    """
    table, brief = CASE["catchments"], {"split": {"refit": False}}
    first = LAYOUTS["camels-us"].catchment_ids(EXAMPLES / table["folder"])[:1]
    run_case(catchments={"ids": first}, model={"members": 1, "updates": 10}, **brief)  # to warm up
    ours = run_case(model=RACE_BUDGET, **brief)
    is_met = _print(
        f"riverlens, {RACE_BUDGET}: {ours.training_seconds:.1f} s to a median test NSE of "
        f"{ours.nse.median():.3f}, target {RACE_NSE}",
        ours.nse.median() >= RACE_NSE,
    )
    basins = EXAMPLES / table["folder"], list(ours.nse.index), table["attributes"]
    for (name, settings), required in zip(SETUPS.items(), REQUIRED_RATIOS, strict=True):
        peer = run_peer(*basins, RACE_NSE, settings)
        ratio = peer.seconds / ours.training_seconds
        is_met &= _print(
            f"neuralhydrology {VERSION}, {name}: {peer.seconds:.0f} s and {peer.updates} updates "
            f"to {peer.median_nse:.3f}\n    {'over ' * (peer.median_nse < RACE_NSE)}{ratio:.1f}x, "
            f"target {required}x",
            ratio >= required,
        )
    return is_met


def print_memory() -> bool:
    """A run in a fresh process, from the files until its networks are trained."""
    spawning = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawning) as pool:
        _write_catchments(Path(folder), CATCHMENTS)
        gigabytes = pool.submit(_peak_gigabytes, Path(folder)).result()
    return _print(
        f"{CATCHMENTS} made-up catchments of {YEARS} years, {INPUTS} inputs and {ATTRIBUTES} "
        f"attributes, read and trained on: {gigabytes:.2f} GB at most, target {MOST_GIGABYTES} GB",
        gigabytes <= MOST_GIGABYTES,
    )


def _write_catchments(folder: Path, count: int) -> None:
    rng, days = np.random.default_rng(0), pd.date_range("1980-01-01", periods=YEARS * 365 + 8)
    (folder / "set").mkdir()
    ids = pd.Index([f"c{number}" for number in range(count)], name="gauge_id")
    attributes = pd.DataFrame(rng.random((count, ATTRIBUTES)), ids).add_prefix("a")
    attributes.to_csv(folder / "set" / "attributes.csv")
    for catchment, drain in (0.05 + 0.3 * attributes.a0).items():
        table = pd.DataFrame(rng.normal(size=(len(days), INPUTS - 1)), days).add_prefix("x")
        table["rain"] = rng.gamma(0.3, 8, len(days))
        table["streamflow"] = lfilter([drain], [1, drain - 1], table.rain)
        table.round(3).to_csv(folder / "set" / f"{catchment}.csv", index_label="date")


class _TrainedError(Exception):
    """Ends a run whose networks are trained."""


def _peak_gigabytes(folder: Path) -> float:
    def stop() -> None:
        raise _TrainedError

    attributes = [f"a{number}" for number in range(ATTRIBUTES)]
    series = {f"x{number}": {"kind": "other"} for number in range(INPUTS - 1)}
    series["rain"] = {"kind": "rain", "unit": "mm"}
    series["flow"] = {"column": "streamflow", "kind": "flow", "unit": "mm/d"}
    settings = {
        "catchments": {"folder": "set", "layout": "plain", "attributes": attributes},
        # An update keeps nothing, so more of them would only take longer.
        "model": {"type": "lstm", "updates": 100},
        "target": {"series": "flow"},
        "series": series,
    }

    def train() -> None:
        with suppress(_TrainedError):
            study = Study.from_dict(settings, folder)
            riverlens.run(study, out=folder / "run", tasks=_AfterTraining(stop))

    return usage_during(train).peak_bytes / 1e9


def _print(text: str, is_met: bool) -> bool:
    print(text + ("" if is_met else "  MISSED"), flush=True)
    return bool(is_met)
