"""Learn the bands, and all else that comes from errors, on out-of-fold forecasts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from riverlens.clock import ZERO
from riverlens.dataset import Dataset
from riverlens.errors import blaming
from riverlens.forest import ForestSettings
from riverlens.models.base import predict_leads
from riverlens.models.trees.config import DEFAULT_FORESTS, TreeConfig
from riverlens.postprocess.analogues import Experience
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.forecaster import Backup, Forecaster
from riverlens.postprocess.hindcast import FoldModel, Hindcast, Trial, hindcast_without, replay
from riverlens.postprocess.intervals import MOST_ROWS, PredictionIntervals
from riverlens.postprocess.predictors import ErrorPredictors
from riverlens.postprocess.rain_response import RainResponse
from riverlens.postprocess.relying import with_reliance
from riverlens.records.timeline import runs
from riverlens.sampling import evenly, sample_by_activity
from riverlens.splits import Fold
from riverlens.study import Study
from riverlens.study.model import ModelSettings
from riverlens.tasks import TaskMap

ByLead = dict[pd.Timedelta, PredictionIntervals]

# Each outage costs a pass over the record. Among more gauges than this, none matters much.
MOST_OUTAGES = 12
# A gauge's loss always shows in the band, even if the folds did as well without it.
LEAST_INFLATION, MOST_INFLATION = 1.15, 10.0
_SAMPLE = 2000
TreeConfigs = dict[pd.Timedelta, TreeConfig]
Banded = TypeVar("Banded", Forecaster, Backup)


def predictors_at(dataset: Dataset, lead: pd.Timedelta) -> ErrorPredictors:
    return ErrorPredictors.of(dataset.feature_set, dataset.clock.steps(lead))


def fit_bands(
    dataset: Dataset, past: Hindcast, scored: np.ndarray, highest: float, *, blind: bool = False
) -> tuple[ByLead, PredictionIntervals]:
    """Those of each lead and of the peak. `blind` is for forecasts made without the target."""
    inputs = dataset.inputs.without_features()

    def fit(lead: pd.Timedelta, forecast: np.ndarray, observed: np.ndarray) -> PredictionIntervals:
        signs, rows = predictors_at(dataset, lead), scored & ~np.isnan(forecast + observed)
        signs = signs.blind(dataset.feature_set) if blind else signs
        column, most = dataset.feature_set.target_column, _SAMPLE if blind else MOST_ROWS
        return PredictionIntervals.fit(
            signs, column, inputs[rows], forecast[rows], observed[rows], highest, most
        )

    bands = {
        lead: fit(lead, past.forecasts[lead], dataset.observed(lead)) for lead in dataset.leads
    }
    horizon = dataset.horizon
    counts = np.any([~np.isnan(dataset.observed(lead)) for lead in dataset.leads], axis=0)
    peaks = np.where(counts, dataset.highest_ahead, np.nan)
    if dataset.clock.steps(horizon) <= 1 or np.isnan(peaks + past.peak)[scored].all():
        return bands, bands[horizon]
    return bands, fit(horizon, past.peak, peaks)


def fit_backup(
    dataset: Dataset, shifts: Sequence[FoldModel], stand_in: Fallback, highest: float
) -> Backup:
    """Its bands are those of a long outage, which errs on the wide side early in one."""
    forecasts = {lead: np.full(len(dataset.inputs), np.nan) for lead in dataset.leads}
    for shift in shifts:
        each = (dataset.rows(shift.validation, lead) for lead in dataset.leads)
        rows = np.unique(np.concatenate(list(each)))
        rows = evenly(rows, 2 * _SAMPLE // len(shifts))
        # A sparse record must still leave some rows with an outcome at every lead.
        rows = np.union1d(rows, [row for trial in shift.trials.values() for row in trial.rows[:1]])
        blind = predict_leads(shift.stand_in.models, dataset.inputs[rows]) if shift.stand_in else {}
        for lead, values in blind.items():
            forecasts[lead][rows] = values
    everywhere = np.ones(len(dataset.inputs), bool)
    bands = fit_bands(dataset, Hindcast(forecasts, {}), everywhere, highest, blind=True)
    return Backup(stand_in, *bands)


def outage_names(dataset: Dataset) -> list[str]:
    """The inputs other than the target whose loss is tried: rivers first, then rain by weight.

    A radar is one input, however many bands it has.
    """
    feature_set = dataset.feature_set
    weights, gauges = dict(feature_set.rain), feature_set.gauges
    names = dict.fromkeys(g.radar or n for n, g in gauges.items() if n != feature_set.target)
    return sorted(names, key=lambda name: -weights.get(name, 2))[:MOST_OUTAGES]


def learn_inflation(
    dataset: Dataset,
    shifts: list[FoldModel],
    past: Hindcast,
    bands: ByLead,
    tasks: TaskMap,
    max_rows: int | None,
) -> dict[pd.Timedelta, np.ndarray]:
    """By lead, how much wider the band must be without each gauge to hold as much as with it."""
    names, gauges = outage_names(dataset), list(dataset.feature_set.gauges)
    shared = dataset, shifts, past, bands, max_rows or _SAMPLE
    found = tasks(_stretches, shared, names, "Trying outages") if names else []
    failing = [dataset.feature_set.failing_with(name) for name in names]
    usual = LEAST_INFLATION if sum(map(len, failing)) == len(gauges) - 1 else 1.01
    table = np.full((len(gauges), len(bands)), usual)
    for together, stretches in zip(failing, found, strict=True):
        # Stretches add up as variances do, so gauges that fail together share theirs.
        excess = np.clip(stretches, LEAST_INFLATION, MOST_INFLATION) ** 2 - 1
        table[[gauges.index(name) for name in together]] = np.sqrt(1 + excess / len(together))
    table[dataset.feature_set.target_column] = 1
    return dict(zip(bands, table.T.copy(), strict=True))


def _stretches(
    shared: tuple[Dataset, list[FoldModel], Hindcast, ByLead, int], name: str
) -> list[float]:
    dataset, shifts, past, bands, sample = shared
    scored = np.any([shift.validation for shift in shifts], axis=0)
    outage_rows = evenly(dataset.rows(scored, dataset.horizon), sample)
    without, inputs = hindcast_without(dataset, shifts, name, outage_rows)
    usual = dataset.inputs.without_features()[outage_rows], past[outage_rows]
    stretches = []
    for lead, band in bands.items():
        observed = dataset.observed(lead)[outage_rows]
        rows = ~np.isnan(without.forecasts[lead] + observed)
        if not rows.any():
            stretches.append(LEAST_INFLATION)
            continue
        dead, alive = (
            band.needed_inflation(known[rows], made.forecasts[lead][rows], observed[rows])
            for known, made in ((inputs, without), usual)
        )
        stretches.append(dead / alive if alive else LEAST_INFLATION)
    return stretches


def fit_responses(
    dataset: Dataset, past: Hindcast, scored: np.ndarray, highest: float
) -> dict[pd.Timedelta, RainResponse]:
    """None for a simulation or without a rain gauge, where there is no scenario to ask about."""
    responses = {}
    for lead in dataset.leads if dataset.feature_set.rain and dataset.study.target.leads else ():
        rows = dataset.rows(scored, lead)
        depths = dataset.rain_ahead(rows, lead).sum(axis=1)
        rows, depths = rows[~np.isnan(depths)], depths[~np.isnan(depths)]
        if not depths.any():
            return {}
        chosen, weights = sample_by_activity(depths, MOST_ROWS, 0)
        rows = rows[chosen]
        responses[lead] = RainResponse.fit(
            predictors_at(dataset, lead),
            dataset.inputs.without_features()[rows],
            past.forecasts[lead][rows],
            dataset.observed(lead)[rows],
            dataset.rain_ahead(rows, lead),
            weights,
            highest,
        )
    return responses


@dataclass(frozen=True)
class Fitted:
    """For each lead: its recipe, a trial for each fold, and the verified model's on the test.

    `shifts` has the same by fold, with the test's last, and `replay` all their forecasts.
    An LSTM has no recipes, and its outage drills take no more than `max_rows`.
    """

    dataset: Dataset
    configs: TreeConfigs
    validation: dict[pd.Timedelta, list[Trial]]
    test: dict[pd.Timedelta, Trial]
    verified: Forecaster
    duty: Forecaster | None
    shifts: list[FoldModel]
    replay: Hindcast
    max_rows: int | None = None


def forest_settings(study: Study) -> ForestSettings:
    with blaming(f"{study.source}: [model]"):
        return ForestSettings(**DEFAULT_FORESTS[study.model.type] | study.model.forest_keywords())


def with_model_resolved(study: Study) -> Study:
    """The study with every forest setting spelt out."""
    settings = asdict(forest_settings(study))
    keys = [key for key in ModelSettings.model_fields if key in settings]
    spelt = {key: "none" if settings[key] is None else settings[key] for key in keys}
    return study.model_copy(update={"model": study.model.model_copy(update=spelt)})


def default_configs(dataset: Dataset) -> TreeConfigs:
    """The study's own settings and all features, at every lead."""
    study, feature_set = dataset.study, dataset.feature_set
    columns = tuple(range(len(feature_set.features)))
    config = TreeConfig(study.model.type, forest_settings(study), feature_set, columns, study.seed)
    return dict.fromkeys(dataset.leads, config)


def fit_models(dataset: Dataset, configs: TreeConfigs, tasks: TaskMap) -> Fitted:
    everything = np.ones(len(dataset.inputs), bool)
    refits = dataset.study.split.refit and not dataset.holdout.train.all()
    folds = [*dataset.folds, dataset.holdout] + [Fold(everything, ~everything)] * refits
    jobs = [(lead, configs[lead], fold) for lead in dataset.leads for fold in folds]
    results = iter(tasks(run_trial, dataset, jobs, "Fitting models"))
    trials = {lead: [next(results) for _ in folds] for lead in dataset.leads}
    stand_ins: Sequence[Fallback | None] = [None] * len(folds)
    if dataset.has_backup:
        spares = [(configs[dataset.horizon], fold) for fold in folds]
        stand_ins = tasks(_fit_stand_in, dataset, spares, "Fitting backups")
    shifts = [
        FoldModel(
            fold.validation,
            {lead: each[number] for lead, each in trials.items()},
            stand_ins[number],
        )
        for number, fold in enumerate(folds)
    ]
    return calibrate(dataset, configs, shifts, tasks)


def calibrate(
    dataset: Dataset,
    configs: TreeConfigs,
    shifts: list[FoldModel],
    tasks: TaskMap,
    max_rows: int | None = None,
) -> Fitted:
    """`shifts` are those of the folds, of the test and, if there is one, of the refitted model."""
    tested, everything = len(dataset.folds), np.ones(len(dataset.inputs), bool)
    refits = len(shifts) > tested + 1
    shifts = with_reliance(dataset, shifts, max_rows)
    past = replay(dataset, shifts)
    verified = _forecaster(dataset, shifts[:tested], past, shifts[tested], dataset.holdout.train)
    stretches = learn_inflation(dataset, shifts[:tested], past, verified.bands, tasks, max_rows)
    duty = _forecaster(dataset, shifts[:-1], past, shifts[-1], everything) if refits else None
    return Fitted(
        dataset=dataset,
        configs=configs,
        validation={lead: [one.trials[lead] for one in shifts[:tested]] for lead in dataset.leads},
        test=shifts[tested].trials,
        verified=_stretched(verified, stretches),
        duty=_stretched(duty, stretches) if duty else None,
        shifts=shifts[: tested + 1],
        replay=past,
        max_rows=max_rows,
    )


def run_trial(dataset: Dataset, job: tuple[pd.Timedelta, TreeConfig, Fold]) -> Trial:
    lead, config, fold = job
    learned, scored = dataset.rows(fold.train, lead), dataset.rows(fold.validation, lead)
    model = config.fit(dataset.inputs, dataset.observed(lead)[learned], learned)
    forecast = model.predict(dataset.inputs[scored]) if len(scored) else np.empty(0)
    return Trial(model, scored, forecast)


def _fit_stand_in(dataset: Dataset, job: tuple[TreeConfig, Fold]) -> Fallback:
    config, fold = job
    observed = {lead: dataset.observed(lead) for lead in dataset.leads}
    observed[ZERO] = dataset.target.to_numpy()
    if np.isnan(observed[ZERO][fold.train]).all():
        observed[ZERO] = dataset.inputs.last_known
    return Fallback.fit(config, dataset.inputs, observed, fold.train, dataset.clock)


def _forecaster(
    dataset: Dataset,
    earlier: list[FoldModel],
    past: Hindcast,
    own: FoldModel,
    train_mask: np.ndarray,
) -> Forecaster:
    """One shift's models, with bands from the errors of the earlier ones."""
    target, highest = dataset.target, float(dataset.target[train_mask].max())
    earlier = [shift for shift in earlier if shift.validation.any()]
    scored = np.any([shift.validation for shift in earlier], axis=0) & dataset.can_issue
    bands, peak_bands = fit_bands(dataset, past, scored, highest)
    signs = predictors_at(dataset, dataset.horizon)
    return Forecaster(
        models={lead: trial.model for lead, trial in own.trials.items()},
        bands=bands,
        highest=highest,
        learned=tuple(
            (target.index[a], target.index[b - 1]) for a, b in zip(*runs(train_mask), strict=True)
        ),
        floods_only=dataset.event_rule if dataset.study.events.train == "events" else None,
        flood_level=dataset.event_rule.threshold,
        peak_bands=peak_bands,
        backup=fit_backup(dataset, earlier, own.stand_in, highest) if own.stand_in else None,
        experience=Experience.gather(
            signs, dataset.inputs, target, dataset.highest_ahead, dataset.events, train_mask
        ),
        responses=fit_responses(dataset, past, scored, highest),
    )


def _stretched(forecaster: Forecaster, stretches: dict[pd.Timedelta, np.ndarray]) -> Forecaster:
    def each(part: Banded) -> Banded:
        bands = {lead: replace(b, stretches=stretches[lead]) for lead, b in part.bands.items()}
        peak_bands = replace(part.peak_bands, stretches=stretches[max(stretches)])
        return replace(part, bands=bands, peak_bands=peak_bands)

    return replace(each(forecaster), backup=each(forecaster.backup) if forecaster.backup else None)
