"""What a reservoir's forecast says beside its level: its outflow, its spill and its reason."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from riverlens.common.words import amount_words
from riverlens.features.lakes import Reservoir
from riverlens.issuing.forecast import LeadForecast, Outflow
from riverlens.issuing.overrides import ADJUSTMENT
from riverlens.issuing.situation import Situation
from riverlens.postprocess.generator import SCENARIO, plan_key
from riverlens.postprocess.traces import Traces


def with_outflow(
    leads: Sequence[LeadForecast], situation: Situation, traces: Traces
) -> Iterator[LeadForecast]:
    """A river's leads stay as they are."""
    lake, flows = situation.feature_set.lakes.own, traces.flows
    if lake is None or flows is None:
        yield from leads
        return
    unit = situation.feature_set.gauges[lake.release].unit
    for one in leads:
        (node,) = traces.places([one.lead])
        levels = np.array([one.value, *one.quantiles.values()])
        value, *quantiles = flows.release[0, node] + lake.pool.spill(levels) / lake.release_size
        crest = np.inf if lake.pool.crest is None else lake.pool.crest
        outflow = Outflow(
            outflow=float(value),
            outflow_quantiles=dict(zip(one.quantiles, map(float, quantiles), strict=True)),
            inflow=float(flows.inflow[0, node]),
            flow_unit=unit,
            spill_chance=float(traces.exceedance(crest)[0, node]),
        )
        means = (amount_words(m[0, node], unit) for m in (flows.mean_inflow, flows.mean_outflow))
        reason = _reason(situation, lake, one, *means)
        if chance := outflow.spill_chance:
            reason += f" The lake is then spilling in {100 * chance:.0f} % of the traces."
        yield replace(one, lake=outflow, reason=reason)


def _reason(
    situation: Situation, lake: Reservoir, one: LeadForecast, inflow: str, outflow: str
) -> str:
    gauges, target = situation.feature_set.gauges, situation.feature_set.target_gauge

    def shows(change: float) -> bool:
        return target.number(one.value - change) != target.number(one.value)

    def size(change: float) -> str:
        return amount_words(abs(change), target.unit)

    change = one.value - one.persistence
    trend = f"{'Rising' if change > 0 else 'Falling'} by {size(change)}"
    reason = f"{trend if shows(change) else 'Steady'}, with a mean inflow of {inflow} and a mean "
    reason += f"outflow of {outflow}."
    causes = {plan_key(name): f"The planned {gauge.label}" for name, gauge in gauges.items()}
    causes[plan_key(lake.release)] = "The planned change of release"
    causes |= {SCENARIO: "The scenario's rain", ADJUSTMENT: "The adjustment"}
    for key, cause in causes.items():
        if shows(part := one.contributions.get(key, 0)):
            reason += f" {cause} {'adds' if part > 0 else 'takes off'} {size(part)}."
    return reason
