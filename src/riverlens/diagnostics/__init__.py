"""Tables that look into a model of any kind, through `predict` and `attribute` alone."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.tables import Tables
from riverlens.dataset import Dataset
from riverlens.diagnostics.gauges import gauge_tables, station_tables
from riverlens.diagnostics.physics import Check, check_table, storm_tables
from riverlens.diagnostics.what_if import WhatIfRecord
from riverlens.models.base import Fit
from riverlens.numerics.sampling import leads_to_draw
from riverlens.postprocess.reservoir.fitting import CLOSURE, LakeFit
from riverlens.verification.floods import largest_floods

# A flood is explained on at most this many rows around its peak.
_FLOOD_ROWS = 240


def check_tables(fit: Fit) -> Tables:
    """The physical checks of the verified model. A lake has its inflow's, and its balance."""
    if not isinstance(fit, LakeFit):
        return storm_tables(WhatIfRecord(fit.dataset), fit.verified)
    name = f"The recorded flows close the lake's balance within {100 * CLOSURE:.0f} %"
    closes = fit.balance_closes()
    checks = [Check(name, closes, 0.5)] if closes.size else []
    table = pd.concat(
        [
            check_tables(fit.inflow).get("physical_checks"),
            check_table(dict.fromkeys(fit.dataset.leads, checks)),
        ]
    )
    table = table[table.lead_hours.isin([lead / HOUR for lead in fit.dataset.leads])]
    return {"physical_checks": table.reset_index(drop=True).infer_objects()} if len(table) else {}


def diagnostic_tables(fit: Fit, importance: pd.DataFrame, *, in_depth: bool) -> Tables:
    """The verified model's features and, `in_depth`, what takes many predictions."""
    dataset = fit.dataset
    tables = station_tables(dataset.study)
    tables["features"] = dataset.feature_table()
    if not in_depth:
        return tables
    if len(shap := importance[importance.method == "shap"]):
        shares = shap.groupby("series").share.sum()
        tables |= gauge_tables(WhatIfRecord(dataset), fit.verified, shares)
    hours = set(importance.lead_hours) or leads_to_draw(lead / HOUR for lead in dataset.leads)
    leads = [lead for lead in dataset.leads if lead / HOUR in hours]
    tables["flood_contributions"] = dataset.clock.label_table(flood_contributions(fit, leads))
    return tables


def flood_contributions(fit: Fit, leads: Sequence[pd.Timedelta]) -> pd.DataFrame:
    """Each series' contribution to the hindcast of each large flood, by the model that made it.

    `reading` is the series' value at the issue time.
    """
    dataset = fit.dataset
    times = dataset.target.index
    shares = fit.verified.terms(dataset.feature_set).series_shares()
    unseen = dataset.events[dataset.out_of_sample[times.get_indexer(dataset.events.peak_time)]]
    tables = []
    for flood in largest_floods(unseen, dataset.floods).itertuples():
        start, peak, end = times.get_indexer([flood.start, flood.peak_time, flood.end])
        margin = max((end - start) // 8, 3)
        first = max(start - margin, peak - _FLOOD_ROWS // 2)
        last = min(end + margin, peak + _FLOOD_ROWS // 2)
        for lead, (validation, model) in product(leads, fit.out_of_fold):
            ahead = dataset.clock.steps(lead)
            rows = dataset.rows(validation, lead)
            rows = rows[(rows + ahead >= first) & (rows + ahead <= last)]
            if not len(rows):
                continue
            base, terms = model.attribute(dataset.feature_set, dataset.inputs[rows], [lead])[lead]
            by_series = (terms @ shares).set_axis(times[rows + ahead])
            table = by_series.rename_axis(index="valid_time", columns="series").stack()
            table = table.reset_index(name="contribution")
            table["base"] = np.repeat(base, shares.shape[1])
            readings = dataset.records.values.iloc[rows].reindex(columns=shares.columns)
            table["reading"] = readings.to_numpy(float).ravel()
            tables.append(table.assign(peak_time=flood.peak_time, lead_hours=lead / HOUR))
    columns = ["peak_time", "lead_hours", "valid_time", "series", "contribution", "base", "reading"]
    return (
        pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)
    )
