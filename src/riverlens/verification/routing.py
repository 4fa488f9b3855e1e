"""The tables of a site that gets forecasts from upstream: its channel, and what that gains."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.tables import Tables
from riverlens.models.base import ByLead
from riverlens.postprocess.calibration import Calibrated
from riverlens.postprocess.routing.channel import Channel
from riverlens.postprocess.routing.model import channel_of, without_routing
from riverlens.scores import rmse


def routing_tables(calibrated: Calibrated) -> Tables:
    if (channel := channel_of(calibrated.verified.model)) is None:
        return {}
    return {
        "routing": _inflow_table(calibrated, channel),
        "routing_scores": _gain_table(calibrated, channel),
    }


def _inflow_table(calibrated: Calibrated, channel: Channel) -> pd.DataFrame:
    """Each inflow's mean travel time, and its routed volume as a share of the target's."""
    rows = []
    for inflow in channel.inflows:
        name, volume = inflow.station.name, inflow.response.sum()
        steps = inflow.response @ np.arange(len(inflow.response)) / volume if volume else np.nan
        hours = (steps + inflow.station.delay - channel.target.delay) * (channel.step / HOUR)
        rows.append((name, calibrated.dataset.feature_set.gauges[name].label, hours, volume))
    return pd.DataFrame(rows, columns=["series", "label", "travel_hours", "share"])


def _gain_table(calibrated: Calibrated, channel: Channel) -> pd.DataFrame:
    """The error with routing and that of the site alone, where the main model answers."""
    dataset, folds, table = calibrated.dataset, calibrated.models.folds, []
    with_plans = _with_plans(calibrated, channel)
    alone = {lead: np.full(len(dataset.inputs), np.nan) for lead in dataset.leads}
    for validation, model in folds:
        if (own := validation & dataset.can_issue).any():
            made = without_routing(model).predict(dataset.inputs[own], dataset.leads)
            for lead, values in made.items():
                alone[lead][own] = values
    for part, models in (("validation", calibrated.models[:-1]), ("test", calibrated.models[-1:])):
        for lead in dataset.leads if models.rows.any() else ():
            rows, routed = dataset.rows(models.rows, lead), with_plans[lead]
            errors = (rmse(dataset.observed(lead)[rows], f[rows]) for f in (routed, alone[lead]))
            table.append((part, lead / HOUR, len(rows), *errors))
    return pd.DataFrame(table, columns=["part", "lead_hours", "rows", "rmse", "rmse_alone"])


def _with_plans(calibrated: Calibrated, channel: Channel) -> ByLead:
    """The models' forecasts, with the changes of release that the channel adds."""
    leads, made = calibrated.dataset.leads, calibrated.hindsight.made
    flow = np.zeros((len(made.rows), len(leads)))
    for name in channel.releases:
        flow += channel.planned(name, made.inputs, leads)
    return {
        at: channel.target.scale.raised(made.values[at], flow[:, n]) for n, at in enumerate(leads)
    }
