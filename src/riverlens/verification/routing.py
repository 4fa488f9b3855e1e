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
from riverlens.verification.duty import models_by_part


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
        name = inflow.station.name
        volume = inflow.response.sum()
        steps = inflow.response @ np.arange(len(inflow.response)) / volume if volume else np.nan
        hours = (steps + inflow.station.delay - channel.target.delay) * (channel.step / HOUR)
        rows.append((name, calibrated.dataset.feature_set.gauges[name].label, hours, volume))
    return pd.DataFrame(rows, columns=["series", "label", "travel_hours", "share"])


def _gain_table(calibrated: Calibrated, channel: Channel) -> pd.DataFrame:
    """The error with routing and that of the site alone, where the main model answers."""
    dataset = calibrated.dataset
    with_plans = _with_plans(calibrated, channel)
    alone = {lead: np.full(len(dataset.inputs), np.nan) for lead in dataset.leads}
    for validation, model in calibrated.models.folds:
        if (issued := validation & dataset.can_issue).any():
            made = without_routing(model).predict(dataset.inputs[issued], dataset.leads)
            for lead, values in made.items():
                alone[lead][issued] = values
    table = []
    for part, models in models_by_part(calibrated).items():
        for lead in dataset.leads:
            rows = dataset.rows(models.rows, lead)
            errors = (
                rmse(dataset.observed(lead)[rows], f[lead][rows]) for f in (with_plans, alone)
            )
            table.append((part, lead / HOUR, len(rows), *errors))
    return pd.DataFrame(table, columns=["part", "lead_hours", "rows", "rmse", "rmse_alone"])


def _with_plans(calibrated: Calibrated, channel: Channel) -> ByLead:
    """The models' forecasts, with the changes of release that the channel adds."""
    leads = calibrated.dataset.leads
    made = calibrated.hindsight.made
    flow = np.zeros((len(made.rows), len(leads)))
    for name in channel.releases:
        flow += channel.planned(name, made.inputs, leads)
    return {
        at: channel.target.scale.raised(made.values[at], flow[:, n]) for n, at in enumerate(leads)
    }
