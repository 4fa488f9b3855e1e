"""The Goulburn and the Loddon as a basin: what routing gains, and the time to fit and refresh."""

import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

import riverlens as rl
from benchmarks.rivers import DATA
from riverlens.basin.drafting import draft_basin, site_table
from riverlens.threads import thread_count

GOULBURN = Path(__file__).resolve().parents[1] / "examples" / "goulburn.toml"
TOWNS = ("seymour", "murchison", "shepparton")
END_OF_FLOOD = "2022-10-31"
LEAST_GAIN, MOST_FIT_SECONDS, MOST_REFRESH_SECONDS = 0.1, 8 * 60, 3


def print_routing() -> bool:
    """The records end with the flood, which is then the whole test period.

    A site alone is its own model before routing, which is what a study of that site fits.
    """
    tables = tomllib.loads(GOULBURN.read_text())
    tables["target"]["leads"], tables["split"]["refit"] = ["6h", "12h", "24h", "48h"], False
    records = [
        pd.read_csv(DATA / "network" / f"{kind}.csv.gz", index_col="time", parse_dates=True)
        .loc[:END_OF_FLOOD]
        .add_prefix(f"{kind}_")
        for kind in ("flow", "rain")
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


def print_times() -> bool:
    """All 38 sites as `init` drafts them. A refresh reads the files again, with models loaded."""
    with tempfile.TemporaryDirectory() as name:
        study = Path(name, "study.toml")
        study.write_text(draft_basin(site_table(DATA / "network" / "sites.csv"), [], Path(name)))
        start = time.perf_counter()
        basin = rl.run(study, out=Path(name, "run"))
        fit, refreshes = time.perf_counter() - start, []
        for _ in range(4):
            start = time.perf_counter()
            basin.forecast()
            refreshes.append(time.perf_counter() - start)
        first, refresh = refreshes[0], float(np.median(refreshes[1:]))
        print(f"{len(basin.runs)} sites on {thread_count()} cores, {len(basin.failures)} failed")
    for work, seconds, most in (
        ("Fit", fit, MOST_FIT_SECONDS),
        ("Refresh", refresh, MOST_REFRESH_SECONDS),
    ):
        print(f"{work}: {seconds:.1f} s, target {most} s" + "  MISSED" * (seconds > most))
    print(f"The first forecast, which loads the models: {first:.1f} s")
    return fit <= MOST_FIT_SECONDS and refresh <= MOST_REFRESH_SECONDS
