"""A kind that holds another model, and adds a store that reads a long window of the record.

It shows that the interface carries both, from outside the package.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.features import Feature, alone
from riverlens.models.base import Attribution, Fit, Model
from riverlens.models.trees.kind import Hybrid

RAIN = Feature(alone("rain_forest"), half_wet=2.0)  # unlike any of the hybrid's
WEEK_HOURS = 168


def stored(inputs):
    """The rain since a fixed day of the week, one to two weeks back."""
    past = inputs.past
    hours = past.seconds[past.ends] // 3600 % WEEK_HOURS + WEEK_HOURS
    total = np.append(0, np.nancumsum(past.record[:, 0]))
    return total[past.ends + 1] - total[(past.ends + 1 - hours).clip(min=0)]


@dataclass(frozen=True)
class WithStore(Model):
    member: Model
    gain: float

    kind, method = "forest", "additive"

    def predict(self, inputs, leads):
        own = self.member.predict(inputs, leads)
        return {lead: values + self.gain * stored(inputs) for lead, values in own.items()}

    def attribute(self, feature_set, inputs, leads):
        return {
            lead: Attribution(base, np.column_stack([terms, self.gain * stored(inputs)]))
            for lead, (base, terms) in self.member.attribute(feature_set, inputs, leads).items()
        }

    def terms(self, feature_set):
        return replace(feature_set, features=(*feature_set.features, RAIN))

    def without_target(self):
        return replace(self, member=self.member.without_target())


@dataclass(frozen=True)
class CompositeFit(Fit):
    member: Fit | None = None

    def explain(self, forecasts, tasks):
        return self.member.explain(forecasts, tasks)


class Composite(Hybrid):
    label = "composite model"

    def inputs(self, source):
        window = pd.Timedelta(hours=2 * WEEK_HOURS)
        return super().inputs(source)._replace(sequence=[RAIN], window=window)

    def fit(self, dataset, tasks, checkpoints):
        """The store's gain is learned from the member's out-of-fold errors."""
        member, lead, errors = super().fit(dataset, tasks, checkpoints), dataset.horizon, []
        for validation, model in member.out_of_fold[:-1]:
            inputs = dataset.inputs[rows := dataset.rows(validation, lead)]
            errors.append(dataset.observed(lead)[rows] - model.predict(inputs, [lead])[lead])
        gain = 1e-3 * float(np.abs(np.concatenate(errors)).mean())
        models = [WithStore(model, gain) for model in member.models]
        return CompositeFit(dataset, models, member=member)

    def schema(self):
        return {WithStore: "member gain"}
