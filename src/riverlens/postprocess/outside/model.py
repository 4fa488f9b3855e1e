"""A model of any kind, blended with the corrected forecasts of another."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.features import Feature, FeatureSet, Gauge, Inputs, alone
from riverlens.models.base import Attribution, ByLead, Leads, Model, Schema
from riverlens.records import Outlook

# If the newest issue says nothing of a time, so many earlier ones are tried.
_EARLIER_ISSUES = 3


class Issued(NamedTuple):
    """What the other model said of each row's valid time and of its issue time, or NaN."""

    ahead: np.ndarray
    now: np.ndarray


class Parts(NamedTuple):
    """A blend is `own_share` times the own model's forecast, plus the part from `outside`."""

    own_share: np.ndarray
    outside: np.ndarray


def issued(gauge: Gauge, column: int, inputs: Inputs, lead: pd.Timedelta) -> Issued:
    """What the issues that were known at each row said. A late one counts as none."""
    outlook, times = inputs.past.outlooks.get(gauge.name), inputs.past.times
    if not isinstance(outlook, Outlook):
        return Issued(*np.full((2, len(inputs)), np.nan))
    seconds, latency = int(lead.total_seconds()), int(gauge.latency.total_seconds())
    ahead = _values_at(outlook, times - latency, times + seconds)
    now = _values_at(outlook, times - latency, times)
    # An issue may start at this very lead, and then only an earlier one has spoken of the present.
    now = np.where(np.isnan(now), _values_at(outlook, times - latency - seconds, times), now)
    return Issued(np.where(inputs.ages[:, column] > 0, np.nan, ahead), now)


def _values_at(outlook: Outlook, known: np.ndarray, valid: np.ndarray) -> np.ndarray:
    values, newest = np.full(len(valid), np.nan), outlook.newest_issue(known, 0)
    for back in range(_EARLIER_ISSUES + 1):
        if len(rows := np.flatnonzero(np.isnan(values) & (newest >= back))):
            values[rows] = outlook.at(newest[rows] - back, valid[rows])
    return values


@dataclass(frozen=True)
class Correction:
    """A straight line from the other model's forecasts to the river, at one lead.

    The share `carry` of its miss at the issue time lasts. `weight` is its share of the blend.
    """

    slope: float = 1.0
    intercept: float = 0.0
    carry: float = 0.0
    weight: float = 0.0

    def line(self, values: np.ndarray) -> np.ndarray:
        return self.intercept + self.slope * values

    def miss(self, said: Issued, last_known: np.ndarray) -> np.ndarray:
        return np.asarray(np.nan_to_num(last_known - self.line(said.now)))

    def apply(self, said: Issued, last_known: np.ndarray, target: Gauge) -> np.ndarray:
        values = self.line(said.ahead) + self.carry * self.miss(said, last_known)
        return np.asarray(values.clip(min=0) if target.scale.root else values)


@dataclass(frozen=True)
class OutsideModel(Model):
    """The run's `own` model, blended with the series `source` wherever that has a forecast.

    `column` is the source's place among the gauges, and `term` among the terms. It has no LIME,
    which could explain only the own model.
    """

    own: Model
    target: Gauge
    source: Gauge
    column: int
    term: int
    corrections: dict[pd.Timedelta, Correction]

    kind = "outside"

    @property
    def method(self) -> str:  # type: ignore[override]
        return self.own.method

    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        forecasts = self.own.predict(inputs, leads)
        for lead, ours in forecasts.items():
            weight, theirs = self._weighted(inputs, lead)
            forecasts[lead] = (1 - weight) * ours + weight * theirs
        return forecasts

    def _weighted(self, inputs: Inputs, lead: pd.Timedelta) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weight, and the corrected forecast. Both are zero where there is none."""
        correction, said = self.corrections[lead], issued(self.source, self.column, inputs, lead)
        values = correction.apply(said, inputs.last_known, self.target)
        return correction.weight * ~np.isnan(values), np.nan_to_num(values)

    def parts(self, inputs: Inputs, lead: pd.Timedelta) -> Parts:
        """The parts of the whole blend, which need no features. The backup blends nothing in."""
        weight, theirs = self._weighted(inputs, lead)
        weight = weight * ~np.isnan(inputs.last_known)
        share, rest = inner.parts(inputs, lead) if (inner := blend_of(self.own)) else (1.0, 0.0)
        return Parts((1 - weight) * share, (1 - weight) * rest + weight * theirs)

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        attributions = {}
        for lead, (base, terms) in self.own.attribute(feature_set, inputs, leads).items():
            weight, theirs = self._weighted(inputs, lead)
            parts = np.column_stack([(1 - weight[:, None]) * terms, weight * (theirs - base)])
            attributions[lead] = Attribution(base, parts)
        return attributions

    def terms(self, feature_set: FeatureSet) -> FeatureSet:
        inner = self.own.terms(feature_set)
        term = Feature(alone(self.source.name), "ahead", min(self.corrections))
        return replace(inner, features=(*inner.features, term))

    def columns(self, lead: pd.Timedelta) -> np.ndarray | slice:
        inner = self.own.columns(lead)
        return (
            inner if isinstance(inner, slice) else np.append(np.arange(self.term)[inner], self.term)
        )

    def without_target(self) -> Model:
        return self.own.without_target()

    def state(self, feature_set: FeatureSet, inputs: Inputs) -> Iterable[str]:
        return self.own.state(feature_set, inputs)

    def flags(
        self, target: Gauge, inputs: Inputs, lead: pd.Timedelta, value: float
    ) -> Iterable[str]:
        return self.own.flags(target, inputs, lead, value)

    def validate(self) -> None:
        self.own.validate()


def blend_of(model: Model) -> OutsideModel | None:
    return model if isinstance(model, OutsideModel) else None


def unblended(model: Model) -> Model:
    """What a model would be without any outside forecast."""
    return unblended(model.own) if isinstance(model, OutsideModel) else model


SCHEMA: Schema = {
    OutsideModel: "own target source column term corrections",
    Correction: "slope intercept carry weight",
}
