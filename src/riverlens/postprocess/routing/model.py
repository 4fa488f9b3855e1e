"""A model of any kind, blended with the routed flow from upstream."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from riverlens.features import Feature, FeatureSet, Gauge, Inputs, alone
from riverlens.models.base import Attribution, ByLead, Leads, Model, Schema
from riverlens.numerics.regressions import TINY
from riverlens.postprocess.routing.channel import TREND_STEPS, Channel, Inflow, RoutedGauge


@dataclass(frozen=True)
class RoutedModel(Model):
    """A site's `own` model, which also knows the rain, blended with its `channel`.

    `shares` has the channel's weight at each lead, and `blind_shares` that in the backup.
    From the `highest` reading of training to twice that, the channel takes the share `beyond` of
    the own model's weight too, since it conserves water.

    Both take the channel's releases to stay as they are. `planned` are the own model's features of
    their plans.
    """

    own: Model
    channel: Channel
    shares: dict[pd.Timedelta, float]
    blind_shares: dict[pd.Timedelta, float]
    highest: float = np.inf
    beyond: float = 0.5
    planned: tuple[int, ...] = ()
    is_blind: bool = False

    kind = "routed"

    @property
    def method(self) -> str:  # type: ignore[override]
        return self.own.method

    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        inputs = self._held(inputs)
        unrouted = self.own.predict(inputs, leads)
        routed = self.channel.forecast(inputs, leads, is_blind=self.is_blind).values.T
        return {
            lead: values + self._share(inputs, lead, values, others) * (others - values)
            for (lead, values), others in zip(unrouted.items(), routed, strict=True)
        }

    def _held(self, inputs: Inputs) -> Inputs:
        """The inputs if no release were to change."""
        if not self.channel.releases:
            return inputs
        X = inputs.X.copy()
        X[:, list(self.planned)] = 0
        plans = inputs.past.outlooks
        others = {name: plan for name, plan in plans.items() if name not in self.channel.releases}
        return replace(inputs, X=X, past=replace(inputs.past, outlooks=others))

    def _share(
        self, inputs: Inputs, lead: pd.Timedelta, unrouted: np.ndarray, routed: np.ndarray
    ) -> np.ndarray:
        """The channel's weight. A routed flood adds to it only where it lifts the forecast."""
        now = np.nan if self.is_blind else inputs.last_known
        height = np.fmax(now, np.where(routed >= unrouted, routed, np.nan))
        scale = self.channel.target.scale
        beyond = scale.flow(height) / max(scale.flow(np.array(self.highest)), TINY) - 1
        share = self.shares[lead]
        return np.asarray(share + (1 - share) * self.beyond * np.nan_to_num(beyond.clip(0, 1)))

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        inputs = self._held(inputs)
        unrouted = self.own.attribute(feature_set, inputs, leads)
        routed = self.channel.forecast(inputs, leads, is_blind=self.is_blind)
        attributions = {}
        for n, lead in enumerate(leads):
            base, terms = unrouted[lead]
            share = self._share(inputs, lead, base + terms.sum(axis=1), routed.values[:, n])
            parts = np.hstack([(1 - share[:, None]) * terms, share[:, None] * routed.parts[:, n]])
            attributions[lead] = Attribution(base + share * (routed.base - base), parts)
        return attributions

    def terms(self, feature_set: FeatureSet) -> FeatureSet:
        terms, channel = self.own.terms(feature_set), self.channel
        routed = (Feature(alone(inflow.station.name), "routed") for inflow in channel.inflows)
        trend = Feature(alone(channel.target.name), "change", TREND_STEPS * channel.step)
        return replace(terms, features=(*terms.features, *routed, trend))

    def columns(self, lead: pd.Timedelta) -> np.ndarray | slice:
        columns = self.own.columns(lead)
        # The channel's terms come last, and the backup lacks the target's trend among them.
        added = range(-len(self.channel.inflows) - 1, -1 if self.is_blind else 0)
        return columns if isinstance(columns, slice) else np.append(columns, added)

    def without_target(self) -> Self:
        return replace(self, own=self.own.without_target(), shares=self.blind_shares, is_blind=True)

    def state(self, feature_set: FeatureSet, inputs: Inputs) -> Iterable[str]:
        return self.own.state(feature_set, inputs)

    def flags(
        self, target: Gauge, inputs: Inputs, lead: pd.Timedelta, value: float
    ) -> Iterable[str]:
        yield from self.own.flags(target, inputs, lead, value)
        yield from self.channel.flags(inputs)

    def lime(
        self, inputs: Inputs, lead: pd.Timedelta, tables: Mapping[str, pd.DataFrame]
    ) -> pd.DataFrame | None:
        return self.own.lime(inputs, lead, tables)

    def validate(self) -> None:
        self.own.validate()


def channel_of(model: Model) -> Channel | None:
    """The channel of a routed model, which may be the `own` of a further blend."""
    if isinstance(model, RoutedModel):
        return model.channel
    return channel_of(model.own) if hasattr(model, "own") else None


def without_routing(model: Any) -> Model:
    """What a model that has a channel would be without it."""
    is_routed = isinstance(model, RoutedModel)
    return model.own if is_routed else replace(model, own=without_routing(model.own))


SCHEMA: Schema = {
    RoutedModel: "own channel shares blind_shares highest beyond planned",
    Channel: "target column step inflows trends intercept slope usual_surplus releases most_loss",
    Inflow: "station response is_site",
    RoutedGauge: "name scale delay",
}
