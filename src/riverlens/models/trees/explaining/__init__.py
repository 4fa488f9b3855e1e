"""What a run's forecasts rest on, and whether that answer can be trusted."""

import pandas as pd

from riverlens.diagnostics.floods import flood_contributions
from riverlens.diagnostics.gauges import gauge_tables, station_tables
from riverlens.diagnostics.physics import storm_tables
from riverlens.models.trees.explaining.effects import effect_tables
from riverlens.models.trees.explaining.importance import (
    importance_tables,
    measure_importance,
    stability_tables,
)
from riverlens.models.trees.explaining.local import local_tables
from riverlens.models.trees.explaining.sample import ExplainSample, feature_table
from riverlens.postprocess.calibration import Fitted
from riverlens.tables import Tables, joined_tables
from riverlens.tasks import TaskMap


def explanation_tables(fitted: Fitted, tasks: TaskMap) -> Tables:
    """Every explanation of the verified models."""
    dataset = fitted.dataset
    tables = joined_tables(tasks(_at_lead, fitted, dataset.leads, "Explaining"))
    shap = tables["importance"].query("method == 'shap'")
    tables |= gauge_tables(fitted, shap.groupby("series").share.sum())
    tables |= storm_tables(fitted) | station_tables(dataset.study)
    tables |= {
        "features": feature_table(dataset),
        "flood_contributions": flood_contributions(fitted),
    }
    return {name: dataset.clock.label_table(table) for name, table in tables.items()}


def _at_lead(fitted: Fitted, lead: pd.Timedelta) -> Tables:
    """A table without rows is left out."""
    sample = ExplainSample.of(fitted, lead)
    importance = measure_importance(sample)
    tables = importance_tables(sample, importance) | effect_tables(sample, importance.sizes["shap"])
    tables |= local_tables(sample) | stability_tables(sample, importance.sizes)
    return {name: sample.with_lead(table) for name, table in tables.items() if len(table)}
