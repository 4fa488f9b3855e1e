"""Decide a study's features from its settings and its training rows."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, ZERO, Clock
from riverlens.errors import InputError
from riverlens.features.ahead import ahead_features
from riverlens.features.defaults import Defaults
from riverlens.features.feature import Feature, Take, alone
from riverlens.features.feature_set import FeatureSet
from riverlens.features.gauge import Gauge, learn_gauge
from riverlens.features.known import Known
from riverlens.features.melt import melt_features
from riverlens.features.radar import detail_features, named_details
from riverlens.features.rules import requested_features
from riverlens.features.suggested import suggested_features
from riverlens.models.lstm.kind import sequence_features
from riverlens.quality import learn_limits, screen
from riverlens.records import Records
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS

MOST_FEATURES = 50_000
MOST_CELLS = 500_000_000
# The part of the catchment's rain that is an equal mix, whatever the record says of each gauge.
_EQUAL_MIX = 0.2


def learn_features(study: Study, records: Records, train_mask: np.ndarray) -> FeatureSet:
    """`train_mask` marks the instants that may be learned from; nothing else is looked at."""
    clock, target = records.clock, study.target.series
    training = records.values[train_mask].reindex(records.values.index)
    limits = learn_limits(study, records, train_mask)
    training = screen(training, limits, target, clock).values
    gauges = _learn_gauges(study, records, training)
    known = Known(training, gauges, clock)
    rain = _weigh_rain_gauges(known, gauges, target, clock)
    every_gauge, gauges = gauges, {n: gauge for n, gauge in gauges.items() if not gauge.forecasts}
    defaults = Defaults(gauges, target, rain, clock.step, max(study.target.leads, default=ZERO))
    is_hybrid = study.model.type == "hybrid"
    details = detail_features(study, records, records.values.index[train_mask])
    if study.model.type == "lstm":
        features, window = sequence_features(study, gauges, clock.step)
        features += (feature for feature in details if not feature.lag)
    else:
        features, window = _lag_features(study, defaults, known, training, records), ZERO
        features += itertools.islice(details, MOST_FEATURES + 1)
    height = Feature(alone(target), scaled=True) if is_hybrid else None
    ahead = list(ahead_features(every_gauge, study.target.leads, clock, height))
    distinct = tuple(dict.fromkeys(features + ahead))
    _check_size(len(distinct), len(training))
    unrest = (*defaults.unrest(), *(_texture(target, clock.step) if study.target.leads else ()))
    unrest += tuple(f for f in ahead if every_gauge[f.series].forecasts == "rain" and not f.wetness)
    simulates = not study.target.leads
    return FeatureSet(every_gauge, target, rain, distinct, unrest, simulates, window, limits)


def _lag_features(
    study: Study, defaults: Defaults, known: Known, training: pd.DataFrame, records: Records
) -> list[Feature]:
    gauges, rain, clock = defaults.gauges, defaults.rain, records.clock
    is_hybrid = study.model.type == "hybrid"

    features: list[Feature] = []
    if study.features.defaults:
        features += defaults.of_gauges(scaled=is_hybrid)
    if study.features.defaults and is_hybrid:
        features += defaults.bends()
        for wetness in defaults.wetnesses():
            features += defaults.rain_on(wetness, _half_wet(known, wetness))
    if study.features.suggested_lags:
        features += suggested_features(study, gauges, training, clock.step, scaled=is_hybrid)
    if study.features.defaults:
        features += melt_features(gauges, rain, training, clock)
    requested = requested_features(study, gauges, named_details(records), clock, scaled=is_hybrid)
    features += itertools.islice(requested, MOST_FEATURES + 1)
    return features


def _learn_gauges(study: Study, records: Records, training: pd.DataFrame) -> dict[str, Gauge]:
    gauges = {}
    for name, settings in study.every_series.items():
        needs_leads = settings.kind in RIVER_KINDS or name in records.outlooks
        is_unused = needs_leads and not study.target.leads
        if name != study.target.series and (settings.role != "input" or is_unused):
            continue
        if not training[name].count():
            raise InputError(
                f"[{'series' if name in study.series else 'radar'}.{name}] has no values in the "
                "training period, so nothing can be learned about it. Remove it, or change [split]."
            )
        gauges[name] = learn_gauge(name, study, records, training[name])
    return gauges


def _weigh_rain_gauges(
    known: Known, gauges: Mapping[str, Gauge], target: str, clock: Clock
) -> tuple[tuple[str, float], ...]:
    """Weights for one catchment rain, by how well each gauge's rain explains the river's rises."""
    from scipy.optimize import nnls

    names = [name for name, gauge in gauges.items() if gauge.kind == "rain" and name != target]
    # Bands stand for their radar's basin mean.
    banded = {gauge.radar for gauge in gauges.values() if gauge.band}
    names = [name for name in names if name not in banded]
    if len(names) < 2:
        return tuple((name, 1.0) for name in names)
    window = max(round(24 * HOUR / clock.step), 2) * clock.step
    rise = known.feature(Feature(alone(target), "rise", window, scaled=True))
    sums = np.column_stack([known.feature(Feature(alone(n), "sum", window)) for n in names])
    complete = ~np.isnan(rise) & ~np.isnan(sums).any(axis=1)
    fitted = nnls(sums[complete], rise[complete])[0] if complete.any() else np.zeros(len(names))
    weights = np.full(len(names), 1 / len(names))
    if fitted.any():
        weights = _EQUAL_MIX * weights + (1 - _EQUAL_MIX) * fitted / fitted.sum()
    return tuple(zip(names, weights.tolist(), strict=True))


def _texture(target: str, step: pd.Timedelta) -> tuple[Feature, ...]:
    """How smoothly the target has been moving, which is how well it could have been forecast."""
    spans: tuple[tuple[Take, int], ...] = (
        ("bend", 1),
        ("roughness", 3),
        ("roughness", 24),
        ("motion", 48),
    )
    return tuple(Feature(alone(target), take, n * step, scaled=True) for take, n in spans)


def _half_wet(known: Known, wetness: Feature) -> float:
    """The mean flow, or a rain sum that only the wettest spells reach."""
    if wetness.scaled:
        return 1.0
    sums = known.feature(wetness)
    return float(np.quantile(sums[sums > 0], 0.95)) if (sums > 0).any() else 1.0


def _check_size(n_features: int, n_rows: int) -> None:
    if not n_features:
        raise InputError(
            "A simulation needs rain or other weather as input. "
            'Add such a series, or add leads = ["1h"] to [target] to forecast from the flow.'
        )
    if n_features > MOST_FEATURES or n_features * n_rows > MOST_CELLS:
        raise InputError(
            f"{n_features:,} features or more on {n_rows:,} rows is over the limit "
            f"of {MOST_FEATURES:,} features and {MOST_CELLS:,} values. "
            "Use a longer step, fewer series or [features], or a radar's bands in place of pixels."
        )
