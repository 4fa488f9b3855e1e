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
_OUTAGE_ROWS = 1500
_LEAST_WET_STEPS = 10


def duty_tables(calibrated: Calibrated, tasks: TaskMap) -> Tables:
    dataset = calibrated.dataset
    tables = warning_tables(level_watches(calibrated))
    names = outage_names(dataset)
    if not calibrated.verified.fallback:
        names = [name for name in names if name != dataset.feature_set.target]
    if names:
        tables["outages"] = pd.concat(
            tasks(outage_table, calibrated, names, "Scoring outages"), ignore_index=True
        )
    responds = calibrated.verified.generator.response and not dataset.feature_set.lakes.own
    if responds and dataset.holdout.validation.any():
        tables |= _perfect_rain_tables(calibrated)
    if len(likeness := _outlook_table(calibrated)):
        tables["rain_forecasts"] = likeness
    return tables


def models_by_part(calibrated: Calibrated) -> dict[str, FoldModels]:
    """The models that forecast the folds, and any test period."""
    folds, test = calibrated.models[:-1], calibrated.models[-1:]
    return {"validation": folds} | ({"test": test} if test.rows.any() else {})


def level_watches(calibrated: Calibrated) -> dict[tuple[str, str], LevelWatch]:
    """The watch that the hindcast kept on each warning level, by part and level's name."""
    dataset = calibrated.dataset
    levels = dataset.study.target.levels
    if not levels:
        return {}
    warn_at = dataset.study.duty.warn_at
    flags = dataset.inputs.quality_flags
    last_sound = (np.arange(len(flags.age)) - flags.age).clip(min=0)
    watches = {}
    for part, models in models_by_part(calibrated).items():
        scored = models.rows
        chances = {n: np.where(scored, calibrated.hindcast.chances[n], np.nan) for n in levels}
        calls = {}
        for name, chance in chances.items():
            was_called = chance[last_sound] >= warn_at
            is_severe = name in severe_levels(levels)
            calls[name] = is_warned(chance, was_called, flags, warn_at, is_severe=is_severe)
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
    part, models = list(models_by_part(calibrated).items())[-1]
    scored = models.rows
    outage_rows, stands_for = _outage_rows(calibrated, scored)
    made = forecasts_without(dataset, models, name, outage_rows)
    without = make_hindcast(dataset, calibrated.verified, models, made)
    table = []
    for lead in dataset.leads:
        observed = dataset.observed(lead)
        usual = calibrated.hindcast.forecasts[lead]
        asked = dataset.rows(scored, lead)
        is_asked = np.isin(outage_rows, asked)
        places = np.flatnonzero(is_asked & ~np.isnan(without.forecasts[lead]))
        rows = outage_rows[places]
        weights = stands_for[places]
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
            error = _mean((values - observed[rows]) ** 2, weights)
            row[f"{prefix}rmse"] = (correction * error) ** 0.5
        low, _, high = without.bands[lead][places].T
        row["coverage"] = _mean((low <= observed[rows]) & (observed[rows] <= high), weights)
        table.append(row)
    return pd.DataFrame(table)


def _outage_rows(calibrated: Calibrated, scored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sample of rows, mostly where the river moves or is high, and how many each stands for."""
    dataset = calibrated.dataset
    rows = np.unique(np.concatenate([dataset.rows(scored, lead) for lead in dataset.leads]))
    now = dataset.persistence[rows]
    later = [dataset.observed(lead)[rows] for lead in dataset.leads]
    later += [forecast[rows] for forecast in calibrated.hindcast.forecasts.values()]
    # The loss of an input shows where the river moves, and that of the target where it is high.
    signs = np.nan_to_num([np.fmax.reduce(np.abs(later - now)), now - np.fmin.reduce(now)])
    activity = np.sum([sign / (sign.mean() or 1) for sign in signs], axis=0)
    chosen, weights = sample_by_activity(activity, calibrated.max_rows or _OUTAGE_ROWS, 0)
    return rows[chosen], weights


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    """The weighted mean of the values that are there, or NaN."""
    there = ~np.isnan(values)
    return float(np.average(values[there], weights=weights[there])) if there.any() else np.nan


def _outlook_table(calibrated: Calibrated) -> pd.DataFrame:
    """How well each rain forecast matches the gauges, step by step. A perfect one is hindsight."""
    dataset = calibrated.dataset
    forecasts = (calibrated.refitted or calibrated.verified).generator.forecasts
    values = dataset.records.values
    rain = values[[name for name, _ in dataset.feature_set.rain]]
    rain = pd.DataFrame(np.column_stack([rain, rain.mean(axis="columns")]), values.index)
    with np.errstate(invalid="ignore", divide="ignore"):
        matches = {
            name: rain.corrwith(values[name]).max()
            if (values[name] > 0).sum() >= _LEAST_WET_STEPS
            else np.nan
            for name, gauge in dataset.feature_set.gauges.items()
            if gauge.forecasts == "rain" and dataset.feature_set.rain
        }
    table = pd.DataFrame(matches.items(), columns=["series", "correlation"])
    table = table.assign(is_hindsight=table.correlation > _TOO_GOOD)
    errors = {each.gauge.name: vars(each.error) for each in forecasts.sources} if forecasts else {}
    return table.join(pd.DataFrame.from_dict(errors, orient="index"), "series") if errors else table


def _perfect_rain_tables(calibrated: Calibrated) -> Tables:
    """The error with the rain that followed, kept apart since no real forecast has this skill."""
    dataset = calibrated.dataset
    hindsight = calibrated.hindsight
    generator = calibrated.verified.generator
    tested = np.flatnonzero(dataset.holdout.validation & dataset.can_issue)
    rain, is_measured = hindsight.rain_after(tested)
    made = hindsight.made.take(tested[is_measured])
    if not len(made.rows):
        return {}
    given = hindsight.trace_builder(generator, made).given(rain[is_measured])
    table = []
    for lead, forecast in made.values.items():
        observed = dataset.observed(lead)[made.rows]
        table.append(
            {
                "part": "test",
                "lead_hours": lead / HOUR,
                "rows": np.count_nonzero(~np.isnan(observed)),
                "real_rmse": rmse(observed, forecast),
                "rmse_if_rain_were_known": rmse(observed, given[:, generator.times.index(lead)]),
            }
        )
    return {"perfect_rain": pd.DataFrame(table)}
