"""Make forecasters of fitted models, by learning their traces from out-of-fold forecasts."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from riverlens.clock import DAY, HOUR
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.features import Gauge
from riverlens.models.base import Fit, Model
from riverlens.models.kinds import kind_of
from riverlens.numerics.sampling import evenly
from riverlens.postprocess.analogues import TrainingSummary
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.generator import TraceGenerator
from riverlens.postprocess.hindcast import (
    FoldModels,
    Hindcast,
    forecasts_without,
    make_hindcast,
    model_forecasts,
)
from riverlens.postprocess.hindsight import Hindsight
from riverlens.postprocess.outside.fitting import with_outside_forecasts
from riverlens.postprocess.outside.model import blend_of, unblended
from riverlens.postprocess.rain.forecast_error import ForecastError
from riverlens.postprocess.rain.forecasts import RainForecasts, Source
from riverlens.postprocess.routing.fitting import with_routing
from riverlens.postprocess.routing.model import channel_of
from riverlens.records.timeline import runs

# Each outage costs a pass over the record. Among more gauges than this, none matters much.
MOST_OUTAGES = 12
_OUTAGE_ROWS, _ARCHIVE_ROWS = 1000, 2000


@dataclass(frozen=True)
class Calibrated:
    """A fit with its traces and backup. `models` are those of the folds and, last, of the test.

    `hindsight` has the models' own forecasts, and the `hindcast` what was read from their traces.
    """

    dataset: Dataset
    models: FoldModels
    hindsight: Hindsight
    verified: Forecaster
    refitted: Forecaster | None
    max_rows: int | None
    passes_down: bool = False

    @cached_property
    def hindcast(self) -> Hindcast:
        parts = self.dataset, self.verified, self.models, self.hindsight.made
        return make_hindcast(*parts, passes_down=self.passes_down)


def calibrate(
    fit: Fit,
    tasks: TaskMap,
    above: Collection[str] = (),
    *,
    for_duty: bool = True,
    passes_down: bool = False,
) -> Calibrated:
    """Learn the verified model's traces from the folds, and a refitted one's from the test too.

    `above` are the series of the sites upstream. Unless it is `for_duty`, only what shows in the
    hindcast is learned.
    """
    fit = with_outside_forecasts(with_routing(fit, above))
    dataset, folds = fit.dataset, fit.out_of_fold
    fallback = Fallback.fit(dataset, folds[:-1], fit.max_rows) if dataset.has_backup else None
    models = FoldModels(folds, fallback)
    hindsight = hindsight_of(dataset, models)
    verified = make_forecaster(dataset, hindsight, models[:-1], fit.verified, dataset.holdout.train)
    names = outage_names(dataset)
    if not for_duty:
        is_lost = dataset.inputs.lost[models.rows].any(axis=0)
        names = [name for name in names if is_lost[_columns(dataset, name)].any()]
    shared = dataset, hindsight, models[:-1], verified.generator, fit.max_rows or _OUTAGE_ROWS
    found = tasks(_outage_errors, shared, names, "Trying outages") if names else []
    outages = [
        (_columns(dataset, name), coefficients)
        for name, coefficients in zip(names, found, strict=True)
    ]
    verified, refitted = _with_outages(verified, outages), None
    if for_duty and len(fit.models) > len(folds):
        everything = np.ones(len(dataset.inputs), bool)
        refitted = make_forecaster(dataset, hindsight, models, fit.models[-1], everything)
        refitted = _with_outages(refitted, outages)
    return Calibrated(dataset, models, hindsight, verified, refitted, fit.max_rows, passes_down)


def hindsight_of(dataset: Dataset, models: FoldModels) -> Hindsight:
    blend = blend_of(models.folds[-1].model)
    plain = [fold._replace(model=unblended(fold.model)) for fold in models.folds]
    return Hindsight(
        feature_set=dataset.feature_set,
        clock=dataset.clock,
        made=model_forecasts(dataset, models),
        observed=np.where(dataset.eligible, dataset.target, np.nan),
        channel=channel_of(models.folds[-1].model),
        blend=blend,
        own=hindsight_of(dataset, replace(models, folds=plain)) if blend else None,
        fixed=dataset.study.model.parameters or {},
        start=dataset.start,
    )


def make_forecaster(
    dataset: Dataset, hindsight: Hindsight, earlier: FoldModels, model: Model, learns: np.ndarray
) -> Forecaster:
    """A model that `learns` from some rows, with traces from the errors of the `earlier` ones."""
    study, target = dataset.study, dataset.target
    area, draws_rain = study.series[study.target.series].area, kind_of(study).draws_rain
    generator = hindsight.generator(learns, earlier.rows, area, draws_rain=draws_rain)
    spans = zip(*runs(learns), strict=True)
    return Forecaster(
        model=model,
        leads=dataset.leads,
        generator=replace(generator, forecasts=_rain_forecasts(dataset, learns)),
        fallback=earlier.fallback,
        highest=float(target[learns].max()),
        learned=tuple((target.index[start], target.index[end - 1]) for start, end in spans),
        floods_only=dataset.event_rule if study.events.train == "events" else None,
        flood_level=dataset.event_rule.threshold,
        training=TrainingSummary.gather(
            dataset.feature_set,
            dataset.clock.steps(dataset.horizon),
            dataset.inputs,
            target,
            dataset.events,
            learns,
        ),
    )


def outage_names(dataset: Dataset) -> list[str]:
    """The inputs whose loss is tried: the target, the other rivers, and then rain by weight.

    A radar is one input, however many bands it has.
    """
    feature_set = dataset.feature_set
    weights, gauges = dict(feature_set.rain), feature_set.gauges
    names = dict.fromkeys(g.radar or n for n, g in gauges.items() if n != feature_set.target)
    others = sorted(names, key=lambda name: -weights.get(name, 2))[:MOST_OUTAGES]
    return others if feature_set.simulates else [feature_set.target, *others]


def _columns(dataset: Dataset, name: str) -> list[int]:
    """The places among the gauges of those that fail with a series."""
    gauges = list(dataset.feature_set.gauges)
    return [gauges.index(part) for part in dataset.feature_set.failing_with(name)]


def _outage_errors(
    shared: tuple[Dataset, Hindsight, FoldModels, TraceGenerator, int], name: str
) -> np.ndarray | None:
    """The errors' coefficients without a gauge, or None if its loss changes only the rain."""
    dataset, hindsight, models, generator, size = shared
    gauge = dataset.feature_set.gauges.get(name)
    if gauge and gauge.is_forcing and not gauge.is_outside:
        return None
    rows, stands_for = hindsight.eventful(models.rows, size)
    without = forecasts_without(dataset, models, name, rows)
    # Without a witness, quality control may reject the target and leave a row to the backup.
    is_blind = np.isnan(without.inputs.last_known) & (not dataset.feature_set.simulates)
    usable = without.is_made & (is_blind == (name == dataset.feature_set.target))
    if not usable.any():
        return generator.errors.coefficients[0]
    sample = hindsight.errors(generator, without.take(usable), stands_for[usable])
    return generator.errors.refitted(sample)


def _with_outages(
    forecaster: Forecaster, outages: list[tuple[list[int], np.ndarray | None]]
) -> Forecaster:
    errors: ErrorPaths = forecaster.generator.errors
    for gauges, coefficients in outages:
        errors = errors if coefficients is None else errors.with_outage(gauges, coefficients)
    return replace(forecaster, generator=replace(forecaster.generator, errors=errors))


def _rain_forecasts(dataset: Dataset, learns: np.ndarray) -> RainForecasts | None:
    """The study's rain forecasts, with the errors of their issues in the rows that it `learns`."""
    gauges = [gauge for gauge in dataset.feature_set.gauges.values() if gauge.is_forcing]
    thermometer = next((gauge for gauge in gauges if gauge.forecasts == "temperature"), None)
    forecasts = RainForecasts((), thermometer, dataset.clock.step)
    rains = [gauge for gauge in gauges if gauge.forecasts == "rain"]
    sources = tuple(
        Source(gauge, _forecast_error(dataset, forecasts, gauge, learns)) for gauge in rains
    )
    return replace(forecasts, sources=sources) if sources else None


def _forecast_error(
    dataset: Dataset, forecasts: RainForecasts, gauge: Gauge, learns: np.ndarray
) -> ForecastError:
    clock = dataset.clock
    steps = min(clock.steps(dataset.horizon), clock.steps_to_cover(DAY))
    has_issue = dataset.records.values[gauge.name].notna().to_numpy()
    every = np.flatnonzero((learns & has_issue)[:-steps])
    rows = evenly(every, _ARCHIVE_ROWS)
    if not len(rows):
        return ForecastError()
    members = forecasts.members(gauge, dataset.inputs.without_features()[rows], steps)
    members = members._replace(values=np.where(members.is_own, members.values, np.nan))
    fell = dataset.rain_ahead(rows, steps * clock.step)
    return ForecastError.learn(members, fell, clock.step / HOUR, len(every) / len(rows))
