"""Fit a reservoir: its inflow as any river, and then the errors of its water balance."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.tables import Tables
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset, with_gauged_target
from riverlens.features.lake_learning import gauged_study
from riverlens.models.base import IMPORTANCE_COLUMNS, ByLead, Fit, FoldModel
from riverlens.models.kinds import kind_of
from riverlens.numerics.regressions import TINY
from riverlens.numerics.sampling import evenly
from riverlens.postprocess.analogues import TrainingSummary
from riverlens.postprocess.calibration import Calibrated, calibrate, hindsight_of
from riverlens.postprocess.error_paths import ErrorPaths, ErrorSample
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.generator import TraceGenerator
from riverlens.postprocess.hindcast import FoldModels
from riverlens.postprocess.hindsight import ERROR_ROWS
from riverlens.postprocess.reservoir.model import Lake, inflow_features, inflow_inputs
from riverlens.postprocess.reservoir.trace_builder import LakeTraceBuilder

# Bounds each simulated outage, and spares the diagnostics that are made for rivers.
_OUTAGE_ROWS = 1500
# The share of the inflow that the record's water balance may miss, which is a good gauge's error.
CLOSURE = 0.05


@dataclass(frozen=True, kw_only=True)
class LakeFit(Fit):
    """A lake's fit, with that of its `inflow`."""

    inflow: Fit

    def explain(self, forecasts: ByLead, tasks: TaskMap) -> Tables:
        """Each series' share of the change of level, through the water that it stands for."""
        dataset, lake = self.dataset, self.verified
        rows, weights = dataset.explained_sample(dataset.horizon)
        shares = lake.terms(dataset.feature_set).series_shares()
        found = lake.attribute(dataset.feature_set, dataset.inputs[rows], dataset.leads)
        table = []
        for lead, attribution in found.items():
            sizes = weights @ (attribution.contributions @ shares).abs()
            for name, size in zip(shares, sizes / (sizes.sum() + TINY), strict=True):
                table.append((dataset.explained[0], lead / HOUR, "shap", name, name, size))
        return {"importance": pd.DataFrame(table, columns=IMPORTANCE_COLUMNS)}

    def balance_closes(self) -> np.ndarray:
        """Whether the recorded flows explain the storage, in each fold and in the test period.

        An inflow that follows from the balance cannot fail that, and has no cases.
        """
        dataset, reservoir = self.dataset, self.dataset.feature_set.lakes.own
        if not (reservoir and reservoir.is_gauged):
            return np.zeros(0, bool)
        values = dataset.records.values
        arriving = reservoir.step_means(reservoir.arriving(values[reservoir.inflow].to_numpy()))
        balance = reservoir.balance(values, dataset.clock.step.total_seconds())[1:]
        flows = pd.DataFrame({"arriving": arriving, "balance": balance})
        sums = pd.DataFrame(flows[rows[1:]].dropna().sum() for rows, _ in self.out_of_fold)
        sums = sums[sums.arriving > 0]
        return np.isclose(sums.balance, sums.arriving, rtol=CLOSURE)


def fit_reservoir(
    dataset: Dataset, tasks: TaskMap, checkpoints: Path | None, above: Collection[str] = ()
) -> tuple[Fit, Calibrated]:
    """Fit and calibrate a lake. The series `above` are sites, which are routed into its inflow."""
    feature_set, clock = dataset.feature_set, dataset.clock
    reservoir = feature_set.lakes.own
    assert reservoir
    river = with_gauged_target(
        dataset,
        gauged_study(dataset.study, feature_set.lakes, clock),
        inflow_features(feature_set),
        inflow_inputs(reservoir, dataset.inputs),
    )
    # The model's own fit knows nothing of the sites above, as for any site.
    unheard = replace(river, inputs=river.inputs.with_upstream_forecasts({}))
    fit = kind_of(river.study).fit(unheard, tasks, checkpoints)
    inflow = calibrate(replace(fit, dataset=river), tasks, above)
    lake = Lake(
        inflow=inflow.verified.model,
        reservoir=reservoir,
        leads=river.leads,
        step=clock.step,
        delay=clock.steps_to_cover(feature_set.target_gauge.latency),
        has_backup=river.has_backup,
        errors=inflow.verified.generator.errors,
    )

    def of_lake(forecaster: Forecaster, learns: np.ndarray) -> Forecaster:
        model = replace(lake, inflow=forecaster.model)
        errors = _balance_errors(dataset, model, forecaster.generator, learns)
        steps = clock.steps(dataset.horizon)
        return replace(
            forecaster,
            model=replace(model, errors=errors),
            leads=dataset.leads,
            fallback=None,
            highest=float(dataset.target[learns].max()),
            flood_level=dataset.event_rule.threshold,
            training=TrainingSummary.gather(
                feature_set, steps, dataset.inputs, dataset.target, dataset.events, learns
            ),
        )

    verified = of_lake(inflow.verified, dataset.holdout.train)
    refitted = inflow.refitted and of_lake(inflow.refitted, np.ones(len(dataset.inputs), bool))
    assert isinstance(verified.model, Lake)
    folds = [
        FoldModel(rows, replace(verified.model, inflow=model))
        for rows, model in inflow.models.folds
    ]
    models = FoldModels(folds, None)
    hindsight = hindsight_of(dataset, models)
    calibrated = Calibrated(dataset, models, hindsight, verified, refitted, fit.max_rows)
    tables = {name: table for name, table in fit.tables.items() if name == "parameters"}
    lakes = [fold.model for fold in folds]
    return LakeFit(dataset, lakes, tables, _OUTAGE_ROWS, inflow=fit), calibrated


def _balance_errors(
    dataset: Dataset, lake: Lake, generator: TraceGenerator, learns: np.ndarray
) -> ErrorPaths:
    """What is left once the inflow is known: gauging errors, losses and unplanned releases."""
    rows = evenly(np.flatnonzero((learns & dataset.can_issue)[: -lake.steps]), ERROR_ROWS)
    ahead = rows + np.arange(1, lake.steps + 1)[:, None]
    inflow = dataset.records.values[lake.reservoir.inflow].to_numpy()[ahead]
    builder = LakeTraceBuilder(generator, dataset.feature_set, lake, dataset.inputs[rows])
    errors = builder.missing_water(inflow, dataset.target.to_numpy()[ahead])
    # The runoff's own errors are in the inflow's traces already.
    predictors = np.dstack([builder.predictors, np.zeros(errors.shape)])
    sample = ErrorSample(predictors, np.nan_to_num(errors), 1.0 * ~np.isnan(errors))
    return ErrorPaths.fit(sample, len(dataset.feature_set.gauges))
