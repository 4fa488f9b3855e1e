"""Read a study's reservoirs, hold their tables against the record, and choose their features."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import DAY, Clock
from riverlens.errors import InputError, blaming
from riverlens.features.feature_set import FeatureSet
from riverlens.features.gauge import learn_gauge
from riverlens.features.lakes import Dam, Lakes, Reservoir
from riverlens.features.learning import InputChooser, learn_features
from riverlens.numerics.regressions import TINY
from riverlens.quality import Screening, screen_records
from riverlens.records import Records
from riverlens.records.level_pool import LevelPool
from riverlens.records.pool_reading import read_pool
from riverlens.records.units import convert
from riverlens.study import SeriesSettings, Study
from riverlens.study.reservoir import ReservoirSettings

# A mistaken unit of volume is wrong by a thousand or more, and a poor inflow gauge by far less.
_WRONG_UNIT = 30
# The water balance is averaged until its noise is at most this share of its mean.
_NOISE = 0.25
# Beside the study's leads, the inflow is forecast at these shares of the longest.
_BETWEEN = (1 / 8, 1 / 4, 1 / 2, 3 / 4)
_ENOUGH_LEADS = 6
# A release above this quantile of training is one for a flood.
_FLOOD_QUANTILE = 0.95
# The water balance carries a dead level gauge on for so long, which a forecast's history covers.
_LONGEST_CARRY = 5 * DAY
# In seconds of the mean flow. A table that holds less is in the wrong unit.
_LEAST_STORAGE = 600


def learn_lakes(study: Study, records: Records, train: np.ndarray) -> Lakes:
    """The target's reservoir and the dams above it, from their tables and the training rows."""
    dams = tuple(
        Dam(level, settings.release, _pool(settings, records, level).spillway)
        for level, settings in study.target.dams.items()
    )
    settings = study.target.reservoir
    return Lakes(_reservoir(study, settings, records, train) if settings else None, dams)


def screen_and_learn(
    study: Study, records: Records, train: np.ndarray, choose: InputChooser
) -> tuple[Records, Screening, FeatureSet]:
    """The records with the flows of any lakes, their quality control, and the features.

    A reservoir has the features of its inflow, and its level and release as two last gauges.
    """
    lakes = learn_lakes(study, records, train)
    lake, records = lakes.own, lakes.completed(records)
    # Gates and spillways move as no river does, and a water balance is screened by its level.
    gated = [*lakes.releases, *(dam.spill for dam in lakes.spilling)]
    unscreened = [*gated, lake.inflow] if lake and not lake.is_gauged else gated
    screened = _as_probes(_with_made_series(study, lakes), unscreened)
    screening = screen_records(screened, records, train)
    river = gauged_study(study, lakes, records.clock)
    # A rating is the target's, and so not that of its inflow.
    rated = replace(records, rating=None) if lake else records
    feature_set = learn_features(river, rated, train, choose, screening)
    gauges = dict(feature_set.gauges)
    if lake:
        training = screening.head(np.flatnonzero(train).max() + 1).values
        training = training[train[: len(training)]]
        for name in (lake.level, lake.release):
            gauges[name] = learn_gauge(name, study, records, training[name])
        if study.series[lake.level].max_age is None:
            level = gauges[lake.level]
            gauges[lake.level] = replace(level, max_age=max(_LONGEST_CARRY, level.max_age))
    # No river gauge tells of what a dam lets go.
    gauges |= {n: replace(gauges[n], donors=(), is_release=n in lakes.releases) for n in gated}
    feature_set = replace(feature_set, gauges=gauges, target=study.target.series, lakes=lakes)
    return records, screening, feature_set


def gauged_study(study: Study, lakes: Lakes, clock: Clock) -> Study:
    """The study of the river that is modelled: the target itself, or a reservoir's inflow."""
    study = _with_made_series(study, lakes)
    if (lake := lakes.own) is None:
        return study
    leads = set(study.target.leads)
    if len(leads) < _ENOUGH_LEADS:
        leads |= {clock.steps_to_cover(share * max(leads)) * clock.step for share in _BETWEEN}
    target = type(study.target)(series=lake.inflow, leads=tuple(sorted(leads)))
    study = _as_probes(study, [lake.level, lake.release])
    kinds = {n: s.kind for n, s in study.every_series.items() if s.role == "input"}
    features = study.features.among(kinds, tuple(f"{name}_" for name in study.radar))
    changes = {"target": target, "features": features, "events": type(study.events)()}
    return study.model_copy(update=changes)


def _as_probes(study: Study, names: list[str]) -> Study:
    """With some series read, but neither screened nor used as inputs."""
    changed = {name: study.series[name].model_copy(update={"role": "probe"}) for name in names}
    return study.model_copy(update={"series": study.series | changed})


def _with_made_series(study: Study, lakes: Lakes) -> Study:
    """With settings for the series of `Lakes.completed`, which stand for the levels above."""

    def made(what: str, *sources: str) -> SeriesSettings:
        place = study.series[sources[0]].label or "the lake"
        latency = max(study.series[name].latency for name in sources)
        return SeriesSettings(kind="flow", unit="m3/s", label=f"{what} of {place}", latency=latency)

    series = {dam.spill: made("the spillway", dam.level) for dam in lakes.spilling}
    if (lake := lakes.own) and not lake.is_gauged:
        series[lake.inflow] = made("the inlet", lake.level, lake.release)
    study = _as_probes(study, [dam.level for dam in lakes.above])
    return study.model_copy(update={"series": study.series | series})


def _unit(records: Records, name: str) -> str:
    if not (unit := records.units[name]):
        raise InputError(f"A reservoir's water balance needs a unit. Add one to [series.{name}].")
    return unit


def _pool(settings: ReservoirSettings, records: Records, level: str) -> LevelPool:
    return read_pool(settings, records.values[level], _unit(records, level))


def _reservoir(
    study: Study, settings: ReservoirSettings, records: Records, train: np.ndarray
) -> Reservoir:
    def size(name: str) -> float:
        unit = _unit(records, name)
        with blaming(f"[series.{name}]"):
            return float(convert(np.ones(1), unit, "m3/s", study.series[name].area)[0])

    level, clock = study.target.series, records.clock
    pool = _pool(settings, records, level)
    training = records.values[train].reindex(records.values.index)
    seconds = clock.step.total_seconds()
    day = max(clock.steps_to_cover(DAY), 3)
    if training[[level, *settings.flows]].dropna().shape[0] <= day:
        raise InputError(
            "The reservoir's level and flows have too few readings at the same times in the "
            "training period. Check their files, or change [split]."
        )
    lake = Reservoir(
        pool=pool,
        level=level,
        release=settings.release,
        inflow=settings.inflow or f"{level} inflow",
        release_size=size(settings.release),
        mean_release=float(training[settings.release].mean()),
        flood_release=float(training[settings.release].quantile(_FLOOD_QUANTILE)),
        inflow_size=size(settings.inflow) if settings.inflow else 1.0,
    )
    _require_balance(lake, settings, training, seconds, day)
    if settings.inflow:
        return _closed(lake, training, seconds, day)
    balance = lake.balance(training, seconds)
    # The level's noise enters each step's balance twice, and a mean over n steps an nth as much.
    noise = balance.diff().abs().median()
    window = int(np.clip(np.ceil(noise / max(_NOISE * balance.mean(), TINY)), 1, day))
    # What is cut off at zero, such as evaporation, is lost all the same.
    cut = -balance.rolling(window, 1).mean().clip(upper=0).mean()
    return replace(lake, window=window, loss=float(cut))


def _closed(lake: Reservoir, training: pd.DataFrame, seconds: float, day: int) -> Reservoir:
    """With the timing, gain and loss that close the record's water balance."""

    def closing(weight: float) -> tuple[float, Reservoir]:
        timed = replace(lake, weight=weight)
        measured = lake.inflow_size * timed.step_means(training[lake.inflow].to_numpy())
        balance = timed.balance(training, seconds).to_numpy()[1:]
        daily = (
            pd.DataFrame({"measured": measured, "balance": balance}).rolling(day).mean().dropna()
        )
        variance = daily.measured.var()
        gain = max(daily.measured.cov(daily.balance) / variance, TINY) if variance > TINY else 1.0
        misses = pd.Series(gain * measured - balance)
        return misses.var(), replace(timed, gain=float(gain), loss=float(misses.mean()))

    # Readings are means of the step before, means of a day or instants, or hold for the next step.
    return min(map(closing, (1.0, 0.5, 0.0)), key=lambda pair: pair[0])[1]


def _require_balance(
    lake: Reservoir, settings: ReservoirSettings, training: pd.DataFrame, seconds: float, day: int
) -> None:
    """Refuse a table whose volumes are out of all proportion to the flows."""
    levels = training[lake.level]
    volumes = pd.Series(lake.pool.storage.at(levels.to_numpy()), levels.index)
    outflow = lake.release_size * training[lake.release] + lake.pool.spill(levels.to_numpy())
    stored = (volumes.diff(day) / (day * seconds)).abs().mean()
    inflow = lake.inflow_size * training[lake.inflow] if settings.inflow else 0 * outflow
    moved = outflow.mean() + inflow.mean()
    # A lake that is held steady stores little, so the table's own size shows one that is too small.
    is_tiny = lake.pool.storage.values[-1] < _LEAST_STORAGE * moved
    if settings.inflow:
        net = (inflow - outflow).rolling(day).mean()
        swing = (net - net.median()).abs().mean()
        # A swing of under a tenth of the flows may be no more than their gauges' error.
        is_tiny |= swing > max(_WRONG_UNIT**1.5 * stored, 0.1 * moved)
    if is_tiny or stored > _WRONG_UNIT * moved > 0:
        raise InputError(
            f"{settings.storage}: its volumes are far too {'small' if is_tiny else 'large'}. "
            f"By them the lake gains or loses {stored:.3g} m3/s on average, while its "
            f"outflow is {outflow.mean():.3g} m3/s. Correct the unit in the heading of the volumes."
        )
