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
from riverlens.models.trees.explaining.sample import Scope, feature_table
from riverlens.postprocess.calibration import Fitted
from riverlens.tables import Tables, joined_tables
from riverlens.tasks import TaskMap


def explanation_tables(fitted: Fitted, tasks: TaskMap) -> Tables:
    """Every explanation of the verified models."""
    problem = fitted.problem
    tables = joined_tables(tasks(_at_lead, fitted, problem.leads, "Explaining"))
    shap = tables["importance"].query("method == 'shap'")
    tables |= gauge_tables(fitted, shap.groupby("series").share.sum())
    tables |= storm_tables(fitted) | station_tables(problem.study)
    tables |= {
        "features": feature_table(problem),
        "flood_contributions": flood_contributions(fitted),
    }
    return {name: problem.clock.label_table(table) for name, table in tables.items()}


def _at_lead(fitted: Fitted, lead: pd.Timedelta) -> Tables:
    """A table without rows is left out."""
    scope = Scope.of(fitted, lead)
    importance = measure_importance(scope)
    tables = importance_tables(scope, importance) | effect_tables(scope, importance.sizes["shap"])
    tables |= local_tables(scope) | stability_tables(scope, importance.sizes)
    return {name: scope.with_lead(table) for name, table in tables.items() if len(table)}
