"""Learn the bands, and all else that comes from errors, on out-of-fold forecasts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from riverlens.clock import ZERO
from riverlens.dataset import Problem
from riverlens.errors import blaming
from riverlens.forest import ForestSettings
from riverlens.models.base import predict_leads
from riverlens.models.trees.config import DEFAULT_FORESTS, Recipe
from riverlens.postprocess.analogues import Experience
from riverlens.postprocess.backup import StandIn
from riverlens.postprocess.forecaster import Backup, Forecaster
from riverlens.postprocess.hindcast import Replay, Shift, Trial, replay, replay_without
from riverlens.postprocess.intervals import MOST_ROWS, Bands
from riverlens.postprocess.predictors import Signs
from riverlens.postprocess.rain_response import RainResponse
from riverlens.postprocess.relying import with_reliance
from riverlens.records.timeline import runs
from riverlens.sampling import evenly, sample_by_activity
from riverlens.splits import Fold
from riverlens.study import Study
from riverlens.study.model import ModelSettings
from riverlens.tasks import TaskMap

ByLead = dict[pd.Timedelta, Bands]

# Each outage costs a pass over the record. Among more gauges than this, none matters much.
MOST_OUTAGES = 12
# A gauge's loss always shows in the band, even if the folds did as well without it.
LEAST_STRETCH, MOST_STRETCH = 1.15, 10.0
_SAMPLE = 2000
Recipes = dict[pd.Timedelta, Recipe]
Banded = TypeVar("Banded", Forecaster, Backup)


def signs_at(problem: Problem, lead: pd.Timedelta) -> Signs:
    return Signs.of(problem.feature_set, problem.clock.steps(lead))


def fit_bands(
    problem: Problem, past: Replay, judged: np.ndarray, highest: float, *, blind: bool = False
) -> tuple[ByLead, Bands]:
    """Those of each lead and of the peak. `blind` is for forecasts made without the target."""
    inputs = problem.inputs.without_features()

    def fit(lead: pd.Timedelta, forecast: np.ndarray, observed: np.ndarray) -> Bands:
        signs, rows = signs_at(problem, lead), judged & ~np.isnan(forecast + observed)
        signs = signs.blind(problem.feature_set) if blind else signs
        column, most = problem.feature_set.target_column, _SAMPLE if blind else MOST_ROWS
        return Bands.fit(signs, column, inputs[rows], forecast[rows], observed[rows], highest, most)

    bands = {
        lead: fit(lead, past.forecasts[lead], problem.observed(lead)) for lead in problem.leads
    }
    horizon = problem.horizon
    counts = np.any([~np.isnan(problem.observed(lead)) for lead in problem.leads], axis=0)
    peaks = np.where(counts, problem.highest_ahead, np.nan)
    if problem.clock.steps(horizon) <= 1 or np.isnan(peaks + past.peak)[judged].all():
        return bands, bands[horizon]
    return bands, fit(horizon, past.peak, peaks)


def fit_backup(
    problem: Problem, shifts: Sequence[Shift], stand_in: StandIn, highest: float
) -> Backup:
    """Its bands are those of a long outage, which errs on the wide side early in one."""
    forecasts = {lead: np.full(len(problem.inputs), np.nan) for lead in problem.leads}
    for shift in shifts:
        each = (problem.rows(shift.judge, lead) for lead in problem.leads)
        rows = np.unique(np.concatenate(list(each)))
        rows = evenly(rows, 2 * _SAMPLE // len(shifts))
        # A sparse record must still leave some rows with an outcome at every lead.
        rows = np.union1d(rows, [row for trial in shift.trials.values() for row in trial.rows[:1]])
        blind = predict_leads(shift.stand_in.models, problem.inputs[rows]) if shift.stand_in else {}
        for lead, values in blind.items():
            forecasts[lead][rows] = values
    everywhere = np.ones(len(problem.inputs), bool)
    bands = fit_bands(problem, Replay(forecasts, {}), everywhere, highest, blind=True)
    return Backup(stand_in, *bands)


def outage_names(problem: Problem) -> list[str]:
    """The inputs other than the target whose loss is tried: rivers first, then rain by weight.

    A radar is one input, however many bands it has.
    """
    feature_set = problem.feature_set
    weights, gauges = dict(feature_set.rain), feature_set.gauges
    names = dict.fromkeys(g.radar or n for n, g in gauges.items() if n != feature_set.target)
    return sorted(names, key=lambda name: -weights.get(name, 2))[:MOST_OUTAGES]


def learn_stretches(
    problem: Problem,
    shifts: list[Shift],
    past: Replay,
    bands: ByLead,
    tasks: TaskMap,
    drilled_rows: int | None,
) -> dict[pd.Timedelta, np.ndarray]:
    """By lead, how much wider the band must be without each gauge to hold as much as with it."""
    names, gauges = outage_names(problem), list(problem.feature_set.gauges)
    shared = problem, shifts, past, bands, drilled_rows or _SAMPLE
    found = tasks(_stretches, shared, names, "Trying outages") if names else []
    failing = [problem.feature_set.failing_with(name) for name in names]
    usual = LEAST_STRETCH if sum(map(len, failing)) == len(gauges) - 1 else 1.01
    table = np.full((len(gauges), len(bands)), usual)
    for together, stretches in zip(failing, found, strict=True):
        # Stretches add up as variances do, so gauges that fail together share theirs.
        excess = np.clip(stretches, LEAST_STRETCH, MOST_STRETCH) ** 2 - 1
        table[[gauges.index(name) for name in together]] = np.sqrt(1 + excess / len(together))
    table[problem.feature_set.target_column] = 1
    return dict(zip(bands, table.T.copy(), strict=True))


def _stretches(shared: tuple[Problem, list[Shift], Replay, ByLead, int], name: str) -> list[float]:
    problem, shifts, past, bands, sample = shared
    judged = np.any([shift.judge for shift in shifts], axis=0)
    drilled = evenly(problem.rows(judged, problem.horizon), sample)
    without, inputs = replay_without(problem, shifts, name, drilled)
    usual = problem.inputs.without_features()[drilled], past[drilled]
    stretches = []
    for lead, band in bands.items():
        observed = problem.observed(lead)[drilled]
        rows = ~np.isnan(without.forecasts[lead] + observed)
        if not rows.any():
            stretches.append(LEAST_STRETCH)
            continue
        dead, alive = (
            band.needed_stretch(known[rows], made.forecasts[lead][rows], observed[rows])
            for known, made in ((inputs, without), usual)
        )
        stretches.append(dead / alive if alive else LEAST_STRETCH)
    return stretches


def fit_responses(
    problem: Problem, past: Replay, judged: np.ndarray, highest: float
) -> dict[pd.Timedelta, RainResponse]:
    """None for a simulation or without a rain gauge, where there is no scenario to ask about."""
    responses = {}
    for lead in problem.leads if problem.feature_set.rain and problem.study.target.leads else ():
        rows = problem.rows(judged, lead)
        depths = problem.rain_ahead(rows, lead).sum(axis=1)
        rows, depths = rows[~np.isnan(depths)], depths[~np.isnan(depths)]
        if not depths.any():
            return {}
        chosen, weights = sample_by_activity(depths, MOST_ROWS, 0)
        rows = rows[chosen]
        responses[lead] = RainResponse.fit(
            signs_at(problem, lead),
            problem.inputs.without_features()[rows],
            past.forecasts[lead][rows],
            problem.observed(lead)[rows],
            problem.rain_ahead(rows, lead),
            weights,
            highest,
        )
    return responses


@dataclass(frozen=True)
class Fitted:
    """For each lead: its recipe, a trial for each fold, and the verified model's on the test.

    `shifts` has the same by fold, with the test's last, and `replay` all their forecasts.
    An LSTM has no recipes, and its outage drills take no more than `drilled_rows`.
    """

    problem: Problem
    recipes: Recipes
    validation: dict[pd.Timedelta, list[Trial]]
    test: dict[pd.Timedelta, Trial]
    verified: Forecaster
    duty: Forecaster | None
    shifts: list[Shift]
    replay: Replay
    drilled_rows: int | None = None


def forest_settings(study: Study) -> ForestSettings:
    with blaming(f"{study.source}: [model]"):
        return ForestSettings(**DEFAULT_FORESTS[study.model.type] | study.model.forest_keywords())


def with_model_resolved(study: Study) -> Study:
    """The study with every forest setting spelt out."""
    settings = asdict(forest_settings(study))
    keys = [key for key in ModelSettings.model_fields if key in settings]
    spelt = {key: "none" if settings[key] is None else settings[key] for key in keys}
    return study.model_copy(update={"model": study.model.model_copy(update=spelt)})


def default_recipes(problem: Problem) -> Recipes:
    """The study's own settings and all features, at every lead."""
    study, feature_set = problem.study, problem.feature_set
    columns = tuple(range(len(feature_set.features)))
    recipe = Recipe(study.model.type, forest_settings(study), feature_set, columns, study.seed)
    return dict.fromkeys(problem.leads, recipe)


def fit_models(problem: Problem, recipes: Recipes, tasks: TaskMap) -> Fitted:
    everything = np.ones(len(problem.inputs), bool)
    refits = problem.study.split.refit and not problem.holdout.train.all()
    folds = [*problem.folds, problem.holdout] + [Fold(everything, ~everything)] * refits
    jobs = [(lead, recipes[lead], fold) for lead in problem.leads for fold in folds]
    results = iter(tasks(run_trial, problem, jobs, "Fitting models"))
    trials = {lead: [next(results) for _ in folds] for lead in problem.leads}
    stand_ins: Sequence[StandIn | None] = [None] * len(folds)
    if problem.has_backup:
        spares = [(recipes[problem.horizon], fold) for fold in folds]
        stand_ins = tasks(_fit_stand_in, problem, spares, "Fitting backups")
    shifts = [
        Shift(fold.judge, {lead: each[number] for lead, each in trials.items()}, stand_ins[number])
        for number, fold in enumerate(folds)
    ]
    return calibrate(problem, recipes, shifts, tasks)


def calibrate(
    problem: Problem,
    recipes: Recipes,
    shifts: list[Shift],
    tasks: TaskMap,
    drilled_rows: int | None = None,
) -> Fitted:
    """`shifts` are those of the folds, of the test and, if there is one, of the refitted model."""
    tested, everything = len(problem.folds), np.ones(len(problem.inputs), bool)
    refits = len(shifts) > tested + 1
    shifts = with_reliance(problem, shifts, drilled_rows)
    past = replay(problem, shifts)
    verified = _forecaster(problem, shifts[:tested], past, shifts[tested], problem.holdout.train)
    stretches = learn_stretches(problem, shifts[:tested], past, verified.bands, tasks, drilled_rows)
    duty = _forecaster(problem, shifts[:-1], past, shifts[-1], everything) if refits else None
    return Fitted(
        problem=problem,
        recipes=recipes,
        validation={lead: [one.trials[lead] for one in shifts[:tested]] for lead in problem.leads},
        test=shifts[tested].trials,
        verified=_stretched(verified, stretches),
        duty=_stretched(duty, stretches) if duty else None,
        shifts=shifts[: tested + 1],
        replay=past,
        drilled_rows=drilled_rows,
    )


def run_trial(problem: Problem, job: tuple[pd.Timedelta, Recipe, Fold]) -> Trial:
    lead, recipe, fold = job
    learned, judged = problem.rows(fold.train, lead), problem.rows(fold.judge, lead)
    model = recipe.fit(problem.inputs, problem.observed(lead)[learned], learned)
    forecast = model.predict(problem.inputs[judged]) if len(judged) else np.empty(0)
    return Trial(model, judged, forecast)


def _fit_stand_in(problem: Problem, job: tuple[Recipe, Fold]) -> StandIn:
    recipe, fold = job
    observed = {lead: problem.observed(lead) for lead in problem.leads}
    observed[ZERO] = problem.target.to_numpy()
    if np.isnan(observed[ZERO][fold.train]).all():
        observed[ZERO] = problem.inputs.last_known
    return StandIn.fit(recipe, problem.inputs, observed, fold.train, problem.clock)


def _forecaster(
    problem: Problem, earlier: list[Shift], past: Replay, own: Shift, learns: np.ndarray
) -> Forecaster:
    """One shift's models, with bands from the errors of the earlier ones."""
    target, highest = problem.target, float(problem.target[learns].max())
    earlier = [shift for shift in earlier if shift.judge.any()]
    judged = np.any([shift.judge for shift in earlier], axis=0) & problem.can_issue
    bands, peak_bands = fit_bands(problem, past, judged, highest)
    signs = signs_at(problem, problem.horizon)
    return Forecaster(
        models={lead: trial.model for lead, trial in own.trials.items()},
        bands=bands,
        highest=highest,
        learned=tuple(
            (target.index[a], target.index[b - 1]) for a, b in zip(*runs(learns), strict=True)
        ),
        floods_only=problem.event_rule if problem.study.events.train == "events" else None,
        flood_level=problem.event_rule.threshold,
        peak_bands=peak_bands,
        backup=fit_backup(problem, earlier, own.stand_in, highest) if own.stand_in else None,
        experience=Experience.gather(
            signs, problem.inputs, target, problem.highest_ahead, problem.events, learns
        ),
        responses=fit_responses(problem, past, judged, highest),
    )


def _stretched(forecaster: Forecaster, stretches: dict[pd.Timedelta, np.ndarray]) -> Forecaster:
    def each(part: Banded) -> Banded:
        bands = {lead: replace(b, stretches=stretches[lead]) for lead, b in part.bands.items()}
        peak_bands = replace(part.peak_bands, stretches=stretches[max(stretches)])
        return replace(part, bands=bands, peak_bands=peak_bands)

    return replace(each(forecaster), backup=each(forecaster.backup) if forecaster.backup else None)
