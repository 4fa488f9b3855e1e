"""A transfer function: the river's change as a linear regression on the flows upstream.

Routing is nearly linear in flow, and tributaries add. So this works on flow itself, where the
hybrid works on its root, and penalises each gauge's gain in m3/s per m3/s. A creek that was dry in
training then keeps a gain near zero, where a standardised ridge would give it a huge one. No weight
on upstream flow or on rain is negative.
"""

from dataclasses import dataclass, replace

import numpy as np

from riverlens.clock import HOUR
from riverlens.dataset import Dataset
from riverlens.features import shifted
from riverlens.models.base import Leads
from riverlens.models.conceptual.fitting import like_shares, sample_of
from riverlens.models.conceptual.kernel import BEFORE, LOW, NOW, Windows
from riverlens.models.conceptual.model import ConceptualModel, Layout
from riverlens.models.trees.ridge import robust_solution
from riverlens.splits import Fold

_ROWS = 2000
# With a year of record, the penalties on a gain, on the river's own heights and on its trends are
# these many times the variance of its change in 6 h. That on rain is of the rain's own variance.
_ON_GAIN, _ON_HEIGHT, _ON_TREND, _ON_RAIN = 0.5, 0.01, 0.0006, 0.03
# Lags are pooled into spans that double, up to this share of the conceptual model's window.
_REACH = 0.27
_HEIGHTS, _TRENDS = 2, 7
_TINY = 1e-9


@dataclass(frozen=True)
class TransferFunction:
    """It reads what the conceptual model reads, with the lags pooled into `spans` of its blocks.

    `shares` weigh the rain zones. Beyond a span's `heavy` depth, rain counts less than in
    proportion. `coefficients` has a row for each of the layout's nodes, led by the intercept.
    """

    layout: Layout
    spans: np.ndarray
    shares: np.ndarray
    heavy: np.ndarray
    coefficients: np.ndarray

    def run(self, past: Windows, leads: Leads, upstream: np.ndarray) -> np.ndarray:
        """Forecasts as leads by rows. `upstream` is the flow ahead, from node to node."""
        places, columns = self.layout.places(leads), self.columns(past)
        intercept, of_past, of_plans = np.split(self.coefficients[places], [1, 1 + len(columns)], 1)
        planned = np.einsum("lg,glr->lr", of_plans, self.planned(upstream)[:, places - 1])
        return self.layout.reading(
            (past.flow[NOW] + intercept + of_past @ columns + planned).clip(0)
        )

    def columns(self, past: Windows) -> np.ndarray:
        """The river's heights and trends, the rain on three measures of wetness, and the flows."""
        now, before, usual = past.flow[NOW], past.flow[BEFORE], self.layout.usual_flow
        change = now - before
        surge = change * np.abs(change) / (now + before + 0.1 * usual)
        river = [now, past.flow[LOW], *change, *change[::2].clip(min=0), *surge[::2]]
        rain, wet = np.arcsinh(self.rain(past) / self.heavy[:, None]), now / (now + usual)
        flows = self._pooled(past.upstream) / np.diff(self.layout.edges[self.spans])[:, None]
        return np.vstack([river, rain * np.sqrt(wet), rain * wet, rain * np.sqrt(now), *flows])

    def planned(self, upstream: np.ndarray) -> np.ndarray:
        """Each gauge's mean flow up to each node. Unless it is known ahead, it is the latest."""
        return np.asarray(upstream.cumsum(axis=1) / self.layout.nodes[1:, None])

    def rain(self, past: Windows) -> np.ndarray:
        return np.asarray(np.einsum("z,zsr->sr", self.shares, self._pooled(past.rain)))

    def _pooled(self, blocks: np.ndarray) -> np.ndarray:
        return np.add.reduceat(blocks[:, : self.spans[-1]], self.spans[:-1], axis=1)


def fit_transfer(dataset: Dataset, fold: Fold, water: ConceptualModel) -> TransferFunction | None:
    """A fold's transfer function. Without upstream gauges it would add nothing, and is None."""
    layout = water.layout
    if not layout.upstream:
        return None
    rows = np.flatnonzero(fold.train & dataset.can_issue)
    sample = sample_of(dataset, layout, rows, list(dataset.leads), _ROWS)
    past, reach = sample.past, np.log2(1 + _REACH * layout.edges[-1])
    spans = np.unique(layout.edges.searchsorted(2 ** np.arange(max(int(reach), 2) + 1) - 1))
    model = TransferFunction(layout, spans, water.catchment.zones, np.empty(0), np.empty(0))
    model = replace(model, heavy=np.quantile(model.rain(past), 0.99, axis=1) + 1e-3)
    columns, planned = model.columns(past), model.planned(sample.upstream)

    flow = layout.flow(np.where(fold.train, dataset.inputs.last_known, np.nan))
    change = flow - shifted(flow, max(6 * HOUR // layout.step, 1))
    variance = np.nansum(change**2 / np.sqrt(1 + flow / layout.usual_flow)) / len(rows) + _TINY
    gains = _ON_GAIN / np.sqrt(sample.years) * variance / like_shares(dataset, layout) ** 2
    weights = sample.weights / np.sqrt(1 + past.flow[NOW] / layout.usual_flow)
    of_rain = columns[_HEIGHTS + _TRENDS :][: 3 * len(model.heavy)]
    penalties = np.concatenate(
        [
            variance * np.repeat([_ON_HEIGHT, _ON_TREND], [_HEIGHTS, _TRENDS]),
            _ON_RAIN * of_rain**2 @ weights[0] + _TINY,
            np.repeat(gains, len(model.heavy)),
            gains,
        ]
    )
    rising = np.eye(len(penalties))[_HEIGHTS + _TRENDS :]
    coefficients = np.zeros((len(layout.nodes), 1 + len(penalties)))
    for place, observed, row_weights in zip(sample.leads, sample.observed, weights, strict=True):
        table = np.vstack([columns, planned[:, place - 1]]).T
        coefficients[place] = robust_solution(
            table, observed - past.flow[NOW], row_weights, penalties, rising
        )
    water_columns = coefficients[:, 1 + _HEIGHTS + _TRENDS :]
    water_columns.clip(min=0, out=water_columns)  # of rounding
    return replace(model, coefficients=coefficients)
