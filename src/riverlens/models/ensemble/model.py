"""The ensemble: a weighted mean of the hybrid and the conceptual model, within physical bounds.

Both members rise with rain and with upstream flow. The weights and the floor depend only on the
river's own readings, and the corridor rises with the conceptual forecast, so the ensemble does too.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.features import FeatureSet, Inputs
from riverlens.models.base import Attribution, ByLead, Leads, Model
from riverlens.models.conceptual.model import ConceptualModel
from riverlens.models.trees.model import TreeModel

# On the target's scale, the hybrid may differ from the conceptual forecast by shares of the
# river's height, of its mean times the root of the lead in hours, and of the conceptual rise.
_OF_HEIGHT, _OF_MEAN, _OF_RISE = 0.25, 0.15, 0.8
# From the record to twice the record, the conceptual model takes this share of the hybrid's weight.
_BEYOND = 0.3
# A rising river above its record drains no faster than with this time constant.
_FASTEST_DRAINING = 6.5 * HOUR


@dataclass(frozen=True)
class Ensemble(Model):
    """`weights` are the conceptual model's, and `backup_weights` the same without the target.

    `highest` is the record. `kept` is the share of its height that the river kept over each lead in
    its steepest recessions. Between the leads that the hybrid has, it is interpolated.
    """

    hybrid: TreeModel
    conceptual: ConceptualModel
    weights: dict[pd.Timedelta, float]
    backup_weights: dict[pd.Timedelta, float]
    kept: dict[pd.Timedelta, float]
    highest: float

    kind, method = "ensemble", "shap"

    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        hybrid, physical = self.members(inputs, leads)
        return {at: self.combine(inputs, at, hybrid[at], physical[at])[0] for at in leads}

    def members(self, inputs: Inputs, leads: Leads) -> tuple[ByLead, ByLead]:
        """The forecasts of the hybrid and of the conceptual model."""
        shares = {lead: self._between(lead) for lead in leads}
        own = self.hybrid.predict(inputs, list({at for each in shares.values() for at in each}))
        hybrid = {
            lead: np.sum([share * own[at] for at, share in each.items()], axis=0)
            for lead, each in shares.items()
        }
        return hybrid, self.conceptual.predict(inputs, leads)

    def held(
        self, inputs: Inputs, lead: pd.Timedelta, hybrid: np.ndarray, physical: np.ndarray
    ) -> np.ndarray:
        """The hybrid's forecast, held in a corridor around the conceptual one."""
        if not self.conceptual.updates:
            return hybrid
        scale = self.conceptual.layout.scales[0]
        now, centre = scale.forward(inputs.last_known), scale.forward(physical)
        width = _OF_HEIGHT * np.abs(now) + _OF_MEAN * np.sqrt(lead / HOUR)
        width += _OF_RISE * (centre - now).clip(min=0)
        return np.asarray(hybrid.clip(scale.back(centre - width), scale.back(centre + width)))

    def combine(
        self, inputs: Inputs, lead: pd.Timedelta, hybrid: np.ndarray, physical: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The forecast, and the conceptual model's share in it with the corridor counted in."""
        weight, floor = (
            np.full(len(inputs), self.weights[lead]),
            self.conceptual.layout.scales[0].floor,
        )
        least = np.full(len(inputs), floor)
        if self.conceptual.updates:
            height, record = inputs.last_known - floor, max(self.highest - floor, 1e-12)
            weight += (1 - weight) * _BEYOND * (height / record - 1).clip(0, 1)
            is_rising = (height > record) & (inputs.past.record[inputs.past.ends, 1] > 0)
            kept = np.maximum(self.kept[lead], is_rising * np.exp(-lead / _FASTEST_DRAINING))
            least += np.minimum(kept * height, height)
        value = (1 - weight) * self.held(inputs, lead, hybrid, physical) + weight * physical
        differs = np.abs(physical - hybrid) > 1e-9 * np.abs(physical)
        np.divide(value - hybrid, physical - hybrid, out=weight, where=differs)
        return np.maximum(value, least), weight

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        """The members' contributions, by their shares. What the floor adds goes to the base."""
        shares, found = {lead: self._between(lead) for lead in leads}, {}
        needed = list({at for each in shares.values() for at in each})
        of_trees = self.hybrid.attribute(feature_set, inputs, needed)
        of_water = self.conceptual.attribute(feature_set, inputs, leads)
        hybrid, physical = self.members(inputs, leads)
        for lead in leads:
            value, weight = self.combine(inputs, lead, hybrid[lead], physical[lead])
            terms = weight[:, None] * of_water[lead].contributions
            for at, share in shares[lead].items():
                own = of_trees[at].contributions
                terms[:, : own.shape[1]] += share * (1 - weight[:, None]) * own
            found[lead] = Attribution(value - terms.sum(axis=1), terms)
        return found

    def terms(self, feature_set: FeatureSet) -> FeatureSet:
        return self.conceptual.terms(feature_set)

    def with_rain(
        self, inputs: Inputs, leads: Leads, rain: np.ndarray, warmth: np.ndarray | None = None
    ) -> ByLead | None:
        return self.conceptual.with_rain(inputs, leads, rain, warmth)

    def without_target(self) -> "Ensemble":
        return replace(
            self,
            hybrid=self.hybrid.without_target(),
            conceptual=self.conceptual.without_target(),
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
