"""The Goulburn and the Loddon as a basin: what routing gains, and the time to fit and refresh."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import riverlens as rl
from benchmarks.rivers import DATA, RECORD_FLOOD
from riverlens.basin.drafting import draft_basin, site_table
from riverlens.threads import thread_count

GOULBURN = Path(__file__).resolve().parents[1] / "examples" / "goulburn.toml"
TOWNS = ("seymour", "murchison", "shepparton")
FLOOD = (f"{RECORD_FLOOD} 00:00+10:00", "2022-11-01 00:00+10:00")
LEAST_GAIN, MOST_FIT_SECONDS, MOST_REFRESH_SECONDS = 0.1, 8 * 60, 3


def flood_errors(run: rl.Run) -> pd.DataFrame:
    """By lead and issue time, the errors of the test forecasts that were issued in the flood."""
    rows = run.hindcast.query("part == 'test' and lead_hours in (24, 48)")
    rows = rows[rows.issue_time.between(*map(pd.Timestamp, FLOOD))]
    rows = rows.set_index(["lead_hours", "issue_time"])
    held = rows.observed.between(rows.q05, rows.q95)
    return pd.DataFrame({"error": rows.forecast - rows.observed, "held": held})


def print_routing() -> bool:
    """Each town in its basin, against a run of that town alone with the same inputs."""
    study = rl.Study.load(GOULBURN)
    study = study.model_copy(update={"split": study.split.model_copy(update={"refit": False})})
    basin, all_met = rl.run(study), True
    print("Site, lead: RMSE in m3/s alone and in the basin; the 90 % band held, likewise")
    for town in TOWNS:
        both = flood_errors(rl.run(study.site(town))).join(flood_errors(basin[town]), rsuffix="_b")
        for hours, rows in both.dropna().groupby("lead_hours"):
            alone, routed = np.sqrt((rows[["error", "error_b"]] ** 2).mean())
            all_met &= (met := routed <= (1 - LEAST_GAIN) * alone)
            print(
                f"{town}, {hours:.0f} h: {alone:.0f}, {routed:.0f} ({routed / alone - 1:+.0%}); "
                f"{rows.held.mean():.0%}, {rows.held_b.mean():.0%}" + "  MISSED" * (not met),
                flush=True,
            )
    return bool(all_met)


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
