"""A model of any kind, blended with the routed flow from upstream."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from riverlens.features import Feature, FeatureSet, Gauge, Inputs, alone
from riverlens.models.base import Attribution, ByLead, Leads, Model, Schema
from riverlens.postprocess.routing.channel import TREND_STEPS, Channel, Inflow, Station


@dataclass(frozen=True)
class RoutedModel(Model):
    """A site's `own` model, which also knows the rain, blended with its `channel`.

    `shares` has the channel's weight at each lead, and `blind_shares` that in the backup.
    """

    own: Model
    channel: Channel
    shares: dict[pd.Timedelta, float]
    blind_shares: dict[pd.Timedelta, float]
    is_blind: bool = False

    kind = "routed"

    @property
    def method(self) -> str:  # type: ignore[override]
        return self.own.method

    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        own = self.own.predict(inputs, leads)
        routed = self.channel.forecast(inputs, leads, is_blind=self.is_blind).values
        return {
            lead: own[lead] + self.shares[lead] * (routed[:, n] - own[lead])
            for n, lead in enumerate(leads)
        }

    def doubts(self, inputs: Inputs, forecasts: ByLead) -> ByLead:
        leads, values = list(forecasts), np.column_stack(list(forecasts.values()))
        reach = self.channel.reach(inputs, leads, values, is_blind=self.is_blind)
        return {lead: self.shares[lead] * reach[:, n] for n, lead in enumerate(leads)}

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        own, attributions = self.own.attribute(feature_set, inputs, leads), {}
        routed = self.channel.forecast(inputs, leads, is_blind=self.is_blind)
        for n, lead in enumerate(leads):
            (base, terms), share = own[lead], self.shares[lead]
            parts = np.hstack([(1 - share) * terms, share * routed.parts[:, n]])
            attributions[lead] = Attribution(base + share * (routed.base - base), parts)
        return attributions

    def terms(self, feature_set: FeatureSet) -> FeatureSet:
        own, channel = self.own.terms(feature_set), self.channel
        routed = (Feature(alone(inflow.station.name), "routed") for inflow in channel.inflows)
        trend = Feature(alone(channel.target.name), "change", TREND_STEPS * channel.step)
        return replace(own, features=(*own.features, *routed, trend))

    def columns(self, lead: pd.Timedelta) -> np.ndarray | slice:
        own, added = self.own.columns(lead), range(-len(self.channel.inflows) - 1, -self.is_blind)
        return own if isinstance(own, slice) else np.append(own, added)

    def without_target(self) -> Self:
        return replace(self, own=self.own.without_target(), shares=self.blind_shares, is_blind=True)

    def with_rain(
        self, inputs: Inputs, leads: Leads, rain: np.ndarray, warmth: np.ndarray | None = None
    ) -> ByLead | None:
        return self.own.with_rain(inputs, leads, rain, warmth)

    def state(self, feature_set: FeatureSet, inputs: Inputs) -> Iterable[str]:
        return self.own.state(feature_set, inputs)

    def flags(
        self, target: Gauge, inputs: Inputs, lead: pd.Timedelta, value: float
    ) -> Iterable[str]:
        yield from self.own.flags(target, inputs, lead, value)
        time = inputs.past.seconds[inputs.past.ends]
        for name in (one.station.name for one in self.channel.inflows if len(one.growth)):
            forecasts = inputs.upstream.forecasts.get(name)
            if not forecasts or np.isnan(forecasts.at(time, high=False)).any():
                yield f'no forecast of "{name}" upstream, which is taken to stay as it is'

    def lime(
        self, inputs: Inputs, lead: pd.Timedelta, tables: Mapping[str, pd.DataFrame]
    ) -> pd.DataFrame | None:
        return self.own.lime(inputs, lead, tables)

    def validate(self) -> None:
        self.own.validate()


SCHEMA: Schema = {
    RoutedModel: "own channel shares blind_shares",
    Channel: "target column step inflows trends intercept slope",
    Inflow: "station response growth",
    Station: "name scale is_level delay",
}
