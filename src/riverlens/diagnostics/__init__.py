"""Tables that look into a model of any kind, through `predict` and `attribute` alone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.tables import Tables
from riverlens.dataset import Dataset
from riverlens.diagnostics.gauges import gauge_tables, station_tables
from riverlens.diagnostics.physics import Check, check_table, storm_tables
from riverlens.diagnostics.what_if import Record
from riverlens.models.base import Fit
from riverlens.numerics.sampling import leads_to_draw
from riverlens.postprocess.reservoir.fitting import CLOSURE, LakeFit
from riverlens.verification.floods import largest_floods

# A flood is explained on at most this many rows around its peak.
_FLOOD_ROWS = 240


def check_tables(fit: Fit) -> Tables:
    """The physical checks of the verified model. A lake has its inflow's, and its balance."""
    if not isinstance(fit, LakeFit):
        return storm_tables(Record(fit.dataset), fit.verified)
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
    dataset, record = fit.dataset, Record(fit.dataset)
    tables = station_tables(dataset.study)
    tables["features"] = dataset.feature_table()
    if in_depth and len(shap := importance[importance.method == "shap"]):
        tables |= gauge_tables(record, fit.verified, shap.groupby("series").share.sum())
    if in_depth:
        hours = set(importance.lead_hours) or leads_to_draw(one / HOUR for one in dataset.leads)
        leads = [lead for lead in dataset.leads if lead / HOUR in hours]
        tables["flood_contributions"] = dataset.clock.label_table(flood_contributions(fit, leads))
    return tables


def _explained_floods(dataset: Dataset) -> pd.DataFrame:
    """The largest of those that were forecast out of sample."""
    peaks = dataset.target.index.get_indexer(dataset.events.peak_time)
    return largest_floods(dataset.events[dataset.out_of_sample[peaks]], dataset.floods)


def flood_contributions(fit: Fit, leads: Sequence[pd.Timedelta]) -> pd.DataFrame:
    """Each series' contribution to the hindcast of each large flood, by the model that made it.

    `reading` is the series' value at the issue time.
    """
    dataset, feature_set, tables = fit.dataset, fit.dataset.feature_set, []
    times, shares = dataset.target.index, fit.verified.terms(feature_set).series_shares()
    for flood in _explained_floods(dataset).itertuples():
        start, peak, end = times.get_indexer([flood.start, flood.peak_time, flood.end])
        margin = max((end - start) // 8, 3)
        first = max(start - margin, peak - _FLOOD_ROWS // 2)
        last = min(end + margin, peak + _FLOOD_ROWS // 2)
        for lead in leads:
            for validation, model in fit.out_of_fold:
                rows = dataset.rows(validation, lead)
                valid = rows + dataset.clock.steps(lead)
                inside = (valid >= first) & (valid <= last)
                if not inside.any():
                    continue
                base, terms = model.attribute(feature_set, dataset.inputs[rows[inside]], [lead])[
                    lead
                ]
                by_series = (terms @ shares).set_axis(times[valid[inside]])
                table = by_series.rename_axis(index="valid_time", columns="series").stack()
                table = table.reset_index(name="contribution")
                table["base"] = np.repeat(base, shares.shape[1])
                readings = dataset.records.values.iloc[rows[inside]].reindex(columns=shares.columns)
                table["reading"] = readings.to_numpy(float).ravel()
                tables.append(table.assign(peak_time=flood.peak_time, lead_hours=lead / HOUR))
    columns = ["peak_time", "lead_hours", "valid_time", "series", "contribution", "base", "reading"]
    whole = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
    return whole[columns]
