"""The ensemble: a weighted mean of the hybrid, the conceptual model and a transfer function.

Every member rises with rain and with upstream flow. The weights depend only on the river's own
readings, and the corridor, the damping and the floors keep the order of forecasts, so the ensemble
does too.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.features import FeatureSet, Inputs
from riverlens.features.water import CHANGE_COLUMN
from riverlens.models.base import Attribution, ByLead, Leads, Model
from riverlens.models.conceptual.model import DRY_DAYS, ConceptualModel
from riverlens.models.ensemble.transfer import TransferFunction
from riverlens.models.trees.model import TreeModel

# On the target's scale, the hybrid may differ from the conceptual forecast by shares of the river's
# height and of its mean times the root of the lead in hours. It may also lack a share of the rise.
_OF_HEIGHT, _OF_MEAN, _OF_RISE = 0.1, 0.12, 0.6
# Between these multiples of the record, the conceptual model takes a share of the hybrid's weight.
_NEAR_RECORD, _BEYOND = (0.6, 1.6), 0.6
# A rise is damped once it passes, on the scale, the first of these plus the second times the
# river's height times its low flow. At least the share `_UNDAMPED` of it stays.
_DRY_RISE, _WET_RISE, _UNDAMPED = 0.12, 1.3, 0.2
# The damping fades away between these shares of the record, on the scale.
_FADING = (0.3, 1.0)
# Below upstream gauges, a forecast may fall short of the conceptual one by these shares of that
# one's rise and of the river's height.
_SHORT_OF_RISE, _SHORT_OF_HEIGHT = 0.5, 0.4
# A rising river above its record drains no faster than with this time constant.
_FASTEST_DRAINING = 6.5 * HOUR


class Members(NamedTuple):
    """The members' forecasts, and the root of the river's low flow over its mean.

    Without a transfer function, `routed` repeats `physical` and has no weight.
    """

    hybrid: ByLead
    physical: ByLead
    routed: ByLead
    low_flow: np.ndarray


class Blend(NamedTuple):
    """A forecast, and the share of each member's change that it holds."""

    value: np.ndarray
    hybrid: np.ndarray
    physical: np.ndarray
    routed: np.ndarray


@dataclass(frozen=True)
class Ensemble(Model):
    """`weights` are the conceptual model's, and `backup_weights` the same without the target.

    `highest` is the record. `kept` is the share of its height that the river kept over each lead in
    its steepest recessions. A run of format 3 has a `slack` that widens its corridor.
    Between the leads that the hybrid has, it is interpolated.
    """

    hybrid: TreeModel
    conceptual: ConceptualModel
    transfer: TransferFunction | None
    kept: dict[pd.Timedelta, float]
    highest: float
    weights: dict[pd.Timedelta, float] = field(default_factory=dict)
    backup_weights: dict[pd.Timedelta, float] = field(default_factory=dict)
    transfer_weights: dict[pd.Timedelta, float] = field(default_factory=dict)
    slack: dict[pd.Timedelta, float] = field(default_factory=dict)

    kind, method = "ensemble", "shap"

    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        members = self.members(inputs, leads)
        return {lead: self.blend(inputs, members, lead).value for lead in leads}

    def members(self, inputs: Inputs, leads: Leads) -> Members:
        shares, water = {lead: self._between(lead) for lead in leads}, self.conceptual
        fitted = self.hybrid.predict(inputs, list({at for each in shares.values() for at in each}))
        hybrid = {
            lead: np.sum([share * fitted[at] for at, share in each.items()], axis=0)
            for lead, each in shares.items()
        }
        physical = routed = water.predict(inputs, leads)
        if self.transfer:
            routed = water.forecast(inputs, leads, self.transfer.run)
        layout, low = water.layout, np.zeros(len(inputs))
        if len(inputs) and water.updates and not self.transfer:
            low = np.nan_to_num(layout.lowest(layout.weather(inputs.past), DRY_DAYS))
        return Members(hybrid, physical, routed, np.sqrt(low / layout.usual_flow))

    def held(self, inputs: Inputs, members: Members, lead: pd.Timedelta) -> np.ndarray:
        """The hybrid's forecast, held in a corridor around the conceptual one."""
        if not self.conceptual.updates:
            return members.hybrid[lead]
        scale = self.conceptual.layout.scales[0]
        now, centre = scale.forward(inputs.last_known), scale.forward(members.physical[lead])
        width = _OF_HEIGHT * np.abs(now) + _OF_MEAN * np.sqrt(lead / HOUR)
        width *= self.slack.get(lead, 1)
        lowest = centre - width - _OF_RISE * (centre - now).clip(min=0)
        return np.asarray(members.hybrid[lead].clip(scale.back(lowest), scale.back(centre + width)))

    def blend(self, inputs: Inputs, members: Members, lead: pd.Timedelta) -> Blend:
        hybrid, physical, now = members.hybrid[lead], members.physical[lead], inputs.last_known
        weight, floor = (
            np.full(len(now), self.weights[lead]),
            self.conceptual.layout.scales[0].floor,
        )
        if not self.conceptual.updates:
            value = np.maximum((1 - weight) * hybrid + weight * physical, floor)
            return Blend(value, 1 - weight, weight, 0 * weight)

        height, record = now - floor, max(self.highest - floor, 1e-12)
        weight += (1 - weight) * np.interp(height / record, _NEAR_RECORD, (0, _BEYOND))
        mean = (1 - weight) * self.held(inputs, members, lead) + weight * physical
        # What the corridor took from the hybrid counts as the conceptual model's.
        differs = np.abs(physical - hybrid) > 1e-9 * np.abs(physical)
        np.divide(mean - hybrid, physical - hybrid, out=weight, where=differs)

        routed, carried = np.zeros((2, len(now)))
        if self.transfer:
            # Regressions shrink a wave that is unlike those of training, but its water will come.
            routed += self.transfer_weights.get(lead, 0)
            value = (1 - routed) * mean + routed * members.routed[lead]
            lacking = _SHORT_OF_RISE * (physical > now)
            least = physical - lacking * (physical - now) - _SHORT_OF_HEIGHT * np.abs(height)
            is_free, value = value >= least, np.maximum(value, least)
            share, routed = is_free * (1 - routed), is_free * routed
            carried = ~is_free * (1 - lacking)
        else:
            value, share = self._damped(now, mean, members.low_flow), np.ones(len(now))
            np.divide(value - now, mean - now, out=share, where=mean - now > 1e-9 * np.abs(mean))

        is_rising = (height > record) & (inputs.past.latest(CHANGE_COLUMN) > 0)
        kept = np.maximum(self.kept[lead], is_rising * np.exp(-lead / _FASTEST_DRAINING))
        value = np.maximum(value, floor + np.minimum(kept * height, height))
        return Blend(value, share * (1 - weight), share * weight + carried, routed)

    def _damped(self, now: np.ndarray, forecast: np.ndarray, low_flow: np.ndarray) -> np.ndarray:
        """Shrink a large rise of a dry river that has hardly stirred, since most never come.

        The record shows that only for rises well inside it, so one that reaches it stays whole.
        """
        scale = self.conceptual.layout.scales[0]
        start, end = scale.forward(now), scale.forward(forecast)
        rise, usual = (end - start).clip(min=0), _DRY_RISE + _WET_RISE * np.abs(start) * low_flow
        inside = np.interp(end / max(scale.forward(self.highest), 1e-12), _FADING, (1, 0))
        excess = rise - usual * np.arcsinh(rise / usual)
        return np.asarray(scale.back(end - inside * (1 - _UNDAMPED) * excess))

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        """The members' contributions, by their shares. What the floor adds goes to the base."""
        shares, found = {lead: self._between(lead) for lead in leads}, {}
        needed = list({at for each in shares.values() for at in each})
        of_trees = self.hybrid.attribute(feature_set, inputs, needed)
        of_water = of_routing = self.conceptual.attribute(feature_set, inputs, leads)
        if self.transfer:
            of_routing = self.conceptual.attribute(feature_set, inputs, leads, self.transfer.run)
        members = self.members(inputs, leads)
        for lead in leads:
            blend = self.blend(inputs, members, lead)
            terms = blend.physical[:, None] * of_water[lead].contributions
            terms += blend.routed[:, None] * of_routing[lead].contributions
            for at, share in shares[lead].items():
                of_lead = of_trees[at].contributions
                terms[:, : of_lead.shape[1]] += share * blend.hybrid[:, None] * of_lead
            found[lead] = Attribution(blend.value - terms.sum(axis=1), terms)
        return found

    def terms(self, feature_set: FeatureSet) -> FeatureSet:
        return self.conceptual.terms(feature_set)

    def without_target(self) -> "Ensemble":
        return replace(
            self,
            hybrid=self.hybrid.without_target(),
            conceptual=self.conceptual.without_target(),
            transfer=None,
            weights=self.backup_weights,
        )

    def state(self, feature_set: FeatureSet, inputs: Inputs) -> Iterable[str]:
        return self.conceptual.state(feature_set, inputs)

    def lime(
        self, inputs: Inputs, lead: pd.Timedelta, tables: Mapping[str, pd.DataFrame]
    ) -> pd.DataFrame | None:
        return self.hybrid.lime(inputs, lead, tables) if lead in self.hybrid.by_lead else None

    def validate(self) -> None:
        self.hybrid.validate()
        self.conceptual.validate()

    def _between(self, lead: pd.Timedelta) -> dict[pd.Timedelta, float]:
        """The hybrid's leads that stand for this one, with their shares."""
        if lead in self.hybrid.by_lead:
            return {lead: 1.0}
        before = max(at for at in self.hybrid.by_lead if at < lead)
        after = min(at for at in self.hybrid.by_lead if at > lead)
        share = (lead - before) / (after - before)
        return {before: 1 - share, after: share}
