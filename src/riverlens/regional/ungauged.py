"""A run for a catchment whose flow the model never saw, and that has none to validate it on.

Its own simulation stands in for the record wherever a size is needed. Its bands come from the
errors in other catchments, each relative to that catchment's mean simulated flow.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import ZERO
from riverlens.common.tables import Tables
from riverlens.common.words import list_words
from riverlens.dataset import FLOOD_QUANTILE
from riverlens.features import FeatureSet, Inputs, Scale, learn_features
from riverlens.models.base import Model, RegionalFit
from riverlens.models.kinds import kind_of
from riverlens.postprocess.analogues import TrainingSummary
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.generator import TraceGenerator
from riverlens.postprocess.hindcast import BAND
from riverlens.postprocess.trace_builder import TraceBuilder
from riverlens.quality import screen
from riverlens.regional.catchments import Catchment
from riverlens.regional.enrolment import LEAST_READINGS
from riverlens.splits import within
from riverlens.verification import POOLED, score_table
from riverlens.workflow.describing import coverage_tables
from riverlens.workflow.result import Run

log = logging.getLogger(__name__)

_NO_FLOODS = pd.DataFrame(columns=["start", "peak_time", "end"])


@dataclass(frozen=True)
class Donors:
    """What gauged catchments lend: their features, and their relative values in validation."""

    feature_set: FeatureSet
    simulated: np.ndarray
    observed: np.ndarray
    were_held_out: bool

    @classmethod
    def of(cls, runs: Iterable[Run], *, were_held_out: bool) -> Self:
        pairs = []
        for run in runs:
            rows = run.hindcast.loc[run.hindcast.part == "validation", ["forecast", "observed"]]
            pairs.append(rows.to_numpy() / (rows.forecast.mean() or 1))
        simulated, observed = np.concatenate(pairs).T
        return cls(run.feature_set, simulated, observed, were_held_out)

    def generator(self, feature_set: FeatureSet, step: pd.Timedelta) -> TraceGenerator:
        """Its errors follow the simulated flow alone: the donors' weather is not this one's."""
        relative = Scale(root=feature_set.target_gauge.scale.root)
        pairs = relative.forward(self.simulated), relative.forward(self.observed)
        errors = ErrorPaths.of_simulation(*pairs, len(feature_set.gauges))
        return TraceGenerator(step, errors=errors)


def simulate_ungauged(catchment: Catchment, trained: RegionalFit, donors: Donors) -> Run:
    study, records, clock = catchment.study, catchment.records, catchment.records.clock
    _warn(catchment.id, trained, donors)
    models = trained.models(catchment.id)
    # The donors' limits are those of another climate.
    unscreened = screen(records.values, {}, study.target.series, clock)
    weather = donors.feature_set.inputs(unscreened, clock)
    simulated = np.where(
        donors.feature_set.can_issue(weather), models[0].predict(weather, [ZERO])[ZERO], np.nan
    )
    as_if = replace(records, values=records.values.assign(**{study.target.series: simulated}))
    everything = np.ones(len(simulated), bool)
    feature_set = learn_features(study, as_if, everything, kind_of(study).inputs)
    # A simulation's habits are no ground for doubting real readings.
    limits = {
        name: gauge for name, gauge in feature_set.limits.items() if name != study.target.series
    }
    feature_set = replace(feature_set, limits=limits)
    inputs = feature_set.inputs(records.values, clock)
    generator = donors.generator(feature_set, clock.step)
    unknown = records.values[study.target.series] * np.nan

    def forecaster(model: Model) -> Forecaster:
        return Forecaster(
            model=model,
            leads=(ZERO,),
            generator=generator,
            fallback=None,
            highest=feature_set.target_gauge.highest,
            learned=(),
            floods_only=None,
            flood_level=float(np.nanquantile(simulated, FLOOD_QUANTILE)),
            training=TrainingSummary.gather(
                feature_set, 0, inputs, unknown, _NO_FLOODS, everything
            ),
        )

    builder = TraceBuilder(generator, feature_set, None, inputs, {ZERO: simulated})
    bands = builder.traces().quantiles(BAND)[:, 0]
    return Run(
        study=study.model_copy(update={"step": clock.step}),
        clock=clock,
        feature_set=feature_set,
        record_end=records.values.index[-1],
        forecasters=dict(zip(("verified", "refitted"), map(forecaster, models), strict=False)),
        tables=_tables(catchment, simulated, inputs, bands, donors) | trained.tables,
        given=catchment.given,
    )


def _warn(catchment: str, trained: RegionalFit, donors: Donors) -> None:
    narrow = "Its bands are too narrow, since no catchment was held out: set [catchments] hold_out."
    log.warning(
        "It has no flow in the training period, so it is simulated as ungauged.%s",
        "" if donors.were_held_out else f" {narrow}",
    )
    if beyond := trained.beyond_training(catchment):
        log.warning("No catchment in training reaches its %s.", list_words(beyond))


def _tables(
    catchment: Catchment,
    simulated: np.ndarray,
    inputs: Inputs,
    bands: np.ndarray,
    donors: Donors,
) -> Tables:
    study, records, clock = catchment.study, catchment.records, catchment.records.clock
    rows = np.flatnonzero(~np.isnan(simulated))
    observed = records.values[study.target.series].iloc[rows]
    low, middle, high = bands[rows].T
    times = clock.label(observed.index)
    values = {"observed": observed.to_numpy(), "forecast": simulated[rows]}
    hindcast = pd.DataFrame(
        {"issue_time": times, "lead_hours": 0.0, "valid_time": times, "part": "test"}
        | values
        | {"persistence": inputs.last_known[rows], "q05": low, "q95": high, "q50": middle}
        | {"on_backup": False, "fold": POOLED}
    )
    source = "held out" if donors.were_held_out else "fitted"
    hindcast = hindcast[within(study.split.test, clock.days(observed.index))].reset_index(drop=True)
    simulation = pd.DataFrame(
        {"time": times, **values, "q05": low, "q95": high, "bands_from": source}
    )
    tables = {"simulation": simulation, "hindcast": hindcast} | coverage_tables(records)
    # A young gauge may have no reading before the test period, and enough in it.
    scored = hindcast.dropna(subset="observed")
    return {"scores": score_table(scored), **tables} if len(scored) >= LEAST_READINGS else tables
