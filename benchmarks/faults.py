"""Faults put into real records at random times, and what the forecasts and alerts make of them.

Each river's minor and major levels are the 99th and the 99.9th percentile of its training record.
A fault's alerts are set against those from the unedited record at the same issue times.
Every river gets each fault that applies to it once: before a flood, in one, or in dry weather.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import compress
from unittest import mock

import numpy as np
import pandas as pd

import riverlens as rl
from benchmarks.rivers import River, hourly_rivers, network_rivers
from riverlens.clock import DAY, HOUR
from riverlens.common.tasks import LocalTasks
from riverlens.issuing import Forecast
from riverlens.issuing.alerts import Status, next_status
from riverlens.models.kinds import build_dataset, kind_of
from riverlens.postprocess.calibration import calibrate
from riverlens.records import read_records
from riverlens.verification import warning_tables
from riverlens.verification.duty import level_watches
from riverlens.verification.hindcast import verification_tables
from riverlens.workflow.result import Run

LEADS = ["1h", "3h", "6h", "12h"]
# Hours from the last sound reading. The longer chain outlasts two hold times.
SINGLE, LASTING = (0, 1, 2, 3, 8), (0, 1, 2, 4, 8, 14)


@dataclass(frozen=True)
class Fault:
    """`change` takes a series and the place of the first wrong reading, and gives those."""

    name: str
    gauge: str  # "target", "upstream", "rain" or "rivers"
    change: Callable[[np.ndarray, int], np.ndarray | float]
    hours: int = 1
    kinds: tuple[str, ...] = ("flow", "level", "rain")


def _cut_short(values: np.ndarray, first: int) -> float:
    """Like "12" of 120.03."""
    return float(f"{values[first]:.2f}".partition(".")[0][:-1].strip("-") or 0)


FAULTS = [
    Fault("target reads 0 once", "target", lambda x, n: 0),
    Fault("target's last line cut", "target", _cut_short),
    Fault("target times 10 once", "target", lambda x, n: 10 * x[n]),
    Fault("target reads 999.99 once", "target", lambda x, n: 999.99),
    Fault("upstream reads 0 once", "upstream", lambda x, n: 0),
    Fault("upstream times 10 once", "upstream", lambda x, n: 10 * x[n]),
    Fault("upstream reads 999.99 once", "upstream", lambda x, n: 999.99),
    Fault("a wet week's rain in one step", "rain", lambda x, n: x[n] + 80),
    Fault("target drowned at 0", "target", lambda x, n: 0, 14),
    Fault("target frozen", "target", lambda x, n: x[n - 1], 14),
    Fault("target clipped", "target", lambda x, n: np.minimum(x[n:], 0.9 * x[n - 1]), 14),
    Fault("target reads -9.999", "target", lambda x, n: -9.999, 14),
    Fault("level drops 1.2 m", "target", lambda x, n: x[n:] - 1.2, 14, ("level",)),
    Fault("upstream drowned at 0", "upstream", lambda x, n: 0, 14),
    Fault("upstream frozen", "upstream", lambda x, n: x[n - 1], 14),
    Fault("feed turns to ML/d", "rivers", lambda x, n: 86.4 * x[n:], 14, ("flow",)),
    Fault("rain gauge blocked at 0", "rain", lambda x, n: 0, 14),
    Fault("rain gauge missing", "rain", lambda x, n: np.nan, 14),
    Fault("upstream missing", "upstream", lambda x, n: np.nan, 14),
]


def fit(river: River) -> Run:
    """A run with no more than its test period's forecasts and warnings need."""
    minor, major = river.target[: river.test].quantile([0.99, 0.999])
    split = {"test": river.test, "refit": False, "folds": 3}
    study = river.study(LEADS, {"minor": minor, "major": major}, split=split)
    study, tasks = kind_of(study).resolve(study), LocalTasks()
    dataset = build_dataset(study, read_records(study, data=river.table))
    calibrated = calibrate(kind_of(study).fit(dataset, tasks, None), tasks)
    watches = {key: one for key, one in level_watches(calibrated).items() if key[0] == "test"}
    hindcast = calibrated.hindcast.forecasts
    errors = {lead: hindcast[lead] - dataset.observed(lead) for lead in dataset.leads}
    naive = {lead: dataset.persistence - dataset.observed(lead) for lead in dataset.leads}
    tables = {
        name: pd.DataFrame(own)[dataset.holdout.validation]
        for name, own in (("errors", errors), ("persistence_errors", naive))
    }
    return Run(
        study=dataset.study,
        clock=dataset.clock,
        feature_set=dataset.feature_set,
        record_end=dataset.target.index[-1],
        forecasters={"verified": calibrated.verified},
        tables=tables | warning_tables(watches) | verification_tables(calibrated),
        given={},
    )


def onsets(river: River, levels: dict, random: np.random.Generator) -> dict[str, pd.Timestamp]:
    """A last sound hour on the way up to a flood, one in a flood, and one in dry weather."""
    table, target = river.table, river.target
    whole = target.rolling(48).count().shift(-16).eq(48) & (table.index >= river.test)
    coming = target.rolling(6).max().shift(-6) > levels["minor"]
    rain = table.filter(like="rain").fillna(0).max(axis="columns").rolling(72).sum().shift(-16)
    above = target > levels["minor"]
    weathers = {
        "rising": coming & ~above,
        "flood": above,
        "dry": (rain == 0) & (target <= target.median()),
    }
    found = {name: table.index[marks & whole] for name, marks in weathers.items()}
    return {name: times[random.integers(len(times))] for name, times in found.items() if len(times)}


def chain(run: Run, table: pd.DataFrame, start: pd.Timestamp, hours: tuple, known: dict) -> dict:
    """By hour, the forecast and its alert. `known` has forecasts that need not be made again."""
    status = Status()
    issued = {}
    for hour in hours:
        time = start + hour * HOUR
        try:
            notice = known[hour][0] if hour in known else run.forecast(time, data=table[:time])
        except rl.NoForecastError as error:
            notice = run.no_forecast(str(error), time)
        status = Status(*next_status(status, notice, pd.Timestamp.now("UTC")))
        issued[hour] = notice, status.alert
    return issued


def trials(river: River, run: Run) -> Iterator[dict]:
    random, levels = np.random.default_rng(zlib.crc32(river.name.encode())), run.study.target.levels
    target, *others = river.table
    rain = [name for name in others if name.startswith("rain")]
    upstream = [name for name in others if name.startswith(("flow", "level"))]
    if not (starts := onsets(river, levels, random)):
        return
    drawn = random.choice(list(starts), len(FAULTS))
    for weather, start in starts.items():
        table = river.table[start - 40 * DAY : start + 2 * DAY]
        first = table.index.get_loc(start) + 1
        sound = chain(run, table, start, tuple(sorted({*SINGLE, *LASTING})), {})
        ahead = river.target.rolling(13, min_periods=1).max().shift(-12)
        for fault in compress(FAULTS, drawn == weather):
            choices = {"target": [target], "upstream": upstream, "rain": rain}.get(fault.gauge)
            names = (
                [target, *upstream] if choices is None else list(random.permutation(choices)[:1])
            )
            if not names or names[0].split("_")[0] not in fault.kinds:
                continue
            faulty = table.copy()
            for name in names:
                wrong = np.broadcast_to(
                    fault.change(table[name].to_numpy(), first), len(table) - first
                )
                faulty.loc[table.index[first : first + fault.hours], name] = wrong[: fault.hours]
            hours = SINGLE if fault.hours == 1 else LASTING
            issued = chain(run, faulty, start, hours, {0: sound[0]})
            row = {"river": river.name, "weather": weather, "start": start, "fault": fault.name}
            row |= {"single": fault.hours == 1, "series": names[0]}
            yield row | judged(issued, sound, ahead, levels, start)
        if weather == "dry":
            yield dam_break(river, run, table, start)


def judged(issued: dict, sound: dict, ahead: pd.Series, levels: dict, start: pd.Timestamp) -> dict:
    """An alert is false if neither the river within 12 h nor the unedited record bears it out."""
    false_clear = false_major = narrower = doubted = 0
    was_warned = False
    for hour, (notice, alert) in issued.items():
        highest, (usual, usual_alert) = ahead[start + hour * HOUR], sound[hour]
        is_needed = highest > levels["minor"] and usual_alert.level is not None
        false_clear |= was_warned and alert.level is None and is_needed
        was_warned |= alert.level is not None
        is_due = highest > levels["major"] or any(a.level == "major" for _, a in sound.values())
        false_major |= alert.level == "major" and not is_due
        if hour and isinstance(notice, Forecast) and notice.status == "degraded":
            doubted += 1
            tops = (one.peak.quantiles[0.95] for one in (notice, usual))
            narrower += next(tops) < next(tops)
    found = {"false_clear": false_clear, "false_major": false_major}
    return found | {"forecasts": len(issued) - 1, "degraded": doubted, "narrower": narrower}


def dam_break(river: River, run: Run, table: pd.DataFrame, start: pd.Timestamp) -> dict:
    """From a dry day to twice the major level in one step, with no rain and nothing upstream."""
    table, major = table.copy(), run.study.target.levels["major"]
    table.loc[[start + HOUR, start + 2 * HOUR], river.target.name] = 2 * major, 2.4 * major
    issued = chain(run, table, start, (1, 2), {})
    is_said = "unconfirmed rise" in issued[1][0].inputs[0].why
    is_warned = issued[2][1].level == "major"
    return {"river": river.name, "fault": "dam break", "missed": not (is_said and is_warned)}


def unedited(river: River, run: Run) -> dict:
    """What quality control takes from a real record, and what it costs beside a run without it."""
    with mock.patch("riverlens.quality.screening.learn_limits", return_value={}):
        plain = fit(river)
    target, row = river.target, {"river": river.name, "readings": river.table.count().sum()}
    kept = run.feature_set.screen(river.table, run.clock).values
    is_peak = target.eq(target.rolling(97, center=True, min_periods=1).max())
    is_peak &= (target > run.study.target.levels["minor"]) & target.ne(target.shift())
    lost = target[is_peak & kept[target.name].isna()]
    for time in lost.index:
        print(
            f"  {river.name}: rejected the peak in",
            target[time - 2 * HOUR : time + 2 * HOUR].values,
        )
    row |= {"rejected": row["readings"] - kept.count().sum()}
    row |= {"peaks": is_peak.sum(), "peaks_rejected": len(lost)}
    both = {"with": run, "without": plain}
    common = (run.tables["errors"] + plain.tables["errors"]).notna()
    naive = (plain.tables["persistence_errors"][common] ** 2).mean()
    for name, one in both.items():
        ratios, events = (
            (one.tables["errors"][common] ** 2).mean() / naive,
            one.tables["warning_events"],
        )
        row |= {
            f"log_ratio_{name}": np.log(ratios).mean() / 2,
            f"hits_{name}": events.outcome.eq("hit").sum(),
            f"false_alarms_{name}": events.outcome.eq("false alarm").sum(),
            f"hours_{name}": events.hours_gained.sum(),
        }
    return row


def print_faults() -> bool:
    outcomes, costs = [], []
    for river in (*network_rivers(), *hourly_rivers()):
        run = fit(river)
        outcomes += trials(river, run)
        costs.append(unedited(river, run))
    return print_summary(pd.DataFrame(outcomes), pd.DataFrame(costs))


def print_summary(outcomes: pd.DataFrame, costs: pd.DataFrame) -> bool:
    breaks, table = (outcomes[outcomes.fault.eq("dam break") == is_] for is_ in (True, False))
    counts = ["false_clear", "false_major", "forecasts", "degraded", "narrower"]
    by_fault = table.groupby("fault", sort=False)
    print(by_fault[counts].sum().astype(int).assign(trials=by_fault.size()).to_string())
    print(f"Dam breaks not told at once and warned of next: {breaks.missed.sum()} of {len(breaks)}")
    total = costs.drop(columns="river").sum()
    share = total.rejected / total.readings
    print(f"Unedited: {share:.4%} of {total.readings:,.0f} readings rejected,", end=" ")
    print(f"and {total.peaks_rejected:.0f} of {total.peaks:.0f} peaks")
    for name in ("with", "without"):
        hits, false, hours = (total[f"{key}_{name}"] for key in ("hits", "false_alarms", "hours"))
        ratio = np.exp(total[f"log_ratio_{name}"] / len(costs))
        print(f"{name} quality control: RMSE {ratio:.4f} of persistence's,", end=" ")
        print(f"{hits:.0f} hits, {hours:.0f} h gained, {false:.0f} false alarms")
    wrong = table.false_clear.sum() + table.false_major[table.single.eq(True)].sum()
    is_no_worse = total.hits_with >= total.hits_without and total.hours_with >= total.hours_without
    is_no_worse &= total.log_ratio_with <= total.log_ratio_without
    return bool(not wrong and not breaks.missed.sum() and share < 0.001 and is_no_worse)
