"""What `check` finds in real records: nothing as they are, and the faults that are put in."""

from collections import Counter

import numpy as np
import pandas as pd

from benchmarks.rivers import DATA, River, hourly_rivers, network_rivers
from riverlens.clock import DAY, HOUR, Clock
from riverlens.plausibility import examine
from riverlens.plausibility.jumps import find_jumps
from riverlens.plausibility.timing import LEAST_LATE, Timing
from riverlens.records import read_records

YEAR = 8760
LATE_HOURS = (-9, -3, 3, 9, 24)
FACTORS = (1000, 0.001, 86.4)


def print_plausibility() -> bool:
    rivers = [*hourly_rivers(), *network_rivers()]
    years = [
        River(river.name, river.table.iloc[start : start + YEAR], river.unit, "")
        for river in rivers
        for start in range(0, len(river.table) - YEAR + 1, YEAR)
        if river.target.iloc[start : start + YEAR].count()
    ]
    is_sound = True
    for title, records in (("Whole", rivers), ("Single years", years), ("Daily", daily_rivers())):
        found = [(river.name, finding) for river in records for finding in findings(river)]
        print(f"{title}: {len(found)} findings in {len(records)} unedited records")
        for name, finding in found:
            print(f"    {name}: {finding.series} {finding.fault}")
            is_sound &= not finding.stops and "shift" not in finding.advice
    for title, records in (("whole records", rivers), ("single years", years)):
        for hours in LATE_HOURS:
            print(f"Rain {hours:+} h, {title}: {dict(advice(records, hours))}")
    rng = np.random.default_rng(0)
    flows = [river.target.to_numpy() for river in rivers if river.target.name == "flow"]
    for factor in FACTORS:
        for steps in (10 * DAY // HOUR, None):
            hits = [finds_jump(flow, factor, steps, rng) for flow in flows for _ in range(4)]
            print(f"Flow times {factor:g}, {'10 days' if steps else 'for good'}:", end=" ")
            print(f"{sum(hits)} of {len(hits)} found")
    return is_sound


def daily_rivers() -> list[River]:
    names = {"discharge_spec": "flow", "precipitation": "rain"}
    return [
        River(path.stem, table.rename(columns=names)[["flow", "rain"]], "mm/d", "")
        for path in sorted(DATA.glob("daily/britain/[0-9]*.csv"))
        for table in [pd.read_csv(path, index_col=0, parse_dates=True)]
    ]


def findings(river: River) -> list:
    study = river.study([], split={})
    return examine(study, read_records(study, data=river.table))[0]


def advice(rivers: list[River], hours: int) -> Counter:
    """What each gauge is told when all of a river's rain is moved."""
    told: Counter = Counter()
    for river in rivers:
        timing = Timing(river.target.to_numpy(), HOUR)
        for _, rain in river.table.filter(like="rain").items():
            late = timing.lateness(rain.shift(hours).to_numpy())
            if late is None or late < LEAST_LATE:
                told["silent"] += 1
            else:
                told["within 1 h" if abs(late / HOUR - hours) <= 1 else "further off"] += 1
    return told


def finds_jump(
    flow: np.ndarray, factor: float, steps: int | None, rng: np.random.Generator
) -> bool:
    running = np.flatnonzero(flow > 0)
    start = rng.choice(running[len(running) // 10 : -len(running) // 10])
    spoilt = flow.copy()
    spoilt[start : steps and start + steps] *= factor
    return bool(find_jumps(spoilt, "flow", Clock(HOUR)))
