"""The Goulburn and the Loddon as a basin: what routing gains, and the time to fit and refresh."""

import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Collection
from pathlib import Path
from timeit import timeit

import numpy as np
import pandas as pd
import tomlkit

import riverlens as rl
from benchmarks.rivers import DATA
from benchmarks.timing import seconds
from riverlens.basin.drafting import draft_basin, site_table
from riverlens.numerics.threads import thread_count
from riverlens.serving.snapshot import ServeOptions
from riverlens.serving.watching import Watch

GOULBURN = Path(__file__).resolve().parents[1] / "examples" / "goulburn.toml"
TOWNS = ("seymour", "murchison", "shepparton")
END_OF_FLOOD = "2022-11-15"
LEAST_GAIN, MOST_FIT_SECONDS, MOST_REFRESH_SECONDS = 0.1, 8 * 60, 3


def print_routing() -> bool:
    """The records end with the flood, which is then the whole test period.

    A site alone is its own model before routing, which is what a study of that site fits.
    """
    tables = tomllib.loads(GOULBURN.read_text())
    tables["split"]["refit"] = False
    records = [
        pd.read_csv(DATA / "network" / f"{kind}.csv.gz", index_col="time", parse_dates=True)
        .loc[:END_OF_FLOOD]
        .add_prefix(f"{kind}_")
        for kind in ("flow", "rain", "level")
    ]
    basin = rl.run(rl.Study.from_dict(tables), data=pd.concat(records, axis=1))
    scores = basin.tables["routing_scores"].merge(
        basin.tables["overview"], on=["site", "part", "lead_hours"], suffixes=("", "_all")
    )
    scores["change"] = scores.rmse / scores.rmse_alone - 1
    scores["missed"] = (
        scores.site.isin(TOWNS) & (scores.part == "test") & (scores.lead_hours >= 24)
    ) & (scores.change > -LEAST_GAIN)
    columns = ["site", "part", "lead_hours", "persistence_rmse", "rmse_alone", "rmse", "change"]
    print(scores[[*columns, "band_coverage", "missed"]].round(2).to_string(index=False))
    return not scores.missed.any()


def print_times(sites: Collection[str] = ()) -> bool:
    """Some sites, or all 38, as `init` drafts them. The fit is the command's, from start to end.

    A refresh is the server's, with the models loaded: it reads the files again, forecasts, logs,
    and draws every page.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tables = tomllib.loads(draft_basin(site_table(DATA / "network" / "sites.csv"), [], folder))
        tables["sites"] = {key: tables["sites"][key] for key in sites or tables["sites"]}
        (folder / "study.toml").write_text(tomlkit.dumps(tables))
        command = [sys.executable, "-m", "riverlens", "run", "study.toml", "--out", "run"]
        before = os.times()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        _, _, user, system, fit = np.subtract(os.times(), before)
        watch = Watch(ServeOptions((folder / "run",), log=folder / "log.db"), folder)
        first, basin = timeit(watch.refresh, number=1), watch.stations[0].run
        refresh, forecast = seconds(watch.refresh), seconds(basin.forecast)
    lacking = sum(place.forecast is None for place in watch.places.values())
    print(f"{len(watch.places)} sites on {thread_count()} cores, {lacking} without a forecast")
    for work, took, most in (
        ("Fit", fit, MOST_FIT_SECONDS),
        ("Refresh", refresh, MOST_REFRESH_SECONDS),
    ):
        print(f"{work}: {took:.1f} s, target {most} s" + "  MISSED" * bool(took > most))
    print(f"The fit took {user + system:.0f} CPU seconds: {(user + system) / fit:.2f} cores busy")
    print(f"Of a refresh, reading and forecasting: {forecast:.1f} s")
    print(f"The first refresh, which loads the models: {first:.1f} s")
    return not lacking and fit <= MOST_FIT_SECONDS and refresh <= MOST_REFRESH_SECONDS
