"""The level of Hapcheon's lake, 1 to 7 days ahead, as a reservoir and as a plain regression.

The test is 2018 to 2023, which holds the record flood. With a plan, the recorded release stands
for it, so those are the scores of a plan that was always kept.
"""

import tempfile
from pathlib import Path

import pandas as pd

import riverlens as rl
from benchmarks.rivers import DATA

RECORD = DATA / "reservoir" / "hapcheon.csv.gz"
TEST = "2018-01-01"


def hapcheon(folder: Path, *, planned: bool, as_reservoir: bool = True) -> rl.Study:
    """Its storage table is the median volume at each half metre, as a surveyed one would give."""
    record = pd.read_csv(RECORD)
    table = record.groupby(record.level // 0.5)[["level", "storage"]].median()
    table.set_axis(["level (m)", "volume (hm3)"], axis=1).to_csv(
        folder / "storage.csv", index=False
    )
    kinds = {"level": "m", "inflow": "m3/s", "release": "m3/s", "rain": "mm"}
    series: dict[str, dict] = {
        name: {"file": str(RECORD), "kind": "flow" if unit == "m3/s" else name, "unit": unit}
        for name, unit in kinds.items()
    }
    series["release"] |= {"known_ahead": True} if planned else {}
    target: dict = {"series": "level", "leads": {"every": "1d", "to": "7d"}}
    if as_reservoir:
        target["reservoir"] = {"storage": "storage.csv", "release": "release", "inflow": "inflow"}
    split = {"test": TEST, "refit": False}
    return rl.Study.from_dict({"target": target, "series": series, "split": split}, folder)


def errors(run: rl.Run) -> pd.DataFrame:
    """By lead in days: the test RMSE in m, persistence's, and the 90 % band's coverage."""
    test = run.hindcast.query("part == 'test'")
    squares = test[["forecast", "persistence"]].sub(test.observed, axis=0) ** 2
    days = (test.lead_hours // 24).astype(int).rename("days")
    inside = test.observed.between(test.q05, test.q95)
    return (squares.groupby(days).mean() ** 0.5).assign(coverage=inside.groupby(days).mean())


def print_reservoir() -> bool:
    met = True
    for planned in (True, False):
        with tempfile.TemporaryDirectory() as folder:
            table = errors(rl.run(hapcheon(Path(folder), planned=planned)))
        print(f"Hapcheon, release {'planned' if planned else 'held'}\n{table.round(3)}", flush=True)
        met &= (table.forecast < table.persistence).all()
    return bool(met)
