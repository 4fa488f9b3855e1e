"""The features that `[[features.add]]` asks for."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

from riverlens.clock import ZERO, Clock
from riverlens.errors import InputError, suggest
from riverlens.features.feature import Feature, alone
from riverlens.features.gauge import Gauge
from riverlens.study import Study
from riverlens.study.features import FeatureRule
from riverlens.study.series import RIVER_KINDS


def requested_features(
    study: Study,
    gauges: Mapping[str, Gauge],
    details: Mapping[str, Feature],
    clock: Clock,
    *,
    scaled: bool,
) -> Iterator[Feature]:
    """`scaled` puts flows and levels on their `Scale`, as the hybrid takes them."""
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
    for name in names:
        if name not in (known := [*gauges, *details]):
            raise InputError(f'{where} "{name}" is not an input. {suggest(name, known)}')
    return names
