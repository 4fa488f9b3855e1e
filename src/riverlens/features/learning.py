"""Decide a study's features from its settings and its training rows."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, ZERO, Clock
from riverlens.errors import InputError
from riverlens.features.defaults import Defaults
from riverlens.features.feature import Feature, alone
from riverlens.features.feature_set import FeatureSet
from riverlens.features.gauge import Gauge, is_forcing, learn_donors, learn_gauge
from riverlens.features.known import Known
from riverlens.features.melt import melt_features
from riverlens.features.requested import (
    ahead_features,
    detail_features,
    named_details,
    planned_features,
    requested_features,
    suggested_features,
)
from riverlens.features.water import water_features
from riverlens.quality import Screening, screen_records
from riverlens.records import Records
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS

MOST_FEATURES = 50_000
MOST_CELLS = 500_000_000
# The part of the catchment's rain that is an equal mix, whatever the record says of each gauge.
_EQUAL_MIX = 0.2


class ModelInputs(NamedTuple):
    """What a model reads: `features` at the issue time, and a `sequence` over a `window`."""

    features: Sequence[Feature]
    sequence: Sequence[Feature] = ()
    window: pd.Timedelta = ZERO


class FeatureSource:
    """The training rows of a study, and the groups of features that a model can choose from.

    `gauges` are those that are observed. `every_gauge` has the weather forecasts too.
    """

    def __init__(
        self, study: Study, records: Records, train_mask: np.ndarray, screening: Screening
    ) -> None:
        self.study, self.records, self.clock = study, records, records.clock
        self._times, target = records.values.index[train_mask], study.target.series
        # As the verdicts stood when training ended, since later readings revise some of them.
        seen = screening.head(np.flatnonzero(train_mask).max(initial=0) + 1).values
        self.training = seen.reindex(self._times).reindex(records.values.index)
        self.every_gauge = _learn_gauges(study, records, self.training)
        self.gauges = {n: gauge for n, gauge in self.every_gauge.items() if not gauge.forecasts}
        self.known = Known(self.training, self.every_gauge, self.clock)
        self.rain = _weigh_rain_gauges(self.known, self.every_gauge, target, self.clock)
        horizon = max(study.target.leads, default=ZERO)
        self.defaults = Defaults(self.gauges, target, self.rain, self.clock.step, horizon)

    @cached_property
    def water(self) -> tuple[Feature, ...]:
        """The series of a water balance."""
        snow = melt_features(self.gauges, self.rain, self.training, self.clock)
        return water_features(self.study.target.series, self.rain, self.clock.step, snow)

    def lags(self, *, scaled: bool) -> list[Feature]:
        """The features of `[features]`. A linear model takes them `scaled`, and times wetness."""
        study, defaults, gauges, clock = self.study, self.defaults, self.gauges, self.clock
        features: list[Feature] = []
        if study.features.defaults:
            features += defaults.of_gauges(scaled=scaled)
        if study.features.defaults and scaled:
            features += defaults.bends()
            for wetness in defaults.wetnesses():
                features += defaults.rain_on(wetness, _half_wet(self.known, wetness))
        if study.features.suggested_lags:
            features += suggested_features(study, gauges, self.training, clock.step, scaled=scaled)
        if study.features.defaults:
            features += melt_features(gauges, self.rain, self.training, clock)
        details = named_details(self.records)
        requested = requested_features(study, gauges, details, clock, scaled=scaled)
        return [*features, *itertools.islice(requested, MOST_FEATURES + 1)]

    def details(self) -> list[Feature]:
        """A radar's pixels, objects and tracks."""
        target = self.training[self.study.target.series].loc[self._times]
        details = detail_features(self.study, self.records, target)
        return list(itertools.islice(details, MOST_FEATURES + 1))

    def ahead(self, *, on_wetness: bool = False) -> list[Feature]:
        """The features of plans and then of weather forecasts, which come last in a model."""
        height = Feature(alone(self.study.target.series), scaled=True) if on_wetness else None
        gauges, leads = self.every_gauge, self.study.target.leads
        planned = planned_features(gauges, leads, self.clock, scaled=on_wetness)
        return [*planned, *ahead_features(gauges, leads, self.clock, height)]


# `ModelKind.inputs`, of the study's model.
InputChooser = Callable[[FeatureSource], ModelInputs]


def learn_features(
    study: Study,
    records: Records,
    train_mask: np.ndarray,
    choose: InputChooser,
    screening: Screening | None = None,
) -> FeatureSet:
    """The features of the study's model and of its bands, from the rows of `train_mask` alone."""
    screening = screening or screen_records(study, records, train_mask)
    source, target = FeatureSource(study, records, train_mask, screening), study.target.series
    chosen, gauges, leads = choose(source), source.every_gauge, study.target.leads
    features, sequence = (tuple(dict.fromkeys(each)) for each in (chosen.features, chosen.sequence))
    _check_size(len(features), len(records.values))
    forecast_rain = (f for f in source.ahead() if gauges[f.series].forecasts == "rain")
    is_rain_fed = leads and source.rain and gauges[target].kind in RIVER_KINDS
    return FeatureSet(
        gauges=gauges,
        target=target,
        rain=source.rain,
        features=features,
        volatility=(*source.defaults.volatility(), *forecast_rain),
        simulates=not leads,
        sequence=sequence,
        window=chosen.window,
        limits=dict(screening.limits),
        water=source.water if is_rain_fed else (),
    )


def _learn_gauges(study: Study, records: Records, training: pd.DataFrame) -> dict[str, Gauge]:
    gauges = {}
    for name, settings in study.every_series.items():
        needs_leads = settings.kind in RIVER_KINDS or name in records.outlooks
        is_unused = needs_leads and not study.target.leads
        if name != study.target.series and (settings.role != "input" or is_unused):
            continue
        if settings.issue_column is not None and not training[name].count():
            if not is_forcing(name, study):
                raise InputError(
                    f"[series.{name}] has no issues in the training period. Without them, a rain "
                    "forecast needs a rain gauge, and a temperature forecast a thermometer and a "
                    "rain forecast. Add those or an archive, or remove it."
                )
        elif not training[name].count():
            raise InputError(
                f"[{'series' if name in study.series else 'radar'}.{name}] has no values in the "
                "training period, so nothing can be learned about it. Remove it, or change [split]."
            )
        gauges[name] = learn_gauge(name, study, records, training[name])
    # The target is no donor, since a backup must not see it.
    rivers = {n: g for n, g in gauges.items() if g.kind in RIVER_KINDS and n != study.target.series}
    return gauges | {
        n: replace(g, donors=learn_donors(n, rivers, training)) for n, g in rivers.items()
    }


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
