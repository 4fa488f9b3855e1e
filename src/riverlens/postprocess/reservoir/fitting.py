"""Fit a reservoir: its inflow as any river, and then the errors of its water balance."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset, with_gauged_target
from riverlens.features.lake_learning import gauged_study
from riverlens.models.base import Fit, FoldModel, Model
from riverlens.models.kinds import kind_of
from riverlens.numerics.sampling import evenly
from riverlens.postprocess.analogues import TrainingSummary
from riverlens.postprocess.calibration import Calibrated, calibrate, hindsight_of
from riverlens.postprocess.error_paths import ErrorPaths, ErrorSample
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.generator import TraceGenerator
from riverlens.postprocess.hindcast import FoldModels
from riverlens.postprocess.hindsight import ERROR_ROWS
from riverlens.postprocess.reservoir.model import Lake, inflow_features, inflow_inputs
from riverlens.postprocess.reservoir.prospect import LakeProspect
from riverlens.postprocess.routing.channel import Station

# Bounds each simulated outage, and spares the diagnostics that are made for rivers.
_OUTAGE_ROWS = 1500


def fit_reservoir(
    dataset: Dataset, tasks: TaskMap, checkpoints: Path | None, above: Collection[str] = ()
) -> tuple[Fit, Calibrated]:
    """`above` are the series of the sites upstream, which are routed into the inflow."""
    reservoir, clock = dataset.feature_set.lakes.own, dataset.clock
    assert reservoir
    river = with_gauged_target(
        dataset,
        gauged_study(dataset.study, dataset.feature_set.lakes, clock),
        inflow_features(dataset.feature_set),
        inflow_inputs(reservoir, dataset.inputs),
    )
    # The model's own fit knows nothing of the sites above, as for any site.
    unheard = replace(river, inputs=river.inputs.with_upstream_forecasts({}))
    fit = kind_of(river.study).fit(unheard, tasks, checkpoints)
    inflow = calibrate(replace(fit, dataset=river), tasks, above)
    gauges = dataset.feature_set.gauges
    release = Station(reservoir.release, gauges[reservoir.release].scale, 0)
    delay = clock.steps_to_cover(gauges[reservoir.level].latency)

    def lake(model: Model, errors: ErrorPaths) -> Lake:
        parts = river.leads, clock.step, delay, river.has_backup
        return Lake(model, reservoir, release, *parts, errors)

    def forecaster(own: Forecaster, learns: np.ndarray) -> Forecaster:
        errors = _balance_errors(
            dataset, lake(own.model, own.generator.errors), own.generator, learns
        )
        steps, target = clock.steps(dataset.horizon), dataset.target
        return replace(
            own,
            model=lake(own.model, errors),
            leads=dataset.leads,
            fallback=None,
            highest=float(target[learns].max()),
            flood_level=dataset.event_rule.threshold,
            training=TrainingSummary.gather(
                dataset.feature_set, steps, dataset.inputs, target, dataset.events, learns
            ),
        )

    verified = forecaster(inflow.verified, dataset.holdout.train)
    refitted = inflow.refitted and forecaster(inflow.refitted, np.ones(len(dataset.inputs), bool))
    assert isinstance(verified.model, Lake)
    folds = [FoldModel(rows, lake(one, verified.model.errors)) for rows, one in inflow.models.folds]
    models = FoldModels(folds, None)
    hindsight = hindsight_of(dataset, models)
    calibrated = Calibrated(dataset, models, hindsight, verified, refitted, fit.max_rows)
    tables = {name: table for name, table in fit.tables.items() if name == "parameters"}
    return Fit(dataset, [one.model for one in folds], tables, _OUTAGE_ROWS), calibrated


def _balance_errors(
    dataset: Dataset, lake: Lake, generator: TraceGenerator, learns: np.ndarray
) -> ErrorPaths:
    """What is left once the inflow is known: gauging errors, losses and unplanned releases."""
    rows = evenly(np.flatnonzero((learns & dataset.can_issue)[: -lake.steps]), ERROR_ROWS)
    ahead, values = rows + np.arange(1, lake.steps + 1)[:, None], dataset.records.values
    inflow, levels = (
        values[n].to_numpy()[ahead] for n in (lake.reservoir.inflow, lake.reservoir.level)
    )
    prospect = LakeProspect(generator, dataset.feature_set, lake, dataset.inputs[rows])
    errors = prospect.missing_water(inflow, levels)
    # The runoff's own errors are in the inflow's traces already.
    predictors = np.dstack([prospect.predictors, np.zeros(errors.shape)])
    sample = ErrorSample(predictors, np.nan_to_num(errors), 1.0 * ~np.isnan(errors))
    return ErrorPaths.fit(sample, len(dataset.feature_set.gauges))
