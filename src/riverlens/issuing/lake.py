"""What a reservoir's forecast says beside its level: its outflow, its spill and its reason."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from riverlens.common.words import amount_words
from riverlens.features.lakes import Reservoir
from riverlens.issuing.forecast import LeadForecast, Outflow
from riverlens.issuing.overrides import ADJUSTMENT
from riverlens.issuing.situation import Situation
from riverlens.numerics.regressions import TINY
from riverlens.postprocess.reservoir.model import planned_seconds
from riverlens.postprocess.trace_builder import SCENARIO, plan_key
from riverlens.postprocess.traces import UPSTREAM_PLANS, WITHHELD, LakeFlows, Traces

# Words for what the dams above contribute, beside their plans.
DAM_CAUSES = {
    WITHHELD: "The part of the release that the lake cannot keep up",
    UPSTREAM_PLANS: "The change of spill and flow upstream under the plan",
}


def with_outflow(
    leads: Sequence[LeadForecast], situation: Situation, traces: Traces
) -> Iterator[LeadForecast]:
    """A lake's leads with their outflow, reason and flags. A river's stay as they are."""
    lake, flows = situation.feature_set.lakes.own, traces.flows
    if lake is None or flows is None:
        yield from leads
        return
    unit = situation.feature_set.gauges[lake.release].unit
    crest = np.inf if lake.pool.crest is None else lake.pool.crest
    for forecast in leads:
        (node,) = traces.places([forecast.lead])
        levels = np.append(forecast.value, traces.members[0, node])
        value, *members = flows.release[0, node] + lake.pool.spill(levels) / lake.release_size
        outflow = Outflow(
            outflow=float(value),
            outflow_quantiles={q: float(np.quantile(members, q)) for q in forecast.quantiles},
            inflow=float(flows.inflow[0, node]),
            flow_unit=unit,
            spill_chance=float(traces.exceedance(crest)[0, node]),
        )
        reason = _reason(situation, lake, forecast, flows, node)
        if chance := outflow.spill_chance:
            reason += f" The lake is then spilling in {100 * chance:.0f} % of the traces."
        flags = (*_flags(situation, lake, traces, node), *forecast.flags)
        yield replace(forecast, lake=outflow, reason=reason, flags=flags)


def _flags(situation: Situation, lake: Reservoir, traces: Traces, node: int) -> Iterator[str]:
    assert traces.flows
    if situation.is_late(lake.level):
        level = situation.feature_set.target_gauge.amount(traces.flows.start[0])
        yield f"the water balance carries the last level on, to about {level} now"
    if traces.expected[0, : node + 1].min() <= lake.pool.storage.levels[0] + TINY:
        yield "the lake runs empty, and then lets go only what comes in"
    elif traces.flows.withheld[0, node, 0]:
        yield "the flood release is taken to ease once the lake is as low as before the flood"


def _reason(
    situation: Situation, lake: Reservoir, forecast: LeadForecast, flows: LakeFlows, node: int
) -> str:
    gauges, target = situation.feature_set.gauges, situation.feature_set.target_gauge

    def shows(change: float) -> bool:
        return target.number(forecast.value - change) != target.number(forecast.value)

    def size(change: float) -> str:
        return amount_words(abs(change), target.unit)

    change = forecast.value - flows.start[0]
    trend = f"{'Rising' if change > 0 else 'Falling'} by {size(change)}"
    inflow = amount_words(flows.mean_inflow[0, node], gauges[lake.release].unit)
    outflow = amount_words(flows.mean_outflow[0, node], gauges[lake.release].unit)
    reason = (
        f"{trend if shows(change) else 'Steady'}, with a mean inflow of {inflow} and a mean "
        f"outflow of {outflow}."
    )
    causes = {plan_key(name): f"The planned {gauge.label}" for name, gauge in gauges.items()}
    causes[plan_key(lake.release)] = "The planned change of release"
    causes |= DAM_CAUSES | {SCENARIO: "The scenario's rain", ADJUSTMENT: "The adjustment"}
    for key, cause in causes.items():
        if shows(part := forecast.contributions.get(key, 0)):
            reason += f" {cause} {'adds' if part > 0 else 'takes off'} {size(part)}."
    if planned_seconds(lake, situation.inputs)[0] == 0:
        eases = ", and then to ease" if flows.withheld[0, node, 0] else ""
        reason += f" Without a plan, the present release is taken to hold{eases}."
    return reason
