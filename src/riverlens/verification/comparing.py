"""Several runs' hindcasts, scored on the rows that they all have."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from riverlens.common.words import list_words
from riverlens.errors import InputError
from riverlens.events import event_scores
from riverlens.scores import SCORES, flood_block, rmse_ratio, rmse_ratio_interval
from riverlens.verification.skill import REFERENCES

PERSISTENCE, CLIMATOLOGY = REFERENCES
GAINS = {"nse": 1, "kge": 1, "rmse": -1}  # the direction in which each is better
_KEYS = ["lead_hours", "valid_time"]
_METRICS = ("rmse_ratio", "rmse", "mae", "nse", "kge", "bias", "log_nse")
# More differing observations than this share are another gauge, and fewer are a revised record.
_MOST_REVISED = 0.1


def as_hindcast(name: str, forecasts: pd.DataFrame, hindcast: pd.DataFrame) -> pd.DataFrame:
    """A run's hindcast with another model's forecasts in the place of its own, where it has any."""
    merged = hindcast.drop(columns="forecast").merge(forecasts, on=_KEYS)
    if merged.empty:
        spans = [
            f"{table.valid_time.min()} to {table.valid_time.max()}, at leads of "
            f"{table.lead_hours.min():g} to {table.lead_hours.max():g} h"
            for table in (forecasts, hindcast)
        ]
        raise InputError(
            f"{name} has no forecast with the issue time and lead of one of the run's. It spans "
            f"{spans[0]}, and the run {spans[1]}. Check its times and their zone."
        )
    return merged


def shared_hindcast(hindcasts: Mapping[str, pd.DataFrame]) -> tuple[pd.DataFrame, int]:
    """The shared rows, once for each run and for the references; and how many were revised.

    A row is a test row only if it is one in every run. The references are the first run's, and
    climatology is one only if it ever beats persistence. Rows on whose observation the runs
    disagree are left out.
    """
    zone = next(iter(hindcasts.values())).valid_time.dt.tz
    tables = {
        name: table.assign(valid_time=table.valid_time.dt.tz_convert(zone))
        .drop_duplicates(_KEYS, keep="last")
        .set_index(_KEYS)
        for name, table in hindcasts.items()
    }
    first_name, *other_names = tables
    rows = tables[first_name].index
    for name in other_names:
        rows = rows[rows.isin(tables[name].index)]
    if rows.empty:
        raise InputError(_why_none_shared(hindcasts))
    tables = {name: table.reindex(rows.sort_values()) for name, table in tables.items()}
    first = tables[first_name]
    agreed = np.ones(len(first), bool)
    for name in other_names:
        same = np.isclose(tables[name].observed, first.observed, rtol=1e-6, atol=0)
        if 1 - same.mean() > _MOST_REVISED:
            raise InputError(
                f"{first_name} and {name} have different observations on {1 - same.mean():.0%} of "
                "their shared rows. Compare runs of one gauge, at one step."
            )
        agreed &= same
    is_test = np.all([table.part == "test" for table in tables.values()], axis=0)
    common = first[["observed"]].assign(part=np.where(is_test, "test", "validation"))
    forecasts = {name: t.forecast for name, t in tables.items()} | {PERSISTENCE: first.persistence}
    if CLIMATOLOGY in first:
        errors = first[list(REFERENCES)].sub(first.observed, axis="index") ** 2
        errors = errors.groupby([common.part, "lead_hours"]).mean()
        if (errors[CLIMATOLOGY] < errors[PERSISTENCE]).any():
            forecasts[CLIMATOLOGY] = first[CLIMATOLOGY]
    whole = pd.concat(common.assign(run=name, forecast=f)[agreed] for name, f in forecasts.items())
    columns = ["run", "part", *_KEYS, "observed", "forecast"]
    return whole.reset_index()[columns], int((~agreed).sum())


def _why_none_shared(hindcasts: Mapping[str, pd.DataFrame]) -> str:
    leads = {name: sorted(set(table.lead_hours)) for name, table in hindcasts.items()}
    if not set.intersection(*map(set, leads.values())):
        has = [
            f"{name} has {list_words([f'{hours:g}' for hours in each])} h"
            if any(each)
            else f"{name} is a simulation"
            for name, each in leads.items()
        ]
        return f"The runs share no rows, since no lead is in all: {'; '.join(has)}. Give them one."
    spans = [
        f"{name} from {table.valid_time.min().isoformat()} to {table.valid_time.max().isoformat()}"
        for name, table in hindcasts.items()
    ]
    return (
        f"The runs share no rows. They were judged at different times: {'; '.join(spans)}. "
        "Give their studies the same [split], step and timezone."
    )


def comparison_scores(hindcast: pd.DataFrame, step: pd.Timedelta) -> pd.DataFrame:
    """A row for each part, lead and run.

    `over_first` is a run's RMSE over the first run's, with the limits of its 95 % interval. The
    gains are in per cent of the first run's score, and positive where a run is better.
    """
    rows = []
    for (part, lead_hours), group in hindcast.groupby(["part", "lead_hours"]):
        runs = dict(list(group.groupby("run", sort=False)))
        first_run = next(iter(runs.values()))
        observed = first_run.observed
        first = first_run.forecast
        persistence = runs[PERSISTENCE].forecast
        block = flood_block(step, len(observed))
        for name, run in runs.items():
            row = {"part": part, "lead_hours": lead_hours, "run": name, "rows": len(observed)}
            row |= {m: SCORES[m].compute(observed, run.forecast, persistence) for m in _METRICS}
            low, high = rmse_ratio_interval(observed, run.forecast, first, block=block)
            ratio = rmse_ratio(observed, run.forecast, first)
            rows.append(row | {"over_first": ratio, "over_first_low": low, "over_first_high": high})
    table = pd.DataFrame(rows)
    for metric, better in GAINS.items():
        first = table.groupby(["part", "lead_hours"])[metric].transform("first", skipna=False)
        table[f"{metric}_gain"] = (
            100 * better * (table[metric] - first) / first.abs().replace(0, np.nan)
        )
    return table


def comparison_floods(hindcast: pd.DataFrame, events: pd.DataFrame, datum: float) -> pd.DataFrame:
    """Each run's errors, at each lead, on the floods whose peak is among the shared rows."""
    tables = []
    for (name, lead_hours), group in hindcast.groupby(["run", "lead_hours"], sort=False):
        rows = group.set_index("valid_time")
        shared = events[events.peak_time.isin(rows.index)]
        shared = shared.assign(part=rows.part.reindex(shared.peak_time).to_numpy())
        errors = event_scores(rows.observed, rows.forecast, shared, datum=datum)
        tables.append(errors.assign(run=name, lead_hours=lead_hours))
    return pd.concat(tables, ignore_index=True)
