"""The features that a study asks for: by rules, by correlograms, of radars and of NWP."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import ZERO, Clock
from riverlens.errors import InputError, suggest
from riverlens.features.defaults import RAIN_LAGS
from riverlens.features.feature import Feature, alone
from riverlens.features.gauge import Gauge, is_forcing
from riverlens.lags import correlated_reach, lag_analysis, pixel_correlations, suggested_lags
from riverlens.radar.storm_classes import CLASSES, study_cutoffs
from riverlens.records import Detail, Records
from riverlens.study import Study
from riverlens.study.features import FeatureRule
from riverlens.study.radar import TrackSettings
from riverlens.study.series import RIVER_KINDS

_CLASS_WORDS = (
    "local, short storm",
    "local, long storm",
    "extensive, short storm",
    "extensive, long storm",
)
_MOST_WINDOWS = 12


def requested_features(
    study: Study,
    gauges: Mapping[str, Gauge],
    details: Mapping[str, Feature],
    clock: Clock,
    *,
    scaled: bool,
) -> Iterator[Feature]:
    """The features of `[[features.add]]`. `scaled` puts flows and levels on their `Scale`."""
    for number, rule in enumerate(study.features.add, 1):
        where = f"[[features.add]] no. {number}:"
        for what, durations in (("window", rule.windows), ("lag", rule.lags)):
            for duration in durations:
                clock.steps(duration, f"{where} the {what}")
        for name in _series_of(rule, gauges, details, where):
            latest = Feature(alone(name)) if name in gauges else details[name]
            is_river = gauges[latest.series].kind in RIVER_KINDS
            if not study.target.leads and (is_river or name == study.target.series):
                raise InputError(
                    f'{where} a simulation has only the weather as input, not "{name}". '
                    "Remove this rule, or add leads to [target]."
                )
            for window, lag in itertools.product(rule.windows or [ZERO], rule.lags):
                yield replace(
                    latest, take=rule.take, window=window, lag=lag, scaled=scaled and is_river
                )


def _series_of(
    rule: FeatureRule, gauges: Mapping[str, Gauge], details: Mapping[str, Feature], where: str
) -> list[str]:
    names = list(rule.series or (name for name, g in gauges.items() if g.kind == rule.kind))
    if not names:
        raise InputError(f'{where} no input is of kind "{rule.kind}". Add one, or remove the rule.')
    known = [*gauges, *details]
    for name in names:
        if name not in known:
            raise InputError(f'{where} "{name}" is not an input. {suggest(name, known)}')
    return names


def correlograms(study: Study, training: pd.DataFrame, step: pd.Timedelta) -> pd.DataFrame:
    """The lag analysis of a study's inputs, with the `suggested` lags marked.

    Blank all but the training period in `training` first.
    """
    inputs = {name: s for name, s in study.every_series.items() if s.role == "input"}
    kinds = {name: s.kind for name, s in inputs.items() if not is_forcing(name, study)}
    threshold = study.features.correlation_threshold
    table = lag_analysis(training, study.target.series, kinds, step, threshold=threshold)
    suggested = {(name, lag) for name, lags in suggested_lags(table).items() for lag in lags}
    return table.assign(
        suggested=[pair in suggested for pair in zip(table.series, _lags(table), strict=True)]
    )


def marked_lags(table: pd.DataFrame) -> dict[str, list[pd.Timedelta]]:
    """Each series' suggested lags, from the table of `correlograms`."""
    marked = table[table.suggested].drop_duplicates(["series", "lag_hours"])
    return {str(name): list(_lags(rows)) for name, rows in marked.groupby("series", sort=False)}


def suggested_features(
    study: Study,
    gauges: Mapping[str, Gauge],
    training: pd.DataFrame,
    step: pd.Timedelta,
    *,
    scaled: bool,
) -> Iterator[Feature]:
    for name, lags in marked_lags(correlograms(study, training, step)).items():
        is_river = study.every_series[name].kind in RIVER_KINDS
        if study.target.leads or not (is_river or name == study.target.series):
            on_scale = scaled and gauges[name].kind in RIVER_KINDS
            yield from (Feature(alone(name), lag=lag, scaled=on_scale) for lag in lags)


def _lags(table: pd.DataFrame) -> pd.Series:
    return pd.to_timedelta(table.lag_hours, unit="h").dt.round("s")


def pixel_curves(records: Records, name: str, target: pd.Series) -> pd.DataFrame:
    """The `pixel_correlations` of a radar, at the times of `target` alone."""
    details = records.details[name]
    pixels = details.values[[detail.key for detail in details.about if detail.kind == "pixel"]]
    return pixel_correlations(pixels.reindex(target.index), target, records.clock.step)


def detail_features(study: Study, records: Records, target: pd.Series) -> Iterator[Feature]:
    """A radar's details at its lags. `target` has the training rows and no others.

    A tracked storm sums up its own past, so it needs no lags.
    """
    for name, radar in study.radar.items():
        details, lags = records.details[name], _radar_lags(study, records, name, target)
        about = [
            detail
            for detail in details.about
            if detail.kind != "pixel" or "pixels" in radar.features
        ]
        if "tracks" in radar.features:
            about += _classes(details.values[["duration", "extent"]], radar.tracks, target.index)
        of_storms = [detail for detail in about if detail.kind in ("track", "class")]
        yield from (Feature(alone(name), detail=detail) for detail in of_storms)
        # Lag by lag, since a forest grows faster where neighbouring columns are dry together.
        for lag, detail in itertools.product(lags, about):
            if detail.kind not in ("track", "class"):
                yield Feature(alone(name), lag=lag, detail=detail)


def lags_taken(features: Sequence[Feature], radar: str) -> list[pd.Timedelta]:
    """The lags at which some features have a radar's details."""
    return sorted(
        {feature.lag for feature in features if feature.detail and feature.series == radar}
    )


def named_details(records: Records) -> dict[str, Feature]:
    """The latest value of all but the pixels, by the names that rules and exports use."""
    return {
        f"{name}_{detail.key}": Feature(alone(name), detail=detail)
        for name, details in records.details.items()
        for detail in details.about
        if detail.kind != "pixel"
    }


def _radar_lags(study: Study, records: Records, name: str, target: pd.Series) -> list[pd.Timedelta]:
    given, clock = study.radar[name].lags, records.clock
    if given == "correlated":
        curves = pixel_curves(records, name, target)
        last = correlated_reach(curves, study.features.correlation_threshold)
        counts = [] if last is None else [*range(last + 1)]
    else:
        counts = [clock.steps(lag, f"[radar.{name}] the lag") for lag in given]
    return [count * clock.step for count in counts or range(RAIN_LAGS)]


def _classes(
    storms: pd.DataFrame, settings: TrackSettings, times: pd.DatetimeIndex
) -> Iterator[Detail]:
    cutoffs = study_cutoffs(storms, storms.index.isin(times), settings)
    for key, words in zip(CLASSES, _CLASS_WORDS, strict=True):
        yield Detail(key, "class", words, "", cutoffs=(cutoffs.hours, cutoffs.km2))


def ahead_features(
    gauges: Mapping[str, Gauge],
    leads: Sequence[pd.Timedelta],
    clock: Clock,
    wetness: Feature | None,
) -> Iterator[Feature]:
    """Sums or means over ever longer windows up to the horizon, since timing matters too."""
    for name, gauge in gauges.items():
        if not gauge.forecasts or gauge.is_forcing:
            continue
        for count in _steps_ahead(leads, clock):
            yield Feature(alone(name), "ahead", count * clock.step)
            if wetness and gauge.forecasts == "rain":
                yield Feature(alone(name), "ahead", count * clock.step, wetness=wetness)


def planned_features(
    gauges: Mapping[str, Gauge], leads: Sequence[pd.Timedelta], clock: Clock, *, scaled: bool
) -> Iterator[Feature]:
    """The change of each series that is known ahead, up to every lead and to times between."""
    counts = sorted({*_steps_ahead(leads, clock), *map(clock.steps, leads)})
    for name, gauge in gauges.items():
        on_scale = scaled and gauge.kind in RIVER_KINDS
        if gauge.known_ahead:
            for count in counts:
                yield Feature(alone(name), "planned", count * clock.step, scaled=on_scale)


def _steps_ahead(leads: Sequence[pd.Timedelta], clock: Clock) -> list[int]:
    """Steps up to the horizon, which lie closer together at first, for the short leads."""
    horizon = max(map(clock.steps, leads), default=1)
    spaced = np.linspace(1, horizon**0.5, _MOST_WINDOWS) ** 2
    counts = range(1, horizon + 1) if horizon <= _MOST_WINDOWS else np.unique(spaced.round())
    return [*map(int, counts)]
