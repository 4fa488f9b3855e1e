"""The tables that say whether a model is fit for duty: its warnings, and what outages cost."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.tables import Tables
from riverlens.common.tasks import TaskMap
from riverlens.numerics.sampling import sample_by_activity
from riverlens.postprocess.calibration import Calibrated, outage_names
from riverlens.postprocess.hindcast import FoldModels, forecasts_without, make_hindcast
from riverlens.quality import is_warned, severe_levels
from riverlens.scores import rmse
from riverlens.verification import LevelWatch, warning_tables
from riverlens.verification.in_force import heights_in_force

# No weather forecast correlates this well with a rain gauge.
_TOO_GOOD = 0.99
_OUTAGE_ROWS, _LEAST_WET_STEPS = 1500, 10


def duty_tables(calibrated: Calibrated, tasks: TaskMap) -> Tables:
    tables = warning_tables(level_watches(calibrated))
    target, has_backup = calibrated.dataset.feature_set.target, calibrated.verified.fallback
    names = [name for name in outage_names(calibrated.dataset) if name != target or has_backup]
    if names:
        tables["outages"] = pd.concat(
            tasks(outage_table, calibrated, names, "Scoring outages"), ignore_index=True
        )
    responds = (
        calibrated.verified.generator.response and not calibrated.dataset.feature_set.lakes.own
    )
    if responds and calibrated.dataset.holdout.validation.any():
        tables |= _perfect_rain_tables(calibrated)
    if len(likeness := _outlook_table(calibrated)):
        tables["rain_forecasts"] = likeness
    return tables


def _parts(calibrated: Calibrated) -> dict[str, FoldModels]:
    folds, test = calibrated.models[:-1], calibrated.models[-1:]
    return {"validation": folds} | ({"test": test} if test.rows.any() else {})


def level_watches(calibrated: Calibrated) -> dict[tuple[str, str], LevelWatch]:
    dataset, made = calibrated.dataset, calibrated.hindcast
    levels, watches = dataset.study.target.levels, {}
    for part, models in _parts(calibrated).items() if levels else ():
        scored = models.rows
        chances, calls = {}, {}
        for name in levels:
            chance = np.where(scored, made.chances[name], np.nan)
            called, quality_flags = (
                chance >= dataset.study.duty.warn_at,
                dataset.inputs.quality_flags,
            )
            before = called[(np.arange(len(called)) - quality_flags.age).clip(min=0)]
            is_severe, warn_at = name in severe_levels(levels), dataset.study.duty.warn_at
            chances[name] = chance
            calls[name] = is_warned(chance, before, quality_flags, warn_at, is_severe=is_severe)
        in_force = heights_in_force(dataset, chances, calls)
        for name, level in levels.items():
            watches[part, name] = LevelWatch(
                observed=dataset.target,
                highest_ahead=dataset.highest_ahead,
                chance=chances[name],
                scored=scored,
                level=level,
                warned=in_force >= level,
                horizon=dataset.horizon,
                clock=dataset.clock,
            )
    return watches


def outage_table(calibrated: Calibrated, name: str) -> pd.DataFrame:
    """Errors with one gauge dead throughout the test period, or else throughout the folds.

    A long period is sampled. The sample gives the factor on the usual error, which is exact.
    """
    dataset = calibrated.dataset
    part, models = list(_parts(calibrated).items())[-1]
    scored, table = models.rows, []
    outage_rows, stands_for = _outage_rows(calibrated, scored)
    made = forecasts_without(dataset, models, name, outage_rows)
    without = make_hindcast(dataset, calibrated.verified, models, made)
    for lead in dataset.leads:
        observed, usual = dataset.observed(lead), calibrated.hindcast.forecasts[lead]
        asked = dataset.rows(scored, lead)
        is_asked = np.isin(outage_rows, asked)
        places = np.flatnonzero(is_asked & ~np.isnan(without.forecasts[lead]))
        rows, weights = outage_rows[places], stands_for[places]
        answered = round(len(asked) * weights.sum() / max(stands_for[is_asked].sum(), 1))
        row = {"part": part, "series": name, "lead_hours": lead / HOUR, "rows": answered}
        row["rows_without_forecast"] = len(asked) - answered
        for prefix, values, reference in (
            ("", without.forecasts[lead][places], usual),
            ("usual_", usual[rows], usual),
            ("persistence_", dataset.persistence[rows], dataset.persistence),
        ):
            squares = (reference - observed) ** 2
            sampled = _mean(squares[outage_rows[is_asked]], stands_for[is_asked])
            correction = np.nanmean(squares[asked]) / sampled if sampled > 0 else 1
            row[f"{prefix}rmse"] = (
                correction * _mean((values - observed[rows]) ** 2, weights)
            ) ** 0.5
        low, _, high = without.bands[lead][places].T
        row["coverage"] = _mean((low <= observed[rows]) & (observed[rows] <= high), weights)
        table.append(row)
    return pd.DataFrame(table)


def _outage_rows(calibrated: Calibrated, scored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mostly those where the river moves or stands high, and how many rows each stands for."""
    dataset, leads = calibrated.dataset, calibrated.dataset.leads
    rows = np.unique(np.concatenate([dataset.rows(scored, lead) for lead in leads]))
    now = dataset.persistence[rows]
    later = [dataset.observed(lead)[rows] for lead in leads]
    later += [forecast[rows] for forecast in calibrated.hindcast.forecasts.values()]
    # The loss of an input shows where the river moves, and that of the target where it is high.
    signs = np.nan_to_num([np.fmax.reduce(np.abs(later - now)), now - np.fmin.reduce(now)])
    activity = np.sum([sign / (sign.mean() or 1) for sign in signs], axis=0)
    chosen, weights = sample_by_activity(activity, calibrated.max_rows or _OUTAGE_ROWS, 0)
    return rows[chosen], weights


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    """Of those that are there, or NaN."""
    there = ~np.isnan(values)
    return float(np.average(values[there], weights=weights[there])) if there.any() else np.nan


def _outlook_table(calibrated: Calibrated) -> pd.DataFrame:
    """How well each rain forecast matches the gauges, step by step. A perfect one is hindsight."""
    dataset = calibrated.dataset
    forecasts = (calibrated.refitted or calibrated.verified).generator.forecasts
    gauges, values = dataset.feature_set.gauges, dataset.records.values
    rain = values[[name for name, _ in dataset.feature_set.rain]]
    rain = pd.DataFrame(np.column_stack([rain, rain.mean(axis="columns")]), values.index)
    with np.errstate(invalid="ignore", divide="ignore"):
        matches = {
            name: rain.corrwith(values[name]).max()
            if (values[name] > 0).sum() >= _LEAST_WET_STEPS
            else np.nan
            for name, gauge in gauges.items()
            if gauge.forecasts == "rain" and dataset.feature_set.rain
        }
    table = pd.DataFrame(matches.items(), columns=["series", "correlation"])
    table = table.assign(is_hindsight=table.correlation > _TOO_GOOD)
    errors = {one.gauge.name: vars(one.error) for one in forecasts.sources} if forecasts else {}
    return table.join(pd.DataFrame.from_dict(errors, orient="index"), "series") if errors else table


def _perfect_rain_tables(calibrated: Calibrated) -> Tables:
    """A table of its own, since no forecast that can be issued has this skill."""
    dataset, hindsight, table = calibrated.dataset, calibrated.hindsight, []
    generator = calibrated.verified.generator
    tested = np.flatnonzero(dataset.holdout.validation & dataset.can_issue)
    rain, is_measured = hindsight.rain_after(tested)
    made = hindsight.made.take(tested[is_measured])
    if not len(made.rows):
        return {}
    given = hindsight.prospect(generator, made).given(rain[is_measured])
    for lead, forecast in made.values.items():
        observed, perfect = dataset.observed(lead)[made.rows], given[:, generator.times.index(lead)]
        table.append(
            {
                "part": "test",
                "lead_hours": lead / HOUR,
                "rows": np.count_nonzero(~np.isnan(observed)),
                "real_rmse": rmse(observed, forecast),
                "rmse_if_rain_were_known": rmse(observed, perfect),
            }
        )
    return {"perfect_rain": pd.DataFrame(table)}
