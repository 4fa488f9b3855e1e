"""Traces for a run of formats 1 to 3, which has none. They are learned from its own tables.

Its traces draw no rain, so its values stay those of its model.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, Clock
from riverlens.features import FeatureSet
from riverlens.features.water import water_features
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.generator import TraceGenerator
from riverlens.postprocess.hindcast import ModelForecasts
from riverlens.postprocess.hindsight import Hindsight
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS

Tables = Mapping[str, pd.DataFrame]


def with_water(feature_set: FeatureSet, clock: Clock) -> FeatureSet:
    """The features with those of the response to rain, and without those of the earlier bands."""
    kept = (f for f in feature_set.volatility if f.take not in ("roughness", "motion"))
    feature_set = replace(feature_set, volatility=tuple(kept))
    is_river = feature_set.target_gauge.kind in RIVER_KINDS
    if feature_set.simulates or not (is_river and feature_set.rain):
        return feature_set
    # The tables hold no temperature, so the response knows nothing of snow.
    water = water_features(feature_set.target, feature_set.rain, clock.step, ())
    return replace(feature_set, water=water)


def with_traces(
    forecaster: Forecaster, study: Study, feature_set: FeatureSet, clock: Clock, tables: Tables
) -> Forecaster:
    if "hydrograph" not in tables:
        return replace(forecaster, generator=_of_ungauged(feature_set, clock, tables["simulation"]))
    hindsight, times = _hindsight(forecaster, feature_set, clock, tables)
    learns = np.zeros(len(times), bool)
    for first, last in forecaster.learned:
        learns[times.slice_indexer(first, last)] = True
    hindcast = tables["hindcast"]
    validated = hindcast.issue_time[hindcast.part == "validation"].unique()
    scored = learns | clock.label(times).isin(validated)
    area = study.series[feature_set.target].area
    generator = hindsight.generator(learns, scored, area, draws_rain=False)
    errors = generator.errors
    if "outages" in tables:
        errors = _with_outages(errors, feature_set, tables)
    generator = replace(generator, errors=errors, forecasts=forecaster.generator.forecasts)
    return replace(forecaster, generator=generator)


def _hindsight(
    forecaster: Forecaster, feature_set: FeatureSet, clock: Clock, tables: Tables
) -> tuple[Hindsight, pd.DatetimeIndex]:
    """The record as the tables have it, with the catchment's rain at every rain gauge."""
    record = tables["hydrograph"].set_index("time")
    hindcast = tables["hindcast"]
    times = pd.date_range(clock.unlabel(record.index[0]), periods=len(record), freq=clock.step)
    known = {name: record.rain.to_numpy() for name, _ in feature_set.rain}
    known[feature_set.target] = record.observed.to_numpy()
    readings = pd.DataFrame(known, times).reindex(columns=list(feature_set.gauges))
    plain = replace(feature_set, features=(), sequence=(), limits={})
    values = {}
    for lead in forecaster.leads:
        rows = hindcast[np.isclose(hindcast.lead_hours, lead / HOUR)].set_index("issue_time")
        values[lead] = rows.forecast.reindex(record.index).to_numpy()
    made = ModelForecasts(np.arange(len(times)), plain.inputs(readings, clock), values)
    knew_rain = forecaster.generator.forecasts is not None
    return Hindsight(plain, clock, made, known[feature_set.target], None, knew_rain), times


def _with_outages(errors: ErrorPaths, feature_set: FeatureSet, tables: Tables) -> ErrorPaths:
    """Errors grow without a gauge as the run's table of outages says."""
    gauges = list(feature_set.gauges)
    usual = errors.coefficients[0]
    scale = feature_set.target_gauge.scale
    for name, rows in tables["outages"].groupby("series"):
        rmse, usual_rmse = rows[["rmse", "usual_rmse"]].mean()
        if name == feature_set.target:
            observed = tables["hydrograph"].observed - scale.floor
            share = np.fmin(rmse / np.sqrt((observed**2).mean()), 1)
            without = errors.in_proportion(share / 2 if scale.root else share)
        else:
            without = usual * (np.fmax(rmse / usual_rmse, 1) if usual_rmse else 1)
        errors = errors.with_outage([*map(gauges.index, feature_set.failing_with(name))], without)
    return errors


def _of_ungauged(feature_set: FeatureSet, clock: Clock, simulation: pd.DataFrame) -> TraceGenerator:
    """The generator of an ungauged river, whose errors come from the bands that it was lent."""
    scale = feature_set.target_gauge.scale
    simulated, low, high = (
        scale.forward(simulation[c].to_numpy()) for c in ("forecast", "q05", "q95")
    )
    # Laplace errors, over their 95 % quantile.
    errors = np.random.default_rng(0).laplace(size=len(simulated)) / np.log(10)
    observed = simulated + errors * np.where(errors > 0, high - simulated, simulated - low)
    paths = ErrorPaths.of_simulation(simulated, observed, len(feature_set.gauges))
    return TraceGenerator(clock.step, errors=paths)
